"""For how long a finding held, so that it belongs to each of those days."""

from collections.abc import Iterable, Mapping

from fairwatch.model.findings import Facts, Finding
from fairwatch.model.values import Count, Joined, Share, Statistic, Value, say
from fairwatch.reports.statement import SlotSpan
from fairwatch.signals.bounds import Observed
from fairwatch.signals.likelihoods import CHECKS

LASTING_CHECKS = (
    *CHECKS,
    "terms_changed",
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

    A term holds for everyone until its next change. Going back to the first value begins nothing.
    """
    ended: dict[str, Finding | None] = {}
    changes: dict[tuple[str | None, str], list[Finding]] = {}
    for finding in sorted(filter(is_lasting, findings), key=lambda each: each.slot or 0):
        term, dated, _ = finding.subject.partition(" from ")
        if finding.check == "terms_changed" and dated and not finding.player:
            earlier = changes.setdefault((finding.game, term), [])
            if earlier and earlier[-1].id in ended:
                ended[earlier[-1].id] = finding
            earlier.append(finding)
            first, latest = (each.facts or Facts() for each in (earlier[0], finding))
            if first.expected == latest.observed:
                continue
        ended[finding.id] = None
    return ended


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
