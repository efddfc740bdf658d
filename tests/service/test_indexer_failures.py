"""Ways in which other Solana indexers have lost or invented events, each played out on a node."""

import json
from base64 import b64encode
from dataclasses import replace
from itertools import count

import pytest

from fairwatch.chain.events import EMIT_CPI_TAG
from fairwatch.chain.keys import PHANTOM_SIGNATURE, event_authority, to_base58
from fairwatch.rpc import listing, stream
from fairwatch.service.subscriber import follower
from fairwatch.sim.chain import FIRST_SLOT, notification, program_logs
from fairwatch.sim.node import NodeError
from tests.support.data import PROGRAM, outline
from tests.support.rounds import crash_round, fair_round, landed, mines_round, signature
from tests.support.service import eventually, watching

OTHER = to_base58(b"o" * 32)
START, SETTLE = mines_round()
FORGED = replace(SETTLE, payout=1)
CLEAN = {"mines": {"verified": 1}}, []


@pytest.fixture
async def service(node, sqlite_url):
    """Connected, and already past the round's start."""
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as client:
        await eventually(lambda: node.subscribers)
        node.archive.add(landed(START, chain=node.archive.chain))
        await client.audited(node.archive.slot)
        yield client


async def after(service, archive, *, announce=True):
    """Finalize what has been sent, and return what the audit makes of it."""
    archive.add(archive.chain.seal(), announce=announce)
    return outline(await service.audited(archive.slot))


def data_line(event):
    return f"Program data: {b64encode(bytes(event)).decode()}"


def frame(program, depth, *lines):
    return [f"Program {program} invoke [{depth}]", *lines, f"Program {program} success"]


def send_self_call(chain, data):
    transaction = chain.send(accounts=[event_authority(PROGRAM)])
    call = {"programIdIndex": 1, "accounts": [2], "data": to_base58(data), "stackHeight": 2}
    transaction["meta"]["innerInstructions"] = [{"index": 0, "instructions": [call]}]
    transaction["meta"]["logMessages"] = frame(PROGRAM, 1, *frame(PROGRAM, 2))
    return transaction


def games(first, last):
    return [event for nonce in range(first, last) for event in fair_round(nonce=nonce)]


async def test_a_self_call_without_the_tag_is_no_event(service, archive):
    send_self_call(archive.chain, b"readonly" + bytes(FORGED))
    archive.chain.send(SETTLE)
    assert await after(service, archive) == CLEAN


async def test_an_emit_cpi_event_is_fetched_since_logs_lack_it(service, archive):
    send_self_call(archive.chain, EMIT_CPI_TAG + bytes(SETTLE))
    assert await after(service, archive) == CLEAN


async def test_logs_under_the_all_ones_signature_do_not_count(service, node, archive):
    node.push(
        notification(PHANTOM_SIGNATURE, archive.chain.slot, None, program_logs(PROGRAM, [SETTLE]))
    )
    archive.chain.send(SETTLE)
    assert await after(service, archive) == CLEAN


async def test_a_failed_transaction_announced_as_a_success_does_not_count(service, node, archive):
    failed = archive.chain.send(FORGED, failed=True)
    node.push(
        notification(signature(failed), failed["slot"], None, program_logs(PROGRAM, [FORGED]))
    )
    archive.add(archive.chain.seal(), announce=False)
    archive.chain.send(SETTLE)
    assert await after(service, archive) == CLEAN


@pytest.mark.parametrize("slots_off", [0, 1])
async def test_a_simulation_under_the_real_signature_makes_us_fetch(
    service, node, archive, slots_off
):
    real = archive.chain.send(SETTLE)
    node.push(
        notification(signature(real), real["slot"] - slots_off, None, program_logs(PROGRAM, []))
    )
    assert await after(service, archive, announce=not slots_off) == CLEAN


@pytest.mark.parametrize(
    "tail", [[], [data_line(FORGED), f"Program {PROGRAM} success"]], ids=["erased", "lines follow"]
)
async def test_truncated_logs_are_reported_and_nothing_after_the_marker_counts(
    service, archive, tail
):
    noise = [f"Program {PROGRAM} invoke [1]", "Program log: " + "x" * 9900, "Log truncated"]
    archive.chain.send()["meta"]["logMessages"] = noise + tail
    assert await after(service, archive) == ({"mines": {"open": 1}}, [("logs_truncated", "", "")])


