"""What the signals remember between rounds."""

from typing import Literal

from msgspec import Struct, field

from fairwatch.audit.cadence import Cadence
from fairwatch.audit.signals.e_process import EProcess
from fairwatch.audit.signals.order import Queue
from fairwatch.audit.signals.stakes import UsualStake
from fairwatch.audit.signals.terms import TermWatch
from fairwatch.chain.transaction import MAX_SLOT

PlayerKey = tuple[str, str]
"""The game and the player."""


class PlayerState(Struct, array_like=True, gc=False):
    """Stored by position, one row a player. Add a field only at the end, with a default."""

    number: int
    counter: int
    slot: int
    """With `counter`: the latest round that was taken. `MAX_SLOT` before the first."""
    lapses: float = 0
    """Recent games that were voided, abandoned or missed. Older ones fade."""
    habit: int = 0
    """The tiles touched in the previous game."""
    habit_slot: int = 0
    tests: dict[str, EProcess] = {}
    favourites: int = 0
    shortfall: float = 0
    """The evidence that this player's rounds have lately added to `return_shortfall`."""
    has_gaps: bool = False
    """Some of `lapses` are rounds that we missed, of which we know nothing."""
    restart_slot: int = 0
    """The latest slot in which the counter began again."""
    has_obscured: bool = False
    """A transaction of the player's own has counted as activity that could not be judged."""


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
    queue: Queue = field(default_factory=Queue)
    terms: dict[str, TermWatch] = {}
    usual_stake: UsualStake = field(default_factory=UsualStake)
    highest_payout: float = 0
    cap_reported: bool = False
    slot: int = MAX_SLOT
    counter: int = 0
    """With `slot`: as for a player, in a game whose rounds are everyone's."""
    first_slot: int = 0
    longest_round: int = 0
    unopened_slot: int = 0
    opened_since: int = 0
    """With `unopened_slot`: the last newcomer's close with no start that was counted."""
    restart_slot: int = 0
    doubted_slot: int = 0
    """When the latest round in doubt closed, unless a later one has had the plain layout."""
    went_back: bool = False
    """A round with the plain layout has been played since then."""
    capped_winners: list[str] = []
    """The first few players whom a cap left with under half their stake."""
    faces: list[float] = []
    """How often each of `Play.faces` has come up. Older rounds fade."""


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
