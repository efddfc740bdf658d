"""How the evidence of one test rose and fell: a whole game's, a player's or a stake tier's."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ClauseElement, Connection, Dialect, Select, bindparam, select

from fairwatch.audit.signals.scoring import TrailPoint
from fairwatch.audit.signals.wording import Scope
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


def trail_of(connection: Connection, scope: Scope, slots: range, peak_slot: int) -> list[TrailPoint]:
    """Oldest first. A long trail is sampled at even steps, and at its peak."""

    def points(query: Select[Any], last: int) -> list[TrailPoint]:
        bounds = scope._asdict() | {"first": slots[0], "last": last}
        return [*map(TrailPoint._make, connection.execute(query, bounds))]

    earliest = points(_EARLIEST, slots[-1])
    if len(earliest) <= MOST_POINTS:
        return earliest
    first, (latest,) = earliest[0], points(_LATEST, slots[-1])
    steps = MOST_POINTS - 2
    probes = [first.slot + (latest.slot - first.slot) * step // steps for step in range(1, steps)]
    sampled = (point for slot in {*probes, peak_slot} for point in points(_LATEST, slot))
    return sorted({first, latest, *sampled})


def _insert_new(dialect: Dialect) -> ClauseElement:
    return insert(dialect, signal_trails).on_conflict_do_nothing()
