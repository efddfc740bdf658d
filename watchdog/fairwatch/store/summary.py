"""The public totals and bounds, read in time that does not grow with the number of rounds."""

from collections.abc import Collection, Iterable
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from fairwatch.casinos import steps_of
from fairwatch.engine.casino import Casino
from fairwatch.engine.tallies import (
    CANCEL_SUMS,
    RETURN_SUMS,
    Checked,
    checked_shares,
    verdict_counts,
)
from fairwatch.engine.unseen import unbounded_voids
from fairwatch.ledger.figures import BankFigures, figures_of
from fairwatch.model.findings import CRITICAL_CHECKS, SEVERITIES, SEVERITY_OF
from fairwatch.reports.conclusion import Caveat, Conclusion, conclude
from fairwatch.signals.bounds import (
    Assurance,
    Cancels,
    Observed,
    Returns,
    Trials,
    assure,
    ratio_interval,
)
from fairwatch.signals.likelihoods import CHECKS
from fairwatch.signals.mixtures import Mixtures, mixtures_for
from fairwatch.signals.state import GameState
from fairwatch.store.database import Session
from fairwatch.store.signals import load_timeline
from fairwatch.store.tallies import DAY, FIVE_MINUTES, HOUR, Totals

# By name: how long the window is, and the period of the tallies that it is summed from.
WINDOWS = {"1h": (HOUR, FIVE_MINUTES), "1d": (DAY, HOUR), "7d": (7 * DAY, HOUR)}


# The subscriber says how long a silence its pace explains. This is for the slowest pace.
MAX_SILENCE_SECONDS = 45
MAX_LAG_SLOTS = 300
# Transactions wait a moment to be fetched all the time. This far behind, they are a backlog.
BACKLOG_LAG_SLOTS = 90


class CoverageSummary(Struct):
    first_slot: int
    audited_slot: Annotated[
        int, Meta(description="All up to here is judged, or is counted as a gap.")
    ]
    chain_slot: int
    chain_seen_at: Annotated[
        int, Meta(description="When the chain was last seen to move; 0 if never.")
    ]
    gaps: int
    blind_spots: Annotated[int, Meta(description="Truncated logs and undecodable events.")]
    unlisted_ranges: int
    unfetched_transactions: int
    slot_seconds: float | None = None
    """The length of a slot, once it has been measured."""
    silence_allowed: Annotated[
        float | None,
        Meta(description="Seconds after `chain_seen_at` from which the audit is out of date."),
    ] = None
    backfill_slot: Annotated[
        int, Meta(description="Until `audited_slot` reaches it, we are catching up.")
    ] = 0

    @property
    def lag_slots(self) -> int:
        return max(0, self.chain_slot - max(self.audited_slot, self.first_slot - 1))

    def silent_seconds(self, now: float) -> int | None:
        # A time in the future was written before our clock stepped back, and is no sign of life.
        return abs(int(now) - self.chain_seen_at) if self.chain_seen_at else None

    def caveats(self, now: float) -> list[Caveat]:
        lag, silence = self.lag_slots, self.silent_seconds(now)
        waiting = self.unfetched_transactions and lag > BACKLOG_LAG_SLOTS
        patience = min(MAX_SILENCE_SECONDS, self.silence_allowed or MAX_SILENCE_SECONDS)
        applies: dict[Caveat, object] = {
            "never_seen": silence is None,
            "silent": silence is not None and silence > patience,
            "behind": lag > MAX_LAG_SLOTS,
            "backlog": self.unlisted_ranges or waiting or self.audited_slot < self.backfill_slot,
        }
        return [caveat for caveat, holds in applies.items() if holds]


class Headline(Conclusion, frozen=True):
    """The conclusion of an audit that is still running."""

    lag_slots: int
    silent_seconds: int | None
    """Since the chain was last seen to move; None if it never was."""
    rechecking: int
    """Those of the critical findings whose transactions are yet to be read a second time."""


