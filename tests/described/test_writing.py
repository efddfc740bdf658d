"""What an author meets: mistakes, the guide's example, `try`, and the settings."""

import json
import re

import pytest

from fairwatch.casinos.described.description import parse_description
from fairwatch.casinos.described.moments import Pattern, Types, shown
from fairwatch.casinos.described.schema import SHIPPED
from fairwatch.chain.borsh import decode
from fairwatch.config import load_casino, load_settings
from fairwatch.errors import FairwatchError
from tests.described import programs
from tests.described.programs import Ledger, played
from tests.described.test_shipped import audited, edited, verdicts
from tests.support.data import ROOT, casino, checks, write_lines
from tests.support.service import fairwatch

TEXT = (SHIPPED / "ox_roulette.toml").read_text()


@pytest.mark.parametrize(
    ("right", "wrong", "remedy"),
    [
        ('role = "claim"', 'role = "claims"', "'claim'"),
        ("many = true", "manny = true", "Did you mean many?"),
        ('"hash: [u8; 32]"', '"hash: [u9; 32]"', "There is no type 'u9'"),
        ('"hash: [u8; 32]"', '"hash: u8", "hash: u8"', "is taken"),
        ('Bet = ["amount: u64"', 'Bet = ["amount: Bet"', "hold itself"),
        ("from_le(digest", "from_le(digets", "Did you mean digest?"),
        ("from_le(digest", "from_le(n + digest", "Define n above"),
        ("digest[:8]) % 37", "digest[:8]) / 37", "use //"),
        ("digest[:8]) % 37", "digest[:8] % 37", "bracket"),
        ('n = "spin.number"', 'n = "bets.player"', "for x in"),
        ('declared = "item.amount"', 'declared = "item.amont"', "Did you mean amount?"),
        ("n > 0 and not red,", "n > 0 && !red,", "and, or, not"),
        ("n > 0 and not red,", "n > 0 and not rde,", "rde is not known"),
        ('each = "claims"', 'each = "spin"', "many = true"),
        ("outcomes = 37", "outcomes = 37 37", "not valid TOML"),
        ('name = "ox_roulette"', 'name = "dice"', "Choose another"),
        ('n = "spin.number"', '"\\u001b[2J" = "1"', "lower-case"),
    ],
)
def test_a_mistake_names_its_line_and_the_remedy(right, wrong, remedy):
    line = TEXT[: TEXT.index(right)].count("\n") + 1
    with pytest.raises(FairwatchError) as raised:
        parse_description(TEXT.replace(right, wrong, 1).encode(), "game.toml")
    assert remedy in str(raised.value)
    assert "\x1b" not in str(raised.value)
    assert "\\u001b" in wrong or str(raised.value).startswith(f"game.toml:{line}: ")


def test_the_guides_example_verifies_its_program(tmp_path):
    guide = (ROOT / "docs" / "games.md").read_text()
    (tmp_path / "game.toml").write_text(re.search("```toml\n(.*?)```", guide, re.S)[1])
    ledger = played(programs.degen_roulette, 4, description=tmp_path / "game.toml")
    assert verdicts(audited(ledger)) == {"verified": 4}


def test_enums_options_and_blanks_are_read():
    types = Types({"Pick": ["tile: u8"]}, {"Kind": ["Red", "Pair { a: u8, b: Option<i16> }"]})
    layout = types.record(["kinds: [Kind; 2]", "_: u8", "picks: Vec<Pick>", "note: String"])
    wire = bytes.fromhex("00 010701feff 09 0100000005 020000006869")
    assert shown(decode(layout.codec, wire)[0]) == {
        "kinds": [
            {"index": "0", "name": "Red"},
            {"index": "1", "name": "Pair", "a": "7", "b": "-2"},
        ],
        "picks": [{"tile": "5"}],
        "note": "hi",
    }
    line = Pattern("Round {n: int} | {hash: bytes} | {seed: hex}")
    assert line.read("Round 3 | [1, 255] | 0aff") == {"n": 3, "hash": b"\1\xff", "seed": b"\n\xff"}
    assert line.read("Round three | [1] | 0a") is None


LINES = """
version = 1
name = "lines"
program = "CK9bscEwv3uJRrtVFCaf55ascDR7ufgdk4udGsAWWbi8"
moments.open = { role = "commit", log = "Round {id: int} on {hash: hex}", round = "id" }
moments.end = { role = "settle", log = "Round {id: int} by {seed: text}: {x: text}", round = "id" }
rules.seed = { check = "commitment_mismatch", declared = "open.hash", equals = "sha256(end.seed)" }
[rules.x]
check = "result_mismatch"
declared = "number(end.x, 2)"
equals = "100 * len(end.seed)"
tolerance = 1
"""


def test_lines_that_begin_alike_are_told_apart_and_a_hash_is_confirmed_at_once(tmp_path):
    (tmp_path / "game.toml").write_text(LINES)
    ledger = Ledger(tmp_path / "game.toml")
    abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    for n, end in enumerate(["abc: 2.99", "abd: 3", "abc: 3.02"]):
        ledger.send("play", logs=[f"Round {n} on {abc}", f"Round {n} by {end}"])
    assert checks(audited(ledger)) == ["commitment_mismatch", "result_mismatch"]


def test_try_shows_the_steps_and_how_often_each_rule_held(tmp_path):
    saved = write_lines(tmp_path / "t", played(programs.spinx, 20, {3: "payout"}).transactions)
    printed = fairwatch("try", "spinx", saved)
    assert printed.returncode == 1
    assert "rule payout FAILED: declared 19999999999; equals 20000000000" in printed.stdout
    assert re.search(r"payout +19 +1 +0 +0 +0  confirmed", printed.stdout)
    rules = json.loads(fairwatch("try", "spinx", saved, "--json").stdout)["rules"]
    assert (rules["winner"]["held"], rules["refund"]["idle"]) == (20, 20)
    decoded = fairwatch("decode", saved, "--description", "spinx", "--json").stdout.splitlines()
    assert json.loads(decoded[0])["data"]["stake"] == "10000000000"


def test_a_path_is_relative_to_the_configuration_and_only_rules_change_the_fingerprint(tmp_path):
    (tmp_path / "fairwatch.toml").write_text('description = "game.toml"')

    def fingerprint(old, new):
        edited(tmp_path, "spinx", old, new)
        return load_casino(load_settings(tmp_path / "fairwatch.toml")).fingerprint()

    assert fingerprint("# A coin", "# Coin") == fingerprint("", "") != fingerprint("% 2", "% 3")
    # As it was before descriptions existed.
    assert (
        casino().fingerprint() == "cd8108424df0bdcdc11946eb053133e24c5d9cbf7a14b1f7f99d501284c92f4e"
    )
