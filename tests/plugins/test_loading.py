"""Finding games, giving them settings, and refusing broken ones."""

import json
import os
import subprocess
import sys

import pytest

from tests.plugins.coinflip import CONFIG, ROUNDS, flip
from tests.support.data import EXPECTED, HISTORY, IDL, ROOT, checks, outline, write_lines
from tests.support.rounds import ALICE, digest, landed, round_id
from tests.support.service import fairwatch, free_port


def audit(env, path=ROUNDS):
    return fairwatch("audit", path, "--config", CONFIG, "--json", env=env)


def python(code, env):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env={**os.environ, **env}, text=True).split()


def test_the_example_is_audited(env):
    result = audit(env)
    assert result.returncode == 1
    assert outline(json.loads(result.stdout)) == (
        {"coinflip": {"verified": 2, "mismatch": 1}},
        [("payout_mismatch", "coinflip", round_id(ALICE, 2))],
    )


def test_its_section_has_variables_and_refuses_bad_values(env):
    # At a lower prize, both wins of the sample were overpaid.
    lower = audit(env | {"FAIRWATCH_COINFLIP__WIN_BPS": "19000"})
    assert [each["expected"] for each in json.loads(lower.stdout)["findings"]] == ["1900000"] * 2
    misspelt = audit(env | {"FAIRWATCH_COINFLIP__WIN_BSP": "1"})
    assert (misspelt.returncode, "Did you mean win_bps?" in misspelt.stderr) == (2, True)


@pytest.mark.parametrize(("rigged", "found"), [(False, set()), (True, {"result_bias"})])
def test_the_signals_catch_a_casino_that_picks_its_seeds(env, tmp_path, rigged, found):
    flips = (
        flip(nonce, digest(player), wins=False if rigged and nonce % 3 else None)
        for nonce in range(30)
        for player in range(10)
    )
    path = write_lines(tmp_path / "flips.jsonl", landed(*(e for each in flips for e in each)))
    report = json.loads(audit(env, path).stdout)
    assert (report["rounds"], {*checks(report)}) == ({"coinflip": {"verified": 300}}, found)


def test_fingerprints_are_those_of_the_first_release_whatever_is_installed(env):
    code = f"""
from fairwatch.config import load_casino, load_settings
terms = {{"mines": {{"edge_bps": 100}}, "crash": {{"edges": [{{"bps": 100}}]}}}}
for flags in ({{"profile": "gamba"}}, {{"idl": {str(IDL)!r}, **terms}}):
    print(load_casino(load_settings(**flags)).fingerprint())
"""
    released = [
        "3be9170b0186c763e1e70cceeac3c86b229c4640f691e88b76395334097e68d2",
        "bbdee8c4521c15dbe3156660d41994a02f65df5b1252d61d8c7832e70a78ce5e",
    ]
    assert python(code, {}) == python(code, env) == released


def test_an_audited_plugins_terms_are_in_the_fingerprint(env):
    code = f"""
from pathlib import Path
from fairwatch.config import load_casino, load_settings
for bps in (19_600, 19_000):
    settings = load_settings(Path({str(CONFIG)!r}), coinflip={{"win_bps": bps}})
    print(load_casino(settings).fingerprint())
"""
    assert len({*python(code, env)}) == 2


def test_the_built_in_games_are_whole_in_a_wheel(install):
    target = install(ROOT)
    env = {"PYTHONPATH": str(target)}
    code = """
from fairwatch.casinos import installed_games
print(*(game.folder() for game in installed_games().values()))
"""
    games = target / "fairwatch" / "casinos"
    own = [f"mycryptocasino/{name}" for name in ("mines", "crash", "dice")]
    assert python(code, env) == [str(games / name) for name in (*own, "gamba", "ore")]

    def files(folder):
        return {p.relative_to(folder) for p in folder.rglob("*.*") if p.suffix != ".pyc"}

    assert files(games) == files(ROOT / "watchdog" / games.relative_to(target))
    report = json.loads(fairwatch("audit", HISTORY, "--idl", IDL, "--json", env=env).stdout)
    assert report["rounds"] == EXPECTED["rounds"]


CODE, ENTRY = "fairwatch_coinflip/__init__.py", "fairwatch_coinflip-1.0.dist-info/entry_points.txt"
# By name: the edits, each a file with a text and its replacement, and what the error must say.
BREAKS = {
    "a missing import": ([(CODE, "from hashlib", "from nowhere")], "No module named 'nowhere'"),
    "bad syntax": ([(CODE, "class Bet(", "class Bet((")], "SyntaxError"),
    "no such class": ([(ENTRY, ":Coinflip", ":Coin")], "has no attribute 'Coin'"),
    "not a game": ([(ENTRY, ":Coinflip", ":Bet")], "no subclass of fairwatch.plugin.Game"),
    "no judge": ([(CODE, "def judge(", "def jugde(")], "abstract method"),
    "a field of no known type": ([(CODE, "face: int", "face: float")], "annotate the field face"),
    "a term with no default": ([(CODE, "int = 19_600", "int")], "win_bps"),
    "another name": ([(CODE, '"coinflip"', '"coin"')], "that of its entry point"),
    "a game's name": (
        [(CODE, '"coinflip"', '"mines"'), (ENTRY, "coinflip =", "mines =")],
        "has a game of that name too",
    ),
    "a setting's name": (
        [(CODE, '"coinflip"', '"web"'), (ENTRY, "coinflip =", "web =")],
        "a setting has that name",
    ),
    "a bug while judging": ([(CODE, "// 10_000", "// 0")], "__init__.py:"),
    "an unknown check": ([(CODE, "payout_mismatch", "prize_mismatch")], "prize_mismatch"),
}
WEB_BREAKS = {
    "bad texts": ([("fairwatch_coinflip/texts/es.toml", "[game]", "[game")], "es.toml"),
    "a bad picture": ([("fairwatch_coinflip/picture.html", "endfor", "endif")], "picture.html:"),
}


@pytest.mark.parametrize("name", BREAKS | WEB_BREAKS)
def test_a_broken_plugin_gives_an_error_and_no_traceback(env, site_packages, tmp_path, name):
    edits, explanation = (BREAKS | WEB_BREAKS)[name]
    for file, old, new in edits:
        path = site_packages / file
        path.write_text(path.read_text().replace(old, new))
    web = ("--listen", "127.0.0.1:0", "--rpc", f"http://127.0.0.1:{free_port()}")
    web += ("--db", f"sqlite:///{tmp_path}/audit.db")
    result = audit(env) if name in BREAKS else fairwatch("run", "--config", CONFIG, *web, env=env)
    assert result.returncode == 2
    assert "fairwatch: The game " in result.stderr
    assert explanation in result.stderr
