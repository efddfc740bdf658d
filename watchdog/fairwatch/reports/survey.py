"""The terms that a period's rounds declare, and the checks that could not run on them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection

from fairwatch.engine.casino import Casino
from fairwatch.engine.core import explain
from fairwatch.engine.storage import StoredRound
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import RecordedHash
from fairwatch.model.values import Amount, Value, say
from fairwatch.reports.statement import DAY, NotRun, TermSeen
from fairwatch.signals.terms import term_in
from fairwatch.text.plain import plain

RecordAt = Callable[[int], RecordedHash | None]

_VALUES_COUNTED, _VALUES_LISTED = 1000, 5
# Judging a round with every check costs as much as all the rest, so of each kind a few are.
_SAMPLES, _UNVERIFIABLE_SAMPLES = 5, 100
_MOST_REASONS = 100
_NOTHING_TO_CHECK = say("payment.nothing")


class Survey:
    def __init__(self, casino: Casino) -> None:
        self._casino = casino
        self._terms: defaultdict[tuple[str, int], Counter[int | None]] = defaultdict(Counter)
        self._sampled: Counter[tuple[object, ...]] = Counter()
        self._not_run: dict[tuple[str, str, str], NotRun] = {}

    def add(self, stored: StoredRound, record_at: RecordAt) -> None:
        round_ = stored.round
        for place, value in enumerate(round_.terms or ()):
            if value is not None:
                seen = self._terms[round_.game, place]
                seen[value if value in seen or len(seen) < _VALUES_COUNTED else None] += 1
        kind = round_.game, round_.verdict, len(stored.events), (round_.close_time or 0) // DAY
        most = _UNVERIFIABLE_SAMPLES if round_.verdict == "unverifiable" else _SAMPLES
        if self._sampled[kind] < most and stored.events and round_.game in self._casino.games:
            self._sampled[kind] += 1
            self._look_into(stored, record_at(round_.start_slot or -1))

    def terms(self, tokens: Collection[tuple[str, str | None]]) -> list[TermSeen]:
        """`tokens` pairs each game with each token that it was played in."""
        listed = []
        for name, game in self._casino.games.items():
            mints = [token for each, token in tokens if each == name]
            for place, term in enumerate(game.terms):
                seen = self._terms[name, place]
                ranked = sorted((-n, value) for value, n in seen.items() if value is not None)
                own = [
                    TermSeen(name, term.name, _in_token(term.kind(value), mints), -n)
                    for n, value in ranked[:_VALUES_LISTED]
                ]
                others = seen.total() - sum(each.rounds for each in own)
                listed += own + [TermSeen(name, term.name, None, others)] * bool(others)
        return listed

    def rules_out(self, finding: Finding) -> bool:
        """Whether it is about a term, and every round had the value that it expects."""
        game = self._casino.games.get(finding.game or "")
        for place, term in enumerate(game.terms if game else ()):
            if finding.facts and term_in(finding) == term.name:
                seen = self._terms[finding.game or "", place]
                usual = finding.facts.expected
                return bool(seen) and all(e is not None and term.kind(e) == usual for e in seen)
        return False

    def not_run(self) -> list[NotRun]:
        return [self._not_run[key] for key in sorted(self._not_run)]

    def _look_into(self, stored: StoredRound, record: RecordedHash | None) -> None:
        judgement, game = explain(self._casino, stored, record), stored.round.game
        for check in judgement.sheet.checks if judgement else ():
            if check.status == "not_run" and len(self._not_run) < _MOST_REASONS:
                reason = check.facts().detail
                if reason != _NOTHING_TO_CHECK:
                    self._not_run[game, check.name, plain(reason) or ""] = NotRun(
                        game, check.name, reason
                    )


def _in_token(value: Value, mints: list[str | None]) -> Value:
    return Amount(value.units, mints[0]) if isinstance(value, Amount) and len(mints) == 1 else value
