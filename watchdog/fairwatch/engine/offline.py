"""A whole audit in memory, for files, ranges and single rounds."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, groupby
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from fairwatch import scratch
from fairwatch.casinos import steps_of
from fairwatch.chain.events import Event, Reading
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.bookkeeping import mark_unread, report_books
from fairwatch.engine.casino import Casino, Judgement
from fairwatch.engine.context import Series, confirmed_rules, is_counted_elsewhere
from fairwatch.engine.core import Engine, explain
from fairwatch.engine.large import LargeStorage
from fairwatch.engine.storage import Changes, MemoryStorage, StoredRound
from fairwatch.engine.tallies import Weights, verdict_counts
from fairwatch.ledger.bank import Bank
from fairwatch.ledger.bank_state import Posted
from fairwatch.ledger.entries import Entry
from fairwatch.ledger.figures import BankFigures, figures_of
from fairwatch.model.coverage import range_gap
from fairwatch.model.findings import SEVERITIES, Finding
from fairwatch.model.game import Bound
from fairwatch.model.rounds import RecordedHash, Round, RoundKey, Watch, series_order
from fairwatch.signals.bounds import Assurance
from fairwatch.signals.state import KEPT_SLOTS, PassedOver, Records, replay
from fairwatch.signals.timeline import Timeline

_MEASURED_IN_SLOTS = ("void_rate", "start_timing")
_BATCH_EVENTS = 4000


class Report(Struct):
    rounds: dict[str, dict[str, int]]
    findings: list[Finding]
    weights: Mapping[str, Mapping[str, float]]
    """By game, the sums of `tallies.weights`."""
    bank: BankFigures
    witnessed: list[Assurance] = []
    """The bounds from witnessed games, for an audit that was given any."""


class OfflineAudit(Records):
    """Takes one reading of each transaction, in any order, and reports on them all."""

    def __init__(self, casino: Casino, recorded: Iterable[RecordedHash] = ()) -> None:
        self.casino = casino
        self._room = scratch.MOST_IN_MEMORY
        self._storage = MemoryStorage(recorded)
        self._engine = Engine(casino, self._storage)
        self._events: list[Event] = []
        self._unfinished: dict[RoundKey, list[Bound]] = {}
        self._newest_slot = 0
        self._unseen: list[Finding] = []
        self.bank = Bank(casino.rules.ledger, self._storage.bank)
        self._bet_slots: list[int] = []
        self._bet_sums = [0]

    def add(self, reading: Reading) -> None:
        if not self._room:
            self._storage = LargeStorage(self._storage)
            self._engine = Engine(self.casino, self._storage)
        self._room -= 1
        if reading.blind_spot or reading.from_callees:
            self._engine.notice(self.casino.blind_spots(reading))
        self._events += reading.for_engine()
        if len(self._events) >= _BATCH_EVENTS:
            self._file_whole_rounds()

    def notice(self, finding: Finding) -> None:
        """Record something that is not about one round."""
        self._storage.save(Changes(findings=[finding]))
        if finding.check == "program_upgraded":
            self._engine.reconsider_code()

    def to_follow(self) -> list[tuple[StoredRound, Watch]]:
        """Once the casino's own transactions are in: the accounts whose history is wanted too."""
        if not self.casino.gatherers:
            return []
        self._file_whole_rounds()
        self._engine.file(self._unfinished)
        self._unfinished = {}
        return [(e, each) for e in self.stored_rounds() for each in e.round.watches if each.follow]

    def close(self, *, complete: bool = False, last_slot: int | None = None) -> Report:
        """Judge everything. `complete` says that the input is all there is up to `last_slot`."""
        self._file_whole_rounds()
        self._engine.file(self._unfinished)
        last_slot = self._newest_slot if last_slot is None else last_slot
        strides = self._storage.strides()
        self._keep_books(strides)
        lacks_starts = _lacks_starts(e for own in strides for e in self._engine.settle(*own))
        self._unseen = self._storage.blind_spots(0)
        slotless = self.casino.reader.slotless
        complete = complete and not slotless
        if not complete and (lacks_starts or any(e.check == "coverage_gap" for e in self._unseen)):
            # Transactions are plainly missing, so an open round may have closed unseen.
            self._unseen = [range_gap(0, MAX_SLOT)]
        timeline = Timeline(self.casino.rules.signals, steps_of, records=self)
        terms = {name: game.terms for name, game in self.casino.games.items()}
        unaudited = sorted(slot for slot, _ in self._storage.unaudited)
        weights = Weights()
        for first, last in strides:
            rounds = sorted(self._storage.begun_between(first, last), key=series_order)
            own = unaudited[bisect_left(unaudited, first) : bisect_right(unaudited, last)]
            timeline.review(rounds, own, terms, last, last_slot)
            for round_ in rounds:
                weights.add(round_)
        if complete:
            self._engine.check_overdue(0, last_slot, timeline.state.is_trifling)
        findings = [*self._storage.findings.values(), *timeline.scorer.findings.values()]
        if slotless:
            findings = [*_without_estimates(findings, slotless)]
        counts = verdict_counts(weights, self.casino.games)
        bank = figures_of(self.bank.state, self.casino.rules.ledger)
        return Report(counts, sorted(findings, key=report_order), weights, bank)

    def rounds(self) -> Iterator[Round]:
        return map(attrgetter("round"), self.stored_rounds())

    def stored_rounds(self) -> Iterator[StoredRound]:
        return chain.from_iterable(self.latest_first())

    def latest_first(self) -> Iterator[Collection[StoredRound]]:
        return self._storage.latest_first()

    def record_at(self, slot: int) -> RecordedHash | None:
        return self._storage.recorded.get(slot)

    def explain(self, game: str, round_id: str) -> Judgement | None:
        """After `close`: the round with every check."""
        if (stored := self._storage.get([(game, round_id)]).get((game, round_id))) is None:
            return None
        return explain(
            self.casino, stored, self._storage.recorded.get(stored.round.start_slot or -1)
        )

    def neighbours(self, round_: Round, count: int) -> tuple[list[Round], list[Round]]:
        """The player's rounds before this one and after it, nearest first."""
        series, place = Series(self._storage, [round_], {round_.game: count}, {}).locate(round_)
        rounds = [each.round for each in series]
        return rounds[:place][::-1][:count], rounds[place + 1 :][:count]

    def confirmations(self, game: str) -> set[str]:
        return self._storage.confirmations(game)

    def confirmed_rules(self, game: str) -> set[str]:
        return confirmed_rules(self.casino.games[game], self._storage)

    def blind_spots(self, from_slot: int) -> Iterable[Finding]:
        return self._unseen

    def is_counted_elsewhere(self, round_: Round, previous: int, previous_slot: int) -> bool:
        storage, games = self._storage, self.casino.games
        return is_counted_elsewhere(storage, games, round_, previous, previous_slot)

    def passed_over(self, game: str, round_id: str, slots: range) -> list[PassedOver]:
        hashes = [*filter(None, map(self._storage.recorded.get, slots[-KEPT_SLOTS:]))]
        judgement = self.explain(game, round_id) if hashes else None
        return replay(self.casino.games[game], judgement.events, hashes) if judgement else []

    def pot(self, first_slot: int, last_slot: int) -> int:
        slots, sums = self._bet_slots, self._bet_sums
        return sums[bisect_right(slots, last_slot)] - sums[bisect_left(slots, first_slot)]

    def _keep_books(self, strides: list[tuple[int, int]]) -> None:
        bank, storage = self.bank, self._storage
        loaded = [*self._ledger(strides)] if len(strides) == 1 else None
        for entries, postings in loaded or self._ledger(strides):
            if entries or bank.state.first_slot is not None:
                bank.learn(entries, postings)
        if bank.state.first_slot is None:
            return
        bank.state.parties.conclude()
        for entries, postings in loaded or self._ledger(strides):
            bank.book(mark_unread(storage, entries), postings)
            for slot, own in groupby(entries, attrgetter("slot")):
                if taken := sum(entry.taken for entry in own):
                    self._bet_slots.append(slot)
                    self._bet_sums.append(self._bet_sums[-1] + taken)
        bank.weigh_debts()
        report_books(self.casino, storage, bank)

    def _ledger(self, strides: list[tuple[int, int]]) -> Iterator[tuple[list[Entry], list[Posted]]]:
        later: list[Posted] = []
        for first, last in strides:
            begun = self._storage.begun_between(first, last)
            later += (Posted(e.game, e.id, posting) for e in begun for posting in e.postings)
            later.sort(key=attrgetter("slot", "round"))
            due = bisect_right(later, last, key=attrgetter("slot"))
            yield self._storage.entries_between(first, last), later[:due]
            later = later[due:]

    def _file_whole_rounds(self) -> None:
        """A round waits until it has its usual number of events, so that it is judged once."""
        usual = {
            name: sum(each.required for each in game.events.values())
            + sum(each.required for each in game.inputs.values())
            for name, game in self.casino.games.items()
        }
        self._newest_slot = max([self._newest_slot, *map(attrgetter("slot"), self._events)])
        whole = {}
        for key, events in self._engine.sort(self._events).items():
            if earlier := self._unfinished.pop(key, None):
                events = earlier + events
            if sum(bool(each.kind) for each in events) >= usual[key.game]:
                whole[key] = events
            else:
                self._unfinished[key] = events
        self._events = []
        self._engine.file(whole)


def _without_estimates(findings: list[Finding], slotless: set[str]) -> Iterator[Finding]:
    """An estimated slot is neither shown nor held against the casino."""
    for each in findings:
        if each.check not in _MEASURED_IN_SLOTS:
            estimated = each.signature is None or each.signature in slotless
            yield replace(each, slot=None, until_slot=None) if estimated else each


def _lacks_starts(rounds: Iterable[Round]) -> bool:
    """Rounds that were under way when the input begins have no start either, and do not count."""
    first_slot, longest, last_startless, with_starts = MAX_SLOT, 0, {}, set()
    for each in rounds:
        first_slot = min(first_slot, each.slot)
        longest = max(longest, (each.close_slot or 0) - each.slot)
        if each.commitment:
            with_starts.add(each.game)
        elif not each.unnumbered:
            last_startless[each.game] = each.slot
    return any(last_startless.get(game, 0) > first_slot + longest for game in with_starts)


def report_order(finding: Finding) -> tuple[int, int, str]:
    return SEVERITIES.index(finding.severity), finding.slot or 0, finding.id
