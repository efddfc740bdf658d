"""The charts page. It is drawn from running totals, so its cost does not follow the rounds."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from math import ceil, sqrt
from statistics import median
from typing import Any

from fairwatch.engine.tallies import DELAY_BUCKETS, DRAW_TENTHS
from fairwatch.model.game import Game
from fairwatch.signals.bounds import Z_95, ratio_interval
from fairwatch.signals.likelihoods import CHECKS
from fairwatch.store.database import Session
from fairwatch.store.lookups import Lookups
from fairwatch.store.signals import SignalEvidence, current_evidence
from fairwatch.store.tallies import DAY, FIVE_MINUTES, HOUR
from fairwatch.text.language import Language
from fairwatch.web.pages.plotting import Chart, Layer, against_expected
from fairwatch.web.site import Site

WINDOWS = {"1h": HOUR, "1d": DAY, "7d": 7 * DAY, "all": None}

_MOST_STEPS = 30
_STEPS = (FIVE_MINUTES, 3 * FIVE_MINUTES, HOUR, 3 * HOUR, 6 * HOUR, DAY)
_VOIDS = ("void:operator", "void:timeout", "void:unknown")
_OVER_TIME = ("closed", "staked", "paid", "fair_payout", *_VOIDS)

Amounts = dict[str, float]


@dataclass(frozen=True)
class Axis:
    """Equal steps of time that end with the latest play, by the chain's clock."""

    starts: range
    period: int
    """Of the tallies that the steps are summed from."""

    @classmethod
    def over(cls, length: int, latest: int) -> "Axis":
        step = next((each for each in _STEPS if length <= each * _MOST_STEPS), None)
        step = step or DAY * ceil(length / DAY / _MOST_STEPS)
        period = max(each for each in (FIVE_MINUTES, HOUR, DAY) if each <= step)
        end = latest - latest % step + step
        return cls(range(end - ceil(length / step) * step, end, step), period)

    @classmethod
    def covering(cls, first: int, latest: int) -> "Axis":
        axis = cls.over(max(HOUR, latest - first), latest)
        step = axis.starts.step
        earlier = max(0, ceil((axis.starts[0] - first) / step))
        return cls(range(axis.starts[0] - earlier * step, axis.starts.stop, step), axis.period)

    def labels(self, t: Language) -> list[str]:
        step = self.starts.step
        form = "time" if step <= HOUR else "day_and_time" if step < DAY else "day"
        return [t.moment(start, form) for start in self.starts]


def chart_facts(session: Session, site: Site, t: Language, window: str) -> dict[str, Any]:
    casino = site.casino
    browser = Lookups(session.connection)
    first, latest = browser.first_time(), session.tallies.latest_time()
    if first is None or latest is None:
        return {"window": window or "1h", "windows": WINDOWS, "games": {}}
    window = window or ("1h" if latest - first < 2 * HOUR else "1d")
    length = WINDOWS[window]
    # A window that is longer than the audit would be drawn mostly empty.
    length = length if length and length < latest - first else None
    axis = Axis.over(length, latest) if length else Axis.covering(first, latest)
    since = axis.starts[0]
    series = browser.series(axis.period, since, axis.starts.step, _OVER_TIME)
    totals = session.tallies.totals(axis.period, since) if length else session.tallies.totals()
    history = browser.highest_evidence(axis.period, since, axis.starts.step)
    signals = sorted(current_evidence(session), key=lambda each: CHECKS.index(each.check))
    allowed = casino.rules.signals.allowed_void_share
    labels = axis.labels(t)
    slot = session.coverage.verified_slot()
    games = {}
    for name, game in casino.games.items():
        steps = [series.get(index, {}).get(name, {}) for index in range(len(labels))]
        amounts = totals.get(name, {})
        counts_voids = game.has_voids and name not in site.uncounted_voids
        games[name] = [
            *(_voids(t, labels, steps, allowed) if counts_voids else ()),
            *_returns(t, labels, steps),
            *_draws(t, amounts, game, slot),
            *_delays(t, amounts),
            *(
                _signal(t, labels, each, history.get((name, each.check), {}))
                for each in signals
                if each.game == name
            ),
        ]
    # The last step is not over yet, so its end lies in the future.
    last = max([latest, *(each.close_time or 0 for each in browser.latest_closed(1))])
    return {"window": window, "windows": WINDOWS, "games": games, "span": (since, last)}


