"""Audit the sample under a proposed configuration, and see whether its layouts fit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from fairwatch.audit.casino import Casino
from fairwatch.audit.game import Bound
from fairwatch.audit.offline import OfflineAudit
from fairwatch.audit.values import say
from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event, Reading
from fairwatch.onboarding.profiles import Profile

# The checks that a field read from the wrong place would fail.
_OF_FIELDS = (
    "commitment_mismatch",
    "entropy_mismatch",
    "terms_mismatch",
    "board_mismatch",
    "crash_point_mismatch",
    "result_mismatch",
    "outcome_mismatch",
    "multiplier_mismatch",
    "payout_mismatch",
    "refund_mismatch",
)
# A failure under a layout that is not confirmed accuses nobody, but still shows a misfit.
_DOUBTED = say("missing.confirmed_layout")


class Trial:
    def __init__(self, casino: Casino, events: Sequence[Event]) -> None:
        self._casino = casino
        self._events = events
        self._offline = OfflineAudit(casino)
        self._offline.add(Reading([*events]))
        self.report = self._offline.close()
        self.rounds = [*self._offline.rounds()]

    def count(self, verdict: str) -> int:
        return sum(each.verdict == verdict for each in self.rounds)

    def misfits(self, expected: Profile | None = None) -> list[str]:
        """Failures too regular to be put down to a few dishonest rounds.

        It also counts as one if the IDL lacks an event that occurs and that `expected` knows.
        """
        return [*self._unreadable(expected), *self._failing()]

    def _unreadable(self, expected: Profile | None) -> Iterator[str]:
        seen: Counter[str] = Counter()
        failed: Counter[str] = Counter()
        for event in self._events:
            layout = self._casino.layouts.at(event.slot).match(event.payload)
            if name := layout.name if layout else expected and expected.name_of(event.payload):
                seen[name] += 1
                try:
                    self._casino.bind(event)
                except UndecodableError:
                    failed[name] += 1
        for name, count in failed.items():
            if 4 * count > seen[name]:
                yield f"{count} of {seen[name]} {name} events cannot be read"

    def _failing(self) -> Iterator[str]:
        ran: Counter[tuple[str, str]] = Counter()
        failed: Counter[tuple[str, str]] = Counter()
        for round_ in self.rounds:
            judgement = self._offline.explain(round_.game, round_.id)
            for check in judgement.sheet.checks if judgement else ():
                doubted = check.detail == _DOUBTED
                if check.name in _OF_FIELDS and (doubted or check.status != "not_run"):
                    ran[round_.game, check.name] += 1
                    failed[round_.game, check.name] += doubted or check.status == "failed"
        for (game, name), count in failed.items():
            total = ran[game, name]
            if (count >= 3 and 4 * count > total) or count == total > 1:
                yield f"{count} of {total} {game} rounds fail {name}"


def read_events(casino: Casino, events: Sequence[Event]) -> list[Bound]:
    """Those that belong to a round and can be decoded."""
    bound: list[Bound | None] = []
    for event in events:
        with suppress(UndecodableError):
            bound.append(casino.bind(event))
    return [each for each in bound if each]
