"""Find the stored warnings that today's signals would not raise, by replaying the stored rounds."""

from collections.abc import Iterable

from fairwatch.casinos import steps_of
from fairwatch.engine.casino import Casino
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import series_order
from fairwatch.service.monitor import ReplayRecords
from fairwatch.signals.timeline import Timeline
from fairwatch.store import signals
from fairwatch.store.database import Session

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


def unsupported_signals(session: Session, casino: Casino) -> list[Finding]:
    """A game's statistical warnings stand or fall together, since a cheat may change its name."""
    standing = [
        each.finding
        for check in (*_STATISTICAL, _TERMS)
        for each in session.findings.page(check_name=check)
        if each.finding.game in casino.games and not each.triage.accepted
    ]
    # A pruned round has lost what some of the tests read.
    if session.coverage.pruned_slot() or not standing:
        return []
    raised = {(each.game, each.check == _TERMS) for each in _replay(session, casino)}
    return [each for each in standing if (each.game, each.check == _TERMS) not in raised]


def withdraw_signals(session: Session, casino: Casino, findings: list[Finding]) -> None:
    """Their episodes end too, or the next round would raise them again."""
    if not findings:
        return
    session.findings.withdraw(each.id for each in findings)
    state = signals.load_timeline(session)
    games = {each.game or "" for each in findings if each.check != _TERMS} & state.games.keys()
    players = signals.load_players(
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
    signals.save_timeline(session, state, casino.rules.signals)
    signals.save_players(session, players)


def _replay(session: Session, casino: Casino) -> Iterable[Finding]:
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
