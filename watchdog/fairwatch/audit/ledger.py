"""The whole audit in memory, for files and single rounds: no database and no network."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from heapq import nsmallest
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct

from fairwatch.audit.casino import Casino, Judgement
from fairwatch.audit.findings import SEVERITIES, Finding
from fairwatch.audit.model import (
    NO_CONTEXT,
    VERDICTS,
    Context,
    RecordedHash,
    Round,
    RoundKey,
    chain_order,
    series_order,
)
from fairwatch.audit.pile import Pile
from fairwatch.audit.review import overdue_finding, range_gap, review, sequence_gap
from fairwatch.audit.signals.records import KEPT_SLOTS, PassedOver, Records, replay
from fairwatch.audit.timeline import Timeline
from fairwatch.chain.transaction import MAX_SLOT


class Report(Struct):
    rounds: dict[str, dict[str, int]]
    findings: list[Finding]

    def to_json(self) -> dict[str, Any]:
        return {"rounds": self.rounds, "findings": [each.to_json() for each in self.findings]}


class Ledger:
    """Takes readings in any order, then judges them all. Also serves as their `History`."""

    def __init__(self, casino: Casino, recorded: Iterable[RecordedHash] = ()) -> None:
        self._casino = casino
        self._recorded = {each.slot: each for each in recorded}
        self.pile = Pile(casino)
        self.add = self.pile.add
        self.notice = self.pile.notice
        self._series: defaultdict[tuple[str, str], list[Round]] = defaultdict(list)
        self._by_commitment: dict[bytes, list[Round]] = {}
        self._contexts: dict[tuple[str, str], Context] = {}
        self._confirmed_games: set[str] = set()

    def close(self, *, complete: bool = False, last_slot: int | None = None) -> Report:
        """Judge everything. `complete` says that the input is all there is up to `last_slot`."""
        self.pile.finish()
        self._index()
        self._review()
        findings = [each for filed in self.pile.filed.values() for each in filed.findings]
        findings += self.pile.notices()
        findings += self._sequence_gaps()
        last_slot = self.pile.newest_slot if last_slot is None else last_slot
        rounds = [*self.rounds()]
        ended = [each for each in rounds if (end := each.end_slot) is not None and end <= last_slot]
        blind_spots = [each for each in findings if each.severity == "info"]
        if not complete and _has_holes(rounds, blind_spots):
            blind_spots = [range_gap(0, MAX_SLOT)]
        timeline = Timeline(self._casino.rules.signals, records=_LedgerRecords(self, blind_spots))
        timeline.advance(ended)
        findings += timeline.scorer.findings.values()
        if complete:
            findings += _overdue(ended, findings)
        return Report(self._count(rounds), sorted(findings, key=_report_order))

    def explain(self, game: str, round_id: str) -> Judgement | None:
        """After `close`: the round with every check, including a slot hash that matched."""
        round_ = self.get(game, round_id)
        if round_ is None:
            return None
        context = self._contexts.get((game, round_id), NO_CONTEXT)
        recorded = None if round_.start_slot is None else self.recorded_hash(round_.start_slot)
        contexts = {round_id: msgspec.structs.replace(context, recorded=recorded)}
        return next(
            each for each in self.pile.judge(round_.key, contexts) if each.round.id == round_id
        )

    def passed_over(self, game: str, round_id: str, slots: range) -> list[PassedOver]:
        """What a start in each of these slots would have given, where its hash is recorded."""
        hashes = [self._recorded[slot] for slot in slots[-KEPT_SLOTS:] if slot in self._recorded]
        judgement = self.explain(game, round_id) if hashes else None
        return replay(self._casino.games[game], judgement.events, hashes) if judgement else []

    def rounds(self) -> Iterable[Round]:
        return chain.from_iterable(map(attrgetter("rounds"), self.pile.filed.values()))

    def get(self, game: str, round_id: str) -> Round | None:
        key = RoundKey.parse(game, round_id)
        filed = self.pile.filed.get(key) if key else None
        return next((each for each in filed.rounds if each.id == round_id), None) if filed else None

    def before(self, round_: Round, count: int) -> list[Round]:
        series, position = self._locate(round_)
        return series[max(0, position - count) : position][::-1]

    def after(self, round_: Round, count: int) -> list[Round]:
        series, position = self._locate(round_)
        return series[position + 1 : position + 1 + count]

    def earliest_with(self, commitment: bytes) -> list[Round]:
        return self._by_commitment.get(commitment, [])

    def recorded_hash(self, slot: int) -> RecordedHash | None:
        return self._recorded.get(slot)

    def rules_confirmed(self, game: str) -> bool:
        return game in self._confirmed_games

    def _locate(self, round_: Round) -> tuple[list[Round], int]:
        series = self._series[round_.game, round_.player]
        return series, bisect_left(series, series_order(round_), key=series_order)

    def _index(self) -> None:
        """Index each series, and the commitments that more than one round shares."""
        first_with: dict[bytes, Round] = {}
        for round_ in self.rounds():
            self._series[round_.game, round_.player].append(round_)
            if commitment := round_.commitment:
                first = first_with.setdefault(commitment, round_)
                if first is not round_:
                    sharers = [*self._by_commitment.get(commitment, [first]), round_]
                    self._by_commitment[commitment] = nsmallest(2, sharers, key=chain_order)
        for series in self._series.values():
            series.sort(key=series_order)

    def _review(self) -> None:
        suspects = [
            each
            for each in self.rounds()
            if each.link or each.commitment in self._by_commitment or self._recorded
        ]
        confirmed = None
        # The first round to confirm a game's rules bears on all the others.
        while confirmed != self._confirmed_games:
            confirmed = set(self._confirmed_games)
            amended: defaultdict[RoundKey, dict[str, Context]] = defaultdict(dict)
            for round_ in suspects:
                context = review(round_, self._casino.games[round_.game], self)
                if context != NO_CONTEXT:
                    self._contexts[round_.game, round_.id] = context
                    amended[round_.key][round_.id] = context
            for key, contexts in amended.items():
                self.pile.amend(key, contexts)
                if any(each.confirms_rules for each in self.pile.filed[key].rounds):
                    self._confirmed_games.add(key.game)

    def _sequence_gaps(self) -> Iterator[Finding]:
        for series in self._series.values():
            for previous, round_ in pairwise(series):
                if round_.counter > previous.counter + 1 and (gap := sequence_gap(round_, self)):
                    yield gap

    def _count(self, rounds: list[Round]) -> dict[str, dict[str, int]]:
        counts = Counter(map(attrgetter("game", "verdict"), rounds))
        table: dict[str, dict[str, int]] = {
            game: {verdict: counts[game, verdict] for verdict in VERDICTS if counts[game, verdict]}
            for game in self._casino.games
        }
        return {game: verdicts for game, verdicts in table.items() if verdicts}


class _LedgerRecords(Records):
    def __init__(self, ledger: Ledger, blind_spots: list[Finding]) -> None:
        self._ledger = ledger
        self._blind_spots = blind_spots

    def blind_spots(self, from_slot: int) -> Iterable[Finding]:
        return self._blind_spots

    def passed_over(self, game: str, round_id: str, slots: range) -> list[PassedOver]:
        return self._ledger.passed_over(game, round_id, slots)


def _has_holes(rounds: list[Round], blind_spots: list[Finding]) -> bool:
    """Whether transactions are plainly missing, so that an open round may have closed unseen."""
    if any(each.check == "coverage_gap" for each in blind_spots):
        return True
    startless = [each for each in rounds if each.commitment is None]
    if not startless:
        return False
    games_with_starts = {each.game for each in rounds if each.commitment}
    # Rounds that were under way when the input begins have no start either.
    lengths = (each.close_slot - each.slot for each in rounds if each.close_slot is not None)
    under_way_until = min(each.slot for each in rounds) + max(lengths, default=0)
    return any(each.game in games_with_starts and each.slot > under_way_until for each in startless)


def _overdue(ended: list[Round], findings: list[Finding]) -> list[Finding]:
    blind = (each.until_slot or each.slot or 0 for each in findings if each.severity == "info")
    blind_until = max(blind, default=-1)
    return [
        overdue_finding(each)
        for each in ended
        if each.close_slot is None and each.slot > blind_until
    ]


def _report_order(finding: Finding) -> tuple[int, int, str]:
    return SEVERITIES.index(finding.severity), finding.slot or 0, finding.id
