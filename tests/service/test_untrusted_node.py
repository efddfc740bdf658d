"""Nodes that change cluster, misreport their slot, trail their own list or lose their archive."""

import asyncio
import json
import time
from contextlib import contextmanager
from itertools import count

import pytest
from aiohttp import web

from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.rpc import WrongClusterError, connect
from fairwatch.rpc.accounts import SLOT_HASHES
from fairwatch.rpc.listing import finalized_slot
from fairwatch.service import runtime
from fairwatch.service.monitor import program_watch
from fairwatch.service.subscriber import fetcher, follower
from fairwatch.sim.chain import FIRST_SLOT, Archive
from fairwatch.sim.node import Node, NodeError, answer
from fairwatch.store.database import Database
from tests.support.data import IDL, PROGRAM, checks, outline
from tests.support.rounds import ALICE, BOB, digest, landed, mines_round, new_chain, signature
from tests.support.service import eventually, fairwatch, watching

LIST = "getSignaturesForAddress"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(program_watch, "_LOOK_SECONDS", 0.5)
    monkeypatch.setattr(follower, "IDLE_POLL_SECONDS", 0.5)


def play(archive, first, last, user=ALICE, **terms):
    events = (each for nonce in range(first, last) for each in mines_round(user, nonce, **terms))
    transactions = landed(*events, chain=archive.chain)
    archive.add(transactions)
    return transactions


async def weighed(service):
    return (await service.metrics()).get(("fairwatch_signal_rounds_total", "void_rate", "mines"))


async def audit_rpc(node, *flags):
    arguments = ("audit", "--idl", IDL, "--rpc", node.url, "--rpc-rate", 5000, *flags)
    return await asyncio.to_thread(fairwatch, *arguments)


@pytest.mark.parametrize("slots_ahead", [0, 50_000_000])
async def test_another_cluster_at_the_same_url_is_refused_by_name_until_ours_is_back(
    node, archive, sqlite_url, slots_ahead
):
    foreign = Archive(new_chain(seed=1))
    foreign.chain.slot += slots_ahead
    foreign.deploy(b"other code", None)
    play(foreign, 0, 12, BOB)
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        play(archive, 0, 2)
        await service.audited(archive.slot)
        node.intercept = lambda method, params, _: answer(foreign, foreign.slot, method, params)
        node.push(next(iter(foreign.by_signature.values())).frame)

        async def readiness():
            return await (await service.request("/readyz")).text()

        await eventually(readiness, lambda text: foreign.genesis_hash in text)
        assert (await service.coverage())["chain_slot"] == archive.slot
        play(archive, 2, 4)
        node.intercept = None
        assert outline(await service.audited(archive.slot)) == ({"mines": {"verified": 4}}, [])
        await service.ready()


async def test_another_cluster_ends_no_gap(node, archive, sqlite_url):
    foreign = Archive(new_chain(seed=1))
    play(foreign, 0, 12, BOB)
    archive.prune(play(archive, 0, 4)[4]["slot"])
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        before = outline(await service.audited(archive.slot))
        asked = []

        def elsewhere(method, params, _truth):
            asked.append(method)
            return answer(foreign, foreign.slot, method, params)

        node.intercept = elsewhere
        await eventually(lambda: asked.count("getGenesisHash") > 2)
        assert outline(await service.report()) == before
    assert before == ({"mines": {"verified": 2}}, [("coverage_gap", "", "")])


