"""An empty database for each test."""

from contextlib import closing

import pytest

from fairwatch.store.database import Database


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/fairwatch.db"


@pytest.fixture(params=["sqlite"])
def database_url(request):
    """Tests that take this run once for each store."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        opened.migrate()
        yield opened
