"""A run of whole UTC days, and the slots that it may cover."""

import re
from calendar import monthrange
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

from fairwatch.audit.model import Round
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.errors import FairwatchError

DAY = 86_400
_EPOCH = date(1970, 1, 1)
_NEVER = 2**62


@dataclass(frozen=True)
class Period:
    first: date | None = None
    last: date | None = None

    @classmethod
    def between(cls, first: str | None, last: str | None) -> "Period":
        """Each end is a day or a month, and is included."""
        period = cls(
            None if first is None else _days_of(first)[0],
            None if last is None else _days_of(last)[1],
        )
        if period.first and period.last and period.last < period.first:
            raise FairwatchError("--to is before --from. Swap them.")
        return period

    @cached_property
    def times(self) -> range:
        start = (self.first - _EPOCH).days * DAY if self.first else -_NEVER
        return range(start, ((self.last - _EPOCH).days + 1) * DAY if self.last else _NEVER)

    @property
    def is_everything(self) -> bool:
        return self.first is None and self.last is None

    def holds(self, time: int | None) -> bool:
        return self.is_everything or (time is not None and time in self.times)


class SlotSpan:
    """Only rounds tie slots to times, so the span reaches to the nearest ones outside the period.

    A gap that swallowed a whole day then still belongs to that day.
    """

    def __init__(self, period: Period) -> None:
        self.first, self.last = 0, MAX_SLOT
        self._times = period.times

    def learn(self, round_: Round) -> None:
        for slot, time in ((round_.slot, round_.time), (round_.close_slot, round_.close_time)):
            if slot is None or time is None:
                continue
            if time < self._times.start:
                self.first = max(self.first, slot + 1)
            elif time >= self._times.stop:
                self.last = min(self.last, slot - 1)

    def meets(self, first: int | None, last: int | None) -> bool:
        return first is None or (first <= self.last and (last or first) >= self.first)


def day_of(time: int) -> date:
    # Nodes supply the times, and a wild one must not break a report.
    return _EPOCH + timedelta(min(max(time // DAY, 0), (date.max - _EPOCH).days))


def _days_of(text: str) -> tuple[date, date]:
    with suppress(ValueError):
        if re.fullmatch("[0-9]{4}-[0-9]{2}", text):
            first = date.fromisoformat(f"{text}-01")
            return first, first.replace(day=monthrange(first.year, first.month)[1])
        if re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
            return date.fromisoformat(text), date.fromisoformat(text)
    raise FairwatchError(
        f"{text[:40]!a} is no date. Give a UTC day such as 2026-03-31, or a month such as 2026-03."
    )
