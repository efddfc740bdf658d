"""Gather what bears on a round and is none of its moments: unread calls, and oracles' calls."""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import takewhile
from typing import NamedTuple

from fairwatch.casinos.described.description import Description
from fairwatch.chain.balances import NATIVE, SYSTEM
from fairwatch.chain.events import EMIT_CPI_TAG, FIRST_INPUT, Event, events_of
from fairwatch.chain.idl import snake_case
from fairwatch.chain.inputs import FIRST_ASIDE, Input, call_number, read_input
from fairwatch.chain.keys import to_base58
from fairwatch.chain.logs import Invocation, data_of, invocations
from fairwatch.chain.transaction import Call, Transaction

MAGICBLOCK = "Vrf1RNUjXmQGjmQrQLvJHs9SNkvDJEsRVFPkfSQUwGz"
ORAO = "VRFzZoJdhFWL8rkvu87LpKM3RbcVezpMEc6X5GVDr7y"
# On mainnet, and on devnet.
SWITCHBOARD = (
    "SBondMDrcV3K4kxZR1HNVT7osZxAHVHgYXL5Ze1oMUv",
    "Aio4gaXjXzJNVLtzwtNVmSqGKpANtXhybbkhtAC94ji2",
)
PROGRAMS = {"magicblock": (MAGICBLOCK,), "orao": (ORAO,), "switchboard": SWITCHBOARD}
PROVIDE = (4).to_bytes(8, "little")
COMMIT, REVEAL = bytes.fromhex("34aa98c9b385f28d"), bytes.fromhex("c5b5bb0a1e3a1449")
FULFILL, _FULFILL_V2 = bytes.fromhex("8f0234ceaea4f748"), bytes.fromhex("a4e3ed54706f93c4")
_FULFILLED = bytes.fromhex("83f5c8fc002e902d")
_ED25519 = "Ed25519SigVerify111111111111111111111111111"
_OF_OTHERS = 256


class Aside(NamedTuple):
    event: Event
    given: Input

    @classmethod
    def of(cls, event: Event) -> "Aside":
        return cls(event, read_input(event.payload))

    @property
    def data(self) -> bytes:
        return self.given.data or b""

    @property
    def name(self) -> str:
        """Of an unread call, as `ignored_instructions` would list it."""
        return self.given.line or self.data.hex()


def precedes(one: Event, other: Event) -> bool:
    """Whether it surely came in an earlier transaction."""
    if one.slot != other.slot or one.index is None or other.index is None:
        return one.slot < other.slot
    return one.index < other.index


def instruction_prefix(listed: str) -> bytes:
    """Of one that is listed by Anchor's name, or by its first bytes in hex."""
    if re.fullmatch("([0-9a-fA-F]{2})+", listed):
        return bytes.fromhex(listed)
    return sha256(f"global:{listed}".encode()).digest()[:8]


