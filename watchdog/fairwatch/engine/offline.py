"""A whole audit in memory, for files, ranges and single rounds."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.casinos import steps_of
from fairwatch.chain.events import Event, Reading
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.casino import Casino, Judgement
from fairwatch.engine.context import Series, confirmed_rules, is_counted_elsewhere
from fairwatch.engine.core import Engine, explain
from fairwatch.engine.storage import Changes, MemoryStorage, StoredRound
from fairwatch.engine.tallies import Weights, verdict_counts
from fairwatch.ledger.bank import Bank
from fairwatch.ledger.bank_state import Posted
from fairwatch.ledger.entries import chain_place
from fairwatch.ledger.figures import BankFigures, figures_of
from fairwatch.model.coverage import range_gap
from fairwatch.model.findings import SEVERITIES, Finding
from fairwatch.model.game import Bound
from fairwatch.model.rounds import RecordedHash, Round, RoundKey, Watch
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
        if not any(game.gather for game in self.casino.games.values()):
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
        self._keep_books()
        rounds = self._engine.settle(0, MAX_SLOT)
        self._unseen = self._storage.blind_spots(0)
        slotless = self.casino.reader.slotless
        complete = complete and not slotless
        if not complete and _has_holes(rounds, self._unseen):
            self._unseen = [range_gap(0, MAX_SLOT)]
        timeline = Timeline(self.casino.rules.signals, steps_of, records=self)
        terms = {name: game.terms for name, game in self.casino.games.items()}
        unaudited = sorted(slot for slot, _ in self._storage.unaudited)
        timeline.review(rounds, unaudited, terms, MAX_SLOT, last_slot)
        if complete:
            self._engine.check_overdue(0, last_slot, timeline.state.is_trifling)
        findings = [*self._storage.findings.values(), *timeline.scorer.findings.values()]
        if slotless:
            findings = [*_without_estimates(findings, slotless)]
        weights = Weights()
        for round_ in rounds:
            weights.add(round_)
        counts = verdict_counts(weights, self.casino.games)
        bank = figures_of(self.bank.state, self.casino.rules.ledger)
        return Report(counts, sorted(findings, key=report_order), weights, bank)

    def rounds(self) -> Iterator[Round]:
        return map(attrgetter("round"), self._storage.rounds.values())

    def stored_rounds(self) -> Iterable[StoredRound]:
        return self._storage.rounds.values()

    def record_at(self, slot: int) -> RecordedHash | None:
        return self._storage.recorded.get(slot)

    def explain(self, game: str, round_id: str) -> Judgement | None:
        """After `close`: the round with every check."""
        if (stored := self._storage.rounds.get((game, round_id))) is None:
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

    def _keep_books(self) -> None:
        if not self._storage.entries:
            return
        entries = sorted(self._storage.entries.values(), key=chain_place)
        postings = [Posted(e.game, e.id, posting) for e in self.rounds() for posting in e.postings]
        postings.sort(key=attrgetter("slot", "round"))
        self._engine.book(self.bank, entries, postings, final=True)
        self.bank.weigh_debts()
        self._engine.keep_books(self.bank)
        bets = [(entry.slot, taken) for entry in entries if (taken := entry.taken)]
        self._bet_slots = [slot for slot, _ in bets]
        self._bet_sums = [0, *accumulate(taken for _, taken in bets)]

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


def _has_holes(rounds: list[Round], blind_spots: list[Finding]) -> bool:
    """Whether transactions are plainly missing, so that an open round may have closed unseen."""
    if any(each.check == "coverage_gap" for each in blind_spots):
        return True
    startless = [each for each in rounds if each.commitment is None and not each.unnumbered]
    if not startless:
        return False
    games_with_starts = {each.game for each in rounds if each.commitment}
    # Rounds that were under way when the input begins have no start either.
    lengths = (each.close_slot - each.slot for each in rounds if each.close_slot is not None)
    under_way_until = min(each.slot for each in rounds) + max(lengths, default=0)
    return any(each.game in games_with_starts and each.slot > under_way_until for each in startless)


def report_order(finding: Finding) -> tuple[int, int, str]:
    return SEVERITIES.index(finding.severity), finding.slot or 0, finding.id
