"""The one rule that sums the audit up, for the pages, the badge and the API alike."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from fairwatch.model.findings import CRITICAL_CHECKS
from fairwatch.signals.bounds import Assurance
from fairwatch.store.summary import CoverageSummary, Summary

State = Literal["proof", "suspicion", "stale", "partial", "unchecked", "healthy"]
Caveat = Literal["never_seen", "silent", "behind", "gaps", "blind_spots", "backlog"]

# The subscriber says how long a silence its pace explains. This is for the slowest pace.
MAX_SILENCE_SECONDS = 45
MAX_LAG_SLOTS = 300
# Transactions wait a moment to be fetched all the time. This far behind, they are a backlog.
BACKLOG_LAG_SLOTS = 90

TITLES: dict[State, str] = {
    "proof": "A check that cannot fail by chance has failed",
    "suspicion": "Something needs a closer look, and nothing is proved",
    "stale": "The audit is not up to date",
    "partial": "Part of the history has not been checked",
    "unchecked": "Nothing has been checked yet",
    "healthy": "Every check that could run has held",
}


class Headline(Struct, frozen=True):
    state: State
    """The gravest that applies, in the order of `State`. Only `healthy` may be shown as green."""
    caveats: list[Caveat]
    """All that is wrong with our coverage, whatever the state."""
    lag_slots: int
    silent_seconds: int | None
    """Since the chain was last seen to move; None if it never was."""
    critical: int
    rechecking: int
    """Those of the critical findings whose transactions are yet to be read a second time."""
    warnings: int
    checked: int
    """Rounds that are verified, void or a mismatch."""
    unverifiable: int

    @property
    def out_of_date(self) -> bool:
        """Also when a finding leads, and so hides it from `state`."""
        return _out_of_date(self.caveats, self.checked)


def headline(summary: Summary, now: float) -> Headline:
    coverage = summary.coverage
    lag = max(0, coverage.chain_slot - max(coverage.audited_slot, coverage.first_slot - 1))
    # A time in the future was written before our clock stepped back, and is no sign of life.
    silence = abs(int(now) - coverage.chain_seen_at) if coverage.chain_seen_at else None
    caveats = _caveats(coverage, lag, silence)
    findings = summary.open_findings()
    checked = _total(summary, "verdict:verified", "verdict:void", "verdict:mismatch")
    applies: dict[State, object] = {
        "proof": findings["critical"],
        "suspicion": findings["warning"],
        "stale": _out_of_date(caveats, checked),
        "partial": {"gaps", "blind_spots", "backlog"} & {*caveats},
        "unchecked": not checked,
    }
    announced = _total(summary, *(f"announced:{check}" for check in CRITICAL_CHECKS))
    return Headline(
        next((state for state, holds in applies.items() if holds), "healthy"),
        caveats,
        lag,
        silence,
        findings["critical"],
        findings["critical"] - announced,
        findings["warning"],
        checked,
        _total(summary, "verdict:unverifiable"),
    )


def too_early(assurance: Iterable[Assurance]) -> bool:
    """No cheat that shows only over many rounds has been ruled out, so green is not earned."""
    return not any(each.at_most is not None and each.at_most < 1 for each in assurance)


def _out_of_date(caveats: list[Caveat], checked: int) -> bool:
    return "silent" in caveats or "behind" in caveats or ("never_seen" in caveats and checked > 0)


def _caveats(coverage: CoverageSummary, lag: int, silence: int | None) -> list[Caveat]:
    waiting = coverage.unfetched_transactions and lag > BACKLOG_LAG_SLOTS
    catching_up = coverage.audited_slot < coverage.backfill_slot
    patience = min(MAX_SILENCE_SECONDS, coverage.silence_allowed or MAX_SILENCE_SECONDS)
    applies: dict[Caveat, object] = {
        "never_seen": silence is None,
        "silent": silence is not None and silence > patience,
        "behind": lag > MAX_LAG_SLOTS,
        "gaps": coverage.gaps,
        "blind_spots": coverage.blind_spots,
        "backlog": coverage.unlisted_ranges or waiting or catching_up,
    }
    return [caveat for caveat, holds in applies.items() if holds]


def _total(summary: Summary, *names: str) -> int:
    return int(sum(summary.tally(game, name) for game in summary.totals["all"] for name in names))
