"""The storage of an audit whose rounds and ledger would not fit in memory."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import pairwise

import msgspec

from fairwatch.chain.events import Event
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.storage import (
    EARLIEST_SHARERS,
    MemoryStorage,
    RoundRef,
    StoredRound,
    Stretch,
    Summary,
    ref_beside,
)
from fairwatch.ledger.entries import Entry, best_entries
from fairwatch.model.rounds import Context, Round, Verdict, chain_order, series_order
from fairwatch.scratch import Scratch

_AT_ONCE = 5000

# Names are kept as this process's hashes of them, which makes small indexes. Two can collide, so
# whatever is found by one is looked at again.
_SCHEMA = """
CREATE TABLE rounds (ref, series, commitment, slot, ending, game, verdict, round, rest);
CREATE INDEX by_ref ON rounds (ref);
CREATE INDEX by_series ON rounds (series, slot);
CREATE INDEX by_commitment ON rounds (commitment) WHERE commitment IS NOT NULL;
CREATE INDEX by_slot ON rounds (slot);
CREATE INDEX by_ending ON rounds (ending);
CREATE TABLE entries (slot, body);
CREATE INDEX entries_by_slot ON entries (slot);
"""
_AMONG = "IN (SELECT value FROM json_each(?))"
_OPEN = -1
# A stretch, widened to whole slots until it has its margin on each side.
_STRETCHES = f"""
SELECT round, rest FROM (
    SELECT json_extract(value, '$[0]') AS own, json_extract(value, '$[1]') AS first,
        json_extract(value, '$[2]') AS last FROM json_each(?1)
) CROSS JOIN rounds ON series = own AND slot BETWEEN
    coalesce((SELECT slot FROM rounds WHERE series = own AND slot < first
        ORDER BY slot DESC LIMIT 1 OFFSET ?2), 0)
    AND coalesce((SELECT slot FROM rounds WHERE series = own AND slot > last
        ORDER BY slot LIMIT 1 OFFSET ?2), {MAX_SLOT})
