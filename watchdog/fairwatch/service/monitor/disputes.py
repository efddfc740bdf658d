"""Nodes that give different records of one transaction. Neither overrules the other alone."""

import asyncio
from collections.abc import Iterable
from hashlib import sha256
from typing import Literal

from msgspec import Struct

from fairwatch.chain.balances import FIRST_PAYMENT
from fairwatch.chain.events import Event, Reading
from fairwatch.chain.reader import Reader
from fairwatch.model.findings import DISPUTE_CHECK, Finding
from fairwatch.model.values import Hash, Joined, Name, Number, Phrase, say
from fairwatch.rpc import Rpc
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.listing import Listed
from fairwatch.rpc.transactions import fetch_again

Comparison = Literal["same", "differs", "cannot tell"]


class Poll(Struct):
    """What each node says of one transaction. A node goes by its place among the endpoints."""

    sides: list[tuple[Reading, list[int]]]
    """Each record with the nodes that give it, the most supported first."""
    silent: list[int]

    @property
    def decision(self) -> Reading | None:
        """A node that does not answer may be the one that dissents, so it is never outvoted."""
        first, second, *_ = (*(len(nodes) for _, nodes in self.sides), 0, 0)
        return self.sides[0][0] if first > second + len(self.silent) else None

    def finding(self, accusation: Finding, event: Event) -> Finding:
        said: list[Phrase] = [
            say("dispute.gives", node=Number(node), record=Hash(_digest(reading)))
            for reading, nodes in self.sides
            for node in nodes
        ]
        said += (say("dispute.silent", node=Number(node)) for node in self.silent)
        return Finding(
            check=DISPUTE_CHECK,
            game=accusation.game,
            round=accusation.round,
            subject=event.signature,
            signature=event.signature,
            slot=event.slot,
        ).saying(
            say("dispute.accusation", check=Name(accusation.check, "check")),
            observed=Joined(tuple(said), "; "),
        )


async def poll_nodes(rpc: Rpc, reader: Reader, listed: Listed) -> Poll:
    async def ask(node: int) -> Reading | None:
        try:
            return await fetch_again(rpc, reader, listed, only=node)
        except RpcError:
            return None

    nodes = range(1, rpc.endpoint_count + 1)
    answers = dict(zip(nodes, await asyncio.gather(*map(ask, nodes)), strict=True))
    given = [(node, reading) for node, reading in answers.items() if reading]
    poll = Poll([], [node for node, reading in answers.items() if not reading])
    for node, reading in sorted(given, key=lambda answer: -len(answer[1].events)):
        verdicts = [(compare_readings(own.events, reading), its) for own, its in poll.sides]
        if side := next((its for verdict, its in verdicts if verdict == "same"), None):
            side.append(node)
        elif any(verdict == "cannot tell" for verdict, _ in verdicts):
            poll.silent.append(node)
        else:
            poll.sides.append((reading, [node]))
    poll.sides.sort(key=lambda side: -len(side[1]))
    return poll


def _digest(reading: Reading) -> str:
    return sha256(b"".join(each.payload for each in reading.events)).hexdigest()


def compare_readings(ours: Iterable[Event], theirs: Reading) -> Comparison:
    """Every event counts, in its place: one too many or too few can make a round or break it."""
    stored = {(each.position, each.slot, each.payload) for each in ours}
    read = {(each.position, each.slot, each.payload) for each in theirs.events}
    if stored == read:
        return "same"
    # Nor does a node that keeps no balances.
    if read < stored and all(position >= FIRST_PAYMENT for position, _, _ in stored - read):
        return "cannot tell"
    # A log that ends before ours did contradicts nothing, if it agrees as far as it goes.
    return (
        "cannot tell" if (theirs.blind_spot or theirs.incomplete) and read < stored else "differs"
    )
