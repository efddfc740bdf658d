"""The service must reach the same verdicts on either bus."""

import pytest

from fairwatch.sim.chain import FIRST_SLOT, Archive
from fairwatch.sim.node import Node
from fairwatch.sim.replay import Recording
from tests.described.test_several import BOTH, two_programs
from tests.engine.scenarios import SETTLE, START
from tests.support import gamba_calls
from tests.support.data import EXPECTED, PROGRAM, checks, history, outline, write_lines
from tests.support.rounds import ALICE, BOB, landed, new_chain, round_id
from tests.support.service import eventually, watching


def empty_archive():
    return Archive(new_chain(), slot_hashes=False)


async def test_the_sample_history_live(bus, database_url):
    archive = empty_archive()
    async with Node(archive) as node, watching(node, db=database_url, **bus) as service:
        await service.ready()
        await eventually(lambda: node.subscribers)
        archive.add(history())
        assert outline(await service.audited(archive.slot)) == outline(EXPECTED)


async def test_a_restart_that_reaches_further_back(bus, sqlite_url):
    archive, transactions = empty_archive(), history()
    archive.add(transactions)
    async with Node(archive) as node:
        later = transactions[100]["slot"]
        async with watching(node, db=sqlite_url, from_slot=later, **bus) as service:
            assert outline(await service.audited(archive.slot)) != outline(EXPECTED)
        async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT, **bus) as service:
            await eventually(service.coverage, lambda each: each["first_slot"] == FIRST_SLOT)
            assert outline(await service.audited(archive.slot)) == outline(EXPECTED)


async def test_what_could_not_be_read_arrives_too(bus, sqlite_url):
    archive = empty_archive()
    transactions = landed(START, b"no event of ours", SETTLE, chain=archive.chain)
    transactions[2]["meta"]["logMessages"][1:] = ["Log truncated"]
    archive.add(transactions)
    async with (
        Node(archive) as node,
        watching(node, db=sqlite_url, from_slot=FIRST_SLOT, **bus) as service,
    ):
        report = await service.audited(archive.slot)
    assert report["rounds"] == {"mines": {"open": 1}}
    assert checks(report) == ["event_undecodable", "logs_truncated"]


async def test_calls_find_their_rounds_though_they_name_another_account(topic, sqlite_url):
    commit, bet, settle = gamba_calls.commit, gamba_calls.bet, gamba_calls.settle
    archive = empty_archive()
    alice = commit(), bet(), settle(0), bet(wager=5), settle(1)
    archive.add(gamba_calls.played(*alice, commit(BOB), bet(BOB), settle(0, BOB), bet(BOB)))
    gamba = {"profile": "gamba", "idl": None, "program": PROGRAM, "from_slot": FIRST_SLOT}
    async with (
        Node(archive) as node,
        watching(node, db=sqlite_url, **gamba, **topic.settings()) as service,
    ):
        assert outline(await service.audited(archive.slot)) == (
            {"gamba": {"verified": 2, "mismatch": 1, "open": 1}},
            [("terms_mismatch", "gamba", round_id(ALICE, 1))],
        )


async def test_two_programs_share_a_topic(topic, sqlite_url, tmp_path):
    descriptions, transactions = two_programs(tmp_path)
    recording = Recording([write_lines(tmp_path / "saved", transactions)], pytest.fail)
    recording.reach(recording.last_slot)
    settings = {"description": descriptions, "idl": None, "from_slot": 1001, **topic.settings()}
    async with Node(recording) as node, watching(node, db=sqlite_url, **settings) as service:
        assert outline(await service.audited(recording.last_slot))[0] == BOTH
