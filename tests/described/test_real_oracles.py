"""Our coin flip in LiteSVM, drawn by ORAO's and MagicBlock's own programs."""

import json
import shutil
from functools import partial

import pytest

from fairwatch.engine.offline import OfflineAudit
from fairwatch.text.plain import report_json
from tests.described.programs import Ledger
from tests.support.data import ROOT, parsed
from validator.flip import Flip, record_tutorial
from validator.oracles import PROGRAMS, MagicBlock, Orao
from validator.recorder import Recorder

pytestmark = pytest.mark.skipif(
    not (shutil.which("clang") and (PROGRAMS / "magicblock.sha256").exists()),
    reason="needs clang, and the oracles' programs from .ci/install-oracles",
)

EXAMPLE = ROOT / "examples" / "oracle_flip"
ODDS = '[odds]\ndraw = "settle.randomness[0] % 2 == flip.side"\noutcomes = 2\nhouse = "low"\n'
BY_ORAO = (EXAMPLE / "game.toml").read_text() + ODDS
CALLBACK = """[moments.receive]
role = "step"
many = false
instruction = "receive"
fields = ["randomness: [u8; 32]"]
accounts = ["_", "player", "game"]
player = "player"
round = "game"
[moments.settle]"""
AS_DECLARED = (
    BY_ORAO.replace('source = "orao"', 'source = "magicblock"')
    .replace('account = "flip.request"', "")
    .replace('"vault", "request"]', '"vault"]')
    .replace("[moments.settle]", CALLBACK)
)
AS_RECEIVED = AS_DECLARED.replace("settle.randomness", "receive.randomness")

HONEST = {"honest": ("verified",), "unanswered": ("void",)}
CHEATS = {
    "another_value": ("mismatch", "entropy_mismatch"),
    "second_request": ("unverifiable", "draw_rerolled"),
    "refund_after_answer": ("unverifiable", "draw_withheld"),
}
FORGED = {"own_answer": ("mismatch", "entropy_mismatch")}
OTHER_COIN = {"another_value": ("mismatch", "result_mismatch")}


def played(oracle, plays):
    """Return the transactions, and each play by its closing signature."""
    chain = Recorder()
    casino = Flip(chain, oracle(chain))
    for _ in range(30):
        casino.honest()
    return chain.transactions, {getattr(casino, play)(): play for play in plays}


@pytest.mark.parametrize(
    ("oracle", "description", "cheats"),
    [
        (Orao, BY_ORAO, CHEATS),
        (partial(Orao, batched=True), BY_ORAO, CHEATS),
        (partial(Orao, authorities=7), BY_ORAO, CHEATS),
        (MagicBlock, AS_DECLARED, CHEATS | FORGED),
        (MagicBlock, AS_RECEIVED, CHEATS | FORGED | OTHER_COIN),
    ],
    ids=["orao", "orao at once", "orao 5 of 7", "magicblock declared", "magicblock received"],
)
def test_honest_rounds_are_verified_and_each_cheat_is_caught(tmp_path, oracle, description, cheats):
    expected = HONEST | cheats
    transactions, plays = played(oracle, expected)
    (tmp_path / "game.toml").write_text(description)
    casino = Ledger(tmp_path / "game.toml").casino
    offline = OfflineAudit(casino)
    for each in transactions:
        offline.add(casino.reader.transaction(parsed(each)))
    findings = report_json(offline.close())["findings"]
    found = set()
    for round_ in offline.rounds():
        events = offline.explain(round_.game, round_.id).own_events
        close = max(events, key=lambda each: each.event.slot).event.signature
        own = (each["check"] for each in findings if each["round"] == round_.id)
        found.add((plays.get(close, "honest"), (round_.verdict, *own)))
    assert (found, len(findings)) == ({*expected.items()}, len(cheats))
    [withheld] = (each for each in findings if each["check"] == "draw_withheld")
    assert "favour the player" in json.dumps(withheld)


def test_the_tutorials_recording_is_what_the_programs_do():
    """But for compute units, which follow the compiler."""
    saved = map(json.loads, (EXAMPLE / "transactions.jsonl").read_text().splitlines())
    for one, other in zip(saved, record_tutorial(), strict=True):
        for each in (one, other):
            each["meta"]["logMessages"] = [
                line for line in each["meta"]["logMessages"] if "compute units" not in line
            ]
        assert one == other
