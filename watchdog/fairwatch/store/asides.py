"""Inputs that name an account and no round, and the rounds that ask for them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import msgspec
from sqlalchemy import Connection, select, update

from fairwatch.chain.events import Event
from fairwatch.engine.storage import Changes, RoundRef
from fairwatch.model.rounds import Watch
from fairwatch.store.schema import asides, watches
from fairwatch.store.sql import chunks, upsert

_unpack = msgspec.msgpack.Decoder(Event).decode


class Asides:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def save(self, changes: Changes) -> None:
        events = {
            (handle, each.slot, each.signature, each.position): msgspec.msgpack.encode(each)
            for handle, each in changes.asides
        }
        wanted = {
            (each.handle, round_.game, round_.id): (each.first_slot, each.last_slot, each.follow)
            for round_, each in changes.new_watches()
        }
        upsert(self._connection, asides, [(*key, events[key]) for key in sorted(events)])
        upsert(self._connection, watches, [(*key, *wanted[key]) for key in sorted(wanted)])

    def of(self, wanted: Collection[Watch]) -> Mapping[Watch, Iterable[Event]]:
        found: dict[Watch, list[Event]] = {}
        for chunk in chunks(sorted(wanted, key=lambda each: each.first_slot)):
            slots = asides.c.slot.between(chunk[0].first_slot, max(e.last_slot for e in chunk))
            query = select(asides).where(asides.c.handle.in_({e.handle for e in chunk}), slots)
            own = defaultdict(list)
            for row in self._connection.execute(query):
                own[row.handle].append(_unpack(row.event))
            found |= {each: [e for e in own[each.handle] if each.covers(e.slot)] for each in chunk}
        return found

    def watching(self, given: Collection[tuple[str, Event]]) -> set[RoundRef]:
        refs: set[RoundRef] = set()
        for chunk in chunks(given):
            slots = [event.slot for _, event in chunk]
            query = select(watches.c.game, watches.c.round).where(
                watches.c.handle.in_({handle for handle, _ in chunk}),
                watches.c.last_slot >= min(slots),
                watches.c.first_slot <= max(slots),
            )
            refs.update((row.game, row.round) for row in self._connection.execute(query))
        return refs

    def to_follow(self, limit: int) -> list[tuple[RoundRef, Watch]]:
        query = select(watches).where(watches.c.follow > "").limit(limit)
        return [
            ((row.game, row.round), Watch(row.handle, row.first_slot, row.last_slot, row.follow))
            for row in self._connection.execute(query)
        ]

    def note_followed(self, ref: RoundRef, watch: Watch) -> None:
        own = watches.c.handle == watch.handle, watches.c.game == ref[0], watches.c.round == ref[1]
        same = watches.c.first_slot == watch.first_slot, watches.c.last_slot == watch.last_slot
        self._connection.execute(update(watches).where(*own, *same).values(follow=""))

    def awaits_following(self, ref: RoundRef) -> bool:
        own = watches.c.follow > "", watches.c.game == ref[0], watches.c.round == ref[1]
        return self._connection.scalar(select(watches.c.round).where(*own).limit(1)) is not None
