"""Words, numbers and dates in the visitor's language."""

import re
import tomllib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from markupsafe import Markup

from fairwatch.audit.findings import MEANING_OF
from fairwatch.audit.games import game_texts

# What varies within one of the audit's own phrases: hashes, addresses, times and lists of numbers.
_VALUE = re.compile(r"\b\w{32,}(?::[\d~]+)?|[\d-]{10} [\d:]{5} UTC|\d+(?:(?:, |[.,])\d+)*")
_BETWEEN_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z])")
_SIZES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))
_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


class Language:
    def __init__(self, code: str) -> None:
        self.code = code
        # A game that lacks the language speaks English, and none can replace the site's texts.
        games = (*game_texts("en"), *game_texts(code))
        self.texts = dict(text for table in games for text in _flattened(table)) | _load(code)
        self._phrases = {} if code == "en" else _load(f"{code}.phrases")
        self._marks = str.maketrans(",.", self.texts["format.marks"])

    def __call__(self, key: str, **values: object) -> str:
        return self.texts[key].format(**values)

    def count(self, key: str, number: float, **values: object) -> str:
        """The text holds the singular and the plural, with a bar between."""
        form = self.texts[key].split("|")[number != 1]
        return form.format(n=self.number(number), **values)

    def name(self, kind: str, name: str) -> str:
        """A game, check or event that has no text yet goes by its own name."""
        return self.texts.get(f"{kind}.{name}") or name.replace("_", " ").capitalize()

    def meaning(self, check: str) -> str:
        return self.texts.get(f"meaning.{check}") or MEANING_OF[check]

    def phrase(self, english: str) -> str:
        """Translate what the audit wrote. What we cannot is marked as English."""
        if not self._phrases:
            return english
        return Markup(" ").join(map(self._sentence, _BETWEEN_SENTENCES.split(english)))

    def _sentence(self, english: str) -> str:
        known = self._phrases.get(_VALUE.sub("{}", english))
        if known is None or "{" in english:
            return Markup('<span lang="en">{}</span>').format(english)
        values = _VALUE.findall(english)
        return known.format(*(v if ", " in v else v.translate(self._marks) for v in values))

    def number(self, value: float, decimals: int = 0) -> str:
        return f"{value:,.{decimals}f}".translate(self._marks).replace("-", "−")

    def brief(self, value: float) -> str:
        """Three digits at most, for a chart."""
        size, suffix = next((each for each in _SIZES if abs(value) >= 0.9995 * each[0]), (1, ""))
        return f"{value / size:.3g}{suffix}".translate(self._marks).replace("-", "−")

    def percent(self, share: float, decimals: int = 1) -> str:
        return self("format.percent", n=self.number(100 * share, decimals))

    def brief_percent(self, share: float) -> str:
        return self("format.percent", n=self.brief(100 * share))

    def multiplier(self, bps: float) -> str:
        """Rounded down, as a casino shows it: 1.999 has not reached 2.00."""
        return f"{self.number(bps // 100 / 100, 2)}×"

    def duration(self, seconds: float) -> str:
        unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), _UNITS[-1])
        return self("format." + unit, n=self.number(max(seconds, 0) // size))

    def moment(self, time: float, form: str = "moment") -> str:
        # Nodes and events supply the times, and a wild one must not break the page.
        when = datetime.fromtimestamp(min(max(time, 0), 2**37), UTC)
        month = self.texts["format.months"].split()[when.month - 1]
        return self("format." + form, when=when, month=month)


def _load(name: str) -> dict[str, str]:
    path = Path(__file__).parent / "texts" / f"{name}.toml"
    return dict(_flattened(tomllib.loads(path.read_text(encoding="utf-8"))))


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


LANGUAGES = {code: Language(code) for code in ("en", "es")}


def preferred(accept_language: str) -> Language:
    """The language that the browser ranks highest, or English."""
    ranked = []
    for entry in accept_language[:200].lower().replace(" ", "").split(","):
        match = re.fullmatch(r"([a-z]+)[a-z0-9-]*(?:;q=([01](?:\.[0-9]*)?))?", entry)
        if match and match[1] in LANGUAGES and (weight := float(match[2] or 1)):
            ranked.append((weight, match[1]))
    return LANGUAGES[max(ranked, key=lambda each: each[0], default=(0, "en"))[1]]
