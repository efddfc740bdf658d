"""What the engine asks of whatever keeps the rounds: a dictionary, or a database.

Every question is about a whole batch, so a batch of any size costs a few queries.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

from msgspec import Struct

from fairwatch.audit.findings import Finding
from fairwatch.audit.model import Context, RecordedHash, Round, RoundKey
from fairwatch.chain.events import Event

RoundRef = tuple[str, str]
"""A round's game and id."""

EARLIEST_SHARERS = 4


class Summary(Struct, gc=False):
    """A round without its events."""

    round: Round
    context: Context


class StoredRound(Summary, gc=False):
    events: list[Event]
    generations: int
    """On the first round under a key: how many there are."""

    @property
    def pruned(self) -> bool:
        return not self.events


class Stretch(NamedTuple):
    """Part of a series, which is one player's rounds of one game."""

    game: str
    player: str
    first_slot: int
    last_slot: int
    margin: int
    """At least this many more rounds are wanted on each side."""


class Changes(Struct):
    rounds: list[tuple[StoredRound | None, StoredRound | None]] = []
    """Each as it was and as it is now; None where it did not or does not exist."""
    findings: list[Finding] = []
    withdrawn: list[str] = []
    """The ids of findings that do not hold, whether or not they were ever raised."""
    loose_events: list[Event] = []
    """They belong to no round under today's IDL."""
    unaudited: list[tuple[int, str]] = []
    """The slot and signature of each transaction that the program kept us from judging."""
    waiting: list[tuple[RoundKey, Event]] = []
    """Inputs that name no round, and for which there is none yet."""
    placed: list[Event] = []
    """Those that waited, and are now kept with a round."""
    owners: dict[tuple[str, str], str] = {}
    """By game and alias: the player."""
    with_inputs: set[str] = set()
    """The games that have now had an input which names no round."""


class Storage(Protocol):
    def lock(self, keys: Iterable[RoundKey]) -> None:
        """Keep other writers from these players' rounds until the changes are saved."""

    def get(self, refs: Iterable[RoundRef]) -> Mapping[RoundRef, StoredRound]: ...

    def series(self, stretches: Collection[Stretch]) -> Iterable[Summary]:
        """In any order, and perhaps with repeats."""

    def sharers(self, commitments: Collection[bytes], *, every: bool = False) -> Iterable[Summary]:
        """The rounds with each commitment: `every` one, or at least the `EARLIEST_SHARERS`."""

    def recorded_at(self, slots: Collection[int]) -> Mapping[int, RecordedHash]: ...

    def confirmations(self, game: str) -> set[str]:
        """All that the game's rounds confirm; see `tallies.confirmations`."""

    def has_doubted(self, game: str) -> bool: ...

    def upgrade_slots(self) -> Iterable[int]:
        """Those in which the program's code is known to have changed."""

    def verified_between(self, game: str, first: int, last: int, limit: int) -> list[Round]:
        """The earliest that began in these slots."""

    def settled_slot(self) -> int:
        """Counters have been checked for skips up to here."""

    def begun_between(self, first: int, last: int) -> list[Round]: ...

    def unclosed_between(self, first: int, last: int) -> list[Round]:
        """The open rounds whose time-out passed in these slots."""

    def sharing_between(self, first: int, last: int) -> list[Round]:
        """The rounds that began in these slots, and whose commitment another has too."""

    def skipping_between(self, first: int, last: int) -> list[Round]:
        """The rounds that began in these slots, with a counter over 1 above the previous one."""

    def has_finding(self, game: str, check: str) -> bool: ...

    def finding(self, finding_id: str) -> Finding | None: ...

    def findings_of(self, refs: Collection[RoundRef]) -> Iterable[Finding]: ...

    def findings_in(self, game: str) -> Iterable[Finding]: ...

    def blind_spots(self, from_slot: int) -> Iterable[Finding]:
        """At least the open `info` findings, and doubts of a layout, that reach this slot."""

    def has_inputs(self, game: str) -> bool:
        """Whether there ever was one that names no round."""

    def waiting(self, series: Collection[tuple[str, str]], from_slot: int) -> Iterable[Event]:
        """At least those from this slot on, of each game and player or alias."""

    def waiting_between(self, first: int, last: int) -> Iterable[Event]:
        """Those in these slots that another writer's round could have passed unseen."""

    def owners(self, aliases: Collection[tuple[str, str]]) -> Mapping[tuple[str, str], str]: ...

    def save(self, changes: Changes) -> None: ...
