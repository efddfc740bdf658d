"""Messages and progress, which go to standard error."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fairwatch.clock import Pace

MAX_LISTED_PROBLEMS = 100


def warn(message: str) -> None:
    print(message, file=sys.stderr)


class Problems:
    """Reports bad records as they are met, until that would only bury the rest."""

    def __init__(self) -> None:
        self.count = 0

    def report(self, problem: object) -> None:
        self.count += 1
        if self.count <= MAX_LISTED_PROBLEMS:
            # A parser's message can quote the input, which must not drive the terminal.
            warn("".join(each if each.isprintable() else "?" for each in str(problem)))
        elif self.count == MAX_LISTED_PROBLEMS + 1:
            warn("More records are unreadable; from here on they are only counted.")


class Progress:
    """A running count, once the work has taken a while: in place, or a line now and then."""

    def __init__(self, what: str) -> None:
        self.in_place, self.shown = sys.stderr.isatty(), False
        self._what = what
        self._interval = 0.2 if self.in_place else 5
        self._due = time.monotonic() + max(1, self._interval)
        self._pace = Pace()

    def __call__(self, count: int, total: int | None = None) -> None:
        if total:
            self._pace.observe(count)
        if time.monotonic() < self._due:
            return
        self._due, self.shown = time.monotonic() + self._interval, True
        text = f"{count:,} of {total:,} {self._what}" if total else f"{count:,} {self._what}"
        if total and (per_second := self._pace.per_second):
            seconds = math.ceil((total - count) / per_second)
            text += (
                f", about {seconds} s left" if seconds < 120 else f", {seconds // 60:,} min left"
            )
        print(text, end="\033[K\r" if self.in_place else "\n", file=sys.stderr, flush=True)


@contextmanager
def counting(what: str) -> Iterator[Progress]:
    progress = Progress(what)
    try:
        yield progress
    finally:
        if progress.shown and progress.in_place:
            print("\033[K", end="", file=sys.stderr, flush=True)
