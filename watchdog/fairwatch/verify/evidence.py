"""The evidence file: all that is needed to reach one round's verdict offline."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from fairwatch.casinos import installed_games
from fairwatch.chain.events import Event
from fairwatch.chain.idl import Idl, declared_types
from fairwatch.engine.binding import Layouts
from fairwatch.engine.casino import Casino
from fairwatch.engine.rules import Rules
from fairwatch.errors import FairwatchError
from fairwatch.model.game import EventNames, Game
from fairwatch.model.rounds import RecordedHash, Verdict
from fairwatch.model.setting_types import Address, SlotSetting
from fairwatch.saved_json import NotJsonError, parse_document

FORMAT = "fairwatch-evidence"
VERSION = 1
MAX_EVIDENCE_BYTES = 8 * 2**20
MAX_EVENTS = 2000

OUR_WORD = (
    "These hashes rest on our word: they are our own reading of the SlotHashes sysvar, "
    "of which no node keeps a history."
)
_EXACT_IN_JAVASCRIPT = 2**53


def _base64(text: str) -> str:
    try:
        b64decode(text, validate=True)
    except ValueError:
        raise ValueError("should be base64") from None
    return text


_Hash = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
_GameName = Annotated[str, Field(pattern="^[a-z_]{1,32}$")]
_RoundId = Annotated[str, Field(pattern="^[0-9A-Za-z:~]{1,100}$")]
_Signature = Annotated[str, Field(pattern="^[0-9A-Za-z]{1,88}$")]
_Position = Annotated[int, Field(ge=0, lt=2**31)]
Relevance = Literal["same_commitment", "neighbour", "confirms_rules"]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class EmittedEvent(_Part):
    signature: _Signature
    slot: SlotSetting
    index: _Position | None = Field(description="The transaction's place in its block, if known.")
    position: _Position = Field(description="The event's place in its transaction.")
    time: Annotated[int, Field(ge=0, le=2**37)] | None
    payload: Annotated[str, AfterValidator(_base64)] = Field(description="Base64, as emitted.")
    sha256: _Hash = Field(description="Of the payload. It tells an edited file from a cheat.")

    @classmethod
    def of(cls, event: Event) -> Self:
        return cls(
            signature=event.signature,
            slot=event.slot,
            index=event.index,
            position=event.position,
            time=event.time,
            payload=b64encode(event.payload).decode(),
            sha256=sha256(event.payload).hexdigest(),
        )

    def to_event(self) -> Event:
        payload = b64decode(self.payload)
        return Event(self.signature, self.slot, self.index, self.position, self.time, payload)

    def is_intact(self) -> bool:
        return sha256(b64decode(self.payload)).hexdigest() == self.sha256


class RelatedRound(_Part):
    game: _GameName
    round: _RoundId
    why: Relevance
    signature: _Signature = Field(description="Its first transaction.")
    commitment: _Hash | None
    events: list[EmittedEvent] = Field(description="Empty if they are no longer kept.")


class Layout(_Part):
    from_slot: SlotSetting
    idl: dict[str, Any]


class SlotHash(_Part):
    slot: SlotSetting
    parent_slot: SlotSetting
    parent_hash: _Hash = Field(description="What a transaction in `slot` saw.")


class Recorded(_Part):
    rests_on_our_word: Literal[True] = True
    note: str = OUR_WORD
    first_passed_slot: SlotSetting | None = Field(
        None, description="If the start was late: where it would usually have landed."
    )
    upgraded_slot: SlotSetting | None = Field(
        None, description="The code changed here, and no round since has confirmed the layouts."
    )
    pays_at_close: bool | None = Field(
        None, description="For an unpaid win: whether other wins were paid at once, or are claimed."
    )
    own_cut_slot: SlotSetting | None = Field(
        None, description="The player signed a transaction here whose log is cut."
    )
    slot_hashes: list[SlotHash] = Field([], max_length=1000)

    def records(self) -> list[RecordedHash]:
        return [
            RecordedHash(entry.slot, entry.parent_slot, bytes.fromhex(entry.parent_hash))
            for entry in self.slot_hashes
        ]


class Evidence(_Part):
    format: Literal["fairwatch-evidence"] = "fairwatch-evidence"
    version: Literal[1] = 1
    program: Address
    game: _GameName
    round: _RoundId
    verdict: Verdict | None = Field(None, description="Our claim. `verify` does not rely on it.")
    events: list[EmittedEvent] = Field(min_length=1)
    related: list[RelatedRound] = []
    asides: list[EmittedEvent] = Field(
        [], description="Oracles' instructions, and those of the casino that no rule reads."
    )
    recorded: Recorded = Recorded()
    terms: dict[str, Any]
    layouts: list[Layout] = Field(min_length=1, max_length=64)

    def all_events(self) -> list[EmittedEvent]:
        related = (event for related in self.related for event in related.events)
        return [*self.events, *related, *self.asides]

    def compile_layouts(self) -> Layouts:
        source = "The evidence's layout"
        return Layouts(
            {each.from_slot: Idl(each.idl, source, may_be_empty=True) for each in self.layouts}
        )

    def compile_rules(self) -> Rules:
        try:
            return Rules.model_validate(self.terms)
        except ValidationError as error:
            raise FairwatchError(
                f"The evidence's terms are not valid: {_first_fault(error)}. "
                f"Download it again, upgrade fairwatch, or install the game {self.game}."
            ) from None


def parse_evidence(text: bytes, source: str) -> Evidence:
    remedy = "Download it from /api/v1/rounds/GAME/ROUND/evidence."
    try:
        document = parse_document(text, source, MAX_EVIDENCE_BYTES)
    except NotJsonError as error:
        if FORMAT.encode() in text:
            raise FairwatchError(f"{error} {remedy}") from None
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FairwatchError(
            f"{source} is not an evidence file. {remedy} For transactions, use `fairwatch audit`."
        )
    if document.get("version") != VERSION:
        raise FairwatchError(f"{source} is not of version {VERSION}. Upgrade fairwatch.")
    try:
        evidence = Evidence.model_validate(document)
    except ValidationError as error:
        raise FairwatchError(f"{source} is damaged: {_first_fault(error)}. {remedy}") from None
    if len(evidence.all_events()) > MAX_EVENTS:
        raise FairwatchError(f"{source} is over the limit of {MAX_EVENTS:,} events.")
    if contradiction := _contradiction(evidence):
        raise FairwatchError(f"{source} is damaged: {contradiction}. {remedy}")
    return evidence


def _contradiction(evidence: Evidence) -> str | None:
    """Of two entries for one event, the engine would keep either."""
    lists = {"events": evidence.events, "asides": evidence.asides}
    lists |= {f"related.{n}.events": other.events for n, other in enumerate(evidence.related)}
    seen: dict[tuple[str, int], tuple[str, EmittedEvent]] = {}
    for name, events in lists.items():
        for number, emitted in enumerate(events):
            where = f"{name}.{number}"
            first, known = seen.setdefault((emitted.signature, emitted.position), (where, emitted))
            if (known.slot, known.payload) != (emitted.slot, emitted.payload):
                return f"{first} and {where} are one event of {emitted.signature}, but disagree"
    return None


def terms_of(casino: Casino, games: Iterable[str]) -> dict[str, Any]:
    """The part of the rules that these games are judged by."""
    names = sorted(_with_paying(casino, games) & installed_games().keys())
    terms: dict[str, Any] = {
        name: casino.games[name].rules.model_dump(mode="json") for name in names
    }
    if casino.rules.text_events:
        terms["text_events"] = True
    if casino.rules.description:
        terms["description"] = casino.rules.description
    if casino.rules.payments.keys() & names:
        terms |= casino.rules.model_dump(include={"payments"}, exclude_defaults=True)
    return {"only_games": names, **_exactly(terms)}


def layouts_of(casino: Casino, games: Iterable[str], slots: Iterable[int]) -> list[Layout]:
    """These games' events, and the types that they use, in each IDL in force in those slots."""
    games = _with_paying(casino, games)
    names = {name for game in games for name in _event_names(casino.games[game])}
    in_force = {id(casino.layouts.at(slot)) for slot in slots}
    return [
        Layout(from_slot=from_slot, idl=_excerpt(idl.document, names))
        for from_slot, idl in casino.layouts.idls.items()
        if id(idl) in in_force
    ]


