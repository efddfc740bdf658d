"""`fairwatch witness`, and the files that it and `--witness` read.

The audit imports this only when it is given such a file.
"""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Annotated
from unicodedata import normalize
from urllib.parse import unquote

from typer import Argument, Typer

from fairwatch.bets.model import Unreadable
from fairwatch.bets.reading.fields import Fields, fold
from fairwatch.bets.reading.formats import File, table_records
from fairwatch.chain.keys import is_signature
from fairwatch.cli import options
from fairwatch.cli.database import current_database, stored_casino, write_patiently
from fairwatch.cli.record import author, public_reason
from fairwatch.cli.terminal import describe_bound, describe_finding, listed, warn
from fairwatch.config import load_settings
from fairwatch.engine.casino import Casino
from fairwatch.engine.offline import OfflineAudit
from fairwatch.errors import FairwatchError
from fairwatch.reports.witnesses import Hearing, Lookup, Witness, lookup_among
from fairwatch.service.monitor import STAGE
from fairwatch.store.database import Session
from fairwatch.store.finding_history import Entry
from fairwatch.text.plain import plain
from fairwatch.text.wording import printable

witness = Typer(
    help="Put games whose true picks are known on the store's public record.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
MOST_ROWS, TILES = 10_000, 25
_COLUMNS = {
    "signature": ("signature", "transaction", "tx"),
    "round": ("round", "roundid"),
    "picks": ("picks", "tiles"),
    "result": ("result", "outcome"),
}
_CASHED_OUT = {
    **dict.fromkeys(("win", "won", "cashout", "cashedout"), True),
    **dict.fromkeys(("loss", "lost", "lose", "bust", "mine"), False),
}
_PICKS = re.compile(r"[0-9]{1,2}(?: [0-9]{1,2})*")
_ROUND = re.compile(r"[1-9A-HJ-NP-Za-km-z]{32,44}:[0-9]{1,20}(?:~[0-9]{1,9})?(?![0-9])")
_SPILLED = "Its picks may run on into the next column. Put spaces between them, or put them last."
_OUT_OF_RANGE = "Are the tiles counted from 1, or did a spreadsheet join the picks into a number?"
_NO_HEADER = "has no header that names `picks`, and `signature` or `round`. Add one."


class WitnessFiles:
    """Read before the audit, which can take minutes, and heard after it."""

    def __init__(self, paths: Sequence[Path], by: str | None = None) -> None:
        self._refused = 0
        self._files = {path: [*self._read(path, by or printable(path.name))] for path in paths}
        self.rows = [row for rows in self._files.values() for row in rows if max(row.picks) < TILES]

    def hear(self, casino: Casino, lookup: Lookup, recorded: Sequence[Witness] = ()) -> Hearing:
        """Names each row that confirms nothing."""
        if self._files and not any(game.takes_witnesses for game in casino.games.values()):
            raise FairwatchError("No audited game has picks. Check --idl and --profile.")
        hearing = Hearing(casino, [*recorded, *self.rows], lookup)
        for path, rows in self._files.items():
            if _counted_from_one(rows, hearing.fits):
                raise FairwatchError(
                    f"{path} seems to count tiles from 1. They are 0 to {TILES - 1}, row by row: "
                    "take 1 from every pick."
                )
        for row, doubt in hearing.doubts.items():
            warn(printable(f"{row.place}: {plain(doubt)}"))
        hearing.unplaced += self._refused
        return hearing

    def hear_offline(self, offline: OfflineAudit) -> Hearing:
        return self.hear(offline.casino, lookup_among(offline.stored_rounds(), self.rows))

    def hear_stored(self, session: Session, casino: Casino) -> Hearing:
        return self.hear(casino, session.witnesses.lookup(casino), session.witnesses.standing())

    def _read(self, path: Path, by: str) -> Iterator[Witness]:
        known = {name for names in _COLUMNS.values() for name in names} - {*_COLUMNS["result"]}
        refusal, text = f"{path} {_NO_HEADER}", File.read(path).text()
        records = table_records(text, str(path), known, refusal, lists=_COLUMNS["picks"])
        if len(table := [*islice(records, MOST_ROWS + 1)]) > MOST_ROWS:
            raise FairwatchError(f"{path} has over {MOST_ROWS:,} rows. Split it.")
        rows: dict[Witness, bool] = {}
        for record in table:
            if isinstance(record, Unreadable):
                self._refuse(record.source, f"{record.reason}.")
                continue
            try:
                rows[_row(record[1], by, record[0])] = _may_have_spilled(record[1])
            except ValueError as error:
                self._refuse(record[0], str(error))
        whole_cells = any(len(row.picks) > 1 for row in rows)
        for row, spilled in rows.items():
            if spilled and not whole_cells:
                self._refuse(row.place, _SPILLED)
                continue
            if max(row.picks) >= TILES:
                self._refuse(row.place, f"There is no tile {max(row.picks)}. {_OUT_OF_RANGE}")
            yield row

    def _refuse(self, place: str, reason: str) -> None:
        self._refused += 1
        warn(printable(f"{place}: {reason}"))


def _may_have_spilled(record: Mapping[str, object]) -> bool:
    """Whether a number follows the picks, as when their commas were taken for the table's."""
    return any(
        name in _COLUMNS["picks"] and _PICKS.fullmatch(str(record[following]).strip())
        for name, following in pairwise(record)
    )


def _row(record: Mapping[str, object], by: str, place: str) -> Witness:
    cells = {
        column: next(filter(None, (str(record.get(name, "")).strip() for name in names)), "")
        for column, names in _COLUMNS.items()
    }
    reference = unquote(f"{cells['signature']} {cells['round']}")
    signature = next(filter(is_signature, re.findall("[0-9A-Za-z]+", reference)), None)
    round_id = _ROUND.search(reference)
    if not signature and not round_id:
        raise ValueError("It matches no game: give a whole signature, or a round as PLAYER:NONCE.")
    if not (text := " ".join(re.sub(r"[,;|\[\]'\"]", " ", cells["picks"]).split())):
        raise ValueError("It has no picks.")
    if not _PICKS.fullmatch(text):
        raise ValueError(
            f"The picks {cells['picks'][:40]!r} are not tiles from 0 to {TILES - 1}. If a "
            "spreadsheet made a date or a number of them, format the column as text and retype it."
        )
    picks = tuple(map(int, text.split()))
    if len({*picks}) < len(picks):
        raise ValueError("It repeats a tile, so it cannot be a whole game.")
    result = fold(normalize("NFKC", Fields(cells).text("result") or ""))
    if (cashed_out := _CASHED_OUT.get(result)) is None and result:
        raise ValueError(f"The result {cells['result'][:40]!r} is neither `won` nor `lost`.")
    return Witness(signature, round_id[0] if round_id else None, picks, cashed_out, by, place)


def _counted_from_one(rows: Sequence[Witness], declared: Mapping[Witness, int]) -> bool:
    """Most of the rows that can tell must say so, as one false pick can look like it by chance."""
    signs = [
        TILES in row.picks or row.mask == declared[row] << 1
        for row in rows
        if TILES in row.picks or row in declared
    ]
    return 2 * sum(signs) > len(signs) and not any(0 in row.picks for row in rows)


@witness.command("add")
@options.with_flag_groups
def add(
    *,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="As for `audit --witness`.")],
    by: options.By = None,
    casino_flags: options.CasinoFlags,
    db: options.Db = None,
) -> None:
    """Add witnessed games, for which --by vouches. One that is yet to close is judged then."""
    given, settings = WitnessFiles(files, author(by)), load_settings(**vars(casino_flags), db=db)
    with current_database(settings) as database:
        with database.read() as session:
            casino = stored_casino(settings, session)
            given.hear_stored(session, casino)

        def write(session: Session) -> tuple[int, Hearing]:
            session.lock(STAGE)
            return session.witnesses.add(given.rows), session.witnesses.hear(casino)

        added, hearing = write_patiently(database, write)
    print(f"Rows added: {added:,}. On record already, or taken back: {len(given.rows) - added:,}.")
    for section in (
        *listed(hearing.findings, describe_finding),
        *map(describe_bound, hearing.bounds()),
    ):
        print(f"\n{section}")


