"""How a player's rounds compare with what fair play gives. It describes, and accuses nobody."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import sqrt
from typing import Literal

from fairwatch.audit.model import Play, Round
from fairwatch.audit.signals.wagers import loss_outcome, pick_chances

# Fair play strays further than this for about one player in twenty.
_USUAL_DEVIATIONS = 2
# Below this, the normal approximation says nothing.
_LEAST_VARIANCE = 2.5


@dataclass
class Luck:
    rounds: int = 0
    staked: float = 0
    net: list[float] = field(default_factory=list)
    """Paid less staked, summed round by round."""
    expected_net: list[float] = field(default_factory=list)
    bad: int = 0
    """Busts, or results in the worse half."""
    expected_bad: float = 0
    variance: float = 0

    @property
    def usual_spread(self) -> float:
        return _USUAL_DEVIATIONS * sqrt(self.variance)

    @property
    def reading(self) -> Literal["too_few", "usual", "lucky", "unlucky"]:
        if self.variance < _LEAST_VARIANCE:
            return "too_few"
        if abs(self.bad - self.expected_bad) <= self.usual_spread:
            return "usual"
        return "unlucky" if self.bad > self.expected_bad else "lucky"

    def add(self, play: Play) -> None:
        self.rounds += 1
        self._add_money(play)
        self._add_odds(play)

    def _add_money(self, play: Play) -> None:
        if play.stake is None or play.payout is None or play.fair_return is None:
            return
        self.staked += play.stake
        for sums, back in (
            (self.net, play.payout),
            (self.expected_net, play.stake * play.fair_return),
        ):
            sums.append((sums[-1] if sums else 0) + back - play.stake)

    def _add_odds(self, play: Play) -> None:
        chances: list[float] = []
        if play.picks:
            self.bad += play.picks.bust_tile is not None
            # Their sum is the busts to expect, whatever the strategy.
            chances = [chance for chance, _ in pick_chances(loss_outcome(play.picks))]
        elif play.draw is not None and not play.undirected:
            self.bad += play.draw < 0.5
            chances = [0.5]
        self.expected_bad += sum(chances)
        self.variance += sum(chance * (1 - chance) for chance in chances)


def luck_of(rounds: Iterable[Round]) -> Luck:
    """Takes one game's rounds, oldest first. Void, open and disputed ones do not count."""
    luck = Luck()
    for round_ in rounds:
        if round_.play and round_.verdict == "verified":
            luck.add(round_.play)
    return luck
