"""Typed values from a record, however its names and numbers are spelled.

An error names the field and never quotes it: a shifted column could hold an IP address.
"""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

from fairwatch.bets.model import HASH, HIDDEN_CARD
from fairwatch.bets.sentences import say

Mark = Literal[".", ",", "usual"] | None
"""A file's decimal mark, if its numbers show one. "usual": 1.234 is a fraction, 1,234 unclear."""

MAX_TEXT = 1024
MAX_ITEMS = 400

_ABSENT = {"", "null", "none", "nil", "n/a", "#n/a", "na", "nan", "-", "–", "—", "\\n"}
_FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "1", "win", "won"), True),
    **dict.fromkeys(("false", "no", "n", "0", "loss", "lost", "lose", "bust", "busted"), False),
}
_PLAIN = re.compile(r"([0-9]{1,40}(\.[0-9]{0,60})?|\.[0-9]{1,60})([eE][-+]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[1-9]\d{0,2}([., '’\u00a0\u202f])\d{3}(?:\1\d{3})*(?=$|[.,])")
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_DECORATION = "$€£+x× \u00a0"
_LABEL = re.compile(r"[A-Za-z0-9]+(?:[ _-][A-Za-z0-9]+)*(?::[0-9]+)?")
_LIST_SEPARATOR = re.compile(r"[\s,;|\[\]()\"']+")


class FieldError(ValueError):
    """A record cannot be read."""


def literal_decoder() -> json.JSONDecoder:
    """Numbers stay as written: amounts are exact, and a client seed of digits is not retyped."""
    return json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """Make `Client Seed`, `client_seed` and `clientSeed` one name."""
    return "".join(filter(str.isalnum, name)).casefold()


def mark_shown_by(text: str) -> Mark:
    """Return the decimal mark, if this number can be read in only one way."""
    text = text.strip().strip(_DECORATION)
    if _EITHER_WAY.fullmatch(text):
        return None
    for mark in (".", ","):
        if text.count(mark) == 1 and _PLAIN.fullmatch(_ungroup(text, mark)):
            return mark
    return None


def _ungroup(text: str, mark: str) -> str:
    grouped = _GROUPED.match(text)
    if grouped and grouped[1] != mark:
        text = grouped[0].replace(grouped[1], "") + text[grouped.end() :]
    return text.replace(mark, ".")


