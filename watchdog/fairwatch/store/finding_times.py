"""When what a finding reports took place, by the chain's clock.

A finding about a round has that round's time. Any other has only slots, whose times are
estimated from the rounds around them.
"""

from collections.abc import Iterable, Mapping
from functools import cache, partial

from sqlalchemy import ClauseElement, Connection, Dialect, bindparam, select, update

from fairwatch.model.findings import Finding
from fairwatch.model.rounds import Round
from fairwatch.store.round_days import filed_time
from fairwatch.store.rounds import unpack_round
from fairwatch.store.schema import findings, rounds
from fairwatch.store.sql import InList, execute_many, select_among

_USUAL_SLOT_SECONDS = 0.4
_LATEST_TIME = 2**37
# So many rounds on each side of a slot are looked through for one that has a time.
_PROBES = 4

_NEAR = select(rounds.c.summary).limit(_PROBES)
_BEFORE = _NEAR.where(rounds.c.slot <= bindparam("slot")).order_by(rounds.c.slot.desc())
_AFTER = _NEAR.where(rounds.c.slot > bindparam("slot")).order_by(rounds.c.slot)


def date_findings(connection: Connection, raised: Mapping[int, tuple[Finding, float]]) -> None:
    """Take each finding, and when it was raised, by its number. That time is the last resort."""
    ids = {finding.round for finding, _ in raised.values() if finding.round}
    found = (unpack_round(summary) for (summary,) in select_among(connection, _with_ids, ids))
    times: dict[tuple[str | None, str | None], int | None] = {
        (each.game, each.id): filed_time(each) for each in found
    }
    time_at = cache(partial(_time_at, connection))
    rows = []
    for seq, (finding, raised_at) in sorted(raised.items()):
        first = last = times.get((finding.game, finding.round))
        if first is None and finding.slot is not None:
            first, last = time_at(finding.slot), time_at(finding.until_slot or finding.slot)
        if first is None or last is None:
            first = last = int(raised_at)
        rows.append((first, max(first, last), seq))
    execute_many(connection, _set_times, rows)


def follow_rounds(connection: Connection, moved: Iterable[Round]) -> None:
    """A finding that was raised while its round was open moves to the day of the close."""
    rows = [(time, time, e.id, e.game) for e in moved if (time := filed_time(e)) is not None]
    execute_many(connection, _set_times_of_round, rows)


def _time_at(connection: Connection, slot: int) -> int | None:
    known = {
        its_slot: time
        for query in (_BEFORE, _AFTER)
        for each in map(unpack_round, connection.scalars(query, {"slot": slot}).all())
        for its_slot, time in ((each.slot, each.time), (each.close_slot, each.close_time))
        if its_slot is not None and time is not None
    }
    if not known:
        return None
    before = max((each for each in known if each <= slot), default=min(known))
    after = min((each for each in known if each > slot), default=before)
    pace = _USUAL_SLOT_SECONDS
    if after > before:
        pace = (known[after] - known[before]) / (after - before)
    return min(max(known[before] + int((slot - before) * pace), 0), _LATEST_TIME)


def _with_ids(ids: InList) -> ClauseElement:
    return select(rounds.c.summary).where(rounds.c.id.in_(ids))


_SET = update(findings).values(first_time=bindparam("first"), last_time=bindparam("last"))


def _set_times(_dialect: Dialect) -> ClauseElement:
    return _SET.where(findings.c.seq == bindparam("its_seq"))


def _set_times_of_round(_dialect: Dialect) -> ClauseElement:
    columns = findings.c
    return _SET.where(columns.round == bindparam("its_id"), columns.game == bindparam("its_game"))
