"""What the signals remember between rounds, and what they ask of whoever keeps the rounds.

The usual delay is learnt from earlier rounds alone, so tests may rest on it.
"""

from collections.abc import Collection, Container, Iterable, Mapping
from typing import Literal, TypeVar

from msgspec import Struct, field

from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.model.findings import Finding
from fairwatch.model.game import Bound, Game
from fairwatch.model.rounds import Play, RecordedHash, Round
from fairwatch.signals.e_process import EProcess
from fairwatch.signals.order import Queue
from fairwatch.signals.stakes import UNWEIGHED, Stakes
from fairwatch.signals.terms import TermWatch

Number = TypeVar("Number", int, float)

WINDOW = 32
MIN_HISTORY = 8
# Congestion holds an honest start back by a few slots.
MIN_OUTLIER_SLOTS = 4
OUTLIER_SPREADS = 6
# This many outliers in a row, all alike, are a new cadence.
NEW_CADENCE_RUN = 4
# Block times are too coarse to show a smaller change in the length of a slot.
_SHORTER_SLOTS = 0.85

_MOST_TOKENS = 64
# A stake is trifling if it takes more than this many to make the usual one.
_TRIFLING = 500

PlayerKey = tuple[str, str]
"""The game and the player."""

KEPT_SLOTS = 16
"""Of the slots that a start passed over, the latest so many are worked out."""


