"""Failover, throttling, pruning and backfill."""

import asyncio
import json
import time
from contextlib import closing
from email.utils import formatdate
from itertools import count

import pytest
from aiohttp import web

from fairwatch.rpc import connect
from fairwatch.rpc.listing import finalized_slot
from fairwatch.rpc.pacing import retry_after
from fairwatch.service import identity
from fairwatch.service.subscriber import follower
from fairwatch.sim.chain import FIRST_SLOT, Archive
from fairwatch.sim.node import Node, NodeError
from fairwatch.store.database import Database
from tests.support.data import EXPECTED, IDL, history, outline
from tests.support.rounds import BOB, crash_round, landed, mines_round, new_chain, signature
from tests.support.service import Process, eventually, fairwatch, free_port, watching

KEY = "s3cr3t-api-key"


def failing(how):
    def intercept(method, _params, truth):
        if method == "getGenesisHash":
            return truth()
        if how == "http 503":
            return web.Response(status=503)
        if how == "html":
            return web.Response(text="<html>maintenance</html>")
        if how == "null":
            return None if method == "getTransaction" else truth()
        raise NodeError(-32005, f"unhealthy: /{KEY}")

    return intercept


def crash_rounds(chain, first, last):
    return landed(
        *(each for number in range(first, last) for each in crash_round(number)), chain=chain
    )


@pytest.mark.parametrize("how", ["http 503", "html", "error in http 200", "null"])
async def test_a_second_endpoint_takes_over(node, archive, sqlite_url, how):
    archive.add(history())
    node.intercept = failing(how)
    async with (
        Node(archive) as spare,
        watching(node, spare, db=sqlite_url, from_slot=FIRST_SLOT) as service,
    ):
        assert outline(await service.audited(archive.slot)) == outline(EXPECTED)


async def test_endpoints_of_two_clusters_are_refused(node, sqlite_url):
    async with Node(Archive(new_chain(seed=1))) as stranger:
        flags = ("--idl", IDL, "--db", sqlite_url, "--listen", "127.0.0.1:0")
        result = await asyncio.to_thread(
            fairwatch, "run", *flags, "--rpc", node.url, "--rpc", stranger.url
        )
    assert result.returncode == 2
    assert "genesis hash" in result.stderr


async def test_a_database_refuses_another_cluster_or_program(node, sqlite_url):
    async with watching(node, db=sqlite_url) as service:
        await service.ready()
    async with Node(Archive(new_chain(seed=1))) as stranger:
        flags = (
            "run",
            "--idl",
            IDL,
            "--db",
            sqlite_url,
            "--listen",
            "127.0.0.1:0",
            "--rpc",
            stranger.url,
        )
        cluster = await asyncio.to_thread(fairwatch, *flags)
        program = await asyncio.to_thread(fairwatch, *flags, "--program", "1" * 32)
    assert (cluster.returncode, program.returncode) == (2, 2)
    assert "genesis hash" in cluster.stderr
    assert "a database of its own" in program.stderr


async def test_the_cluster_is_remembered_though_no_node_answered_at_start_up(node, sqlite_url):
    def known_cluster():
        with closing(Database(sqlite_url)) as database, database.read() as session:
            return identity.known_cluster(session)

    node.intercept = lambda *_: web.Response(status=503)
    async with watching(node, db=sqlite_url) as service:
        await eventually(lambda: node.subscribers)
        assert known_cluster() is None
        node.intercept = None
        await service.ready()
        assert await eventually(known_cluster) == node.archive.genesis_hash


async def test_the_rate_and_retry_after_are_kept(node):
    """Only lower bounds on time, which a slow machine cannot break."""
    arrivals, attempts = [], count()

    def throttle_once(_method, _params, truth):
        arrivals.append(time.monotonic())
        return (
            web.Response(status=429, headers={"Retry-After": "1"})
            if next(attempts) == 1
            else truth()
        )

    node.intercept = throttle_once
    async with connect([node.url], rate=20) as rpc:
        await rpc.read(lambda: finalized_slot(rpc))
        began = time.monotonic()
        await asyncio.gather(*(finalized_slot(rpc) for _ in range(11)))
    assert arrivals[2] - arrivals[1] >= 1
    assert arrivals[-1] - began >= 10 / 20 - 0.02


