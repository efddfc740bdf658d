"""Find the round of each input that names none, such as a bet that carries no nonce.

The game decides, from the rounds on either side. Whenever those change it is asked again, so the
order of arrival does not matter. An input is kept with its round, or else waits among the loose
events.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from fairwatch.chain.events import Event
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.casino import Casino
from fairwatch.engine.storage import Changes, Storage, StoredRound, Stretch
from fairwatch.engine.working_set import WorkingSet
from fairwatch.model.game import Bound
from fairwatch.model.lifecycle import distinct
from fairwatch.model.rounds import UNPLACED, Round, RoundKey

_FIRST_MARGIN = 3
# Changes of one player's that lie further apart than this are looked at separately.
_APART_SLOTS = 4096

_Series = tuple[str, str]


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
