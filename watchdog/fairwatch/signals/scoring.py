"""Feed outcomes to the tests, and turn their evidence into episodes and findings."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import pairwise
from math import exp, log
from typing import Any, NamedTuple

from msgspec import Struct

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
from fairwatch.signals import settings as budget
from fairwatch.signals.bounds import stands_out
from fairwatch.signals.e_process import Episode, EProcess, Mark, between, pack_mark
from fairwatch.signals.likelihoods import Counts, Mixture, Mixtures
from fairwatch.signals.settings import SignalSettings
from fairwatch.signals.state import PlayerState, Signal, TimelineState, Watched

_EXPECTED = {
    "void_rate": "signal.at_most",
    "unaudited_activity": "signal.at_most",
    "return_shortfall": "signal.return_shortfall.expected",
}

LARGE_TIER = "far above the usual"
"""For the large stakes of a tier that holds the usual one too. Stored, like `tier_names`."""

READING_SECONDS = 300

# A lull this short, within an outage or a cheat, does not end its episode.
_QUIET_BATCHES = 8
# With this much evidence of its own, the whole game's test is about to report a pattern too.
_EVERYONES_LEVEL = 3
# Fair play brings at most one test in ten this high, so trails take little room.
_NOTABLE_LEVEL = log(10)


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
    return Finding(
        check=scope.check,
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


def _whose(trials: Value, scope: Scope, bounds: tuple[int, ...]) -> Value:
    if scope.player:
        return say("signal.of_player", trials=trials)
    if scope.tier:
        return say("signal.at_stakes", trials=trials, tier=_tier(scope.tier, bounds))
    return trials


def _tier(name: str, bounds: tuple[int, ...]) -> Value:
    if name == LARGE_TIER:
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


class Moment(Struct, frozen=True, gc=False):
    """Which round an outcome comes from."""

    game: str
    player: str
    slot: int
    time: int | None
    end_slot: int


class Reading(NamedTuple):
    """A whole game's evidence for one check."""

    evidence_log10: float
    threshold_log10: float
    rounds: int


class TrailPoint(NamedTuple):
    """One test's evidence after so many batches."""

    slot: int
    batch: int
    time: int | None
    evidence_log10: float
    threshold_log10: float


def reading(signal: Signal, settings: SignalSettings) -> Reading:
    threshold = budget.threshold(signal.overall.share, settings)
    return Reading(signal.overall.level / log(10), threshold / log(10), signal.rounds)


