"""What a game supplies. Nothing outside a game's folder knows it by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from inspect import getfile
from pathlib import Path
from typing import Any, Literal, Self, get_type_hints

from msgspec import Struct

from fairwatch.chain.events import Event
from fairwatch.chain.inputs import Gather, Input, Request
from fairwatch.chain.keys import address_of
from fairwatch.chain.transaction import Transaction
from fairwatch.model.rounds import Context, OwnRecord, Play, Round, RoundKey, Row
from fairwatch.model.setting_types import Section
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import Phrase, Value, exact_json

FieldType = Literal["bytes32", "integer", "flag", "tile", "text", "integers"]
Paint = Callable[[str, str], str]
"""Colours a text for the terminal, given a tone: `good` or `critical`."""
Carried = Mapping[str, frozenset[str]]
"""By kind of event that the IDL has, the names of the game's fields that it carries."""

GAME_NAME = "[a-z][a-z_]{0,31}"
NO_TILE = 255
"""What a `tile` field holds when the event's option is empty."""


class EventNames(Section):
    """How one of a game's events is spelt in the IDL, where that differs from our names."""

    name: str | None = None
    fields: dict[str, str] = {}
    absent: list[str] = []
    """Documented fields that the layout is known to lack. Their checks do not run."""


class GameRules(Section):
    events: dict[str, EventNames] = {}


@dataclass(frozen=True, slots=True)
class FieldSpec:
    name: str
    type: FieldType
    need: Literal["essential", "documented", "optional"] = "essential"
    """A documented field is required unless the configuration declares it absent."""
    aliases: tuple[str, ...] = ()


_TYPES: dict[Any, Any] = {bytes: "bytes32", int: "integer", str: "text", list[int]: "integers"}


def _field(name: str, hint: Any) -> FieldSpec:
    for plain, kind in _TYPES.items():
        if hint in (plain, plain | None):
            return FieldSpec(name, kind, "essential" if hint == plain else "optional")
    if not isinstance(spec := getattr(hint, "__metadata__", [None])[0], FieldSpec):
        raise TypeError(f"annotate the field {name} with a FieldSpec")
    return spec


@dataclass(frozen=True, slots=True)
class EventSpec:
    name: str
    build: Callable[..., Any]
    """Takes the fields' values in order, with None for one that the layout lacks."""
    fields: tuple[FieldSpec, ...]
    required: bool = True

    @classmethod
    def of(cls, name: str, data: type[Struct], *, required: bool = True) -> Self:
        """Each of `data`'s fields goes by its own name, unless annotated with a `FieldSpec`."""
        hints = get_type_hints(data, include_extras=True)
        return cls(name, data, tuple(_field(*each) for each in hints.items()), required)


@dataclass(frozen=True, slots=True)
class InputSpec:
    """Something that a game reads for itself, with no IDL."""

    name: str
    request: Request
    read: Callable[[Input], Struct | None]
    """Returns None to pass over this one. Raises ValueError if it is malformed."""
    required: bool = True


@dataclass(frozen=True, slots=True)
class Term:
    """A number that the casino declares for each round, and could choose to suit itself."""

    name: str
    kind: Callable[[int], Value]
    configured: int | None = None
    """If set, any other value is reported. Otherwise the first that is seen becomes the usual."""
    most: int | None = None
    """A first value above this is not accepted."""
    announced: tuple[tuple[int, int], ...] = ()
    """Values that the auditor has accepted and awaits, each with its first slot."""
    better: Literal["higher", "lower"] | None = None
    """Which way a change favours the player, if that is known."""


class Bound(Struct, gc=False):
    """An event with its fields read."""

    key: RoundKey
    kind: str
    data: Any
    event: Event
    layout: str = ""
    """Set if it is of a later version, or longer than its layout."""
    payer: str = ""
    """In a round whose key names no player: the one signer whom its transaction cost money."""


class Replay(Struct, frozen=True):
    """A settled round of tiles, as masks, to hold a witness's picks against."""

    board: int
    """The losing tiles by the seed, whatever the casino declared."""
    declared: int
    declared_safe: int
    due: int | None
    """What those picks would have paid."""


