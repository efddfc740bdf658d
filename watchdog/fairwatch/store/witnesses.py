"""The witnessed games on record, and the findings and bounds that follow from them."""

import time
from collections.abc import Collection, Iterable
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, Row, inspect, select, union, update

from fairwatch.engine.casino import Casino
from fairwatch.model.findings import WITNESS_CHECK
from fairwatch.reports.witnesses import Hearing, Lookup, Witness
from fairwatch.signals.bounds import Assurance
from fairwatch.store.finding_history import Entry
from fairwatch.store.findings import Findings
from fairwatch.store.progress import State
from fairwatch.store.rounds import Rounds, checksum_of
from fairwatch.store.schema import rounds, signatures, witnesses
from fairwatch.store.sql import insert
from fairwatch.text import shapes

_BOUNDS, _HEARD = "witnessed bounds", "witnessed rounds"
_SLOTS = select(signatures.c.round_slot).where(
    signatures.c.checksum.in_(select(witnesses.c.checksum))
)
_JUDGED = select(rounds.c.summary, rounds.c.context)
_NAMED = union(
    _JUDGED.where(rounds.c.id.in_(select(witnesses.c.round))),
    _JUDGED.where(rounds.c.slot.in_(_SLOTS)),
)


class Witnesses:
    """Whoever writes must hold the monitor's lock."""

    def __init__(self, connection: Connection, state: State, own: Rounds, found: Findings) -> None:
        self._connection, self._state, self._rounds, self._findings = connection, state, own, found

    def add(self, rows: Iterable[Witness]) -> int:
        """Return how many are new."""
        new = {row.id: row for row in rows}
        for known in self._connection.scalars(select(witnesses.c.id)):
            new.pop(known, None)
        for name, row in new.items():
            values = {
                "id": name,
                "checksum": row.signature and checksum_of(row.signature),
                "round": row.round,
                "body": msgspec.json.encode(replace(row, place=name)).decode(),
                "added_at": time.time(),
            }
            self._connection.execute(insert(self._connection.dialect, witnesses), values)
        return len(new)

    def retract(self, ids: Collection[str], entry: Entry) -> None:
        chosen = update(witnesses).where(witnesses.c.id.in_(ids))
        self._connection.execute(chosen.values(retraction=msgspec.json.encode(entry).decode()))

    def every(self) -> list[tuple[Witness, Entry | None]]:
        """Each with its retraction. A report reads databases from before there were any."""
        if not inspect(self._connection).has_table(witnesses.name):
            return []
        query = select(witnesses).order_by(witnesses.c.added_at, witnesses.c.id)
        return [*map(_decode, self._connection.execute(query))]

    def page(self, round_id: str | None, after: str, limit: int) -> list[shapes.Witness]:
        """In the order of their ids."""
        query = select(witnesses).where(witnesses.c.id > after).order_by(witnesses.c.id)
        query = query.where(witnesses.c.round == round_id) if round_id else query
        return [*map(_witness_json, self._connection.execute(query.limit(limit)))]

    def standing(self) -> list[Witness]:
        return [row for row, retraction in self.every() if not retraction]

    def lookup(self, casino: Casino) -> Lookup:
        return lambda row: [
            *(self._rounds.with_signature(row.signature) if row.signature else ()),
            *self._rounds.among((game, row.round) for game in casino.games if row.round),
        ]

    def bounds(self) -> list[Assurance]:
        return self._state.get(_BOUNDS, list[Assurance]) or []

    def hear(self, casino: Casino) -> Hearing:
        hearing = Hearing(casino, self.standing(), self.lookup(casino))
        for (_, round_id), rows in hearing.rows.items():
            # Pruning leaves a round only its first signature.
            if unnamed := [row.place for row in rows if not row.round]:
                chosen = update(witnesses).where(witnesses.c.id.in_(unnamed))
                self._connection.execute(chosen.values(round=round_id))
        raised = {each.finding.id for each in self._findings.page(check_name=WITNESS_CHECK)}
        self._findings.withdraw(raised - {each.id for each in hearing.findings})
        self._findings.report(hearing.findings)
        self._state.put(_BOUNDS, [*hearing.bounds()])
        self._state.put(_HEARD, "")
        return hearing

    def follow(self, casino: Casino) -> None:
        """Hear them again if a round that they name has arrived or changed."""
        if (heard := self._state.get(_HEARD, str)) is None:
            return
        named = sorted(
            summary + (context or b"") for summary, context in self._connection.execute(_NAMED)
        )
        if (stamp := sha256(b"".join(named)).hexdigest()) != heard:
            self.hear(casino)
            self._state.put(_HEARD, stamp)


def _decode(row: Row[Any]) -> tuple[Witness, Entry | None]:
    retraction = msgspec.json.decode(row.retraction, type=Entry) if row.retraction else None
    return replace(msgspec.json.decode(row.body, type=Witness), round=row.round), retraction


def _witness_json(row: Row[Any]) -> shapes.Witness:
    witness, retraction = _decode(row)
    return {
        "id": row.id,
        "signature": witness.signature,
        "round": witness.round,
        "picks": [*witness.picks],
        "cashed_out": witness.cashed_out,
        "by": witness.by,
        "added_at": int(row.added_at),
        "retraction": retraction.to_json() if retraction else None,
    }
