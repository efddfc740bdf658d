"""The month's budget, and the limits that a node sets for each method."""

import asyncio
import time
from types import SimpleNamespace

import pytest
from aiohttp import web

from fairwatch import clock
from fairwatch.cli import terminal
from fairwatch.rpc import connect, pacing
from fairwatch.rpc import pacing as budget
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.listing import finalized_slot
from fairwatch.rpc.pacing import Budget, MethodLimit
from fairwatch.service.subscriber.follower import Follower
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import FIRST_SLOT
from tests.support.data import IDL
from tests.support.rounds import landed, mines_round
from tests.support.service import Process, eventually, watching

ONE_A_SECOND = 30 * 86_400


@pytest.fixture
def now(monkeypatch):
    moment = SimpleNamespace(seconds=6000.0)
    fake = SimpleNamespace(monotonic=lambda: moment.seconds, time=time.time)
    for module in (budget, pacing, clock, terminal):
        monkeypatch.setattr(module, "time", fake)
    return moment


def spend(allowance, now, requests, seconds):
    for _ in range(requests):
        now.seconds += seconds / requests
        allowance.spend()


def test_optional_work_is_given_up_in_order_and_taken_up_again(now):
    allowance = Budget(ONE_A_SECOND)
    spend(allowance, now, 880, 1000)
    granted = {work: allowance.grant(work, 30) for work in allowance.given_up()}
    assert granted == pytest.approx(
        {
            "start_timing": 0,
            "unlisted_notifications": 20,
            "mentions": 30,
            "payments": 20,
            "oracles": 30,
        },
        abs=1,
    )
    assert [*allowance.given_up().values()] == [True, True, False, True, False]
    assert not allowance.exceeded()
    now.seconds += 1000
    assert (allowance.grant("start_timing"), any(allowance.given_up().values())) == (1, False)


def test_balances_leave_room_for_other_work_and_keep_a_share_of_their_own(now):
    allowance = Budget(ONE_A_SECOND)
    spend(allowance, now, 500, 1000)
    assert allowance.grant("payments", 1000) == pytest.approx(300, abs=1)
    allowance.note_payments(300)
    spend(allowance, now, 300, 0)
    assert (allowance.grant("payments"), allowance.grant("mentions", 100)) == (0, 100)


def test_the_projection_follows_the_last_day(now):
    allowance = Budget(ONE_A_SECOND)
    spend(allowance, now, 1200, 600)
    assert (allowance.projected(), allowance.exceeded()) == (pytest.approx(2 * ONE_A_SECOND), True)
    spend(allowance, now, 9000, 90_000)
    assert allowance.projected() == pytest.approx(ONE_A_SECOND / 10, rel=0.01)


def test_methods_and_the_stream_have_their_prices(now):
    allowance = Budget(ONE_A_SECOND, {"getblock": 10, "stream_message": 0.5})
    unhurried = allowance.interval(0.5, "getSlot", "getBlock")
    now.seconds += 600
    for method in ("getSlot", "getBlock", "getTransactionsForAddress"):
        allowance.spend(method)
    for _ in range(60):
        allowance.spend_on_stream(100_000)
    assert allowance.projected() == pytest.approx((111 + 60 * 2.5) / 600 * ONE_A_SECOND)
    assert (unhurried, allowance.interval(0.5, "getSlot")) == pytest.approx((22, 2 / 0.75))


def test_a_crash_loop_is_counted_whole_and_slowed_to_the_budget(now, monkeypatch):
    monkeypatch.setattr(pacing.time, "time", lambda: now.seconds + 1e9)
    stored, began, requests = None, now.seconds, 0
    for _ in range(200):
        allowance = Budget(1_000_000)
        now.seconds += allowance.resume(stored) if stored else 0
        stored = allowance.to_save()
        spend(allowance, now, 13, 3)
        requests += 13
    assert 800_000 < requests / (now.seconds - began) * ONE_A_SECOND < 1_000_000


