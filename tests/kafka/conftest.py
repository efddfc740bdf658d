import pytest

from scripts.servers import NotInstalledError
from tests.support.buses import bus, topic

__all__ = ["bus", "topic"]


@pytest.fixture(scope="session")
def private():
    """Makes a server of the test's own, which it may restart or configure as it likes."""

    def make(kind, **options):
        try:
            return kind(**options)
        except NotInstalledError as error:
            pytest.skip(str(error))

    return make
