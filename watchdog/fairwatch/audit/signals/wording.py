"""A signal in plain words."""

from datetime import UTC, datetime
from itertools import pairwise
from math import exp, log
from typing import NamedTuple

from fairwatch.audit.findings import Finding
from fairwatch.audit.signals.e_process import Episode, between
from fairwatch.audit.signals.wagers import Counts


class Scope(NamedTuple):
    """What one test is about: a game, or one of its players or stake tiers."""

    game: str
    check: str
    player: str = ""
    tier: str = ""


class _Words(NamedTuple):
    hits: str
    trials: str
    innocent: str


_WORDS = {
    "void_rate": _Words(
        "voided or abandoned",
        "rounds",
        "an outage of the casino or the cluster, players who walk away from their games, or "
        "closes that are missing from our input",
    ),
    "loss_rate": _Words(
        "busts",
        "picks",
        "winning games that were voided, left open or missing from our input, since those "
        "leave only the busts on the record",
    ),
    "board_targeting": _Words(
        "with a mine under a tile of the player's previous game",
        "boards",
        "winning games that were voided, left open or missing from our input",
    ),
    "result_bias": _Words(
        "in the lower half of their range",
        "results",
        "good results that are missing from our input, or a faulty source of randomness",
    ),
    "start_timing": _Words(
        "with a result that favours the house",
        "late starts",
        "good results that were voided or are missing from our input. Congestion makes starts "
        "late, but it cannot choose their results",
    ),
}


def tier_names(bounds: tuple[int, ...]) -> list[str]:
    edges = [f"{bound:,}" for bound in bounds]
    if not edges:
        return []
    middle = (f"from {low} to under {high}" for low, high in pairwise(edges))
    return [f"under {edges[0]}", *middle, f"of {edges[-1]} or more"]


def describe(scope: Scope, episode: Episode, threshold: float, *, resolved: bool) -> Finding:
    words, since = _WORDS[scope.check], episode.since
    counts = between(since.totals, episode.peak_totals)
    bound = "at most" if scope.check == "void_rate" else "about"
    expected = f"{bound} {counts.expected:,.1f} ({counts.expected / (counts.trials or 1):.1%})"
    observed = f"{counts.hits:,.0f} ({counts.hits / (counts.trials or 1):.1%})"
    among = f"of {counts.trials:,.0f} {words.trials}"
    whose = " of this player" if scope.player else scope.tier and f" at stakes {scope.tier}"
    sentences = (
        f"Since slot {since.slot}{_date(since.time)}, {among}{whose} we saw {observed} "
        f"{words.hits}, and expected {expected}.",
        _kinds_of_void(counts) if scope.check == "void_rate" else "",
        f"The evidence against fair play reached {_odds(episode.peak)} to 1; this test warns at "
        f"{_odds(threshold)} to 1.",
        f"It has stopped; the evidence was strongest at slot {episode.peak_slot}." * resolved,
        f"This is statistics, not proof. Innocent causes: {words.innocent}.",
    )
    about = "player" if scope.player else f"stakes {scope.tier}" if scope.tier else "all"
    return Finding(
        check=scope.check,
        game=scope.game,
        player=scope.player or None,
        subject=f"{about}, episode {episode.number}",
        slot=since.slot,
        until_slot=episode.peak_slot,
        expected=f"{expected} {among}",
        observed=f"{observed} {words.hits}",
        detail=" ".join(filter(None, sentences)),
        resolved=resolved,
        stakes=scope.tier or None,
    )


def _kinds_of_void(counts: Counts) -> str:
    kinds = {
        "cancelled by the operator": counts.cancels,
        "left until the time-out": counts.timeouts,
        "cancelled under a time-out that we do not know": (
            counts.hits - counts.cancels - counts.timeouts
        ),
    }
    listed = ", ".join(f"{count:,.0f} {kind}" for kind, count in kinds.items() if count)
    return f"Of those: {listed}." if listed else ""


def _odds(level: float) -> str:
    digits = level / log(10)
    return f"{float(f'{exp(level):.2g}'):,.0f}" if digits < 9 else f"over 10^{int(digits)}"


def _date(time: int | None) -> str:
    return "" if time is None else f" ({datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC)"