class Fields:
    """Each getter takes a field's names, the usual one first, and gives None if it is absent."""

    def __init__(self, record: Mapping[Any, Any], mark: Mark = "usual") -> None:
        self._values = {fold(str(name)): value for name, value in record.items()}
        self._mark = mark

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._values

    def __bool__(self) -> bool:
        return bool(self._values)

    def __or__(self, other: "Fields") -> "Fields":
        present = {name: value for name, value in other._values.items() if _is_present(value)}
        return Fields(other._values | self._values | present, self._mark)

    def child(self, *names: str) -> "Fields":
        value = self._structure(names)
        if value is not None and not isinstance(value, Mapping):
            raise FieldError(say("{name} is not an object", name=names[0]))
        return Fields(value or {}, self._mark)

    def children(self, *names: str) -> list["Fields"]:
        values = self.items(*names)
        if not all(isinstance(value, Mapping) for value in values):
            raise FieldError(say("{name} is not a list of objects", name=names[0]))
        return [Fields(value, self._mark) for value in values]

    def items(self, *names: str) -> list[Any]:
        value = self._structure(names)
        if value is not None and not isinstance(value, list | tuple):
            raise FieldError(say("{name} is not a list", name=names[0]))
        return list(value or ())

    def holds_object(self, name: str) -> bool:
        return isinstance(self.raw(name), Mapping)

    def raw(self, *names: str) -> Any:
        for name in names:
            value = self._values.get(fold(name))
            if _is_present(value):
                return value
        return None

    def verbatim(self, *names: str) -> str | None:
        """Text in which every character counts, and which may be empty."""
        values = (self._values.get(fold(name)) for name in names)
        return _scalar(next((value for value in values if value is not None), None), names[0])

    def text(self, *names: str) -> str | None:
        text = _scalar(self.raw(*names), names[0])
        return text and text.strip()

    def word(self, *names: str) -> str | None:
        text = self.text(*names)
        return text and text.lower()

    def label(self, *names: str) -> str | None:
        """Text that is safe to print, which no IP address or control character is."""
        text = self.text(*names)
        return text if text and len(text) <= 64 and _LABEL.fullmatch(text) else None

    def hash(self, *names: str) -> str | None:
        text = self.word(*names)
        if text is not None and not HASH.fullmatch(text := text.removeprefix("0x")):
            raise FieldError(say("{name} is not a hash of 64 hex digits", name=names[0]))
        return text

    def hex(self, *names: str) -> bytes | None:
        text = self.word(*names)
        try:
            return None if text is None else bytes.fromhex(text.removeprefix("0x"))
        except ValueError:
            raise FieldError(say("{name} is not hex digits", name=names[0])) from None

    def flag(self, *names: str) -> bool | None:
        word = self.word(*names)
        if word is not None and word not in _FLAGS:
            raise FieldError(say("{name} is neither true nor false", name=names[0]))
        return None if word is None else _FLAGS[word]

    def number(self, *names: str) -> Decimal | None:
        text = self.text(*names)
        if text is None:
            return None
        text = text.strip(_DECORATION)
        if self._mark in (".", "usual") and _PLAIN.fullmatch(text):
            return Decimal(text)
        if self._mark not in (".", ",") and _EITHER_WAY.fullmatch(text):
            raise FieldError(
                say(
                    "{name} could be thousands or a fraction, and nothing shows which. Write it "
                    "with no separator for thousands, or with a fourth decimal",
                    name=names[0],
                )
            )
        plain = _ungroup(text, mark_shown_by(text) or ("," if self._mark == "," else "."))
        if not _PLAIN.fullmatch(plain):
            raise FieldError(say("{name} is not a number of zero or more", name=names[0]))
        return Decimal(plain)

    def integer(self, *names: str) -> int | None:
        text = self.text(*names)
        if text is None:
            return None
        # As a fraction, 1,200 would be no whole number, so it can only be thousands.
        grouped = _GROUPED.fullmatch(text)
        if grouped and not text.endswith("000"):
            text = text.replace(grouped[1], "")
        number = Fields({names[0]: text}, self._mark).number(names[0])
        if number is None or number != int(number) or number >= 2**64:
            raise FieldError(say("{name} is not a whole number below 2^64", name=names[0]))
        return int(number)

    def words(self, *names: str) -> tuple[str, ...] | None:
        """A list, or its items in one text, between commas, spaces, semicolons or bars."""
        value = self.raw(*names)
        if value is None:
            return None
        if not isinstance(value, list | tuple):
            value = filter(None, _LIST_SEPARATOR.split(self.text(*names) or ""))
        words = tuple((_scalar(item, names[0]) or "").strip() for item in value)
        if len(words) > MAX_ITEMS:
            raise FieldError(
                say("{name} has more than {most} items", name=names[0], most=MAX_ITEMS)
            )
        return words

    def integers(self, *names: str) -> tuple[int, ...] | None:
        words = self.words(*names)
        if words and not all(re.fullmatch(r"[0-9]{1,4}(\.0+)?", word) for word in words):
            raise FieldError(say("{name} is not a list of small whole numbers", name=names[0]))
        return None if words is None else tuple(int(Decimal(word)) for word in words)

    def _structure(self, names: tuple[str, ...]) -> Any:
        value = self.raw(*names)
        if not isinstance(value, str):
            return value
        try:
            return literal_decoder().decode(value)
        except (ValueError, RecursionError):
            raise FieldError(say("{name} is not valid JSON", name=names[0])) from None


def _is_present(value: Any) -> bool:
    return value is not None and not (isinstance(value, str) and value.strip().lower() in _ABSENT)


def _scalar(value: Any, name: str) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str | int | float | Decimal):
        raise FieldError(say("{name} is a list or an object, where one value should be", name=name))
    text = str(value)
    if len(text) > MAX_TEXT:
        raise FieldError(say("{name} is longer than {most:,} characters", name=name, most=MAX_TEXT))
    if not text.isascii() and any("\ud800" <= char <= "\udfff" for char in text):
        raise FieldError(
            say("{name} is not UTF-8 text. Save the file as UTF-8 (in Excel: CSV UTF-8)", name=name)
        )
    return text


def as_dealt(hands: list[list[str]], dealer: list[str], *, alternating: bool) -> tuple[str, ...]:
    """After a split the order is lost, and only the set of cards is right."""
    player = [card for hand in hands for card in hand]
    if not 2 <= len(player) <= MAX_ITEMS or not dealer:
        raise FieldError("the hands do not hold a deal")
    up, hole, *drawn = dealer if len(dealer) > 1 else [*dealer, HIDDEN_CARD]
    deal = (player[0], up, player[1], hole) if alternating else (*player[:2], up, hole)
    return (*deal, *player[2:], *drawn)
