"""Judge everything that is stored again, after the IDL or the rules were corrected."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.casinos import steps_of
from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.engine.bookkeeping import report_books
from fairwatch.engine.casino import Casino
from fairwatch.engine.core import Engine
from fairwatch.ledger.bank import Bank
from fairwatch.ledger.bank_state import BankState
from fairwatch.ledger.reserves import CHECKS, Reserve
from fairwatch.model.coverage import unaudited_finding, undecodable_finding
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import series_order
from fairwatch.model.values import Phrase
from fairwatch.service.identity import ledger_changes, remember_rules, rule_changes
from fairwatch.service.monitor import STAGE, ReplayRecords, monitor_step
from fairwatch.signals.timeline import Timeline
from fairwatch.store.database import Database, Session
from fairwatch.store.engine_storage import SqlStorage
from fairwatch.store.finding_history import Entry, SettingChange
from fairwatch.store.findings import Findings
from fairwatch.store.signals import load_players, load_timeline, save_players, save_timeline

_UNAUDITED = "unaudited_activity"
_PAGE = 1000

_TERMS = "terms_changed"
# These rest on the stored rounds alone. Timing and unaudited activity rest on more.
_STATISTICAL = (
    "void_rate",
    "loss_rate",
    "board_targeting",
    "result_bias",
    "return_shortfall",
    "lucky_player",
)
# Rounds that came late were weighed in another order, which must not withdraw a close call.
_EAGERNESS, _MOST_BUDGET = 10, 0.5
_ROUNDS_AT_ONCE = 5000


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
        restated = ledger_changes(session, casino)
        outcome = Reaudit(rule_changes(session, casino) + restated)
        unaudited = _UnauditedEpisodes(session)
    occasion = Entry("changed", time.time(), by, reason, "reaudit", outcome.settings)

    @contextmanager
    def step() -> Iterator[Session]:
        with database.write() as session:
            session.findings.occasion = occasion
            yield session
        outcome.take_note(session.findings)

    if restated:
        with database.read() as session:
            rebooking = _Rebooking(session, casino)
            while rebooking.advance(session):
                pass
        with step() as session:
            session.lock(STAGE)
            rebooking.finish(session)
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
            after_event = _place_loose_events(session, casino, after_event, unaudited)
    with step() as session:
        session.lock(STAGE)
        _recheck_sequence_gaps(session, casino)
        unaudited.withdraw_explained(session, casino)
        for game in casino.games:
            Engine(casino, SqlStorage(session)).end_doubt(game)
        progress_so_far = session.coverage.monitor_progress()
        session.coverage.save_monitor_progress(replace(progress_so_far, overdue_slot=0))
    more = True
    while more:
        with step() as session:
            more = monitor_step(session, casino)
            remember_rules(session, casino)
    with database.read() as session:
        unsupported = _unsupported_signals(session, casino)
    with step() as session:
        session.lock(STAGE)
        _withdraw_signals(session, casino, unsupported)
    return outcome


class _UnauditedEpisodes:
    """For each episode, it counts the transactions that a reaudit has made readable."""

    def __init__(self, session: Session) -> None:
        self._episodes = [each.finding for each in session.findings.page(check_name=_UNAUDITED)]
        self._explained: Counter[str] = Counter()
        self._last_signature = ""

    def explain(self, events: Iterable[Event]) -> None:
        """They come in the order of their signatures."""
        for event in events:
            if event.signature != self._last_signature:
                self._last_signature = event.signature
                self._explained.update(
                    each.id
                    for each in self._episodes
                    if (each.slot or 0) <= event.slot <= (each.until_slot or 0)
                )

    def withdraw_explained(self, session: Session, casino: Casino) -> None:
        """An episode stands whole if what is left of it is still more than was allowed."""
        for stored in session.findings.page(check_name=_UNAUDITED):
            excess = _excess(stored.finding)
            if excess is None or not 0 < excess <= self._explained[stored.finding.id]:
                continue
            session.findings.withdraw([stored.finding.id])
            timeline = load_timeline(session)
            if stored.status == "open" and "" in timeline.games:
                timeline.games[""].signals[_UNAUDITED].overall.restart()
                save_timeline(session, timeline, casino.rules.signals)


def _excess(episode: Finding) -> float | None:
    """How many more transactions went unjudged than the allowance covers."""
    match episode.facts and (episode.facts.observed, episode.facts.expected):
        case (Phrase() as seen, Phrase(values={"expected": Phrase() as allowed})):
            return (seen.n or 0) - (allowed.n or 0)
    return None


def _place_loose_events(
    session: Session, casino: Casino, after: tuple[str, int], unaudited: _UnauditedEpisodes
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
    unaudited.explain(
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


class _Rebooking:
    """Keeps the bank's books again from the stored entries, after `[ledger]` was changed.

    The new books grow in memory beside the old, so nothing comes and goes on the way.
    """

    def __init__(self, session: Session, casino: Casino) -> None:
        self._casino = casino
        self._slot = -1
        self._partial = session.ledger.is_pruned()
        self._bank = Bank(casino.rules.ledger, BankState())
        if self._partial:
            # Players may still take out what they were owed before the oldest entry that is left.
            old, state = session.ledger.books(), self._bank.state
            state.habits = old.habits
            for token, was in old.reserves.items():
                earlier = was.owes + was.anyones + was.flows.get("withdrawal", 0)
                state.reserves[token] = Reserve(anyones=earlier)

    def advance(self, session: Session) -> bool:
        """Return whether there may be more."""
        entries, postings, self._slot = session.ledger.booked_after(self._slot)
        self._bank.take(entries, postings)
        return bool(entries or postings)

    def finish(self, session: Session) -> None:
        """Under the monitor's lock."""
        while self.advance(session):
            pass
        bank = self._bank
        bank.weigh_debts(self._slot)
        first = (bank.state.first_slot or 0) * self._partial
        for check in CHECKS:
            for stored in session.findings.page(check_name=check):
                finding = stored.finding
                # One that ended in what has been pruned cannot be judged again.
                if not finding.resolved or (finding.until_slot or 0) >= first:
                    bank.findings.setdefault(finding.id, None)
        session.ledger.replace_books(bank)
        report_books(self._casino, SqlStorage(session), bank)


