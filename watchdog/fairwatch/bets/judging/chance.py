"""Tell a casino that cheats from one whose rule is not the scheme that a person chose for it.

Several wrong results are proof only where other bets show that the scheme is the casino's.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import filterfalse
from math import comb, log

from fairwatch.bets.judging.sheet import RESULT_CHECKS, Sheet
from fairwatch.bets.model import CATALOG, Bet

_ANOTHER_RULE = (
    "no more of these results fit their seed than chance would give. The scheme may be another "
    "casino's, or the client seed another."
)
_BEYOND_CHANCE = log(1 / 50)

_Group = tuple[str, str | None]
"""A scheme, under one commitment or under all."""


class Fits:
    def __init__(self) -> None:
        self._fitting: Counter[_Group] = Counter()
        self._failing: Counter[_Group] = Counter()
        self._by_chance: defaultdict[_Group, float] = defaultdict(float)
        self._held: list[Sheet] = []

    def weigh(self, sheets: Iterable[Sheet]) -> Iterator[Sheet]:
        yield from filterfalse(self._holds, sheets)
        yield from self._release()

    def _holds(self, sheet: Sheet) -> bool:
        """Count it. True if its verdict must wait for the other bets."""
        if sheet.fits is None or not sheet.bet.editable:
            return False
        for group in _groups(sheet.bet):
            (self._fitting if sheet.fits else self._failing)[group] += 1
            self._by_chance[group] += _chance(sheet.bet)
        if waits := sheet.verdict == "mismatch" or not all(map(self._confirms, _groups(sheet.bet))):
            self._held.append(sheet)
        return waits

    def _release(self) -> Iterator[Sheet]:
        # A casino whose other bets fit is the right one, so its failures are still suspect.
        confirmed = {CATALOG[each[0]].operator for each in self._fitting if self._confirms(each)}
        for sheet in self._held:
            groups = _groups(sheet.bet)
            if any(self._failing[each] > 1 and not self._confirms(each) for each in groups):
                wrong = [each for each in sheet.findings if each.check in RESULT_CHECKS]
                sheet.findings = [each for each in sheet.findings if each not in wrong]
                for each in wrong if CATALOG[sheet.bet.scheme].operator in confirmed else ():
                    sheet.doubt(each.expected, each.observed, "Only other bets fit their seeds.")
                sheet.suspect_input(_ANOTHER_RULE, "the scheme may not be this casino's")
            yield sheet

    def _confirms(self, group: _Group) -> bool:
        """By Chernoff's bound on so many fits."""
        fits, mean = self._fitting[group], self._by_chance[group]
        return fits > mean and fits - mean + fits * log(mean / fits) < _BEYOND_CHANCE


def _groups(bet: Bet) -> tuple[_Group, _Group]:
    return (bet.scheme, None), (bet.scheme, bet.commitment or "")


def _chance(bet: Bet) -> float:
    """At most how likely an unrelated seed is to give the declared result."""
    declared, game = bet.outcome, CATALOG[bet.scheme].game
    if isinstance(declared, Decimal):
        # One result in fifty is shown as 1.00, and higher ones are ever rarer.
        return 1e-4 if game == "dice" else 0.02 / max(1, float(declared)) ** 2
    if isinstance(declared, int):
        return 0.28  # Plinko's likeliest slot.
    if game == "mines":
        return 1 / max(25, comb(25, bet.terms.mines or 0))
    return 2**-8
