"""Every filter of rounds and findings, against sifting the whole history by hand."""

import re
from itertools import product
from random import Random

import pytest
from msgspec.structs import replace
from sqlalchemy import event

from fairwatch.engine.storage import StoredRound
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import NO_CONTEXT, VERDICTS, Round
from fairwatch.store import round_lists
from fairwatch.store.finding_lists import (
    FindingFilter,
    count_findings,
    finding_by_id,
    findings_page,
)
from fairwatch.store.round_lists import RoundFilter, count_rounds, rounds_page

DAY, FIRST_DAY, SLOTS_A_DAY = 86_400, 20_000, 100
GAMES = ("mines", "crash", "dice")


def time_of(slot):
    return FIRST_DAY * DAY + slot * DAY // SLOTS_A_DAY


def made(number, slot, close, verdict="verified", game="mines", player="a"):
    player = "" if game == "crash" else player
    begun = Round(game, f"{player}:{number}", player, number, "s", slot, None, time_of(slot))
    if close is None:
        return begun
    return replace(begun, verdict=verdict, close_slot=close, close_time=time_of(close))


def stored(round_):
    return StoredRound(round_, NO_CONTEXT, [], 1)


def fill(database, count):
    """Over five days. Some rounds share a slot, some cross midnight, and some close days later."""
    random, rounds = Random(0), []
    for number in range(count):
        slot, verdict = random.randrange(500), random.choice([*VERDICTS, *["verified"] * 9])
        close = None if verdict == "open" else slot + random.choice([0, 1, 1, 9, 30, 250])
        game = random.choice([*GAMES, "mines", "retired"])
        rounds.append(made(number, slot, close, verdict, game, random.choice("abc")))
    opened = [stored(made(e.counter, e.slot, None, game=e.game, player=e.player)) for e in rounds]
    for changes in ([(None, e) for e in opened], [*zip(opened, map(stored, rounds), strict=True)]):
        with database.write() as session:
            session.rounds.save(changes)
    return sorted(rounds, key=lambda each: (each.slot, each.game, each.id), reverse=True)


def walk(session, wanted, limit):
    found, before = rounds_page(session, GAMES, wanted, None, limit)
    while before:
        page, before = rounds_page(session, GAMES, wanted, before, limit)
        found += page
    return found


def days(first, last):
    return range(FIRST_DAY + first, FIRST_DAY + last + 1)


def filters():
    periods = None, days(2, 2), days(1, 6), days(-9, -1)
    for game, verdict, player, period in product(
        (None, "dice"), (None, "verified", "void", "open"), (None, "b"), periods
    ):
        yield RoundFilter(game, player, verdicts=[verdict] if verdict else VERDICTS, days=period)
    yield RoundFilter(from_slot=120, to_slot=130)
    yield RoundFilter("crash", from_slot=90, to_slot=230, days=days(2, 3))


def matches(round_, wanted):
    slot_of_day = round_.slot if round_.close_slot is None else round_.close_slot
    return (
        round_.game in GAMES
        and wanted.game in (None, round_.game)
        and wanted.player in (None, round_.player)
        and round_.verdict in wanted.verdicts
        and wanted.from_slot <= round_.slot <= wanted.to_slot
        and (wanted.days is None or FIRST_DAY + slot_of_day // SLOTS_A_DAY in wanted.days)
    )


def test_every_filter_lists_and_counts_exactly_the_matching_rounds(database):
    every = fill(database, 400)
    with database.read() as session:
        for wanted in filters():
            expected = [each for each in every if matches(each, wanted)]
            assert walk(session, wanted, 17) == expected, wanted
            assert count_rounds(session, GAMES, wanted) == (len(expected), True), wanted


def test_limits_on_reading_cut_no_list_short_and_no_count_silently(database, monkeypatch):
    every = fill(database, 200)
    for name in ("MOST_SIFTED", "MOST_COUNTED", "MOST_READ_TO_COUNT"):
        monkeypatch.setattr(round_lists, name, 10)
    rare = RoundFilter(sift=lambda rounds: [each for each in rounds if each.counter % 40 == 0])
    with database.read() as session:
        assert walk(session, rare, 3) == [
            e for e in every if e.counter % 40 == 0 and e.game in GAMES
        ]
        for wanted in (RoundFilter(player="a"), RoundFilter(player="a", days=days(0, 9))):
            total = count_rounds(session, GAMES, wanted)
            assert total.rows <= 10 and not total.exact


def test_a_finding_belongs_to_the_days_on_which_it_took_place(database):
    opened = made(1, 99, None)
    reuse = Finding(check="seed_reuse", game="mines", round=opened.id, slot=99)
    signal = Finding(check="void_rate", game="mines", player="b", slot=150, until_slot=350)
    gap = Finding(check="coverage_gap", slot=420)
    with database.write() as session:
        session.findings.report([reuse, signal, gap])
        others = made(2, 110, 111, player="b"), made(3, 480, 481)
        session.rounds.save([(None, stored(each)) for each in (opened, *others)])

    def found(**wanted):
        with database.read() as session:
            page, _ = findings_page(session, FindingFilter(**wanted), None, 9)
            assert count_findings(session, FindingFilter(**wanted)) == (len(page), True)
        return [each.finding for each in page]

    by_day = [found(days=days(day, day)) for day in range(6)]
    # The signal has not ended, so it still holds on the last day of play.
    assert by_day == [[reuse], [signal], [signal], [signal], [gap, signal], []]
    with database.write() as session:
        session.findings.report([signal := replace(signal, resolved=True)])
    by_day = [found(days=days(day, day)) for day in range(6)]
    assert by_day == [[reuse], [signal], [signal], [signal], [gap], []]
    with database.write() as session:
        session.rounds.save([(stored(opened), stored(made(1, 99, 100, "mismatch")))])
        session.findings.withdraw([gap.id])
    assert (found(days=days(0, 0)), found(days=days(1, 1))) == ([], [signal, reuse])
    assert (found(player="a"), found(player="b"), found(player="c")) == ([reuse], [signal], [])
    assert found(player="b", days=days(0, 0)) == found(player="b", severity="critical") == []
    assert (found(), found(statuses=["withdrawn"])) == ([signal, reuse], [gap])
    with database.read() as session:
        assert finding_by_id(session, reuse.id).first_time == time_of(100)


@pytest.mark.parametrize(
    ("wanted", "index"),
    [
        (RoundFilter("dice", verdicts=["verified"]), "rounds_verified"),
        (RoundFilter("dice", verdicts=["verified"], days=days(2, 2)), "rounds_verified"),
        (RoundFilter(verdicts=["mismatch"]), "rounds_by_verdict"),
        (RoundFilter(player="a", verdicts=["open"]), "rounds_by_verdict"),
        (RoundFilter(player="a", verdicts=["void"]), "rounds_rare"),
        (RoundFilter(player="a", verdicts=["verified"]), "rounds_by_player"),
        (RoundFilter(player="a"), "rounds_by_player"),
    ],
)
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_each_filter_walks_its_own_index_and_sorts_no_more_than_a_slot(database, wanted, index):
    fill(database, 100)
    with database.read() as session:
        asked = []
        event.listen(session.connection, "before_cursor_execute", lambda *e: asked.append(e[2:4]))
        rounds_page(session, GAMES, wanted, None, 5)
        plans = [
            str(session.connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values).all())
            for sql, values in [each for each in asked if "ORDER BY rounds.slot" in each[0]]
        ]
    assert {name for plan in plans for name in re.findall(r"INDEX (\w+)", plan)} == {index}
    assert not any("B-TREE FOR ORDER BY" in plan for plan in plans)
