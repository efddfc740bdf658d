"""The simulation can do on request what the validator does only now and then."""

import aiohttp

from fairwatch.sim.node import Node, Trouble
from tests.validator.clusters import SimulatedSender, request


async def test_a_signature_is_first_notified_under_the_previous_slot_with_other_logs():
    sender = SimulatedSender()
    async with (
        Node(sender.archive, Trouble(early=1)) as node,
        aiohttp.ClientSession() as session,
        session.ws_connect(node.url) as socket,
    ):
        mentions = {"mentions": [sender.archive.chain.program]}
        await socket.send_json(request("logsSubscribe", mentions))
        await socket.receive_json()
        sent = sender.send()
        node.hang_up()
        *early, true = [message.json()["params"]["result"] async for message in socket]
    assert (true["value"]["signature"], true["context"]["slot"]) == sent
    assert 1 <= len(early) <= 5
    for each in early:
        assert (each["value"]["signature"], each["context"]["slot"] + 1) == sent
        assert each["value"]["logs"] != true["value"]["logs"]
