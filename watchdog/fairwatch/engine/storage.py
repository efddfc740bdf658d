"""What the engine asks of whatever keeps the rounds, and the dictionaries that do so for files.

Every question is about a whole batch, so a batch of any size costs a database a few queries.
"""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple, Protocol

from msgspec import Struct

from fairwatch.chain.events import Event
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.confirmation import RuleHistory
from fairwatch.engine.tallies import bearing, suffices
from fairwatch.ledger.bank_state import BankState, Habits
from fairwatch.ledger.entries import Entry, best_entries
from fairwatch.model.coverage import is_blind_spot
from fairwatch.model.findings import Citation, Finding
from fairwatch.model.rounds import (
    CONFIRMS,
    Context,
    RecordedHash,
    Round,
    RoundKey,
    Verdict,
    Watch,
    chain_order,
    series_order,
)

RoundRef = tuple[str, str]
"""A round's game and id."""

EARLIEST_SHARERS = 4


def ref_beside(round_: Round, step: int) -> RoundRef:
    """Of the player's round whose counter is so much higher, whether or not it exists."""
    return round_.game, RoundKey(round_.game, round_.player, round_.counter + step).round_id()


class Summary(Struct, gc=False):
    """A round without its events."""

    round: Round
    context: Context


class StoredRound(Summary, gc=False):
    events: list[Event]
    generations: int
    """On the first round under a key: how many there are."""

    @property
    def pruned(self) -> bool:
        return not self.events


class Stretch(NamedTuple):
    """Part of a series, which is one player's rounds of one game."""

    game: str
    player: str
    first_slot: int
    last_slot: int
    margin: int
    """At least this many more rounds are wanted on each side."""


class Changes(Struct):
    rounds: list[tuple[StoredRound | None, StoredRound | None]] = []
    """Each as it was and as it is now; None where it did not or does not exist."""
    findings: list[Finding] = []
    withdrawn: list[str] = []
    """The ids of findings that do not hold, whether or not they were ever raised."""
    loose_events: list[Event] = []
    """They belong to no round under today's IDL."""
    cited: list[Citation] = []
    unaudited: list[tuple[int, str]] = []
    """The slot and signature of each transaction that the program kept us from judging."""
    answered: list[tuple[int, str]] = []
    """Those that count no longer, because the ledger weighs them or they have been read."""
    waiting: list[tuple[RoundKey, Event]] = []
    """Inputs that name no round, and for which there is none yet."""
    placed: list[Event] = []
    """Those that waited, and are now kept with a round."""
    owners: dict[tuple[str, str], str] = {}
    """By game and alias: the player."""
    with_inputs: set[str] = set()
    """The games that have now had an input which names no round."""
    entries: list[Entry] = []
    """For the ledger. It keeps one of each signature, and prefers one that names a round."""
    rule_histories: dict[str, dict[str, RuleHistory]] = {}
    """By game, whole."""
    asides: list[tuple[str, Event]] = []
    """Each under one of its handles."""

    def new_watches(self) -> Iterator[tuple[Round, Watch]]:
        for old, new in self.rounds:
            if new and new.round.watches:
                known = old.round.watches if old else ()
                yield from ((new.round, each) for each in new.round.watches if each not in known)


