"""Apprise's real plugins, pointed at loopback, and the words that people read."""

import logging
from datetime import timedelta

import pytest
from aiohttp import web
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram

from fairwatch.alerts.messages import Composer, encode, text_of
from fairwatch.alerts.notify import Notifier
from fairwatch.store.alerts import Count
from fairwatch.store.findings import StoredFinding
from tests.alerts.support import Mailbox, alerting, finding, refuse, report, samples, withdraw
from tests.support.service import eventually, free_port

TOKEN = "s3cr3tT0kenAbcdefghijklm"
URLS = {
    "slack": f"slack://T1JJ3T3L2/A1BRTD4JD/{TOKEN}",
    "discord": f"discord://4174216298/{TOKEN}",
    "telegram": f"tgram://123456789:{TOKEN}/-100200300",
}


@pytest.fixture
def chat(receiver, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", receiver.url)
    monkeypatch.setattr(NotifyDiscord, "notify_url", receiver.url)
    monkeypatch.setattr(NotifyDiscord, "clock_skew", timedelta(0))
    monkeypatch.setattr(NotifyTelegram, "notify_url", receiver.url)
    return receiver


def message(one, *, total=1, status="open", reread=None):
    composer = Composer(
        "Prog",
        "https://audit.example",
        "https://explorer.example/{signature}",
        "https://wiki.example/r",
    )
    counts = [Count(one.check, one.severity, one.game, status, reread, total)]
    listed = [StoredFinding(one, status, reread, 0)] * min(total, 3)
    return composer.findings("firing" if status == "open" else "resolved", counts, listed)


async def test_email_survives_an_outage_and_resolves(sqlite_database):
    mailbox = Mailbox()
    mismatch = finding(7, "crash_point_mismatch", expected="12000", observed="24000")
    async with alerting(sqlite_database, notify=mailbox.url) as runtime:
        report(sqlite_database, mismatch, reread="unavailable")
        await eventually(lambda: any(samples(runtime, "fairwatch_alerts_attempts_total").values()))
        with mailbox.open():
            await eventually(lambda: mailbox.mails)
            withdraw(sqlite_database, mismatch)
            await eventually(lambda: len(mailbox.mails) == 2)
    assert [each["Subject"] for each in mailbox.mails] == [
        "Critical: crash_point_mismatch in crash",
        "Withdrawn: crash_point_mismatch in crash",
    ]
    fired, withdrawn = (each.get_body(["plain"]).get_content() for each in mailbox.mails)
    assert fired.splitlines()[:11] == [
        "The declared crash point is not the one that the seed gives.",
        "Round: crash 7",
        "Expected: 12000",
        "Observed: 24000",
        "Slot: 1000000",
        "Its transactions could not be read a second time, so this rests on one reading.",
        f"Finding: https://audit.example/watch/findings/{mismatch.id}",
        "Page: https://audit.example/watch/rounds/crash/7",
        "Transaction: https://explorer.solana.com/tx/sig7",
        "",
        "What to do: https://audit.example/watch/runbook#fairwatchmismatch",
    ]
    assert "it does not hold" in withdrawn


@pytest.mark.parametrize("service", URLS)
async def test_chat_messages_fit_and_can_mention_nobody(chat, service):
    hostile = "@everyone <!channel> <@123> [x](http://x.example)\n" + "é" * 5000
    sent = message(finding(1, detail=hostile, observed=hostile), total=10_000)
    assert (await Notifier(URLS[service]).send(sent.id, encode(sent))).failure is None
    [request] = chat.requests
    payload = request.json
    text = payload.get("content") or payload.get("text") or payload["attachments"][0]["text"]
    assert len(text) <= 2000
    assert all(each in text for each in ("10,000", "(at)everyone", "audit.example/rounds/crash/1"))
    assert not any(each in request.body for each in (b"@", b"<!", b"](", b"github"))


@pytest.mark.parametrize(
    ("service", "reply", "wait"),
    [
        ("slack", {"headers": {"Retry-After": "42"}}, 42),
        ("slack", {}, 60),
        ("telegram", {"text": '{"ok": false, "parameters": {"retry_after": 42}}'}, 42),
    ],
)
async def test_a_429_is_seen_through_apprise_and_never_logged(chat, caplog, service, reply, wait):
    caplog.set_level(logging.DEBUG)
    chat.reply = refuse(429, **reply)
    sent = message(finding(1))
    outcome = await Notifier(URLS[service]).send(sent.id, encode(sent))
    assert (outcome.name, outcome.wait(1)) == ("throttled", wait)
    assert TOKEN in chat.requests[0].path
    assert TOKEN not in caplog.text + repr(outcome)


@pytest.mark.parametrize("service", URLS)
@pytest.mark.parametrize("status", [403, 413, 500])
async def test_a_refusal_is_told_by_its_status_alone(chat, caplog, service, status):
    caplog.set_level(logging.DEBUG)
    chat.reply = refuse(status, text=f"no such hook: {TOKEN}")
    sent = message(finding(1))
    outcome = await Notifier(URLS[service]).send(sent.id, encode(sent))
    assert (outcome.failure, outcome.http_status) == (f"HTTP {status}", status)
    assert TOKEN not in caplog.text


async def test_a_closed_port_is_told_by_the_kind_of_error_alone(caplog):
    caplog.set_level(logging.DEBUG)
    sent = message(finding(1))
    outcome = await Notifier(f"json://127.0.0.1:{free_port()}/{TOKEN}").send(sent.id, encode(sent))
    assert outcome.failure == "ConnectionError"
    assert TOKEN not in caplog.text


async def test_discord_is_asked_again_no_sooner_than_it_says(chat):
    replies = iter([web.Response(status=429, headers={"Retry-After": "1"}), None])
    chat.reply = lambda _: next(replies)
    sent = message(finding(1))
    assert (await Notifier(URLS["discord"]).send(sent.id, encode(sent))).failure is None
    assert chat.requests[1].at - chat.requests[0].at >= 0.9


def test_suspicion_and_blindness_are_not_worded_as_proof():
    assert "not proof" in text_of(message(finding(1, "void_rate")), 2000)
    assert "not a fault of the casino" in text_of(message(finding(1, "coverage_gap")), 2000)


def test_a_summary_says_how_many_were_read_only_once():
    text = text_of(message(finding(1, "seed_reuse"), total=50, reread="unavailable"), 300)
    assert text.startswith(
        "50 × seed_reuse in crash (critical)\n50 of these could not be read a second time.\n"
    )
    assert len(text) <= 300
