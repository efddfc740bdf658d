"""Messages and progress, which go to standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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


@contextmanager
def counting(what: str) -> Iterator[Callable[[int], None]]:
    """Show a running count once the work has taken a while: in place, or a line now and then."""
    in_place = sys.stderr.isatty()
    interval = 0.2 if in_place else 5
    due, shown = time.monotonic() + max(1, interval), False

    def show(count: int) -> None:
        nonlocal due, shown
        if time.monotonic() >= due:
            due, shown = time.monotonic() + interval, True
            print(f"{count:,} {what}", end="\r" if in_place else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown and in_place:
            print("\033[K", end="", file=sys.stderr, flush=True)
