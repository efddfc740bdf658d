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
from msgspec import Struct
from typer import Argument, Exit

from fairwatch.cli import options
from fairwatch.cli.options import CLEAN, FINDINGS
from fairwatch.errors import FairwatchError
from fairwatch.reports.digest import DIGEST_VERSION, FINGERPRINT_BYTES
from fairwatch.saved_json import MAX_DOCUMENT_BYTES

ROUND_COLUMNS = ("game", "round", "day", f"fingerprint_v{DIGEST_VERSION}")
_MOST_SHOWN = 1000
_ROW = re.compile(
    rf"[a-z_]{{1,32}},[!-~]{{1,200}},[0-9-]{{0,10}},[0-9a-f]{{{2 * FINGERPRINT_BYTES}}}"
)
_KINDS = {1: "only in the first", 2: "only in the second", 3: "differs"}
# A round is matched by its fingerprint first, since its id's suffix follows from earlier rounds.
_DIFFERENCES = """
    SELECT game, round, max(day), sum(DISTINCT side) FROM (
        SELECT game, round, day, side FROM listed GROUP BY fingerprint HAVING min(side) = max(side)
    ) GROUP BY game, round ORDER BY 3, 1, 2
"""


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
    digest: str
    digest_version: int
    days: list[_Day]


def compare_files(first: Path, second: Path, *, as_json: bool) -> int:
    kinds = {_is_json(path) for path in (first, second)}
    if len(kinds) > 1:
        raise FairwatchError("Give two files from `report --rounds`, or two from `report --json`.")
    if kinds.pop():
        return _compare_days(_read_report(first), _read_report(second), as_json=as_json)
    # A database with no name is a temporary file, so a million rounds need little memory.
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("CREATE TABLE listed (game, round, day, fingerprint, side)")
        for side, path in enumerate((first, second), 1):
            scratch.executemany(f"INSERT INTO listed VALUES (?, ?, ?, ?, {side})", _rows(path))
        return _print_rounds(scratch.execute(_DIFFERENCES), as_json=as_json)


def _print_rounds(differences: Iterable[tuple[str, str, str, int]], *, as_json: bool) -> int:
    rows = iter(differences)
    if as_json:
        listed = [
            {"game": game, "round": round_id, "day": day or None, "difference": _KINDS[sides]}
            for game, round_id, day, sides in rows
        ]
        print(json.dumps({"rounds": listed}, indent=2))
        return FINDINGS if listed else CLEAN
    shown = [*islice(rows, _MOST_SHOWN)]
    for game, round_id, day, sides in shown:
        print(f"{day or 'undated':<10}  {game}  {round_id}  {_KINDS[sides]}")
    if more := sum(1 for _ in rows):
        print(f"{more:,} more; --json lists them all.")
    print(f"Rounds that differ: {len(shown) + more:,}." if shown else "Both have the same rounds.")
    return FINDINGS if shown else CLEAN


def _compare_days(first: _Report, second: _Report, *, as_json: bool) -> int:
    ours, theirs = ({entry.day or "": entry for entry in report.days} for report in (first, second))
    days = [
        {
            "day": day or None,
            "rounds": [side[day].rounds if day in side else 0 for side in (ours, theirs)],
        }
        for day in sorted(ours.keys() | theirs.keys())
        if ours.get(day) != theirs.get(day)
    ]
    same = first.digest == second.digest
    if as_json:
        print(json.dumps({"days": [] if same else days}, indent=2))
    elif same:
        print("Both have the same rounds.")
    else:
        for differing in days:
            print(
                f"{differing['day'] or 'undated'!a} differs; rounds: {differing['rounds']}".replace(
                    "'", ""
                )
            )
        print("To name the rounds, make both reports with --rounds FILE, and compare those files.")
    return CLEAN if same else FINDINGS


def _is_json(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return b"{" in file.read(4)  # PowerShell's `>` puts a byte order mark first.
    except OSError as error:
        raise FairwatchError(f"Cannot read {path}: {error.strerror}.") from None


def _read_report(path: Path) -> _Report:
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise FairwatchError(
            f"{path} is over {MAX_DOCUMENT_BYTES >> 20} MiB. Use `report --rounds`."
        )
    try:
        report = msgspec.convert(json.loads(path.read_bytes()), _Report)
    except (ValueError, RecursionError):
        raise FairwatchError(f"{path} is not the output of `fairwatch report --json`.") from None
    if report.digest_version != DIGEST_VERSION:
        raise FairwatchError(f"{path} has another version's digest. Make both with one release.")
    return report


def _rows(path: Path) -> Iterator[list[str]]:
    remedy = "Make it with this release's `fairwatch report --rounds FILE`."
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = (line.rstrip("\n") for line in iter(lambda: file.readline(1000), ""))
        if next(lines, "") != ",".join(ROUND_COLUMNS):
            raise FairwatchError(f"{path} is not a list of rounds. {remedy}")
        for number, line in enumerate(lines, 2):
            if not _ROW.fullmatch(line) or line.count(",") != len(ROUND_COLUMNS) - 1:
                raise FairwatchError(f"{path}:{number} is not a round. {remedy}")
            yield line.split(",")
