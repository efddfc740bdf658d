"""Rounds are weighed in the order in which they began, which is fixed before their outcomes.

Players choose when a round ends. In that order, losers who leave at once and winners who linger
would look like a cheat. So a round that is still open holds up those that began after it. A few
may be passed over, and weighed when they end, so that one absent player delays nothing.
"""

from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from fairwatch.model.rounds import ASSUMED_TIMEOUT_SLOTS, Round

PATIENCE_SLOTS = 150
# So many missing wins move the evidence by less than a test's threshold.
MOST_CREDIT = 8.0
# A round that is abandoned never returns its credit. This share of rounds may be.
_CREDIT_A_ROUND = 0.003
_MOST_PASSED = 256


class Turn(Enum):
    ENDED = 1
    PASSED = 2
    """Still open, and to be weighed when it ends."""
    LEFT_OPEN = 3
    """Still open where the input ends."""


class Queue(Struct):
    credit: float = MOST_CREDIT
    """How many more rounds may be passed over."""
    passed: list[str] = []
    blocked_at: int | None = None

    def turns(
        self, begun: Iterable[Round], passed: Iterable[Round], through: int, now: int, final: bool
    ) -> Iterator[tuple[Round, Turn]]:
        """Take one game's rounds that began after those so far and up to `through`, in order.

        Only what had happened by slot `now` counts, so it does not matter when this is called.
        """
        waiting = sorted(passed, key=_end_order, reverse=True)
        self.blocked_at = None
        for slot, in_slot in groupby(begun, attrgetter("slot")):
            if waiting:
                yield from self._release(waiting, slot)
            rounds = [*in_slot]
            ends = [*map(_end, rounds)]
            if max(ends) <= min(now, slot + PATIENCE_SLOTS):
                for each in rounds:
                    yield each, Turn.ENDED
            elif (turns := self._pass_over(rounds, len(waiting), now, final)) is None:
                self.blocked_at = slot
                break
            else:
                yield from turns
                waiting += (each for each, turn in turns if turn is Turn.PASSED)
                waiting.sort(key=_end_order, reverse=True)
            if self.credit < MOST_CREDIT:
                self.credit = min(MOST_CREDIT, self.credit + _CREDIT_A_ROUND * len(rounds))
        else:
            yield from self._release(waiting, through)
        self.passed = [each.id for each in waiting]

    def _pass_over(
        self, rounds: list[Round], waiting: int, now: int, final: bool
    ) -> list[tuple[Round, Turn]] | None:
        """None if the slot's rounds must wait."""
        turns, credit = [], self.credit
        for each in rounds:
            patience = each.slot + PATIENCE_SLOTS
            known_slow = patience <= now or (final and _end(each) > now)
            if known_slow and _end(each) > patience and credit >= 1 and waiting < _MOST_PASSED:
                turns.append((each, Turn.PASSED))
                credit, waiting = credit - 1, waiting + 1
            elif _end(each) <= now:
                turns.append((each, Turn.ENDED))
            elif final:
                turns.append((each, Turn.LEFT_OPEN))
            else:
                return None
        self.credit = credit
        return turns

    def _release(self, waiting: list[Round], slot: int) -> Iterator[tuple[Round, Turn]]:
        while waiting and _end(waiting[-1]) <= slot:
            round_ = waiting.pop()
            self.credit = min(MOST_CREDIT, self.credit + (round_.end_slot == round_.close_slot))
            yield round_, Turn.ENDED


def _end(round_: Round) -> int:
    return round_.end_slot or round_.slot + ASSUMED_TIMEOUT_SLOTS


def _end_order(round_: Round) -> tuple[int, str]:
    return _end(round_), round_.id
