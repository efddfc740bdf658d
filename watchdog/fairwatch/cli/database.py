"""The service's database, as a command opens it, writes to it and reads its findings."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from fairwatch.config import load_casino
from fairwatch.config.settings import Settings
from fairwatch.engine.casino import Casino
from fairwatch.errors import FairwatchError
from fairwatch.service.identity import refuse_other_games
from fairwatch.store.database import Database, Session, scratch_copy
from fairwatch.store.finding_lists import FindingFilter, findings_page
from fairwatch.store.findings import StoredFinding
from fairwatch.store.sql import StoreUnavailableError
from fairwatch.text.wording import visible

T = TypeVar("T")
ID_PREFIX = re.compile("[0-9a-fA-F]{4,24}")
_PATIENCE_SECONDS, _RETRY_SECONDS = 30, 0.2
_PAGE = 500


@contextmanager
def database_as_it_stands(settings: Settings, other_ways: str = "") -> Iterator[Database]:
    """It may be of an earlier release, whose service may be running."""
    with closing(Database(settings.db.get_secret_value())) as database:
        if not database.exists() or database.revision() is None:
            raise FairwatchError(
                f"There is no such database. Give the service's own with --db URL{other_ways}."
            )
        yield database


@contextmanager
def current_database(settings: Settings) -> Iterator[Database]:
    with database_as_it_stands(settings) as database:
        if not database.is_current():
            raise FairwatchError(
                "The database is of an earlier release, and was left as it is. Stop that "
                "release's service, back the database up, and run `fairwatch migrate` or start "
                "`fairwatch run`. Then run this again."
            )
        yield database


def stored_casino(settings: Settings, session: Session) -> Casino:
    program, totals = session.state.get("program_id", str), session.tallies.totals()
    played = {game for game, counts in totals.items() if counts.get("closed")}
    casino = load_casino(settings.model_copy(update={"program": settings.program or program}))
    refuse_other_games(session, casino)
    if program not in (None, casino.program):
        raise FairwatchError(
            f"The database holds the audit of {program}, not of {casino.program}. "
            "Give the service's own --config or --profile."
        )
    if unknown := sorted(played - casino.games.keys()):
        raise FairwatchError(
            f"The database has rounds of {', '.join(unknown)}, which these settings do not "
            "audit. Give the service's own --config, --profile or --idl."
        )
    return casino


def write_patiently(database: Database, work: Callable[[Session], T]) -> T:
    """A busy service can hold SQLite's one lock for longer than a single attempt waits."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            with database.write() as session:
                return work(session)
        except StoreUnavailableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_SECONDS)


def finding_called(session: Session, prefix: str) -> StoredFinding:
    hint = "`fairwatch findings list` shows the ids."
    if not ID_PREFIX.fullmatch(prefix):
        shown = visible(prefix[:40])
        raise FairwatchError(f"'{shown}' is no finding's id: give 4 to 24 hex digits. {hint}")
    match session.findings.starting_with(prefix.lower(), limit=2):
        case [only]:
            return only
        case []:
            raise FairwatchError(f"No finding's id begins with {prefix}. {hint}")
    raise FairwatchError(f"Several findings' ids begin with {prefix}. Give more of it.")


def every_finding(session: Session, wanted: FindingFilter) -> Iterator[StoredFinding]:
    page, before = findings_page(session, wanted, None, _PAGE)
    yield from page
    while before is not None:
        page, before = findings_page(session, wanted, before, _PAGE)
        yield from page


@contextmanager
def readable_findings(settings: Settings) -> Iterator[Database]:
    """An earlier release's findings are migrated in a private copy, without its rounds."""
    with database_as_it_stands(settings) as database:
        if database.is_current():
            yield database
            return
        tables = dict.fromkeys(("findings", "finding_history", "acceptances"), "true")
        tables["tallies"] = "period = 0"
        with scratch_copy(database, lambda _rows: None, tables) as copy:
            yield copy


def with_history(session: Session, found: Sequence[StoredFinding]) -> list[dict[str, Any]]:
    histories = session.findings.history.of_each(stored.finding.id for stored in found)
    return [
        stored.to_json() | {"history": [entry.to_json() for entry in histories[stored.finding.id]]}
        for stored in found
    ]