@witness.command("retract")
@options.with_flag_groups
def retract(
    *,
    ids: Annotated[list[str], Argument(metavar="ID...", help="As `witness list` shows them.")],
    reason: options.Reason = None,
    by: options.By = None,
    casino_flags: options.CasinoFlags,
    db: options.Db = None,
) -> None:
    """Take wrong rows back, and withdraw what rests on them. --reason is required."""
    entry = Entry("withdrawn", time.time(), author(by), public_reason(reason))
    settings = load_settings(**vars(casino_flags), db=db)

    def write(session: Session) -> None:
        session.lock(STAGE)
        if unknown := {*ids} - {row.place for row in session.witnesses.standing()}:
            raise FairwatchError(
                f"No standing row has the id {printable(min(unknown)[:40])}, so nothing was taken "
                "back. `fairwatch witness list` shows the ids."
            )
        session.witnesses.retract(ids, entry)
        session.findings.occasion = entry
        session.witnesses.hear(stored_casino(settings, session))

    with current_database(settings) as database:
        write_patiently(database, write)
    print(f"Rows taken back: {len({*ids}):,}.")


@witness.command("list")
def list_(config: options.Config = None, db: options.Db = None) -> None:
    """List the rows on record: id, game, picks and who vouches."""
    with current_database(load_settings(config, db=db)) as database, database.read() as session:
        for row, taken in session.witnesses.every():
            picks = " ".join(map(str, row.picks))
            note = f"  (taken back by {taken.by}: {taken.reason})" if taken else ""
            print(printable(f"{row.place}  {row.round or row.signature}  {picks}  {row.by}{note}"))
