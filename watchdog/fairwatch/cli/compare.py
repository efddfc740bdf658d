"""`fairwatch compare`."""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from typer import Argument, Exit

from fairwatch.cli import options
from fairwatch.cli.options import CLEAN, FINDINGS
from fairwatch.cli.terminal import warn
from fairwatch.errors import FairwatchError
from fairwatch.reports.digest import DIGEST_VERSION, FINGERPRINT_BYTES
from fairwatch.reports.statement import Unclosed
from fairwatch.saved_json import MAX_DOCUMENT_BYTES

ROUND_COLUMNS = ("game", "round", "day", "state", f"fingerprint_v{DIGEST_VERSION}")
_STATELESS = tuple(each for each in ROUND_COLUMNS if each != "state")
DIGEST_PATTERN = "[0-9a-f]{64}"
_MOST_SHOWN = 1000
_ROW = re.compile(
    rf"[a-z_]{{1,32}},[!-~]{{1,200}},[0-9-]{{0,10}},(open,|closed,)?"
    rf"[0-9a-f]{{{2 * FINGERPRINT_BYTES}}}"
)
_KINDS = {1: "only in the first", 2: "only in the second", 3: "differs"}
_REMEDY = "Make it with this release's `fairwatch report --rounds FILE`."
_UNLISTED = (
    "One is from a release that leaves out rounds that never closed. Those were not compared."
)
# A round is matched by its fingerprint first, since its id's suffix follows from earlier rounds.
_DIFFERENCES = """
    SELECT game, round, max(day),
        coalesce(sum(DISTINCT side) FILTER (WHERE state = 'closed'), sum(DISTINCT side)),
        min(state) = 'open'
    FROM (
        SELECT game, round, day, side, state FROM listed
        GROUP BY fingerprint HAVING min(side) = max(side)
    ) GROUP BY game, round ORDER BY 3, 1, 2
"""
_Difference = tuple[str, str, str, int, bool]
"""The game, the round, its day, the sides that have it, and whether it is open."""


def compare(
    ours: Annotated[Path, Argument(metavar="FIRST", help="From `report --rounds` or `--json`.")],
    theirs: Annotated[Path, Argument(metavar="SECOND", help="Another of the same kind.")],
    as_json: options.Json = False,
) -> None:
    """Name the rounds in which two reports differ. Exit 1 if any do.

    Two files from `report --rounds` give the rounds; two from `report --json` give the days.
    """
    raise Exit(compare_files(ours, theirs, as_json=as_json))


class _Day(Struct):
    day: str | None
    rounds: int
    digest: str


class _Report(Struct):
    digest: Annotated[str, Meta(pattern=f"^{DIGEST_PATTERN}$")]
    digest_version: int
    days: list[_Day]
    unclosed: list[Unclosed] | None = None


def compare_files(first: Path, second: Path, *, as_json: bool) -> int:
    kinds = {_is_json(path) for path in (first, second)}
    if len(kinds) > 1:
        raise FairwatchError("Give two files from `report --rounds`, or two from `report --json`.")
    days = None
    if kinds.pop():
        reports = read_report(first), read_report(second)
        days, whole = _differing_days(*reports), all(e.unclosed is not None for e in reports)
        lists: list[Iterable[list[str]]] = [
            [[e.game, e.round, "", "open", e.fingerprint] for e in report.unclosed or ()]
            for report in reports
        ]
    else:
        whole = all(_columns(path) == ROUND_COLUMNS for path in (first, second))
        lists = [_rows(first), _rows(second)]
    if not whole:
        warn(_UNLISTED)
    # A database with no name is a temporary file, so a million rounds need little memory.
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("CREATE TABLE listed (game, round, day, state, fingerprint, side)")
        for side, rows in enumerate(lists, 1):
            kept = (row for row in rows if whole or row[-2] == "closed")
            scratch.executemany(f"INSERT INTO listed VALUES (?, ?, ?, ?, ?, {side})", kept)
        differences = scratch.execute(_DIFFERENCES)
        differ = _print_json(differences, days) if as_json else _print(differences, days, whole)
    return FINDINGS if differ else CLEAN


