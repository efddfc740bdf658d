"""When to ask a node, when to ask again, and what is given up to keep within a month's budget."""

import math
import random
import time
from collections import deque
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Literal

import structlog
from aiolimiter import AsyncLimiter
from msgspec import Struct
from msgspec.structs import replace

MAX_RETRY_AFTER_SECONDS = 3600
# The public endpoints count each method's requests over 10 seconds. The rest is for jitter.
_METHOD_WINDOW_SECONDS = 10.5
# The default rates are nine tenths of the public limits. The last tenth may go at once.
BURST_SECONDS = 10 / 9
# A limit that was only guessed is tried again after this long.
_GUESS_SECONDS = 120

log = structlog.get_logger()

MONTH_SECONDS = 30 * 86_400
OptionalWork = Literal["start_timing", "unlisted_notifications", "mentions", "payments", "oracles"]

# Each stops at this share of the allowance.
_SHARES: dict[OptionalWork, float] = {
    "start_timing": 0.85,
    "unlisted_notifications": 0.9,
    "mentions": 0.95,
    "payments": 0.8,
    "oracles": 0.95,
}
# Balances could use any budget up. They go first, but keep this much of it for themselves.
_PAYMENTS_OWN_SHARE, _PAYMENTS_CEILING = 0.1, 0.9
_LOSSES: dict[OptionalWork, str] = {
    "start_timing": "fewer starts are measured, so the test of their timing is weaker",
    "unlisted_notifications": "notifications that the node never lists are not looked up",
    "mentions": "transactions that only mention the program wait, and are shown as a gap",
    "payments": "some payments are not checked, and their rounds say so",
    "oracles": "oracles' accounts and slots' orders wait to be read, and are shown as gaps",
}
_MEMORY_SECONDS = 86_400
# Starting up takes a handful of requests, which say nothing about the month.
_START_UP_REQUESTS, _SHORTEST_BASIS_SECONDS = 15, 60
_GIVEN_UP_SECONDS = 600
_REPEAT_WARNING_SECONDS = 3600
_PERIOD_SECONDS = 600
_LONGEST_HOLD_SECONDS = 60
# In lower case, as a variable gives them. Any other method costs 1.
_PRICES = {"gettransactionsforaddress": 100.0, "stream_megabyte": 20.0, "stream_message": 0.0}
_FETCH = "getTransaction"


def evenly(per_second: float, burst: float = 1) -> AsyncLimiter:
    """Spaces requests, first come first served, so that no task starves another."""
    # The event loop oversleeps by a millisecond or so; high rates may make up for that.
    burst = max(burst, per_second / 100)
    return AsyncLimiter(burst, burst / per_second)


class MethodLimit:
    """How often one endpoint takes one method, as far as its replies have shown."""

    def __init__(self, per_second: float | None) -> None:
        self.rest_until = 0.0
        self._ceiling = self._rate = per_second
        self._limiter = evenly(per_second, per_second * BURST_SECONDS) if per_second else None
        self._stated = False
        self._guess_until: float | None = None
        self._answers = 0
        self._last_throttle = 0, 0.0

    @property
    def per_second(self) -> float | None:
        if self._guess_until and time.monotonic() > self._guess_until:
            self._guess_until = None
            self._set_rate(self._ceiling)
        return self._rate

    async def wait(self) -> None:
        # The rate can be lowered while a request queues under the old one.
        passed = None
        while self.per_second and self._limiter and passed is not self._limiter:
            passed = self._limiter
            await passed.acquire()

    def read_headers(self, headers: Mapping[str, str]) -> None:
        limit = headers.get("x-ratelimit-method-limit", "")
        if limit.isdecimal() and len(limit) < 10 and int(limit):
            self._stated, self._guess_until = True, None
            self._set_rate(int(limit) / _METHOD_WINDOW_SECONDS)

    def note_answer(self) -> None:
        self._answers += 1

    def note_throttle(self, headers: Mapping[str, str]) -> bool:
        """Return whether it was this method's own limit, so that other methods may go on."""
        if self._stated:
            return headers.get("x-ratelimit-method-remaining", "0") == "0"
        if self._answers:
            # Throttled twice after the same number of answers: that is a quota, not chance.
            (answers, then), now = self._last_throttle, time.monotonic()
            if answers == self._answers > 1 and now - then < _GUESS_SECONDS:
                self._guess_until = now + _GUESS_SECONDS
                self._set_rate(answers / (now - then))
            self._last_throttle, self._answers = (self._answers, now), 0
        return self._guess_until is not None

    def _set_rate(self, per_second: float | None) -> None:
        rate = min(filter(None, (per_second, self._ceiling)), default=None)
        if rate != self._rate:
            self._rate, self._limiter = rate, evenly(rate) if rate else None

    @property
    def is_rested(self) -> bool:
        return not self._limiter or self._limiter.has_capacity(self._limiter.max_rate * 0.75)


def backoff(failures: int, first: float = 0.25, longest: float = 30) -> float:
    """Seconds to wait after this many failures in a row, with jitter."""
    return min(longest, first * 2.0 ** min(failures - 1, 30)) * random.uniform(0.75, 1)


def retry_after(header: str | None) -> float | None:
    """Read a Retry-After header, which holds either seconds or a date."""
    if header is None:
        return None
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError:
            return None
    return min(seconds, MAX_RETRY_AFTER_SECONDS) if seconds >= 0 else None


