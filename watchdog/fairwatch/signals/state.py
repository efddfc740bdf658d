"""What the signals remember between rounds, and what they ask of whoever keeps the rounds.

The usual delay and the usual stake are learnt from earlier rounds alone, so tests may rest on them.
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

_FIRST_STAKES = 32
_STEP = 1.02
# Stakes this far below the usual one are dust, and move it a hundred times more slowly.
_DUST, _DUST_STEP = 30, _STEP**0.01
_MEAN_ROUNDS = 2000
# However much dust there is, the usual stake stays above this share of the mean.
_LEAST_SHARE_OF_MEAN = 1 / 200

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
        return max(0, delay - sorted(self.delays)[len(self.delays) // 4])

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


class UsualStake(Struct):
    """About the median of the stakes that are not dust."""

    value: float = 0
    mean: float = 0
    rounds: int = 0
    first: list[float] = []

    def multiple(self, stake: float | None) -> float:
        """Return a stake as a multiple of the usual one, or 0 while that is unknown; then learn."""
        if not stake:
            return 0
        usual = self.value
        self.rounds += self.rounds < _MEAN_ROUNDS
        self.mean += (stake - self.mean) / self.rounds
        if not usual:
            self.first.append(stake)
            if len(self.first) == _FIRST_STAKES:
                self.value, self.first = sorted(self.first)[-_FIRST_STAKES // 4], []
            return 0
        if stake > usual:
            self.value = usual * _STEP
        elif stake < usual:
            self.value = usual / (_STEP if stake * _DUST > usual else _DUST_STEP)
        if self.value < (least := self.mean * _LEAST_SHARE_OF_MEAN):
            self.value = least
        return stake / usual


class PlayerState(Struct, array_like=True, gc=False):
    """Stored by position, one row a player. Add a field only at the end, with a default."""

    number: int
    counter: int
    slot: int
    """With `counter`: the latest round that was taken. `MAX_SLOT` before the first."""
    lapses: float = 0
    """Recent games that were voided, abandoned or missed. Older ones fade."""
    habit: int = 0
    """What the player chose in the previous game."""
    habit_slot: int = 0
    tests: dict[str, EProcess] = {}
    favourites: int = 0
    shortfall: float = 0
    """The evidence that this player's rounds have lately added to `return_shortfall`."""
    has_gaps: bool = False
    """Some of `lapses` are rounds that we missed, of which we know nothing."""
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
