"""Extract the events that one program really emitted from a transaction."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.keys import PHANTOM_SIGNATURE, USUAL_SEEDS, account_of, event_authority
from fairwatch.chain.logs import TRUNCATED, Invocation, LogScan, data_of, scan_logs, was_flooded_by
from fairwatch.chain.transaction import Call, Notification, Transaction

EMIT_CPI_TAG = bytes.fromhex("e445a52e51cb9a1d")

CUT_SHORT = "The transaction's log is cut short or damaged, so later events may be missing."
NO_LOGS = "The node kept no log of the transaction."
SELF_CALLS_UNSEEN = "The program called itself, and the payloads of those calls are not on record."
OVERSIZED = "One of the transaction's events is too large for the bus."
INPUTS_UNSEEN = "A game needs the transaction's instructions, and this record of it lacks them."
FROM_CALLEE = "A program that ours called emitted one of the games' events."

Cause = Literal["program", "callee", "unknown"]

FIRST_INPUT = 2**30


class Event(Struct, array_like=True, frozen=True, gc=False):
    """One emitted payload. Its identity is its signature and position."""

    signature: str
    slot: int
    index: int | None
    """The transaction's position in its block, if the node said."""
    position: int
    """Logged events are numbered first, so that a log alone gives the same numbers."""
    time: int | None
    payload: bytes


class BlindSpot(Struct, frozen=True, gc=False):
    """A successful transaction that may hold events which we cannot see."""

    signature: str
    slot: int
    reason: str
    cause: Cause | None = None
    """Who made it unreadable. None if it is our own input that falls short."""
    players: tuple[str, ...] = ()
    """Those who signed it, by wallet and by account. Empty if we hold only its log."""
    events_seen: int | None = None
    """How many events this copy shows. A later one can only have come from a fuller copy."""


class Reading(Struct, array_like=True, gc=False):
    events: list[Event]
    blind_spot: BlindSpot | None = None
    beyond_logs: bool = False
    """The instructions were read too, and they can show more than a log."""
    failed: str | None = None
    """The signature of a transaction that failed, whatever a notification of it may say."""
    from_callees: Sequence[Event] = ()
    """Emitted by programs that ours called. They belong to no round."""
    incomplete: bool = False
    """A better record of the transaction could add inputs."""
    unlogged: int = 0
    """How many of the emitted events, which are the last, only the instructions show."""
    lone_record: Event | None = None
    """What it moved, if it has no event for that record to travel beside."""

    def for_engine(self) -> list[Event]:
        return [*self.events, self.lone_record] if self.lone_record else self.events


def read_transaction(transaction: Transaction, program: str) -> Reading:
    """Raise MalformedTransactionError if the parts that had to be read contradict each other."""
    meta = transaction.meta
    if meta and meta.err is not None:
        return Reading([], failed=transaction.signature)
    signature, slot = transaction.signature, transaction.slot
    if meta is None:
        return Reading([], BlindSpot(signature, slot, NO_LOGS, events_seen=0))
    # A program that ran leaves lines, so an empty log is as good as none.
    logs = meta.log_messages or None
    scan = LogScan((), False, 0) if logs is None else scan_logs(logs, program)
    payloads: Sequence[bytes] = scan.payloads
    index, time = transaction.transaction_index, transaction.block_time
    inner = meta.inner_instructions
    if scan.complete and not (scan.self_calls or scan.from_callees):
        called = [call for call in transaction.calls() if call.program == program] if inner else ()
        if not called or (len(called) == 1 and not called[0].inner):
            return Reading(place(payloads, signature, slot, index, time), None, bool(inner))
    reason = _hidden_from_logs(scan)
    if beyond_logs := bool(inner or (reason and inner is not None)):
        calls = [call for call in transaction.calls() if call.program == program]
        authentic, doubtful = _self_call_payloads(calls, program)
        payloads = [*payloads, *_not_among(authentic, payloads)]
        if scan.complete:
            unlisted = reason and sum(call.inner for call in calls) < scan.self_calls
            reason = SELF_CALLS_UNSEEN if unlisted or _not_among(doubtful, payloads) else None
        elif not calls and not payloads:
            # Anyone can mention the program in a noisy transaction. Nothing of ours ran in it.
            reason = None
    if reason and logs is None:
        reason = NO_LOGS
    spot = _blind_spot(signature, slot, reason, logs or (), program, len(payloads))
    return Reading(
        place(payloads, signature, slot, index, time),
        replace(spot, players=_signing(transaction, program)) if spot and spot.cause else spot,
        beyond_logs,
        from_callees=place(scan.from_callees, signature, slot, index, time),
        unlogged=len(payloads) - len(scan.payloads),
    )


