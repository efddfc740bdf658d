"""Hold an evidence file's events against the chain."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Literal

from msgspec import Struct

from fairwatch.audit.casino import Casino
from fairwatch.audit.model import RoundKey
from fairwatch.audit.payments.check import is_payment
from fairwatch.audit.rederivation import key_of
from fairwatch.chain.events import Event, Reading
from fairwatch.chain.fetch import fetch_reading
from fairwatch.chain.inputs import FIRST_INPUT
from fairwatch.chain.listing import Listed
from fairwatch.chain.rpc import Rpc, RpcError, persist


class Confirmation(Struct, frozen=True):
    signature: str
    status: Literal["confirmed", "differs", "unavailable"]
    detail: str | None = None


async def confirm_events(rpc: Rpc, casino: Casino, events: Iterable[Event]) -> list[Confirmation]:
    """One request and one answer for each transaction."""
    claims = defaultdict(list)
    for event in events:
        claims[event.signature].append(event)
    return await asyncio.gather(*(_confirm(rpc, casino, each) for each in claims.values()))


async def _confirm(rpc: Rpc, casino: Casino, claimed: list[Event]) -> Confirmation:
    signature = claimed[0].signature
    try:
        listed = Listed(signature, claimed[0].slot)
        reading = await persist(partial(fetch_reading, rpc, casino.reader, listed))
    except RpcError as error:
        return Confirmation(signature, "unavailable", f"{error}.")
    payloads = {event.payload for event in reading.events}
    if reading.blind_spot and any(each.payload not in payloads for each in claimed):
        return Confirmation(signature, "unavailable", reading.blind_spot.reason)
    if any(map(is_payment, claimed)) and not any(map(is_payment, reading.events)):
        difference = _difference(casino, [e for e in claimed if not is_payment(e)], reading)
        status: Literal["differs", "unavailable"] = "differs" if difference else "unavailable"
        return Confirmation(signature, status, difference or "The node gave no balances.")
    difference = _difference(casino, claimed, reading)
    return Confirmation(signature, "differs" if difference else "confirmed", difference)


def _difference(casino: Casino, claimed: list[Event], reading: Reading) -> str | None:
    actual = {event.position: event for event in reading.events}
    for event in claimed:
        real = actual.get(event.position)
        if real is None:
            return "The program emitted no such event in it."
        if real.payload != event.payload:
            return "The program emitted another payload."
        if real.slot != event.slot:
            return f"It is in slot {real.slot}, not {event.slot}."
        if None not in (real.index, event.index) and real.index != event.index:
            return f"It is number {real.index} in its block, not {event.index}."
    keys: set[RoundKey | None] = {key_of(casino, each) for each in claimed} - {None}
    # Inputs may be missing for good reason: the file is older, or they were never fetched.
    left_out = {e for e in actual if e < FIRST_INPUT} - {each.position for each in claimed}
    if any(key_of(casino, actual[position]) in keys for position in left_out):
        return "It holds an event of the round that the file leaves out."
    return None