async def test_an_event_counts_when_another_program_calls_ours(service, archive):
    logs = frame(OTHER, 1, *frame(PROGRAM, 2, data_line(SETTLE)))
    archive.chain.send()["meta"]["logMessages"] = logs
    assert await after(service, archive) == CLEAN


async def test_a_callees_event_is_not_credited_to_our_program(service, archive):
    logs = frame(PROGRAM, 1, *frame(OTHER, 2, data_line(FORGED)), data_line(SETTLE))
    archive.chain.send()["meta"]["logMessages"] = logs
    assert await after(service, archive) == CLEAN


async def test_what_lands_during_a_reconnect_is_backfilled(service, node, archive):
    node.hang_up()
    archive.chain.send(SETTLE)
    assert await after(service, archive) == CLEAN
    await eventually(lambda: node.requests["logsSubscribe"] == 2)


async def test_a_connected_socket_that_skips_slots_loses_nothing_and_is_replaced(
    service, node, archive
):
    archive.chain.send(SETTLE)
    assert await after(service, archive, announce=False) == CLEAN

    async def replaced():
        # One that lands between a poll's reading of the tip and of the list shows no silence.
        archive.chain.send()
        assert await after(service, archive, announce=False) == CLEAN
        return node.requests["logsSubscribe"] >= 2

    await eventually(replaced)


async def test_a_transaction_that_is_heard_and_left_out_of_the_list_is_found(
    service, node, archive
):
    hidden = signature(archive.chain.send(SETTLE))

    def with_a_hole(method, _params, truth):
        if method != "getSignaturesForAddress":
            return truth()
        return [each for each in truth() if hidden.encode() not in bytes(each)]

    node.intercept = with_a_hole
    archive.add(archive.chain.seal())
    await eventually(service.report, lambda report: outline(report) == CLEAN)


async def test_a_signature_announced_twice_counts_once(service, node, archive):
    node.trouble.repeated = 1
    transaction = archive.chain.send(SETTLE)
    assert await after(service, archive) == CLEAN
    node.push(archive.by_signature[signature(transaction)].frame)
    assert await after(service, archive) == CLEAN


@pytest.mark.parametrize("code", [None, -32005, -32016, -32019, -32021, 429, -31415], ids=str)
async def test_null_and_any_error_inside_http_200_are_retried(service, node, archive, code):
    """Attempts are counted by signature, since the start is fetched too, to measure its timing."""
    asked = []

    def at_first_refuse(method, params, truth):
        if method != "getTransaction":
            return truth()
        asked.append(params[0])
        if params[0] != settle or asked.count(settle) > 2:
            return truth()
        if code:
            raise NodeError(code)
        return None

    settle = signature(send_self_call(archive.chain, EMIT_CPI_TAG + bytes(SETTLE)))
    node.intercept = at_first_refuse
    assert await after(service, archive) == CLEAN
    assert asked.count(settle) == 3


async def test_an_unknown_error_variant_and_a_malformed_frame_stop_nothing(service, node, archive):
    node.push(b'{"params": {"result": {"value": {"signature": "not base58!"')
    archive.chain.send(FORGED)["meta"]["err"] = {"SomethingNew": [1, 2]}
    archive.chain.send(SETTLE)
    assert await after(service, archive) == CLEAN


async def test_a_version_1_transaction_is_fetched(node, archive, sqlite_url):
    archive.add([each | {"version": 1} for each in landed(START, SETTLE, chain=archive.chain)])
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        assert outline(await service.audited(archive.slot)) == CLEAN


async def test_one_unreadable_transaction_is_a_gap_that_blocks_nothing_and_heals(
    node, archive, sqlite_url
):
    transactions = landed(START, SETTLE, *crash_round(1), chain=archive.chain)
    archive.add(transactions)
    bad = signature(transactions[1])
    node.intercept = lambda _method, params, truth: (
        {"slot": "?"} if params[:1] == [bad] else truth()
    )
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        report = await service.audited(archive.slot)
        assert report["rounds"] == {"mines": {"open": 1}, "crash": {"verified": 1}}
        assert [(each["check"], each["signature"]) for each in report["findings"]] == [
            ("coverage_gap", bad)
        ]
    async with watching(node, db=sqlite_url) as service:
        assert (await service.coverage())["gaps"] == 1
        node.intercept = None
        await eventually(service.coverage, lambda coverage: coverage["gaps"] == 0)
        assert outline(await service.report()) == (
            {"mines": {"verified": 1}, "crash": {"verified": 1}},
            [],
        )


