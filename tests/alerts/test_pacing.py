"""Hours of findings, on a clock of our own."""

import pytest

from fairwatch.alerts.courier import LIMITS, Outlook, Pace
from fairwatch.store.alerts import Waiting

HOUR = 3600
CALM = Outlook()


def arrivals(times, check="board_mismatch", severity="critical", *, live=True, count=1):
    return [Waiting("firing", severity, check, live, count, at, at) for at in times]


def play(kind, *streams, outlook=lambda _now: CALM):
    """Return each message's time, and what it told of."""
    coming = sorted((each for stream in streams for each in stream), key=lambda each: -each.oldest)
    pace, limits, waiting, messages, now = Pace(sent_at=-HOUR), LIMITS[kind], [], [], 0
    while coming or waiting:
        while coming and coming[-1].oldest <= now:
            waiting.append(coming.pop())
        due = pace.next_message(waiting, limits, outlook(now))
        if due and due[0] <= now:
            pace.record(waiting, limits, outlook(now), now)
            messages.append((now, waiting))
            waiting = []
        now += 1
    return messages


def delays(messages, check):
    return [at - each.oldest for at, told in messages for each in told if each.check == check]


@pytest.mark.parametrize("kind", LIMITS)
@pytest.mark.parametrize("every", [10, 60, 240])
def test_a_backfill_that_trickles_for_an_hour_is_a_handful_of_messages(kind, every):
    trickle = arrivals(range(0, HOUR, every), live=False)
    messages = play(kind, trickle, outlook=lambda now: Outlook(catching_up=now < HOUR))
    assert messages[0][0] == 0
    assert len(messages) <= 10
    assert sum(len(told) for _, told in messages) == len(trickle)


@pytest.mark.parametrize("kind", LIMITS)
def test_so_is_a_burst_whose_second_readings_take_an_hour(kind):
    released = arrivals(range(0, HOUR, 5), count=14)
    messages = play(kind, released, outlook=lambda now: Outlook(held=max(0, HOUR - 5 - now) * 3))
    assert len(messages) <= 10
    assert messages[-1][0] < HOUR + 120


def test_live_findings_go_at_once_until_they_are_a_flood():
    messages = play("webhook", arrivals(range(0, HOUR, 5)))
    assert delays(messages, "board_mismatch")[:100] == [0] * 100
    assert len(messages) <= 112
    assert max(delays(messages, "board_mismatch")) <= 900


def test_news_does_not_wait_behind_a_flood_or_a_backfill():
    messages = play(
        "notify",
        arrivals(range(0, HOUR, 7), live=False),
        arrivals(range(0, HOUR, 7), "round_overdue", "warning"),
        arrivals([2000], "payout_mismatch"),
        arrivals([2500], "program_upgraded", "warning"),
        outlook=lambda _now: Outlook(catching_up=True),
    )
    assert delays(messages, "payout_mismatch") == delays(messages, "program_upgraded") == [0]
    assert len(messages) <= 20


def test_after_a_quiet_spell_the_first_finding_goes_at_once_again():
    messages = play("notify", arrivals([*range(0, 1000, 5), 2000]))
    assert delays(messages, "board_mismatch")[-1] == 0
