"""List and count rounds, newest first, at a cost that the page's size sets.

A filter is turned into sources: stretches of an index in which nearly every entry matches.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct
from sqlalchemy import Select, Text, bindparam, func, select, text, tuple_

from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.model.rounds import VERDICTS, Round, Verdict
from fairwatch.store.database import Session
from fairwatch.store.finding_lists import MOST_COUNTED, Total
from fairwatch.store.lookups import Lookups
from fairwatch.store.round_days import day_of, filed_time
from fairwatch.store.schema import IS_RARE, IS_VERIFIED, NOT_VERIFIED, SEAT, rounds, watches
from fairwatch.store.sql import chunks

MOST_SIFTED = 10_000
"""A page ends, however short it is, once so many rounds have been read for it."""
MOST_READ_TO_COUNT = 1000

_PLACE = rounds.c.slot, rounds.c.game, rounds.c.id


class RoundFilter(Struct, frozen=True):
    game: str | None = None
    player: str | None = None
    from_slot: int = 0
    to_slot: int = MAX_SLOT
    verdicts: Sequence[Verdict] = VERDICTS
    days: range | None = None
    """As `day_of` counts them."""
    sift: Callable[[list[Round]], list[Round]] | None = None
    """Keeps some of the rounds that pass the rest."""


class Place(NamedTuple):
    """A round's key, in the order of the list."""

    slot: int
    game: str
    id: str

    @classmethod
    def of(cls, round_: Round) -> "Place":
        return cls(round_.slot, round_.game, round_.id)


class _Source(NamedTuple):
    game: str | None
    verdict: str | None
    first: int = 0
    last: int = MAX_SLOT
    seated: bool = False
    """The rounds in which the player is one of several, or which name nobody."""


def rounds_page(
    session: Session, games: Collection[str], wanted: RoundFilter, before: Place | None, limit: int
) -> tuple[list[Round], Place | None]:
    """Return the rounds, and the `before` of the next page if there may be one."""
    sources = _sources(session, games, wanted)
    found: list[Round] = []
    read, size = 0, limit + 1
    while True:
        places = _next_places(session, sources, wanted.player, before, size)
        found += _sifted(_load(session, places), wanted)
        if len(found) > limit:
            return found[:limit], Place.of(found[limit - 1])
        if len(places) < size:
            return found, None
        before, read = places[-1], read + size
        if read >= MOST_SIFTED:
            return found, before
        size = min(2 * size, MOST_SIFTED - read)


def count_rounds(session: Session, games: Collection[str], wanted: RoundFilter) -> Total:
    """The running totals know games, verdicts and days. Anything else is counted, up to a point."""
    player = wanted.player
    if not (player or wanted.sift) and (wanted.from_slot, wanted.to_slot) == (0, MAX_SLOT):
        counts = _tallied(session, wanted.days).items()
        return Total(sum(count for kind, count in counts if _is_wanted(*kind, games, wanted)))
    if wanted.sift or wanted.days:
        found, more = rounds_page(session, games, wanted, None, MOST_READ_TO_COUNT)
        return Total(len(found), exact=more is None)
    sources, counted = _sources(session, games, wanted), 0
    # No index holds both a player and the verdict of their ordinary rounds.
    reads_rows = player and any(each.verdict == "verified" for each in sources)
    most = MOST_READ_TO_COUNT if reads_rows else MOST_COUNTED
    for source in sources:
        query = _counting(bool(source.game), source.verdict, bool(player), source.seated)
        bounds = {"player": player, "count": most + 1 - counted}
        counted += session.connection.scalar(query, source._asdict() | bounds)
    return Total(min(counted, most), exact=counted <= most)


def _tallied(session: Session, days: range | None = None) -> Counter[tuple[str, str]]:
    """By game and verdict."""
    counts: Counter[tuple[str, str]] = Counter()
    if days:
        for span in session.rounds.days.spans(days):
            counts[span.game, span.verdict] += span.rounds
        return counts
    for game, totals in session.tallies.totals().items():
        counts.update({(game, each): int(totals.get(f"verdict:{each}", 0)) for each in VERDICTS})
    return +counts


def _is_wanted(game: str, verdict: str, games: Collection[str], wanted: RoundFilter) -> bool:
    return game in games and wanted.game in (None, game) and verdict in wanted.verdicts


