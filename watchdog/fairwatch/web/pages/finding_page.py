"""One finding: its evidence over time, its history, and what is behind it."""

import re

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
from fairwatch.verify.finding_rounds import (
    citations_behind,
    is_pruned,
    kind_behind,
    movements_behind,
)
from fairwatch.web.api.behind import Behind
from fairwatch.web.api.queries import CURSORS, place_at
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
    behind = Behind(session, casino, finding)
    # The form of `before` tells which of the lists is being paged.
    at = {name: before for name, form in CURSORS.items() if re.fullmatch(form, before)}
    rounds, older = behind.rounds(at.get("rounds"), PAGE_SIZE)
    return {
        "moved": movements_behind(finding),
        "movements": behind.movements(at.get("movements"), PAGE_SIZE),
        "cited": citations_behind(finding),
        "transactions": behind.transactions(at.get("transactions"), PAGE_SIZE),
        "totals": {name: behind.total(name) for name in CURSORS},
        "pruned": is_pruned(session, finding),
        "stored": stored,
        "finding": finding,
        "is_signal": finding.check in CHECKS,
        "chart": _chart(t, finding, trail) if trail else None,
        "history": session.findings.history.of(finding_id),
        "behind": kind_behind(finding),
        **paged_rounds(session, casino, rounds, place_at(older)),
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
