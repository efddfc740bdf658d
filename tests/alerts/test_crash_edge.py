"""An honest change of the Crash edge wakes nobody with a critical. A lone wrong point does."""

import pytest

from fairwatch.service.monitor import rereading
from fairwatch.sim.chain import FIRST_SLOT, Archive
from fairwatch.sim.node import Node
from tests.alerts.support import Receiver
from tests.support.rounds import crash_round, landed, new_chain
from tests.support.service import eventually, watching


@pytest.mark.parametrize(
    ("later_edge", "expected"), [(200, "rule_unconfirmed"), (150, "crash_point_mismatch")]
)
async def test_an_alert_waits_while_the_next_rounds_could_explain_it(
    sqlite_url, monkeypatch, later_edge, expected
):
    monkeypatch.setattr(rereading, "_SHORTEST_HOLD_SECONDS", 90)
    monkeypatch.setattr(rereading, "_POSTPONE_SECONDS", 0.1)
    archive = Archive(new_chain(), slot_hashes=False)
    async with (
        Node(archive) as node,
        Receiver() as receiver,
        watching(node, db=sqlite_url, from_slot=FIRST_SLOT, webhook=[receiver.url]) as service,
    ):
        for number, edge in enumerate([150, 200, *[later_edge] * 4]):
            archive.add(landed(*crash_round(number, edge=edge), chain=archive.chain))
            await service.audited(archive.slot)
        await eventually(lambda: receiver.messages)
    assert {each["check"] for told in receiver.messages for each in told["findings"]} == {expected}
