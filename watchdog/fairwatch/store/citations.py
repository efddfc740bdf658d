"""The transactions behind the findings that sum up many, newest first."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, func, select, tuple_

from fairwatch.model.findings import Citation
from fairwatch.store.schema import cited
from fairwatch.store.sql import insert_new

_PLACE = cited.c.slot, cited.c.signature, cited.c.round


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
