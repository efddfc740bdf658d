"""`init` drafts a description of a game that it does not know, and only the formula is left."""

import asyncio
import json
import tomllib
from hashlib import sha256
from random import Random

import pytest

from fairwatch.chain.idl import Idl
from fairwatch.errors import FairwatchError
from fairwatch.init.drafting import draft
from fairwatch.sim.node import Node
from fairwatch.sim.replay import Recording
from tests.described import programs
from tests.described.programs import HOUSE, OTHER, call, key, played
from tests.described.test_draws import coin, history, settle, switchboard
from tests.described.test_shipped import audited, parsed, verdicts
from tests.support.data import shared, write_lines
from tests.support.service import fairwatch

ORAO = "VRFzZoJdhFWL8rkvu87LpKM3RbcVezpMEc6X5GVDr7y"
HASH = {"array": ["u8", 32]}


def fields(**types):
    return [{"name": name, "type": kind} for name, kind in types.items()]


def instruction(name, accounts, **args):
    return {"name": name, "accounts": [{"name": e} for e in accounts], "args": fields(**args)}


def drafted(ledger, document=None):
    idl = document and Idl(document, may_be_empty=True)
    return draft(ledger.casino.program, [*map(parsed, ledger.transactions)], idl)


COIN = {
    "name": "dice",
    "instructions": [
        instruction("bet", ["player", "randomnessAccount"], side={"defined": "Side"}, hash=HASH),
        instruction("settle", ["player"], won="bool", paid="u64", value=HASH, odds="f64"),
    ],
    "types": [{"name": "Side", "type": {"kind": "enum", "variants": [{"name": "Heads"}]}}],
}
FORMULA = """
[rules.won]
check = "result_mismatch"
declared = "settle.won"
equals = "settle.value[0] % 2 == bet.side.index"
"""


def test_a_switchboard_game_needs_only_its_formula(tmp_path):
    ledger = history(tmp_path, switchboard, {}, 12)
    text = drafted(ledger, COIN)
    tables = tomllib.loads(text)
    assert (tables["name"], tables["draw"]) == (
        "dice_game",
        {"source": "switchboard", "value": "settle.value", "account": "bet.randomness_account"},
    )
    for more, verdict in (("", "unverifiable"), (FORMULA, "verified")):
        (tmp_path / "game.toml").write_text(text + more)
        ledger.casino = programs.Ledger(tmp_path / "game.toml").casino
        report = audited(ledger)
        assert (verdicts(report), report["findings"]) == ({verdict: 12}, [])


def test_an_answer_that_no_field_shows_is_read_from_the_oracle(tmp_path):
    ledger = history(tmp_path, switchboard, {}, 12)
    silent = {**COIN, "instructions": [*COIN["instructions"]]}
    silent["instructions"][1] = instruction("settle", ["player"], won="bool")
    formula = FORMULA.replace("settle.value", "oracle_answer")
    (tmp_path / "game.toml").write_text(drafted(ledger, silent) + formula)
    ledger.casino = programs.Ledger(tmp_path / "game.toml").casino
    assert verdicts(audited(ledger)) == {"verified": 12}


def test_games_of_one_call_are_not_taken_for_the_stages_of_a_round(tmp_path):
    ledger, random = coin(tmp_path, "orao"), Random(1)
    for n in range(90):
        [name] = random.choices(["play_coin", "play_dice", "play_reels"], [5, 3, 2])
        ledger.send(name, bytes(8), [key("player", n % 5)])
    games = [instruction(f"play_{e}", ["player"], stake="u64") for e in ("coin", "dice", "reels")]
    text = drafted(ledger, {"instructions": games})
    assert {name: e["role"] for name, e in tomllib.loads(text)["moments"].items()} == {
        "play_coin": "settle"
    }
    assert "its own file: play_dice, play_reels." in text


def test_an_orao_request_names_the_account(tmp_path):
    ledger = coin(tmp_path, "orao")
    for n in range(6):
        player, request = key("player", n % 3), key("request", n)
        ledger.send("bet", bytes(33), [player, request])
        data = sha256(b"global:request_v2").digest()[:8] + key("seed", n)
        call(ledger, (ORAO, data, [HOUSE, OTHER, OTHER, request]), joins=True)
        settle(ledger, player, key("value", n), request)
    named = json.loads(json.dumps(COIN).replace('"value"', '"randomness"'))
    assert tomllib.loads(drafted(ledger, named))["draw"] == {
        "source": "orao",
        "value": "settle.randomness",
        "account": "bet.randomness_account",
    }


def test_events_are_read_beside_their_calls_and_only_housekeeping_is_ignored():
    events = {
        "GameSettled": fields(player="publicKey", stake="u64", pulls="u8"),
        "FundsDeposited": fields(amount="u64"),
        "BonusRoundPlayed": fields(amount="u64"),
    }
    document = {
        "instructions": [instruction("startGame", ["player"], stake="u64", seedHash=HASH)],
        "events": [{"name": name, "fields": own} for name, own in events.items()],
    }
    ledger = played(programs.degen_roulette, 4)
    document["instructions"] += [instruction("settleGame", ["a", "b", "vault", "d", "player"])]
    tables = tomllib.loads(drafted(ledger, document))
    assert [(name, e["role"]) for name, e in tables["moments"].items()] == [
        ("start_game", "bet"),
        ("settle_game", "settle"),
    ]
    assert tables["moments"]["start_game"]["fields"] == ["stake: u64", "seed_hash: [u8; 32]"]
    assert tables["moments"]["settle_game"]["emits"] == {
        "GameSettled": ["player_2: pubkey", "stake: u64", "pulls: u8"]
    }
    assert tables["ignored_events"] == sorted([started(), "FundsDeposited"])


def started():
    return sha256(b"event:GameStarted").hexdigest()[:16]


@pytest.mark.parametrize(
    "instructions", [7, [7], [{"name": "bet", "accounts": 7}], [{"name": "bet", "accounts": [{}]}]]
)
def test_a_malformed_idl_is_named(tmp_path, instructions):
    with pytest.raises(FairwatchError, match="malformed"):
        drafted(history(tmp_path, switchboard, {}), {"instructions": instructions})


async def test_a_real_blackjack_settlement_gives_a_draft_that_try_runs(tmp_path):
    lines = shared("programs", "blackjack_magicblock/transactions.jsonl").read_text().splitlines()
    last = max(n for n, line in enumerate(lines[:300]) if "FinishGame" in line)
    saved = [*map(json.loads, lines[: last + 1])]
    recording = Recording([write_lines(tmp_path / "saved", saved)], pytest.fail)
    recording.reach(recording.last_slot)
    async with Node(recording) as node:
        given = saved[-1]["transaction"]["signatures"][0]
        flags = "--rpc", node.url, "--rpc-rate", 5000, "--out", tmp_path
        result = await asyncio.to_thread(fairwatch, "init", given, *flags)
    assert (result.returncode, "fairwatch try" in result.stdout) == (3, True), result.stderr
    tables = tomllib.loads((tmp_path / "game.toml").read_text())
    assert tables["draw"] == {"source": "magicblock", "value": "callback_shuffle_deck.randomness"}
    assert "join_blackjack" not in tables["moments"]
    assert tables["moments"]["split_blackjack"]["role"] == "step"
    tried = fairwatch("try", tmp_path / "game.toml", tmp_path / "sample.jsonl", "--json")
    trial = json.loads(tried.stdout)
    hands = sum("FinishGame" in line for line in lines[: last + 1])
    assert (tried.returncode, trial["rounds"]) == (3, {"unverifiable": hands})
    assert "a rule that derives the result" in trial["left_to_write"][0]
