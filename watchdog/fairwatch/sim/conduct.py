"""How the simulated casino, its players and the cluster behave. The default is plain and fair."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple


@dataclass(frozen=True, slots=True)
class Conduct:
    """Floats are shares of the occasions. The singled-out player is the first."""

    false_busts: float = 0
    targeted_busts: float = 0
    voided_wins: float = 0
    abandoned_wins: float = 0
    timed_crash: float = 0
    timed_mines: float = 0
    habits: bool = False
    whale: bool = False
    walks_away: bool = False
    congestion: bool = False
    outage: bool = False
    short_slots: bool = False
    timeout_slots: int = 9000


class Behaviour(NamedTuple):
    changes: dict[str, Any]
    story: str
    signals: tuple[str, ...] = ()
    """Those that it should raise."""

    def applied_to(self, conduct: Conduct) -> Conduct:
        return replace(conduct, **self.changes)


# Blatant, so that a few hundred rounds show them.
CHEATS = {
    "voids": Behaviour({"voided_wins": 0.1}, "cancels one winning game in ten", ("void_rate",)),
    "abandon": Behaviour(
        {"abandoned_wins": 0.1, "timeout_slots": 100},
        "leaves one winning game in ten to time out",
        ("void_rate",),
    ),
    "false-busts": Behaviour(
        {"false_busts": 0.1}, "declares one safe pick in ten a bust", ("loss_rate",)
    ),
    "targeted-busts": Behaviour(
        {"targeted_busts": 0.5}, "declares half of one player's safe picks busts", ("loss_rate",)
    ),
    "timed-crash": Behaviour(
        {"timed_crash": 1},
        "holds each Crash start for up to 3 slots, for a point under 2x",
        ("result_bias", "start_timing"),
    ),
    "timed-mines": Behaviour(
        {"timed_mines": 0.6, "habits": True},
        "holds Mines starts for up to 3 slots, for a mine under a player's favourite tiles",
        ("board_targeting", "start_timing"),
    ),
}

HONEST_WORLDS = {
    "habits": Behaviour({"habits": True}, "every player opens the same tiles in every game"),
    "whale": Behaviour({"whale": True}, "one player stakes a thousand times more, and plays fast"),
    "walks-away": Behaviour(
        {"walks_away": True, "timeout_slots": 100},
        "one player lets every winning game time out",
        ("void_rate",),
    ),
    "congestion": Behaviour({"congestion": True}, "starts land late, and some attempts fail"),
    "outage": Behaviour({"outage": True}, "every game is cancelled for a while", ("void_rate",)),
    "short-slots": Behaviour({"short_slots": True}, "the cluster halves the length of a slot"),
}
