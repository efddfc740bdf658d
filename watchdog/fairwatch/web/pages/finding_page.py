"""One finding: its evidence over time, its history, and the rounds and movements behind it."""

from fastapi import HTTPException

from fairwatch.engine.casino import Casino
from fairwatch.model.findings import Finding
from fairwatch.signals.likelihoods import CHECKS
from fairwatch.signals.scoring import TrailPoint
from fairwatch.store.database import Session
from fairwatch.store.finding_lists import finding_by_id
from fairwatch.store.signals import trail_of
from fairwatch.store.tallies import DAY
from fairwatch.text.language import Language
from fairwatch.verify.finding_rounds import kind_behind, movements_behind, rounds_behind
from fairwatch.web.api.queries import place_at
from fairwatch.web.pages.lists import PAGE_SIZE, paged_rounds
from fairwatch.web.pages.plotting import Chart, Layer
from fairwatch.web.pages.rendering import Facts


def finding_facts(
    session: Session, casino: Casino, t: Language, finding_id: str, before: str
) -> Facts:
    stored = finding_by_id(session, finding_id)
    if stored is None:
        raise HTTPException(404, "No such finding is known.")
    finding = stored.finding
    trail = trail_of(session.connection, finding)
    behind = rounds_behind(session, casino, finding, place_at(before), PAGE_SIZE)
    moved = movements_behind(finding)
    return {
        "moved": moved,
        "movements": moved and session.ledger.flows_page(moved, None, PAGE_SIZE)[0],
        "stored": stored,
        "finding": finding,
        "is_signal": finding.check in CHECKS,
        "chart": _chart(t, finding, trail) if trail else None,
        "history": session.findings.history.of(finding_id),
        "behind": kind_behind(finding),
        **paged_rounds(session, casino, *behind),
    }


def _chart(t: Language, finding: Finding, trail: list[TrailPoint]) -> Chart:
    times = [each.time for each in trail if each.time is not None]
    labels = [str(each.slot) for each in trail]
    if len(times) == len(trail):
        form = "time" if times[0] // DAY == times[-1] // DAY else "day_and_time"
        labels = [t.moment(each, form) for each in times]
    evidence = [round(each.evidence_log10, 2) for each in trail]
    layers = [
        Layer("limit", t("chart.threshold"), [round(each.threshold_log10, 2) for each in trail]),
        Layer("line", t("round.evidence"), evidence),
    ]
    subject = "player" if finding.player else "tier" if finding.stakes else "all"
    note = t(
        "trail.note",
        peak=t.number(max(evidence), 1),
        threshold=t.number(trail[-1].threshold_log10, 1),
    )
    return Chart(t(f"trail.{subject}"), note, labels, layers, t.brief)
