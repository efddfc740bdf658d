"""Tell from the stream alone that a round looks false, so that its listing need not wait its turn.

Nothing is concluded here. A wrong guess costs a few requests, or the usual wait.
"""

import time
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress

from fairwatch.engine.casino import Casino
from fairwatch.model.findings import CRITICAL_CHECKS
from fairwatch.model.game import Bound
from fairwatch.model.rounds import UNPLACED, RoundKey
from fairwatch.model.sheet import BriefSheet
from fairwatch.rpc.listing import Listed
from fairwatch.rpc.stream import Hint
from fairwatch.service.runtime import Doorbell

_MOST_ROUNDS, _MOST_EVENTS = 5000, 32
# Longer than from confirmed to finalized.
_PATIENCE_SECONDS = 30


class Suspects:
    def __init__(self, casino: Casino) -> None:
        self.wanted = False
        """Where polls are quick, this would only judge everything twice."""
        self.found = Doorbell()
        self._casino = casino
        self._rounds: OrderedDict[RoundKey, list[Bound]] = OrderedDict()
        self._unlisted: dict[str, float] = {}

    def hear(self, signature: str, slot: int, hint: Hint) -> None:
        if not self.wanted:
            return
        events = hint.whole.events if hint.whole else hint.events(Listed(signature, slot))
        # A phantom that makes a game's code fail must not stop the service.
        with suppress(Exception):
            for bound in filter(None, map(self._casino.bind, events)):
                if bound.key.counter != UNPLACED and self._looks_false(bound):
                    del self._rounds[bound.key]
                    self._unlisted[signature] = time.monotonic()
                    self.found.ring()

    def note_listed(self, signatures: Iterable[str]) -> None:
        for signature in signatures if self._unlisted else ():
            self._unlisted.pop(signature, None)

    def newest_heard_at(self) -> float | None:
        """Of those that are still unlisted, by the monotonic clock."""
        since = time.monotonic() - _PATIENCE_SECONDS
        self._unlisted = {name: at for name, at in self._unlisted.items() if at > since}
        return max(self._unlisted.values(), default=None)

    def _looks_false(self, bound: Bound) -> bool:
        events = self._rounds.setdefault(bound.key, [])
        if len(self._rounds) > _MOST_ROUNDS:
            self._rounds.popitem(last=False)
        if len(events) >= _MOST_EVENTS:
            return False
        events.append(bound)
        judged = self._casino.judge(bound.key, [*events], new_sheet=BriefSheet)
        return any(e.name in CRITICAL_CHECKS for each in judged for e in each.sheet.failures)