def test_retry_after_is_seconds_or_a_date():
    assert [retry_after(each) for each in ("2", "soon", "-1", "nan", "9e99", None)] == [
        2,
        None,
        None,
        None,
        3600,
        None,
    ]
    assert 50 < retry_after(formatdate(time.time() + 100, usegmt=True)) <= 100


async def test_pruned_history_is_a_gap_until_an_archive_fills_it(node, archive, sqlite_url):
    old, new = crash_rounds(archive.chain, 0, 3), crash_rounds(archive.chain, 3, 5)
    complete = Archive(archive.chain, slot_hashes=False)
    for each in (archive, complete):
        each.add(old + new)
    archive.prune(new[0]["slot"])
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        report = await service.audited(archive.slot)
    (gap,) = report["findings"]
    assert (gap["check"], gap["slot"], gap["until_slot"]) == (
        "coverage_gap",
        FIRST_SLOT,
        new[0]["slot"] - 1,
    )
    assert report["rounds"] == {"crash": {"verified": 2}}
    async with Node(complete) as deep, watching(node, deep, db=sqlite_url) as service:
        await eventually(
            service.report, lambda each: outline(each) == ({"crash": {"verified": 5}}, [])
        )


@pytest.mark.parametrize("missed", [False, True])
async def test_a_pruned_checkpoint_is_a_gap_only_if_we_were_away(node, archive, sqlite_url, missed):
    archive.add(landed(*mines_round(), 20, chain=archive.chain))
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        await service.audited(archive.slot)
    if missed:
        archive.add(landed(*mines_round(BOB), 20, chain=archive.chain))
    archive.prune(archive.slot)
    archive.add(crash_rounds(archive.chain, 0, 1))
    async with watching(node, db=sqlite_url) as service:
        report = await service.audited(archive.slot)
    assert outline(report) == (
        {"mines": {"verified": 1}, "crash": {"verified": 1}},
        [("coverage_gap", "", "")] * missed,
    )


async def test_an_earlier_from_slot_extends_the_audit_past_empty_replies(node, archive, sqlite_url):
    archive.add(history())
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT + 200) as service:
        assert (await service.audited(archive.slot))["rounds"]["mines"]["unverifiable"] > 0
    listings = count()
    node.intercept = lambda method, params, truth: (
        []
        if method == "getSignaturesForAddress"
        and params[0] == archive.chain.program
        and next(listings) < 3
        else truth()
    )
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        await service.ready()
        assert outline(await service.audited(archive.slot)) == outline(EXPECTED)


@pytest.mark.parametrize("announced", [True, False])
async def test_live_traffic_goes_ahead_of_a_long_backfill(node, archive, sqlite_url, announced):
    archive.add(crash_rounds(archive.chain, 0, 1000))
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT, rpc_rate=20) as service:
        await service.ready()
        archive.add(landed(*mines_round(), chain=archive.chain), announce=announced)
        await eventually(
            service.report, lambda report: report["rounds"].get("mines") == {"verified": 1}
        )
        coverage = await service.coverage()
    assert coverage["unfetched_transactions"] > 1000
    assert coverage["audited_slot"] < FIRST_SLOT + 2000 < coverage["chain_slot"]


async def test_an_idle_program_is_healthy_and_its_audit_keeps_up(node, archive, sqlite_url):
    async with watching(node, db=sqlite_url) as service:
        await service.ready()
        archive.add(landed(100, chain=archive.chain))
        assert outline(await service.audited(archive.slot)) == ({}, [])
        assert (await service.status("/readyz"), (await service.coverage())["gaps"]) == (200, 0)


