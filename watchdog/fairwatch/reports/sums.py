"""Running sums over a period's rounds, and the harm that a mismatch proves.

All are integers, so the order of the rounds cannot change them.
"""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from math import isqrt
from typing import Any

from msgspec import Struct

from fairwatch.casinos import steps_of
from fairwatch.model.findings import Facts, Finding
from fairwatch.model.game import Steps
from fairwatch.model.rounds import Money, OwnRecord, Play, Round, money_from_floats
from fairwatch.model.values import Amount, Multiplier, Phrase
from fairwatch.signals import likelihoods
from fairwatch.signals.bounds import LEAST_ROUNDS, Z_95, Cancels, Observed, Returns, Trials
from fairwatch.signals.mixtures import Mixture, Mixtures
from fairwatch.signals.stakes import DUST, USUAL, median_by_money

UNNAMED_TOKEN = "unnamed"
"""In JSON and CSV, for a game that does not say which token it is played in."""
MILLION = 10**6

# The players whose next round is remembered. Those who return after more others are not paired.
_RECENT_PLAYERS = 50_000
_WIDTHS = (60, 300, 3600, 86_400)
_MOST_BUCKETS = 1000

_DECLARED = {"payout_mismatch", "refund_mismatch"}
_PAYMENT = "payment_mismatch"
# Where a game gives `due`, that settles what these cost.
_PRICED = {*_DECLARED, "multiplier_mismatch", "result_mismatch", "terms_mismatch"}

HARM_COLUMNS = ("player", "game", "round", "token", "shortfall", "checks", "signature", "slot")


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
    unchecked: int = 0
    """The part of `paid` that is only declared."""
    cancels: Cancels = field(default_factory=Cancels)

    def add(
        self, money: Money, play: Play | None, *, checked: bool = False
    ) -> tuple[int, int, int] | None:
        """Return the stake, the payout and the fair payout in millionths, if they compare."""
        stake, payout = money.staked, money.paid
        self.rounds += 1
        self.staked += stake or 0
        self.paid += payout or 0
        self.refunded += money.refund or 0
        self.incomplete += stake is None or (payout is None and money.refund is None)
        self.shows_payouts |= payout is not None
        self.unchecked += 0 if checked else payout or 0
        if play and play.voided_by and money.stake:
            self.main = play.stake is not None
            self.cancels = self.cancels.plus(Cancels(1, money.stake, play.most_won(money.stake)))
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
    def basis(self) -> str:
        """What `paid` and the return rest on."""
        if not self.unchecked:
            return "actual"
        return "declared" if self.unchecked == self.paid else "partly_declared"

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
            "paid_unchecked": str(self.unchecked),
            "cancelled_rounds": self.cancels.rounds,
            "cancelled_stakes": str(self.cancels.stakes),
            "cancelled_most_won": None if self.cancels.most is None else str(self.cancels.most),
            "rounds": self.rounds,
            "incomplete_rounds": self.incomplete,
            "actual_return": self.actual_return,
            "expected_return": self.expected_return,
            "return_interval": self.return_interval,
        }


@dataclass
class _Counted:
    staked: int = 0
    ended: int = 0
    voided: int = 0
    played: int = 0
    draws: int = 0
    low_draws: int = 0
    steps: Counter[int] = field(default_factory=Counter)
    replays: Counter[int] = field(default_factory=Counter)
    luck: Counter[int] = field(default_factory=Counter)


class Outcomes:
    """One game's, for its bounds. Takes closed rounds, the latest to end first.

    What is dust is known only at the end, so they are counted by the size of their stakes.
    """

    def __init__(self) -> None:
        self._sizes: defaultdict[tuple[str | None, int | None], _Counted] = defaultdict(_Counted)
        self._next_round: OrderedDict[str, tuple[OwnRecord, int, _Counted]] = OrderedDict()
        self._unverified = self._timed = False

    def add_abandoned(self, round_: Round) -> None:
        self._ended(round_).voided += 1

    def add(self, round_: Round) -> None:
        play, counted = round_.play, self._ended(round_)
        counted.voided += bool(play and play.voided_by) or round_.end_slot != round_.close_slot
        if not play or play.voided_by or round_.doubted or round_.verdict == "mismatch":
            return
        counted.played += 1
        self._unverified |= round_.verdict == "unverifiable"
        self._timed |= round_.start_delay is not None
        if play.draw is not None:
            counted.draws += 1
            counted.low_draws += play.draw < 0.5
        luck = likelihoods.luck_of_draw(play)
        record = round_.remains.steps if round_.remains else play.steps
        if record and (steps := steps_of(round_.game)) and (outcome := steps.outcome(record)):
            counted.steps[luck := outcome] += 1
            self._add_choices(round_, steps, record, counted)
        if round_.player and luck is not None:
            counted.luck[luck] += 1

    def observed(self, mixtures: Mixtures, money: Iterable[MoneySums], *, voids: bool) -> Observed:
        main, kept = [each for each in money if each.main], [*self._without_dust()]
        ended, draws = sum(each.ended for each in kept), sum(each.draws for each in kept)
        return Observed(
            sum(each.played for each in kept),
            Trials(ended, ended, sum(each.voided for each in kept)) if voids else None,
            _trials((each.steps for each in kept), mixtures.wide["loss_rate"]),
            _trials((each.replays for each in kept), mixtures.wide["board_targeting"]),
            Trials(draws, draws, sum(each.low_draws for each in kept), draws / 2),
            _trials((each.luck for each in kept), mixtures.wide["lucky_player"]),
            Returns(
                sum(each.compared for each in main),
                float(sum(each.compared_payouts for each in main)),
                float(sum(each.squared_payouts for each in main)),
                sum(each.fair_millionths for each in main) / MILLION,
            ),
            reduce(Cancels.plus, (each.cancels for each in main), Cancels()),
            any(each.unchecked for each in main),
            self._unverified,
            self._timed,
        )

    def _ended(self, round_: Round) -> _Counted:
        money = round_.money or money_from_floats(round_.play)
        stake = money.staked
        counted = self._sizes[money.token, None if stake is None else stake.bit_length()]
        counted.ended += 1
        counted.staked += stake or 0
        return counted

    def _without_dust(self) -> Iterator[_Counted]:
        staked: defaultdict[str | None, Counter[int]] = defaultdict(Counter)
        for (token, bits), each in self._sizes.items():
            staked[token][bits or 0] += each.staked
        for (token, bits), each in self._sizes.items():
            if bits is None or (
                bits and bits > median_by_money(staked[token].items()) + DUST - USUAL
            ):
                yield each

    def _add_choices(self, round_: Round, steps: Steps, record: OwnRecord, own: _Counted) -> None:
        following, began, counted = self._next_round.pop(round_.player, ((), -1, own))
        # The choices must have been fixed before the next round was.
        if (round_.close_slot or 0) <= began and (choices := steps.choices(record)):
            counted.replays[likelihoods.targeting_outcome(steps, following, choices, 0)] += 1
        self._next_round[round_.player] = record, round_.slot, own
        if len(self._next_round) > _RECENT_PLAYERS:
            self._next_round.popitem(last=False)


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