class Summary(Struct):
    coverage: CoverageSummary
    totals: dict[str, Totals]
    """By window, and under `all`. Windows end at the latest play, by the chain's own clock."""

    def tally(self, game: str, name: str, window: str = "all") -> float:
        return self.totals[window].get(game, {}).get(name, 0)

    def rounds(self, games: Iterable[str]) -> dict[str, dict[str, int]]:
        return verdict_counts(self.totals["all"], games)

    def checked(self, games: Iterable[str]) -> dict[str, Checked]:
        return checked_shares(self.totals["all"], self.rounds(games))

    def voids(self, game: str, window: str = "all") -> float:
        amounts = self.totals[window].get(game, {}).items()
        return sum(amount for name, amount in amounts if name.startswith("void:"))

    def void_ratio(self, game: str, window: str = "all") -> float:
        return self.voids(game, window) / (self.tally(game, "closed", window) or 1)

    def void_interval(self, game: str, window: str = "all") -> tuple[float, float]:
        """A 95% interval for the share of closed rounds that were cancelled."""
        return ratio_interval(self.voids(game, window), self.tally(game, "closed", window))

    def returns(self, game: str, window: str = "all") -> tuple[float, float] | None:
        """The share of stakes that was paid back, and the share that fair play pays on average."""
        staked = self.tally(game, "staked", window)
        if staked < 1:
            return None
        paid, fair = (self.tally(game, name, window) for name in ("paid", "fair_payout"))
        return paid / staked, fair / staked

    def conclusion(self, caveats: Collection[Caveat] = ()) -> Conclusion:
        """A warning that has ended counts until someone has looked at it."""
        standing = {
            game: {
                check: amounts.get(f"open:{check}", 0) + amounts.get(f"faded:{check}", 0)
                for check in SEVERITY_OF
            }
            for game, amounts in self.totals["all"].items()
        }
        return conclude(standing, self.totals["all"], caveats)

    def headline(self, now: float) -> Headline:
        coverage = self.coverage
        conclusion = self.conclusion(coverage.caveats(now))
        announced = sum(
            _across_games(self.totals["all"], f"announced:{check}") for check in CRITICAL_CHECKS
        )
        return Headline(
            **asdict(conclusion),
            lag_slots=coverage.lag_slots,
            silent_seconds=coverage.silent_seconds(now),
            rechecking=conclusion.critical - announced,
        )

    def open_findings(self) -> dict[str, int]:
        counts = dict.fromkeys(SEVERITIES, 0)
        for check, severity in SEVERITY_OF.items():
            counts[severity] += _across_games(self.totals["all"], f"open:{check}")
        return {str(severity): count for severity, count in counts.items()}


def read_summary(session: Session, *, windows: bool = True) -> Summary:
    """Without `windows`, only the totals of all time are read."""
    # Read first, so that the totals hold at least what it claims.
    audited_slot = session.coverage.audited_slot()
    checkpoint = session.coverage.checkpoint()
    totals = {"all": session.tallies.totals()}
    end = (session.tallies.latest_time() or 0) + FIVE_MINUTES
    for window, (length, period) in WINDOWS.items() if windows else ():
        totals[window] = session.tallies.totals(period, end - length)
    blind = ("open:logs_truncated", "open:event_undecodable")
    coverage = CoverageSummary(
        checkpoint.first_slot if checkpoint else 0,
        audited_slot,
        checkpoint.chain_slot if checkpoint else 0,
        int(checkpoint.chain_seen_at) if checkpoint else 0,
        _across_games(totals["all"], "open:coverage_gap"),
        sum(_across_games(totals["all"], name) for name in blind),
        *session.backlog.size(),
        slot_seconds=checkpoint.slot_seconds if checkpoint else None,
        silence_allowed=checkpoint.silence_allowed if checkpoint else None,
        backfill_slot=checkpoint.backfill_slot if checkpoint else 0,
    )
    return Summary(coverage, totals)


def read_bank(session: Session, casino: Casino) -> BankFigures:
    return figures_of(session.ledger.books(), casino.rules.ledger)


def _across_games(totals: Totals, name: str) -> int:
    return int(sum(amounts.get(name, 0) for amounts in totals.values()))


class AssuranceReader:
    def __init__(self, casino: Casino) -> None:
        self._games = [*casino.games]
        self._settings = casino.rules.signals
        self._unbounded_voids = unbounded_voids(casino)

    def __call__(self, session: Session) -> list[Assurance]:
        """Its cost does not grow with the number of rounds."""
        states, totals = load_timeline(session).games, session.tallies.totals()
        observed = {
            game: self._observed(game, states.get(game) or GameState(), totals.get(game, {}))
            for game in self._games
        }
        fired = {
            (game, check)
            for game, amounts in totals.items()
            for check in CHECKS
            if amounts.get(f"standing:{check}")
        }
        return [*assure(observed, fired), *session.witnesses.bounds()]

    def _observed(self, game: str, state: GameState, amounts: dict[str, float]) -> Observed:
        mixtures = mixtures_for(self._settings, steps_of(game))
        checks = "void_rate", "loss_rate", "board_targeting", "result_bias", "lucky_player"
        voids, picks, boards, draws, luck = (_trials(state, check, mixtures) for check in checks)
        rounds, *sums = (amounts.get(name, 0) for name in RETURN_SUMS)
        return Observed(
            round(voids.trials - voids.hits),
            None if game in self._unbounded_voids else voids._replace(expected=0),
            picks,
            boards,
            draws,
            luck,
            Returns(int(rounds), *sums),
            Cancels(*(round(amounts.get(name, 0)) for name in CANCEL_SUMS)),
            checked_shares({game: amounts}, [game])[game].payouts not in (None, 1),
            bool(amounts.get("verdict:unverifiable")),
            bool(state.cadence.delays),
            steps_of(game) is not None,
        )


def _trials(state: GameState, check: str, mixtures: Mixtures) -> Trials:
    if (signal := state.signals.get(check)) is None:
        return Trials()
    return Trials(signal.rounds, *signal.overall.current_totals(mixtures.wide[check])[:3])