async def test_no_key_is_shown_while_endpoints_fail(node, tmp_path, sqlite_url):
    node.intercept = failing("error in http 200")
    urls = (f"{node.url}/{KEY}", f"http://user:{KEY}@127.0.0.1:{free_port()}/?api-key={KEY}")
    flags = ("--idl", IDL, "--db", sqlite_url, "--rpc", urls[0], "--rpc", urls[1])
    with Process(tmp_path / "log", *flags, env={"FAIRWATCH_LOG_LEVEL": "debug"}) as service:
        await eventually(lambda: "cannot list" in service.log and "log stream down" in service.log)
        assert (await service.status("/healthz"), await service.status("/readyz")) == (200, 503)
        pages = [
            await (await service.request(path)).text()
            for path in ("/metrics", "/readyz", "/api/v1/summary")
        ]
    shown = service.log + "".join(pages)
    assert KEY not in shown
    assert "[secret]" not in shown


async def audit_rpc(node, *flags):
    arguments = ("audit", "--idl", IDL, "--rpc", node.url, "--rpc-rate", 5000, "--json", *flags)
    result = await asyncio.to_thread(fairwatch, *arguments)
    return result.returncode, outline(json.loads(result.stdout))


async def test_audit_reads_a_range_from_a_flaky_node_and_exits(node, archive):
    archive.add(history())
    node.trouble.null = node.trouble.throttled = node.trouble.http_hang_up = 0.03
    assert await audit_rpc(node, "--from-slot", FIRST_SLOT) == (1, outline(EXPECTED))
    last_three = ("--from-slot", FIRST_SLOT + 328, "--to-slot", FIRST_SLOT + 413)
    assert await audit_rpc(node, *last_three) == (0, ({"crash": {"verified": 3}}, []))


async def test_audit_shows_what_it_could_not_read(node, archive):
    transactions = crash_rounds(archive.chain, 0, 3)
    archive.add(transactions)
    archive.prune(transactions[3]["slot"])
    lost = [signature(transactions[-1])]
    node.intercept = lambda _method, params, truth: None if params[:1] == lost else truth()
    gaps = [("coverage_gap", "", "")] * 2
    assert await audit_rpc(node, "--from-slot", FIRST_SLOT) == (
        0,
        ({"crash": {"verified": 1, "open": 1}}, gaps),
    )


async def test_the_default_rate_keeps_within_the_public_limit_for_one_method(node):
    async with connect([node.url], rate=None) as rpc:
        began = time.monotonic()
        await asyncio.gather(*(finalized_slot(rpc) for _ in range(8)))
    # Four at once and 36 in the next ten seconds are the 40 allowed.
    assert time.monotonic() - began >= 4 * 10 / 36 - 0.01


@pytest.mark.parametrize("command", ["run", "audit"])
async def test_a_pruned_list_is_not_vouched_for_by_another_endpoint(
    node, archive, sqlite_url, command
):
    complete = Archive(archive.chain, slot_hashes=False)
    for each in (archive, complete):
        each.add(history())
    archive.prune(FIRST_SLOT + 250)
    attempts = count()

    def throttle_once(method, _params, truth):
        throttled = method == "getFirstAvailableBlock" and next(attempts) == 0
        return web.Response(status=429) if throttled else truth()

    node.intercept = throttle_once
    async with Node(complete) as deep:
        if command == "audit":
            assert await audit_rpc(node, "--rpc", deep.url, "--from-slot", FIRST_SLOT) == (
                1,
                outline(EXPECTED),
            )
            return
        async with watching(node, deep, db=sqlite_url, from_slot=FIRST_SLOT) as service:
            assert outline(await service.audited(archive.slot)) == outline(EXPECTED)


