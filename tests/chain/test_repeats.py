"""Several records of one transaction: the fullest counts, and a contradiction is an error."""

import asyncio
import json
from copy import deepcopy
from dataclasses import replace
from itertools import permutations

import pytest
from typer.testing import CliRunner

from fairwatch.chain.events import EMIT_CPI_TAG
from fairwatch.chain.files import read_files
from fairwatch.chain.inputs import Request
from fairwatch.chain.keys import PHANTOM_SIGNATURE
from fairwatch.chain.reader import Reader
from fairwatch.cli.app import app
from fairwatch.errors import FairwatchError
from fairwatch.sim.chain import Archive, program_logs
from fairwatch.sim.node import Node
from tests.chain.test_files import frame
from tests.chain.test_saved import SHAPES, audited, block, confirmed, read, rich_transaction
from tests.service.test_indexer_failures import send_self_call
from tests.support.data import IDL, PROGRAM, casino, checks, shared, write_lines
from tests.support.rounds import (
    BOB,
    landed,
    mines_round,
    new_chain,
    signature,
)
from tests.support.service import fairwatch

START, SETTLE = mines_round()
RICH = rich_transaction() | {"transactionIndex": 3}


def with_meta(record, **changes):
    return record | {"meta": record["meta"] | changes}


def without(record, name):
    return {key: value for key, value in record.items() if key != name}


def cut(record, lines=1):
    return with_meta(record, logMessages=[*record["meta"]["logMessages"][:lines], "Log truncated"])


def thorough():
    """It reads events, calls with their balances, and payments."""
    request = Request("call", b"", frozenset({"balances", "exposed", "text"}))
    return Reader(PROGRAM, requests={"call": request}, balances=True)


def with_other_accounts(record):
    changed = deepcopy(record)
    changed["transaction"]["message"]["instructions"][0]["accounts"] = [1, 0]
    return changed


