"""A report from the store equals one from files."""

import gzip
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from fairwatch.engine.storage import StoredRound
from fairwatch.model.coverage import range_gap
from fairwatch.model.rounds import NO_CONTEXT
from fairwatch.sim import wire
from fairwatch.store import periods
from fairwatch.store.database import Database
from fairwatch.store.pruning import prune_step
from tests.described.programs import FAULTS
from tests.described.test_shipped import with_faults
from tests.reports.support import DAY, MARCH_1, agreed, lacks, of_files, of_store, timed
from tests.support import data
from tests.support.rounds import BOB, fair_round, landed, mines_round
from tests.support.stored import store


def four_days():
    """The first round is refunded on the last day, long after its time-out."""
    rounds = [fair_round(nonce=n, stake=2**55 + n, max_payout=2**60) for n in range(120)]
    start, settle = mines_round(nonce=120)
    history = landed(
        mines_round(BOB, timeout_slots=3)[0],
        *(event for each in rounds for event in each),
        start,
        replace(settle, payout=settle.payout - 9),
        wire.MinesCancelled(BOB, 0, 1_000_000),
    )
    return timed(history, (MARCH_1 + n * 4 * DAY // len(history) for n in range(len(history))))


def rewrite(database, change):
    with database.write() as session:
        every = [(e.game, e.id) for e in session.rounds.page(("", ""), 1000)]
        session.rounds.save([(each, change(each)) for each in [*session.rounds.among(every)]])


def test_every_period_agrees_with_files_before_and_after_pruning(database, monkeypatch):
    monkeypatch.setattr(periods, "_ROUNDS_AT_ONCE", 7)
    history = four_days()
    store(database, history)
    spans = [(None, None), ("2026-03-02",) * 2, ("2026-03-04", None), (None, "2026-03-03")]
    expected = [agreed(of_files(history, None, *each)) for each in spans]
    assert expected[2]["rounds"]["mines"]["void"] == 1
    assert [agreed(of_store(database, None, *each)) for each in spans] == expected
    with database.write() as session:
        assert prune_step(session, data.casino(), 2**40)[0] == 120
    assert [agreed(of_store(database, None, *each)) for each in spans] == expected


def test_rounds_from_before_exact_amounts_are_read_again_or_said_to_be_lacking(sqlite_database):
    history = four_days()
    store(sqlite_database, history)
    rewrite(sqlite_database, lambda each: changed(each, round=changed(each.round, money=None)))
    expected = of_files(history)
    assert agreed(of_store(sqlite_database)) == agreed(expected)
    rewrite(sqlite_database, lambda each: StoredRound(each.round, NO_CONTEXT, [], 1))
    pruned = of_store(sqlite_database)
    assert pruned["rounds"] == expected["rounds"]
    assert lacks(pruned) >= {"pruned", "rounded"}


def test_a_gap_belongs_to_the_days_that_it_could_hide(sqlite_database):
    history = landed(*mines_round(), 500, *mines_round(nonce=1), *mines_round(nonce=2))
    days = (0, 0, 2, 2, 3, 3)
    store(sqlite_database, timed(history, (MARCH_1 + each * DAY for each in days)))
    with sqlite_database.write() as session:
        session.findings.report([range_gap(history[1]["slot"] + 9, history[2]["slot"] - 9)])
    blind, clear = (
        of_store(sqlite_database, None, day, day) for day in ("2026-03-02", "2026-03-04")
    )
    assert (blind["rounds"], len(blind["scope"]["gaps"])) == ({}, 1)
    assert (clear["scope"]["gaps"], lacks(clear)) == ([], {"end"})


def test_a_database_of_the_first_release_is_read_as_it_stands(tmp_path, sqlite_url):
    with closing(sqlite3.connect(tmp_path / "fairwatch.db")) as connection:
        dump = (data.DATA / "released" / "database-0001.sql.gz").read_bytes()
        connection.executescript(gzip.decompress(dump).decode())
    with closing(Database(sqlite_url)) as database:
        assert agreed(of_store(database)) == agreed(of_files(data.history()[:120]))


@pytest.mark.parametrize("program", FAULTS)
def test_a_described_game_reports_alike_from_both(program, sqlite_database):
    ledger, _ = with_faults(program, 30)
    store(sqlite_database, ledger.transactions, ledger.casino)
    report = of_files(ledger.transactions[::-1], ledger.casino)
    assert sum(each["rounds"] for each in report["days"]) >= 30
    assert agreed(of_store(sqlite_database, ledger.casino)) == agreed(report)