def _trials(parts: Iterable[Counter[int]], mixture: Mixture[Any]) -> Trials:
    outcomes = sum(parts, Counter[int]())
    counted = [(times, mixture.count(outcome)) for outcome, times in sorted(outcomes.items())]
    sums = (sum(times * counts[column] for times, counts in counted) for column in range(3))
    return Trials(outcomes.total(), *sums)


class Harm(Struct, frozen=True, gc=False):
    player: str
    game: str
    round: str
    token: str | None
    shortfall: int | None
    """None if the round was not fair, and nothing proves what a fair one would have paid."""
    checks: tuple[str, ...]
    signature: str
    slot: int | None
    """None if the transaction was saved without it."""

    def to_json(self) -> dict[str, Any]:
        return {
            "player": self.player or None,
            "game": self.game,
            "round": self.round,
            "token": self.token or UNNAMED_TOKEN,
            "shortfall": None if self.shortfall is None else str(self.shortfall),
            "checks": [*self.checks],
            "signature": self.signature,
            "slot": self.slot,
        }


def harm_in(round_: Round, money: Money, findings: Iterable[Finding]) -> Harm | None:
    """None if the player got at least what was due, as after an overpayment."""
    proofs = {each.check: each for each in findings if each.severity == "critical"}
    if not proofs:
        return None
    declared = money.payout if money.refund is None else money.refund
    due = _due_by_multiplier(money, proofs) if money.due is None else money.due
    if due is not None and declared is not None and proofs.keys() & _PRICED:
        priced, shortfall = _PRICED, due - declared
    else:
        priced = _DECLARED
        shortfall = sum(_missing(proofs[check]) for check in proofs.keys() & _DECLARED)
    token, missing = money.token, 0
    if payment := proofs.get(_PAYMENT):
        missing = _missing(payment)
        token = token or getattr(payment.facts and payment.facts.observed, "token", None)
    overcharged = missing < 0 and money.taken is not None
    if payment and not overcharged:
        shortfall += missing
    elif money.received is not None and declared is not None:
        shortfall -= money.received - declared
    # A bonus at the close does not make up for what was taken beyond the stake.
    if overcharged:
        shortfall = max(shortfall, 0) - missing
    about_amounts = priced | {_PAYMENT}
    if declared and (seat := round_.seat_of(round_.claimant)) and seat.won is False:
        # The whole pot went to another.
        shortfall, about_amounts = declared + max(shortfall, 0), {*proofs}
    if shortfall <= 0 and proofs.keys() <= about_amounts:
        return None
    shown = proofs[min(proofs.keys() & about_amounts or proofs)]
    return Harm(
        round_.player or round_.claimant,
        round_.game,
        round_.id,
        token,
        shortfall if shortfall > 0 else None,
        tuple(sorted(proofs.keys() & about_amounts if shortfall > 0 else proofs)),
        shown.signature or round_.signature,
        round_.close_slot or round_.slot,
    )


def _due_by_multiplier(money: Money, proofs: dict[str, Finding]) -> int | None:
    """For a game that gives no `due`, where the payout plainly follows the wrong multiplier."""
    finding = proofs.get("multiplier_mismatch")
    if not (finding and finding.facts and money.stake) or proofs.keys() - {finding.check, _PAYMENT}:
        return None
    match finding.facts.expected, finding.facts.observed:
        case Multiplier(right), Multiplier(wrong) if money.payout == money.stake * wrong // 10_000:
            return money.stake * right // 10_000
    return None


def _missing(finding: Finding) -> int:
    facts = finding.facts or Facts()
    # A rule may give its amount in words, such as "at least".
    due = (
        facts.expected.values.get("value") if isinstance(facts.expected, Phrase) else facts.expected
    )
    if isinstance(due, Amount) and isinstance(facts.observed, Amount):
        return due.units - facts.observed.units
    return 0
