"""How the false-alarm budget is divided. At each level, the shares sum to the whole at most."""

from math import log

from fairwatch.audit.signals.settings import SignalSettings

WHOLE_GAME, TIERS, PLAYERS = 0.7, 0.1, 0.2

# The tests of results, voids and timing share one part of the budget, and these the other.
LESSER_CHECKS = ("return_shortfall", "lucky_player", "unaudited_activity")
# Shares are stored as parts of the first, so the whole is a little more than 1.
WHOLE = 1.175

_EQUAL_SIGNALS, _EQUAL_LESSER_SIGNALS = 9, 6
# The first this many players share half of what players get.
_USUAL_PLAYERS = 1000


def signal_share(number: int, *, lesser: bool = False) -> float:
    """For the n-th pair of a game and a check to appear in its part of the budget, from 1."""
    equal, part = (_EQUAL_LESSER_SIGNALS, WHOLE - 1) if lesser else (_EQUAL_SIGNALS, 1)
    beyond = number - equal
    return part * (1 if beyond <= 0 else 1 / (beyond * (beyond + 1))) / (equal + 1)


def player_share(number: int) -> float:
    """For the n-th player to appear, from 1."""
    return _USUAL_PLAYERS / ((number + _USUAL_PLAYERS - 1) * (number + _USUAL_PLAYERS))


def threshold(share: float, settings: SignalSettings) -> float:
    """The natural logarithm of the evidence at which a test with this share fires."""
    return -log(share / WHOLE * settings.false_alarm_budget)
