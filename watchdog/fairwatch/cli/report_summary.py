"""A period's report, for the terminal."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from fairwatch.cli.report import describe_conclusion, paint, verdict_table
from fairwatch.reports.statement import Statement
from fairwatch.text.language import Language
from fairwatch.text.plain import plain
from fairwatch.web import reports

_MOST_ROWS = 20
_WIDTH = 100


def summary_of(statement: Statement, t: Language) -> str:
    scope, digest = statement.scope, statement.digest
    sections = {
        t("report.scope"): _scope(statement, t),
        t("report.money"): _money(statement, t),
        t("report.harm"): _harm(statement, t),
        t("report.assurance"): _assurance(statement, t),
        "Findings": _findings(statement),
        t("report.lacks"): _wrapped(map(plain, scope.lacks)),
        t("report.not_run"): _wrapped(
            f"{e.game} {e.check}: {plain(e.reason)}" for e in scope.not_run
        ),
        t("report.digest"): [f"{digest.hex()} ({t.count('count.rounds', digest.rounds)})"],
    }
    heading = ": ".join(filter(None, (t("report.title"), scope.name)))
    parts = [f"{heading}. {reports.period(t, scope.period)}."]
    for title, lines in sections.items():
        if text := "\n".join(lines):
            parts.append(f"{title}\n{textwrap.indent(text, '  ')}")
    return "\n\n".join([*parts, describe_conclusion(statement.conclusion, t)])


def _scope(statement: Statement, t: Language) -> Iterator[str]:
    scope = statement.scope
    yield f"Program {scope.casino.program}. {t('report.source')}: {scope.source.kind}."
    if code := scope.source.code:
        yield t("report.code_read", deployed=code.deployed_slot, read=code.read_at_slot)
    slots = scope.slots and f"in slots {scope.slots[0]} to {scope.slots[1]}"
    times = scope.times and " to ".join(map(t.moment, scope.times))
    if slots or times:
        yield f"Closed {', '.join(filter(None, (slots, times)))}."
    if scope.open_rounds:
        yield f"{t('report.still_open')}: {scope.open_rounds:,}."
    yield from (f"{each.game} {reports.term(t, each)}" for each in scope.terms)
    if statement.report.rounds:
        yield "\n" + verdict_table(statement.report.rounds)


def _money(statement: Statement, t: Language) -> Iterator[str]:
    for money in statement.money:
        actual, interval, expected = reports.returns(t, money)
        yield f"{money.game}, {reports.token(t, money.game, money.token)}"
        amounts = {"staked": money.staked, "paid": money.paid, "refunded": money.refunded}
        if not money.shows_payouts:
            del amounts["paid"]
        amount = t.about(money.game).amount
        yield from _table([(f"  {name}", amount(n, money.token)) for name, n in amounts.items()])
        if money.compared:
            yield f"  returned {actual} (95% interval: {interval}); fair play returns {expected}"
    yield from reports.assumptions(t, statement)
    if not statement.money:
        yield t("report.no_money")


def _harm(statement: Statement, t: Language) -> Iterator[str]:
    for (game, token), (rounds, units) in statement.harm_totals.items():
        yield reports.shortfall(t, game, token, rounds, units)
    shown = statement.harm[:_MOST_ROWS]
    yield from _table(
        [(f"  {e.round}", t.about(e.game).amount(e.shortfall or 0, e.token)) for e in shown]
    )
    if more := len(statement.harm) - len(shown):
        yield f"  {more:,} more; --csv and --json list them all."
    if not shown:
        yield t("report.no_harm")
    if statement.unmeasured:
        yield t.count("report.unmeasured_count", len(statement.unmeasured))


def _assurance(statement: Statement, t: Language) -> Iterator[str]:
    for game, bounds in reports.bounds(statement).items():
        yield game
        for each in bounds:
            fired = paint("warning", f". {t('ruled_out.fired')}") if each.warning else ""
            yield f"  {plain(each.measure)}: {plain(each.conclusion)}{fired}"
    if statement.report.rounds:
        yield from _wrapped([t("assurance.caveat")])


def _findings(statement: Statement) -> Iterator[str]:
    counts = Counter((each.severity, each.check) for each in statement.report.findings)
    yield from _table(
        [(f"{severity:<9}{check}", f"{n:,}") for (severity, check), n in counts.items()]
    )
    if counts:
        yield "--html and --json list them."


def _table(rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    left, right = (max((len(row[at]) for row in rows), default=0) for at in (0, 1))
    return (f"{name:<{left}}  {value:>{right}}" for name, value in rows)


def _wrapped(texts: Iterable[str]) -> Iterator[str]:
    return (textwrap.fill(each, _WIDTH - 2, subsequent_indent="  ") for each in texts)
