"""Judge everything that is stored again, after the IDL or the rules were corrected."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.audit.casino import Casino
from fairwatch.audit.engine.core import Engine
from fairwatch.audit.findings import Finding
from fairwatch.audit.unreadable import unaudited_finding, undecodable_finding
from fairwatch.chain.borsh import UndecodableError
from fairwatch.pipeline.monitor.own_blindness import OwnBlindness
from fairwatch.pipeline.monitor.role import STAGE, monitor_step
from fairwatch.pipeline.monitor.rule_changes import remember_rules, rule_changes
from fairwatch.store.coverage import Review
from fairwatch.store.database import Database
from fairwatch.store.engine_storage import SqlStorage
from fairwatch.store.finding_history import Entry, SettingChange
from fairwatch.store.findings import Findings
from fairwatch.store.session import Session

_PAGE = 1000


class Reaudit(Struct):
    settings: tuple[SettingChange, ...] = ()
    rounds: int = 0
    raised: dict[str, Finding] = {}
    withdrawn: dict[str, Finding] = {}
    changed: dict[str, Finding] = {}
    """Critical findings that stand, with other figures."""
    resolved: dict[str, Finding] = {}

    def take_note(self, findings: Findings) -> None:
        """A finding that comes and goes on the way is no change."""
        for finding in findings.raised:
            if self.withdrawn.pop(finding.id, None) is None:
                self.raised[finding.id] = finding
        for finding in findings.ended:
            if self.raised.pop(finding.id, None) is None:
                ended = self.withdrawn if finding.id in findings.withdrawn else self.resolved
                ended[finding.id] = finding
        # One that had ended already does not end again.
        for finding_id, finding in findings.withdrawn.items():
            if finding.resolved:
                self.withdrawn[finding_id] = finding
        self.changed |= {each.id: each for each in findings.changed if each.id not in self.raised}


def reaudit(
    database: Database,
    casino: Casino,
    progress: Callable[[int], None],
    *,
    by: str | None = None,
    reason: str | None = None,
) -> Reaudit:
    """Works in short transactions, so it can be interrupted and can run beside the service."""
    with database.read() as session:
        outcome = Reaudit(rule_changes(session, casino))
        blindness = OwnBlindness(session)
    occasion = Entry("changed", time.time(), by, reason, "reaudit", outcome.settings)

    @contextmanager
    def step() -> Iterator[Session]:
        with database.write() as session:
            session.findings.occasion = occasion
            yield session
        outcome.take_note(session.findings)

    after_round: tuple[str, str] | None = ("", "")
    while after_round:
        with step() as session:
            session.lock(STAGE)
            page = session.rounds.page(after_round, _PAGE)
            Engine(casino, SqlStorage(session)).rejudge(each.key for each in page)
        outcome.rounds += len(page)
        progress(outcome.rounds)
        after_round = (page[-1].id, page[-1].game) if page else None
    after_event: tuple[str, int] | None = ("", -1)
    while after_event:
        with step() as session:
            after_event = _place_loose_events(session, casino, after_event, blindness)
    with step() as session:
        session.lock(STAGE)
        _recheck_sequence_gaps(session, casino)
        blindness.withdraw_explained(session, casino)
        for game in casino.games:
            Engine(casino, SqlStorage(session)).end_doubt(game)
        progress_so_far = session.coverage.review() or Review()
        session.coverage.save_review(replace(progress_so_far, overdue_slot=0))
    more = True
    while more:
        with step() as session:
            more = monitor_step(session, casino)
            remember_rules(session, casino)
    return outcome


def _place_loose_events(
    session: Session, casino: Casino, after: tuple[str, int], blindness: OwnBlindness
) -> tuple[str, int] | None:
    events = session.loose_events.page(after, _PAGE)
    readable = []
    for event in events:
        try:
            casino.bind(event)
            readable.append(event)
        except UndecodableError:
            continue
    by_finding = {undecodable_finding(each, UndecodableError()).id: each for each in readable}
    session.findings.withdraw(by_finding)
    blindness.explain(
        event
        for finding_id, event in by_finding.items()
        if finding_id in session.findings.withdrawn
        and (casino.bind(event) or not casino.unaudited(event))
    )
    harmless = [
        casino.layouts.at(e.slot).match(e.payload)
        for e in readable
        if casino.bind(e) or not casino.unaudited(e)
    ]
    session.findings.withdraw(unaudited_finding(each.name).id for each in harmless if each)
    session.loose_events.remove(events)
    Engine(casino, SqlStorage(session)).add(events)
    return (events[-1].signature, events[-1].position) if events else None


def _recheck_sequence_gaps(session: Session, casino: Casino) -> None:
    gaps = (each.finding for each in session.findings.page(check_name="coverage_gap"))
    rounds = session.rounds.among((each.game, each.subject) for each in gaps if each.game)
    Engine(casino, SqlStorage(session)).check_counters([each.round for each in rounds])
