"""Incidents at a stand-in for PagerDuty, and messages that no retry would get through."""

import pytest
from aiohttp import web
from apprise.plugins import pagerduty

from fairwatch.alerts.messages import Composer, Stall, encode
from fairwatch.alerts.notify import Notifier
from tests.alerts.support import Mailbox, alerting, finding, refuse, report, samples, withdraw
from tests.alerts.test_notify import message
from tests.support.service import eventually

URL = "pagerduty://KEY@APIKEY"
SET_ASIDE = "fairwatch_alerts_set_aside_total"


@pytest.fixture
def incidents(receiver, monkeypatch):
    """The open ones' first summaries, as the Events API keeps them."""
    opened = {}

    def enqueue(request):
        event = request.json
        key = event.get("dedup_key", len(receiver.requests))
        if event["event_action"] == "resolve":
            opened.pop(key, None)
        elif len(event["payload"]["summary"].encode()) > 1024 or len(str(key)) > 255:
            return web.Response(status=400)
        else:
            opened.setdefault(key, event["payload"]["summary"])
        return web.Response(status=202)

    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", receiver.url)
    monkeypatch.setattr(pagerduty.NotifyPagerDuty, "request_rate_per_sec", 0)
    receiver.reply = enqueue
    return opened


async def send(notifier, sent):
    return await notifier.send(sent.id, encode(sent))


async def test_an_incident_closes_with_its_last_finding(sqlite_database, incidents):
    first, second, other = finding(1), finding(2), finding(3, "void_rate")
    report(sqlite_database, first, second, other)
    async with alerting(sqlite_database, notify=URL):
        await eventually(lambda: len(incidents) == 2)
        overdue, voids = incidents.values()
        assert overdue.startswith("Warning: 2 findings of round_overdue in crash")
        assert "#fairwatchvoidrate" in voids
        withdraw(sqlite_database, first, other)
        await eventually(lambda: [*incidents.values()] == [overdue])
        withdraw(sqlite_database, second)
        await eventually(lambda: not incidents)


async def test_a_stall_and_a_test_open_once_and_close(incidents, receiver):
    composer, pager = Composer("Prog", "", "", ""), Notifier(URL)
    stall = Stall.of("database", 5)
    for status, count in (("firing", 1), ("firing", 1), ("resolved", 0)):
        await send(pager, composer.stall(status, stall))
        assert len(incidents) == count
    await send(pager, composer.test())
    assert (len(receiver.requests), incidents) == (5, {})


@pytest.mark.parametrize("letter", ["a", "é"])
async def test_a_summary_of_any_length_fits_with_its_links(incidents, letter):
    pager = Notifier(URL)
    for size in (*range(250, 270), 5000):
        long = finding(1, expected=letter * 300, observed=letter * size)
        assert (await send(pager, message(long))).failure is None
        summary = incidents.popitem()[1]
        assert f"/findings/{long.id}" in summary and "What to do" in summary


async def test_retry_after_is_honoured_at_any_status(incidents, receiver):
    receiver.reply = refuse(503, headers={"Retry-After": "900"})
    assert (await send(Notifier(URL), message(finding(1)))).wait(1) == 900


async def test_a_message_that_is_never_accepted_holds_up_no_other(sqlite_database, receiver):
    receiver.reply = lambda each: web.Response(status=400 if b"void_rate" in each.body else 200)
    async with alerting(sqlite_database, receiver.url) as runtime:
        report(sqlite_database, finding(1, "void_rate"))
        await eventually(lambda: receiver.requests)
        report(sqlite_database, finding(2))
        await receiver.got(1)
        assert [*samples(runtime, SET_ASIDE).values()] == [1]
    assert receiver.rounds() == ["2"]


async def test_what_a_wrong_key_set_aside_reaches_the_right_one(sqlite_database, receiver):
    receiver.reply = lambda each: web.Response(status=413 if "wrong" in each.path else 200)
    async with alerting(sqlite_database, f"{receiver.url}/wrong") as runtime:
        report(sqlite_database, finding(1))
        await eventually(lambda: any(samples(runtime, SET_ASIDE).values()))
    async with alerting(sqlite_database, receiver.url):
        [told] = await receiver.got(1)
    assert told["text"] == "Warning: round_overdue in crash"


@pytest.mark.parametrize(("reply", "for_good"), [("552 Too large", True), ("451 Later", False)])
async def test_mail_that_is_refused_for_good(reply, for_good):
    class Refusing(Mailbox):
        async def handle_DATA(self, *_):  # noqa: N802
            return reply

    with Refusing().open() as mailbox:
        outcome = await send(Notifier(mailbox.url), message(finding(1)))
    assert (outcome.failure, outcome.unacceptable) == ("SMTPDataError", for_good)