class Cadence(Struct):
    delays: list[int] = []
    slot_seconds: list[float] = []
    run: int = 0
    """How many of the latest delays are outliers that resemble each other."""

    def lateness(self, delay: int) -> int:
        """Slots beyond the lower quartile, which stays put even if most starts are held back."""
        if len(self.delays) < NEW_CADENCE_RUN:
            return 0
        usual = sorted(self.delays)[len(self.delays) // 4]
        return delay - usual if delay > usual else 0

    def learn(self, delay: int, slot_seconds: float | None = None) -> bool:
        """Return whether it is an anomaly: far later than usual, and not for shorter slots."""
        anomaly = False
        if not self._is_outlier(delay):
            self.run = 0
        elif self.run and abs(delay - self.delays[-1]) <= MIN_OUTLIER_SLOTS:
            self.run += 1
        else:
            self.run = 1
            anomaly = self._is_outlier(delay * self._shrinkage(slot_seconds))
        self.delays.append(delay)
        if slot_seconds is not None:
            self.slot_seconds.append(slot_seconds)
        kept = NEW_CADENCE_RUN if self.run >= NEW_CADENCE_RUN else WINDOW
        del self.delays[:-kept], self.slot_seconds[:-kept]
        return anomaly

    def _is_outlier(self, delay: float) -> bool:
        if len(self.delays) < MIN_HISTORY or delay - min(self.delays) <= MIN_OUTLIER_SLOTS:
            return False
        usual = _median(self.delays)
        spread = _median([abs(each - usual) for each in self.delays])
        return delay - usual > max(MIN_OUTLIER_SLOTS, OUTLIER_SPREADS * spread)

    def _shrinkage(self, slot_seconds: float | None) -> float:
        if slot_seconds is None or not self.slot_seconds:
            return 1
        ratio = slot_seconds / _median(self.slot_seconds)
        return ratio if ratio < _SHORTER_SLOTS else 1


def _median(values: list[Number]) -> Number:
    return sorted(values)[len(values) // 2]


class PlayerState(Struct, array_like=True, gc=False):
    """Stored by position, one row a player. Add a field only at the end, with a default."""

    number: int
    counter: int
    slot: int
    """With `counter`: the latest round that was taken. `MAX_SLOT` before the first."""
    unused_1: float = 0
    habit: int = 0
    """What the player chose in the previous game."""
    habit_slot: int = 0
    tests: dict[str, EProcess] = {}
    favourites: int = 0
    unused_2: float = 0
    unused_3: bool = False
    restart_slot: int = 0
    """The latest slot in which the counter began again."""
    unused_4: bool = False


class Start(Struct, gc=False):
    """An ended round whose start is yet to be weighed."""

    round: str
    slot: int
    time: int | None
    end_slot: int
    result: int | None
    """An outcome of `likelihoods`, or None if the round has none to test."""
    habit: int
    sampled: bool
    lateness: int | None = None
    band: int = UNWEIGHED


class Signal(Struct):
    """One check of one game."""

    share: float
    overall: EProcess
    tiers: dict[str, EProcess] = {}
    rounds: int = 0


class StakeSums(Struct, array_like=True, gc=False):
    rounds: int = 0
    total: float = 0


class GameState(Struct):
    signals: dict[str, Signal] = {}
    players: int = 0
    cadence: Cadence = field(default_factory=Cadence)
    timing_anomalies: int = 0
    starts: list[Start] = []
    queue: Queue = field(default_factory=Queue)
    terms: dict[str, TermWatch] = {}
    stakes: dict[str, Stakes] = {}
    """By token."""
    highest_payout: float = 0
    cap_reported: bool = False
    staked: StakeSums = field(default_factory=StakeSums)
    hidden: StakeSums = field(default_factory=StakeSums)
    """Those of the rounds in `staked` that the casino kept from being judged."""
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
    """The first few players whom a cap left with under their stake."""
    faces: list[float] = []
    """How often each of `Play.faces` has come up. Older rounds fade."""

    def new_stakes(self, token: str) -> Stakes:
        """Anyone can mint tokens, so the least played one makes room."""
        if len(self.stakes) >= _MOST_TOKENS:
            del self.stakes[min(self.stakes, key=lambda each: self.stakes[each].age)]
        return self.stakes.setdefault(token, Stakes())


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

    def is_trifling(self, round_: Round) -> bool:
        """Whether its stake is too small for the round alone to deserve a warning."""
        game, money = self.games.get(round_.game), round_.money
        stakes = game.stakes.get(money.token or "") if game and money else None
        stake = money.staked if money else None
        return stakes is not None and stake is not None and stake * _TRIFLING < stakes.usual


class PassedOver(Struct, array_like=True, frozen=True):
    """What a start in this slot would have captured, by our own record, and its result."""

    slot: int
    slot_hash: bytes
    play: Play


class StartSample(Struct, frozen=True):
    """What is known of how a round's start landed. None stands for "not measured"."""

    delay: int | None = None
    """The age in slots of the start transaction's recent blockhash."""
    durable_nonce: bool | None = None
    failed_attempts: int | None = None
    first_failed_slot: int | None = None
    first_passed_slot: int | None = None
    """Set if the start was late: the slot in which it would usually have landed."""
    passed_over: list[PassedOver] = []


class Records:
    """Knows nothing. The store and the offline audit each add what they have."""

    def players(self, keys: Collection[PlayerKey]) -> Mapping[PlayerKey, PlayerState]:
        return {}

    def blind_spots(self, from_slot: int) -> Iterable[Finding]:
        """At least the standing `info` findings that reach this slot or a later one."""
        return ()

    def is_counted_elsewhere(self, round_: Round, previous: int, previous_slot: int) -> bool:
        """Whether the numbers that the round skips are in the player's other games."""
        return False

    def rounds_called(self, game: str, ids: Collection[str]) -> Iterable[Round]:
        return ()

    def confirmations(self, game: str) -> set[str]:
        return set()

    def pot(self, first_slot: int, last_slot: int) -> int:
        """What the program's calls took from their signers in these slots, or 0 if unknown."""
        return 0

    def sampled(self, rounds: Collection[Round]) -> Container[tuple[str, str]]:
        """The game and id of those that were chosen to have their start measured."""
        return ()

    def sample(self, game: str, round_id: str) -> StartSample | None:
        """None while the measurement is still to come."""
        return StartSample()

    def passed_over(self, game: str, round_id: str, slots: range) -> list[PassedOver] | None:
        """Oldest first. None while the slots' hashes are still to be recorded."""
        return []


def replay(game: Game, events: list[Bound], hashes: Iterable[RecordedHash]) -> list[PassedOver]:
    return [
        PassedOver(each.slot, each.parent_hash, play)
        for each in sorted(hashes, key=lambda each: each.slot)
        if (play := game.what_if(events, each.parent_hash))
    ]


def can_be_sampled(round_: Round) -> bool:
    """One transaction both commits and captures a slot hash, so only its own age tells a delay."""
    whole = round_.commitment is not None and round_.slot_hash is not None
    return whole and round_.start_slot == round_.slot and round_.start_delay is None
