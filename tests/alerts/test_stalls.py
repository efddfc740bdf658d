"""The watch on ourselves."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from fairwatch.alerts.messages import Position, StallDetector
from fairwatch.store.sql import StoreUnavailableError
from tests.alerts.support import TIP, Receiver, alerting, rows, samples, stand_at
from tests.support.service import eventually

QUICK = {"stall_seconds": 1, "heartbeat_seconds": 0.05}


@pytest.mark.parametrize(
    ("position", "cause", "keeps_up"),
    [
        (lambda now: Position(now, 20), None, True),
        (lambda now: Position(0, 0), "chain_unseen", False),
        (lambda now: Position(min(now, 1100), 0), "chain_unseen", False),
        (lambda now: Position(now, 2 * now), "audit_behind", False),
        (lambda now: Position(now, 2 * now, (1, 500)), "audit_behind", False),
        (lambda now: Position(now, 2 * now, (1, 9000 - now)), None, False),
        (lambda now: Position(now, 9000 - now), None, False),
        (lambda now: Position(now, 2 * now, (0, now + now % 15 * 3)), "audit_behind", False),
        (lambda now: Position(now, 2 * now, (9000 - now, 50 * now)), None, False),
    ],
    ids=[
        "well",
        "never seen",
        "lost",
        "behind",
        "stuck backfill",
        "backfill",
        "catching up",
        "growing backlog",
        "listing",
    ],
)
def test_ten_minutes_of(position, cause, keeps_up):
    detector = StallDetector(120, 300, now=1000)
    seen = {now: detector.observe(position(now), now) for now in range(1000, 1601, 5)}
    assert seen[1120] is None
    assert (seen[1600] and seen[1600].cause) == cause
    assert detector.keeps_up(position(1600), 1600) == keeps_up


@asynccontextmanager
async def chain_moving(database, lag=0):
    async def move():
        while True:
            stand_at(database, TIP, TIP + lag)
            await asyncio.sleep(0.1)

    task = asyncio.create_task(move())
    yield
    task.cancel()


def stalls(receiver, cause):
    return [each for each in receiver.messages if each["stall"]["cause"] == cause]


async def test_a_stall_is_ours_and_clears_even_after_a_restart(database, receiver):
    async with Receiver() as heartbeat, Receiver() as public:
        routes = [{"webhook": public.url, "severities": "critical", "stalls": False}]
        settings = QUICK | {"heartbeat_url": heartbeat.url, "routes": routes}
        async with alerting(database, receiver.url, **settings):
            [fired] = await receiver.got(1)
            await eventually(lambda: not rows(database, "deliveries"))
        assert heartbeat.requests == []
        async with chain_moving(database), alerting(database, receiver.url, **settings):
            cleared = (await receiver.got(2))[1]
            await eventually(lambda: len(heartbeat.requests) >= 2)
    assert (fired["kind"], fired["status"], fired["findings"]) == ("stall", "firing", [])
    assert (cleared["status"], cleared["stall"]) == ("resolved", fired["stall"])
    assert "our RPC" in fired["stall"]["message"]
    assert "casino" not in fired["stall"]["message"] + fired["text"]
    assert (rows(database, "findings"), public.requests) == (0, [])


async def test_an_audit_that_stays_behind_gets_no_heartbeat(sqlite_database, receiver):
    async with (
        Receiver() as heartbeat,
        chain_moving(sqlite_database, lag=5000),
        alerting(sqlite_database, receiver.url, heartbeat_url=heartbeat.url, **QUICK) as runtime,
    ):
        assert (await receiver.got(1))[0]["kind"] == "stall"
        assert "not catching up" in runtime.health.problems()["audit"]
    assert heartbeat.requests == []


async def test_the_database_being_down_is_told_without_it(sqlite_database, receiver):
    failing = set()

    def fallible(name):
        real = getattr(sqlite_database, name)

        def transaction():
            if name in failing:
                raise StoreUnavailableError("The database failed: database or disk is full")
            return real()

        return transaction

    sqlite_database.read, sqlite_database.write = fallible("read"), fallible("write")
    async with alerting(sqlite_database, receiver.url, **QUICK) as runtime:
        failing.add("write")
        await eventually(lambda: stalls(receiver, "database"))
        failing.add("read")
        assert len(samples(runtime, "fairwatch_alerts_undelivered")) == 1
        failing.clear()
        told = await eventually(lambda: stalls(receiver, "database"), lambda each: len(each) > 1)
    assert [each["status"] for each in told[:2]] == ["firing", "resolved"]
