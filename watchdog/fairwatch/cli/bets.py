"""`fairwatch bets`."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path
from textwrap import fill
from typing import Annotated

from typer import Argument, Exit, Option

from fairwatch.bets import Finding, Report, audit_files
from fairwatch.bets.derivation import working
from fairwatch.cli import options
from fairwatch.cli.options import BAD_INPUT, CLEAN, FINDINGS, NOTHING_CHECKED
from fairwatch.cli.terminal import (
    Problems,
    counting,
    listed,
    paint,
    paragraph,
    plural,
    verdict_table,
)
from fairwatch.games.stake import CRASH_CHAIN_END

_MAX_SHOWN = 10


def bets(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...",
            help="Stake archives, Duel captures, or flat records in JSON, JSON Lines or CSV.",
        ),
    ],
    seeds: Annotated[
        list[Path] | None,
        Option("--seeds", metavar="FILE", help="Revealed server seeds, one a line; repeatable."),
    ] = None,
    scheme: Annotated[
        str | None,
        Option("--scheme", metavar="NAME", help="The scheme of flat records that name none."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Audit a bet history from an off-chain casino."""
    with showing_progress() as progress:
        report = audit_files(files, seed_files=seeds or (), scheme=scheme, progress=progress)
    _print_report(report, as_json=as_json)
    raise Exit(exit_status(report))


@contextmanager
def showing_progress() -> Iterator[Callable[[str, int], None]]:
    counters: dict[str, Callable[[int], None]] = {}
    with ExitStack() as stack:

        def show(what: str, count: int) -> None:
            if what not in counters:
                stack.close()
                counters[what] = stack.enter_context(counting(what))
            counters[what](count)

        yield show


def exit_status(report: Report) -> int:
    if any(finding.severity != "info" for finding in report.findings):
        return FINDINGS
    if report.unreadable:
        return BAD_INPUT
    return CLEAN if _verified(report) else NOTHING_CHECKED


def _print_report(report: Report, *, as_json: bool) -> None:
    problems = Problems()
    for problem in report.unreadable:
        problems.report(problem)
    if as_json:
        print(json.dumps(report.to_json(), indent=2))
        return
    sections = [
        *listed(report.findings, _with_working),
        verdict_table(report.rounds) if report.rounds else "",
        _returns_table(report),
        *_notes(report),
        _conclusion(report),
    ]
    print("\n\n".join(filter(None, sections)))


def describe_finding(finding: Finding) -> str:
    title = f"{paint(finding.severity, finding.severity.upper())} {finding.check}  {finding.game}"
    facts = {
        "expected": finding.expected,
        "observed": finding.observed,
        "bet": finding.bet,
        "source": finding.source,
    }
    about = f" round {finding.round}" if finding.round else ""
    return paragraph(title + about, finding.message, facts)


def _with_working(finding: Finding) -> str:
    steps = (f"    {name}  {value}" for name, value in working(finding))
    return "\n".join([describe_finding(finding), *steps])


def _returns_table(report: Report) -> str:
    if not report.returns:
        return ""
    rows = [("game", "currency", "bets", "staked", "paid", "return", "expected")]
    rows += (
        (
            row.game,
            row.currency or "-",
            f"{row.bets:,}",
            f"{row.staked:,.8f}",
            f"{row.paid:,.8f}",
            _share(row.paid, row.staked),
            _share(row.expected, row.staked),
        )
        for row in report.returns
    )
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    widths = [width + 3 for width in others]
    lines = [game.ljust(first) + "".join(map(str.rjust, cells, widths)) for game, *cells in rows]
    if all(finding.check != "loss_rate" for finding in report.findings):
        lines.append("Luck alone moves a return far from what is expected.")
    return "\n".join(lines)


def _share(part: Decimal | None, whole: Decimal) -> str:
    return f"{part / whole:.1%}" if part is not None and whole else "-"


def _notes(report: Report) -> Iterator[str]:
    waiting = dict(report.unrevealed)
    crashes = waiting.pop(CRASH_CHAIN_END, 0)
    rates = [
        f"{game}: {rate['won']:,} of {rate['steps']:,}, against {rate['expected']:,} expected"
        for game, rate in report.win_rates.items()
    ]
    left_out = [f"{kind}: {count:,}" for kind, count in report.skipped.items()]
    left_out += [f"duplicates: {report.duplicates:,}"] * bool(report.duplicates)
    notes = {
        "Steps won": rates,
        "Boards that each reading of cloudbet-mines fits": [
            f"{reading}: {count:,}" for reading, count in report.readings.items()
        ],
        "Unverifiable": _by_cause(report.unverifiable),
        "Checks not run": _by_cause(report.not_run),
        "Seeds not yet revealed. Change seeds at the casino, then give the old one with --seeds": (
            _first([f"{seed_hash}: {plural(n, 'bet')}" for seed_hash, n in waiting.items()])
        ),
        "Rounds of Stake's Crash with no hash": (
            [f"{crashes:,}. Give the hash of any later round with --seeds."] if crashes else []
        ),
        "Skipped": left_out,
        "Hints": _first(report.hints),
    }
    for title, lines in notes.items():
        if lines:
            yield "\n  ".join([f"{title}:", *lines])


def _by_cause(counts: dict[str, dict[str, int]]) -> list[str]:
    games: dict[str, list[str]] = {}
    for game, causes in sorted(counts.items()):
        for cause, count in causes.items():
            games.setdefault(cause, []).append(f"{count:,} {game}")
    return [
        fill(
            f"{cause}: {', '.join(tallies)}", 96, subsequent_indent=" " * 4, break_on_hyphens=False
        )
        for cause, tallies in games.items()
    ]


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - _MAX_SHOWN
    return lines[:_MAX_SHOWN] + [f"and {more:,} more; --json lists them all"] * (more > 0)


def _conclusion(report: Report) -> str:
    counts = Counter(finding.severity for finding in report.findings if finding.severity != "info")
    verified = _verified(report)
    bets = sum(sum(verdicts.values()) for verdicts in report.rounds.values())
    if counts:
        listed = ", ".join(f"{count:,} {severity}" for severity, count in counts.items())
        text = paint("critical" if counts["critical"] else "warning", f"Findings: {listed}.")
    elif verified:
        text = paint("good", "Every check that could run has held.")
        text += f" Verified: {verified:,} of {plural(bets, 'bet')}."
    else:
        text = "No bet could be verified." if bets else "Nothing was checked: no bet was found."
    if report.unreadable:
        text += f" {plural(len(report.unreadable), 'record')} could not be read."
    return text


def _verified(report: Report) -> int:
    return sum(counts.get("verified", 0) for counts in report.rounds.values())
