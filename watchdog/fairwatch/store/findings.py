"""Findings through their life: raised, re-read, and perhaps resolved or withdrawn.

`resolved` means that it happened and has stopped. `withdrawn` means that it does not hold: the
gap was filled, the round closed after all, or our own input was wrong. An acknowledgement
changes neither, and lapses if the finding begins again or its extent doubles.
"""

import re
import time
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, Row, Select, select, update

from fairwatch.clock import steady_time
from fairwatch.model.acceptance import Acceptance, Revocation, announceable
from fairwatch.model.coverage import is_blind_spot
from fairwatch.model.findings import EntryKind, Facts, Finding, Reread, Status
from fairwatch.model.values import English, Value
from fairwatch.store.finding_bodies import decode_finding
from fairwatch.store.finding_history import (
    NOTES_AT_HAND,
    Acceptances,
    Entry,
    FindingHistory,
    Triage,
)
from fairwatch.store.schema import findings, outbox
from fairwatch.store.sql import StoreUnavailableError, chunks, insert
from fairwatch.store.tallies import Tallies
from fairwatch.text import shapes
from fairwatch.text.plain import finding_json, plain

STANDING: tuple[Status, ...] = ("open", "resolved")

_UNTRIAGED = Triage()
_LAPSING_GROWTH = 2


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
    triage: Triage = _UNTRIAGED
    first_time: int | None = None
    last_time: int | None = None
    """With `first_time`: when it took place, by the chain's clock. Set at the commit."""

    @property
    def has_faded(self) -> bool:
        """Whether it is a warning that ended with nobody having looked at it."""
        looked_at = self.triage.acknowledged or self.triage.accepted
        return self.status == "resolved" and self.finding.severity == "warning" and not looked_at

    @property
    def awaits_acknowledgement(self) -> bool:
        return self.has_faded or (self.status == "open" and not self.triage.acknowledged)

    def to_json(self) -> shapes.StoredFinding:
        triage = self.triage
        return {
            **finding_json(self.finding),
            "status": self.status,
            "reread": self.reread,
            "raised_at": int(self.raised_at),
            "ended_at": None if self.ended_at is None else int(self.ended_at),
            "acknowledged": triage.acknowledged.to_json() if triage.acknowledged else None,
            "accepted": triage.accepted.to_json() if triage.accepted else None,
            "withdrawal": triage.withdrawal.to_json() if triage.withdrawal else None,
            "notes": [each.to_json() for each in triage.notes],
        }


