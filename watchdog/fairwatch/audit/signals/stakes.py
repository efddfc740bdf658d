"""A game's usual stake, learnt from earlier rounds alone, so that a bet may rest on it."""

from msgspec import Struct

_FIRST_STAKES = 32
_STEP = 1.02
# Stakes this far below the usual one are dust, and move it a hundred times more slowly.
_DUST, _DUST_STEP = 30, _STEP**0.01
_MEAN_ROUNDS = 2000
# However much dust there is, the usual stake stays above this share of the mean.
_LEAST_SHARE_OF_MEAN = 1 / 200


class UsualStake(Struct):
    """About the median of the stakes that are not dust."""

    value: float = 0
    mean: float = 0
    rounds: int = 0
    first: list[float] = []

    def multiple(self, stake: float | None) -> float:
        """Return a stake as a multiple of the usual one, or 0 while that is unknown; then learn."""
        if not stake:
            return 0
        usual = self.value
        self.rounds += self.rounds < _MEAN_ROUNDS
        self.mean += (stake - self.mean) / self.rounds
        if not usual:
            self.first.append(stake)
            if len(self.first) == _FIRST_STAKES:
                self.value, self.first = sorted(self.first)[-_FIRST_STAKES // 4], []
            return 0
        if stake > usual:
            self.value = usual * _STEP
        elif stake < usual:
            self.value = usual / (_STEP if stake * _DUST > usual else _DUST_STEP)
        if self.value < (least := self.mean * _LEAST_SHARE_OF_MEAN):
            self.value = least
        return stake / usual
