"""Word numbers, dates and findings for people, and keep outside text from taking effect."""

import csv
import io
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from decimal import Decimal, localcontext
from functools import lru_cache
from typing import Self

from babel import Locale, dates, numbers

from fairwatch.engine.tokens import Token, Tokens
from fairwatch.model import values
from fairwatch.model.findings import Facts, Finding
from fairwatch.text import audit_texts

_TWO_DAYS = 2 * 86_400

# Babel takes some 10 microseconds for each value, and open pages ask for the same ones again.
_remembered = lru_cache(maxsize=4096)
format_datetime = _remembered(dates.format_datetime)
format_decimal = _remembered(numbers.format_decimal)
format_percent = _remembered(numbers.format_percent)

_FORMULA_STARTS = ("=", "+", "-", "@")


class Wording:
    def __init__(self, code: str) -> None:
        self.code = code
        self.texts = audit_texts(code)
        self.tokens = Tokens()
        self._game: str | None = None
        self._locale = Locale(code)

    def knowing(self, tokens: Tokens) -> Self:
        other = copy(self)
        other.tokens = tokens
        return other

    def about(self, game: str | None) -> Self:
        """An amount that names no token is then in this game's."""
        other = copy(self)
        other._game = game
        return other

    def __call__(self, key: str, **blanks: object) -> str:
        return self.texts[key].format(**blanks)

    def count(self, key: str, number: float, **blanks: object) -> str:
        return self._form(key, number).format(n=self.number(number), **blanks)

    def name(self, kind: str, name: str) -> str:
        """A game, check or event that has no text yet goes by its own name."""
        return self.texts.get(f"{kind}.{name}") or name.replace("_", " ").capitalize()

    def number(self, value: float, decimals: int = 0) -> str:
        return self._decimal(round(value, decimals), _pattern(decimals))

    def brief(self, value: float) -> str:
        """Three digits at most, for a chart."""
        rounded = Decimal(f"{value:.3g}")
        if abs(rounded) < 1000:
            return self._decimal(rounded, "0.#########")
        shown = numbers.format_compact_decimal(rounded, locale=self._locale, fraction_digits=2)
        return _signed(shown)

    def percent(self, share: float, decimals: int = 1) -> str:
        rounded = Decimal(f"{share:.{decimals + 2}f}")
        return self._percent(rounded, _pattern(decimals))

    def brief_percent(self, share: float) -> str:
        return self._percent(Decimal(f"{share:.3g}"), "#,##0.######")

    def multiplier(self, bps: float, *, exact: bool = False) -> str:
        """Rounded down, as a casino shows it: 1.999 has not reached 2.00."""
        shown = int(bps) if exact else int(bps) // 100 * 100
        return self._decimal(Decimal(f"{shown}e-4"), _pattern(4 if exact else 2)) + "×"

    def token(self, mint: str | None = None) -> Token | None:
        return self.tokens.get(mint or self.tokens.staked.get(self._game or ""))

    def token_name(self, mint: str) -> str:
        """A mint is spelt out unless it has a name, since a shortened one could be another's."""
        return named.symbol if (named := self.tokens.named.get(mint)) else mint

    def amount(self, units: int, mint: str | None = None) -> str:
        """To the last unit, since an amount that is off by one is a finding."""
        if (token := self.token(mint)) is None:
            return self.count("unit.base_units", units)
        whole = Decimal(f"{units}e-{token.decimals}")
        shown = self._decimal(whole, ("#,##0." + "#" * token.decimals).rstrip("."))
        return f"{shown}\N{NO-BREAK SPACE}{token.symbol}"

    def rough_amount(self, units: float, mint: str | None = None) -> str:
        """For a sum, or where there is little room: four digits, or whole tokens if more."""
        token, whole = self.token(mint), round(units)
        dropped = min(len(str(abs(whole))) - 4, token.decimals if token else 0)
        return self.amount(round(whole, -max(dropped, 0)), mint)

    def duration(self, seconds: float) -> str:
        return dates.format_timedelta(
            max(int(seconds), 0),
            threshold=2,
            format="long" if seconds >= _TWO_DAYS else "short",
            locale=self._locale,
        )

    def moment(self, time: float, form: str = "moment") -> str:
        # Nodes and events supply the times, and a wild one must not break the page.
        when = datetime.fromtimestamp(min(max(time, 0), 2**37), UTC)
        return format_datetime(when, self.texts[f"date.{form}"], locale=self._locale)

    def finding(self, finding: Finding) -> tuple[str | None, ...]:
        return self.about(finding.game).facts(finding.facts or Facts())

    def facts(self, facts: Facts) -> tuple[str | None, ...]:
        """What was expected, what was observed, and the detail. Unequal ones look unequal."""
        expected, observed = facts.expected, facts.observed
        exact = False
        if expected and observed and expected != observed:
            exact = self.value(expected) == self.value(observed)
        parts = expected, observed, facts.detail
        return tuple(self.value(each, exact=exact) if each else None for each in parts)

    def value(self, value: values.Value, *, exact: bool = False) -> str:  # noqa: C901
        match value:
            case values.Amount(units, token):
                return self.amount(units, token)
            case values.Multiplier(bps):
                return self.multiplier(bps, exact=exact)
            case values.Edge(bps):
                return self._percent(Decimal(bps).scaleb(-4), "#,##0.##")
            case values.Count(count):
                return self.number(count)
            case values.Statistic(number, decimals):
                return self.number(number, decimals)
            case values.Share(ratio):
                return self.percent(ratio)
            case values.Time(unix):
                return self.moment(unix)
            case values.Name(name, kind):
                return self.name(kind, name)
            case values.English(text):
                return self._english(text)
            case values.Tiles():
                return self.value(value.phrase())
            case values.Joined(parts, separator):
                return self._join(separator, (self.value(each, exact=exact) for each in parts))
            case values.Phrase(key, blanks) if key in self.texts:
                shown = {name: self.value(each, exact=exact) for name, each in blanks.items()}
                with suppress(KeyError):  # It was stored when the text had other blanks.
                    return self._fill(self._form(key, value.n), shown)
        return str(value)

    def _english(self, text: str) -> str:
        return text

    def _join(self, separator: str, parts: Iterable[str]) -> str:
        return separator.join(parts)

    def _fill(self, text: str, blanks: Mapping[str, str]) -> str:
        return text.format(**blanks)

    def _form(self, key: str, number: float | None) -> str:
        """A text holds its singular and its plural, with a bar between, or one form for both."""
        singular = number is not None and self._locale.plural_form(number) == "one"
        return self.texts[key].split("|")[0 if singular else -1]

    def _decimal(self, value: float | Decimal, pattern: str) -> str:
        # A payout that is due can be the product of two 64-bit numbers.
        with localcontext(prec=100):
            return _signed(format_decimal(value, pattern, self._locale))

    def _percent(self, share: Decimal, pattern: str) -> str:
        ours = self._locale.percent_formats[None].pattern.replace("#,##0", pattern)
        return _signed(format_percent(share, ours, self._locale))


def _signed(number: str) -> str:
    """A loss too small to show is no negative zero."""
    return number.replace("-", "−" if any(digit in number for digit in "123456789") else "")


def _pattern(decimals: int) -> str:
    return "#,##0." + "0" * decimals if decimals else "#,##0"


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def visible(text: str) -> str:
    """Escape the control and direction marks in text from outside, so that none takes effect."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    return text.getvalue()


def cell(value: object) -> object:
    if isinstance(value, list):
        value = " ".join(map(str, value))
    # A spreadsheet would run such text as a formula.
    if isinstance(value, str) and (value.startswith(_FORMULA_STARTS) or value[:1].isspace()):
        return f"'{value}"
    return value
