"""New code can move fields about and keep each event's length, so only a win confirms it."""

from bisect import bisect_right
from functools import cached_property

from fairwatch.audit.engine.storage import Storage
from fairwatch.audit.model import Round
from fairwatch.audit.tallies import shows_payout
from fairwatch.chain.transaction import MAX_SLOT

# So many verified rounds confirm the code even if none of them pays.
_ENOUGH_LOSSES = 500


class Upgrades:
    """As storage has them now."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._confirmed: dict[tuple[str, int], bool] = {}

    @cached_property
    def _slots(self) -> list[int]:
        return sorted(self._storage.upgrade_slots())

    def unconfirmed_for(self, round_: Round) -> int | None:
        """The slot of the upgrade whose code the round ran, unless a round has confirmed that."""
        place = bisect_right(self._slots, round_.close_slot or round_.slot) - 1
        return None if place < 0 or self._is_confirmed(round_.game, place) else self._slots[place]

    def confirmed(self, game: str) -> list[bool]:
        return [self._is_confirmed(game, place) for place in range(len(self._slots))]

    def _is_confirmed(self, game: str, place: int) -> bool:
        if (game, place) not in self._confirmed:
            first, following = [*self._slots, MAX_SLOT][place : place + 2]
            rounds = self._storage.verified_between(game, first + 1, following, _ENOUGH_LOSSES)
            self._confirmed[game, place] = len(rounds) == _ENOUGH_LOSSES or any(
                shows_payout(each) and (each.close_slot or 0) < following for each in rounds
            )
        return self._confirmed[game, place]