def read_notification(notification: Notification, program: str) -> Reading:
    value, slot = notification.value, notification.context.slot
    if value.err is not None or value.signature == PHANTOM_SIGNATURE:
        return Reading([])
    if not value.logs:
        return Reading([], BlindSpot(value.signature, slot, NO_LOGS, events_seen=0))
    scan = scan_logs(value.logs, program)
    reason = _hidden_from_logs(scan)
    return Reading(
        place(scan.payloads, value.signature, slot, None, None),
        _blind_spot(value.signature, slot, reason, value.logs, program, len(scan.payloads)),
        from_callees=place(scan.from_callees, value.signature, slot, None, None),
    )


def place(
    payloads: Sequence[bytes], signature: str, slot: int, index: int | None, time: int | None
) -> list[Event]:
    if len(payloads) == 1:
        return [Event(signature, slot, index, 0, time, payloads[0])]
    return [
        Event(signature, slot, index, position, time, payload)
        for position, payload in enumerate(payloads)
    ]


def _blind_spot(
    signature: str, slot: int, reason: str | None, logs: Sequence[str], program: str, seen: int
) -> BlindSpot | None:
    if reason == CUT_SHORT and TRUNCATED in logs:
        cause: Cause = "program" if was_flooded_by(logs, program) else "unknown"
        return BlindSpot(signature, slot, CUT_SHORT, cause, events_seen=seen)
    return BlindSpot(signature, slot, reason, events_seen=seen) if reason else None


def _signing(transaction: Transaction, program: str) -> tuple[str, ...]:
    signers = transaction.signers()
    derived = {account_of(program, seed, each) for each in signers for seed in USUAL_SEEDS}
    return *signers, *(each for each in transaction.account_keys() if each in derived)


def _hidden_from_logs(scan: LogScan) -> str | None:
    if not scan.complete:
        return CUT_SHORT
    # A program that emits both ways logs one payload for each self-call.
    return SELF_CALLS_UNSEEN if scan.self_calls > len(scan.payloads) else None


def _self_call_payloads(calls: list[Call], program: str) -> tuple[list[bytes], list[bytes]]:
    """Return the `emit_cpi!` payloads that the program sent, and those of an unknown caller."""
    authentic: list[bytes] = []
    doubtful: list[bytes] = []
    for call in calls:
        if not call.inner or call.accounts[:1] != [event_authority(program)]:
            continue
        data = data_of(call)
        if data.startswith(EMIT_CPI_TAG) and call.caller in (program, None):
            (authentic if call.caller else doubtful).append(data[len(EMIT_CPI_TAG) :])
    return authentic, doubtful


def _not_among(candidates: list[bytes], known: Sequence[bytes]) -> list[bytes]:
    """Subtract as multisets: two identical trades stay two, however each was emitted."""
    if not candidates:
        return []
    unmatched = Counter(known)
    new = []
    for payload in candidates:
        if unmatched[payload]:
            unmatched[payload] -= 1
        else:
            new.append(payload)
    return new


def events_of(call: Invocation) -> list[bytes]:
    """One that was both logged and sent by self-call counts once."""
    logged = call.frame.events if call.frame else []
    tagged = (data for data in call.self_calls if data.startswith(EMIT_CPI_TAG))
    sent = (data.removeprefix(EMIT_CPI_TAG) for data in tagged)
    return [*logged, *(payload for payload in sent if payload not in logged)]
