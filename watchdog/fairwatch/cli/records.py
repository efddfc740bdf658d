"""What the commands that keep the public record share: the database, a name and a reason."""

import getpass
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import TypeVar

from fairwatch.cli.report import describe_finding
from fairwatch.config.settings import Settings
from fairwatch.errors import FairwatchError
from fairwatch.store.database import Database, Session
from fairwatch.store.finding_history import Entry, SettingChange
from fairwatch.store.findings import StoredFinding
from fairwatch.store.sql import StoreUnavailableError
from fairwatch.text.wording import visible

T = TypeVar("T")

ID_PREFIX = re.compile("[0-9a-fA-F]{4,24}")
LONGEST_NAME, LONGEST_REASON = 100, 2000
_PATIENCE_SECONDS, _RETRY_SECONDS = 30, 0.2
_CAUSES = {
    "reaudit": "in a reaudit",
    "second_reading": "on a second reading",
    "later_data": "on later data",
}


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


def author(by: str | None) -> str:
    try:
        return _checked(getpass.getuser() if by is None else by, "--by", LONGEST_NAME)
    except (KeyError, OSError):
        raise FairwatchError("This user has no login name. Give yours with --by NAME.") from None


def public_reason(reason: str | None) -> str:
    if reason is None:
        raise FairwatchError('Say why, with --reason "TEXT". It goes on the public record.')
    return _checked(reason, "--reason", LONGEST_REASON)


def _checked(text: str, flag: str, longest: int) -> str:
    if not 0 < len(text := text.strip()) <= longest:
        raise FairwatchError(f"{flag} must have from 1 to {longest:,} characters.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise FairwatchError(f"{flag} is not text in UTF-8. Check your locale.") from None
    return text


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


def describe_stored(stored: StoredFinding, entries: list[Entry]) -> str:
    state = f"{stored.status}{', unacknowledged' * stored.awaits_acknowledgement}"
    facts = [f"{'id':<10} {stored.finding.id}", f"{'status':<10} {state}"]
    return "\n  ".join([describe_finding(stored.finding), *facts, *map(describe_entry, entries)])


def describe_entry(entry: Entry) -> str:
    words = [
        f"{utc(entry.at)} ",
        entry.kind.replace("_", " "),
        entry.cause and _CAUSES[entry.cause],
        entry.by and f"by {entry.by}",
    ]
    said = " ".join(filter(None, words)) + (f": {entry.reason}" if entry.reason else "")
    return "\n    ".join([visible(said), *map(describe_change, entry.changes)])


def describe_change(change: SettingChange) -> str:
    return visible(f"{change.setting}: {change.before or 'unset'} -> {change.after or 'unset'}")


def utc(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
