import re

import pytest

from fairwatch.config import load_settings
from fairwatch.config.settings import Settings
from fairwatch.errors import FairwatchError
from tests.support.data import ROOT

EXAMPLE = ROOT / "config" / "fairwatch.toml"


def configured(tmp_path, text, encoding="utf-8", **flags):
    (path := tmp_path / "fairwatch.toml").write_text(text, encoding)
    return load_settings(path, **flags)


def test_flags_override_variables_which_override_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRWATCH_RPC_RATE", "2")
    monkeypatch.setenv("FAIRWATCH_FROM_SLOT", "2")
    monkeypatch.setenv("FAIRWATCH_RPC", "http://a.invalid, http://b.invalid")
    monkeypatch.setenv("FAIRWATCH_MINES__EDGE_BPS", "2")
    text = "rpc_rate = 1\nfrom_slot = 1\n[mines]\nedge_bps = 1\ntimeout_slots = 1"
    settings = configured(tmp_path, text, from_slot=0)
    assert (settings.from_slot, settings.rpc_rate) == (0, 2)
    assert (settings.mines.edge_bps, settings.mines.timeout_slots) == (2, 1)
    assert settings.rpc_urls == ["http://a.invalid", "http://b.invalid"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_are_relative_to_the_file(tmp_path, encoding):
    text = 'idl = "a.json"\ndb = "sqlite:///a.db"\n[[upgrades]]\nfrom_slot = 5\nidl = "b.json"'
    settings = configured(tmp_path, text, encoding)
    assert (settings.idl, settings.upgrades[0].idl) == (tmp_path / "a.json", tmp_path / "b.json")
    assert settings.db.get_secret_value() == f"sqlite:///{tmp_path}/a.db"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rpc_rat = 1", "rpc_rat is not a setting. Did you mean rpc_rate?"),
        ("[mines]\nedge = 1", "mines.edge is not a setting. Did you mean edge_bps?"),
        ("[[crash.edges]]\nbps = 10000", "crash.edges.bps: should be less than 10000"),
        ("rpc_rate = 0", "rpc_rate: should be greater than 0"),
        ('rpc = "ftp://node.invalid/SECRET"', "rpc: must be a URL that begins http://"),
        ('program = "0x12"', "program: must be a Solana address"),
        ('role = ["boss"]', "role: should be 'subscriber'"),
        ('profile = "other"', "There is no profile 'other'"),
        ("version = 2", "needs a later fairwatch"),
        ("rpc = SECRET", "not valid TOML"),
    ],
)
def test_an_unknown_key_or_bad_value_is_named_and_not_repeated(tmp_path, text, message):
    with pytest.raises(FairwatchError, match=re.escape(message)) as refusal:
        configured(tmp_path, text)
    assert "SECRET" not in str(refusal.value)


def test_a_bad_value_is_named_as_it_was_given(monkeypatch):
    monkeypatch.setenv("FAIRWATCH_RPC_RATE", "fast")
    with pytest.raises(FairwatchError, match=r"FAIRWATCH_RPC_RATE: .*\n--listen: "):
        load_settings(listen="nowhere")


def test_the_example_explains_every_setting_and_each_of_its_lines_loads(tmp_path):
    text = re.sub(r"(?m)^#(?=[a-z\[])", "", EXAMPLE.read_text())
    assert load_settings(EXAMPLE).rules() == load_settings().rules()
    assert configured(tmp_path, text).model_fields_set == Settings.model_fields.keys()
