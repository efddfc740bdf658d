"""Find `samples`, which is hashed into each round's value and appears in no transaction.

It falls by one each round, so its sum with the round's id is the same all along a chain of seeds.
That sum, the chain's `end`, is searched for once and then tried first.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from fairwatch.games import ore

# ORE's chain began with about this many, and a chain made for a trial has few.
_USUAL_LENGTH, _FEW = 1_000_000, 2**12
_ENDS_KEPT, _DRAWS_KEPT = 16, 1024
_ROUNDS_A_RATION = 1000
_FREE_SEARCHES = 3


class Draw(NamedTuple):
    round_id: int
    seed: bytes
    value: bytes
    slot_hashes: tuple[bytes, ...]
    """Two if the close and its sample disagree, which is a fault of its own."""

    def fits(self, end: int) -> bool:
        samples = end - self.round_id
        return 0 <= samples < 2**64 and any(
            ore.value(each, self.seed, samples) == self.value for each in self.slot_hashes
        )


class Search:
    """What it remembers saves work. An end is returned only after it was seen to fit."""

    def __init__(self, bound: int) -> None:
        self._bound = bound
        self._ends: deque[int] = deque(maxlen=_ENDS_KEPT)
        self._found: dict[Draw, int | None] = {}
        self._fruitless: Counter[int] = Counter()

    def suggest(self, end: int) -> None:
        if end not in self._ends:
            self._ends.appendleft(end)

    def recall(self, draw: Draw) -> int | None:
        """Try only the ends that other rounds have had."""
        if (end := self._found.get(draw)) is None:
            end = next(filter(draw.fits, self._ends), None)
            if end is not None:
                self._remember(draw, end)
        return end

    def find(self, draw: Draw) -> int | None:
        if (end := self.recall(draw)) is not None or draw in self._found:
            return end
        # Where no value fits, only every eighth, 64th and 512th of them is given a search.
        ration = draw.round_id // _ROUNDS_A_RATION
        self._fruitless[ration] += 1
        if (tries := self._fruitless[ration]) <= _FREE_SEARCHES or tries in (8, 64, 512):
            ends = (draw.round_id + each for each in self._likeliest_first())
            end = next(filter(draw.fits, ends), None)
        if end is not None:
            self._fruitless[ration] -= 1
            self.suggest(end)
        self._remember(draw, end)
        return end

    def decide(self, own: Draw, before: Sequence[Draw], after: Sequence[Draw]) -> int | None:
        """The end that a round must have, given others of its chain of seeds, nearest first.

        A round that fits any earlier one's is sound, so that one odd round accuses no other.
        """
        known = [*map(self.recall, before)]
        if (end := self.recall(own)) is not None and end in known:
            return end
        if None in known:
            known = [*map(self.find, before)]
        if ends := [each for each in known if each is not None]:
            return next(filter(own.fits, ends), ends[0])
        return next((e for e in map(self.find, (own, *after)) if e is not None), None)

    def _remember(self, draw: Draw, end: int | None) -> None:
        self._found[draw] = end
        if len(self._found) > _DRAWS_KEPT:
            del self._found[next(iter(self._found))]

    def _likeliest_first(self) -> Iterator[int]:
        few, usual = min(_FEW, self._bound), min(_USUAL_LENGTH + 1, self._bound)
        return chain(range(few), reversed(range(few, usual)), range(usual, self._bound))
