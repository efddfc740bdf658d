import pytest

from fairwatch.sim.chain import Archive
from fairwatch.sim.node import Node
from tests.support.rounds import new_chain


@pytest.fixture
def archive():
    """With no SlotHashes, since the tests' rounds bring slot hashes of their own."""
    return Archive(new_chain(), slot_hashes=False)


@pytest.fixture
async def node(archive):
    async with Node(archive) as running:
        yield running