class Steps(ABC):
    """The odds of a game of successive steps, each of which loses with a known chance.

    An outcome is a number from 2 to under `OUTCOMES`, whose lowest bit is set for a loss. Choices
    are any number but 0, which stands for none. Both are stored, so their meaning never changes.
    """

    OUTCOMES = 2048
    wins: Sequence[int]
    """Every outcome that is no loss."""

    @abstractmethod
    def is_lost(self, record: OwnRecord) -> bool: ...

    @abstractmethod
    def outcome(self, record: OwnRecord) -> int | None:
        """None if no round could have gone so."""

    @abstractmethod
    def chances(self, outcome: int) -> list[tuple[float, bool]]:
        """Each step's chance of losing, and whether it did."""

    @abstractmethod
    def choices(self, record: OwnRecord) -> int:
        """What the player chose, and may well choose again."""

    @abstractmethod
    def narrowed(self, favourites: int, choices: int) -> int:
        """Close in on what a player always chooses, given one more round's choices."""

    @abstractmethod
    def replayed(self, record: OwnRecord, choices: int) -> int:
        """The outcome that other choices would have had in this round, taken as one step."""

    @abstractmethod
    def replayed_chance(self, outcome: int) -> float:
        """The chance of losing, for an outcome of `replayed`."""

    @abstractmethod
    def to_json(self, record: OwnRecord) -> dict[str, Any]:
        """The game's own fields of the API's `play`."""

    @abstractmethod
    def in_words(self, record: OwnRecord) -> str:
        """How it ended, in English."""


