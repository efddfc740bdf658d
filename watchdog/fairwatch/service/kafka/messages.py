"""The topic's messages, as docs/interfaces.md describes them."""

from functools import partial
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import astuple

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import FIRST_INPUT, OVERSIZED, BlindSpot, Cause, Event
from fairwatch.chain.transaction import BlockPosition, Signature, Slot, UnixTime
from fairwatch.engine.casino import Casino
from fairwatch.ledger.payments import is_payment
from fairwatch.model.rounds import UNPLACED, RoundKey

VERSION: Final = 1
INPUT_VERSION: Final = 2
"""Release 0.1.0 would take an input for an event of the program, so it must not read one."""
# Under the mebibyte that a broker takes by default.
MAX_MESSAGE_BYTES = 900_000

_NULL = Raw(b"null")
_Sentence = Annotated[str, Meta(pattern=r"\A[ -~]{0,500}\Z")]


class UnreadableError(Exception):
    """The message is our own text, with none of the record's."""


class _Message(Struct, tag_field="type", gc=False):
    version: Literal[1]
    program: str
    cluster: str | None


class EventMessage(_Message, tag="event"):
    signature: Signature
    slot: Slot
    index: BlockPosition | None
    position: Annotated[int, Meta(ge=0, lt=2**31)]
    time: UnixTime | None
    payload: bytes
    decoded: Raw = _NULL
    """For other consumers. A verifier decodes the payload itself."""

    def event(self) -> Event:
        return Event(self.signature, self.slot, self.index, self.position, self.time, self.payload)


class InputMessage(EventMessage, tag="input"):
    version: Literal[2]  # type: ignore[assignment]


class BlindSpotMessage(_Message, tag="blind_spot"):
    signature: Signature
    slot: Slot
    reason: _Sentence
    cause: Cause | None = None
    players: tuple[Annotated[str, Meta(pattern=r"\A[0-9A-Za-z]{1,44}\Z")], ...] = ()
    events_seen: Annotated[int, Meta(ge=0, lt=2**31)] | None = None

    def spot(self) -> BlindSpot:
        return BlindSpot(*(getattr(self, name) for name in BlindSpot.__struct_fields__))


class MarkMessage(_Message, tag="mark"):
    slot: Slot
    partitions: int
    epoch: str


Message = EventMessage | InputMessage | BlindSpotMessage | MarkMessage

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Message).decode


class _Versioned(Struct):
    version: Annotated[int, Meta(ge=1, le=10**6)]
    type: Any = None


def read_message(value: bytes | None) -> Message:
    try:
        message: Message = _decode(value or b"")
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise UnreadableError(_fault_of(value or b"")) from None
    return message


def _fault_of(value: bytes) -> str:
    try:
        heading = msgspec.json.decode(value, type=_Versioned)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return "it is not a JSON object with a version"
    if heading.version > (INPUT_VERSION if heading.type == "input" else VERSION):
        return f"it is of version {heading.version}, which needs a later fairwatch"
    return "a field is missing or out of range"


class Writer:
    """Events and blind spots come with what they are keyed by."""

    def __init__(self, casino: Casino, cluster: str | None) -> None:
        self._casino = casino
        self._heading: tuple[Literal[1], str, str | None] = VERSION, casino.program, cluster

    def event(self, event: Event) -> tuple[RoundKey, bytes]:
        key, decoded = self._decoded(event)
        place = event.signature, event.slot, event.index, event.position, event.time
        fields = *self._heading[1:], *place, event.payload
        message = (
            partial(EventMessage, VERSION, *fields)
            if event.position < FIRST_INPUT
            else partial(InputMessage, INPUT_VERSION, *fields)
        )
        value = _encode(message(Raw(_encode(decoded))))
        if len(value) > MAX_MESSAGE_BYTES:
            value = _encode(message())
        if len(value) > MAX_MESSAGE_BYTES:
            return self.blind_spot(BlindSpot(event.signature, event.slot, OVERSIZED))
        return key or _by_signature(event.signature), value

    def blind_spot(self, spot: BlindSpot) -> tuple[RoundKey, bytes]:
        message = BlindSpotMessage(*self._heading, *astuple(spot))
        return _by_signature(spot.signature), _encode(message)

    def mark(self, slot: int, partitions: int, epoch: str) -> bytes:
        return _encode(MarkMessage(*self._heading, slot, partitions, epoch))

    def _decoded(self, event: Event) -> tuple[RoundKey | None, dict[str, Any] | None]:
        try:
            bound = self._casino.bind(event)
            if is_payment(event):
                return (bound.key if bound else None), None
            name, data = self._casino.describe(event)
        except UndecodableError:
            return None, None
        key = bound.key if bound else None
        game = key.game if key else None
        round_id = key.round_id() if key and key.counter != UNPLACED else None
        return key, {"name": name, "game": game, "round": round_id, "data": data}


def _by_signature(signature: str) -> RoundKey:
    """What belongs to no round is spread by signature, so that its repeats meet one verifier."""
    return RoundKey("", signature, 0)