"""

_pack = msgspec.msgpack.Encoder().encode
_unpack_round = msgspec.msgpack.Decoder(Round).decode
_unpack_rest = msgspec.msgpack.Decoder(tuple[Context, list[Event], int]).decode
# A sum of amounts can pass 64 bits, which only JSON holds.
_encode_entry = msgspec.json.Encoder().encode
_decode_entry = msgspec.json.Decoder(Entry).decode


class LargeStorage(MemoryStorage):
    """Findings and totals stay in memory."""

    def __init__(self, outgrown: MemoryStorage) -> None:
        vars(self).update(vars(outgrown))
        self._scratch = Scratch(_SCHEMA)
        self._replace([], [*self.rounds.values()])
        self._keep_entries(self._entries)
        for moved in (self.rounds, self._entries, self._series, self._by_commitment):
            moved.clear()

    def strides(self) -> list[tuple[int, int]]:
        edges = sorted({0, *self._edges("rounds", "slot"), *self._edges("entries", "slot")})
        return [(first, end - 1) for first, end in pairwise([*edges, MAX_SLOT + 1])]

    def latest_first(self) -> Iterator[Collection[StoredRound]]:
        edges = sorted({_OPEN, 0, *self._edges("rounds", "ending")})
        for first, end in reversed([*pairwise([*edges, MAX_SLOT + 2])]):
            yield [*self._stored("ending >= ? AND ending < ?", first, end)]

    def entries_between(self, first: int, last: int) -> list[Entry]:
        query = "SELECT body FROM entries WHERE slot BETWEEN ? AND ? ORDER BY slot, rowid"
        rows = self._scratch.read(query, first, last)
        return best_entries(_decode_entry(body) for (body,) in rows)

    def get(self, refs: Iterable[RoundRef]) -> Mapping[RoundRef, StoredRound]:
        wanted = {*refs}
        found = self._stored(f"ref {_AMONG}", _hashes(wanted))
        return {ref: each for each in found if (ref := (each.round.game, each.round.id)) in wanted}

    def series(self, stretches: Collection[Stretch]) -> Iterator[Summary]:
        if stretches:
            spans = [(hash(each[:2]), each.first_slot, each.last_slot) for each in stretches]
            margin = max(1, *(each.margin for each in stretches))
            yield from _unpacked(self._scratch.read(_STRETCHES, json.dumps(spans), margin - 1))

    def sharers(self, commitments: Collection[bytes], *, every: bool = False) -> Iterator[Summary]:
        query = f"SELECT DISTINCT commitment FROM rounds WHERE commitment {_AMONG}"
        earliest = (
            "slot <= coalesce((SELECT slot FROM rounds WHERE commitment = ?1 "
            f"ORDER BY slot LIMIT 1 OFFSET {EARLIEST_SHARERS - 1}), slot)"
        )
        for (known,) in [*self._scratch.read(query, _hashes(commitments))]:
            group = self._stored(f"commitment = ?1 AND {'1' if every else earliest}", known)
            yield from sorted(group, key=lambda each: chain_order(each.round))

    def rounds_of(self, game: str) -> Iterator[Round]:
        return self._rounds("game = ?", game)

    def begun_between(self, first: int, last: int) -> list[Round]:
        return [*self._rounds("slot BETWEEN ? AND ?", first, last)]

    def earliest(self, game: str, verdict: Verdict, slots: range, limit: int) -> list[Round]:
        own = "game = ? AND verdict = ? AND slot >= ? AND slot < ? ORDER BY slot LIMIT ?"
        found = self._rounds(own, game, verdict, slots.start, slots.stop, limit)
        return sorted(found, key=series_order)

    def unclosed_between(self, first: int, last: int) -> list[Round]:
        unclosed = self._rounds("ending = ?", _OPEN)
        return [e for e in unclosed if (end := e.end_slot) is not None and first <= end <= last]

    def sharing_between(self, first: int, last: int) -> list[Round]:
        another = (
            "SELECT 1 FROM rounds o WHERE commitment = rounds.commitment AND ref != rounds.ref"
        )
        return [*self._rounds(f"slot BETWEEN ? AND ? AND EXISTS ({another})", first, last)]

    def skipping_between(self, first: int, last: int) -> list[Round]:
        """With those that begin a series, which show no skip."""
        before = {(e.game, e.id): ref_beside(e, -1) for e in self.begun_between(first, last)}
        query = f"SELECT ref FROM rounds WHERE ref {_AMONG}"
        stored = {ref for (ref,) in self._scratch.read(query, _hashes(before.values()))}
        lone = self.get(ref for ref, earlier in before.items() if hash(earlier) not in stored)
        return [each.round for each in lone.values()]

    def _keep_entries(self, entries: Iterable[Entry]) -> None:
        rows = ((entry.slot, _encode_entry(entry)) for entry in entries)
        self._scratch.write("INSERT INTO entries VALUES (?, ?)", rows)

    def _replace(self, old: list[StoredRound], new: list[StoredRound]) -> None:
        gone = ((hash((e.round.game, e.round.id)), e.round.slot) for e in old)
        self._scratch.write("DELETE FROM rounds WHERE ref = ? AND +slot = ?", gone)
        self._scratch.write("INSERT INTO rounds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", map(_row, new))

    def _edges(self, table: str, column: str) -> Iterator[int]:
        after = f"SELECT {column} FROM {table} WHERE {column} > ? ORDER BY 1 LIMIT 1 OFFSET ?"
        edge = 0
        while row := next(self._scratch.read(after, edge, _AT_ONCE), None):
            yield (edge := row[0])

    def _stored(self, condition: str, *values: object) -> Iterator[StoredRound]:
        query = f"SELECT round, rest FROM rounds WHERE {condition}"
        return _unpacked(self._scratch.read(query, *values))

    def _rounds(self, condition: str, *values: object) -> Iterator[Round]:
        rows = self._scratch.read(f"SELECT round FROM rounds WHERE {condition}", *values)
        return (_unpack_round(packed) for (packed,) in rows)


def _row(stored: StoredRound) -> tuple[object, ...]:
    round_ = stored.round
    return (
        hash((round_.game, round_.id)),
        hash((round_.game, round_.player)),
        hash(round_.commitment) if round_.commitment else None,
        round_.slot,
        _OPEN if round_.close_slot is None else round_.end_slot,
        round_.game,
        round_.verdict,
        _pack(round_),
        _pack((stored.context, stored.events, stored.generations)),
    )


def _unpacked(rows: Iterable[tuple[bytes, bytes]]) -> Iterator[StoredRound]:
    return (StoredRound(_unpack_round(round_), *_unpack_rest(rest)) for round_, rest in rows)


def _hashes(names: Iterable[object]) -> str:
    return json.dumps([*map(hash, names)])
