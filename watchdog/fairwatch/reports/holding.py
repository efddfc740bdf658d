"""For how long a finding held, so that it belongs to each of those days."""

from collections.abc import Iterable, Mapping

from msgspec.structs import astuple

from fairwatch.model.findings import Facts, Finding
from fairwatch.model.values import Count, Joined, Share, Statistic, Value, say
from fairwatch.reports.statement import SlotSpan
from fairwatch.signals.bounds import Observed
from fairwatch.signals.likelihoods import CHECKS

TERM_CHECKS = ("terms_changed", "terms_improved")
LASTING_CHECKS = (
    *CHECKS,
    *TERM_CHECKS,
    "program_closed",
    "bank_short",
    "unexplained_outflow",
    "winnings_unpaid",
)
"""These report a state of things. Any other reports what took place in its own slots."""


def is_lasting(finding: Finding) -> bool:
    return finding.check in LASTING_CHECKS and not (finding.round or finding.resolved)


def endings(findings: Iterable[Finding]) -> dict[str, Finding | None]:
    """By id, those that outlast their own slots, each with the change that ended it, if any.

    A change of terms holds until it is undone. Better terms, or the old ones, begin nothing.
    """
    ended: dict[str, Finding | None] = {}
    standing: dict[tuple[str | None, str], list[Finding]] = {}
    for finding in sorted(filter(is_lasting, findings), key=lambda each: each.slot or 0):
        term, dated, _ = finding.subject.partition(" from ")
        begins = finding.check != "terms_improved"
        if finding.check in TERM_CHECKS and dated and _is_everyones(finding):
            earlier = standing.get((finding.game, term), [])
            undone = [each for each in earlier if _undoes(finding, each)]
            ended |= {each.id: finding for each in undone}
            begins &= all(_values(each)[0] != _values(finding)[1] for each in undone)
            kept = [each for each in earlier if each not in undone]
            standing[finding.game, term] = kept + [finding] * begins
        if begins:
            ended[finding.id] = None
    return ended


def _is_everyones(change: Finding) -> bool:
    """Better terms for a few, who may be the house, end nothing."""
    detail = change.facts.detail if change.facts else None
    return not change.player and not (
        isinstance(detail, Joined) and say("terms.better") in detail.parts
    )


def _undoes(later: Finding, change: Finding) -> bool:
    (usual, given), (_, now) = _values(change), _values(later)
    if isinstance(usual, int) and isinstance(given, int) and isinstance(now, int):
        return (now - usual) * (given - usual) <= 0
    return True  # It was stored as text.


def _values(change: Finding) -> list[object]:
    facts = change.facts or Facts()
    return [each and astuple(each)[0] for each in (facts.expected, facts.observed)]


def in_period(
    finding: Finding, span: SlotSpan, observed: Observed | None, verdicts: Mapping[str, int]
) -> Finding:
    """A warning that reaches beyond the period says so, after the period's own figures."""
    first, last = finding.slot or 0, finding.until_slot or finding.slot or 0
    within = finding.slot is None or (span.first <= first and last <= span.last)
    if within or finding.round or finding.severity != "warning":
        return finding
    facts = finding.facts or Facts()
    expected, seen = facts.expected, facts.observed
    notes: list[Value | None] = [say("report.other_days" if last > first else "report.earlier")]
    if (
        observed
        and finding.subject.startswith("all,")
        and (own := _own(finding.check, observed, verdicts))
    ):
        expected, seen = own
        notes.insert(0, say("report.own_figures", observed=seen))
    detail = Joined(tuple(filter(None, (*notes, facts.detail))))
    return finding.saying(detail, expected=expected, observed=seen)


def _own(
    check: str, observed: Observed, verdicts: Mapping[str, int]
) -> tuple[Value | None, Value] | None:
    """What was expected in the period, and what was seen."""
    if check == "void_rate":
        closed = sum(count for verdict, count in verdicts.items() if verdict != "open")
        return None, say("report.own_voids", n=Count(verdicts.get("void", 0)), closed=Count(closed))
    tests = {
        "loss_rate": observed.picks,
        "board_targeting": observed.boards,
        "result_bias": observed.draws,
    }
    if not (own := tests.get(check)) or not own.trials:
        return None
    about = say(
        "signal.about", n=Statistic(own.expected, 1), share=Share(own.expected / own.trials)
    )
    trials = say(f"signal.{check}.trials", n=Statistic(own.trials))
    hits = say(f"signal.{check}.hits", n=Statistic(own.hits), share=Share(own.hits / own.trials))
    return say("signal.expected", expected=about, trials=trials), hits
