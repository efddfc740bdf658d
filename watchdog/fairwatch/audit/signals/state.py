"""What the signals remember between rounds."""

from typing import Literal

from msgspec import Struct, field

from fairwatch.audit.cadence import Cadence
from fairwatch.audit.signals.e_process import EProcess

PlayerKey = tuple[str, str]
"""The game and the player."""


class PlayerState(Struct, array_like=True, gc=False):
    """Stored by position, one row a player. Add a field only at the end, with a default."""

    number: int
    counter: int
    slot: int
    """With `counter`: the latest round to start, of those that have ended."""
    lapses: float = 0
    """Recent games that were voided or have not ended. Older ones fade."""
    habit: int = 0
    """The tiles touched in the previous game."""
    habit_slot: int = 0
    tests: dict[str, EProcess] = {}
    favourites: int = 0


class Start(Struct, gc=False):
    """An ended round whose start is yet to be weighed."""

    round: str
    slot: int
    time: int | None
    end_slot: int
    result: int | None
    """An outcome of `bets`, or None if the round allows no bet."""
    habit: int
    sampled: bool
    lateness: int | None = None


class Signal(Struct):
    """One check of one game."""

    share: float
    overall: EProcess
    tiers: dict[str, EProcess] = {}
    rounds: int = 0


class GameState(Struct):
    signals: dict[str, Signal] = {}
    players: int = 0
    rounds: int = 0
    recent_voids: list[tuple[int, str]] = []
    """Each one's place in `rounds`, and its player."""
    cadence: Cadence = field(default_factory=Cadence)
    timing_anomalies: int = 0
    starts: list[Start] = []


class Watched(Struct):
    """A reported player or tier."""

    game: str
    check: str
    player: str
    tier: str
    last_slot: int


class TimelineState(Struct):
    version: Literal[1] = 1
    games: dict[str, GameState] = {}
    watched: dict[str, Watched] = {}
