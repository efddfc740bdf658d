"""When a list ends, has the program's history ended, or only the node's?

A node whose archive is unreachable ends its lists early, with no error, and may go on claiming
every block. On a real chain a program's list ends with its deployment, so that is the proof.
Programs that were put into a ledger some other way have none, and need other signs to be doubted.
"""

from contextlib import suppress
from typing import Any

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.chain.loader import DEPLOY, loader_calls_in
from fairwatch.chain.transaction import MalformedTransactionError
from fairwatch.engine.casino import Casino
from fairwatch.model.rounds import UNPLACED
from fairwatch.rpc import Rpc
from fairwatch.rpc.endpoint import ARCHIVE_UNREACHABLE, RpcError
from fairwatch.rpc.listing import Cursor
from fairwatch.rpc.program import read_header
from fairwatch.rpc.transactions import fetch_transaction

# A casino in play leaves no longer pauses than the first, and one that is idle at all the second.
_PAUSE_SLOTS, _LONG_PAUSE_SLOTS = 32, 1000
_HIGHEST_FIRST_COUNTER = 1


class ListEndedEarlyError(RpcError):
    def __init__(self, sign: str) -> None:
        super().__init__(f"the node's list ends early, as when its archive is away: {sign}")


async def check_end_of_list(
    rpc: Rpc, casino: Casino, address: str, first_slot: int, last_slot: int, cursor: Cursor | None
) -> None:
    """Raise RpcError unless nothing is missing from `first_slot` up to where the list ended."""
    end = min(last_slot, cursor.slot) if cursor else last_slot
    if end - first_slot <= _PAUSE_SLOTS:
        return
    events: list[Event] = []
    program = casino.programs.followed[address]
    for signature in cursor.oldest if cursor else ():
        transaction = await fetch_transaction(rpc, signature)
        with suppress(MalformedTransactionError):
            if any(
                call.tag == DEPLOY and program in call.accounts
                for call in loader_calls_in(transaction)
            ):
                return
            events += casino.reader.transaction(transaction).events
    deployed_slot = await _deployed_slot(rpc, program)
    if _begin_in_mid_play(casino, events) and not 0 <= end - deployed_slot <= _PAUSE_SLOTS:
        raise ListEndedEarlyError("its oldest transactions continue earlier play")
    # An account that is followed in the program's place can be much younger than the program.
    as_old = address == program
    if as_old and deployed_slot and end - max(first_slot, deployed_slot) > _LONG_PAUSE_SLOTS:
        raise ListEndedEarlyError(f"the program was there in slot {deployed_slot}")
    try:
        await rpc.call("getBlockTime", [max(first_slot, deployed_slot)], Any)
    except RpcError as error:
        if error.code == ARCHIVE_UNREACHABLE:
            raise ListEndedEarlyError("it says so of an earlier block") from None


async def _deployed_slot(rpc: Rpc, program: str) -> int:
    """0 for a program that is as old as its chain, and where the node will not say."""
    try:
        header = await read_header(rpc, program)
    except RpcError as error:
        if error.outage:
            raise
        return 0
    return header.deployed_slot if header else 0


def _begin_in_mid_play(casino: Casino, events: list[Event]) -> bool:
    begun: set[tuple[str, str]] = set()
    for event in events:
        with suppress(UndecodableError):
            if (bound := casino.bind(event)) is None or bound.key.counter == UNPLACED:
                continue
            if (bound.key.game, bound.key.player) not in begun:
                begun.add((bound.key.game, bound.key.player))
                opens = casino.games[bound.key.game].opens(bound)
                if not opens or (bound.key.player and bound.key.counter > _HIGHEST_FIRST_COUNTER):
                    return True
    return False
