"""What a game supplies. The pipeline and the store know no game by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from msgspec import Struct

from fairwatch.audit.model import Context, Play, Round, RoundKey
from fairwatch.audit.sheet import Sheet
from fairwatch.chain.events import Event
from fairwatch.setting_types import Section

FieldType = Literal["bytes32", "integer", "flag", "tile", "text", "integers"]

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


@dataclass(frozen=True, slots=True)
class EventSpec:
    name: str
    build: Callable[..., Any]
    """Takes the fields' values in order, with None for one that the layout lacks."""
    fields: tuple[FieldSpec, ...]
    required: bool = True


class Bound(Struct, gc=False):
    """An event with its fields read."""

    key: RoundKey
    kind: str
    data: Any
    event: Event


class Game(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def rules(self) -> GameRules: ...

    @property
    def events(self) -> Mapping[str, EventSpec]:
        """By kind, which is also the event's name in the configuration."""

    @property
    def reach(self) -> int:
        """How many rounds on either side `note` needs to see."""

    def identify(self, data: Any) -> RoundKey: ...

    def split(self, events: list[Bound]) -> list[list[Bound]]:
        """Divide one key's events, given in chain order, into rounds.

        Each round's list begins with the event that dates the round.
        """

    def judge(self, round_: Round, events: list[Bound], context: Context, sheet: Sheet) -> None:
        """Run the round's own checks on the sheet, and fill in what `round_` has room for."""

    def what_if(self, events: list[Bound], slot_hash: bytes) -> Play | None:
        """The result had the round captured another slot hash; None until its seed is revealed."""

    def note(
        self, round_: Round, before: Sequence[Round], after: Sequence[Round], confirmed: bool
    ) -> list[Any] | None:
        """Conclude what the neighbours, nearest first, mean for a round that has a `link`.

        `confirmed` says that some round of this game `confirms_rules`.
        """