class Findings:
    def __init__(self, connection: Connection, tallies: Tallies) -> None:
        self._connection = connection
        self._tallies = tallies
        self.history = FindingHistory(connection)
        self.acceptances = Acceptances(connection)
        self.occasion: Entry | None = None
        """The reaudit or second reading that this transaction is part of, for the history."""
        self.raised: list[Finding] = []
        self.ended: list[Finding] = []
        self.changed: list[Finding] = []
        self.withdrawn: dict[str, Finding] = {}
        """In this transaction."""
        self.blindness_changed_at: int | None = None
        self.undated: dict[int, tuple[Finding, float]] = {}

    def report(self, reported: Iterable[Finding]) -> None:
        """Raise or update findings. Repeating one is harmless."""
        by_id = {finding.id: finding for finding in reported}
        known = self._locked(by_id)
        for finding_id, finding in sorted(by_id.items(), key=lambda item: item[1].slot or 0):
            old = known.get(finding_id)
            if old is None or old.status == "withdrawn":
                old = self._raise(old, finding)
            elif old.finding.signers and not finding.signers:
                continue  # A repeat of a transaction that the ledger has weighed since.
            over = finding.resolved or old.triage.accepted is not None
            if (old.finding, old.status) != (finding, "resolved" if over else "open"):
                self._update(old, finding, over=over)

    def report_new(self, reported: Sequence[Finding]) -> None:
        """Leave alone those that are known already, perhaps in more detail."""
        known = self._locked(each.id for each in reported)
        self.report(each for each in reported if each.id not in known)

    def withdraw(self, ids: Iterable[str]) -> None:
        for old in self._locked(ids).values():
            if old.status != "withdrawn":
                entry = self._record(old.finding, "withdrawn")
                triage = replace(old.triage, withdrawal=entry)
                new = replace(old, status="withdrawn", ended_at=entry.at, triage=triage)
                self._write(old, new)
                self.withdrawn[old.finding.id] = old.finding

    def remark(self, ids: Iterable[str], entry: Entry) -> list[StoredFinding]:
        """Acknowledge findings or add a note to them, and return them as they then are."""
        remarked = []
        for finding_id, old in self._locked(ids).items():
            self.history.add(finding_id, entry)
            if entry.kind == "acknowledged" and not old.triage.acknowledged:
                triage = replace(old.triage, acknowledged=entry)
            else:
                notes = (*old.triage.notes, entry)[-NOTES_AT_HAND:]
                triage = replace(old.triage, notes=notes)
            if entry.kind == "acknowledged":
                triage = replace(triage, seen_extent=old.finding.extent)
            remarked.append(self._write(old, replace(old, triage=triage)))
        return remarked

    def accept(self, acceptance: Acceptance, candidates: Iterable[Finding]) -> None:
        """Put it on record, and resolve the earliest of these open findings that it covers."""
        self.acceptances.add(acceptance)
        covered = sorted(filter(acceptance.covers, candidates), key=lambda each: each.slot or 0)
        for old in self._locked(each.id for each in covered[:1]).values():
            self._write(old, self._if_accepted(old))

    def revoke(self, acceptance: Acceptance, revocation: Revocation) -> Acceptance:
        """Its finding awaits an acknowledgement again, whatever it had before."""
        self.acceptances.rewrite(revoked := replace(acceptance, revoked=revocation))
        entry = Entry("revoked", revocation.at, revocation.by, revocation.reason)
        for finding_id, old in self._locked(filter(None, [acceptance.finding])).items():
            self.history.add(finding_id, entry)
            notes = (*old.triage.notes, entry)[-NOTES_AT_HAND:]
            triage = replace(old.triage, accepted=None, acknowledged=None, notes=notes)
            new = replace(old, triage=triage)
            if old.status == "resolved" and not old.finding.resolved:
                new = replace(new, status="open", ended_at=None)
            self._write(old, new)
        return revoked

    def set_reread(self, finding_id: str, reread: Reread, retry_at: float = 0) -> None:
        """`pending` counts as one more failure, to be tried again at `retry_at`."""
        for old in self._locked([finding_id]).values():
            if old.reread != "pending":
                continue
            if reread != "pending":
                kind: EntryKind = (
                    "reread_confirmed" if reread == "confirmed" else "reread_unavailable"
                )
                self.history.add(finding_id, Entry(kind, time.time()))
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

    def starting_with(self, prefix: str, limit: int) -> list[StoredFinding]:
        """Those whose id begins with these hex digits."""
        ids = (findings.c.id >= prefix) & (findings.c.id < f"{prefix}g")
        return self._all(select(findings).where(ids).limit(limit))

    def blind_spots(self, from_slot: int) -> list[Finding]:
        """The open ones that reach this slot or a later one, and cut logs that are resolved."""
        columns = findings.c
        reaching = select(findings).where(columns.last_slot >= from_slot)
        still = reaching.where(columns.status == "open")
        doubts = (columns.check_name == "rule_unconfirmed") & columns.round.is_(None)
        cuts = reaching.where(columns.status == "resolved", columns.check_name == "logs_truncated")
        queries = still.where(columns.severity == "info"), still.where(doubts), cuts
        return [each.finding for query in queries for each in self._all(query)]

    def _raise(self, old: StoredFinding | None, finding: Finding) -> StoredFinding:
        reread: Reread | None = "pending" if finding.severity == "critical" else None
        entry = self._record(finding, "raised_again" if old else "raised")
        new = StoredFinding(finding, "open", reread, entry.at)
        if old:
            triage = replace(old.triage, withdrawal=None)
            # One that a reaudit takes away and puts back on its way has not begun again.
            passing = self.occasion and (old.ended_at or 0) >= self.occasion.at
            if not passing or not _same_claim(old.finding, finding):
                triage = replace(triage, acknowledged=None)
            new = replace(new, seq=old.seq, triage=triage)
        return self._write(old, self._if_accepted(new))

    def _update(self, old: StoredFinding, finding: Finding, *, over: bool) -> None:
        new = replace(old, finding=finding, status="open", ended_at=None)
        unacknowledged = replace(old.triage, acknowledged=None)
        seen = old.triage.acknowledged and (old.triage.seen_extent or finding.extent)
        outgrown = bool(seen and seen > 0 and (finding.extent or 0) >= _LAPSING_GROWTH * seen)
        if outgrown:
            new = replace(new, triage=unacknowledged)
        elif seen:
            new = replace(new, triage=replace(old.triage, seen_extent=seen))
        if over:
            ended_at = old.ended_at or self._record(finding, "resolved").at
            new = replace(new, status="resolved", ended_at=ended_at)
        elif old.status == "resolved" or outgrown:
            self._record(finding, "raised_again")
            new = replace(new, triage=unacknowledged)
        elif finding.severity == "critical" and not _same_claim(old.finding, finding):
            self._record(finding, "changed")
            self.changed.append(finding)
            new = replace(new, triage=unacknowledged)
        # What was first read from a transaction may only now show that it was announced.
        if not over and announceable(finding) != announceable(old.finding):
            new = self._if_accepted(new)
        self._write(old, new)
        if outgrown and old.status == new.status == "open":
            self._announce(finding, "firing")

    def _if_accepted(self, stored: StoredFinding) -> StoredFinding:
        if (acceptance := self.acceptances.spend_on(stored.finding)) is None:
            return stored
        entry = Entry("accepted", acceptance.at, acceptance.by, acceptance.reason)
        self.history.add(stored.finding.id, entry)
        triage = replace(stored.triage, accepted=entry)
        return replace(stored, status="resolved", ended_at=time.time(), triage=triage)

    def _record(self, finding: Finding, kind: EntryKind) -> Entry:
        entry = Entry(kind, time.time(), cause="later_data" if kind == "withdrawn" else None)
        if self.occasion:
            entry = replace(self.occasion, kind=kind, at=entry.at)
        self.history.add(finding.id, entry)
        return entry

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
            "handling": msgspec.json.encode(new.triage).decode(),
        }
        if old is None:
            statement = insert(self._connection.dialect, findings).on_conflict_do_nothing()
            if (
                seq := self._connection.scalar(statement.returning(findings.c.seq), values)
            ) is None:
                raise StoreUnavailableError("Another worker was raising the same finding.")
            new = replace(new, seq=seq)
        else:
            self._connection.execute(update(findings).where(findings.c.seq == old.seq), values)
            self._tallies.add(finding.game or "", None, _contribution(old), -1)
        self._tallies.add(finding.game or "", None, _contribution(new))
        if new.seq is not None and (old is None or old.finding != finding):
            self.undated[new.seq] = finding, new.raised_at
        if is_blind_spot(finding):
            slots = finding.slot, (old or new).finding.slot, self.blindness_changed_at
            self.blindness_changed_at = min((e for e in slots if e is not None), default=None)
        if (new.status == "open") != (old is not None and old.status == "open"):
            self._announce(finding, "firing" if new.status == "open" else "resolved")
        return new

    def _announce(self, finding: Finding, status: Literal["firing", "resolved"]) -> None:
        (self.raised if status == "firing" else self.ended).append(finding)
        entry = {"finding_id": finding.id, "status": status, "created_at": time.time()}
        self._connection.execute(outbox.insert(), entry)


