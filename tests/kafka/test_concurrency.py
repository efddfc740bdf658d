"""Several workers on one PostgreSQL at the same moment."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random
from subprocess import Popen
from sys import executable

import pytest

from fairwatch.service.bus import Batch, store_batch
from fairwatch.store.database import Database
from fairwatch.store.sql import StoreUnavailableError
from tests.support import data
from tests.support.rounds import ALICE, BOB, digest, landed, mines_round, round_id
from tests.support.stored import deliver, store, stored_report


@pytest.fixture
def database(postgresql_url):
    with closing(Database(postgresql_url)) as opened:
        opened.migrate()
        yield opened


def batch_of(transactions):
    return Batch([event for each in transactions for event in data.reading(each).events])


def test_a_seed_is_found_reused_by_two_rounds_that_are_stored_at_once(database):
    casino, seed = data.casino(), digest("twice")
    first, second = landed(mines_round(ALICE, seed=seed)[0], mines_round(BOB, seed=seed)[0])
    with database.write() as slow:
        store_batch(slow, casino, batch_of([first]))
        # The later round is stored and reviewed while the earlier one is still invisible.
        deliver(database, casino, batch_of([second]))
        assert stored_report(database, casino)["findings"] == []
    deliver(database, casino, Batch(watermarks={0: second["slot"]}))
    (finding,) = stored_report(database, casino)["findings"]
    assert (finding["check"], finding["round"]) == ("seed_reuse", round_id(BOB, 0))


def test_workers_that_all_get_everything_count_it_once(database):
    casino, transactions = data.casino(), data.history()

    def work(seed):
        left = Random(seed).sample(transactions, len(transactions))
        while left:
            try:
                deliver(database, casino, batch_of(left[:25]))
            except StoreUnavailableError:
                continue
            del left[:25]

    with ThreadPoolExecutor(3) as pool:
        [*pool.map(work, range(3))]
    report = store(database, [], up_to=transactions[-1]["slot"])
    assert data.outline(report) == data.outline(data.EXPECTED)


def test_processes_that_start_together_migrate_once(postgresql_url):
    code = "import sys, fairwatch.store.database as d; d.Database(sys.argv[1]).migrate()"
    command = [executable, "-c", code, postgresql_url]
    waiting = "SELECT count(*) FROM pg_locks WHERE %s = ANY(pg_blocking_pids(pid))"
    with closing(Database(postgresql_url)) as database:
        with database.write() as session:
            session.lock("schema")
            ask = session.connection.exec_driver_sql
            ours = ask("SELECT pg_backend_pid()").scalar()
            starting = [Popen(command) for _ in range(2)]
            while ask(waiting + " AND NOT granted", (ours,)).scalar() < 2:
                assert all(each.poll() is None for each in starting)
                ask("SELECT pg_sleep(0.05)")
        assert [each.wait() for each in starting] == [0, 0]
        with database.read() as session:
            assert len(session.connection.exec_driver_sql("TABLE alembic_version").all()) == 1


def test_the_slowest_partition_and_the_epoch_hold_the_verified_slot(database):
    def verified_after(slots, epoch):
        with database.write() as session:
            session.coverage.advance(slots, 3, epoch)
            return session.coverage.verified_slot()

    with database.write() as session:
        session.coverage.begin_epoch()
        epoch = session.coverage.epoch()
    assert verified_after({0: 50, 1: 40}, epoch) == 0
    assert verified_after({2: 60, 1: 30}, epoch) == 40
    with database.write() as session:
        session.coverage.retreat(10)
    assert verified_after({0: 70, 1: 70, 2: 70}, epoch) == 10


def test_nothing_is_audited_before_the_monitor_has_begun(database):
    batch = batch_of(landed(*mines_round()))
    batch.watermarks = {0: batch.events[-1].slot}
    with database.write() as session:
        store_batch(session, data.casino(), batch)
        assert session.coverage.audited_slot() == 0
    deliver(database, data.casino(), Batch())
    with database.read() as session:
        assert session.coverage.audited_slot() == batch.events[-1].slot
