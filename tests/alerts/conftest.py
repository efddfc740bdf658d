from contextlib import closing

import pytest

from fairwatch.store.database import Database
from tests.alerts.support import Receiver


@pytest.fixture
async def receiver():
    async with Receiver() as opened:
        yield opened


@pytest.fixture
def sqlite_database(sqlite_url):
    """For what does not depend on the store."""
    with closing(Database(sqlite_url)) as opened:
        opened.migrate()
        yield opened