class Scorer:
    def __init__(
        self, state: TimelineState, settings: SignalSettings, mixtures: Callable[[str], Mixtures]
    ) -> None:
        self.findings: dict[str, Finding] = {}
        """The latest version of each, by id."""
        self.readings: dict[tuple[str, str, int], Reading] = {}
        """The highest, by game, check and the start of each `READING_SECONDS`."""
        self.trails: list[tuple[Scope, TrailPoint]] = []
        """Of the tests whose evidence is notable."""
        self.may_resolve = True
        """False once outcomes are assumed, since those must not end an episode."""
        self._state = state
        self._settings = settings
        self._mixtures = cache(mixtures)

    def feed(
        self,
        check: str,
        outcome: int,
        at: Moment,
        player: PlayerState | None = None,
        tier: str = "",
        *,
        overall: bool = True,
    ) -> None:
        signal = self._state.games[at.game].signals.get(check) or self._new_signal(check, at)
        mixture = self._mixtures(at.game).wide[check]
        if overall:
            signal.rounds += 1
            if _add(signal.overall, mixture, outcome, at, signal):
                self._settle(signal.overall, mixture, Scope(at.game, check), at, signal)
        if tier:
            if (test := signal.tiers.get(tier)) is None:
                # One below the first bound, one above each, and `LARGE_TIER`.
                share = signal.share * budget.TIERS / (len(self._settings.stake_tiers) + 2)
                test = signal.tiers[tier] = EProcess(share)
            if _add(test, mixture, outcome, at, signal):
                self._settle(test, mixture, Scope(at.game, check, tier=tier), at, signal)
        if player:
            self.feed_player(check, outcome, at, player, signal)

    def feed_player(
        self,
        check: str,
        outcome: int,
        at: Moment,
        player: PlayerState,
        signal: Signal | None = None,
    ) -> float:
        """Return the player's evidence as it was before this outcome."""
        signal = (
            signal or self._state.games[at.game].signals.get(check) or self._new_signal(check, at)
        )
        if (test := player.tests.get(check)) is None:
            part = budget.PLAYERS if check in self._mixtures(at.game).wide else 1
            test = player.tests[check] = EProcess(
                signal.share * part * budget.player_share(player.number)
            )
        level, mixture = test.level, self._mixtures(at.game).personal[check]
        if _add(test, mixture, outcome, at, signal):
            self._settle(test, mixture, Scope(at.game, check, at.player), at, signal)
        return level

    def feed_misses(self, check: str, slots: Sequence[int]) -> None:
        """The same as a `feed` of 0 in each slot, for no game, at a fraction of the cost."""
        batch, done = self._mixtures("").wide[check].batch, 0
        while done < len(slots):
            self.feed(check, 0, Moment("", "", slots[done], None, slots[done]))
            signal = self._state.games[""].signals[check]
            pending = signal.overall.pending
            quiet = min(batch - len(pending) - 1, len(slots) - done - 1) if pending else 0
            pending += [0] * quiet
            signal.rounds += quiet
            done += 1 + quiet

    def gain(self, game: str, check: str, outcome: int) -> float:
        """The logarithm of the outcome's ratio, for the boldest cheat."""
        return self._mixtures(game).wide[check].row(outcome)[-1]

    def report(self, findings: Iterable[Finding]) -> None:
        self.findings.update((each.id, each) for each in findings)

    def end_episode(self, test: EProcess, scope: Scope) -> None:
        self._report(test, scope, resolved=True)
        self._state.watched.pop(" ".join(scope), None)
        test.restart()

    def _new_signal(self, check: str, at: Moment) -> Signal:
        games = self._state.games
        lesser = check in budget.LESSER_CHECKS
        earlier = [name in budget.LESSER_CHECKS for each in games.values() for name in each.signals]
        share = budget.signal_share(1 + earlier.count(lesser), lesser=lesser)
        divided = at.player and check in self._mixtures(at.game).personal
        signal = Signal(share, EProcess(share * budget.WHOLE_GAME if divided else share))
        games[at.game].signals[check] = signal
        return signal

    def _settle(
        self, test: EProcess, mixture: Mixture[Any], scope: Scope, at: Moment, signal: Signal
    ) -> None:
        before = test.level
        test.settle(mixture)
        if test.episode or test.level >= _NOTABLE_LEVEL:
            self._extend_trail(test, scope, at, before)
        if test is signal.overall:
            self._read(signal, scope.check, at)
        self._judge(test, mixture, scope, at, signal)

    def _extend_trail(self, test: EProcess, scope: Scope, at: Moment, before: float) -> None:
        levels = [(at.slot, test.batches, at.time, test.level)]
        if before < _NOTABLE_LEVEL and not test.episode and (opening := test.opened_at()):
            levels.insert(0, (opening.slot, test.batches - 1, opening.time, before))
        threshold = budget.threshold(test.share, self._settings) / log(10)
        for slot, batch, time, level in levels:
            self.trails.append((scope, TrailPoint(slot, batch, time, level / log(10), threshold)))

    def _read(self, signal: Signal, check: str, at: Moment) -> None:
        if at.time is not None:
            key = at.game, check, at.time - at.time % READING_SECONDS
            now = reading(signal, self._settings)
            self.readings[key] = max(now, self.readings.get(key, now))

    def _judge(
        self, test: EProcess, mixture: Mixture[Any], scope: Scope, at: Moment, signal: Signal
    ) -> None:
        episode, level = test.episode, test.level
        threshold = budget.threshold(test.share, self._settings)
        if episode is None:
            if level < threshold or (since := test.likeliest_start()) is None:
                return
            test.episodes += 1
            episode = test.episode = Episode(test.episodes, since, level, 0, 0, test.totals)
        narrow = test is not signal.overall
        if level >= episode.peak:
            episode.peak, episode.peak_totals = level, test.totals
            episode.peak_batch, episode.peak_slot = test.batches, at.end_slot
            episode.pattern = test.pattern(mixture, threshold)
            if not episode.reported:
                episode.reported = not narrow or self._is_singled_out(
                    episode, scope, signal, threshold
                )
            self._report(test, scope, resolved=False)
        elif (
            self.may_resolve
            and level < episode.peak - log(self._settings.recovery_factor)
            and test.batches - episode.peak_batch >= _QUIET_BATCHES
        ):
            self.end_episode(test, scope)
            return
        if narrow and episode.reported:
            self._state.watched[" ".join(scope)] = Watched(*scope, at.end_slot)

    def _is_singled_out(
        self, episode: Episode, scope: Scope, signal: Signal, threshold: float
    ) -> bool:
        """What befalls everyone is one incident, which the whole game's test reports."""
        if scope.check not in self._mixtures(scope.game).wide:
            return True
        if episode.pattern:
            return signal.overall.episode is None and signal.overall.level < _EVERYONES_LEVEL
        own = between(episode.since.totals, episode.peak_totals)
        now = signal.overall.current_totals(self._mixtures(scope.game).wide[scope.check])
        others = between(own, between(episode.since.everyones, now))
        return bool(scope.player and others.trials < 1) or stands_out(own, others, threshold)

    def _report(self, test: EProcess, scope: Scope, *, resolved: bool) -> None:
        if test.episode and test.episode.reported:
            threshold = budget.threshold(test.share, self._settings)
            tiers = self._settings.stake_tiers
            finding = describe(scope, test.episode, threshold, tiers, resolved=resolved)
            self.findings[finding.id] = finding


def _add(test: EProcess, mixture: Mixture[Any], outcome: int, at: Moment, signal: Signal) -> bool:
    """Return whether that completed a batch."""
    pending = test.pending
    if not pending:
        test.opening = pack_mark(Mark(at.slot, at.time, test.totals, signal.overall.totals))
    pending.append(outcome)
    return len(pending) >= mixture.batch
