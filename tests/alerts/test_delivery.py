"""From the outbox to a webhook."""

import asyncio
import hashlib
import hmac
from base64 import b64encode

from aiohttp import web

from fairwatch.store.finding_history import Entry
from fairwatch.store.schema import destinations
from fairwatch.text.plain import finding_json
from tests.alerts.support import (
    Receiver,
    alerting,
    finding,
    refuse,
    report,
    rows,
    samples,
    stand_at,
    withdraw,
)
from tests.support.service import eventually, free_port

UNDELIVERED = "fairwatch_alerts_undelivered"
OLDEST = "fairwatch_alerts_oldest_undelivered_timestamp_seconds"
ATTEMPTS = "fairwatch_alerts_attempts_total"


async def test_a_signed_message_tells_what_happened_and_where(sqlite_database, receiver):
    mismatch = finding(7, "crash_point_mismatch", expected="12000", observed="24000")
    async with alerting(sqlite_database, receiver.url, signing_key="whsec_c2hhcmVkIGtleQ==\n"):
        report(sqlite_database, mismatch, reread="confirmed")
        [message] = await receiver.got(1)
    [entry], [request] = message["findings"], receiver.requests
    assert (message["version"], message["status"], message["total"]) == (1, "firing", 1)
    assert entry.items() >= finding_json(mismatch).items()
    assert message["runbook_url"] == "https://audit.example/watch/runbook#fairwatchmismatch"
    assert entry["links"] == {
        "finding": f"https://audit.example/watch/findings/{mismatch.id}",
        "round": "https://audit.example/watch/rounds/crash/7",
        "transaction": "https://explorer.solana.com/tx/sig7",
    }
    signed = f"{message['id']}.{request.headers['webhook-timestamp']}.".encode() + request.body
    digest = hmac.new(b"shared key", signed, hashlib.sha256).digest()
    assert request.headers["webhook-signature"] == f"v1,{b64encode(digest).decode()}"
    assert request.headers["webhook-id"] == message["id"]


async def test_a_critical_finding_waits_for_its_second_reading_alone(database, receiver):
    held, false = finding(1, "board_mismatch"), finding(2, "board_mismatch")
    async with alerting(database, receiver.url):
        report(database, held, false, finding(3))
        await receiver.got(1)
        assert receiver.rounds() == ["3"]
        withdraw(database, false)
        report(database, held, reread="unavailable")
        await eventually(lambda: not rows(database, "outbox"))
        report(database, finding(4))
        await eventually(lambda: "4" in receiver.rounds())
    assert (sorted(receiver.rounds()), receiver.rounds("resolved")) == (["1", "3", "4"], [])
    assert receiver.messages[1]["findings"][0]["reread"] == "unavailable"


async def test_what_ends_or_is_withdrawn_is_resolved(database, receiver):
    signal, mismatch = finding(1, "void_rate"), finding(2, "board_mismatch")
    async with alerting(database, receiver.url):
        report(database, signal, mismatch, reread="confirmed")
        await receiver.got(1)
        report(database, finding(1, "void_rate", resolved=True))
        withdraw(database, mismatch)
        await eventually(lambda: len(receiver.rounds("resolved")) == 2)
    ends = {f["round"]: f["status"] for each in receiver.messages[1:] for f in each["findings"]}
    assert ends == {"1": "resolved", "2": "withdrawn"}
    assert rows(database, "alert_queue") == 0


async def test_an_episode_that_was_over_before_it_was_told_is_told_in_order(database, receiver):
    report(database, finding(1, "void_rate", resolved=True))
    async with alerting(database, receiver.url):
        assert [each["status"] for each in await receiver.got(2)] == ["firing", "resolved"]


async def test_an_outage_changes_neither_id_nor_body_nor_order(database, receiver):
    receiver.reply = refuse(503)
    async with alerting(database, receiver.url) as runtime:
        assert [*samples(runtime, ATTEMPTS).values()] == [0, 0, 0]
        report(database, finding(1))
        await eventually(lambda: receiver.requests)
        # Of these two, only the first may have been heard.
        report(database, finding(2))
        await eventually(lambda: [*samples(runtime, UNDELIVERED).values()] == [2])
        withdraw(database, finding(1), finding(2))
        await eventually(lambda: len(receiver.requests) >= 2 and not rows(database, "outbox"))
        assert 0 < min(samples(runtime, OLDEST).values()) <= receiver.requests[0].at
        receiver.reply = None
        await receiver.got(2)
        await eventually(lambda: [*samples(runtime, UNDELIVERED).values()] == [0])
        assert [*samples(runtime, OLDEST).values()] == [0]
    assert len({each.body for each in receiver.requests[:-1]}) == 1
    assert [each["status"] for each in receiver.messages] == ["firing", "resolved"]
    assert receiver.rounds() == receiver.rounds("resolved") == ["1"]


async def test_retry_after_is_honoured_but_a_start_tries_at_once(sqlite_database, receiver):
    delays = iter(["1.5", "3000"])
    receiver.reply = lambda _: web.Response(status=429, headers={"Retry-After": next(delays)})
    async with alerting(sqlite_database, receiver.url) as runtime:
        report(sqlite_database, finding(1))
        await eventually(lambda: sum(samples(runtime, ATTEMPTS).values()) == 2)
        assert {key[1] for key, n in samples(runtime, ATTEMPTS).items() if n} == {"throttled"}
    assert receiver.requests[1].at - receiver.requests[0].at >= 1.5
    receiver.reply = None
    async with alerting(sqlite_database, receiver.url):
        await receiver.got(1)
    assert len({each.body for each in receiver.requests}) == 1