class Storage(Protocol):
    def lock(self, keys: Iterable[RoundKey]) -> None:
        """Keep other writers from these players' rounds until the changes are saved."""

    def get(self, refs: Iterable[RoundRef]) -> Mapping[RoundRef, StoredRound]: ...

    def series(self, stretches: Collection[Stretch]) -> Iterable[Summary]:
        """In any order, and perhaps with repeats."""

    def sharers(self, commitments: Collection[bytes], *, every: bool = False) -> Iterable[Summary]:
        """The rounds with each commitment: `every` one, or at least the `EARLIEST_SHARERS`."""

    def recorded_at(self, slots: Collection[int]) -> Mapping[int, RecordedHash]: ...

    def confirmations(self, game: str) -> set[str]:
        """All that the game's rounds confirm; see `tallies.confirmations`."""

    def total(self, game: str, name: str) -> float:
        """One of those in `tallies.bearing`."""

    def rule_histories(self, game: str, *, lock: bool = False) -> dict[str, RuleHistory] | None:
        """None until some were saved. `lock` keeps other writers from them."""

    def rounds_of(self, game: str) -> Iterable[Round]: ...

    def upgrade_slots(self) -> Iterable[int]:
        """Those in which the program's code is known to have changed."""

    def earliest(self, game: str, verdict: Verdict, slots: range, limit: int) -> list[Round]:
        """Of the rounds with this verdict that began in these slots."""

    def settled_slot(self) -> int:
        """Counters have been checked for skips up to here."""

    def begun_between(self, first: int, last: int) -> list[Round]: ...

    def unclosed_between(self, first: int, last: int) -> list[Round]:
        """The open rounds whose time-out passed in these slots."""

    def sharing_between(self, first: int, last: int) -> list[Round]:
        """The rounds that began in these slots, and whose commitment another has too."""

    def skipping_between(self, first: int, last: int) -> list[Round]:
        """The rounds that began in these slots, with a counter over 1 above the previous one."""

    def has_finding(self, game: str, check: str) -> bool: ...

    def finding(self, finding_id: str) -> Finding | None: ...

    def findings_of(self, refs: Collection[RoundRef]) -> Iterable[Finding]: ...

    def findings_in(self, game: str) -> Iterable[Finding]: ...

    def blind_spots(self, from_slot: int) -> Iterable[Finding]:
        """At least the standing `info` findings, and doubts of a layout, that reach this slot."""

    def unaudited_between(self, first: int, last: int) -> set[str]:
        """The signatures of `Changes.unaudited` in these slots."""

    def has_inputs(self, game: str) -> bool:
        """Whether there ever was one that names no round."""

    def waiting(self, series: Collection[tuple[str, str]], from_slot: int) -> Iterable[Event]:
        """At least those from this slot on, of each game and player or alias."""

    def waiting_between(self, first: int, last: int) -> Iterable[Event]:
        """Those in these slots that another writer's round could have passed unseen."""

    def owners(self, aliases: Collection[tuple[str, str]]) -> Mapping[tuple[str, str], str]: ...

    def asides(self, watches: Collection[Watch]) -> Mapping[Watch, Iterable[Event]]: ...

    def watching(self, asides: Collection[tuple[str, Event]]) -> set[RoundRef]:
        """At least the rounds that ask for any of these."""

    def habits(self) -> Habits:
        """How the casino pays, as far as the bank has learnt it."""

    def save(self, changes: Changes) -> None: ...