@pytest.mark.parametrize("lies", ["one getSlot", "every getSlot", "everything"])
async def test_a_slot_that_is_far_too_high_moves_nothing_for_good(node, archive, sqlite_url, lies):
    told = count()

    def lying(method, params, _truth):
        for options in params:
            if isinstance(options, dict):
                options.pop("minContextSlot", None)
        if method == "getSlot" and (next(told) == 0 or lies != "one getSlot"):
            return archive.slot + 30_000_000
        ahead = 30_000_000 * (lies == "everything")
        return answer(archive, archive.slot + ahead, method, params)

    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        play(archive, 0, 3)
        open_rounds = [mines_round(digest("player", each)) for each in range(20)]
        if lies != "everything":
            archive.add(landed(*(start for start, _ in open_rounds), chain=archive.chain))
        await service.audited(archive.slot)
        node.intercept, polls = lying, node.requests["getSlot"]
        await eventually(lambda: node.requests["getSlot"] > polls + 5)
        if lies == "everything":
            await service.audited(archive.slot + 30_000_000)
            node.intercept = None
            archive.add(landed(*(start for start, _ in open_rounds), chain=archive.chain))
        node.intercept = None
        archive.add(landed(*(settle for _, settle in open_rounds), chain=archive.chain))
        play(archive, 3, 153, bust=True)
        await eventually(service.coverage, lambda each: each["audited_slot"] == archive.slot)
        await eventually(lambda: weighed(service), lambda rounds: rounds == 173)
        assert set(checks(await service.report())) == {"loss_rate"}


async def test_a_listed_slot_that_is_far_too_high_skips_nothing(node, archive, sqlite_url):
    told = count()

    def lying(method, params, truth):
        if method != LIST or params[0] != PROGRAM or next(told):
            return truth()
        newest, *rest = (json.loads(bytes(each)) for each in truth())
        return [newest | {"slot": newest["slot"] + 30_000_000}, *rest]

    play(archive, 0, 2)
    node.intercept = lying
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        await service.audited(archive.slot)
        play(archive, 2, 4)
        assert outline(await service.audited(archive.slot)) == ({"mines": {"verified": 4}}, [])
        assert (await service.coverage())["chain_slot"] == archive.slot


@pytest.mark.parametrize("trail", [2, 5, 60])
async def test_every_round_is_weighed_once_though_the_list_trails(node, archive, sqlite_url, trail):
    node.intercept = lambda method, params, truth: (
        [each.listed for each in _listed(archive, params, archive.slot - trail)]
        if method == LIST
        else truth()
    )
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        for first in range(0, 200, 40):
            play(archive, first, first + 40, timeout_slots=100)
            await eventually(service.coverage, lambda each: each["chain_slot"] == archive.slot)
        archive.add(landed(trail, chain=archive.chain))
        await eventually(lambda: weighed(service), lambda rounds: (rounds or 0) >= 200)
        await service.audited(archive.slot)
        assert await weighed(service) == 200
        assert "void_rate" not in checks(await service.report())


def _listed(archive, params, tip):
    before = archive.by_signature.get(params[1].get("before"))
    return archive.signatures(params[0], tip, before, params[1]["limit"])


def without_archive(archive, local_from):
    def intercept(method, params, truth):
        if method != LIST:
            return truth()
        entries = _listed(archive, params, archive.slot)
        return [each.listed for each in entries if each.slot >= local_from]

    return intercept


@pytest.mark.parametrize("extending", [False, True])
async def test_a_list_that_ends_early_is_a_gap_until_the_archive_is_back(
    node, archive, sqlite_url, extending
):
    middle = play(archive, 0, 60)[60]["slot"]
    if extending:
        async with watching(node, db=sqlite_url, from_slot=middle + 20) as service:
            await service.audited(archive.slot)
    node.intercept = without_archive(archive, middle)
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        (gap,) = await eventually(service.findings)
        assert (gap["check"], gap["slot"], gap["until_slot"]) == (
            "coverage_gap",
            FIRST_SLOT,
            middle,
        )
        node.intercept = None
        await eventually(
            service.report, lambda each: outline(each) == ({"mines": {"verified": 60}}, [])
        )
        await eventually(lambda: weighed(service), lambda rounds: rounds == 60)


