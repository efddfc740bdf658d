"""The largest cheat that the data do not rule out.

The signals are turned round. For each size of cheat, a bettor stakes on the casino being more
honest than that. If the cheat were that large, the stake would ever grow twentyfold with a chance
of at most 5% (Ville's inequality), so a bound holds however often it is read. It needs only sums,
so the order of the rounds does not matter.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from math import ceil, exp, expm1, lgamma, log, log1p, sqrt
from typing import Literal, NamedTuple

from msgspec import Struct

from fairwatch.model.findings import WITNESS_CHECK
from fairwatch.model.values import Amount, Count, Phrase, Share, say
from fairwatch.signals.likelihoods import CHECKS, Counts

CONFIDENCE = 0.95
LEAST_ROUNDS = 100

Status = Literal["bounded", "too_few_rounds", "not_applicable", "not_measurable"]

_GOAL = -log(1 - CONFIDENCE)
# Each boldness suits one amount of data. Most of the stake is on about ten thousand games.
_WEIGHTS = {1.6 / 2**step: 0.03 for step in range(-1, 12)} | {0.1: 0.15, 0.05: 0.4, 0.025: 0.15}
_BETS = [(boldness, log(weight)) for boldness, weight in _WEIGHTS.items()]
# A token's unit is arbitrary, so these span every total that it can have.
_MONEY_BETS = [(2.0**-step, -log(76)) for step in range(76)]
_HALVINGS = 24
_DECIMALS = 5

Z_95 = 1.959964
# In natural logarithms: about twenty to one.
_CLEAR = 3


class Trials(NamedTuple):
    """A hit favours the house. A cheat of size ε turns that share of the misses into hits."""

    rounds: int = 0
    trials: float = 0
    hits: float = 0
    expected: float = 0
    """The hits that fair play gives."""

    def mirrored(self) -> "Trials":
        return self._replace(hits=self.trials - self.hits, expected=self.trials - self.expected)


class Returns(NamedTuple):
    """A cheat of size ε keeps that share of what fair play pays."""

    rounds: int = 0
    paid: float = 0
    paid_squared: float = 0
    fair: float = 0


class Cancels(NamedTuple):
    """A share of rounds says little of money, since the best wins can be the ones cancelled."""

    rounds: int = 0
    stakes: int = 0
    most: int | None = 0
    """That they could have won. None if some do not show it."""

    def plus(self, other: "Cancels") -> "Cancels":
        most = None if self.most is None or other.most is None else self.most + other.most
        return Cancels(self.rounds + other.rounds, self.stakes + other.stakes, most)

    def phrase(self, token: str | None = None) -> Phrase | None:
        if not self.rounds:
            return None
        n, stakes = Count(self.rounds), Amount(self.stakes, token)
        if self.most is None:
            return say("assurance.cancels_unpriced", n=n, stakes=stakes)
        return say("assurance.cancels", n=n, stakes=stakes, most=Amount(self.most, token))


class Observed(NamedTuple):
    """All that one game's bounds rest on."""

    played: int
    voids: Trials | None
    """None where we could not see them."""
    picks: Trials
    boards: Trials
    draws: Trials
    luck: Trials
    """The picks and draws that are one player's, and of which we know whom they favour."""
    returns: Returns
    cancels: Cancels
    declared: bool
    """Some payouts were not checked against balances."""
    unverified: bool
    """Some rounds could not be verified, so their draws may be only the casino's word."""
    timed: bool
    """The delays of the starts were measured."""
    has_picks: bool = True


class Assurance(Struct, frozen=True):
    game: str
    check: str
    status: Status
    at_most: float | None
    """The share that `measure` names. None unless the status is `bounded`."""
    rounds: int
    warning: bool
    """The signal itself has fired, for the game or a part of it."""
    basis: Phrase | None = None
    """What it assumes, where that differs from the other bounds, or what it leaves out."""
    declared: bool = False

    @property
    def measure(self) -> Phrase:
        measure = say(f"assurance.measure.{self.check}")
        unchecked = "payouts" if self.check == "return_shortfall" else "draws"
        return say(f"assurance.declared_{unchecked}", measure=measure) if self.declared else measure

    @property
    def conclusion(self) -> Phrase:
        if self.at_most is None:
            return say(f"assurance.{self.status}", n=Count(self.rounds), least=Count(LEAST_ROUNDS))
        if self.at_most == 1:
            return say("assurance.nothing")
        # Shown to a tenth of a percent, and so rounded up to that.
        share = Share(ceil(round(self.at_most * 1000, 6)) / 1000)
        return say(
            f"assurance.{'witnessed' if self.check == WITNESS_CHECK else 'bounded'}", share=share
        )


def assure(games: Mapping[str, Observed], fired: Collection[tuple[str, str]]) -> list[Assurance]:
    """One for each game and signal. `fired` holds the game and check of each warning."""
    return [
        Assurance(
            game,
            check,
            *_conclude(observed, check),
            (game, check) in fired,
            _proviso(observed, check),
            _is_declared(observed, check),
        )
        for game, observed in games.items()
        for check in CHECKS
    ]


def _proviso(observed: Observed, check: str) -> Phrase | None:
    if check == "result_bias" and observed.draws.rounds and not observed.luck.rounds:
        return say("assurance.not_who_won")
    return observed.cancels.phrase() if check == "void_rate" else None


def _is_declared(observed: Observed, check: str) -> bool:
    if check in ("result_bias", "start_timing", "lucky_player"):
        return observed.unverified and observed.draws.rounds > 0
    return observed.declared and check == "return_shortfall"


