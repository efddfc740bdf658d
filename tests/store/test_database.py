import gzip
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from fairwatch.errors import FairwatchError
from fairwatch.service.runtime import Runtime
from fairwatch.store.database import Database
from fairwatch.store.finding_lists import FindingFilter, count_findings
from fairwatch.store.schema import metadata
from fairwatch.store.signals import current_evidence
from fairwatch.store.sql import StoreError, StoreUnavailableError
from tests.support.data import DATA, EXPECTED, audit, casino, history, outline
from tests.support.databases import empty_schema
from tests.support.running import address_of
from tests.support.stored import store, stored_report


def test_the_migrations_build_the_schema(database):
    with database.read() as session:
        assert compare_metadata(MigrationContext.configure(session.connection), metadata) == []


def test_one_process_migrates_several_databases_at_once(tmp_path):
    def migrated(number):
        with closing(Database(f"sqlite:///{tmp_path}/{number}.db")) as database:
            database.migrate()
            with database.read() as session:
                return compare_metadata(MigrationContext.configure(session.connection), metadata)

    with ThreadPoolExecutor(3) as threads:
        assert [*threads.map(migrated, range(3))] == [[]] * 3


def test_a_database_from_a_later_release_is_refused(database):
    with database.write() as session:
        session.connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(FairwatchError, match="newer fairwatch"):
        database.migrate()


def test_a_failed_transaction_leaves_nothing(database):
    with pytest.raises(ZeroDivisionError), database.write() as session:
        session.state.put("half done", 1)
        session.tallies.add("mines", None, [("closed", 1 / 0)])
    with database.read() as session:
        assert (session.state.get("half done", int), session.tallies.totals()) == (None, {})


@pytest.mark.parametrize(
    "url", ["", "fairwatch.db", "mysql://u:hunter2@h/d", "sqlite://", "sqlite:///no/such/x.db"]
)
def test_a_bad_url_is_explained_without_its_password(url):
    with pytest.raises(FairwatchError, match="database") as refusal:
        Database(url)
    assert "hunter2" not in str(refusal.value)


@pytest.fixture
def released(tmp_path):
    """The first release wrote this database, from the history's first 120 transactions."""
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        dump = (DATA / "released" / "database-0001.sql.gz").read_bytes()
        connection.executescript(gzip.decompress(dump).decode())
    with closing(Database(f"sqlite:///{tmp_path}/old.db")) as database:
        database.migrate()
        yield database


def test_a_database_of_the_first_release_opens_whole_and_goes_on(released):
    assert outline(stored_report(released, casino())) == outline(audit(history()[:120]))
    assert outline(store(released, history()[120:])) == outline(EXPECTED)


def evidence(database):
    with database.read() as session:
        return {(each.game, each.check): each for each in current_evidence(session)}


def test_the_first_releases_signals_keep_their_evidence_and_weigh_each_round_once(
    released, sqlite_url
):
    kept = evidence(released)["mines", "loss_rate"]
    assert kept.evidence_log10 == pytest.approx(-0.10883, abs=1e-5)
    store(released, [])
    assert evidence(released)["mines", "loss_rate"].evidence_log10 == kept.evidence_log10

    with released.write() as session:
        session.state.forget("checkpoint")  # No subscriber is here to move it.
    after_every_time_out = history()[-1]["slot"] + 10_000
    store(released, history()[120:], up_to=after_every_time_out)
    with closing(Database(sqlite_url)) as fresh:
        fresh.migrate()
        store(fresh, history(), up_to=after_every_time_out)
        # One round of Mines was weighed before its second close made it a mismatch.
        for signal, more in (("mines", "void_rate"), 1), (("crash", "result_bias"), 0):
            assert evidence(released)[signal].rounds == evidence(fresh)[signal].rounds + more


async def test_a_statement_that_can_never_work_is_not_retried(database):
    def bug(session):
        session.connection.exec_driver_sql("SELECT no_such_column FROM state")

    with pytest.raises(StoreError, match="Trying again cannot help") as failure:
        await Runtime(casino(), database).write("verifier", bug)
    assert not isinstance(failure.value, StoreUnavailableError)


def test_what_the_first_release_stored_can_be_listed_by_date(released):
    day = history()[0]["blockTime"] // 86_400
    report = audit(history()[:120])
    with released.read() as session:
        spans = [*session.rounds.days.spans(range(day, day + 1))]
        on_the_day, after = (
            count_findings(session, FindingFilter(days=range(first, first + 1))).rows
            for first in (day, day + 1)
        )
    counted = {
        (game, verdict): n for game, of in report["rounds"].items() for verdict, n in of.items()
    }
    assert {(each.game, each.verdict): each.rounds for each in spans} == counted
    assert (on_the_day, after) == (len(report["findings"]), 0) != (0, 0)


def test_a_lock_holds_up_its_own_store_and_no_other_in_that_database(postgresql_url):
    def take_lock(url):
        with closing(Database(f"{url}%20-clock_timeout%3D200")) as other, other.write() as session:
            session.lock("monitor")

    server = address_of("postgresql", "FAIRWATCH_TEST_POSTGRES")
    with (
        empty_schema(server) as neighbour,
        closing(Database(postgresql_url)) as ours,
        ours.write() as session,
    ):
        session.lock("monitor")
        take_lock(neighbour)
        with pytest.raises(StoreUnavailableError, match="lock timeout"):
            take_lock(postgresql_url)
