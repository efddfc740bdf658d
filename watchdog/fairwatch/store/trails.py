"""How the evidence of one test rose and fell: a whole game's, a player's or a stake tier's."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ClauseElement, Connection, Dialect, Select, bindparam, select

from fairwatch.audit.findings import Finding
from fairwatch.audit.signals.scoring import TrailPoint
from fairwatch.audit.signals.wording import Scope
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.store.schema import signal_trails
from fairwatch.store.sql import execute_many, insert

MOST_POINTS = 30

_columns = signal_trails.c
_POINTS = select(*(_columns[name] for name in TrailPoint._fields)).where(
    _columns.game == bindparam("game"),
    _columns.check_name == bindparam("check"),
    _columns.player == bindparam("player"),
    _columns.tier == bindparam("tier"),
    _columns.slot.between(bindparam("first"), bindparam("last")),
)
_EARLIEST = _POINTS.order_by(_columns.slot, _columns.batch).limit(MOST_POINTS + 1)
_LATEST = _POINTS.order_by(_columns.slot.desc(), _columns.batch.desc()).limit(1)


def save_trails(connection: Connection, points: Iterable[tuple[Scope, TrailPoint]]) -> None:
    execute_many(connection, _insert_new, [(*scope, *point) for scope, point in points])


def trail_of(connection: Connection, finding: Finding) -> list[TrailPoint]:
    """Oldest first. A long trail is sampled at even steps, and at its peak."""
    if finding.slot is None or finding.until_slot is None:
        return []
    scope = Scope(finding.game or "", finding.check, finding.player or "", finding.stakes or "")
    # Once it is over, its fall is shown for as long as its rise took.
    end = 2 * finding.until_slot - finding.slot if finding.resolved else MAX_SLOT

    def points(query: Select[Any], last: int) -> list[TrailPoint]:
        bounds = scope._asdict() | {"first": finding.slot, "last": min(last, MAX_SLOT)}
        return [*map(TrailPoint._make, connection.execute(query, bounds))]

    earliest = points(_EARLIEST, end)
    if len(earliest) <= MOST_POINTS:
        return earliest
    first, (latest,) = earliest[0], points(_LATEST, end)
    steps = MOST_POINTS - 2
    probes = [first.slot + (latest.slot - first.slot) * step // steps for step in range(1, steps)]
    sampled = (point for slot in {*probes, finding.until_slot} for point in points(_LATEST, slot))
    return sorted({first, latest, *sampled})


def _insert_new(dialect: Dialect) -> ClauseElement:
    return insert(dialect, signal_trails).on_conflict_do_nothing()
