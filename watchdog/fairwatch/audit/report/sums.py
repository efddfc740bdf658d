"""Running sums over a period's rounds. All are integers, so their order cannot change them."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import isqrt
from typing import Any

from fairwatch.audit.model import TILES, Money, Picks, Play, Round
from fairwatch.audit.signals import wagers
from fairwatch.audit.signals.assurance import LEAST_ROUNDS, Observed, Returns, Trials
from fairwatch.audit.signals.intervals import Z_95

UNNAMED_TOKEN = "unnamed"
"""In JSON and CSV, for a game that does not say which token it is played in."""
MILLION = 10**6

# The players whose next board is remembered. Those who return after more others are not paired.
_RECENT_PLAYERS = 50_000
_WIDTHS = (60, 300, 3600, 86_400)
_MOST_BUCKETS = 1000


@dataclass
class MoneySums:
    """One game's, in one token."""

    game: str
    token: str | None
    rounds: int = 0
    staked: int = 0
    paid: int = 0
    refunded: int = 0
    incomplete: int = 0
    """The rounds that do not show their stake, or what came back."""
    shows_payouts: bool = False
    compared: int = 0
    """The rounds that were played out, with a known stake, payout and fair return."""
    compared_stakes: int = 0
    compared_payouts: int = 0
    fair_millionths: int = 0
    squared_payouts: int = 0
    squared_deviations: int = 0
    main: bool = False

    def add(self, money: Money, play: Play | None) -> tuple[int, int, int] | None:
        """Return the stake, the payout and the fair payout in millionths, if they compare."""
        stake, payout = money.stake, money.payout
        self.rounds += 1
        self.staked += stake or 0
        self.paid += payout or 0
        self.refunded += money.refund or 0
        self.incomplete += stake is None or (payout is None and money.refund is None)
        self.shows_payouts |= payout is not None
        if not stake or payout is None or not play or play.voided_by or play.fair_return is None:
            return None
        fair = stake * round(play.fair_return * MILLION)
        self.main = play.stake is not None
        self.compared += 1
        self.compared_stakes += stake
        self.compared_payouts += payout
        self.fair_millionths += fair
        self.squared_payouts += payout * payout
        self.squared_deviations += (payout * MILLION - fair) ** 2
        return stake, payout, fair

    @property
    def actual_return(self) -> float | None:
        return self.compared_payouts / self.compared_stakes if self.compared else None

    @property
    def expected_return(self) -> float | None:
        return self.fair_millionths / (self.compared_stakes * MILLION) if self.compared else None

    @property
    def return_interval(self) -> tuple[float, float] | None:
        """95%, by the normal approximation. It describes one period, and accuses nobody."""
        if (actual := self.actual_return) is None or self.compared < LEAST_ROUNDS:
            return None
        margin = Z_95 * (isqrt(self.squared_deviations) / (self.compared_stakes * MILLION))
        return max(actual - margin, 0), actual + margin

    def to_json(self) -> dict[str, Any]:
        return {
            "game": self.game,
            "token": self.token or UNNAMED_TOKEN,
            "staked": str(self.staked),
            "paid": str(self.paid),
            "refunded": str(self.refunded),
            "rounds": self.rounds,
            "incomplete_rounds": self.incomplete,
            "actual_return": self.actual_return,
            "expected_return": self.expected_return,
            "return_interval": self.return_interval,
        }


class Outcomes:
    """One game's, for its bounds. Takes closed rounds, the latest to end first."""

    def __init__(self) -> None:
        self._ended = self._voided = self._played = self._draws = self._low_draws = 0
        self._picks: Counter[int] = Counter()
        self._boards: Counter[int] = Counter()
        self._next_board: OrderedDict[str, tuple[int, int]] = OrderedDict()

    def add_abandoned(self) -> None:
        self._ended += 1
        self._voided += 1

    def add(self, round_: Round) -> None:
        play = round_.play
        self._ended += 1
        self._voided += bool(play and play.voided_by) or round_.end_slot != round_.close_slot
        if not play or play.voided_by or round_.doubted or round_.verdict == "mismatch":
            return
        self._played += 1
        if play.draw is not None:
            self._draws += 1
            self._low_draws += play.draw < 0.5
        picks = round_.remains.picks if round_.remains else play.picks
        if picks and 0 < picks.board.bit_count() < TILES and not picks.board & picks.revealed:
            self._add_picks(round_, picks)

    def observed(self, bets: wagers.Bets, money: Iterable[MoneySums], *, voids: bool) -> Observed:
        main = [each for each in money if each.main]
        return Observed(
            self._played,
            Trials(self._ended, self._ended, self._voided) if voids else None,
            _trials(self._picks, bets.wide["loss_rate"]),
            _trials(self._boards, bets.wide["board_targeting"]),
            Trials(self._draws, self._draws, self._low_draws, self._draws / 2),
            Returns(
                sum(each.compared for each in main),
                float(sum(each.compared_payouts for each in main)),
                float(sum(each.squared_payouts for each in main)),
                sum(each.fair_millionths for each in main) / MILLION,
            ),
        )

    def _add_picks(self, round_: Round, picks: Picks) -> None:
        self._picks[wagers.loss_outcome(picks)] += 1
        touched = picks.revealed | (0 if picks.bust_tile is None else 1 << picks.bust_tile)
        board, began = self._next_board.pop(round_.player, (0, -1))
        # The tiles must have been fixed before the next board was.
        if touched and (round_.close_slot or 0) <= began:
            self._boards[wagers.targeting_outcome(board, touched, 0)] += 1
        self._next_board[round_.player] = picks.board, round_.slot
        if len(self._next_board) > _RECENT_PLAYERS:
            self._next_board.popitem(last=False)


class Series:
    """Sums over time, for charts, in buckets that widen as more time is covered."""

    def __init__(self) -> None:
        self.width = _WIDTHS[0]
        self.buckets: defaultdict[int, Counter[tuple[str | None, ...]]] = defaultdict(Counter)

    def at(self, time: int) -> Counter[tuple[str | None, ...]]:
        if len(self.buckets) > _MOST_BUCKETS and self.width < _WIDTHS[-1]:
            self.width = _WIDTHS[_WIDTHS.index(self.width) + 1]
            self.buckets = self.regrouped(self.width)
        return self.buckets[time - time % self.width]

    def regrouped(self, width: int) -> defaultdict[int, Counter[tuple[str | None, ...]]]:
        wider: defaultdict[int, Counter[tuple[str | None, ...]]] = defaultdict(Counter)
        for start, sums in self.buckets.items():
            wider[start - start % width].update(sums)
        return wider


def _trials(outcomes: Counter[int], bet: wagers.Bet[Any]) -> Trials:
    counted = [(times, bet.count(outcome)) for outcome, times in sorted(outcomes.items())]
    sums = (sum(times * counts[column] for times, counts in counted) for column in range(3))
    return Trials(outcomes.total(), *sums)
