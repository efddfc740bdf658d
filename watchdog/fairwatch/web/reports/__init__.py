"""A statement as HTML that needs no other file, its harm as CSV, and the sentences for both."""

import json
import time
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from datetime import date
from functools import cache
from hashlib import sha256
from itertools import accumulate
from math import ceil
from pathlib import Path

import jinja2
from markupsafe import Markup

from fairwatch import __version__
from fairwatch.engine.tallies import checked_shares
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import VERDICTS
from fairwatch.reports.statement import DAY, Period, Statement, TermSeen
from fairwatch.reports.sums import HARM_COLUMNS, MILLION, MoneySums
from fairwatch.signals.bounds import Assurance
from fairwatch.text.bank import checked_text
from fairwatch.text.language import LANGUAGES, Language
from fairwatch.text.wording import Wording, csv_text
from fairwatch.web.pages.plotting import Chart, Layer, against_expected

MOST_ROWS = 500
"""Of each list on the page. JSON and CSV have the rest."""

_EXAMPLES, _MOST_UNGROUPED = 3, 6

_HERE = Path(__file__).parent
_PAGES = _HERE.parent / "pages"
_STYLE = "".join(
    path.read_text(encoding="utf-8")
    for path in (_PAGES / "static/base.css", _PAGES / "static/parts.css", _HERE / "report.css")
)
CONTENT_POLICY = (
    f"default-src 'none'; style-src 'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'"
    "; img-src data:; base-uri 'none'; form-action 'none'"
)

_STEPS = (60, 300, 900, 3600, 3 * 3600, 6 * 3600, DAY)
_MOST_STEPS = 31


def day(t: Wording, when: date) -> str:
    return t.moment((when - date(1970, 1, 1)).days * DAY, "date")


def period(t: Wording, of: Period) -> str:
    first, last = (each and day(t, each) for each in (of.first, of.last))
    if first and first == last:
        return t("report.period_day", first=first)
    key = ("all", "until", "since", "between")[2 * bool(first) + bool(last)]
    return t(f"report.period_{key}", first=first, last=last)


def token(t: Wording, game: str, mint: str | None) -> str:
    mint = mint or t.tokens.staked.get(game)
    return t.token_name(mint) if mint else t("report.unnamed_token")


def assumptions(t: Wording, statement: Statement) -> list[str]:
    unnamed = {each.game for each in statement.money if each.token is None}
    return [
        t("money.assumed", game=t.name("game", game), token=token(t, game, None))
        for game in t.tokens.assumed
        if game in unnamed
    ]


def returns(t: Wording, money: MoneySums) -> tuple[str, str, str]:
    """The actual return, its interval, and the expected one."""
    if money.actual_return is None or money.expected_return is None:
        return "–", "–", "–"
    ends = money.return_interval
    interval = " – ".join(map(t.percent, ends)) if ends else t("report.too_few")
    return t.percent(money.actual_return), interval, t.percent(money.expected_return)


def bounds(statement: Statement) -> dict[str, list[Assurance]]:
    """By game, leaving out games with no rounds and signals that do not apply."""
    return {
        game: [e for e in statement.assurance if e.game == game and e.status != "not_applicable"]
        for game in statement.report.rounds
        if statement.assurance
    }


def groups(statement: Statement, severity: str) -> Iterator[tuple[list[Finding], int]]:
    """For each kind of finding, those to show and how many there are. Open ones come first."""
    kinds: dict[tuple[str, str | None], list[Finding]] = {}
    for each in statement.report.findings:
        if each.severity == severity:
            kinds.setdefault((each.check, each.game), []).append(each)
    for kind, found in kinds.items():
        if (count := statement.kinds[kind]) > _MOST_UNGROUPED:
            found.sort(key=lambda each: (each.resolved, bool(each.player)))
            del found[_EXAMPLES:]
        yield found, count


def term(t: Wording, seen: TermSeen) -> str:
    value = t.about(seen.game).value(seen.value) if seen.value else t("report.other_values")
    name = t.name("term", seen.term).rstrip(",")
    return f"{name}: {value} ({t.count('count.rounds', seen.rounds)})"


def settings(values: dict[str, object]) -> str:
    """Much as the configuration spells them."""
    return "; ".join(f"{name} = {json.dumps(each)}" for name, each in values.items()).replace(
        '"', ""
    )


def shortfall(t: Wording, game: str, mint: str | None, rounds: int, units: int) -> str:
    total = t.about(game).amount(units, mint)
    total += f" ({mint})" if mint and mint not in t.tokens.named else ""
    return t.count("report.short_by", rounds, game=t.name("game", game), amount=total)


_PHRASES = (assumptions, bounds, groups, period, returns, settings, shortfall, term, token)


def report_html(statement: Statement, t: Language, label: str | None = None) -> str:
    """With a `label`, it is the dashboard's page of that name, and links to the others."""
    return _template().render(
        s=statement,
        scope=statement.scope,
        t=t,
        say={each.__name__: each for each in _PHRASES},
        charts=[*_charts(statement, t)],
        checked=checked_shares(statement.report.weights, statement.report.rounds),
        checked_text=checked_text,
        label=label,
        languages=LANGUAGES,
        style=Markup(_STYLE),
        policy=CONTENT_POLICY,
        now=time.time(),
        version=__version__,
        VERDICTS=VERDICTS,
        MOST_ROWS=MOST_ROWS,
    )


def harm_csv(statement: Statement) -> str:
    rows = (each.to_json() for each in statement.harm)
    return csv_text([HARM_COLUMNS, *([row[name] for name in HARM_COLUMNS] for row in rows)])


@cache
def _template() -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader([_HERE / "templates", _PAGES / "templates"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template("report.html")


def _charts(statement: Statement, t: Language) -> Iterator[Chart]:
    series = statement.series
    if not series.buckets:
        return
    first, last = min(series.buckets), max(series.buckets)
    fitting = (e for e in _STEPS if e >= series.width and last // e - first // e < _MOST_STEPS)
    step = next(fitting, DAY * ceil((last - first) / DAY / (_MOST_STEPS - 1)))
    buckets = series.regrouped(step)
    starts = range(first - first % step, last + 1, step)
    form = "day" if step >= DAY else "time" if first // DAY == last // DAY else "day_and_time"
    labels = [t.moment(start, form) for start in starts]
    steps = [buckets.get(start, Counter()) for start in starts]
    for game in statement.report.rounds:
        if any(counts := [each["rounds", game] for each in steps]):
            title = t("report.chart_rounds", game=t.name("game", game))
            note = t("report.chart_rounds_note", step=t.duration(step))
            yield Chart(title, note, labels, [Layer("bars", t("nav.rounds"), counts)], t.brief)
    for money in sorted(statement.money, key=lambda each: -each.compared)[:6]:
        staked, paid, fair = (
            [*accumulate(each[name, money.game, money.token] for each in steps)]
            for name in ("staked", "paid", "fair")
        )
        if not staked[-1]:
            continue
        expected = [a / b / MILLION if b else None for a, b in zip(fair, staked, strict=True)]
        actual = [a / b if b else None for a, b in zip(paid, staked, strict=True)]
        layers = against_expected(t, expected, actual)
        title = t("report.chart_returns", game=t.name("game", money.game))
        note = t("report.chart_returns_note", token=token(t, money.game, money.token))
        yield Chart(title, note, labels, layers, t.brief_percent, from_zero=False)