def _voids(t: Language, labels: list[str], steps: list[Amounts], allowed: float) -> Iterator[Chart]:
    counts = [(sum(step.get(name, 0) for name in _VOIDS), step.get("closed", 0)) for step in steps]
    voids, closed = map(sum, zip(*counts, strict=True))
    if not closed:
        return
    intervals = [ratio_interval(*each) if each[1] else (None, None) for each in counts]
    lows, highs = zip(*intervals, strict=True)
    layers = [
        Layer("band", t("chart.interval"), highs, lows),
        Layer("limit", t("chart.allowed"), [allowed] * len(steps)),
        Layer("line", t("chart.voided"), [some / of if of else None for some, of in counts]),
    ]
    note = t("chart.voids_note", voids=t.number(voids), closed=t.number(closed))
    # A step with a handful of rounds has an interval that would dwarf all the others.
    usual = median(filter(None, highs))
    ceiling = 1.5 * max(allowed, usual, *(some / of for some, of in counts if of))
    yield Chart(t("check.void_rate"), note, labels, layers, t.brief_percent, ceiling=ceiling)


def _returns(t: Language, labels: list[str], steps: list[Amounts]) -> Iterator[Chart]:
    staked = [*accumulate(step.get("staked", 0) for step in steps)]
    actual, expected = (
        [
            paid / stake if stake > 0 else None
            for paid, stake in zip(accumulate(s.get(name, 0) for s in steps), staked, strict=True)
        ]
        for name in ("paid", "fair_payout")
    )
    if actual[-1] is None or expected[-1] is None:
        return
    layers = against_expected(t, expected, actual)
    note = t("chart.returns_note", actual=t.percent(actual[-1]), expected=t.percent(expected[-1]))
    yield Chart(t("chart.returns"), note, labels, layers, t.brief_percent, from_zero=False)


def _draws(t: Language, amounts: Amounts, game: Game, slot: int) -> Iterator[Chart]:
    counts = [amounts.get(f"draw:{tenth}", 0) for tenth in range(DRAW_TENTHS)]
    if not (total := sum(counts)):
        return
    mean = total / DRAW_TENTHS
    spread = Z_95 * sqrt(mean * (1 - 1 / DRAW_TENTHS))
    layers = [
        Layer(
            "band",
            t("chart.usual"),
            [mean + spread] * DRAW_TENTHS,
            [max(0, mean - spread)] * DRAW_TENTHS,
        ),
        Layer("bars", t("nav.rounds"), counts),
        Layer("expected", t("chart.theory"), [mean] * DRAW_TENTHS),
    ]
    lowest = [game.multiplier_at(tenth / DRAW_TENTHS, slot) for tenth in range(DRAW_TENTHS)]
    labels = [str(n) if bps is None else t.multiplier(bps) for n, bps in enumerate(lowest, 1)]
    name = f"{game.name}.results" if f"{game.name}.results" in t.texts else "chart.results"
    yield Chart(t(name), t(f"{name}_note"), labels, layers, t.brief)


def _delays(t: Language, amounts: Amounts) -> Iterator[Chart]:
    counts = [amounts.get(f"delay:{bucket}", 0) for bucket in range(len(DELAY_BUCKETS) + 1)]
    used = [bucket for bucket, count in enumerate(counts) if count]
    if not used:
        return
    firsts = (0, *(bound + 1 for bound in DELAY_BUCKETS))
    labels = [
        str(last) if first == last else f"{first}–{last}"
        for first, last in zip(firsts, DELAY_BUCKETS, strict=False)
    ] + [f">{DELAY_BUCKETS[-1]}"]
    shown = slice(max(0, used[0] - 2), used[-1] + 3)
    note = t("chart.delays_note", mean=t.number(amounts.get("delay_sum", 0) / sum(counts), 1))
    layers = [Layer("bars", t("nav.rounds"), counts[shown])]
    yield Chart(t("chart.delays"), note, labels[shown], layers, t.brief)


def _signal(
    t: Language, labels: list[str], now: SignalEvidence, history: dict[int, float]
) -> Chart:
    # Evidence can run into the hundreds, which would flatten the threshold against the axis.
    ceiling = ceil(3 * now.threshold_log10)
    highest = {
        step: round(max(-ceiling, min(evidence, ceiling)), 2)
        for step, evidence in ({len(labels) - 1: now.evidence_log10} | history).items()
    }
    layers = [
        Layer("limit", t("chart.threshold"), [now.threshold_log10] * len(labels)),
        Layer("line", t("chart.highest"), [*map(highest.get, range(len(labels)))]),
    ]
    note = t(
        "chart.signal_note",
        now=t.number(now.evidence_log10, 1),
        threshold=t.number(now.threshold_log10, 1),
    )
    if ceiling in highest.values():
        note += " " + t("chart.clipped", ceiling=ceiling)
    return Chart(t("chart.signal", name=t.name("check", now.check)), note, labels, layers, t.brief)
