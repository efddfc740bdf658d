"""What the pages look up. Each query walks an index, and stops after a page."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, func, select, tuple_

from fairwatch.audit.model import Round
from fairwatch.store.findings import StoredFinding, stored_finding
from fairwatch.store.rounds import counter_column, unpack_round
from fairwatch.store.schema import findings, rounds, tallies
from fairwatch.store.signals import signal_evidence
from fairwatch.store.tallies import FIVE_MINUTES, Totals

_NO_BOUND = 2**63 - 1
_FINDINGS_OF_CHECK = (
    select(findings.c.seq)
    .where(
        findings.c.check_name == bindparam("check"),
        findings.c.status == bindparam("status"),
        findings.c.seq < bindparam("before"),
    )
    .order_by(findings.c.seq.desc())
)


class Place(NamedTuple):
    """Where a round stands in a list."""

    slot: int
    counter: int
    game: str
    id: str

    @classmethod
    def of(cls, round_: Round) -> "Place":
        return cls(round_.slot, counter_column(round_.counter), round_.game, round_.id)


class Browser:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def latest_rounds(self, limit: int, before: Place | None = None) -> list[Round]:
        return self._newest_first(limit, before)

    def latest_closed(self, limit: int) -> list[Round]:
        query = select(rounds.c.summary).where(rounds.c.closed, rounds.c.end_slot.is_not(None))
        found = self._connection.scalars(query.order_by(rounds.c.end_slot.desc()).limit(limit))
        return [*map(unpack_round, found)]

    def rounds_of_player(
        self, player: str, games: Iterable[str], limit: int, before: Place | None = None
    ) -> list[Round]:
        found = [
            round_
            for game in games
            for round_ in self._newest_first(
                limit, before, rounds.c.player == player, rounds.c.game == game
            )
        ]
        return sorted(found, key=Place.of, reverse=True)[:limit]

    def rounds_with_commitment(self, commitment: bytes, limit: int) -> list[Round]:
        query = select(rounds.c.summary).where(rounds.c.commitment == commitment)
        found = self._connection.scalars(query.order_by(rounds.c.slot).limit(limit))
        return [*map(unpack_round, found)]

    def findings(
        self,
        kinds: Iterable[tuple[str, str]],
        limit: int,
        *,
        before_seq: int | None = None,
        game: str | None = None,
        player: str | None = None,
    ) -> list[StoredFinding]:
        """Newest first, of these pairs of check and status.

        Each pair is asked for alone, so that a flood of one kind is never read to find another.
        """
        query = _FINDINGS_OF_CHECK.limit(limit)
        if game:
            query = query.where(findings.c.game == game)
        if player:
            query = query.where(findings.c.player == player)
        before = _NO_BOUND if before_seq is None else before_seq
        numbers = [
            seq
            for check, status in kinds
            for seq in self._connection.scalars(
                query, {"check": check, "status": status, "before": before}
            )
        ]
        if not numbers:
            return []
        chosen = select(findings).where(findings.c.seq.in_(sorted(numbers)[-limit:]))
        rows = self._connection.execute(chosen.order_by(findings.c.seq.desc()))
        return [*map(stored_finding, rows)]

    def findings_in_rounds_of(self, player: str, limit: int) -> list[StoredFinding]:
        """Some of the open ones. A round's id begins with its player and a colon."""
        theirs = (findings.c.round > f"{player}:") & (findings.c.round < f"{player};")
        query = select(findings).where(theirs, findings.c.status == "open")
        rows = self._connection.execute(query.order_by(findings.c.round.desc()).limit(limit))
        return [*map(stored_finding, rows)]

    def first_time(self) -> int | None:
        """When the oldest five minutes with any play began."""
        query = select(func.min(tallies.c.start_time)).where(tallies.c.period == FIVE_MINUTES)
        first: int | None = self._connection.scalar(query)
        return first

    def series(
        self, period: int, since: int, step: int, names: Collection[str]
    ) -> dict[int, Totals]:
        """Sum the tallies of this period in steps from `since`, and number the steps from 0."""
        number = ((tallies.c.start_time - since) // step).label("number")
        query = (
            select(number, tallies.c.game, tallies.c.name, func.sum(tallies.c.value))
            .where(
                tallies.c.period == period, tallies.c.start_time >= since, tallies.c.name.in_(names)
            )
            .group_by("number", tallies.c.game, tallies.c.name)
        )
        steps: defaultdict[int, Totals] = defaultdict(dict)
        for index, game, name, value in self._connection.execute(query):
            steps[int(index)].setdefault(game, {})[name] = value
        return dict(steps)

    def highest_evidence(
        self, period: int, since: int, step: int
    ) -> dict[tuple[str, str], dict[int, float]]:
        """By game and check, then by step, numbered as in `series`."""
        columns = signal_evidence.c
        number = ((columns.start_time - since) // step).label("number")
        query = (
            select(number, columns.game, columns.check_name, func.max(columns.evidence_log10))
            .where(columns.period == period, columns.start_time >= since)
            .group_by("number", columns.game, columns.check_name)
        )
        highest: dict[tuple[str, str], dict[int, float]] = {}
        for index, game, check, evidence in self._connection.execute(query):
            highest.setdefault((game, check), {})[int(index)] = evidence
        return highest

    def _newest_first(
        self, limit: int, before: Place | None, *conditions: ColumnElement[bool]
    ) -> list[Round]:
        order = (rounds.c.slot, rounds.c.counter, rounds.c.game, rounds.c.id)
        query = select(rounds.c.summary).where(*conditions)
        if before:
            # The first condition is implied by the second, but only it can use an index.
            query = query.where(rounds.c.slot <= before.slot, tuple_(*order) < tuple(before))
        query = query.order_by(*(column.desc() for column in order)).limit(limit)
        return [*map(unpack_round, self._connection.scalars(query))]
