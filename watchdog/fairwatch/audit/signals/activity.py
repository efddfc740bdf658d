"""Tell a round that the program kept us from judging from one that our own gap did."""

from fairwatch.audit.engine.coverage import Blindness
from fairwatch.audit.model import ASSUMED_TIMEOUT_SLOTS, Round
from fairwatch.audit.signals.records import Records
from fairwatch.audit.signals.state import GameState, PlayerState
from fairwatch.chain.transaction import MAX_SLOT

# Rounds that were under way when the audit began have no start either, and can close in a burst.
_SHORTEST_WARM_UP_SLOTS = 64
_BURST_SLOTS, _BURST_ROUNDS = 16, 8


class Activity:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._loaded: tuple[int, Blindness] | None = None

    def can_read(self, round_: Round) -> bool:
        """Whether the layouts of the round's events are confirmed."""
        return not round_.layouts or self._records.confirmations(round_.game) >= {*round_.layouts}

    def could_have_closed(self, round_: Round) -> bool:
        blindness = self._blindness(round_.slot)
        return not self.can_read(round_) or blindness.covers(
            round_, round_.slot, round_.end_slot or 0
        )

    def assess(
        self, game: GameState, player: PlayerState | None, round_: Round, abandoned: bool
    ) -> tuple[bool, bool]:
        """Return whether the program hid something here, and whether we missed earlier rounds."""
        series = player or game
        previous_slot, previous = series.slot, series.counter
        known = previous_slot <= round_.slot
        if known or previous_slot == MAX_SLOT:
            series.slot, series.counter = round_.slot, round_.counter
        game.first_slot = game.first_slot or round_.slot
        if known and round_.counter > previous + 1 and not round_.unnumbered:
            # Where a round is one transaction of the player's, the player can cut its log.
            own = round_.commitment is None and round_.start_slot is not None
            blindness = self._blindness(previous_slot)
            missed = blindness.covers(round_, previous_slot, round_.slot, cut_logs=own)
            return not missed, missed
        if round_.unopened:
            since = previous_slot if known else round_.slot - ASSUMED_TIMEOUT_SLOTS
            ours = self._blindness(since).covers(round_, since, round_.slot)
            return not ours and (
                (known and round_.counter > previous) or _is_late(game, round_)
            ), False
        game.opened_since += 1
        if abandoned:
            doubt = self._blindness(round_.slot).covers(round_, round_.slot, round_.end_slot or 0)
            return not doubt and not self.can_read(round_), False
        if round_.close_slot and round_.close_slot - round_.slot > game.longest_round:
            game.longest_round = min(round_.close_slot, round_.end_slot or 0) - round_.slot
        return bool(round_.play and round_.play.short), False

    def _blindness(self, from_slot: int) -> Blindness:
        if self._loaded is None or from_slot < self._loaded[0]:
            # Further back than asked, so that a run of older and older rounds loads seldom.
            since = 0 if self._loaded else from_slot - ASSUMED_TIMEOUT_SLOTS
            self._loaded = since, Blindness(self._records.blind_spots(since))
        return self._loaded[1]


def _is_late(game: GameState, round_: Round) -> bool:
    """Whether a newcomer's close with no start is too late to be of a round that was under way."""
    age = round_.slot - game.first_slot
    if age <= ASSUMED_TIMEOUT_SLOTS:
        in_burst = (
            round_.slot - game.unopened_slot < _BURST_SLOTS and game.opened_since < _BURST_ROUNDS
        )
        if in_burst or age <= max(_SHORTEST_WARM_UP_SLOTS, 2 * game.longest_round):
            return False
    game.unopened_slot, game.opened_since = round_.slot, 0
    return True
