"""Findings through their life: raised, re-read, and perhaps resolved or withdrawn.

`resolved` means that it happened and has stopped. `withdrawn` means that it does not hold: the
gap was filled, the round closed after all, or our own input was wrong.
"""

import time
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, Row, Select, insert, select, update

from fairwatch.audit.findings import Finding
from fairwatch.clock import steady_time
from fairwatch.store.errors import StoreUnavailableError
from fairwatch.store.schema import findings, outbox
from fairwatch.store.sql import chunks
from fairwatch.store.sql import insert as upsert
from fairwatch.store.tallies import Tallies

Status = Literal["open", "resolved", "withdrawn"]
STANDING: tuple[Status, ...] = ("open", "resolved")
Reread = Literal["pending", "confirmed", "unavailable"]

_decode = msgspec.json.Decoder(Finding).decode


class StoredFinding(Struct, frozen=True):
    finding: Finding
    status: Status
    reread: Reread | None
    """For a critical finding: whether a second reading of its transactions agreed."""
    raised_at: float
    ended_at: float | None = None
    reread_failures: int = 0
    reread_at: float = 0
    seq: int | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            **self.finding.to_json(),
            "status": self.status,
            "reread": self.reread,
            "raised_at": int(self.raised_at),
            "ended_at": None if self.ended_at is None else int(self.ended_at),
        }


