import pytest

from scripts.servers import NotInstalledError
from validator.casino import Casino
from validator.node import Validator, check_prerequisites


@pytest.fixture(scope="module")
def genesis_flags():
    return ()


@pytest.fixture(scope="module")
def validator(genesis_flags):
    """A chain for each module, since some end theirs. Two at once would starve each other."""
    try:
        check_prerequisites()
    except NotInstalledError as error:
        pytest.skip(str(error))
    with Validator(genesis_flags=genesis_flags) as started:
        yield started


@pytest.fixture(scope="module")
def casino(validator):
    opened = Casino(validator.rpc, "under test")
    opened.open()
    return opened
