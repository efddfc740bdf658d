"""Which programs emitted events in a transaction, going by its call stack."""

import re

from fairwatch.chain.events import CUT_SHORT, NO_LOGS, Reading
from fairwatch.chain.keys import is_address
from fairwatch.chain.reader import Reader
from fairwatch.chain.transaction import Transaction

_INVOCATION = re.compile(r"Program (\w+) invoke \[\d+\]")
_SHORTEST_EVENT_BYTES = 40


def could_be_event(payload: bytes) -> bool:
    """Before there is an IDL. A short word can be base64 by chance."""
    return len(payload) > _SHORTEST_EVENT_BYTES


def readings_by_program(
    transaction: Transaction, *, text_events: bool = False
) -> dict[str, Reading]:
    """For each program that ran. Raise MalformedTransactionError."""
    logs = transaction.meta and transaction.meta.log_messages
    logged = (found[1] for line in logs or () if (found := _INVOCATION.fullmatch(line)))
    programs = dict.fromkeys([*logged, *(call.program for call in transaction.calls())])
    return {
        each: Reader(each, could_be_event, text_events=text_events).transaction(transaction)
        for each in programs
        if is_address(each)
    }


def why_no_casino(readings: dict[str, Reading]) -> str:
    reasons = {each.blind_spot.reason for each in readings.values() if each.blind_spot}
    if NO_LOGS in reasons:
        return "The node kept no log of that transaction. Use a node that keeps logs."
    if CUT_SHORT in reasons:
        return (
            "That transaction's log was cut short, and what is left has no event of a casino that "
            "fairwatch knows. Give the signature of another game."
        )
    emitters = ", ".join(program for program, reading in readings.items() if reading.events)
    seen = f"the events of {emitters} are of no game that fairwatch knows"
    return (
        f"That transaction is not a casino's: {seen if emitters else 'no program emitted an event'}"
        ". Give the signature of a bet or of its settlement, not of a deposit or a transfer."
    )
