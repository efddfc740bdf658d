"""What the casino hides without a false result: rounds that we cannot judge, and unnamed caps."""

from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.model.coverage import Blindness
from fairwatch.model.findings import Finding
from fairwatch.model.game import Steps
from fairwatch.model.rounds import ASSUMED_TIMEOUT_SLOTS, Play, Round
from fairwatch.model.values import Amount, Count, say
from fairwatch.signals.state import GameState, PlayerState, Records

# Rounds that were under way when the audit began have no start either, and can close in a burst.
_SHORTEST_WARM_UP_SLOTS = 64
_BURST_SLOTS, _BURST_ROUNDS = 16, 8
_HIGHEST_FIRST_COUNTER = 1

# So many hidden rounds are material with this share of the stakes. Where they are over the last
# share of the rounds, the test of their number reports them, unless their stakes stand out as far.
_FEWEST_HIDDEN, _HIDDEN_SHARE, _COUNTED_SHARE = 5, 0.05, 0.02

# So many must win less than their stake. To stage that, strangers would have to pay the house.
_LOW_CAP_PLAYERS = 8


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
    ) -> bool:
        """Return whether the program hid something here."""
        series = player or game
        previous_slot, previous = series.slot, series.counter
        known = previous_slot <= round_.slot
        if known or previous_slot == MAX_SLOT:
            series.slot, series.counter = round_.slot, round_.counter
        if round_.unnumbered and round_.commitment is None:
            series.slot = MAX_SLOT  # Its counter is a guess, so the next is held to nothing.
        game.first_slot = game.first_slot or round_.slot
        if known and round_.counter != previous + 1 and not round_.unnumbered:
            if round_.counter < previous and round_.counter <= _HIGHEST_FIRST_COUNTER:
                series.restart_slot = round_.slot
            elif round_.counter == previous - 1 and round_.deadline:
                series.counter = previous  # The second of two starts that landed out of order.
            # In the slot of a restart, the counters no longer tell which round came last.
            elif previous_slot != series.restart_slot:
                hides = self._assess_jump(round_, previous_slot, previous)
                if hides is not None:
                    return hides
        if round_.unopened:
            since = previous_slot if known else round_.slot - ASSUMED_TIMEOUT_SLOTS
            ours = self._blindness(since).covers(round_, since, round_.slot)
            return not ours and ((known and round_.counter > previous) or _is_late(game, round_))
        game.opened_since += 1
        if abandoned:
            doubt = self._blindness(round_.slot).covers(round_, round_.slot, round_.end_slot or 0)
            return not doubt and not self.can_read(round_)
        if round_.close_slot and round_.close_slot - round_.slot > game.longest_round:
            game.longest_round = min(round_.close_slot, round_.end_slot or 0) - round_.slot
        obscured = round_.obscured and not round_.sent_by_player
        return obscured or bool(round_.play and round_.play.short)

    def _assess_jump(self, round_: Round, previous_slot: int, previous: int) -> bool | None:
        """Like `assess`, or None if the counter's jump hides nothing."""
        # Where each round commits to the next one's seed, a step back leaves that seed free.
        chained = (
            round_.commitment is not None and round_.start_slot is None and not round_.deadline
        )
        if round_.counter == previous or (round_.counter < previous and not chained):
            return None
        if self._records.is_counted_elsewhere(round_, previous, previous_slot):
            return None
        # Where a round is one transaction of the player's, the player can cut its log.
        own = round_.commitment is None and round_.start_slot is not None and bool(round_.player)
        blindness = self._blindness(previous_slot)
        if blindness.covers(round_, previous_slot, round_.slot, unsigned=own):
            return False
        # Two starts can land out of order. Then the engine has the skipped round, and sees no gap.
        swapped = round_.counter == previous + 2 and not chained
        if swapped and not blindness.covers(round_, round_.slot, round_.slot, skips=True):
            return None
        return True

    def _blindness(self, from_slot: int) -> Blindness:
        if self._loaded is None or from_slot < self._loaded[0]:
            # Further back than asked, so that a run of older and older rounds loads seldom.
            since = 0 if self._loaded else from_slot - ASSUMED_TIMEOUT_SLOTS
            self._loaded = since, Blindness(self._records.blind_spots(since))
        return self._loaded[1]