def stored_finding(row: Row[Any]) -> StoredFinding:
    return StoredFinding(
        decode_finding(row.body),
        row.status,
        row.reread,
        row.raised_at,
        row.ended_at,
        row.reread_failures,
        row.reread_at,
        row.seq,
        triage_of(row),
        row.first_time,
        row.last_time,
    )


def triage_of(row: Row[Any]) -> Triage:
    body = getattr(row, "handling", None)
    return msgspec.json.decode(body, type=Triage) if body else _UNTRIAGED


def _same_claim(old: Finding, new: Finding) -> bool:
    was, now = old.facts or Facts(), new.facts or Facts()
    return (
        old.signature == new.signature
        and _says_the_same(was.expected, now.expected)
        and _says_the_same(was.observed, now.observed)
    )


def _says_the_same(old: Value | None, new: Value | None) -> bool:
    if isinstance(old, English) and new and not isinstance(new, English):
        # It was stored as text, in words that may have changed since. Its figures have not.
        was, now = (re.findall(r"\w*\d\w*", plain(each).replace(",", "")) for each in (old, new))
        return was == now
    return plain(old) == plain(new)


def _contribution(stored: StoredFinding) -> list[tuple[str, float]]:
    announced = stored.status == "open" and stored.reread != "pending"
    counted = {
        "standing": stored.status != "withdrawn",
        "open": stored.status == "open",
        "announced": announced,
        "faded": stored.has_faded,
        "acknowledged": announced and stored.triage.acknowledged is not None,
    }
    return [(f"{kind}:{stored.finding.check}", 1) for kind, holds in counted.items() if holds]