def _unsupported_signals(session: Session, casino: Casino) -> list[Finding]:
    """The stored warnings that today's signals would not raise, by a replay of the stored rounds.

    A game's statistical warnings stand or fall together, since a cheat may change its name.
    """
    standing = [
        each.finding
        for check in (*_STATISTICAL, _TERMS)
        for each in session.findings.page(check_name=check)
        if each.finding.game in casino.games and not each.triage.accepted
    ]
    # A pruned round has lost what some of the tests read.
    if session.coverage.pruned_slot() or not standing:
        return []
    raised = {(each.game, each.check == _TERMS) for each in _replay_signals(session, casino)}
    return [each for each in standing if (each.game, each.check == _TERMS) not in raised]


def _withdraw_signals(session: Session, casino: Casino, findings: list[Finding]) -> None:
    """Their episodes end too, or the next round would raise them again."""
    if not findings:
        return
    session.findings.withdraw(each.id for each in findings)
    state = load_timeline(session)
    games = {each.game or "" for each in findings if each.check != _TERMS} & state.games.keys()
    players = load_players(
        session, {(e.game or "", e.player) for e in findings if e.player and e.game in games}
    )
    tests = [test for each in players.values() for test in each.tests.values()]
    for game in games:
        for check, signal in state.games[game].signals.items():
            tests += (signal.overall, *signal.tiers.values()) if check != "start_timing" else ()
    for test in tests:
        if test.episode:
            test.restart()
    state.watched = {name: e for name, e in state.watched.items() if e.game not in games}
    save_timeline(session, state, casino.rules.signals)
    save_players(session, players)


def _replay_signals(session: Session, casino: Casino) -> Iterable[Finding]:
    settings, history = casino.rules.signals, session.history
    budget = min(_EAGERNESS * settings.false_alarm_budget, _MOST_BUDGET)
    eager = settings.model_copy(update={"false_alarm_budget": budget})
    timeline = Timeline(eager, steps_of, records=ReplayRecords(session))
    terms = {name: game.terms for name, game in casino.games.items()}
    first, now = 0, session.coverage.monitor_progress().timeline_slot
    while first <= now:
        last = history.stride(first, now, _ROUNDS_AT_ONCE)
        begun = (each for game in terms for each in history.begun_between(game, first, last))
        timeline.review(sorted(begun, key=series_order), [], terms, last, now)
        first = last + 1
    return timeline.scorer.findings.values()