def witnessed_bound(game: str, wins: int, taken: int, *, fired: bool) -> Assurance:
    """Of so many witnessed `wins`, so many were not shown to be honoured."""
    at_most = _clopper_pearson(taken, wins)
    more = bisect_left(
        range(4 * wins + 20), True, key=lambda n: _clopper_pearson(taken, wins + n) <= at_most / 2
    )
    basis = say("witness.basis", honoured=Count(wins - taken), wins=Count(wins), n=Count(more))
    return Assurance(game, WITNESS_CHECK, "bounded", _rounded_up(at_most), wins, fired, basis)


def _clopper_pearson(hits: int, trials: int) -> float:
    """The exact upper limit: the chance at which so few hits are as rare as 1 − CONFIDENCE."""
    if hits == trials:
        return 1
    ways = [lgamma(trials + 1) - lgamma(k + 1) - lgamma(trials - k + 1) for k in range(hits + 1)]

    def gains(chance: float) -> Iterator[float]:
        hit, miss = log(chance), log1p(-chance)
        so_few = sum(exp(each + k * hit + (trials - k) * miss) for k, each in enumerate(ways))
        yield -log(so_few) if so_few else _GOAL

    return _least_ruled_out(gains)


@lru_cache(maxsize=256)
def hit_bound(seen: Trials) -> float:
    """By Jensen's inequality, the trials' mean chance may stand in for the chance of each."""
    _, trials, hits, expected = seen
    if trials <= expected:
        return 1

    def bound(hits: float) -> float:
        def gains(chance: float) -> Iterator[float]:
            return (w - bold * hits - trials * log1p(chance * expm1(-bold)) for bold, w in _BETS)

        return (_least_ruled_out(gains) * trials - expected) / (trials - expected)

    as_seen, if_fair = bound(hits), bound(expected)
    # The casino writes the record, so results that are better than fair earn it nothing. Ones
    # that are far better show that the record is not one of real play.
    return 1 if as_seen < -if_fair else _rounded_up(max(as_seen, if_fair))


@lru_cache(maxsize=256)
def return_bound(seen: Returns) -> float:
    """A payout y is never negative, so exp(λy − λ²y²/2) is at most 1 + λy."""
    _, paid, squared, fair = seen
    paid = min(paid, fair)

    def gains(kept: float) -> Iterator[float]:
        excess = paid - fair * (1 - kept)
        return (w + bold * excess - bold**2 * squared / 2 for bold, w in _MONEY_BETS)

    return _rounded_up(_least_ruled_out(gains))


def _conclude(observed: Observed, check: str) -> tuple[Status, float | None, int]:
    basis = _basis(observed, check)
    if isinstance(basis, str):
        return basis, None, 0
    rounds = basis.rounds
    if rounds < LEAST_ROUNDS:
        return "too_few_rounds", None, rounds
    return "bounded", hit_bound(basis) if isinstance(basis, Trials) else return_bound(basis), rounds


def _basis(observed: Observed, check: str) -> Status | Trials | Returns:
    """No test lends its bound to one that the game's rounds never feed."""
    played, voids, picks, boards, draws, luck, returns, *_ = observed
    # Which end of a draw favours the house is not always known, so the fuller half counts.
    halves = max(draws, draws.mirrored())
    bases: dict[str, tuple[int, Trials | Returns]] = {
        "loss_rate": (picks.rounds, picks),
        "board_targeting": (picks.rounds, boards),
        "result_bias": (draws.rounds, halves),
        # Timing is one way to move a draw, so the bound on all ways holds for it.
        "start_timing": (draws.rounds * observed.timed, halves),
        "lucky_player": (luck.rounds, luck.mirrored()),
        "return_shortfall": (returns.rounds, returns),
    }
    if check == "void_rate" and voids:
        return voids
    if check in ("loss_rate", "board_targeting") and not observed.has_picks:
        return "not_applicable"
    if check not in bases:
        return "not_measurable"
    carried, basis = bases[check]
    return "not_applicable" if played and not carried else basis


def _least_ruled_out(gains: Callable[[float], Iterator[float]]) -> float:
    """`gains` gives the logarithm of each bet's stake, and rises from 0 to 1."""
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if sum(exp(min(each - _GOAL, 0)) for each in gains(middle)) >= 1:
            high = middle
        else:
            low = middle
    return high


def _rounded_up(share: float) -> float:
    scale: int = 10**_DECIMALS
    return min(ceil(share * scale) / scale, 1)


def ratio_interval(hits: float, trials: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share. With no trials it is everything."""
    if trials <= 0:
        return 0, 1
    hits = min(max(hits, 0), trials)
    centre = hits + Z_95**2 / 2
    margin = Z_95 * sqrt(hits * (trials - hits) / trials + Z_95**2 / 4)
    scale = trials + Z_95**2
    return (
        0 if hits == 0 else (centre - margin) / scale,
        1 if hits == trials else (centre + margin) / scale,
    )


def stands_out(own: Counts, others: Counts, threshold: float) -> bool:
    """Whether a player's or tier's excess is its own, and not a share in everyone's."""
    if others.trials < 1 or _surprise(others, _excess(own)) > -_CLEAR:
        return False
    return _surprise(others, 0) < _CLEAR or _surprise(own, _excess(others)) >= threshold


def _excess(counts: Counts) -> float:
    """The share of the expected misses that were hits."""
    return (counts.hits - counts.expected) / max(counts.trials - counts.expected, 1e-9)


def _surprise(counts: Counts, excess: float) -> float:
    """The log likelihood ratio against this excess; negative if there are fewer hits than that."""
    expected = counts.expected + excess * (counts.trials - counts.expected)
    pairs = (counts.hits, expected), (counts.trials - counts.hits, counts.trials - expected)
    surprise = sum(seen * log(seen / max(due, 1e-9)) for seen, due in pairs if seen > 0)
    return surprise if counts.hits > expected else -surprise
