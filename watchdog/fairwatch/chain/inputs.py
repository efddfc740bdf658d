"""What a game may ask of a transaction beside events: calls, lines of text, and balances.

Each input travels, is stored and is handed out as an event whose payload is JSON. Its position
tells it from a real event, so nothing that a program emits can pass for one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import msgspec
from msgspec import Struct

from fairwatch.chain.balances import FIRST_PAYMENT, Balances, balances_of
from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import FIRST_INPUT, Event, events_of
from fairwatch.chain.logs import Invocation, invocations
from fairwatch.chain.transaction import Transaction

# A position follows from the transaction alone, so that every configuration gives the same one.
# A log of 10,000 bytes holds fewer lines than this, and a transaction makes at most 64 calls.
_ITEMS, _CALLS = 2**12, 2**8
POSITIONS_OF_A_RUN = 64 * 2 * _ITEMS
"""Those of one program's inputs in one transaction."""
FIRST_ASIDE = FIRST_INPUT + 2**23
"""An input from here on names no round. Rounds find it by what it is `about`."""

Source = Literal["call", "line", "event"]
Need = Literal["call", "text", "events", "balances", "exposed", "beside"]


class Input(Struct, omit_defaults=True, kw_only=True):
    """One call, or one line or event of it. A part that was not asked for is None."""

    kind: str
    """The name under which it was asked for."""
    program: str
    line: str | None = None
    event: bytes | None = None
    data: bytes | None = None
    accounts: list[str] | None = None
    self_calls: list[bytes] | None = None
    text: list[str] | None = None
    events: list[bytes] | None = None
    """With `text`: what the program itself logged or emitted during the call."""
    balances: Balances | None = None
    """Of the whole transaction."""
    earlier: int = 0
    later: int = 0
    """With `balances`: how many other inputs of this kind share them, before and after this."""
    exposed: list[str] | None = None
    """Those of the call's accounts whose balance another instruction could have moved."""
    beside: list[bytes] | None = None
    """The first eight bytes of the transaction's other calls of the program, but for self-calls."""
    about: list[str] | None = None
    """For an aside: the accounts, or the transaction, by which a round may ask for it."""


Gather = Callable[[str, Sequence[str], Transaction | None, list[Event]], dict[int, Input] | None]
"""Takes the program, the log, the transaction and what was read of it. Gives its asides by number,
which for a call of the program is that call's, or None if this record cannot show them."""


@dataclass(frozen=True, slots=True)
class Request:
    source: Source
    prefix: bytes
    """Begins the call's data, the line in UTF-8, or the event."""
    needs: frozenset[Need] = frozenset()
    """`call` is the data, the accounts and the self-calls. The rest are as in `Input`."""
    program: str | None = None
    """Default: the casino's."""
    account: str | None = None
    """Only calls that are given this account count. Anyone can call another program."""
    may_be: Callable[[Sequence[str]], bool] | None = None
    """For a call: whether one that logged this text could be it. Saves fetching the others."""
    accepts: Callable[[Input], bool] | None = None
    """Where two kinds share a prefix, an input is of the first that accepts it."""
    companions: tuple[bytes, ...] = ()
    """Begin the events that are read through `Input.events`, and so need no IDL."""
    beside_events: bool = False
    """For a call that emits no event, in a game that can be judged from its events alone.

    A record that lacks it is then no blind spot.
    """
    despite_cut: bool = False
    """Give it even if the log is cut before it returns, with no text or events."""
    first_accounts: int | None = None
    """Keep only so many of the call's accounts."""

    @property
    def needs_instructions(self) -> bool:
        parts = self.needs & {"call", "balances", "exposed"}
        return self.source == "call" or bool(parts or self.account)


class Collected(Struct):
    payloads: dict[int, bytes] = {}
    """By position."""
    short: bool = False
    """The transaction may hold inputs that this record of it cannot give."""
    incomplete: bool = False
    """The same, of those that are `beside_events`."""


_decode = msgspec.json.Decoder(Input).decode


def read_input(payload: bytes) -> Input:
    try:
        return _decode(payload)
    except (ValueError, RecursionError):
        raise UndecodableError("it is no input that this fairwatch can read") from None


def call_of(event: Event) -> tuple[str, int]:
    """The same for all inputs of one call."""
    return event.signature, event.position // (2 * _ITEMS)


def call_number(event: Event) -> int:
    """Among its transaction's calls of the program: that of an input, or of an aside."""
    place = event.position % POSITIONS_OF_A_RUN
    return place if is_aside(event) else place // (2 * _ITEMS)


def is_aside(event: Event) -> bool:
    return (
        FIRST_ASIDE <= event.position < FIRST_PAYMENT
        and event.position % POSITIONS_OF_A_RUN < _ITEMS
    )