def is_selective_doubt(game: GameState, doubted: Round) -> bool:
    """Take a round in doubt. An upgrade does not go back and forth between layouts."""
    went_back = game.went_back
    game.doubted_slot, game.went_back = doubted.close_slot or doubted.slot, False
    return went_back


def note_layout(game: GameState, settled: Round) -> None:
    if settled.slot > game.doubted_slot and not settled.layouts:
        game.doubted_slot, game.went_back = 0, True


def is_stale_cancel(player: PlayerState | None, round_: Round) -> bool:
    """Anyone can cancel games that timed out before the audit began, at any time and in bulk."""
    newcomer = player is not None and player.slot == MAX_SLOT
    return newcomer and round_.play is not None and round_.play.voided_by is not None


def weigh_hidden(game: GameState, round_: Round, hidden: bool) -> Finding | None:
    """Warn of rounds that are too few for the test of their number, and hold much money."""
    if not (stake := round_.play and round_.play.stake):
        return None
    every, own = game.staked, game.hidden
    every.rounds, every.total = every.rounds + 1, every.total + stake
    if hidden:
        own.rounds, own.total = own.rounds + 1, own.total + stake
    if not hidden or own.rounds < _FEWEST_HIDDEN:
        return None
    if own.total / every.total <= _HIDDEN_SHARE * max(
        1, own.rounds / every.rounds / _COUNTED_SHARE
    ):
        return None
    amount, staked = Amount(int(own.total)), Amount(int(every.total))
    return Finding(
        check="unaudited_activity",
        game=round_.game,
        subject="by money",
        signature=round_.signature,
        slot=round_.slot,
        extent=own.total,
    ).saying(
        say("unreadable.rounds", n=Count(own.rounds), amount=amount, staked=staked), observed=amount
    )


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


def note_payout(game: GameState, round_: Round, play: Play, steps: Steps | None) -> Finding | None:
    paid = play.payout or 0
    if paid > game.highest_payout:
        game.highest_payout = paid
    elif play.short and paid < game.highest_payout and not game.cap_reported:
        game.cap_reported = True
        return _implied_cap_finding(round_, paid, game.highest_payout)
    if play.stake and paid < play.stake and (play.multiplier_bps or 0) >= 10_000:
        won = steps and play.steps and not steps.is_lost(play.steps)
        return _note_low_payout(game, round_, play) if won else None
    return None


def _note_low_payout(game: GameState, round_: Round, play: Play) -> Finding | None:
    paid, winners = play.payout, game.capped_winners
    unaccepted = any(each.configured is None and each.usual == paid for each in game.terms.values())
    if unaccepted and len(winners) < _LOW_CAP_PLAYERS and round_.player not in winners:
        winners.append(round_.player)
        if len(winners) == _LOW_CAP_PLAYERS:
            return _low_cap_finding(round_, paid or 0, play.stake or 0)
    return None


def _low_cap_finding(round_: Round, paid: float, stake: float) -> Finding:
    """A cap that was there from the first round is no change, however little it leaves."""
    low, high = Amount(int(paid)), Amount(int(stake))
    detail = say("terms.low_cap", n=Count(_LOW_CAP_PLAYERS), paid=low, stake=high)
    return Finding(
        check="terms_changed",
        game=round_.game,
        subject="low cap",
        signature=round_.signature,
        slot=round_.slot,
    ).saying(detail, expected=high, observed=low)


def _implied_cap_finding(round_: Round, paid: float, highest: float) -> Finding:
    """No event names the cap, and no one cap explains both of these payouts."""
    low, high = Amount(int(paid)), Amount(int(highest))
    return Finding(
        check="terms_changed",
        game=round_.game,
        subject="implied cap",
        signature=round_.signature,
        slot=round_.slot,
    ).saying(say("terms.implied_cap", paid=low, highest=high), expected=high, observed=low)
