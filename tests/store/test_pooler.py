"""PostgreSQL behind the real PgBouncer in transaction mode, with no setting for it."""

from contextlib import closing

import psycopg
import pytest

from fairwatch.sim.chain import FIRST_SLOT
from fairwatch.store.database import Database, scratch_copy
from scripts.servers import NotInstalledError, PgBouncer
from tests.support.data import EXPECTED, casino, history, outline
from tests.support.databases import empty_schema
from tests.support.fleet import empty_node
from tests.support.running import address_of
from tests.support.service import watching
from tests.support.stored import stored_report

SETTINGS = "SELECT current_setting('idle_in_transaction_session_timeout'), current_schema()"


@pytest.fixture
def pooler():
    try:
        server = PgBouncer(address_of("postgresql", "FAIRWATCH_TEST_POSTGRES"))
    except NotInstalledError as error:
        pytest.skip(str(error))
    with server:
        yield server.address


async def test_the_service_migrates_and_audits_and_leaves_nothing_on_shared_connections(pooler):
    with empty_schema(pooler) as url, closing(Database(url)) as database:
        async with empty_node() as node:
            node.archive.add(history())
            async with watching(node, db=url, from_slot=FIRST_SLOT) as service:
                assert outline(await service.audited(node.archive.slot)) == outline(EXPECTED)
        # A dry run reads through a cursor on the server.
        with scratch_copy(database, lambda _rows: None) as copy:
            assert outline(stored_report(copy, casino())) == outline(EXPECTED)
        with psycopg.connect(pooler, autocommit=True) as neighbour:
            for _each_server_connection in range(3):
                assert neighbour.execute(SETTINGS).fetchone() == ("0", "public")
                assert neighbour.execute("SELECT * FROM pg_prepared_statements").fetchall() == []


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pooled"])
def test_settings_in_the_url_hold_in_every_transaction(pooler, pooled):
    server = pooler if pooled else address_of("postgresql", "FAIRWATCH_TEST_POSTGRES")
    with empty_schema(server) as url:
        options = r"%20-c%20lock_timeout%3D7s%20--statement-timeout%3D1\%20min"
        query = f"{SETTINGS}, current_setting('lock_timeout'), current_setting('statement_timeout')"
        expected = ("2min", url.rpartition("%3D")[2], "7s", "1min")
        with closing(Database(url + options)) as database:
            for transaction in [database.read, database.write] * 8:
                with transaction() as session:
                    assert session.connection.exec_driver_sql(query).one() == expected
            with database.write() as session:
                count = "SELECT count(*) FROM pg_prepared_statements"
                assert bool(session.connection.exec_driver_sql(count).scalar()) != pooled