async def test_a_lagging_node_that_repeats_old_history_is_not_believed(service, node, archive):
    archive.add(landed(SETTLE, *games(1, 3), chain=archive.chain))
    await service.audited(archive.slot)
    audited, listings = archive.slot, node.requests["getSignaturesForAddress"]
    stale = [each.listed for each in archive.signatures(PROGRAM, FIRST_SLOT + 1, None, 10)]
    node.intercept = lambda method, _params, truth: (
        stale if method == "getSignaturesForAddress" else truth()
    )
    archive.add(landed(*games(3, 4), chain=archive.chain))
    await eventually(lambda: node.requests["getSignaturesForAddress"] > listings + 3)
    assert (await service.coverage())["audited_slot"] == audited
    node.intercept = None
    assert outline(await service.audited(archive.slot)) == ({"mines": {"verified": 4}}, [])


@pytest.mark.parametrize("fault", ["reordered", "empty", "ignored", "refused"])
async def test_paging_survives_nodes_that_disagree_on_a_cursor(node, archive, sqlite_url, fault):
    """The node gives eleven entries a page, and every other request meets the fault."""
    blocks = [tuple(games(first, first + 2)) for first in range(0, 80, 2)]
    archive.add(landed(*blocks, chain=archive.chain))
    entries = [
        json.loads(bytes(each.listed))
        for each in archive.signatures(PROGRAM, archive.slot, None, 1000)
    ]
    by_signature = sorted(entries, key=lambda each: (each["slot"], each["signature"]), reverse=True)
    requests = count()

    def page(method, params, truth):
        if method != "getSignaturesForAddress" or params[0] != PROGRAM:
            return truth()
        before, faulty = (
            params[1].get("before"),
            next(requests) % (2 if fault == "reordered" else 13) == 1,
        )
        order = by_signature if faulty and fault == "reordered" else entries
        start = 1 + [each["signature"] for each in order].index(before) if before else 0
        if before and faulty and fault == "refused":
            raise NodeError(-32020)
        if before and faulty and fault != "reordered":
            return [] if fault == "empty" else order[:11]
        return order[start : start + 11]

    node.intercept = page
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        assert outline(await service.audited(archive.slot)) == ({"mines": {"verified": 80}}, [])


async def test_a_slot_with_more_transactions_than_a_page_is_listed_whole(node, archive, sqlite_url):
    archive.add(landed(tuple(games(0, listing.PAGE_LIMIT // 2 + 60)), chain=archive.chain))
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        assert outline(await service.audited(archive.slot)) == ({"mines": {"verified": 560}}, [])


@pytest.mark.parametrize("kind", ["self-call", "cut log", "failed", "before it connected"])
async def test_a_healthy_socket_is_kept_through_a_fetch_and_then_quiet(
    node, archive, sqlite_url, monkeypatch, kind
):
    monkeypatch.setattr(stream, "_SILENCE_SECONDS", 0)
    monkeypatch.setattr(follower, "IDLE_POLL_SECONDS", 0.4)
    archive.add(landed(START, chain=archive.chain))
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        await eventually(lambda: node.subscribers)
        await service.audited(archive.slot)
        if kind == "self-call":
            send_self_call(archive.chain, EMIT_CPI_TAG + bytes(SETTLE))
        elif kind == "cut log":
            archive.chain.send()["meta"]["logMessages"] = ["Log truncated"]
        elif kind == "failed":
            archive.chain.send(failed=True)
        await after(service, archive, announce=kind != "failed")
        polls = node.requests["getSlot"]
        await eventually(lambda: node.requests["getSlot"] > polls + 3)
    assert node.requests["logsSubscribe"] == 1


async def test_a_leaders_abandoned_attempts_cost_no_fetch(service, node, archive):
    real = archive.chain.send(SETTLE)
    node.push(
        notification(signature(real), real["slot"] - 1, None, program_logs(PROGRAM, [FORGED]))
    )
    before = (await service.metrics())["fairwatch_subscriber_transactions_total", "fetch"]
    assert await after(service, archive) == CLEAN
    assert (await service.metrics())["fairwatch_subscriber_transactions_total", "fetch"] == before
