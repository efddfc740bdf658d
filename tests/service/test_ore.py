"""ORE from a node, among stakes that mention the same account."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from fairwatch import clock
from fairwatch.rpc import connect
from fairwatch.service.range_audit import audit_range
from fairwatch.service.subscriber import fetcher
from fairwatch.sim.chain import Archive, Chain
from fairwatch.sim.node import Node, Trouble
from fairwatch.text.plain import report_json
from fairwatch.verify.on_chain import find_rounds
from tests.support.calls import Call, transaction
from tests.support.data import outline
from tests.support.ore import (
    FIRST_ID,
    FIRST_SLOT,
    NEW_COLLECTOR,
    ORE,
    STRANGER,
    VAR,
    ore_casino,
    ore_round,
    rounds_on,
)
from tests.support.rounds import digest, signature
from tests.support.service import eventually, fairwatch, watching

STAKES = 400
ROUNDS = [
    ore_round(0),
    ore_round(1, stakes=STAKES, apart=True),
    ore_round(2, stakes=STAKES, apart=True, fallback=1, delay=0),
    ore_round(3, stakes=STAKES),
]
HISTORY = [each for own in ROUNDS for each in own]
EXPECTED = (
    {"ore": {"verified": 2, "unverifiable": 2}},
    [("entropy_predictable", "ore", str(FIRST_ID + 2))],
)


def archive_of(history):
    archive = Archive(Chain(program=ORE), slot_hashes=False)
    archive.add(history)
    archive.slot += 100 * bool(history)
    return archive


def service(node, url):
    return watching(node, db=url, profile="ore", idl=None, from_slot=FIRST_SLOT)


async def test_live_stakes_are_not_fetched(sqlite_url):
    archive = archive_of([])
    async with Node(archive) as node, service(node, sqlite_url) as client:
        await client.ready()
        await eventually(lambda: node.subscribers)
        archive.add(HISTORY)
        archive.slot += 100
        assert outline(await client.audited(HISTORY[-1]["slot"])) == EXPECTED
        page = await (await client.request(f"/rounds/ore/{FIRST_ID + 1}")).text()
    assert page.count('class="won"') == 1
    assert node.requests["getTransaction"] < STAKES / 4


async def test_a_backfill_passes_over_the_stakes(sqlite_url):
    async with Node(archive_of(HISTORY)) as node, service(node, sqlite_url) as client:
        assert outline(await client.audited(HISTORY[-1]["slot"])) == EXPECTED
    assert node.requests["getTransaction"] < STAKES / 2


async def test_so_do_a_range_and_a_search_from_a_sample():
    async with Node(archive_of(HISTORY)) as node, connect([node.url], 5000) as rpc:
        audited = await audit_range(rpc, ore_casino(), FIRST_SLOT, None, lambda *_: None)
        assert outline(report_json(audited.report)) == EXPECTED
        assert node.requests["getTransaction"] < STAKES / 2
        found = await find_rounds(rpc, ore_casino(), signature(ROUNDS[1][-2]), 150, lambda _: None)
    assert [(each.round.id, each.round.verdict) for each in found.judgements] == [
        (str(FIRST_ID + 1), "verified")
    ]


class Live:
    """A node whose stream says nothing, and whose chain moves on when the service has seen it."""

    def __init__(self, length, faults=None):
        self.chain = Chain(program=ORE)
        self.node = Node(Archive(self.chain), Trouble(dropped=1))
        self.rounds = rounds_on(self.chain, length, 60, faults)
        self.coming = [each for own in self.rounds for each in own]
        self.fetched = set()
        self.node.intercept = self._note

    def _note(self, method, params, truth):
        if method == "getTransaction":
            self.fetched.add(params[0])
        return truth()

    def service(self, url):
        return watching(self.node, db=url, profile="ore", idl=None, from_slot=self.chain.slot)

    async def play_to(self, slot, client):
        while self.chain.slot <= slot:
            self.chain.seal()
        self.coming.sort(key=lambda each: each["slot"])
        due = [each for each in self.coming if each["slot"] < self.chain.slot]
        del self.coming[: len(due)]
        self.node.archive.add(due)
        await eventually(client.coverage, lambda e: e["chain_slot"] >= self.node.archive.slot)

    def close_slot(self, number):
        return self.rounds[number][-1]["slot"]

    def stakes_fetched(self, number):
        return self.fetched & {*map(signature, self.rounds[number][1:-1])}

    def fill_pause(self, number):
        slots = range(self.close_slot(number) - 40, self.close_slot(number), 5)
        self.coming += (transaction(slot, 999, Call(STRANGER, b"", [VAR])) for slot in slots)


@pytest.fixture
def quick_polls(monkeypatch):
    for name in ("IDLE_POLL_SECONDS", "_UNSTREAMED_POLL_SECONDS", "_FASTEST_POLL_SECONDS"):
        monkeypatch.setattr(f"fairwatch.service.subscriber.follower.{name}", 0.05)


@pytest.mark.usefixtures("quick_polls")
async def test_with_no_stream_each_close_is_found_under_newer_stakes(database_url):
    """One has a new fee collector, one follows no pause, and one logs a hash of its own choice."""
    new = {"collector": NEW_COLLECTOR}
    live = Live(5, {1: new, 2: new, 3: new | {"slot_hash": digest("ground")}})
    live.fill_pause(2)
    async with live.node, live.service(database_url) as client:
        for number in range(4):
            await live.play_to(live.close_slot(number) + 50, client)
            report = await client.audited(live.close_slot(number))
            assert sum(report["rounds"]["ore"].values()) == number + 1
        coverage = await client.coverage()
    assert outline(report)[1] == [("slot_hash_mismatch", "ore", str(FIRST_ID + 3))]
    assert [live.stakes_fetched(number) for number in (1, 2, 3, 4)] == [set()] * 4
    # What is held is no backlog, and is not called audited.
    assert coverage["unfetched_transactions"] == 0
    assert coverage["audited_slot"] < live.rounds[4][0]["slot"]


@pytest.mark.usefixtures("quick_polls")
async def test_a_close_with_no_sign_is_found_late_and_a_second_close_is_not_dropped(sqlite_url):
    live = Live(3, {2: {"collector": NEW_COLLECTOR}})
    live.fill_pause(2)
    live.coming += ore_round(0, start=live.close_slot(0) - 100)
    async with live.node, live.service(sqlite_url) as client:
        for number in range(3):
            await live.play_to(live.close_slot(number) + 1, client)
            await client.audited(live.close_slot(min(number, 1)))
        assert (await client.coverage())["audited_slot"] < live.close_slot(2)
        await live.play_to(live.close_slot(2) + 300, client)
        report = await client.audited(live.close_slot(2))
    assert sum(report["rounds"]["ore"].values()) == 3
    assert ("double_close", "ore", str(FIRST_ID)) in outline(report)[1]


async def test_an_audit_that_begins_within_a_round_looks_back_for_the_close_before(sqlite_url):
    async with (
        Node(archive_of([*ROUNDS[0], *ROUNDS[1]])) as node,
        watching(node, db=sqlite_url, profile="ore", idl=None, from_slot=FIRST_SLOT + 1010) as run,
    ):
        report = await run.audited(ROUNDS[1][-1]["slot"])
    assert outline(report) == ({"ore": {"unverifiable": 1}}, [])
    assert node.requests["getTransaction"] < 5


async def test_a_backfills_estimate_is_true_on_a_clock_of_one_fetch_a_minute(
    sqlite_url, monkeypatch
):
    history = [each for own in rounds_on(Chain(), 20, 40) for each in own][39:]
    async with Node(archive_of(history)) as node:
        # A stake before the audit's first slot shows that the list is whole, with no fetch.
        minutes = SimpleNamespace(monotonic=lambda: 60 * node.requests["getTransaction"])
        minutes.time = lambda: minutes.monotonic() + clock._offset
        monkeypatch.setattr(fetcher, "time", minutes)
        monkeypatch.setattr(clock, "time", minutes)
        monkeypatch.setattr(fetcher, "_MAX_IN_FLIGHT", 2)
        options = {"profile": "ore", "idl": None, "from_slot": history[1]["slot"]}
        with capture_logs() as logs:
            async with watching(node, db=sqlite_url, **options) as client:
                await client.audited(history[-1]["slot"])
    assert node.requests["getTransaction"] == 20
    told = [each for each in logs if each["event"] == "backfill"]
    assert len(told) > 10
    # The first pace is that of one close, before any stake was passed over.
    for each in told[1:]:
        assert each["minutes_left"] == pytest.approx(each["transactions_left"] / 41, abs=1)


@pytest.mark.parametrize("kind", [{}, {"old_stakes": 1}])
async def test_a_stake_leads_to_its_round_in_few_requests(kind):
    rounds = [ore_round(number, stakes=100, **kind) for number in range(4)]
    history = [each for own in rounds for each in own][:-1]
    async with Node(archive_of(history)) as node, connect([node.url], 5000) as rpc:
        closed, still_open = [
            await find_rounds(rpc, ore_casino(), signature(rounds[n][3]), 400, lambda _: None)
            for n in (1, 3)
        ]
    [round_] = (each.round for each in closed.judgements)
    assert (round_.id, round_.verdict) == (str(FIRST_ID + 1), "verified")
    assert (still_open.judgements, still_open.transactions_read) == ([], 1)
    assert f"a stake in round {FIRST_ID + 3}, whose close was not found" in still_open.notes[0]


async def test_init_says_that_ore_needs_no_set_up(tmp_path):
    async with Node(archive_of(HISTORY)) as node:
        flags = ("--rpc", node.url, "--rpc-rate", 5000, "--out", tmp_path)
        result = await asyncio.to_thread(fairwatch, "init", signature(ROUNDS[1][7]), *flags)
    assert (result.returncode, "--profile ore" in result.stderr) == (2, True)


@pytest.mark.parametrize("profile", [("--profile", "ore"), ()])
async def test_verify_on_a_miners_own_stake(profile):
    async with Node(archive_of(HISTORY)) as node:
        flags = (*profile, "--rpc", node.url, "--rpc-rate", 5000, "--json")
        result = await asyncio.to_thread(fairwatch, "verify", signature(ROUNDS[1][7]), *flags)
    assert result.returncode == 0
    assert json.loads(result.stdout)["round"] == str(FIRST_ID + 1)