class MemoryStorage:
    def __init__(self, recorded: Iterable[RecordedHash] = ()) -> None:
        self.rounds: dict[RoundRef, StoredRound] = {}
        self.findings: dict[str, Finding] = {}
        self.unaudited: set[tuple[int, str]] = set()
        self.recorded = {each.slot: each for each in recorded}
        self._series: defaultdict[tuple[str, str], list[StoredRound]] = defaultdict(list)
        self._by_commitment: dict[bytes, list[StoredRound]] = {}
        self._of_round: defaultdict[RoundRef, set[str]] = defaultdict(set)
        self._checks: Counter[tuple[str, str]] = Counter()
        self._totals: defaultdict[str, defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._rule_histories: dict[str, dict[str, RuleHistory]] = {}
        self._waiting: defaultdict[tuple[str, str], set[Event]] = defaultdict(set)
        self._waits_in: dict[Event, tuple[str, str]] = {}
        self._owners: dict[tuple[str, str], str] = {}
        self._with_inputs: set[str] = set()
        self._asides: defaultdict[str, dict[tuple[str, int], Event]] = defaultdict(dict)
        self._watching: defaultdict[str, dict[RoundRef, Watch]] = defaultdict(dict)
        self._entries: list[Entry] = []
        self.bank = BankState()

    def lock(self, keys: Iterable[RoundKey]) -> None:
        """There is no other writer."""

    def get(self, refs: Iterable[RoundRef]) -> Mapping[RoundRef, StoredRound]:
        return {ref: self.rounds[ref] for ref in refs if ref in self.rounds}

    def series(self, stretches: Collection[Stretch]) -> Iterator[Summary]:
        for game, player, first_slot, last_slot, margin in stretches:
            series = self._series.get((game, player), [])
            first = bisect_left(series, first_slot, key=_slot)
            end = bisect_right(series, last_slot, first, key=_slot)
            yield from series[max(0, first - margin) : end + margin]

    def sharers(self, commitments: Collection[bytes], *, every: bool = False) -> Iterator[Summary]:
        for group in filter(None, map(self._by_commitment.get, commitments)):
            yield from group if every else group[:EARLIEST_SHARERS]

    def asides(self, watches: Collection[Watch]) -> Mapping[Watch, Iterable[Event]]:
        return {
            each: [e for e in own.values() if each.covers(e.slot)]
            for each in watches
            if (own := self._asides.get(each.handle))
        }

    def watching(self, asides: Collection[tuple[str, Event]]) -> set[RoundRef]:
        own = ((self._watching.get(handle, {}), event.slot) for handle, event in asides)
        return {ref for rounds, slot in own for ref, each in rounds.items() if each.covers(slot)}

    def recorded_at(self, slots: Collection[int]) -> Mapping[int, RecordedHash]:
        return self.recorded

    def confirmations(self, game: str) -> set[str]:
        totals = self._totals[game].items()
        return {name for name, e in totals if name.startswith(CONFIRMS) and suffices(name, e)}

    def total(self, game: str, name: str) -> float:
        return self._totals[game].get(name, 0)

    def rule_histories(self, game: str, *, lock: bool = False) -> dict[str, RuleHistory] | None:
        return self._rule_histories.get(game)

    def rounds_of(self, game: str) -> Iterator[Round]:
        return (each.round for each in self.rounds.values() if each.round.game == game)

    def settled_slot(self) -> int:
        """Slots are settled once, when everything has been read."""
        return 0

    def begun_between(self, first: int, last: int) -> list[Round]:
        return [each.round for each in self.rounds.values() if first <= each.round.slot <= last]

    def upgrade_slots(self) -> list[int]:
        findings = self.findings.values() if self.has_finding("", "program_upgraded") else ()
        return [each.slot or 0 for each in findings if each.check == "program_upgraded"]

    def earliest(self, game: str, verdict: Verdict, slots: range, limit: int) -> list[Round]:
        own = (e for e in self.rounds_of(game) if e.verdict == verdict and e.slot in slots)
        return sorted(own, key=series_order)[:limit]

    def unclosed_between(self, first: int, last: int) -> list[Round]:
        unclosed = (each.round for each in self.rounds.values() if each.round.close_slot is None)
        return [e for e in unclosed if (end := e.end_slot) is not None and first <= end <= last]

    def sharing_between(self, first: int, last: int) -> list[Round]:
        shared = (group for group in self._by_commitment.values() if len(group) > 1)
        return [each.round for group in shared for each in group if first <= _slot(each) <= last]

    def skipping_between(self, first: int, last: int) -> list[Round]:
        return [
            later.round
            for series in self._series.values()
            for earlier, later in pairwise(series)
            if later.round.counter > earlier.round.counter + 1 and first <= _slot(later) <= last
        ]

    def has_finding(self, game: str, check: str) -> bool:
        return self._checks[game, check] > 0

    def finding(self, finding_id: str) -> Finding | None:
        return self.findings.get(finding_id)

    def findings_of(self, refs: Collection[RoundRef]) -> list[Finding]:
        return [self.findings[each] for ref in refs for each in self._of_round.get(ref, ())]

    def findings_in(self, game: str) -> list[Finding]:
        return [each for each in self.findings.values() if each.game == game]

    def blind_spots(self, from_slot: int) -> list[Finding]:
        return [each for each in self.findings.values() if is_blind_spot(each)]

    def unaudited_between(self, first: int, last: int) -> set[str]:
        return {signature for slot, signature in self.unaudited if first <= slot <= last}

    def has_inputs(self, game: str) -> bool:
        return game in self._with_inputs

    def waiting(self, series: Collection[tuple[str, str]], from_slot: int) -> list[Event]:
        return [e for name in series for e in self._waiting.get(name, ()) if e.slot >= from_slot]

    def waiting_between(self, first: int, last: int) -> list[Event]:
        """There is no other writer."""
        return []

    def owners(self, aliases: Collection[tuple[str, str]]) -> Mapping[tuple[str, str], str]:
        return {each: self._owners[each] for each in aliases if each in self._owners}

    def habits(self) -> Habits:
        return self.bank.habits

    def _keep_asides(self, changes: Changes) -> None:
        for handle, event in changes.asides:
            self._asides[handle][event.signature, event.position] = event
        for round_, watch in changes.new_watches():
            self._watching[watch.handle][round_.game, round_.id] = watch

    def save(self, changes: Changes) -> None:
        self._keep_asides(changes)
        self._keep_entries(changes.entries)
        for event in {*changes.placed}:
            self._waiting[self._waits_in.pop(event)].remove(event)
        for key, event in changes.waiting:
            self._waits_in[event] = key.game, key.player
            self._waiting[key.game, key.player].add(event)
        self._owners |= changes.owners
        self._rule_histories |= changes.rule_histories
        self._with_inputs |= changes.with_inputs
        self.unaudited.update(changes.unaudited)
        self.unaudited.difference_update(changes.answered)
        was, now = ([*filter(None, (pair[side] for pair in changes.rounds))] for side in (0, 1))
        self._replace(was, now)
        for sign, rounds in ((-1, was), (1, now)):
            for stored in rounds:
                for name, amount in bearing(stored.round):
                    self._totals[stored.round.game][name] += sign * amount
        for finding_id in (*changes.withdrawn, *(each.id for each in changes.findings)):
            if finding := self.findings.pop(finding_id, None):
                self._checks[finding.game or "", finding.check] -= 1
                self._of_round[finding.game or "", finding.round or ""].discard(finding_id)
        for finding_id, finding in {each.id: each for each in changes.findings}.items():
            self.findings[finding_id] = finding
            self._checks[finding.game or "", finding.check] += 1
            self._of_round[finding.game or "", finding.round or ""].add(finding_id)

    def strides(self) -> list[tuple[int, int]]:
        """The first and last slots of each part of the history that may be loaded at once."""
        return [(0, MAX_SLOT)]

    def latest_first(self) -> Iterator[Collection[StoredRound]]:
        """All rounds, in parts: the closed ones by when they ended, and then the open ones."""
        yield self.rounds.values()

    def entries_between(self, first: int, last: int) -> list[Entry]:
        return best_entries(each for each in self._entries if first <= each.slot <= last)

    def _keep_entries(self, entries: Iterable[Entry]) -> None:
        self._entries += entries

    def _replace(self, old: list[StoredRound], new: list[StoredRound]) -> None:
        for stored in old:
            self._remove(stored)
        for stored in new:
            self._insert(stored)

    def _insert(self, stored: StoredRound) -> None:
        round_ = stored.round
        self.rounds[round_.game, round_.id] = stored
        series = self._series[round_.game, round_.player]
        if not series or series[-1].round.slot < round_.slot:
            series.append(stored)
        else:
            insort(series, stored, key=_series_order)
        if round_.commitment:
            group = self._by_commitment.setdefault(round_.commitment, [stored])
            if group[0] is not stored:
                insort(group, stored, key=lambda each: chain_order(each.round))

    def _remove(self, stored: StoredRound) -> None:
        round_ = stored.round
        del self.rounds[round_.game, round_.id]
        series = self._series[round_.game, round_.player]
        del series[bisect_left(series, series_order(round_), key=_series_order)]
        if round_.commitment:
            self._by_commitment[round_.commitment].remove(stored)
            if not self._by_commitment[round_.commitment]:
                del self._by_commitment[round_.commitment]


def _slot(stored: StoredRound) -> int:
    return stored.round.slot


def _series_order(stored: StoredRound) -> tuple[int, int, str]:
    return series_order(stored.round)
