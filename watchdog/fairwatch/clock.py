"""Time for schedules and estimates, which a step of the system's clock cannot upset."""

import time
from collections import deque

# Long enough to span the window in which a provider counts requests.
_PACE_SECONDS = 30

_offset = time.time() - time.monotonic()


def steady_time() -> float:
    """Unix time, except that it goes on from where it was if the system's clock steps back."""
    global _offset
    monotonic = time.monotonic()
    _offset = max(_offset, time.time() - monotonic)
    return monotonic + _offset


class Pace:
    """How fast a count has grown lately. The wait before its first step is left out."""

    def __init__(self) -> None:
        self._readings: deque[tuple[float, int]] = deque()

    def observe(self, count: int) -> None:
        now = time.monotonic()
        self._readings.append((now, count))
        while len(self._readings) > 2 and self._readings[1][0] < now - _PACE_SECONDS:
            self._readings.popleft()

    @property
    def per_second(self) -> float | None:
        if len(self._readings) < 2:
            return None
        (began, first), (ended, last) = self._readings[0], self._readings[-1]
        return (last - first) / (ended - began) if last > first and ended > began else None
