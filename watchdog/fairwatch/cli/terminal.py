"""What several commands print. Results go to standard output, messages and progress to error."""

import json
import math
import os
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from fairwatch.cli.options import BAD_INPUT, CLEAN, FINDINGS, NOTHING_CHECKED
from fairwatch.clock import Pace
from fairwatch.engine.offline import Report
from fairwatch.engine.tokens import Tokens
from fairwatch.model.findings import SEVERITIES, Facts, Finding
from fairwatch.model.rounds import VERDICTS
from fairwatch.model.values import Amount, Joined, Multiplier, Phrase, Tiles, Value
from fairwatch.reports.conclusion import Conclusion
from fairwatch.signals.bounds import Assurance
from fairwatch.text.bank import money_json, money_lines
from fairwatch.text.plain import assurance_json, message_of, report_json
from fairwatch.text.wording import Wording, printable

MAX_LISTED_PROBLEMS = 100
_MAX_SHOWN_PER_CHECK = 10
_TONES = {"proof": "critical", "suspicion": "warning", "healthy": "good"}
_COLOURS = {"critical": "1;31", "warning": "1;33", "info": "36", "good": "1;32"}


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
            warn(printable(str(problem)))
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


class _HasCheck(Protocol):
    @property
    def check(self) -> str: ...


F = TypeVar("F", bound=_HasCheck)


def exit_status(conclusion: Conclusion, unreadable: int = 0) -> int:
    if conclusion.state in ("proof", "suspicion"):
        return FINDINGS
    return BAD_INPUT if unreadable else CLEAN if conclusion.checked else NOTHING_CHECKED


def print_report(
    report: Report, conclusion: Conclusion, tokens: Tokens, *, as_json: bool, **extra: Any
) -> None:
    """`extra` joins the JSON."""
    if as_json:
        audited = report_json(report) | money_json(report)
        if report.witnessed:
            audited["assurance"] = [*map(assurance_json, report.witnessed)]
        print(json.dumps(extra | conclusion.to_json() | audited, indent=2))
        return
    for section in listed(report.findings, describe_finding):
        print(section, end="\n\n")
    if report.rounds:
        print(verdict_table(report.rounds), end="\n\n")
    for bound in report.witnessed:
        print(describe_bound(bound), end="\n\n")
    if report.rounds or report.bank.tokens:
        print(*money_lines(Wording("en").knowing(tokens), report), sep="\n", end="\n\n")
    if counts := Counter(finding.severity for finding in report.findings):
        tally = (f"{counts[severity]:,} {severity}" for severity in SEVERITIES if counts[severity])
        print(f"Findings: {', '.join(tally)}.")
    if not conclusion.checked:
        why = "No round could be verified" if report.rounds else "There is no round of this casino"
        print(f"{why} in the input.")
    if unreadable := extra.get("unreadable"):
        print(f"{plural(unreadable, 'record')} could not be read.")
    print(describe_conclusion(conclusion, Wording("en")))


def describe_conclusion(conclusion: Conclusion, t: Wording) -> str:
    tone = "info" if conclusion.early else _TONES.get(conclusion.state, "info")
    title = paint(tone, f"{t.value(conclusion.title)}.")
    return " ".join([title, *map(t.value, conclusion.reasons())])


def describe_bound(bound: Assurance) -> str:
    return textwrap.fill(assurance_json(bound)["message"], 100)


def describe_finding(finding: Finding) -> str:
    about = [
        finding.game,
        finding.round and f"round {finding.round}",
        finding.player and f"player {finding.player}",
    ]
    title = f"{paint(finding.severity, finding.severity.upper())} {finding.check}"
    said = finding.facts or Facts()
    facts = {
        "expected": with_unit(said.expected),
        "observed": with_unit(said.observed),
        "slot": finding.slot,
        "signature": finding.signature,
    }
    return paragraph(
        f"{title}  {' '.join(filter(None, about))}".rstrip(), message_of(finding), facts
    )


def with_unit(value: Value | None, english: Wording | None = None) -> str | None:
    """The exact value, as an explorer shows it, and beside it what a player would call it."""
    english = english or Wording("en")
    if isinstance(value, Multiplier) or (isinstance(value, Amount) and english.token(value.token)):
        return f"{value} ({english.value(value, exact=True)})"
    if isinstance(value, Phrase | Joined | Tiles):
        return english.value(value, exact=True)
    return str(value) if value else None


def paragraph(title: str, message: str, facts: Mapping[str, object]) -> str:
    lines = (f"  {name:<10} {value}" for name, value in facts.items() if value is not None)
    return "\n".join([title, f"  {message}", *lines])


def listed(findings: Iterable[F], describe: Callable[[F], str]) -> Iterator[str]:
    """The first few of each check, and then how many more there are."""
    shown: Counter[str] = Counter()
    for finding in findings:
        shown[finding.check] += 1
        if shown[finding.check] <= _MAX_SHOWN_PER_CHECK:
            yield describe(finding)
    for check, count in shown.items():
        if count > _MAX_SHOWN_PER_CHECK:
            yield f"{count - _MAX_SHOWN_PER_CHECK:,} more of {check}; --json lists them all."


def verdict_table(rounds: dict[str, dict[str, int]]) -> str:
    width = max(map(len, ["game", *rounds]))
    lines = [
        "game".ljust(width) + "".join(f"{verdict:>{_column(verdict)}}" for verdict in VERDICTS)
    ]
    for game, counts in rounds.items():
        cells = (f"{counts.get(verdict, 0):>{_column(verdict)},}" for verdict in VERDICTS)
        lines.append(game.ljust(width) + "".join(cells))
    return "\n".join(lines)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def paint(tone: str, text: str) -> str:
    coloured = sys.stdout.isatty() and "NO_COLOR" not in os.environ
    return f"\033[{_COLOURS[tone]}m{text}\033[0m" if coloured else text


def _column(verdict: str) -> int:
    return max(len(verdict), 8) + 3