class Game(ABC):
    name: str
    events: Mapping[str, EventSpec] = {}
    """By kind, which is also the event's name in the configuration."""
    inputs: Mapping[str, InputSpec] = {}
    """By kind. A round's list of events holds these too."""
    rules_type: type[GameRules] = GameRules
    """The game's section of the configuration."""
    reach = 0
    """How many rounds on either side `note` needs to see."""
    detour = 0
    """How many more, for the rounds between that `place` can make of inputs alone."""
    terms: Sequence[Term] = ()
    """Those that `judge` writes to `Round.terms`, in that order."""

    # Private: for the built-in and described games, and free to change in any release.
    pays: Mapping[str, str] = {}
    """By kind: the field of its data that declares money paid to the round's player."""
    stakes: Mapping[str, str] = {}
    """By kind: the field that declares a stake taken in the same transaction."""
    ignored_events: Sequence[str] = ()
    """Harmless, whatever the configuration's list says."""
    reads_balances = True
    """Its rounds declare what one player staked and got, so balances can be held against them."""
    takes_witnesses = False
    """Its picks are the casino's word, and it can `replay` others."""
    has_pot = False
    """Bets on its shared rounds are calls with no event, from a round's opening to its start."""
    shares_commitments = False
    """Many rounds honestly have one seed, which the round that is their `source` reveals."""
    carried: tuple[str, ...] = ()
    """The kinds that are sources: other rounds read them. One that is `UNPLACED` is in no round."""
    carried_into: tuple[str, ...] = ()
    """The kinds whose round a source names, by `possible_keys`."""
    rules_need_confirming = False
    """Its rounds have `scores`, and their context says which rules are `confirmed`."""
    need_whole_rounds: frozenset[str] = frozenset()
    """Those rules that an event which we missed could make fail."""
    needs_slots = True
    """A result can rest on a transaction's slot, so a saved one that lacks it is refused."""
    main_token: str | None = None
    """The mint of rounds that name none. Running totals and signals keep to it, or else to SOL."""
    steps: Steps | None = None
    """Reads `Play.steps`."""
    gather: Gather | None = None

    def __init__(self, rules: GameRules) -> None:
        self.rules = rules

    def identify(self, data: Any) -> RoundKey:
        return RoundKey(self.name, address_of(data.user), data.nonce)

    @abstractmethod
    def split(self, events: list[Bound]) -> list[list[Bound]]:
        """Divide one key's events, given in chain order, into rounds.

        Each round's list begins with the event that dates the round.
        """

    @abstractmethod
    def judge(self, round_: Round, events: list[Bound], context: Context, sheet: Sheet) -> None:
        """Run the round's own checks on the sheet, and fill in what `round_` has room for."""

    def place(self, events: list[Bound], previous: int | None) -> list[tuple[Bound, int | None]]:
        """Give each input that `identify` left `UNPLACED` a round's counter, or None to wait.

        `events` is a stretch of one player's history, in chain order: those inputs, and the first
        event that names each round, which must also close it. `previous` is the counter before
        them, if known. An answer may rest only on what lies between the closes on either side.
        A round of such inputs alone must be `unnumbered`.
        """
        return []

    def alias(self, player: str, program: str) -> str | None:
        """The account by which some of those inputs name the player."""
        return None

    def outline(self, round_: Round, events: list[Bound]) -> bool:
        """For speed, where nearly every round needs a `note` and so would be judged twice.

        Fill in the round's commitment and link as `judge` will, and return True.
        """
        return False

    def what_if(self, events: list[Bound], slot_hash: bytes) -> Play | None:
        """The result had the round captured another slot hash; None until its seed is revealed."""
        return None

    def multiplier_at(self, draw: float, slot: int) -> int | None:
        """In basis points, for a game in which `Play.draw` alone decides the multiplier."""
        return None

    def unseen(self, carried: Carried) -> Iterable[Phrase]:
        """The cheats that these fields and the game's rules leave unseen, one sentence each."""
        return ()

    def text_picture(self, play: Play, paint: Paint) -> Iterable[str]:
        """The result as lines of ASCII, which every terminal and log can show."""
        return ()

    def note(
        self, round_: Round, before: Sequence[Round], after: Sequence[Round], confirmed: bool
    ) -> Row | None:
        """Conclude what the neighbours, nearest first, mean for a round that has a `link`.

        `confirmed` says that some round of this game `confirms_rules`.
        """
        return None

    def could_be_explained(self, check: str, round_: Round, after: Sequence[Round]) -> bool:
        """Whether rounds yet to close could show this mismatch to be a change of the rules."""
        return False

    # The rest are private too.

    claims: Sequence[str] = ()
    """The kinds by which a player collects a win."""
    oracles: Sequence[str] = ()
    """Programs that take a player's money only by transfers that the transaction lists."""

    def fact(self, name: str, events: list[Bound], context: Context) -> object:
        """The `payout`, `refund` or `payee` that these alone of a round's events declare."""
        return None

    def possible_keys(self, bound: Bound, sources: list[Bound]) -> set[RoundKey | None]:
        """Of an input, given the sources around it. With None alone, it waits for one."""
        return {None}

    @classmethod
    def folder(cls) -> Path:
        """Holds whichever the game has of texts/, picture.html, picture.css and judge.js."""
        return Path(getfile(cls)).parent

    @property
    def opening(self) -> str:
        """The kind with which a round begins."""
        return next(iter(self.events or self.inputs))

    def opens(self, bound: Bound) -> bool:
        """Whether a round that this event dates is known from its beginning."""
        return bound.kind == self.opening

    @property
    def scripts(self) -> str:
        """The folder from which the site serves its judge.js."""
        return self.name

    @property
    def has_voids(self) -> bool:
        return "cancel" in self.events

    def event_name(self, kind: str) -> str:
        """As the IDL spells it."""
        return self.rules.events.get(kind, EventNames()).name or self.events[kind].name

    def key_of(self, kind: str, data: Any, event: Event) -> RoundKey:
        """For an input whose key rests on more than its data."""
        return self.identify(data)

    def fields_of(self, data: Any) -> dict[str, Any]:
        """An input's data, for JSON and people."""
        return {**exact_json(data)}

    def for_browser(self, events: list[Bound], context: Context) -> Any:
        """What judge.js is given as `own`."""
        return None

    def is_essential(self, kind: str) -> bool:
        """Whether every auditor reads this input, so that a round's fingerprint may rest on it."""
        return kind in self.inputs and self.inputs[kind].required

    def escrow(self, events: list[Bound], program: str) -> tuple[str, int] | None:
        """The account that holds the player's money at the close, and the fees that it pays."""
        return None

    def pot_multiplier(self, bound: Bound) -> float | None:
        """Given the close of a round with a pot: the most that a bet can be multiplied by."""
        return None

    def replay(self, round_: Round, events: list[Bound], picks: int) -> Replay | None:
        """None unless the round shows both its seed and the declared picks."""
        return None

    def accuses_of_reuse(self, context: Context) -> bool:
        return True

    def published_terms(self) -> dict[str, Any] | None:
        """What `verify` shows in place of its settings."""
        return None

    def betting_window(self, bound: Bound) -> range | None:
        """Given the close of a round that is everyone's: the slots that held only its stakes."""
        return None

    def herald(self, close: Bound | None) -> str | None:
        """With betting windows: an account that closes name, or this one did, and stakes do not."""
        return None

    def staked_on(self, transaction: Transaction, program: str) -> tuple[RoundKey, str] | None:
        """The round in which this is a stake, and an account that its close is first to use."""
        return None
