"""The work of `fairwatch findings acknowledge` and `note`."""

import json
import time
from typing import Literal

from fairwatch.cli.finding_list import every_finding, finding_filter, with_history
from fairwatch.cli.records import (
    ID_PREFIX,
    author,
    current_database,
    finding_called,
    public_reason,
    write_patiently,
)
from fairwatch.config.settings import Settings
from fairwatch.errors import FairwatchError
from fairwatch.store.database import Session
from fairwatch.store.finding_history import Entry
from fairwatch.store.findings import StoredFinding


def remark_on(
    settings: Settings,
    kind: Literal["acknowledged", "noted"],
    ids: list[str],
    by: str | None,
    reason: str | None,
    *,
    check: str | None = None,
    as_json: bool,
) -> None:
    """All of the findings get the entry, or none does."""
    if kind == "noted" and reason is None and len(ids) > 1 and not ID_PREFIX.fullmatch(ids[-1]):
        *ids, reason = ids
    if bool(ids) == bool(check):
        other_way = ", or else --check NAME" if kind == "acknowledged" else ""
        raise FairwatchError(f"Give the ids that `fairwatch findings list` shows{other_way}.")
    entry = Entry(kind, time.time(), author(by), public_reason(reason))
    of_check = finding_filter(None, check, None)

    def write(session: Session) -> list[StoredFinding]:
        if check:
            chosen = [e for e in every_finding(session, of_check) if e.awaits_acknowledgement]
        else:
            chosen = [finding_called(session, each) for each in ids]
        remarked = session.findings.remark({each.finding.id for each in chosen}, entry)
        for each in remarked:
            if kind == "acknowledged" and each.status == "withdrawn":
                raise FairwatchError(
                    f"{each.finding.id} is withdrawn, so it needs no acknowledgement. Nothing was "
                    "recorded. `fairwatch findings note` can still add to it."
                )
        return remarked

    with current_database(settings) as database:
        remarked = write_patiently(database, write)
        if as_json:
            with database.read() as session:
                print(json.dumps({"findings": with_history(session, remarked)}, indent=2))
            return
    for finding in (each.finding for each in remarked):
        about = (finding.id, finding.check, finding.game, finding.round or finding.player)
        print(kind.capitalize(), *filter(None, about))
    if not remarked:
        print(f"No finding of {check} is unacknowledged.")