async def test_a_node_with_only_the_essential_methods_will_do(node, archive, sqlite_url):
    def essentials(method, params, truth):
        if method == "getSignaturesForAddress" and params[1]["limit"] > 100:
            raise NodeError(-32602)
        if method not in ("getSlot", "getSignaturesForAddress", "getTransaction"):
            raise NodeError(-32601)
        return truth()

    archive.add(history())
    node.intercept = essentials
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        assert outline(await service.audited(archive.slot)) == outline(EXPECTED)


async def test_a_node_that_forbids_the_question_of_its_history_leaves_a_gap_and_no_stall(
    node, archive, sqlite_url
):
    archive.add(history())
    node.intercept = lambda method, _params, truth: (
        web.Response(status=403) if method == "getFirstAvailableBlock" else truth()
    )
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        assert (await service.audited(archive.slot))["rounds"] == EXPECTED["rounds"]
        assert (await service.coverage())["gaps"] == 1


@pytest.mark.parametrize(("slots_away", "gaps"), [(10, 0), (500, 1)])
async def test_an_idle_programs_last_transaction_may_be_pruned_unannounced(
    node, archive, sqlite_url, monkeypatch, slots_away, gaps
):
    monkeypatch.setattr(follower, "_ANCHOR_PATIENCE", 2)
    archive.add(landed(*mines_round(), 5, chain=archive.chain))
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        await service.audited(archive.slot)
    archive.add(landed(slots_away, chain=archive.chain))
    archive.prune(archive.slot)
    archive.first_available_slot = 0
    async with watching(node, db=sqlite_url) as service:
        await service.audited(archive.slot)
        assert (await service.coverage())["gaps"] == gaps


async def test_history_pruned_unannounced_while_we_were_away_is_a_gap_and_no_stall(
    node, archive, sqlite_url
):
    archive.add(crash_rounds(archive.chain, 0, 1))
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        await service.audited(archive.slot)
    lost, kept = crash_rounds(archive.chain, 1, 3), crash_rounds(archive.chain, 3, 5)
    archive.add(lost + kept)
    archive.prune(kept[0]["slot"])
    archive.first_available_slot = 0
    async with watching(node, db=sqlite_url) as service:
        report = await service.audited(archive.slot)
    (gap,) = (each for each in report["findings"] if each["game"] is None)
    assert gap["slot"] < lost[0]["slot"] < lost[-1]["slot"] < gap["until_slot"] <= kept[1]["slot"]
    assert report["rounds"] == {"crash": {"verified": 3}}


@pytest.mark.parametrize("fault", ["stale", "pruned unannounced"])
async def test_audit_takes_from_a_second_endpoint_what_the_first_lacks(node, archive, fault):
    complete = Archive(archive.chain, slot_hashes=False)
    complete.add(history())
    archive.add(history()[:50] if fault == "stale" else history())
    if fault != "stale":
        archive.prune(FIRST_SLOT + 250)
        archive.first_available_slot = 0
    async with Node(complete) as deep:
        result = await audit_rpc(node, "--rpc", deep.url, "--from-slot", FIRST_SLOT)
    assert result == (1, outline(EXPECTED))


@pytest.mark.parametrize("slot_ahead_of_list", [0, 1])
async def test_audit_says_where_it_had_to_stop(node, archive, slot_ahead_of_list):
    archive.add(crash_rounds(archive.chain, 0, 2))
    node.intercept = lambda method, _params, truth: (
        truth() + slot_ahead_of_list if method == "getSlot" else truth()
    )
    slots = ("--from-slot", FIRST_SLOT, "--to-slot", archive.slot + 100)
    flags = ("--idl", IDL, "--rpc", node.url, "--rpc-rate", 5000, "--json", *slots)
    result = await asyncio.to_thread(fairwatch, "audit", *flags)
    report = json.loads(result.stdout)
    assert (report["to_slot"], outline(report)) == (archive.slot, ({"crash": {"verified": 2}}, []))
    assert f"only up to slot {archive.slot}" in result.stderr
