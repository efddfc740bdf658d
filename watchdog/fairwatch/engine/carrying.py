"""Bring a source, such as an administrator's setting, to the rounds and inputs that rest on it.

Every source stays among the loose events. When one arrives, all that lies around it is looked at
again, so the order of arrival does not matter.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from msgspec.structs import replace

from fairwatch.chain.events import Event
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.casino import Casino
from fairwatch.engine.placement import Placement
from fairwatch.engine.storage import Changes, Storage, StoredRound
from fairwatch.engine.working_set import WorkingSet
from fairwatch.model.coverage import order_gap
from fairwatch.model.game import Bound, Game
from fairwatch.model.lifecycle import distinct
from fairwatch.model.rounds import UNPLACED, RoundKey

_Waiting = Callable[[Collection[tuple[str, str]], int], Iterable[Event]]

_NEAR_SLOTS = 4096
# An input can belong to a round that began so many sources ago.
_SOURCES_A_ROUND = 4


class Sources:
    """A game's, from those that bear on a slot onwards."""

    def __init__(
        self, casino: Casino, game: Game, waiting: _Waiting, slot: int, earlier: int = 1
    ) -> None:
        self._of_kind: dict[str, list[Bound]] = {}
        for kind in game.carried:
            since = slot
            while True:
                since = max(0, slot - _NEAR_SLOTS - 64 * (slot - since))
                found = casino.bind_all(waiting([(game.name, kind)], since))
                if not since or len({_slot(e) for e in found if _slot(e) < slot}) >= earlier:
                    break
            self._of_kind[kind] = sorted(distinct(found), key=_slot)

    def around(self, first: int, last: int, *, following: bool = False) -> list[Bound]:
        """Those in these slots, and of each kind all in the nearest slot before, or after too."""
        found = []
        for kind, own in self._of_kind.items():
            since, until = self.reach(kind, first, last)
            end = bisect_right(own, until if following else last, key=_slot)
            found += own[bisect_left(own, since, key=_slot) : end]
        return found

    def reach(self, kind: str, first: int, last: int, earlier: int = 1) -> tuple[int, int]:
        """From so many sources before these slots, to the one after them."""
        own = self._of_kind[kind]
        before, after = bisect_left(own, first, key=_slot), bisect_right(own, last, key=_slot)
        since = _slot(own[before - earlier]) if before >= earlier else 0
        return since, _slot(own[after]) if after < len(own) else MAX_SLOT


class Carrier:
    def __init__(
        self, casino: Casino, storage: Storage, window: WorkingSet, inner: Placement | WorkingSet
    ) -> None:
        self._casino, self._storage, self._window, self._inner = casino, storage, window, inner

    def file(
        self,
        incoming: Mapping[RoundKey, list[Bound]],
        *,
        rejudge: bool = False,
        replacing: Collection[str] = (),
    ) -> None:
        """As `WorkingSet.file`, also for sources and the inputs whose round one names."""
        casino = self._casino
        games = casino.carrying & {key.game for key in incoming}
        self._storage.lock([*incoming, *(RoundKey(game, "", UNPLACED) for game in games)])
        placed = {k: e for k, e in incoming.items() if k.counter != UNPLACED or k.game not in games}
        self._inner.file(placed, rejudge=rejudge, replacing=replacing)
        for game in games:
            own = [each for key in incoming if key.game == game for each in incoming[key]]
            if rejudge:
                # A changed description can make a source of what is stored.
                kept = casino.bind_all(e for each in self._altered(game) for e in each.events)
                own += (each for each in kept if each.kind in casino.games[game].carried)
            self._carry(casino.games[game], own)

    def _altered(self, game: str) -> list[StoredRound]:
        return [each for ref, each in self._window.after.items() if each and ref[0] == game]

    def _carry(self, game: Game, incoming: list[Bound]) -> None:
        storage, window = self._storage, self._window
        fresh = [each for each in incoming if each.kind in game.carried]
        storage.save(Changes(waiting=[(replace(e.key, player=e.kind), e.event) for e in fresh]))
        refs = {(game.name, each.round.id) for each in self._altered(game.name)}
        since = MAX_SLOT
        if fresh:
            first, last = min(map(_slot, fresh)), max(map(_slot, fresh))
            earlier = _SOURCES_A_ROUND if game.carried_into else 1
            sources = Sources(self._casino, game, storage.waiting, first, earlier)
            reaches = [sources.reach(e, first, last, earlier) for e in {e.kind for e in fresh}]
            since, until = min(reaches)[0], max(end for _, end in reaches)
            refs |= {
                (each.game, each.id)
                for each in storage.begun_between(since, until)
                if each.game == game.name
                and (game.carried_into or (each.close_slot or each.slot) >= first)
            }
        if game.carried_into:
            waiting = [*storage.waiting([(game.name, "")], since)] if fresh else []
            self._place(game, incoming, waiting, window.get(refs).values())
        refs |= {(game.name, each.round.id) for each in self._altered(game.name)}
        window.to_review += (e for r, e in window.get(refs).items() if window.after.get(r, e))

    def _place(
        self, game: Game, incoming: list[Bound], waiting: list[Event], rounds: Iterable[StoredRound]
    ) -> None:
        homes = {event: each.round.key for each in rounds for event in each.events}
        known = self._casino.bind_all([*homes, *waiting])
        inputs = {e.event: e for e in (*known, *incoming) if e.kind in game.carried_into}
        if not inputs:
            return
        first = min(event.slot for event in inputs)
        sources = Sources(self._casino, game, self._storage.waiting, first)
        arriving: defaultdict[RoundKey, list[Bound]] = defaultdict(list)
        leaving: dict[Event, RoundKey] = {}
        changes, waited = Changes(), {*waiting}
        for event, bound in inputs.items():
            keys = game.possible_keys(bound, sources.around(event.slot, event.slot, following=True))
            old, new = homes.get(event), keys.pop() if len(keys) == 1 else None
            if keys:
                changes.findings.append(order_gap(event.slot))
            elif event in waited:
                changes.withdrawn.append(order_gap(event.slot).id)
            if old and old != new:
                leaving[event] = old
            if new and old != new:
                arriving[new].append(replace(bound, key=new))
                changes.placed += [event] * (event in waited)
            elif not new:
                changes.waiting.append((RoundKey(game.name, "", UNPLACED), event))
        self._storage.save(changes)
        self._window.file({key: [] for key in leaving.values()} | arriving, leaving=leaving)


def _slot(bound: Bound) -> int:
    return bound.event.slot