def _sources(session: Session, games: Collection[str], wanted: RoundFilter) -> list[_Source]:
    """The largest first, since a page that it fills spares reading the others."""
    if wanted.days:
        spans = sorted(session.rounds.days.spans(wanted.days), key=lambda each: -each.rounds)
        sources = [_Source(*each[:4]) for each in spans if _is_wanted(*each[:2], games, wanted)]
    else:
        tallied = _tallied(session)
        kinds = [each for each, _ in tallied.most_common() if _is_wanted(*each, games, wanted)]
        if wanted.player and wanted.verdicts == VERDICTS:
            sources = [_Source(game, None) for game in {game for game, _ in kinds}]
        elif len(kinds) == len(tallied) and not wanted.player:
            sources = [_Source(None, None)]
        else:
            sources = [_Source(*each) for each in kinds]
    if wanted.player and Lookups(session.connection).seated_from(wanted.player) == wanted.player:
        sources += [each._replace(seated=True) for each in sources]
    return [
        each._replace(first=max(each.first, wanted.from_slot), last=min(each.last, wanted.to_slot))
        for each in sources
    ]


def _next_places(
    session: Session, sources: list[_Source], player: str | None, before: Place | None, count: int
) -> list[Place]:
    before = before or Place(MAX_SLOT + 1, "", "")
    bounds = {"player": player, "count": count} | {
        f"at_{k}": v for k, v in before._asdict().items()
    }
    places: set[Place] = set()
    oldest_wanted = 0
    for source in sources:
        first, last = max(source.first, oldest_wanted), min(source.last, before.slot)
        if first <= last:
            query = _listing(bool(source.game), source.verdict, bool(player), source.seated)
            within = source._asdict() | {"first": first, "last": last}
            places.update(map(Place._make, session.connection.execute(query, within | bounds)))
            # A period can have hundreds of small sources, so nothing is sorted until it is full.
            if len(places) >= count:
                oldest_wanted = sorted(places)[-count].slot
    return sorted(places, reverse=True)[:count]


def _load(session: Session, places: Sequence[Place]) -> list[Round]:
    found: dict[Place, Round] = {}
    for ids in chunks({each.id for each in places}):
        query = select(rounds.c.summary).where(rounds.c.id.in_(ids))
        found |= {Place.of(each): each for each in session.history.rounds(query)}
    return [found[each] for each in places if each in found]


def _sifted(found: list[Round], wanted: RoundFilter) -> list[Round]:
    if wanted.days:
        found = [each for each in found if day_of(filed_time(each)) in wanted.days]
    return wanted.sift(found) if wanted.sift and found else found


def _within(of_game: bool, verdict: str | None, of_player: bool, seated: bool) -> Select[Any]:
    """Worded so that one index fits. Joining a column to nothing keeps the database off its own."""
    columns, player = rounds.c, bindparam("player", type_=Text)
    query = select(columns.slot).where(columns.slot.between(bindparam("first"), bindparam("last")))
    if of_game:
        query = query.where(columns.game == bindparam("game"))
    if seated:
        seats = select(watches.c.round, watches.c.game).where(watches.c.handle == SEAT + player)
        query = query.where(tuple_(columns.id, columns.game).in_(seats))
        return query.where(columns.verdict.concat("") == verdict) if verdict else query
    if of_player and verdict in (None, "verified"):
        query = query.where(columns.player == player)
        # PostgreSQL takes an equality for rare, and would sort all of the player's rounds.
        others = (columns.verdict.concat("") != each for each in VERDICTS if each != verdict)
        return query.where(*others) if verdict else query
    if verdict in (None, "verified"):
        return query.where(text(IS_VERIFIED)) if verdict else query
    query = query.where(columns.verdict == verdict)
    if of_player and verdict != "open":
        return query.where(text(IS_RARE), columns.player == player)
    query = query.where(text(NOT_VERIFIED))
    return query.where(columns.player.concat("") == player) if of_player else query


@cache
def _listing(of_game: bool, verdict: str | None, of_player: bool, seated: bool) -> Select[Any]:
    before = tuple_(*(bindparam(f"at_{each.name}", type_=each.type) for each in _PLACE))
    return (
        _within(of_game, verdict, of_player, seated)
        .with_only_columns(*_PLACE)
        .where(tuple_(*_PLACE) < before)
        .order_by(*(each.desc() for each in _PLACE))
        .limit(bindparam("count"))
    )


@cache
def _counting(of_game: bool, verdict: str | None, of_player: bool, seated: bool) -> Select[Any]:
    entries = _within(of_game, verdict, of_player, seated).order_by(rounds.c.slot.desc())
    return select(func.count()).select_from(entries.limit(bindparam("count")).subquery())