CONTRADICTIONS = {
    "events": with_meta(RICH, logMessages=program_logs(PROGRAM, [SETTLE])),
    "events: none": with_meta(RICH, logMessages=program_logs(PROGRAM, [])),
    "events: notified": frame(with_meta(RICH, logMessages=program_logs(PROGRAM, []))),
    "events: before a cut": cut(with_meta(RICH, logMessages=program_logs(PROGRAM, [SETTLE])), 2),
    "slot": RICH | {"slot": RICH["slot"] + 1},
    "slot: of a block": block([RICH], 1, slot=RICH["slot"] + 1),
    "block time": RICH | {"blockTime": 5},
    "place in the block": RICH | {"transactionIndex": 4},
    "failed": with_meta(RICH, err="AccountInUse"),
    "its balances": with_meta(RICH, postBalances=RICH["meta"]["preBalances"]),
    "token balances": with_meta(RICH, postTokenBalances=RICH["meta"]["preTokenBalances"]),
    "instructions": with_other_accounts(RICH),
}
LESSER = {
    "the same": RICH,
    "a notification": frame(RICH),
    "a cut notification": frame(cut(RICH)),
    "cut": cut(RICH),
    "cut after its event": cut(RICH, 2),
    "no log": with_meta(RICH, logMessages=None),
    "no meta": RICH | {"meta": None},
    "no time": without(RICH, "blockTime"),
    "no index": without(RICH, "transactionIndex"),
    "no slot": confirmed(RICH),
    "no balances": with_meta(RICH, preBalances=None, postTokenBalances=None),
    "no inner instructions": with_meta(RICH, innerInstructions=None),
    "a block with no slot": block([RICH], 1),
    "milliseconds": RICH | {"blockTime": RICH["blockTime"] * 1000 + 999},
    **{name: shape(RICH) for name, shape in SHAPES.items()},
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("case", CONTRADICTIONS)
def test_records_that_disagree_are_both_named(tmp_path, case, order):
    one, other = [RICH, CONTRADICTIONS[case]][::order]
    paths = write_lines(tmp_path / "a", [one]), write_lines(tmp_path / "b", [*landed(START), other])
    with pytest.raises(FairwatchError, match=f"disagree on [a-z ]*{case.split(':')[0]}") as raised:
        [*read_files(paths, thorough())]
    assert f"{paths[0]}:1" in str(raised.value)
    assert f"{paths[1]}:2" in str(raised.value)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("reader", [thorough, lambda: Reader(PROGRAM)])
@pytest.mark.parametrize("case", LESSER)
def test_a_record_that_holds_no_more_changes_nothing(tmp_path, case, reader, order):
    [alone] = read(tmp_path, [RICH], reader())
    [both] = read(tmp_path, [RICH, LESSER[case]][::order], used := reader())
    assert (both.events, both.blind_spot, used.slotless) == (alone.events, None, set())


def test_a_third_record_hides_no_disagreement(tmp_path):
    for records in permutations([frame(RICH), RICH, RICH | {"blockTime": 5}]):
        with pytest.raises(FairwatchError, match="block time"):
            read(tmp_path, records, Reader(PROGRAM))


def test_each_record_gives_what_the_other_lacks(tmp_path):
    def paying():
        return Reader(PROGRAM, balances=True)

    [alone] = read(tmp_path, [RICH], paying())
    for records in permutations([frame(RICH), cut(RICH, 2)]):
        [both] = read(tmp_path, records, paying())
        assert both.blind_spot is None
        assert both.events[0] == alone.events[0]
        assert [e.position for e in both.events] == [e.position for e in alone.events]


def test_a_notification_cannot_deny_an_event_that_was_sent_by_self_call(tmp_path):
    sent, other = (send_self_call(new_chain(), EMIT_CPI_TAG + bytes(e)) for e in (START, SETTLE))
    [both] = read(tmp_path, [frame(sent), sent], Reader(PROGRAM))
    assert ([each.payload for each in both.events], both.blind_spot) == ([bytes(START)], None)
    with pytest.raises(FairwatchError, match="its events"):
        read(tmp_path, [sent, other], Reader(PROGRAM))


def test_simulations_share_a_signature_and_are_no_repeats(tmp_path):
    body = RICH["transaction"] | {"signatures": [PHANTOM_SIGNATURE]}
    phantoms = [frame(RICH | {"transaction": body, "slot": slot}) for slot in (1, 2)]
    assert read(tmp_path, phantoms, Reader(PROGRAM)) == []


@pytest.mark.parametrize("command", ["audit", "report", "decode"])
def test_an_honest_copy_cannot_erase_a_cheat(tmp_path, command):
    honest, cheated = landed(START, SETTLE), landed(START, replace(SETTLE, payout=1))
    path = write_lines(tmp_path / "saved", [*cheated, honest[1]])
    result = fairwatch(command, path, "--idl", IDL)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"{path}:2 and {path}:3" in result.stderr
    assert signature(honest[1]) in result.stderr


async def test_a_range_is_not_resumed_from_records_that_disagree(tmp_path):
    archive = Archive(new_chain(), slot_hashes=False)
    archive.add(honest := landed(START, SETTLE, chain=archive.chain))
    path = write_lines(tmp_path / "saved", [*honest, landed(START, replace(SETTLE, payout=1))[1]])
    async with Node(archive) as node:
        flags = "--rpc", node.url, "--rpc-rate", 1000, "--from-slot", honest[0]["slot"]
        result = await asyncio.to_thread(fairwatch, "audit", "--idl", IDL, *flags, "--save", path)
    assert result.returncode == 2
    assert f"{path}: its records 2 and 3" in result.stderr


def test_try_refuses_a_disagreement_too(tmp_path):
    folder = shared("programs", "slot_flip")
    first = json.loads((folder / "transactions.jsonl").read_text().partition("\n")[0])
    path = write_lines(tmp_path / "saved", [first, first | {"slot": first["slot"] + 1}])
    result = fairwatch("try", folder / "slot_flip.toml", path)
    assert result.returncode == 2
    assert f"{path}:1 and {path}:2" in result.stderr


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("lessen", [lambda r: frame(cut(r, 0)), lambda r: r | {"meta": None}])
def test_the_whole_transaction_ends_the_blind_spot_and_what_it_excused(tmp_path, lessen, order):
    whole = landed(START, mines_round(BOB)[0], 10_000, mines_round(BOB)[1])
    partial = lessen(whole[1])

    def found(records):
        audited_casino = casino()
        readings = read(tmp_path, records, audited_casino.reader)
        return checks(audited(readings, audited_casino, complete=True))

    assert found([whole[0], partial, whole[2]]) == ["logs_truncated"]
    assert found([partial, *whole][::order]) == ["round_overdue"]
    path = write_lines(tmp_path / "both", [partial, *whole][::order])
    decoded = CliRunner().invoke(app, ["decode", str(path), "--idl", str(IDL), "--json"])
    assert (len(decoded.stdout.splitlines()), decoded.stderr) == (3, "")
