"""The public record of announced changes that were accepted. Nothing is ever taken off it."""

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, insert, select, update

from fairwatch.audit.acceptance import Acceptance, announceable
from fairwatch.audit.findings import Finding
from fairwatch.store.schema import acceptances


class Acceptances:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, acceptance: Acceptance) -> None:
        body = msgspec.json.encode(acceptance).decode()
        self._connection.execute(insert(acceptances), {"body": body})

    def newest_first(self) -> list[Acceptance]:
        return [*self._by_number().values()]

    def spend_on(self, finding: Finding) -> Acceptance | None:
        """Use up the newest acceptance that covers the finding, if one does."""
        if announceable(finding) is None:
            return None
        for seq, acceptance in self._by_number().items():
            if acceptance.covers(finding):
                spent = update(acceptances).where(acceptances.c.seq == seq)
                self._connection.execute(spent.values(finding_id=finding.id))
                return acceptance
        return None

    def _by_number(self) -> dict[int, Acceptance]:
        rows = self._connection.execute(select(acceptances).order_by(acceptances.c.seq.desc()))
        return {
            row.seq: replace(msgspec.json.decode(row.body, type=Acceptance), finding=row.finding_id)
            for row in rows
        }
