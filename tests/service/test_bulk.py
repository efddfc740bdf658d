"""Whole transactions in bulk save requests, and change no result whatever the node does."""

import json
from copy import deepcopy
from functools import cache

import msgspec
import pytest
from aiohttp import web

from fairwatch.rpc import connect, stream
from fairwatch.rpc.endpoint import BULK_HISTORY
from fairwatch.rpc.listing import Cursor, Listed
from fairwatch.service.range_audit import audit_range
from fairwatch.service.saving import saving_to
from fairwatch.sim.chain import FIRST_SLOT, Archive
from fairwatch.sim.node import BULK_METHODS, Node, NodeError, Trouble
from fairwatch.store.queues import Retry, Span
from fairwatch.text.plain import report_json
from tests.ledger.test_fetching import audited, played, watch
from tests.support import data
from tests.support.rounds import landed, mines_round, new_chain, signature
from tests.support.service import eventually, watching

STREAMS = BULK_METHODS[1:]


@cache
def successes():
    return sum(each["meta"]["err"] is None for each in data.history())


def edited(edit):
    def intercept(method, _params, truth):
        if method != BULK_HISTORY:
            return truth()
        page = msgspec.json.decode(msgspec.json.encode(truth()))
        return page | {"data": edit(page["data"])}

    return intercept


def changed(transaction, **meta):
    return transaction | {"meta": transaction["meta"] | meta}


def invented(page):
    chain = new_chain(seed=77)
    strangers = landed(*mines_round(nonce=999), chain=chain)
    return [*(each | {"slot": page[0]["slot"]} for each in strangers), *page]


def refusing(refusal, above=0):
    def intercept(method, params, truth):
        if method != BULK_HISTORY or params[1]["limit"] <= above:
            return truth()
        if isinstance(refusal, NodeError):
            raise refusal
        return web.Response(status=refusal)

    return intercept


def without_events(transaction):
    logs = [line for line in transaction["meta"]["logMessages"] if "data: " not in line]
    return changed(transaction, logMessages=logs)


def silenced(page):
    return [changed(each, logMessages=each["meta"]["logMessages"][:1]) for each in page]


MISCONDUCT = {
    "omits": edited(lambda page: page[::3]),
    "repeats": edited(lambda page: [*page, *reversed(page)]),
    "invents": edited(invented),
    "calls failed": edited(lambda page: [changed(each, err="lost") for each in page]),
    "two versions": edited(lambda page: [*map(without_events, page), *page]),
    "cuts logs": edited(silenced),
    "moves": edited(lambda page: [each | {"slot": each["slot"] + 1} for each in page]),
    "garbles": edited(lambda page: [None, 7, {"slot": 1}, *page[5:]]),
    "plan": refusing(403),
    "unknown error": refusing(NodeError(-32403)),
}


async def audit(node, saved=None):
    async with connect([node.url], 5000) as rpc:
        done = await audit_range(rpc, data.casino(), FIRST_SLOT, None, lambda *_: None, saved)
    return data.outline(report_json(done.report))


@pytest.mark.parametrize("misconduct", MISCONDUCT)
async def test_a_bulk_source_changes_no_result(archive, misconduct):
    archive.add(data.history())
    async with Node(archive, bulk=BULK_METHODS) as node:
        node.intercept = MISCONDUCT[misconduct]
        assert await audit(node) == data.outline(data.EXPECTED)
    assert 1 <= node.requests[BULK_HISTORY] <= 2


@pytest.mark.parametrize(("most", "requests"), [(1000, 1), (100, 3)])
async def test_history_takes_a_request_a_page_and_can_be_saved(archive, tmp_path, most, requests):
    archive.add(data.history())
    async with Node(archive, bulk=BULK_METHODS) as node:
        node.intercept = refusing(NodeError(-32602), above=most)
        with saving_to(tmp_path / "saved.jsonl") as saved:
            assert await audit(node, saved) == data.outline(data.EXPECTED)
    assert (node.requests[BULK_HISTORY], node.requests["getTransaction"]) == (requests, 0)
    lines = (tmp_path / "saved.jsonl").read_text().splitlines()
    assert [*map(json.loads, lines)][::-1] == [e for e in data.history() if not e["meta"]["err"]]


