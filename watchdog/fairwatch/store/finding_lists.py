"""List and count findings, and the transactions behind those that sum up many.

The newest come first, at a cost that the page's size sets.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    and_,
    bindparam,
    func,
    select,
    tuple_,
    union,
)

from fairwatch.model.findings import SEVERITY_OF, Citation, Status
from fairwatch.reports.holding import LASTING_CHECKS, TERM_CHECKS, endings
from fairwatch.store.database import Session
from fairwatch.store.findings import STANDING, StoredFinding, stored_finding
from fairwatch.store.schema import SEAT, cited, findings, watches
from fairwatch.store.sql import chunks, insert_new
from fairwatch.store.tallies import DAY

MOST_COUNTED = 10_000

_NEWEST = 2**63 - 1

_PLACE = cited.c.slot, cited.c.signature, cited.c.round


class Total(NamedTuple):
    rows: int
    exact: bool = True
    """If not, counting stopped here."""


class FindingFilter(Struct, frozen=True):
    severity: str | None = None
    check: str | None = None
    game: str | None = None
    statuses: Sequence[Status] = STANDING
    player: str | None = None
    """Those about the player, and those about one of their rounds."""
    days: range | None = None
    """Counted from 1970, in UTC. A finding matches each day on which it held."""


def findings_page(
    session: Session, wanted: FindingFilter, before: int | None, limit: int
) -> tuple[list[StoredFinding], int | None]:
    """Return the findings, and the `before` of the next page if there is one."""
    query = _listing(*_shape(wanted))
    seqs: list[int] = []
    for source in _sources(session, wanted):
        bounds = {
            "before": _NEWEST if before is None else before,
            "after": seqs[limit] if len(seqs) > limit else 0,
            "count": limit + 1,
        }
        seqs += session.connection.scalars(query, source | bounds)
        seqs = sorted(seqs, reverse=True)[: limit + 1]
    load = select(findings).order_by(findings.c.seq.desc())
    page = [
        stored_finding(row)
        for chunk in chunks(seqs[:limit])
        for row in session.connection.execute(load.where(findings.c.seq.in_(chunk)))
    ]
    return page, seqs[limit - 1] if len(seqs) > limit else None


def count_findings(session: Session, wanted: FindingFilter) -> Total:
    """The running totals know checks, games and all but the withdrawn. The rest is counted."""
    if not (wanted.player or wanted.days or "withdrawn" in wanted.statuses):
        return Total(sum(_tallied(session, wanted).values()))
    query, counted = _counting(*_shape(wanted)), 0
    for source in _sources(session, wanted):
        counted += session.connection.scalar(query, source | {"count": MOST_COUNTED + 1 - counted})
    return Total(min(counted, MOST_COUNTED), exact=counted <= MOST_COUNTED)


def finding_by_id(session: Session, finding_id: str) -> StoredFinding | None:
    row = session.connection.execute(select(findings).where(findings.c.id == finding_id)).first()
    return None if row is None else stored_finding(row)


def _checks(wanted: FindingFilter) -> list[str]:
    return [
        check
        for check, severity in SEVERITY_OF.items()
        if wanted.check in (None, check) and wanted.severity in (None, severity)
    ]


def _tallied(session: Session, wanted: FindingFilter) -> dict[tuple[str, Status], int]:
    totals = [of for game, of in session.tallies.totals().items() if wanted.game in (None, game)]
    counts: dict[tuple[str, Status], int] = {}
    for check in _checks(wanted):
        standing, unended = (
            int(sum(of.get(f"{kind}:{check}", 0) for of in totals)) for kind in ("standing", "open")
        )
        counts |= {(check, "open"): unended, (check, "resolved"): standing - unended}
    return {kind: count for kind, count in counts.items() if count and kind[1] in wanted.statuses}


def _sources(session: Session, wanted: FindingFilter) -> Iterator[dict[str, Any]]:
    """The parameters for each stretch of an index. The totals rule most stretches out."""
    shared: dict[str, Any] = {"game": wanted.game}
    if wanted.days:
        shared |= {"since": wanted.days.start * DAY, "until": wanted.days.stop * DAY}
        shared["held"] = _held_at(session, shared["since"])
    if player := wanted.player:
        # A round's id begins with its player and a colon.
        theirs = {
            "player": player,
            "low": f"{player}:",
            "high": f"{player};",
            "seat": SEAT + player,
        }
        yield shared | theirs | {"checks": _checks(wanted), "statuses": [*wanted.statuses]}
        return
    kinds = [*_tallied(session, wanted)]
    if "withdrawn" in wanted.statuses:
        kinds += ((check, "withdrawn") for check in _checks(wanted))
    for check, status in kinds:
        yield shared | {"check": check, "status": status}


def _held_at(session: Session, time: int) -> list[int | None]:
    """The lasting findings that had not ended by then. Nothing is known of days to come."""
    if time > (session.tallies.latest_time() or 0):
        return []
    columns = findings.c
    query = select(findings).where(
        columns.check_name.in_(LASTING_CHECKS),
        columns.status.in_(STANDING),
        (columns.status == "open") | columns.check_name.in_(TERM_CHECKS),
    )
    stored = {e.finding.id: e for e in map(stored_finding, session.connection.execute(query))}
    return [
        stored[held].seq
        for held, end in endings(each.finding for each in stored.values()).items()
        if end is None or (stored[end.id].first_time or 0) >= time
    ]


def _shape(wanted: FindingFilter) -> tuple[bool, bool, bool]:
    return bool(wanted.game), bool(wanted.player), bool(wanted.days)


def _within(of_game: bool, of_player: bool, dated: bool) -> Select[Any]:
    columns = findings.c
    query = select(columns.seq)
    if of_player:
        theirs = union(
            query.where(columns.player == bindparam("player")),
            query.where(columns.round > bindparam("low"), columns.round < bindparam("high")),
            query.join(
                watches,
                (watches.c.round == columns.round) & (watches.c.game == columns.game.concat("")),
            ).where(watches.c.handle == bindparam("seat")),
        )
        # Joining a column to nothing keeps the database off its index.
        game = columns.game.concat("")
        query = query.where(
            columns.seq.in_(theirs),
            columns.check_name.concat("").in_(bindparam("checks", expanding=True)),
            columns.status.in_(bindparam("statuses", expanding=True)),
        )
    else:
        game = columns.game
        kind = columns.check_name == bindparam("check"), columns.status == bindparam("status")
        query = query.where(*kind)
    if of_game:
        query = query.where(game == bindparam("game"))
    if dated:
        held = columns.seq.in_(bindparam("held", expanding=True))
        reaches = (columns.last_time >= bindparam("since")) | held
        query = query.where(reaches, columns.first_time < bindparam("until"))
    return query.limit(bindparam("count"))


@cache
def _listing(of_game: bool, of_player: bool, dated: bool) -> Select[Any]:
    seq = findings.c.seq
    query = _within(of_game, of_player, dated).order_by(seq.desc())
    return query.where(seq < bindparam("before"), seq > bindparam("after"))


@cache
def _counting(of_game: bool, of_player: bool, dated: bool) -> Select[Any]:
    return select(func.count()).select_from(_within(of_game, of_player, dated).subquery())


def newest_unacknowledged(connection: Connection, check: str) -> str | None:
    """Its id. As in the metrics, a critical finding counts once it has been read again."""
    query = select(findings.c.id).where(
        findings.c.check_name == check,
        (findings.c.status == "open") | _FADED,
        findings.c.reread.is_distinct_from("pending"),
        _lacks("acknowledged"),
    )
    newest: str | None = connection.scalar(query.order_by(findings.c.seq.desc()).limit(1))
    return newest


def faded_findings(connection: Connection, limit: int) -> list[StoredFinding]:
    """The newest of which `has_faded` holds."""
    query = select(findings).where(_FADED).order_by(findings.c.seq.desc()).limit(limit)
    return [*map(stored_finding, connection.execute(query))]


def _lacks(entry: str) -> ColumnElement[bool]:
    """`Triage` leaves out its empty fields, and escapes the quotes in any text."""
    return func.coalesce(findings.c.handling, "").not_like(f'%"{entry}":{{%')


_FADED = and_(
    findings.c.severity == "warning",
    findings.c.status == "resolved",
    _lacks("acknowledged"),
    _lacks("accepted"),
)


class CitationFilter(NamedTuple):
    check: str
    about: str
    from_slot: int
    to_slot: int


def cite(connection: Connection, citations: Iterable[Citation]) -> None:
    insert_new(connection, cited, sorted({*citations}))


def citations_page(
    connection: Connection, wanted: CitationFilter, before: str | None, limit: int
) -> tuple[list[Citation], str | None]:
    """With the `before` of the next page, which is a slot, a signature and a round."""
    query = _matching(wanted).order_by(*(each.desc() for each in _PLACE)).limit(limit + 1)
    if before:
        slot, *rest = before.split("_")
        query = query.where(cited.c.slot <= int(slot), tuple_(*_PLACE) < (int(slot), *rest))
    found = [*map(Citation._make, connection.execute(query))]
    return found[:limit], "_".join(map(str, found[limit - 1][2:])) if found[limit:] else None


def count_citations(connection: Connection, wanted: CitationFilter, most: int) -> int:
    counting = select(func.count()).select_from(_matching(wanted).limit(most).subquery())
    return connection.scalar(counting) or 0


def _matching(wanted: CitationFilter) -> Select[Any]:
    own = cited.c.check_name == wanted.check, cited.c.about == wanted.about
    return select(cited).where(*own, cited.c.slot.between(wanted.from_slot, wanted.to_slot))
