"""What is learnt from rounds in the order in which they ended.

Rounds are fed behind a watermark, so the result does not depend on workers or restarts.
"""

from collections.abc import Iterable

from msgspec import Struct

from fairwatch.audit.cadence import Cadence
from fairwatch.audit.model import Round


class GameState(Struct):
    cadence: Cadence
    timing_anomalies: int = 0


class Timeline(Struct):
    games: dict[str, GameState] = {}

    def advance(self, rounds: Iterable[Round]) -> None:
        """Take all the rounds that ended in a range of slots, later than any before."""
        for round_ in sorted(rounds, key=end_order):
            if round_.start_delay is None or round_.verdict == "mismatch":
                continue
            if round_.game not in self.games:
                self.games[round_.game] = GameState(Cadence())
            state = self.games[round_.game]
            state.timing_anomalies += state.cadence.is_outlier(round_.start_delay)
            state.cadence.learn(round_.start_delay)


def end_order(round_: Round) -> tuple[int, int, int, str, str]:
    return round_.end_slot or 0, round_.slot, round_.counter, round_.game, round_.id