@pytest.mark.parametrize("misconduct", [None, "omits", "invents"])
async def test_the_service_backfills_in_bulk(archive, sqlite_url, misconduct):
    archive.add(data.history())
    async with Node(archive, bulk=[BULK_HISTORY]) as node:
        node.intercept = MISCONDUCT.get(misconduct)
        async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
            assert data.outline(await service.audited(archive.slot)) == data.outline(data.EXPECTED)
    assert node.requests[BULK_HISTORY] == 1
    # The rest are second readings and measurements.
    assert (node.requests["getTransaction"] < successes() / 2) == (misconduct != "omits")


async def test_failed_transactions_of_a_backfill_come_in_bulk_too(archive, sqlite_url):
    for _ in range(60):
        archive.chain.send(failed=True)
    archive.add(archive.chain.seal())
    async with (
        Node(archive, bulk=[BULK_HISTORY]) as node,
        watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service,
    ):
        await service.audited(archive.slot)
        await eventually(lambda: node.requests[BULK_HISTORY])
    assert node.requests["getTransaction"] == 0


@pytest.mark.parametrize("method", STREAMS)
async def test_a_stream_of_whole_transactions_keeps_the_books_with_no_fetch(sqlite_url, method):
    fetched = []

    def node_of(archive):
        node = Node(archive, Trouble(repeated=0.2), bulk=[method])
        fetched.append(node.requests)
        return node

    assert await watch("deposits", sqlite_url, node_of) == audited(
        played("deposits"), data.casino()
    )
    assert (fetched[0][method], fetched[0]["getTransaction"]) == (1, 0)


async def test_what_a_whole_stream_drops_or_invents_changes_nothing(archive, sqlite_url):
    async with (
        Node(archive, Trouble(dropped=0.2), bulk=["blockSubscribe"]) as node,
        watching(node, db=sqlite_url) as service,
    ):
        await service.ready()
        await eventually(lambda: node.subscribers)
        elsewhere = Archive(new_chain(seed=77))
        elsewhere.listeners = archive.listeners
        elsewhere.add(landed(*mines_round(nonce=999), chain=elsewhere.chain))
        archive.add(data.history())
        assert data.outline(await service.audited(archive.slot)) == data.outline(data.EXPECTED)


async def test_a_subscription_that_stays_silent_gives_way(archive, sqlite_url, monkeypatch):
    monkeypatch.setattr(stream, "_SILENCE_SECONDS", 0)
    async with (
        Node(archive, Trouble(dropped=1), bulk=["blockSubscribe"]) as node,
        watching(node, db=sqlite_url) as service,
    ):
        await service.ready()

        def play_on():
            archive.add(landed(*mines_round(nonce=archive.slot), chain=archive.chain))
            node.push(b"{}")
            return node.requests["logsSubscribe"]

        await eventually(play_on)
    assert node.requests["blockSubscribe"] == 1


def test_a_whole_transaction_takes_its_place_from_the_list_and_must_agree_with_itself():
    [start] = landed(mines_round()[0])
    reader, place = data.casino().reader, (signature(start), start["slot"])

    def heard(listed, *versions):
        hints = stream.Heard(reader)
        for each in versions:
            hints.add_whole(data.parsed(each))
        reading = hints.take(listed).whole_reading(listed)
        return reading and {(each.index, each.time) for each in reading.for_engine()}

    assert heard(Listed(*place, None, 5, 17), start) == {(17, 5)}
    assert heard(Listed(*place), start | {"transactionIndex": 9}) == {(9, start["blockTime"])}
    assert heard(Listed(*place, "failed"), start) is None
    other = deepcopy(start)
    other["meta"]["postBalances"][0] -= 1
    assert heard(Listed(*place), start, other, start) is None
    assert heard(Listed(*place), changed(start, postBalances=None)) is None


def test_what_is_left_to_list_leaves_out_gaps(database):
    with database.write() as session:
        session.backlog.add_span(Span(100, 199, cursor=Cursor("1", 149, False)))
        session.backlog.add_span(Span(901, 950))
        session.backlog.add_span(Span(1, 50, retry=Retry(gap_since=1)))
        assert session.backlog.unlisted_slots(tip=1000) == 50 + 100
