"""The engine's storage, in SQL, within one transaction."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import ClauseElement, Dialect, bindparam, false, func, select

from fairwatch.chain.events import Event
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.confirmation import RuleHistory
from fairwatch.engine.storage import (
    EARLIEST_SHARERS,
    Changes,
    RoundRef,
    StoredRound,
    Stretch,
    Summary,
)
from fairwatch.engine.tallies import suffices
from fairwatch.ledger.bank_state import Habits
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import CONFIRMS, RecordedHash, Round, RoundKey, Verdict, Watch
from fairwatch.store import signals
from fairwatch.store.database import Session
from fairwatch.store.finding_lists import cite
from fairwatch.store.queues import Note
from fairwatch.store.rounds import unpack_round, unpack_summary
from fairwatch.store.schema import rounds, unaudited
from fairwatch.store.sql import InList, chunks, select_among

_ROUNDS = select(rounds.c.summary)
_SUMMARIES = select(rounds.c.summary, rounds.c.context)
_CHAIN_ORDER = (rounds.c.slot, rounds.c.block_index, rounds.c.counter, rounds.c.id)
_STRETCHES_AT_ONCE = 128
_ROUNDS_AT_ONCE = 2000


class SqlStorage:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._connection = session.connection
        self._has_inputs: dict[str, bool] = {}

    def lock(self, keys: Iterable[RoundKey]) -> None:
        self._session.lock_lanes(keys)

    def get(self, refs: Iterable[RoundRef]) -> Mapping[RoundRef, StoredRound]:
        return {(each.round.game, each.round.id): each for each in self._session.rounds.among(refs)}

    def series(self, stretches: Collection[Stretch]) -> Iterator[Summary]:
        groups = defaultdict(list)
        for game, player, first_slot, last_slot, margin in stretches:
            groups[game, margin].append((player, first_slot, last_slot))
        for (game, margin), wanted in groups.items():
            for chunk in chunks(wanted, _STRETCHES_AT_ONCE):
                # Padded with players who do not exist, so that few statements are prepared.
                size = 1 << (len(chunk) - 1).bit_length()
                values = [value for each in chunk for value in each] + ["-", 0, 0] * (
                    size - len(chunk)
                )
                query = _series_query(self._connection.dialect, size, margin)
                rows = self._connection.exec_driver_sql(query, (*values, game, game, game))
                yield from _summaries(rows.all())

    def sharers(self, commitments: Collection[bytes], *, every: bool = False) -> Iterator[Summary]:
        counts = [*select_among(self._connection, _count_sharers, commitments)]
        few = [commitment for commitment, count in counts if every or count <= EARLIEST_SHARERS]
        yield from _summaries(select_among(self._connection, _with_commitments, few))
        for commitment in {each for each, _ in counts} - {*few}:
            query = _SUMMARIES.where(rounds.c.commitment == commitment).order_by(*_CHAIN_ORDER)
            yield from _summaries(self._connection.execute(query.limit(EARLIEST_SHARERS)))

    def recorded_at(self, slots: Collection[int]) -> Mapping[int, RecordedHash]:
        return self._session.history.recorded_at(slots)

    def confirmations(self, game: str) -> set[str]:
        totals = self._session.tallies
        return {e for e in totals.names(game, CONFIRMS) if suffices(e, totals.total(game, e))}

    def total(self, game: str, name: str) -> float:
        return self._session.tallies.total(game, name)

    def rule_histories(self, game: str, *, lock: bool = False) -> dict[str, RuleHistory] | None:
        if lock:
            self._session.lock(f"rule histories:{game}")
        return self._session.state.get(f"rule histories:{game}", dict[str, RuleHistory])

    def rounds_of(self, game: str) -> Iterator[Round]:
        query = _ROUNDS.where(rounds.c.game == game).execution_options(yield_per=_ROUNDS_AT_ONCE)
        return map(unpack_round, self._connection.scalars(query))

    def settled_slot(self) -> int:
        return self._session.coverage.monitor_progress().timeline_slot

    def begun_between(self, first: int, last: int) -> list[Round]:
        return self._session.history.rounds(_BEGUN, first=first, last=last)

    def upgrade_slots(self) -> list[int]:
        upgrades = self._session.findings.page(check_name="program_upgraded")
        return [each.finding.slot or 0 for each in upgrades]

    def earliest(self, game: str, verdict: Verdict, slots: range, limit: int) -> list[Round]:
        own = rounds.c.game == game, rounds.c.verdict == verdict
        within = rounds.c.slot.between(slots.start, slots.stop - 1)
        query = _ROUNDS.where(within, *own).order_by(rounds.c.slot)
        return self._session.history.rounds(query.limit(limit))

    def unclosed_between(self, first: int, last: int) -> list[Round]:
        # Over a long range, the sum keeps the database to the index of the open ones.
        end = rounds.c.end_slot if last - first < 1000 else rounds.c.end_slot + 0
        query = _ROUNDS.where(rounds.c.closed == false(), end.between(first, last))
        return self._session.history.rounds(query)

    def sharing_between(self, first: int, last: int) -> list[Round]:
        return self._session.history.rounds(_SHARING, first=first, last=last)

    def skipping_between(self, first: int, last: int) -> list[Round]:
        return self._session.history.rounds(_SKIPPING, first=first, last=last)

    def has_finding(self, game: str, check: str) -> bool:
        return self._session.tallies.total(game, f"open:{check}") > 0

    def finding(self, finding_id: str) -> Finding | None:
        return next((each.finding for each in self._session.findings.page(id=finding_id)), None)

    def findings_of(self, refs: Collection[RoundRef]) -> Iterator[Finding]:
        for game in {game for game, _ in refs}:
            ids = (round_id for its_game, round_id in refs if its_game == game)
            yield from (each.finding for each in self._session.findings.of_rounds(game, ids))

    def findings_in(self, game: str) -> list[Finding]:
        return [each.finding for each in self._session.findings.page(game=game)]

    def blind_spots(self, from_slot: int) -> Iterable[Finding]:
        return self._session.findings.blind_spots(from_slot)

    def unaudited_between(self, first: int, last: int) -> set[str]:
        query = select(unaudited.c.signature).where(unaudited.c.slot.between(first, last))
        return {*self._connection.scalars(query)}

    def has_inputs(self, game: str) -> bool:
        if game not in self._has_inputs:
            self._has_inputs[game] = bool(self._session.state.get(f"inputs:{game}", bool))
        return self._has_inputs[game]

    def waiting(self, series: Collection[tuple[str, str]], from_slot: int) -> list[Event]:
        return self._session.loose_events.waiting(series, from_slot)

    def waiting_between(self, first: int, last: int) -> list[Event]:
        return self._session.loose_events.waiting_between(first, last)

    def owners(self, aliases: Collection[tuple[str, str]]) -> Mapping[tuple[str, str], str]:
        return self._session.loose_events.owners(aliases)

    def asides(self, watches: Collection[Watch]) -> Mapping[Watch, Iterable[Event]]:
        return self._session.asides.of(watches)

    def watching(self, asides: Collection[tuple[str, Event]]) -> set[RoundRef]:
        return self._session.asides.watching(asides)

    def habits(self) -> Habits:
        return self._session.ledger.books().habits

    def save(self, changes: Changes) -> None:
        session = self._session
        session.loose_events.keep(changes.loose_events)
        session.loose_events.remove(changes.placed)
        session.loose_events.keep_waiting(changes.waiting)
        session.loose_events.keep_owners(changes.owners)
        for game in changes.with_inputs:
            session.state.put(f"inputs:{game}", True)
            self._has_inputs[game] = True
        session.ledger.add(changes)
        session.asides.save(changes)
        for game, histories in changes.rule_histories.items():
            session.state.put(f"rule histories:{game}", histories)
        cite(self._connection, changes.cited)
        signals.save_unaudited(session, changes.unaudited, changes.answered)
        session.findings.withdraw(changes.withdrawn)
        session.findings.report(changes.findings)
        if changes.rounds:
            session.rounds.save(changes.rounds)
            self._queue_late(changes)

    def _queue_late(self, changes: Changes) -> None:
        """The monitor may have passed a round's slot, or its time-out, before it was stored."""
        session, progress = self._session, self._session.coverage.monitor_progress()
        passed = max(progress.timeline_slot, session.coverage.highest_mark())
        unweighed, left_open, obscured = [], [], []
        for old, new in changes.rounds:
            if new and (round_ := new.round).slot <= passed:
                was = old.round.slot if old else MAX_SLOT
                if was != round_.slot and was > progress.weighed_slot(round_.game):
                    unweighed.append(round_)
                if round_.close_slot is None and (round_.end_slot or MAX_SLOT) <= passed:
                    left_open.append(round_.end_slot or 0)
                # Its balances came after the signals had taken it for judged.
                hides = round_.obscured and not round_.sent_by_player
                weighed = was <= progress.weighed_slot(round_.game)
                if hides and weighed and old and old.round.close_slot and not old.round.obscured:
                    obscured.append((passed + 1, round_.signature))
        session.late_rounds.add(unweighed)
        signals.save_unaudited(session, obscured, ())
        if left_open:
            session.inbox.put(Note(overdue_from=min(left_open), filling=True))


