"""Page through findings and rounds, newest first, at a cost that the page's size alone sets.

Listing gives only keys, so that an export can say where it will end before it sends a row.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import Executable, bindparam, select, tuple_

from fairwatch.audit.findings import SEVERITY_OF
from fairwatch.audit.model import Round
from fairwatch.store.findings import STANDING, Status, StoredFinding, stored_finding
from fairwatch.store.rounds import unpack_round
from fairwatch.store.schema import findings, rounds
from fairwatch.store.session import Session
from fairwatch.store.sql import chunks

# No index orders one game's rounds, so a page of them is sifted from at most this many of all.
_SIFTED_PER_ROW, _MAX_SIFTED = 10, 10_000
_NEWEST = 2**63 - 1

_SEQS = (
    select(findings.c.seq)
    .where(findings.c.check_name == bindparam("check"), findings.c.status == bindparam("status"))
    .where(findings.c.seq < bindparam("before"), findings.c.seq > bindparam("after"))
    .order_by(findings.c.seq.desc())
    .limit(bindparam("count"))
)
_SEQS_OF_GAME = _SEQS.where(findings.c.game == bindparam("game"))


class FindingFilter(Struct, frozen=True):
    severity: str | None = None
    check: str | None = None
    game: str | None = None
    statuses: Sequence[Status] = STANDING


class RoundFilter(Struct, frozen=True):
    game: str | None = None
    player: str | None = None
    from_slot: int = 0
    to_slot: int = _NEWEST


class Place(NamedTuple):
    """A round's key, in the order of the list."""

    slot: int
    game: str
    id: str


def list_findings(
    session: Session, wanted: FindingFilter, before: int | None, limit: int
) -> tuple[list[int], int | None]:
    """Return the findings' numbers, and the `before` of the next page if there is one."""
    query = _SEQS if wanted.game is None else _SEQS_OF_GAME
    bounds = {"before": _NEWEST if before is None else before, "count": limit + 1}
    seqs: list[int] = []
    for check, status in _kinds(session, wanted):
        after = seqs[limit] if len(seqs) > limit else 0
        kind = {"check": check, "status": status, "game": wanted.game, "after": after}
        seqs += session.connection.scalars(query, bounds | kind)
        seqs = sorted(seqs, reverse=True)[: limit + 1]
    return seqs[:limit], seqs[limit - 1] if len(seqs) > limit else None


def load_findings(session: Session, seqs: Iterable[int]) -> list[StoredFinding]:
    query = select(findings).order_by(findings.c.seq.desc())
    return [
        stored_finding(row)
        for chunk in chunks(seqs)
        for row in session.connection.execute(query.where(findings.c.seq.in_(chunk)))
    ]


def findings_page(
    session: Session, wanted: FindingFilter, before: int | None, limit: int
) -> tuple[list[StoredFinding], int | None]:
    seqs, following = list_findings(session, wanted, before, limit)
    return load_findings(session, seqs), following


def finding_by_id(session: Session, finding_id: str) -> StoredFinding | None:
    row = session.connection.execute(select(findings).where(findings.c.id == finding_id)).first()
    return None if row is None else stored_finding(row)


def list_rounds(
    session: Session, games: Iterable[str], wanted: RoundFilter, before: Place | None, limit: int
) -> tuple[list[Place], Place | None]:
    """With a game and no player, a page may be short, or empty, and still have a next one."""
    games = [each for each in games if wanted.game in (None, each)]
    if not games:
        return [], None
    place = (rounds.c.slot, rounds.c.game, rounds.c.id)
    last_slot = min(wanted.to_slot, before.slot) if before else wanted.to_slot
    query = select(*place).where(rounds.c.slot.between(wanted.from_slot, last_slot))
    query = query.order_by(*(column.desc() for column in place))
    if before:
        query = query.where(tuple_(*place) < tuple(before))
    most = limit
    if wanted.player:
        query = query.where(rounds.c.player == wanted.player).limit(limit + 1)
        of_each = (_places(session, query.where(rounds.c.game == game)) for game in games)
        read = sorted((each for places in of_each for each in places), reverse=True)
    else:
        if wanted.game:
            most = max(limit, min(limit * _SIFTED_PER_ROW, _MAX_SIFTED))
        read = _places(session, query.limit(most + 1))
    kept = [each for each in read[:most] if each.game in games]
    if len(kept) > limit:
        return kept[:limit], kept[limit - 1]
    return kept, read[most - 1] if len(read) > most else None


def load_rounds(session: Session, places: Sequence[Place]) -> list[Round]:
    found: dict[tuple[str, str], Round] = {}
    for game in {each.game for each in places}:
        for ids in chunks(each.id for each in places if each.game == game):
            query = select(rounds.c.summary).where(rounds.c.game == game, rounds.c.id.in_(ids))
            for round_ in map(unpack_round, session.connection.scalars(query)):
                found[game, round_.id] = round_
    return [found[each.game, each.id] for each in places if (each.game, each.id) in found]


def _kinds(session: Session, wanted: FindingFilter) -> list[tuple[str, Status]]:
    """The stretches of the index to read. The totals rule most of them out."""
    totals = [of for game, of in session.tallies.totals().items() if wanted.game in (None, game)]

    def may_hold(check: str, status: Status) -> bool:
        return status == "withdrawn" or any(of.get(f"standing:{check}") for of in totals)

    return [
        (check, status)
        for check, severity in SEVERITY_OF.items()
        if wanted.check in (None, check) and wanted.severity in (None, severity)
        for status in wanted.statuses
        if may_hold(check, status)
    ]


def _places(session: Session, query: Executable) -> list[Place]:
    return [Place(*row) for row in session.connection.execute(query)]