def _print_json(differences: Iterable[_Difference], days: list[dict[str, object]] | None) -> bool:
    listed = [
        {"game": game, "round": name, "day": day or None, "difference": _KINDS[sides]}
        | ({"open": True} if is_open else {})
        for game, name, day, sides, is_open in differences
    ]
    parts = (
        {"rounds": listed}
        if days is None
        else {"days": days} | ({"rounds": listed} if listed else {})
    )
    print(json.dumps(parts, indent=2))
    return bool(listed or days)


def _print(rows: Iterator[_Difference], days: list[dict[str, object]] | None, whole: bool) -> bool:
    for each in days or ():
        print(f"{_safe(each['day'] or 'undated')} differs; rounds: {each['rounds']}")
    if days:
        print("To name the rounds, make both reports with --rounds FILE, and compare those files.")
    shown = [*islice(rows, _MOST_SHOWN)]
    for game, round_id, day, sides, is_open in shown:
        when = "not closed" if is_open else day or "undated"
        print(_safe(f"{when:<10}  {game}  {round_id}  {_KINDS[sides]}"))
    if more := sum(1 for _ in rows):
        print(f"{more:,} more; --json lists them all.")
    if shown:
        print(f"{'Rounds' if days is None else 'Open rounds'} that differ: {len(shown) + more:,}.")
    elif not days:
        print(f"Both have the same {'rounds' if whole else 'closed rounds'}.")
    return bool(shown or days)


def _safe(value: object) -> str:
    """Someone else may have written the file."""
    return ascii(value).replace("'", "")


def _differing_days(first: _Report, second: _Report) -> list[dict[str, object]]:
    if first.digest == second.digest:
        return []
    ours, theirs = ({entry.day or "": entry for entry in report.days} for report in (first, second))
    days = [day for day in sorted(ours.keys() | theirs.keys()) if ours.get(day) != theirs.get(day)]
    return [
        {
            "day": day or None,
            "rounds": [side[day].rounds if day in side else 0 for side in (ours, theirs)],
        }
        for day in days or [""]
    ]


def _is_json(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return b"{" in file.read(4)  # PowerShell's `>` puts a byte order mark first.
    except OSError as error:
        raise FairwatchError(f"Cannot read {path}: {error.strerror}.") from None


def read_report(path: Path) -> _Report:
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise FairwatchError(
                f"{path} is over {MAX_DOCUMENT_BYTES >> 20} MiB. Use `report --rounds`."
            )
        report = msgspec.convert(json.loads(path.read_bytes()), _Report)
    except OSError as error:
        raise FairwatchError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise FairwatchError(f"{path} is not the output of `fairwatch report --json`.") from None
    if report.digest_version != DIGEST_VERSION:
        raise FairwatchError(f"{path} has another version's digest. Make both with one release.")
    return report


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        yield from (line.rstrip("\n") for line in iter(lambda: file.readline(1000), ""))


def _columns(path: Path) -> tuple[str, ...]:
    """Earlier releases list only closed rounds, with no state."""
    columns = tuple(next(_lines(path), "").split(","))
    if columns not in (ROUND_COLUMNS, _STATELESS):
        raise FairwatchError(f"{path} is not a list of rounds. {_REMEDY}")
    return columns


def _rows(path: Path) -> Iterator[list[str]]:
    commas = len(_columns(path)) - 1
    for number, line in islice(enumerate(_lines(path), 1), 1, None):
        if not _ROW.fullmatch(line) or line.count(",") != commas:
            raise FairwatchError(f"{path}:{number} is not a round. {_REMEDY}")
        game, round_id, day, *state, fingerprint = line.split(",")
        yield [game, round_id, day, *(state or ["closed"]), fingerprint]
