"""How the false-alarm budget is divided. At each level, the shares sum to at most 1."""

from math import log

from fairwatch.audit.signals.settings import SignalSettings

WHOLE_GAME, TIERS, PLAYERS = 0.7, 0.1, 0.2

_EQUAL_SIGNALS = 9
# The first this many players share half of what players get.
_USUAL_PLAYERS = 1000


def signal_share(number: int) -> float:
    """For the n-th pair of a game and a check to appear, from 1."""
    beyond = number - _EQUAL_SIGNALS
    return (1 if beyond <= 0 else 1 / (beyond * (beyond + 1))) / (_EQUAL_SIGNALS + 1)


def player_share(number: int) -> float:
    """For the n-th player to appear, from 1."""
    return _USUAL_PLAYERS / ((number + _USUAL_PLAYERS - 1) * (number + _USUAL_PLAYERS))


def threshold(share: float, settings: SignalSettings) -> float:
    """The natural logarithm of the evidence at which a test with this share fires."""
    return -log(share * settings.false_alarm_budget)