class Findings:
    def __init__(self, connection: Connection, tallies: Tallies) -> None:
        self._connection = connection
        self._tallies = tallies
        self.raised: list[Finding] = []
        self.ended: list[Finding] = []
        """In this transaction."""
        self.blindness_changed_at: int | None = None

    def report(self, reported: Iterable[Finding]) -> None:
        """Raise or update findings. Repeating one is harmless."""
        by_id = {finding.id: finding for finding in reported}
        known = self._locked(by_id)
        for finding_id, finding in sorted(by_id.items(), key=lambda item: item[1].slot or 0):
            old = known.get(finding_id)
            status: Status = "resolved" if finding.resolved else "open"
            if old is None or old.status == "withdrawn":
                reread: Reread | None = "pending" if finding.severity == "critical" else None
                opened = StoredFinding(
                    finding, "open", reread, time.time(), seq=old.seq if old else None
                )
                old = self._write(old, opened)
            if (old.finding, old.status) != (finding, status):
                ended_at = (old.ended_at or time.time()) if finding.resolved else None
                self._write(old, replace(old, finding=finding, status=status, ended_at=ended_at))

    def report_new(self, reported: Sequence[Finding]) -> None:
        """Leave alone those that are known already, perhaps in more detail."""
        known = self._locked(each.id for each in reported)
        self.report(each for each in reported if each.id not in known)

    def withdraw(self, ids: Iterable[str]) -> None:
        for old in self._locked(ids).values():
            if old.status != "withdrawn":
                self._write(old, replace(old, status="withdrawn", ended_at=time.time()))

    def set_reread(self, finding_id: str, reread: Reread, retry_at: float = 0) -> None:
        """`pending` counts as one more failure, to be tried again at `retry_at`."""
        for old in self._locked([finding_id]).values():
            if old.reread != "pending":
                continue
            failures = old.reread_failures + (reread == "pending")
            new = replace(old, reread=reread, reread_failures=failures, reread_at=retry_at)
            self._write(old, new)

    def postpone_reread(self, finding_id: str, until: float) -> None:
        for old in self._locked([finding_id]).values():
            self._write(old, replace(old, reread_at=until))

    def awaiting_reread(self, limit: int) -> list[StoredFinding]:
        due = (findings.c.reread == "pending") & (findings.c.reread_at <= steady_time())
        order = (findings.c.reread_at, findings.c.seq)
        return self._all(select(findings).where(due).order_by(*order).limit(limit))

    def of_rounds(self, game: str, round_ids: Iterable[str]) -> list[StoredFinding]:
        """The standing findings about these rounds."""
        return [
            stored
            for chunk in chunks(round_ids)
            for stored in self._all(select(findings).where(findings.c.round.in_(chunk)))
            if stored.finding.game == game and stored.status != "withdrawn"
        ]

    def page(
        self,
        *,
        limit: int | None = None,
        statuses: Sequence[Status] = STANDING,
        **equal_to: str | None,
    ) -> list[StoredFinding]:
        """Newest first. Other keywords name a column and the value that it must have."""
        conditions: list[ColumnElement[bool]] = [findings.c.status.in_(statuses)]
        conditions += [findings.c[name] == value for name, value in equal_to.items() if value]
        query = select(findings).where(*conditions).order_by(findings.c.seq.desc()).limit(limit)
        return self._all(query)

    def blind_spots(self, from_slot: int) -> list[Finding]:
        """The open `info` findings that reach this slot or a later one."""
        columns = findings.c
        reaching = (
            columns.severity == "info",
            columns.status == "open",
            columns.last_slot >= from_slot,
        )
        return [each.finding for each in self._all(select(findings).where(*reaching))]

    def _locked(self, ids: Iterable[str]) -> dict[str, StoredFinding]:
        query = select(findings).order_by(findings.c.id).with_for_update()
        return {
            stored.finding.id: stored
            for chunk in chunks(sorted(ids))
            for stored in self._all(query.where(findings.c.id.in_(chunk)))
        }

    def _all(self, query: Select[Any]) -> list[StoredFinding]:
        return [stored_finding(row) for row in self._connection.execute(query)]

    def _write(self, old: StoredFinding | None, new: StoredFinding) -> StoredFinding:
        """The one place where a finding changes, with its totals and its outbox entry."""
        finding = new.finding
        if new.status == "withdrawn" and new.reread == "pending":
            new = replace(new, reread=None)
        values = {
            "id": finding.id,
            "check_name": finding.check,
            "severity": finding.severity,
            "game": finding.game,
            "round": finding.round,
            "player": finding.player,
            "last_slot": finding.slot if finding.until_slot is None else finding.until_slot,
            "status": new.status,
            "reread": new.reread,
            "reread_failures": new.reread_failures,
            "reread_at": new.reread_at,
            "raised_at": new.raised_at,
            "ended_at": new.ended_at,
            "body": msgspec.json.encode(finding).decode(),
        }
        if old is None:
            statement = upsert(self._connection.dialect, findings).on_conflict_do_nothing()
            if (
                seq := self._connection.scalar(statement.returning(findings.c.seq), values)
            ) is None:
                raise StoreUnavailableError("Another worker was raising the same finding.")
            new = replace(new, seq=seq)
        else:
            self._connection.execute(update(findings).where(findings.c.seq == old.seq), values)
            self._tallies.add(finding.game or "", None, _contribution(old), -1)
        self._tallies.add(finding.game or "", None, _contribution(new))
        if finding.severity == "info":
            slots = finding.slot, (old or new).finding.slot, self.blindness_changed_at
            self.blindness_changed_at = min((e for e in slots if e is not None), default=None)
        if (new.status == "open") != (old is not None and old.status == "open"):
            status = "firing" if new.status == "open" else "resolved"
            (self.raised if new.status == "open" else self.ended).append(finding)
            entry = {"finding_id": finding.id, "status": status, "created_at": time.time()}
            self._connection.execute(insert(outbox), entry)
        return new


def stored_finding(row: Row[Any]) -> StoredFinding:
    return StoredFinding(
        _decode(row.body),
        row.status,
        row.reread,
        row.raised_at,
        row.ended_at,
        row.reread_failures,
        row.reread_at,
        row.seq,
    )


def _contribution(stored: StoredFinding) -> list[tuple[str, float]]:
    counted = {
        "standing": stored.status != "withdrawn",
        "open": stored.status == "open",
        "announced": stored.status == "open" and stored.reread != "pending",
    }
    return [(f"{kind}:{stored.finding.check}", 1) for kind, holds in counted.items() if holds]