class Gatherer:
    def __init__(self, description: Description, *, callbacks: bool) -> None:
        """With `callbacks`, note who made each call that is a moment."""
        document, moments = description.document, description.moments.values()
        kinds = (f"{document.name} {each}" for each in ("unread", "oracle", "created", "opened"))
        self.unread, self.oracle, self.created, self.opened = kinds
        first = description.moments[description.opening]
        numbered = first.table.instruction and first.table.round not in (
            None,
            *first.table.accounts,
        )
        self.opening = (first.request.prefix,) if numbered else ()
        """Begins a call that numbers its round. The accounts that it makes are the round's own."""
        self._source = document.draw.source if document.draw else ""
        self._callbacks = callbacks
        self._ignored = document.ignored_instructions
        calls = [each.request.prefix for each in moments if each.table.instruction]
        self._known = (*calls, *map(instruction_prefix, self._ignored), EMIT_CPI_TAG)
        self._tag_length = min([8, *map(len, calls)])
        self._needs_logs = len(calls) < len(moments)

    def __call__(
        self, program: str, logs: Sequence[str], found: Transaction | None, events: list[Event]
    ) -> dict[int, Input] | None:
        events = [each for each in events if FIRST_INPUT <= each.position < FIRST_ASIDE]
        read = {*map(call_number, events)}
        calls = [*found.calls()] if found else None
        own = invocations(logs, calls, [program])
        unread = [each for each in own if each.number not in read and self._is_unread(each)]
        if calls is None or any(each.data is None for each in own):
            return None if unread or (read and self._callbacks) or self._source in PROGRAMS else {}
        places = [at for at, call in enumerate(calls) if call.program == program]
        made = {each.number: self._unread(each, calls[places[each.number] :]) for each in unread}
        for each in (
            e for e in own if e.number in read and (e.data or b"").startswith(self.opening)
        ):
            inner = (e for e in _within(calls[places[each.number] :]) if e.program == SYSTEM)
            if new := [e.accounts[1] for e in inner if _made_for(e) == program]:
                about = [events[0].signature]
                made[each.number] = Input(
                    kind=self.opened, program=program, accounts=new, about=about
                )
        for each in own if self._callbacks else ():
            if each.number in read and (caller := self._caller(each, calls[: places[each.number]])):
                caller.about = [events[0].signature]
                made[each.number] = caller
        if self._source in ("orao", "switchboard"):
            made |= {_OF_OTHERS + at: each for at, each in self._oracle_calls(logs, calls)}
        return made

    def _is_unread(self, call: Invocation) -> bool:
        frame = call.frame
        # A cut log may have held its moment, and is a blind spot of its own.
        if (frame and frame.caller == call.program) or (
            self._needs_logs and not (frame and frame.returned)
        ):
            return False
        if call.data is None:
            return _logged_name(call) not in self._ignored
        return not call.data.startswith(self._known)

    def _unread(self, call: Invocation, from_it: list[Call]) -> Input:
        data, name = call.data or b"", _logged_name(call)
        return Input(
            kind=self.unread,
            program=call.program,
            data=data[: self._tag_length],
            line=name if name and data.startswith(instruction_prefix(name)) else None,
            accounts=sorted({each.program for each in _within(from_it) if each.program in NATIVE}),
            about=[*dict.fromkeys(call.accounts)],
        )

    def _caller(self, call: Invocation, before: list[Call]) -> Input | None:
        """The oracle's answer that made this call. If one was claimed, whoever did instead."""
        if call.frame is None:
            return None
        caller = call.frame.caller or ""
        last = next((each for each in reversed(before) if each.program == caller), None)
        if caller == MAGICBLOCK and last:
            return Input(kind=self.oracle, program=caller, data=data_of(last))
        claimed = self._source == "magicblock" and caller != MAGICBLOCK
        return Input(kind=self.oracle, program=caller) if claimed else None

    def _oracle_calls(self, logs: Sequence[str], calls: list[Call]) -> Iterator[tuple[int, Input]]:
        programs = PROGRAMS[self._source]
        logged = iter(invocations(logs, calls, programs))
        outer = [call for call in calls if not call.inner]
        for at, call in enumerate(calls[:_OF_OTHERS]):
            if call.program not in (*programs, SYSTEM):
                continue
            data, accounts = data_of(call), call.accounts
            made = Input(kind=self.oracle, program=call.program, data=data, accounts=accounts)
            if call.program == SYSTEM:
                made.kind = self.created
                made.about = None if _made_for(call) in (*programs, SYSTEM) else accounts[1:2]
            elif call.program != ORAO:
                made.about = accounts[:1] if data.startswith((COMMIT, REVEAL)) else None
            elif (invocation := next(logged, None)) and data.startswith((FULFILL, _FULFILL_V2)):
                place = sum(not each.inner for each in calls[: at + 1]) - 2
                made.events = [e for e in events_of(invocation) if e.startswith(_FULFILLED)]
                made.beside = _signature_check(outer[place], place) if place >= 0 else []
                made.about = accounts[3:4]
            if made.about:
                yield at, made


def _within(from_it: list[Call]) -> Iterator[Call]:
    """The calls that the first of these made."""
    depth = from_it[0].depth or 1
    return takewhile(lambda each: each.inner and (each.depth or depth + 1) > depth, from_it[1:])


def _made_for(call: Call) -> str:
    """The owner that a call of the System program gives a new account, if it makes one."""
    data = data_of(call)
    creates = len(data) == 52 and data.startswith(bytes(4)) and call.accounts[1:]
    return to_base58(data[20:]) if creates else SYSTEM


def _signature_check(call: Call, place: int) -> list[bytes]:
    """The data of Ed25519's precompile, if its signature and its key lie in that data itself."""
    data = data_of(call) if call.program == _ED25519 else b""
    holders = {int.from_bytes(data[at : at + 2], "little") for at in (4, 8)}
    return [data] if len(data) >= 112 and holders <= {0xFFFF, place} else []


def _logged_name(call: Invocation) -> str | None:
    first = "".join(call.frame.text[:1]) if call.frame else ""
    named = re.fullmatch("Instruction: ([A-Za-z0-9]{1,40})", first)
    return snake_case(named[1]) if named else None