async def test_what_was_spent_outlasts_a_restart(node, archive, sqlite_url, monkeypatch):
    monkeypatch.setattr(pacing, "_LONGEST_HOLD_SECONDS", 0)
    exceeded = []
    for _ in range(4):
        async with watching(node, db=sqlite_url, rpc_budget=1_000_000) as service:
            await service.ready()
            exceeded.append((await service.metrics())["fairwatch_rpc_budget_exceeded",])
    assert (exceeded[0], exceeded[-1]) == (0, 1)


async def test_a_false_round_is_listed_without_waiting_for_the_next_poll(
    node, archive, sqlite_url, monkeypatch
):
    monkeypatch.setattr(Follower, "_shortest_poll", lambda _: 3600)
    casino = SimulatedCasino(archive.chain, players=2)
    async with watching(node, db=sqlite_url) as service:
        await service.ready()
        await eventually(lambda: node.subscribers)
        polls = node.requests["getSignaturesForAddress"]
        for _ in range(40):
            archive.add(casino.step())
            await asyncio.sleep(0.005)
        assert node.requests["getSignaturesForAddress"] == polls
        casino.plant("payout_mismatch")
        for _ in range(80):
            archive.add(casino.step())
        assert "payout_mismatch" in [each["check"] for each in await eventually(service.findings)]


async def test_a_budget_that_cannot_be_kept_is_said_and_loses_no_round(
    node, archive, tmp_path, sqlite_url
):
    archive.add(
        landed(*(each for n in range(40) for each in mines_round(nonce=n)), chain=archive.chain)
    )
    flags = ("--idl", IDL, "--db", sqlite_url, "--rpc", node.url, "--from-slot", FIRST_SLOT)
    variables = {"FAIRWATCH_RPC_BUDGET": "1000000", "FAIRWATCH_RPC_RATE": "5000"}
    with Process(tmp_path / "log", *flags, env=variables) as service:
        assert (await service.audited(archive.slot))["rounds"] == {"mines": {"verified": 40}}
        await eventually(lambda: "cannot be kept" in service.log and "start_timing" in service.log)
        metrics = await service.metrics()
    assert metrics["fairwatch_rpc_projected_monthly_requests",] > 1_000_000
    assert metrics["fairwatch_rpc_budget_exceeded",] == 1
    assert metrics["fairwatch_rpc_work_given_up", "start_timing"] == 1
    assert node.requests["getBlock"] == 0


async def test_a_stated_limit_slows_and_rests_its_own_method_alone(node):
    def limited(method, _params, truth):
        if method != "getTransaction":
            return truth()
        headers = {"x-ratelimit-method-limit": "10", "Retry-After": "3000"}
        return web.Response(status=429, headers=headers)

    node.intercept = limited
    async with connect([node.url], rate=100) as rpc:
        with pytest.raises(RpcError, match="HTTP 429"):
            await rpc.call("getTransaction", ["1"], dict)
        again = asyncio.create_task(rpc.call("getTransaction", ["1"], dict))
        assert await finalized_slot(rpc) == node.archive.slot
        assert (0.9 < rpc.rate_for("getTransaction") <= 1, rpc.rate_for("getSlot")) == (True, 100)
        again.cancel()
    assert node.requests["getTransaction"] == 1


@pytest.mark.parametrize(("answers", "learnt"), [((10, 10), 0.8), ((10, 7), 3.6)])
def test_an_unstated_limit_is_learnt_only_from_a_repeated_quota_and_for_a_while(
    now, answers, learnt
):
    limit = MethodLimit(3.6)
    for run in answers:
        for _ in range(run):
            limit.note_answer()
        now.seconds += 12.5
        limit.note_throttle({})
    assert limit.per_second == pytest.approx(learnt)
    now.seconds += 200
    assert limit.per_second == 3.6


def test_the_time_left_leaves_out_the_wait_before_the_work_began(now, capsys):
    progress = terminal.Progress("read")
    now.seconds += 3
    for done in range(0, 301, 50):
        progress(done, 400)
        now.seconds += 1
    assert capsys.readouterr().err == "100 of 400 read, about 6 s left\n"