def _with_paying(casino: Casino, games: Iterable[str]) -> set[str]:
    """One transaction can pay for several games, and a payment is judged with all of them."""
    named, paying = {*games}, {name for name, game in casino.games.items() if game.pays}
    return named | paying if named & paying else named


def _event_names(game: Game) -> Iterator[str]:
    for kind, spec in game.events.items():
        yield game.rules.events.get(kind, EventNames()).name or spec.name


def _excerpt(document: dict[str, Any], names: set[str]) -> dict[str, Any]:
    events = [event for event in document["events"] if event["name"] in names]
    unused = declared_types(document)
    # Any text that names a type is taken to refer to it. At worst that keeps one too many.
    types: list[Any] = []
    unread: list[Any] = [events]
    while unread:
        value = unread.pop()
        if isinstance(value, dict | list):
            unread += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str) and value in unused:
            types.append(unused.pop(value))
            unread.append(types[-1])
    return {"events": events, "types": sorted(types, key=lambda definition: definition["name"])}


def _exactly(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _exactly(item) for name, item in value.items()}
    if isinstance(value, list):
        return [*map(_exactly, value)]
    return str(value) if isinstance(value, int) and value > _EXACT_IN_JAVASCRIPT else value


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    reason = fault["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, fault['loc']))}: {reason[:1].lower()}{reason[1:]}"[:200]
