"""What a test is about, and the finding that describes one of its episodes."""

from itertools import pairwise
from math import exp, log
from typing import NamedTuple

from fairwatch.model.findings import Finding
from fairwatch.model.values import (
    Amount,
    English,
    Joined,
    Number,
    Share,
    Slot,
    Statistic,
    Time,
    Value,
    say,
)
from fairwatch.signals.e_process import Episode, between
from fairwatch.signals.likelihoods import FURTHER_TESTS, Counts

_EXPECTED = {
    "void_rate": "signal.at_most",
    "unaudited_activity": "signal.at_most",
    "skipped_slots": "signal.at_most",
    "return_shortfall": "signal.return_shortfall.expected",
}

# Only in stored tests.
_LARGE_TIER = "far above the usual"


class Scope(NamedTuple):
    """What one test is about: a game, or one of its players or stake tiers."""

    game: str
    check: str
    player: str = ""
    tier: str = ""


def tier_names(bounds: tuple[int, ...]) -> list[str]:
    """These are stored, and are part of a finding's id."""
    edges = [f"{bound:,}" for bound in bounds]
    if not edges:
        return []
    middle = (f"from {low} to under {high}" for low, high in pairwise(edges))
    return [f"under {edges[0]}", *middle, f"of {edges[-1]} or more"]


def describe(
    scope: Scope, episode: Episode, threshold: float, tiers: tuple[int, ...], *, resolved: bool
) -> Finding:
    words, since, voids = f"signal.{scope.check}", episode.since, scope.check == "void_rate"
    counts = between(since.totals, episode.peak_totals)
    trials = say(f"{words}.trials", n=Statistic(counts.trials))
    # Returns are weighed by stake, and the weights stand in the place of the cancels.
    whole = (counts.cancels if scope.check == "return_shortfall" else counts.trials) or 1
    expected = say(
        _EXPECTED.get(scope.check, "signal.about"),
        n=Statistic(counts.expected, 1),
        share=Share(counts.expected / whole),
    )
    observed = say(f"{words}.hits", n=Statistic(counts.hits), share=Share(counts.hits / whole))
    began: Value = Slot(since.slot)
    if since.time is not None:
        began = say("signal.dated", slot=began, time=Time(since.time))
    whose = _whose(trials, scope, tiers)
    sentences = (
        say("signal.seen", since=began, trials=whose, observed=observed, expected=expected),
        _kinds_of_void(counts) if voids else None,
        say(f"signal.pattern.{episode.pattern}") if episode.pattern else None,
        say("signal.evidence", odds=_odds(episode.peak), threshold=_odds(threshold)),
        say("signal.stopped", slot=Slot(episode.peak_slot)) if resolved else None,
        say("signal.caution", causes=say(f"{words}.innocent")),
    )
    about = "player" if scope.player else f"stakes {scope.tier}" if scope.tier else "all"
    if scope.check in FURTHER_TESTS:
        about = scope.check
    return Finding(
        check=FURTHER_TESTS.get(scope.check, scope.check),
        game=scope.game or None,
        player=scope.player or None,
        subject=f"{about}, episode {episode.number}",
        slot=since.slot,
        until_slot=episode.peak_slot,
        resolved=resolved,
        stakes=scope.tier or None,
        extent=abs(counts.hits - counts.expected),
    ).saying(
        Joined(tuple(filter(None, sentences))),
        expected=say("signal.expected", expected=expected, trials=trials),
        observed=observed,
    )


def scope_of(finding: Finding) -> Scope:
    about = finding.subject.partition(",")[0]
    test = about if about in FURTHER_TESTS else finding.check
    return Scope(finding.game or "", test, finding.player or "", finding.stakes or "")


def _whose(trials: Value, scope: Scope, bounds: tuple[int, ...]) -> Value:
    if scope.player:
        return say("signal.of_player", trials=trials)
    if scope.tier:
        return say("signal.at_stakes", trials=trials, tier=_tier(scope.tier, bounds))
    return trials


def _tier(name: str, bounds: tuple[int, ...]) -> Value:
    if name == _LARGE_TIER:
        return say("tier.large")
    names = tier_names(bounds)
    if name not in names:
        return English(name)  # The tiers were changed during its episode.
    at = names.index(name)
    if at == 0:
        return say("tier.under", high=Amount(bounds[0]))
    if at == len(bounds):
        return say("tier.over", low=Amount(bounds[-1]))
    return say("tier.between", low=Amount(bounds[at - 1]), high=Amount(bounds[at]))


def _kinds_of_void(counts: Counts) -> Value | None:
    kinds = {
        "signal.void_rate.cancels": counts.cancels,
        "signal.void_rate.timeouts": counts.timeouts,
        "signal.void_rate.others": counts.hits - counts.cancels - counts.timeouts,
    }
    listed = tuple(say(kind, n=Statistic(count)) for kind, count in kinds.items() if count)
    return say("signal.kinds", kinds=Joined(listed, ", ")) if listed else None


def _odds(level: float) -> Value:
    digits = level / log(10)
    if digits < 9:
        return Statistic(float(f"{exp(level):.2g}"))
    return say("signal.power", exponent=Number(int(digits)))
