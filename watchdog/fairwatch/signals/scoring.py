"""Feed outcomes to the tests, and turn their evidence into episodes and findings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import log
from typing import Any, NamedTuple

from msgspec import Struct

from fairwatch.model.findings import Finding
from fairwatch.signals import settings as budget
from fairwatch.signals.bounds import stands_out
from fairwatch.signals.e_process import Episode, EProcess, Mark, between, pack_mark
from fairwatch.signals.episodes import Scope, describe
from fairwatch.signals.likelihoods import CHECKS, STEERED
from fairwatch.signals.mixtures import BAND, Mixture, Mixtures
from fairwatch.signals.settings import SignalSettings
from fairwatch.signals.stakes import UNWEIGHED, Recent
from fairwatch.signals.state import PlayerState, Signal, TimelineState, Watched

READING_SECONDS = 300
_LOG_10 = log(10)

# A lull this short, within an outage or a cheat, does not end its episode.
_QUIET_BATCHES = 8
# With this much evidence of its own, the whole game's test is about to report a pattern too.
_EVERYONES_LEVEL = 3
# Fair play brings at most one test in ten this high, so trails take little room.
_NOTABLE_LEVEL = log(10)
# Evidence with too little money behind it is kept only this far above the threshold.
_IMMATERIAL_LEAD = 5

_Lane = tuple[Signal, Mixture[Any], Mixture[Any]]
"""Where one game's outcomes for one check go: the signal, its wide mixture and its personal one."""


