"""An empty database for each test."""

from contextlib import closing, contextmanager
from uuid import uuid4

import psycopg
import pytest

from fairwatch.store.database import Database
from tests.support.running import address_of


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/fairwatch.db"


@contextmanager
def empty_schema(server):
    """Yield a URL that sees only a new schema, which costs far less than a new database."""
    schema = f"test_{uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    try:
        yield f"{server}{'&' if '?' in server else '?'}options=-csearch_path%3D{schema}"
    finally:
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def postgresql_url():
    with empty_schema(address_of("postgresql", "FAIRWATCH_TEST_POSTGRES")) as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """Tests that take this run once for each store."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        opened.migrate()
        yield opened