def handles_of(event: Event) -> list[str]:
    if not is_aside(event):
        return []
    given = read_input(event.payload)
    return [f"{given.kind} {each}" for each in given.about or ()]


class Collector:
    def __init__(self, program: str, requests: Mapping[str, Request]) -> None:
        self._program = program
        self._requests = requests
        self._programs = {request.program or program for request in requests.values()}
        self._essential = not all(request.beside_events for request in requests.values())
        self._entry = f"Program {program} invoke"

    def has_nothing_beside_event(self, logs: Sequence[str]) -> bool:
        """Given a whole log with an event in it. Most transactions are spared the rest by this."""
        return not self._essential and "\n".join(logs).count(self._entry) == 1

    def collect(
        self, logs: Sequence[str], whole_log: bool, transaction: Transaction | None
    ) -> Collected:
        """With no transaction, take what the log alone can give."""
        balances = cache(lambda: balances_of(transaction) if transaction else None)
        calls = [*transaction.calls()] if transaction else None
        # An instruction that is past the end of a cut log is known only from the whole record.
        meta = transaction.meta if transaction else None
        unseen = not whole_log and (meta is None or meta.inner_instructions is None)
        collected = Collected(short=unseen and self._essential, incomplete=unseen)
        found: dict[int, Input] = {}
        made_calls = invocations(logs, calls, self._programs)
        for call in made_calls:
            for kind, request in self._requests.items():
                if call.program == (request.program or self._program):
                    for item, made in _inputs(kind, request, call, balances):
                        if made is None:
                            collected.short |= not request.beside_events
                            collected.incomplete = True
                        else:
                            if "beside" in request.needs:
                                made.beside = _beside(call, made_calls)
                            found.setdefault(self._position(call, item), made)
        for position, made in found.items():
            if made.balances:
                others = [place for place, other in found.items() if other.kind == made.kind]
                made.earlier = others.index(position)
                made.later = len(others) - made.earlier - 1
            collected.payloads[position] = msgspec.json.encode(made)
        return collected

    def _position(self, call: Invocation, item: int) -> int:
        place = min(call.number, _CALLS - 1) + _CALLS * (call.program != self._program)
        return FIRST_INPUT + place * 2 * _ITEMS + item


def _beside(call: Invocation, calls: list[Invocation]) -> list[bytes]:
    own = [other for other in calls if other.program == call.program]
    nested = [data for other in own for data in other.self_calls]
    return [(e.data or b"")[:8] for e in own if e is not call and e.data not in nested]


def _inputs(
    kind: str, request: Request, call: Invocation, balances: Callable[[], Balances | None]
) -> Iterator[tuple[int, Input | None]]:
    """Yield each input's place in the call. None stands for any that the record cannot give."""
    frame, needs = call.frame, request.needs
    logged_whole = bool(frame and frame.returned)
    if call.data is not None and (
        (request.account and request.account not in call.accounts)
        or (request.source == "call" and not call.data.startswith(request.prefix))
    ):
        return
    if request.source != "call" and not logged_whole:
        yield 0, None
    for item, made in _items(kind, request, call):
        lacks_log = needs & {"text", "events"} and not logged_whole
        if lacks_log or (request.needs_instructions and call.data is None):
            yield item, None
            if call.data is None or not request.despite_cut:
                continue
        if request.source == "call" or "call" in needs:
            made.data, made.self_calls = call.data, call.self_calls
            made.accounts = call.accounts[: request.first_accounts]
        made.text = frame.text if frame and logged_whole and "text" in needs else None
        made.events = events_of(call) if logged_whole and "events" in needs else None
        made.balances = balances() if "balances" in needs else None
        made.exposed = call.exposed() if "exposed" in needs else None
        if request.accepts is None or request.accepts(made):
            yield item, made


def _items(kind: str, request: Request, call: Invocation) -> Iterator[tuple[int, Input]]:
    frame = call.frame
    if request.source == "call":
        only_log = frame if call.data is None and frame and frame.returned else None
        if only_log and only_log.events and request.beside_events:
            return
        if only_log is None or request.may_be is None or request.may_be(only_log.text):
            yield 0, Input(kind=kind, program=call.program)
    elif request.source == "line":
        for place, line in enumerate(frame.text[: _ITEMS - 1] if frame else (), 1):
            if line.encode(errors="replace").startswith(request.prefix):
                yield place, Input(kind=kind, program=call.program, line=line)
    else:
        for place, event in enumerate(events_of(call)[:_ITEMS], _ITEMS):
            if event.startswith(request.prefix):
                yield place, Input(kind=kind, program=call.program, event=event)
