"""Print an audit's report, and turn it into an exit status."""

import json
import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from fairwatch.cli.options import BAD_INPUT, CLEAN, FINDINGS, NOTHING_CHECKED
from fairwatch.engine.offline import Report
from fairwatch.model.findings import SEVERITIES, Facts, Finding
from fairwatch.model.rounds import VERDICTS
from fairwatch.model.values import Amount, Joined, Multiplier, Phrase, Tiles, Value
from fairwatch.reports.conclusion import Conclusion
from fairwatch.text.plain import message_of, report_json
from fairwatch.text.wording import Wording

if TYPE_CHECKING:
    from fairwatch.service.range_audit import RangeAudit

_MAX_SHOWN_PER_CHECK = 10
_TONES = {"proof": "critical", "suspicion": "warning", "healthy": "good"}
_COLOURS = {"critical": "1;31", "warning": "1;33", "info": "36", "good": "1;32"}


class _HasCheck(Protocol):
    @property
    def check(self) -> str: ...


F = TypeVar("F", bound=_HasCheck)


def exit_status(conclusion: Conclusion, unreadable: int = 0) -> int:
    if conclusion.state in ("proof", "suspicion"):
        return FINDINGS
    return BAD_INPUT if unreadable else CLEAN if conclusion.checked else NOTHING_CHECKED


def print_report(report: Report, conclusion: Conclusion, *, as_json: bool, **extra: Any) -> None:
    """`extra` joins the JSON."""
    if as_json:
        print(json.dumps(extra | conclusion.to_json() | report_json(report), indent=2))
        return
    for section in listed(report.findings, describe_finding):
        print(section, end="\n\n")
    if report.rounds:
        print(verdict_table(report.rounds), end="\n\n")
    if counts := Counter(finding.severity for finding in report.findings):
        print(f"Findings: {', '.join(f'{counts[e]:,} {e}' for e in SEVERITIES if counts[e])}.")
    if not conclusion.checked:
        why = "No round could be verified" if report.rounds else "There is no round of this casino"
        print(f"{why} in the input.")
    if unreadable := extra.get("unreadable"):
        print(f"{unreadable:,} record{'s' * (unreadable > 1)} could not be read.")
    print(describe_conclusion(conclusion, Wording("en")))


def describe_conclusion(conclusion: Conclusion, t: Wording) -> str:
    tone = "info" if conclusion.early else _TONES.get(conclusion.state, "info")
    title = paint(tone, f"{t.value(conclusion.title)}.")
    return " ".join([title, *map(t.value, conclusion.reasons())])


def print_range_report(
    audited: "RangeAudit", conclusion: Conclusion, program: str, *, as_json: bool
) -> None:
    coverage = {
        "share_seen": round(audited.share_seen, 6),
        "unlisted_slots": audited.unlisted_slots,
        "unread_transactions": audited.unread_transactions,
    }
    slots = {
        "from_slot": audited.from_slot,
        "to_slot": audited.to_slot,
        "deployed_slot": audited.deployed_slot,
    }
    extra = {"program": program, "unreadable": 0, "coverage": coverage, **slots}
    print_report(audited.report, conclusion, as_json=as_json, **extra)
    if as_json:
        return
    span = f"slots {audited.from_slot} to {audited.to_slot}"
    if audited.unlisted_slots:
        share = f"{math.floor(audited.share_seen * 100)}%"
        missing = f"{audited.unlisted_slots:,} slots could not be listed"
        print(paint("warning", f"Only {share} of {span} was seen: {missing}."))
    else:
        print(f"All of {span} were listed.")
    if audited.unread_transactions:
        print(paint("warning", f"Listed transactions not read: {audited.unread_transactions:,}."))
    if audited.deployed_slot:
        print(f"The program was last deployed in slot {audited.deployed_slot}, inside this range.")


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


def paint(tone: str, text: str) -> str:
    coloured = sys.stdout.isatty() and "NO_COLOR" not in os.environ
    return f"\033[{_COLOURS[tone]}m{text}\033[0m" if coloured else text


def _column(verdict: str) -> int:
    return max(len(verdict), 8) + 3
