"""What the page and the terminal both say of a statement."""

import json
from datetime import date

from fairwatch.audit.report.period import DAY, Period
from fairwatch.audit.report.statement import Statement, TermSeen
from fairwatch.audit.report.sums import MoneySums
from fairwatch.audit.signals.assurance import Assurance
from fairwatch.wording import Wording


def day(t: Wording, when: date) -> str:
    return t.moment((when - date(1970, 1, 1)).days * DAY, "date")


def period(t: Wording, of: Period) -> str:
    first, last = (each and day(t, each) for each in (of.first, of.last))
    if first and first == last:
        return t("report.period_day", first=first)
    key = ("all", "until", "since", "between")[2 * bool(first) + bool(last)]
    return t(f"report.period_{key}", first=first, last=last)


def token(t: Wording, game: str, mint: str | None) -> str:
    """A mint is spelt out unless it has a name, since a shortened one could be another's."""
    mint = mint or t.tokens.staked.get(game)
    named = t.tokens.named.get(mint or "")
    return named.symbol if named else mint or t("report.unnamed_token")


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


def tone(statement: Statement) -> str:
    """Only a period with nothing wrong, and nothing known to be missing, is green."""
    severities, rounds = statement.severities, statement.report.rounds.values()
    if severities["critical"] or severities["warning"]:
        return "proof" if severities["critical"] else "suspicion"
    if not any(each.get("verified") or each.get("void") for each in rounds):
        return "unchecked"
    # A game that carries no amounts is judged whole all the same.
    lacking = any(each.key != "lacks.amounts" for each in statement.scope.lacks)
    unverified = any(each.get("unverifiable") for each in rounds)
    return "partial" if severities["info"] or lacking or unverified else "healthy"


def bounds(statement: Statement) -> dict[str, list[Assurance]]:
    """By game, leaving out games with no rounds and signals that do not apply."""
    return {
        game: [e for e in statement.assurance if e.game == game and e.status != "not_applicable"]
        for game in statement.report.rounds
    }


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
