"""Find the round of each input that names none, such as a bet that carries no nonce.

The game decides, from the rounds on either side. Whenever those change it is asked again, so the
order of arrival does not matter. An input is kept with its round, or else waits among the loose
events.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from fairwatch.chain.events import Event
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.casino import Casino
from fairwatch.engine.storage import Changes, Storage, StoredRound, Stretch
from fairwatch.engine.working_set import WorkingSet
from fairwatch.model.coverage import order_gap
from fairwatch.model.game import Bound, Game
from fairwatch.model.lifecycle import distinct
from fairwatch.model.rounds import UNPLACED, Round, RoundKey

_FIRST_MARGIN = 3
# Changes of one player's that lie further apart than this are looked at separately.
_APART_SLOTS = 4096

_Series = tuple[str, str]

_Waiting = Callable[[Collection[tuple[str, str]], int], Iterable[Event]]

_NEAR_SLOTS = 4096
# An input can belong to a round that began so many sources ago.
_SOURCES_A_ROUND = 4


class _Part(NamedTuple):
    """Of a series: the inputs in `placed` depend only on what lies in `read`."""

    series: _Series
    placed: range
    read: range
    rounds: list[Round]


class Placement:
    def __init__(self, casino: Casino, storage: Storage, window: WorkingSet) -> None:
        self._casino = casino
        self._storage = storage
        self._window = window

    def file(
        self,
        incoming: Mapping[RoundKey, list[Bound]],
        *,
        rejudge: bool = False,
        replacing: Collection[str] = (),
    ) -> None:
        """As `WorkingSet.file`, for events with a round and without."""
        casino, storage = self._casino, self._storage
        unplaced = [key for key in incoming if key.counter == UNPLACED]
        players = {(key.game, key.player) for key in incoming if key.game in casino.placing}
        owners = {
            (game, alias): player
            for game, player in players
            if (alias := self._alias(game, player))
        }
        known = storage.owners([(key.game, key.player) for key in unplaced]) if unplaced else {}
        if known:
            storage.lock([*incoming, *(RoundKey(e[0], known[e], UNPLACED) for e in known)])
        elif unplaced:
            storage.lock(incoming)
        fresh: defaultdict[_Series, list[Bound]] = defaultdict(list)
        for key in unplaced:
            name = key.game, key.player
            fresh[key.game, known.get(name) or owners.get(name, key.player)] += incoming[key]
        placed = {key: each for key, each in incoming.items() if key.counter != UNPLACED}
        self._window.file(placed, rejudge=rejudge, replacing=replacing)
        # An input that names only an alias is filed under it, and that is no player's name.
        named = {(key.game, key.player) for key in placed}
        storage.save(
            Changes(
                owners={name: e for name, e in owners.items() if (name[0], e) in named},
                with_inputs={game for game, _ in fresh if not storage.has_inputs(game)}
                if fresh
                else set(),
            )
        )
        if games := {game for game in casino.placing if storage.has_inputs(game)}:
            moved = self._place(fresh, games)
            # Where a counter restarted, a moved input can turn a first close into a second one.
            if moved and any(each.generations > 1 for each in self._window.altered()):
                self._place({}, games)

    def _alias(self, game: str, player: str) -> str | None:
        return self._casino.games[game].alias(player, self._casino.program)

    def _place(self, fresh: Mapping[_Series, list[Bound]], games: set[str]) -> bool:
        """Return whether any input moved."""
        window = self._window
        slots = defaultdict(set, {s: {e.event.slot for e in own} for s, own in fresh.items()})
        for altered in (each for each in window.altered() if each.round.game in games):
            round_ = altered.round
            slots[round_.game, round_.player] |= {round_.slot, *(e.slot for e in altered.events)}
        parts = [*self._parts([e for name, own in slots.items() for e in _stretches(name, own)])]
        # An input that has lost its close can have been put with a round of any age.
        unsettled: defaultdict[_Series, list[StoredRound]] = defaultdict(list)
        for each in filter(None, window.after.values()):
            unsettled[each.round.game, each.round.player] += [each] * each.round.unnumbered
        stored = window.get({(each.game, each.id) for part in parts for each in part.rounds})
        waiting = self._waiting(parts)
        arriving: defaultdict[RoundKey, list[Bound]] = defaultdict(list)
        leaving: dict[Event, RoundKey] = {}
        changes = Changes()
        for part in parts:
            rounds = [*filter(None, (stored.get((each.game, each.id)) for each in part.rounds))]
            rounds += (each for each in unsettled[part.series] if each not in rounds)
            loose = waiting[part.series]
            was_waiting = {each.event for each in loose}
            for bound, old, new in self._moves(part, rounds, loose + fresh.get(part.series, [])):
                if old:
                    leaving[bound.event] = old
                if new:
                    arriving[new].append(replace(bound, key=new))
                    changes.placed += [bound.event] * (bound.event in was_waiting)
                elif bound.event not in was_waiting:
                    changes.waiting.append((bound.key, bound.event))
        self._storage.save(changes)
        if arriving or leaving:
            window.file({key: [] for key in leaving.values()} | arriving, leaving=leaving)
        return bool(arriving or leaving)

    def _moves(
        self, part: _Part, rounds: list[StoredRound], loose: list[Bound]
    ) -> Iterator[tuple[Bound, RoundKey | None, RoundKey | None]]:
        """Yield each input that is not where it belongs, with where it is and should be."""
        # What came before a pruned round's close has been judged, and is known no longer.
        pruned = max((e.round for e in rounds if e.pruned), key=_close, default=None)
        read = range(max(part.read.start, _close(pruned) + 1 if pruned else 0), part.read.stop)
        events = [*loose]
        homes: dict[tuple[str, int], RoundKey] = {}
        for stored in rounds:
            own = self._casino.bind_all(stored.events)
            inputs = [each for each in own if each.key.counter == UNPLACED]
            homes |= {(e.event.signature, e.event.position): stored.round.key for e in inputs}
            # A second close may lie anywhere, and so must not decide anything.
            events += [*inputs, *[each for each in own if each.key.counter != UNPLACED][:1]]
        game, player = part.series
        events = distinct([each for each in events if each.event.slot in read])
        previous = pruned.counter if pruned else None
        for bound, counter in self._casino.games[game].place(events, previous):
            old = homes.get((bound.event.signature, bound.event.position))
            new = None if counter is None else RoundKey(game, player, counter)
            if bound.event.slot in part.placed and (old != new or new is None):
                yield bound, old, new

    def _parts(self, stretches: list[Stretch]) -> Iterator[_Part]:
        """Widen each stretch until it has two closes on either side, or the series ends."""
        unsaved = defaultdict(list)
        for each in filter(None, self._window.after.values()):
            unsaved[each.round.game, each.round.player].append(each.round)
        while stretches:
            stored: defaultdict[_Series, dict[str, Round]] = defaultdict(dict)
            for round_ in (each.round for each in self._storage.series(stretches)):
                stored[round_.game, round_.player][round_.id] = round_
            short = []
            for stretch in stretches:
                own = stored[stretch[:2]].values()
                kept = [each for each in own if (each.game, each.id) not in self._window.after]
                if part := _part(stretch, sorted(e.slot for e in own), kept + unsaved[stretch[:2]]):
                    yield part
                else:
                    short.append(stretch._replace(margin=4 * stretch.margin))
            stretches = short

    def _waiting(self, parts: list[_Part]) -> Mapping[_Series, list[Bound]]:
        names = {part.series: part.series for part in parts}
        names |= {(e[0], alias): e for e in names if (alias := self._alias(*e))}
        waiting = defaultdict(list)
        first = min((part.read.start for part in parts), default=0)
        for bound in self._casino.bind_all(self._storage.waiting(names, first)):
            if series := names.get((bound.key.game, bound.key.player)):
                waiting[series].append(bound)
        return waiting


def _stretches(series: _Series, slots: set[int]) -> Iterator[Stretch]:
    first = last = min(slots)
    for slot in sorted(slots):
        if slot - last > _APART_SLOTS:
            yield Stretch(*series, first, last, _FIRST_MARGIN)
            first = slot
        last = slot
    yield Stretch(*series, first, last, _FIRST_MARGIN)


def _part(stretch: Stretch, stored_slots: list[int], rounds: list[Round]) -> _Part | None:
    """None if more of the series is needed."""
    _, _, first, last, margin = stretch
    floor = _nth([each for each in reversed(stored_slots) if each < first], margin, 0)
    ceiling = _nth([each for each in stored_slots if each > last], margin, MAX_SLOT)
    rounds = [each for each in rounds if floor <= each.slot <= ceiling]
    closes = sorted({_close(each) for each in rounds if not each.unnumbered})
    before, after = [e for e in reversed(closes) if e < first], [e for e in closes if e > last]
    if (floor and len(before) < 2) or (ceiling < MAX_SLOT and len(after) < 2):
        return None
    placed, read = (range(_nth(before, n, 0), _nth(after, n, MAX_SLOT) + 1) for n in (1, 2))
    rounds = [each for each in rounds if _close(each) >= read.start and each.slot < read.stop]
    return _Part(stretch[:2], placed, read, rounds)


def _nth(slots: list[int], number: int, default: int) -> int:
    return slots[number - 1] if len(slots) >= number else default


def _close(round_: Round) -> int:
    return round_.close_slot or round_.slot


class Sources:
    """A game's carried inputs, from those that bear on a slot onwards."""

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
    """Brings a source, such as an administrator's setting, to the rounds and inputs resting on it.

    Every source stays among the loose events. When one arrives, all that lies around it is looked
    at again, so the order of arrival does not matter.
    """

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
