"""The public record of what happened to each finding, and of the changes that were accepted.

Entries are added, and never taken off.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, cast

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, insert, select, update

from fairwatch.model.acceptance import Acceptance, announceable
from fairwatch.model.findings import EntryCause, EntryKind, Finding
from fairwatch.store.schema import acceptances, finding_history
from fairwatch.store.sql import chunks
from fairwatch.text import shapes

NOTES_AT_HAND = 10


class SettingChange(Struct, frozen=True):
    setting: str
    before: str | None
    after: str | None


class Entry(Struct, frozen=True, omit_defaults=True):
    """`by`, `reason` and `changes` are text from outside."""

    kind: EntryKind
    at: float
    by: str | None = None
    reason: str | None = None
    cause: EntryCause | None = None
    """What made the audit think again."""
    changes: tuple[SettingChange, ...] = ()
    """For a reaudit: how its rules differ from those of the last full audit."""

    def to_json(self) -> shapes.Entry:
        shown = asdict(self) | {"at": int(self.at), "changes": [*map(asdict, self.changes)]}
        return cast(shapes.Entry, shown)


class Triage(Struct, frozen=True, omit_defaults=True):
    """The entries that are shown wherever the finding is, and so are kept in its row as well."""

    acknowledged: Entry | None = None
    accepted: Entry | None = None
    withdrawal: Entry | None = None
    notes: tuple[Entry, ...] = ()
    """The latest few, with revocations and any acknowledgements after the first."""
    seen_extent: float | None = None
    """The finding's extent when it was last acknowledged, or else the first that it had since."""

    @property
    def entries(self) -> list[Entry]:
        present = filter(None, (self.acknowledged, self.accepted, self.withdrawal, *self.notes))
        return sorted(present, key=lambda each: each.at)


class FindingHistory:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._unwritten: list[dict[str, str]] = []

    def add(self, finding_id: str, entry: Entry) -> None:
        body = msgspec.json.encode(entry).decode()
        self._unwritten.append({"finding_id": finding_id, "body": body})

    def flush(self) -> None:
        if self._unwritten:
            self._connection.execute(insert(finding_history), self._unwritten)
            self._unwritten = []

    def of(self, finding_id: str) -> list[Entry]:
        """Oldest first."""
        return self.of_each([finding_id])[finding_id]

    def of_each(self, ids: Iterable[str]) -> dict[str, list[Entry]]:
        self.flush()
        query = select(finding_history).order_by(finding_history.c.seq)
        found: defaultdict[str, list[Entry]] = defaultdict(list)
        for chunk in chunks(ids):
            for row in self._connection.execute(
                query.where(finding_history.c.finding_id.in_(chunk))
            ):
                found[row.finding_id].append(msgspec.json.decode(row.body, type=Entry))
        return found


def acceptance_json(acceptance: Acceptance) -> shapes.Acceptance:
    own: dict[str, Any] = asdict(acceptance) | {"at": int(acceptance.at)}
    if revoked := acceptance.revoked:
        own["revoked"] = asdict(revoked) | {"at": int(revoked.at)}
    return cast(shapes.Acceptance, asdict(own.pop("change")) | own)


class Acceptances:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, acceptance: Acceptance) -> None:
        body = msgspec.json.encode(acceptance).decode()
        self._connection.execute(insert(acceptances), {"body": body})

    def rewrite(self, acceptance: Acceptance) -> None:
        body = msgspec.json.encode(acceptance).decode()
        chosen = update(acceptances).where(acceptances.c.seq == acceptance.number)
        self._connection.execute(chosen.values(body=body, finding_id=acceptance.finding))

    def spend_on(self, finding: Finding) -> Acceptance | None:
        """Use up the newest acceptance that covers the finding, if one does."""
        if announceable(finding) is None:
            return None
        for acceptance in self.newest_first():
            if acceptance.covers(finding):
                self.rewrite(replace(acceptance, finding=finding.id))
                return acceptance
        return None

    def newest_first(self) -> list[Acceptance]:
        rows = self._connection.execute(select(acceptances).order_by(acceptances.c.seq.desc()))
        decode = msgspec.json.Decoder(Acceptance).decode
        return [replace(decode(row.body), finding=row.finding_id, number=row.seq) for row in rows]