def _summaries(rows: Iterable[Sequence[Any]]) -> Iterator[Summary]:
    return (unpack_summary(*row) for row in rows)


def _count_sharers(commitments: InList) -> ClauseElement:
    query = select(rounds.c.commitment, func.count()).where(rounds.c.commitment.in_(commitments))
    return query.group_by(rounds.c.commitment)


def _with_commitments(commitments: InList) -> ClauseElement:
    return _SUMMARIES.where(rounds.c.commitment.in_(commitments))


@cache
def _series_query(dialect: Dialect, size: int, margin: int) -> str:
    """Each stretch is widened to the slots of the rounds that lie `margin` beyond its ends."""
    rows = ", ".join(["(?, CAST(? AS BIGINT), CAST(? AS BIGINT))"] * size)
    series = "FROM rounds WHERE player = wanted.player AND game = ?"
    query = f"""
        WITH wanted (player, first_slot, last_slot) AS (VALUES {rows})
        SELECT found.summary, found.context FROM wanted CROSS JOIN rounds AS found
        WHERE found.player = wanted.player AND found.game = ? AND found.slot BETWEEN
            coalesce((SELECT slot {series} AND slot < first_slot
                      ORDER BY slot DESC LIMIT 1 OFFSET {margin - 1}), 0)
        AND coalesce((SELECT slot {series} AND slot > last_slot
                      ORDER BY slot LIMIT 1 OFFSET {margin - 1}), {MAX_SLOT})
    """
    return query if dialect.name == "sqlite" else query.replace("?", "%s")


_other = rounds.alias("other")
_BEGUN = _ROUNDS.where(rounds.c.slot.between(bindparam("first"), bindparam("last")))
_SHARING = _BEGUN.where(
    select(_other.c.slot)
    .where(_other.c.commitment == rounds.c.commitment)
    .limit(1)
    .offset(1)
    .scalar_subquery()
    .is_not(None)
)
_SKIPPING = _BEGUN.where(
    select(_other.c.counter)
    .where(_other.c.player == rounds.c.player, _other.c.game == rounds.c.game)
    .where(_other.c.slot <= rounds.c.slot)
    .where((_other.c.slot < rounds.c.slot) | (_other.c.counter < rounds.c.counter))
    .order_by(_other.c.slot.desc(), _other.c.counter.desc())
    .limit(1)
    .scalar_subquery()
    < rounds.c.counter - 1
)