class _Period(Struct, array_like=True):
    began: float
    spent: float = 0
    on_payments: float = 0
    on_stream: float = 0


class Spending(Struct):
    """A budget's count as it is stored. Its times are seconds from `saved_at`, a Unix time."""

    saved_at: float
    began: float
    periods: list[_Period]


class Budget:
    """Counts one process's requests over the last day, each at its price.

    With no `monthly` limit it only counts.
    """

    def __init__(self, monthly: int | None = None, prices: Mapping[str, float] = _PRICES) -> None:
        self.monthly = monthly
        self.per_second = monthly / MONTH_SECONDS if monthly else math.inf
        self._prices = _PRICES | {name.lower(): price for name, price in prices.items()}
        self._began = time.monotonic()
        self._periods: deque[_Period] = deque()
        self._refused_at: dict[OptionalWork, float] = {}
        self._warned_at = -math.inf
        self._unsaved = 0.0
        self._reserve = _START_UP_REQUESTS * self.price("getSlot")

    def price(self, *items: str) -> float:
        return sum(self._prices.get(each.lower(), 1) for each in items)

    def spend(self, method: str = _FETCH) -> None:
        self._add(self.price(method))

    def spend_on_stream(self, size: int) -> None:
        cost = self._prices["stream_message"] + self._prices["stream_megabyte"] * size / 1e6
        self._add(cost).on_stream += cost

    def note_payments(self, requests: int) -> None:
        """So many of the requests that are about to be spent are for balances."""
        self._add(0).on_payments += requests * self.price(_FETCH)

    def _add(self, cost: float) -> _Period:
        now, periods = time.monotonic(), self._periods
        if not periods or now - periods[-1].began >= _PERIOD_SECONDS:
            periods.append(_Period(now))
            while periods[0].began <= now - _MEMORY_SECONDS:
                periods.popleft()
        periods[-1].spent += cost
        self._unsaved += cost
        return periods[-1]

    @property
    def needs_saving(self) -> bool:
        return self._unsaved >= self._reserve

    def to_save(self) -> Spending:
        """It includes what may be spent before the next one, which a crash would lose."""
        now, self._unsaved = time.monotonic(), 0
        periods = [replace(each, began=each.began - now) for each in (*self._periods,)] or [
            _Period(0)
        ]
        periods[-1].spent += self._reserve
        return Spending(time.time(), self._began - now, periods)

    def resume(self, stored: Spending) -> float:
        """Return how many seconds to wait before starting up."""
        away = max(0, time.time() - stored.saved_at)
        then = time.monotonic() - away
        self._began = then + stored.began
        self._periods = deque(replace(each, began=then + each.began) for each in stored.periods)
        self._add(0)
        self.warn_if_exceeded()
        earned_in = min(_LONGEST_HOLD_SECONDS, self._reserve / self.per_second)
        return max(0, earned_in - away) if self.exceeded() else 0

    def interval(self, share: float, *methods: str) -> float:
        """How far apart these requests fit in a share of what the stream leaves of the budget."""
        streamed = sum(each.on_stream for each in self._periods)
        left = self.per_second - streamed / max(self._seconds(), _SHORTEST_BASIS_SECONDS)
        return self.price(*methods) / (share * max(left, self.per_second / 2))

    def projected(self) -> float:
        """Requests in a month, at the pace so far."""
        return self._spent() / max(self._seconds(), _SHORTEST_BASIS_SECONDS) * MONTH_SECONDS

    def exceeded(self) -> bool:
        allowed = self.per_second * max(self._seconds(), _SHORTEST_BASIS_SECONDS)
        return self._spent() > allowed + self._reserve

    def grant(self, work: OptionalWork, wanted: int = 1, method: str = _FETCH) -> int:
        """Return how many of the wanted requests this work may make now."""
        allowed = self.per_second * self._seconds()
        spare = _SHARES[work] * allowed - self._spent()
        if work == "payments":
            own = _PAYMENTS_OWN_SHARE * allowed - sum(e.on_payments for e in self._periods)
            spare = max(spare, min(own, _PAYMENTS_CEILING * allowed - self._spent()))
        if not self.monthly or max(0, spare) >= wanted * self.price(method):
            return wanted
        if not self.given_up()[work]:
            log.warning("giving up optional work for rpc_budget", work=work, effect=_LOSSES[work])
        self._refused_at[work] = time.monotonic()
        return max(0, int(spare / self.price(method)))

    def given_up(self) -> dict[OptionalWork, bool]:
        lately = time.monotonic() - _GIVEN_UP_SECONDS
        return {work: self._refused_at.get(work, -math.inf) > lately for work in _SHARES}

    def warn_if_exceeded(self) -> None:
        """Rounds are never dropped to keep the budget, so say when they cost more than it."""
        if self.exceeded() and time.monotonic() - self._warned_at > _REPEAT_WARNING_SECONDS:
            self._warned_at = time.monotonic()
            log.warning(
                "rpc_budget cannot be kept; every round is still audited",
                budget=self.monthly,
                projected=round(self.projected()),
                remedy="raise rpc_budget, give a --ws endpoint that works, or end the restarts",
            )

    def _spent(self) -> float:
        return sum(each.spent for each in [*self._periods])

    def _seconds(self) -> float:
        return min(time.monotonic() - self._began, _MEMORY_SECONDS)