async def test_a_history_that_really_begins_inside_the_range_is_no_gap(node, archive, sqlite_url):
    archive.add(landed(300, chain=archive.chain))
    play(archive, 0, 3)
    async with watching(node, db=sqlite_url, from_slot=0) as service:
        assert outline(await service.audited(archive.slot)) == ({"mines": {"verified": 3}}, [])


@pytest.mark.parametrize("cause", ["pruned", "archive away"])
async def test_audit_says_how_little_it_saw_and_complete_makes_that_fail(node, archive, cause):
    kept_from = play(archive, 0, 50)[80]["slot"]
    if cause == "pruned":
        archive.prune(kept_from)
    else:
        node.intercept = without_archive(archive, kept_from)
    plain, strict = await asyncio.gather(
        audit_rpc(node, "--from-slot", FIRST_SLOT),
        audit_rpc(node, "--from-slot", FIRST_SLOT, "--complete", "--json"),
    )
    share = (archive.slot - kept_from + (cause == "pruned")) / (archive.slot - FIRST_SLOT + 1)
    assert (plain.returncode, strict.returncode) == (0, 3)
    assert f"Only {int(share * 100)}% of slots {FIRST_SLOT} to" in plain.stdout
    assert json.loads(strict.stdout)["coverage"]["share_seen"] == pytest.approx(share, abs=1e-5)


def mention(chain):
    """A stranger's transaction that names the program, never calls it, and floods its log."""
    transaction = chain.send()
    transaction["transaction"]["message"]["instructions"][0]["programIdIndex"] = 0
    transaction["meta"]["logMessages"] = [f"Program {chain.operator} invoke [1]", "Log truncated"]


async def test_the_casinos_rounds_stay_current_under_a_flood_of_mentions(
    node, archive, sqlite_url, monkeypatch
):
    monkeypatch.setattr(fetcher, "MAX_DEFERRED", 500)
    async with watching(node, db=sqlite_url, rpc_rate=None) as service:
        await service.ready()
        await eventually(lambda: node.subscribers)
        for wave in range(2):
            for nonce in range(20 * wave, 20 * wave + 20):
                for event in mines_round(nonce=nonce):
                    for _ in range(8):
                        mention(archive.chain)
                    archive.chain.send(event)
                    archive.add(archive.chain.seal())
            report = await service.audited(archive.slot)
        assert node.requests["getTransaction"] < 300
    assert outline(report) == ({"mines": {"verified": 40}}, [("coverage_gap", "", "")] * 2)
    assert sum("were not read" in each["message"] for each in report["findings"]) == 1


async def test_mentions_are_read_in_the_end_since_one_may_hide_a_round(node, archive, sqlite_url):
    async with watching(node, db=sqlite_url, rpc_rate=20) as service:
        await service.ready()
        await eventually(lambda: node.subscribers)
        for _ in range(40):
            mention(archive.chain)
        hiding = archive.chain.send()
        hiding["meta"]["logMessages"] = [f"Program {archive.chain.operator} invoke [1]"]
        archive.add(archive.chain.seal())
        expected = [("logs_truncated", signature(hiding))]
        await eventually(
            service.findings,
            lambda found: [(each["check"], each["signature"]) for each in found] == expected,
        )


@pytest.mark.parametrize("sysvar", ["at once", "behind at first"])
async def test_a_false_slot_hash_is_never_stored_as_verified(sqlite_url, monkeypatch, sysvar):
    committed, refusals, write = set(), count(), Database.write

    @contextmanager
    def write_and_note_verdicts(database):
        with write(database) as session:
            yield session
            committed.update(each.verdict for each in session.history.started_between(0, MAX_SLOT))

    monkeypatch.setattr(Database, "write", write_and_note_verdicts)

    def lagging(_method, params, truth):
        if params[:1] == [SLOT_HASHES] and sysvar != "at once" and next(refusals) < 3:
            raise NodeError(-32016)
        return truth()

    archive = Archive(new_chain())
    archive.add(landed(5, chain=archive.chain))
    async with Node(archive) as node, watching(node, db=sqlite_url) as service:
        await service.ready()
        await eventually(lambda: node.subscribers)
        node.intercept = lagging
        archive.add(landed(*mines_round(), 2, chain=archive.chain))
        assert checks(await service.audited(archive.slot)) == ["slot_hash_mismatch"]
    assert committed - {"open"} == {"mismatch"}