async def test_a_redirect_is_no_delivery(sqlite_database, receiver):
    receiver.reply = refuse(302, headers={"Location": "/login"})
    async with alerting(sqlite_database, receiver.url):
        report(sqlite_database, finding(1))
        await eventually(lambda: len(receiver.requests) >= 2)
    assert {each.path for each in receiver.requests} == {"/hook"}


async def test_a_body_that_is_too_large_is_cut_down_to_its_counts(database, receiver):
    receiver.reply = lambda each: web.Response(status=413 if len(each.body) > 5000 else 200)
    report(database, *map(finding, range(40)))
    async with alerting(database, receiver.url):
        [message] = await receiver.got(1)
    assert message["total"] == 40 > len(message["findings"]) > 0
    assert len({each.json["id"] for each in receiver.requests}) == len(receiver.requests)


async def test_a_destination_that_hangs_or_is_gone_delays_no_other(sqlite_database, receiver):
    async with Receiver() as hung:
        hung.reply = lambda _: asyncio.Event().wait()
        gone = f"http://127.0.0.1:{free_port()}/"
        async with alerting(sqlite_database, hung.url, gone, receiver.url) as runtime:
            for number in range(2):
                report(sqlite_database, finding(number))
                await receiver.got(number + 1)
            assert [each.status for each in hung.requests] == [0]
            await eventually(lambda: [*samples(runtime, UNDELIVERED).values()] == [2, 2, 0])


async def test_routes_by_severity(database, receiver):
    async with Receiver() as pager, Receiver() as diary:
        routes = [
            {"webhook": pager.url, "severities": "critical"},
            {"webhook": [diary.url], "severities": ["info"]},
            {"webhook": [diary.url], "severities": ["warning"]},
        ]
        checks = enumerate(["seed_reuse", "void_rate", "coverage_gap"])
        report(database, *(finding(*each) for each in checks), reread="confirmed")
        async with alerting(database, receiver.url, routes=routes):
            for each in (receiver, pager, diary):
                await each.got(1)
    assert (receiver.rounds(), pager.rounds(), diary.rounds()) == (["0", "1"], ["0"], ["1", "2"])


async def test_with_no_destination_nothing_piles_up(database):
    report(database, finding(1), finding(2))
    async with alerting(database):
        await eventually(lambda: rows(database, "outbox") == 0)
    assert rows(database, "alert_queue") == rows(database, "deliveries") == 0


async def test_two_monitors_tell_each_finding_once_and_lose_none(database, receiver):
    async with (
        Receiver() as second,
        alerting(database, receiver.url),
        alerting(database, second.url, receiver.url),
    ):
        for number in range(4):
            report(database, finding(number))
            await eventually(lambda n=number: len(receiver.rounds()) > n)
        await eventually(lambda: len(second.rounds()) == 4)
    assert receiver.rounds() == second.rounds() == ["0", "1", "2", "3"]


async def test_a_corrected_url_gets_what_the_wrong_one_was_owed(database, receiver):
    async with alerting(database, f"http://127.0.0.1:{free_port()}/typo"):
        report(database, finding(1))
        await eventually(lambda: rows(database, "deliveries"))
    withdraw(database, finding(1))
    async with alerting(database, receiver.url):
        await receiver.got(2)
    assert receiver.rounds() == receiver.rounds("resolved") == ["1"]
    with database.write() as session:
        session.connection.execute(destinations.update().values(seen_at=0))
    async with alerting(database, receiver.url):
        await eventually(lambda: rows(database, "destinations") == 1)
    assert rows(database, "alert_queue") == 0


async def test_every_finding_of_a_modest_burst_is_in_a_body(sqlite_database, receiver):
    stand_at(sqlite_database)
    async with alerting(sqlite_database, receiver.url):
        for first in range(0, 400, 50):
            report(sqlite_database, *map(finding, range(first, first + 50)))
            await asyncio.sleep(0)
        await eventually(lambda: len(receiver.rounds()) >= 400)
    assert sorted(map(int, receiver.rounds())) == [*range(400)]


async def test_ten_thousand_findings_become_a_handful_of_messages(sqlite_database, receiver):
    stand_at(sqlite_database)
    async with alerting(sqlite_database, receiver.url):
        for first in range(0, 10_000, 500):
            burst = (finding(each) for each in range(first, first + 500))
            await asyncio.to_thread(report, sqlite_database, *burst)
        await eventually(lambda: sum(each["total"] for each in receiver.messages) >= 10_000)
    assert sum(count["count"] for each in receiver.messages for count in each["counts"]) == 10_000
    assert len(receiver.requests) <= 6
    assert max(len(each.body) for each in receiver.requests) < 1_000_000


async def test_a_finding_that_falls_away_while_it_waits_blocks_nothing(database, receiver):
    async with alerting(database, receiver.url):
        receiver.reply = refuse(503)
        report(database, finding(1))
        await eventually(lambda: receiver.requests)
        # An ended finding that is then withdrawn makes no outbox entry.
        report(database, finding(2, "void_rate", resolved=True))
        await eventually(lambda: rows(database, "alert_queue") == 2)
        withdraw(database, finding(2, "void_rate"), finding(1))
        receiver.reply = None
        await receiver.got(2)
    assert receiver.rounds() == receiver.rounds("resolved") == ["1"]


async def test_a_warning_that_outgrows_its_acknowledgement_fires_again(sqlite_database, receiver):
    async with alerting(sqlite_database, receiver.url):
        report(sqlite_database, finding(1, extent=10))
        await receiver.got(1)
        with sqlite_database.write() as session:
            session.findings.remark([finding(1).id], Entry("acknowledged", 0))
        report(sqlite_database, finding(1, extent=110))
        await receiver.got(2)
    assert receiver.rounds() == ["1", "1"]
