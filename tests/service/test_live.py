"""The service against a node that behaves."""

import json
from random import Random

import pytest

from fairwatch.sim.chain import FIRST_SLOT, Archive
from fairwatch.sim.node import Node
from tests.support.data import EXPECTED, IDL, history, outline
from tests.support.rounds import crash_round, landed, mines_round, new_chain
from tests.support.service import Process, eventually, watching


def empty_archive():
    return Archive(new_chain(), slot_hashes=False)


@pytest.mark.parametrize("shuffled", [False, True])
async def test_the_sample_history_through_a_live_subscription(database_url, shuffled):
    archive = empty_archive()
    async with Node(archive) as node, watching(node, db=database_url) as service:
        await service.ready()
        await eventually(lambda: node.subscribers)
        archive.add(history(), announce=not shuffled)
        if shuffled:
            frames = [entry.frame for entry in archive.by_signature.values()] * 2
            for frame in Random(1).sample(frames, len(frames)):
                node.push(frame)
        assert outline(await service.audited(archive.slot)) == outline(EXPECTED)
        metrics = await service.metrics()
    assert metrics["fairwatch_subscriber_transactions_total", "stream"] == 200
    assert metrics["fairwatch_rounds", "mines", "verified"] == 66
    assert metrics["fairwatch_mismatches_total", "board_mismatch", "mines"] == 1
    assert metrics["fairwatch_mismatches_total", "double_close", "crash"] == 0
    assert metrics["fairwatch_seed_reuse_total", "mines", "consecutive"] == 1
    assert metrics["fairwatch_seed_reuse_total", "mines", "global"] == 1
    # Of the three cancels, one refunds too little and one follows a settle.
    assert metrics["fairwatch_voids_total", "mines"] == 2
    assert metrics["fairwatch_void_ratio", "mines", "1h"] == pytest.approx(2 / 78)
    assert metrics["fairwatch_start_delay_slots_count", "crash"] == 14
    assert metrics["fairwatch_audited_slot",] == metrics["fairwatch_chain_slot",] == archive.slot


async def test_a_start_far_later_than_usual_is_an_outlier(sqlite_url):
    archive = empty_archive()
    blocks = []
    for number in range(20):
        prepare, start, finish = crash_round(number)
        blocks += [prepare, 60 if number == 15 else 14, start, finish]
    archive.add(landed(*blocks, chain=archive.chain))
    async with (
        Node(archive) as node,
        watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service,
    ):
        await service.audited(archive.slot)
        metrics = await service.metrics()
    assert metrics["fairwatch_start_timing_anomalies_total", "crash"] == 1
    assert metrics["fairwatch_start_delay_slots_bucket", "crash", "20"] == 19


async def test_a_new_database_begins_at_the_tip(sqlite_url):
    archive = empty_archive()
    archive.add(landed(*mines_round(), chain=archive.chain))
    async with Node(archive) as node, watching(node, db=sqlite_url) as service:
        await service.ready()
        archive.add(landed(*crash_round(1), chain=archive.chain))
        assert (await service.audited(archive.slot))["rounds"] == {"crash": {"verified": 1}}


async def test_findings_are_paged_by_cursor(sqlite_url):
    archive = empty_archive()
    archive.add(history())
    async with (
        Node(archive) as node,
        watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service,
    ):
        everything = (await service.audited(archive.slot))["findings"]
        assert len((await service.json("/api/v1/findings?limit=&cursor="))["findings"]) == 15
        first = await service.json("/api/v1/findings?limit=10")
        second = await service.json(f"/api/v1/findings?limit=10&cursor={first['next']}")
        refused = [
            await service.status(f"/api/v1/findings?{query}")
            for query in ("limit=1001", "cursor=x")
        ]
    assert [each["id"] for each in first["findings"] + second["findings"]] == [
        each["id"] for each in everything
    ]
    assert (len(first["findings"]), second["next"], refused) == (10, None, [422, 422])


async def test_sigterm_drains_and_a_restart_resumes_from_the_checkpoint(tmp_path, sqlite_url):
    archive, transactions = empty_archive(), history()
    async with Node(archive) as node:
        flags = ("--idl", IDL, "--rpc", node.url, "--rpc-rate", 5000, "--db", sqlite_url)
        with Process(tmp_path / "log", *flags) as service:
            await service.ready()
            archive.add(transactions[:100])
            await service.audited(archive.slot)
            assert await service.terminate() == 0
            archive.add(transactions[100:])
            service.start()
            assert outline(await service.audited(archive.slot)) == outline(EXPECTED)
            fetched = (await service.metrics())["fairwatch_subscriber_transactions_total", "fetch"]
    assert 101 <= fetched < 110
    events = [json.loads(line)["event"] for line in service.log.splitlines()]
    assert events.index("draining") < events.index("stopped")
    assert events.count("finding") == len(EXPECTED["findings"])