async def test_a_closed_program_is_a_warning_but_one_missing_reply_is_not(
    node, archive, sqlite_url
):
    replies = count()

    def missing_once(method, params, truth):
        gone = (method, params[:1]) == ("getAccountInfo", [archive.program_data])
        return {"context": {"slot": 1}, "value": None} if gone and next(replies) == 3 else truth()

    node.intercept = missing_once
    play(archive, 0, 1)
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        await eventually(lambda: node.requests["getAccountInfo"] > 12)
        assert await service.findings() == []
        del archive.accounts[archive.program_data]
        (finding,) = await eventually(service.findings)
    assert (finding["check"], finding["severity"]) == ("program_closed", "warning")
    result = await audit_rpc(node, "--from-slot", FIRST_SLOT, "--json")
    assert (result.returncode, checks(json.loads(result.stdout))) == (1, ["program_closed"])


async def test_a_deployment_inside_the_range_is_said_by_both_commands(node, archive, sqlite_url):
    play(archive, 0, 2)
    archive.deploy(b"\x7fELF the second release", archive.chain.operator, slot := archive.slot + 1)
    later = play(archive, 2, 4)[2]["slot"]
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        (live,) = await eventually(service.findings)
    whole, after = await asyncio.gather(
        *(audit_rpc(node, "--json", "--from-slot", first) for first in (FIRST_SLOT, later))
    )
    (offline,) = json.loads(whole.stdout)["findings"]
    assert (live["check"], live["slot"], live["id"]) == ("program_upgraded", slot, offline["id"])
    assert (whole.returncode, after.returncode) == (1, 0)


async def test_a_clock_that_steps_back_hides_no_outage(node, archive, sqlite_url, monkeypatch):
    monkeypatch.setattr(runtime, "STALLED_AFTER_SECONDS", 6)
    monkeypatch.setattr("fairwatch.store.summary.MAX_SILENCE_SECONDS", 6)
    play(archive, 0, 1)
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        await service.audited(archive.slot)
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() - 3600)
        node.intercept = lambda *_: web.Response(status=503)
        await eventually(lambda: service.status("/readyz"), lambda status: status == 503)
        summary = await eventually(
            lambda: service.json("/api/v1/summary"),
            lambda each: each["headline"]["state"] == "stale",
        )
        assert 0 < time.time() - summary["coverage"]["chain_seen_at"] < 600
        node.intercept = None
        play(archive, 1, 2)
        assert (await service.audited(archive.slot))["rounds"] == {"mines": {"verified": 2}}


@pytest.mark.parametrize("seconds", [0.2, 0.4])
async def test_the_length_of_a_slot_is_measured_from_block_times(sqlite_url, seconds):
    archive = Archive(new_chain(slot_seconds=seconds), slot_hashes=False)
    start, settle = mines_round()
    archive.add(landed(start, 500, settle, chain=archive.chain))
    async with (
        Node(archive) as node,
        watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service,
    ):
        await service.audited(archive.slot)
        measured = (await service.metrics())["fairwatch_slot_seconds",]
    assert measured == pytest.approx(seconds, rel=0.02)


async def test_the_client_returns_no_answer_from_another_cluster(node):
    async with connect([node.url], 1000, attempts=1) as rpc:
        await rpc.check_clusters()
        assert await finalized_slot(rpc) == node.archive.slot
        node.intercept = lambda method, _params, truth: (
            "1" * 32 if method == "getGenesisHash" else truth()
        )
        with pytest.raises(WrongClusterError):
            await finalized_slot(rpc)
