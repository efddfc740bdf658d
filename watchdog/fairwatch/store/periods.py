"""Feed a period's rounds to a report, in many short transactions that hold nobody up."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sqlalchemy import ClauseElement, ColumnElement, false, func, select, text, true

from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.storage import RoundRef, StoredRound
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import VERDICTS, Round
from fairwatch.model.values import Count, Phrase, Slot, say
from fairwatch.reports.compiler import Compiler
from fairwatch.reports.holding import LASTING_CHECKS
from fairwatch.reports.statement import DAY, Code, Period, Source
from fairwatch.reports.witnesses import Hearing
from fairwatch.store.database import Database, Session
from fairwatch.store.finding_bodies import decode_finding
from fairwatch.store.findings import triage_of
from fairwatch.store.round_days import filed_time
from fairwatch.store.schema import findings, rounds
from fairwatch.store.sql import InList, select_among

_ROUNDS_AT_ONCE = 500
_FINDINGS_AT_ONCE = 500
_FLOWS_AT_ONCE = 5000
# Of the rounds from some slot on, so many are looked through for one that has a time.
_PROBES = 16

_STANDS = findings.c.status != "withdrawn"


class PeriodScan:
    """Iterating does the work, a page at a time, and yields how many of `total` are done."""

    def __init__(self, database: Database, compiler: Compiler) -> None:
        self._database, self._compiler = database, compiler
        self._period = compiler.period
        self._found = 0
        with database.read() as session:
            self._audited_slot = session.coverage.audited_slot()
            self.total = closed_in(session, self._period)
            self._top = self._first_slot_after(session)
            if compiler.hearing is None:
                record, casino = session.witnesses, compiler.casino
                compiler.hearing = Hearing(casino, record.standing(), record.lookup(casino))

    def __iter__(self) -> Iterator[int]:
        yield from self._closed(range(self._top + 1), stop_early=True)
        if self._found < self.total and self._top < MAX_SLOT:
            # The times do not rise with the slots.
            yield from self._closed(range(self._top + 1, MAX_SLOT + 1), stop_early=False)
        span = self._compiler.span
        slots: range = range(span.first, span.last + 1)
        while slots:
            slots, _ = self._page(rounds.c.slot, slots, rounds.c.closed == false())
            yield self._found
        yield from self._other_findings()
        yield from self._bank()

    def source(self) -> Source:
        """After the work."""
        lacks: list[Phrase] = []
        with self._database.read() as session:
            if self._audited_slot < min(_newest_slot(session), self._compiler.span.last):
                lacks.append(say("lacks.unfinished", slot=Slot(self._audited_slot)))
            if session.state.get("rules", str) not in (None, self._compiler.casino.fingerprint()):
                lacks.append(say("lacks.rules"))
            if not self._period.is_everything and (undated := _undated(session)):
                lacks.append(say("lacks.timeless", n=Count(undated)))
            return Source("store", session.state.get("program", Code), lacks)

    def _closed(self, slots: range, *, stop_early: bool) -> Iterator[int]:
        """A round that closed late is filed under its time-out, which can be any time earlier.

        So the search ends only once it has met as many as the totals count.
        """
        times = self._period.times
        closed = rounds.c.closed == true()
        while slots:
            slots, page = self._page(rounds.c.end_slot, slots, closed)
            self._found += sum(self._period.holds(filed_time(each)) for each in page)
            yield min(self._found, self.total)
            passed = any(e.close_time is not None and e.close_time < times.start for e in page)
            if stop_early and passed and self._found >= self.total:
                return

    def _page(
        self, column: ColumnElement[int], slots: range, wanted: ColumnElement[bool]
    ) -> tuple[range, list[Round]]:
        """Take the rounds of the last few slots. Return the slots that remain, and the rounds."""
        with self._database.read() as session:
            edge = select(column).where(wanted, column.between(slots[0], slots[-1]))
            edge = edge.order_by(column.desc()).offset(_ROUNDS_AT_ONCE).limit(1)
            first = session.connection.scalar(edge) or slots[0]
            page = session.rounds.where(wanted & column.between(first, slots[-1]))
            self._compiler.add_rounds(
                page,
                _findings_of(session, page),
                lambda slot: session.history.recorded_at([slot]).get(slot),
            )
        return range(slots[0], first), [each.round for each in page]

    def _other_findings(self) -> Iterator[int]:
        # Whichever columns there are, since the database may be of an earlier release.
        query = select(text("*")).select_from(findings).where(findings.c.round.is_(None), _STANDS)
        reaches = findings.c.last_slot >= self._compiler.span.first
        lasting = findings.c.check_name.in_(LASTING_CHECKS)
        query = query.where(reaches | lasting | findings.c.last_slot.is_(None))
        query = query.order_by(findings.c.seq).limit(_FINDINGS_AT_ONCE)
        after = 0
        while True:
            with self._database.read() as session:
                rows = session.connection.execute(query.where(findings.c.seq > after)).all()
            if not rows:
                return
            accepted = {row.id for row in rows if triage_of(row).accepted}
            self._compiler.add_findings((decode_finding(row.body) for row in rows), accepted)
            after = rows[-1].seq
            yield self.total

    def _bank(self) -> Iterator[int]:
        with self._database.read() as session:
            books = self._compiler.books = session.ledger.books()
            # A store from before the ledger has no books, and no table of flows either.
            if self._period.is_everything or not books.reserves:
                return
            numbers = session.ledger.flow_numbers(self._period.times)
        for start in range(0, len(numbers), _FLOWS_AT_ONCE):
            with self._database.read() as session:
                page = session.ledger.flows_numbered(numbers[start : start + _FLOWS_AT_ONCE])
            self._compiler.add_flows(page)
            yield self.total

    def _first_slot_after(self, session: Session) -> int:
        """One in which a round began after the period. No index holds times, so it is bisected."""
        if self._period.last is None:
            return MAX_SLOT
        query = select(rounds.c.summary).order_by(rounds.c.slot).limit(_PROBES)
        low, high, top = 0, _newest_slot(session), MAX_SLOT
        while low <= high:
            middle = (low + high) // 2
            begun = session.history.rounds(query.where(rounds.c.slot >= middle))
            dated = next((each for each in begun if each.time is not None), None)
            if dated and (dated.time or 0) >= self._period.times.stop:
                self._compiler.span.learn(dated)
                top, high = min(top, dated.slot), middle - 1
            else:
                low = middle + 1
        return top


def closed_in(session: Session, period: Period) -> int:
    if period.is_everything:
        return int(sum(each.get("closed", 0) for each in session.tallies.totals().values()))
    return sum(session.tallies.by_day("closed", period.times).values())


def stamp_of(session: Session, period: Period) -> object:
    """Cheap to read, and changes when the period's report is likely to."""
    tallies, times = session.tallies, period.times
    standing = {
        (game, name): count
        for game, amounts in tallies.totals().items()
        for name, count in amounts.items()
        if name.startswith(("standing:", "open:"))
    }
    # Until the next day has been played and audited, the report says that it is unfinished.
    settled = (tallies.latest_time() or 0) >= times.stop + DAY and not any(session.backlog.size())
    progress = None if settled else session.coverage.audited_slot()
    verdicts = [tallies.by_day(f"verdict:{each}", times) for each in VERDICTS]
    return standing, progress, verdicts, session.witnesses.bounds()


def _newest_slot(session: Session) -> int:
    return session.connection.scalar(select(func.max(rounds.c.slot))) or 0


def _undated(session: Session) -> int:
    """The closed rounds that have no time at all, so that no day counts them."""
    dated = session.tallies.by_day("closed", Period().times)
    return closed_in(session, Period()) - sum(dated.values())


def _findings_of(session: Session, page: Iterable[StoredRound]) -> dict[RoundRef, list[Finding]]:
    found: defaultdict[RoundRef, list[Finding]] = defaultdict(list)
    ids = {each.round.id for each in page}
    for body, status in select_among(session.connection, _about_rounds, ids):
        if status != "withdrawn":
            finding = decode_finding(body)
            found[finding.game or "", finding.round or ""].append(finding)
    return found


def _about_rounds(ids: InList) -> ClauseElement:
    return select(findings.c.body, findings.c.status).where(findings.c.round.in_(ids))