class Moment(Struct, frozen=True, gc=False):
    """Which round an outcome comes from."""

    game: str
    player: str
    slot: int
    time: int | None
    end_slot: int
    band: int = UNWEIGHED
    token: str = ""
    stake: float = 0
    tier: str = ""
    steered: bool = False
    """Its player could have kept it off the record, or put it there."""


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
    return Reading(signal.overall.level / _LOG_10, threshold / _LOG_10, signal.rounds)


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
        self.assumed: set[str] = set()
        """The games in which outcomes have been assumed, which must not end an episode."""
        self._state = state
        self._settings = settings
        self._mixtures = mixtures
        self._lanes: defaultdict[str, dict[str, _Lane]] = defaultdict(dict)

    def feed(
        self,
        check: str,
        outcome: int,
        at: Moment,
        player: PlayerState | None = None,
        tier: str = "",
        amount: float = 0,
        overall: bool = True,
    ) -> None:
        """`amount` is the money in this round that speaks for a warning."""
        signal, wide, personal = self._lanes[at.game].get(check) or self._lane(check, at)
        entry = outcome + at.band * BAND
        if overall:
            signal.rounds += 1
            (test := signal.overall).pending.append(entry)
            if amount or not 1 < len(test.pending) < wide.batch:
                self._tend(test, wide, signal, at, amount, (at.game, check, "", ""))
        if tier:
            (test := signal.tiers.get(tier) or self._new_tier(signal, tier)).pending.append(entry)
            if amount or not 1 < len(test.pending) < wide.batch:
                self._tend(test, wide, signal, at, amount, (at.game, check, "", tier))
        if player:
            test = player.tests.get(check) or _players_test(signal, player, check)
            test.pending.append(entry)
            if amount or not 1 < len(test.pending) < personal.batch:
                self._tend(test, personal, signal, at, amount, (at.game, check, at.player, ""))

    def feed_misses(self, check: str, slots: Sequence[int]) -> None:
        """The same as a `feed` of 0 in each slot, for no game, at a fraction of the cost."""
        done = 0
        while done < len(slots):
            self.feed(check, 0, Moment("", "", slots[done], None, slots[done]))
            signal, mixture, _ = self._lanes[""][check]
            pending = signal.overall.pending
            quiet = min(mixture.batch - len(pending), len(slots) - done) - 1 if pending else 0
            pending += [0] * quiet
            signal.rounds += quiet
            done += 1 + quiet

    def report(self, findings: Iterable[Finding]) -> None:
        self.findings.update((each.id, each) for each in findings)

    def end_episode(self, test: EProcess, scope: Scope) -> None:
        self._report(test, scope, resolved=True)
        self._state.watched.pop(" ".join(scope), None)
        test.restart()

    def _lane(self, check: str, at: Moment) -> _Lane:
        mixtures = self._mixtures(at.game)
        wide, personal = mixtures.wide[check], mixtures.personal.get(check)
        signal = self._state.games[at.game].signals.get(check)
        signal = signal or self._new_signal(check, at.game, divided=bool(at.player and personal))
        return self._lanes[at.game].setdefault(check, (signal, wide, personal or wide))

    def _new_signal(self, check: str, game: str, *, divided: bool) -> Signal:
        games = self._state.games
        lesser = check in budget.LESSER_CHECKS
        earlier = [name in budget.LESSER_CHECKS for each in games.values() for name in each.signals]
        share = budget.signal_share(1 + earlier.count(lesser), lesser=lesser)
        signal = Signal(share, EProcess(share * budget.WHOLE_GAME if divided else share))
        return games[game].signals.setdefault(check, signal)

    def _new_tier(self, signal: Signal, tier: str) -> EProcess:
        # One below the first bound, one above each, and `_LARGE_TIER`.
        share = signal.share * budget.TIERS / (len(self._settings.stake_tiers) + 2)
        return signal.tiers.setdefault(tier, EProcess(share))

    def _tend(
        self,
        test: EProcess,
        mixture: Mixture[Any],
        signal: Signal,
        at: Moment,
        amount: float,
        about: tuple[str, str, str, str],
    ) -> None:
        """After an outcome that has money at issue, or begins or ends a batch."""
        if amount:
            self._put_at_issue(test, amount, at)
        if len(test.pending) == 1:
            test.opening = pack_mark(Mark(at.slot, at.time, test.totals, signal.overall.totals))
        if len(test.pending) < mixture.batch:
            if amount and test.level > 0 and not test.episode:
                # The evidence may have been waiting for this money.
                self._judge(test, mixture, Scope(*about), at, signal)
            return
        before, check, overall = test.level, about[1], test is signal.overall
        if overall and check == "lucky_player" and not test.batches:
            # In stored state, the players so far may have been given all of their part.
            left = budget.share_left(self._state.games[at.game].players)
            test.share = signal.share * budget.LUCKY_GAME * left
        test.settle(mixture)
        if test.episode or test.level >= _NOTABLE_LEVEL:
            self._extend_trail(test, Scope(*about), at, before)
        if overall and check in CHECKS and at.time is not None:
            self._read(signal, (at.game, check, at.time - at.time % READING_SECONDS))
        if test.episode or test.level > 0:
            self._judge(test, mixture, Scope(*about), at, signal)

    def _extend_trail(self, test: EProcess, scope: Scope, at: Moment, before: float) -> None:
        levels = [(at.slot, test.batches, at.time, test.level)]
        if before < _NOTABLE_LEVEL and not test.episode and (opening := test.opened_at()):
            levels.insert(0, (opening.slot, test.batches - 1, opening.time, before))
        threshold = budget.threshold(test.share, self._settings) / _LOG_10
        for slot, batch, time, level in levels:
            self.trails.append((scope, TrailPoint(slot, batch, time, level / _LOG_10, threshold)))

    def _read(self, signal: Signal, key: tuple[str, str, int]) -> None:
        highest = self.readings.get(key)
        if highest is None or signal.overall.level / _LOG_10 >= highest.evidence_log10:
            self.readings[key] = reading(signal, self._settings)

    def _judge(
        self, test: EProcess, mixture: Mixture[Any], scope: Scope, at: Moment, signal: Signal
    ) -> None:
        episode, level = test.episode, test.level
        threshold = budget.threshold(test.share, self._settings)
        if episode is None:
            if level < threshold or (since := test.likeliest_start()) is None:
                return
            if not self._is_material(test, scope, at):
                test.forgo(threshold + _IMMATERIAL_LEAD)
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
            scope.game not in self.assumed
            and level < episode.peak - log(self._settings.recovery_factor)
            and test.batches - episode.peak_batch >= _QUIET_BATCHES
        ):
            self.end_episode(test, scope)
            return
        if narrow and episode.reported:
            self._state.watched[" ".join(scope)] = Watched(*scope, at.end_slot)

    def _put_at_issue(self, test: EProcess, amount: float, at: Moment) -> None:
        stakes = self._state.games[at.game].stakes
        if (issue := (test.at_issue or {}).get(at.token)) is None:
            kept = {token: each for token, each in (test.at_issue or {}).items() if token in stakes}
            test.at_issue = kept | {at.token: (issue := Recent())}
        issue.add(amount, int(stakes[at.token].age))

    def _is_material(self, test: EProcess, scope: Scope, at: Moment) -> bool:
        """What players could have staged needs a share of the game's money behind it."""
        stakes = self._state.games[at.game].stakes
        if not (stakes and at.player and (at.steered or scope.check in STEERED)):
            return True
        issues = (test.at_issue or {}).items()
        return any(token in stakes and stakes[token].is_material(each) for token, each in issues)

    def _is_singled_out(
        self, episode: Episode, scope: Scope, signal: Signal, threshold: float
    ) -> bool:
        """What befalls everyone is one incident, which the whole game's test reports."""
        if scope.check == "lucky_player":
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


def _players_test(signal: Signal, player: PlayerState, check: str) -> EProcess:
    part = budget.LUCKY_PLAYERS if check == "lucky_player" else budget.PLAYERS
    share = signal.share * part * budget.player_share(player.number)
    return player.tests.setdefault(check, EProcess(share))
