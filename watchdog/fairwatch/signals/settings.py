"""Thresholds, tolerances, and how the false-alarm budget is divided.

At each level, the budget's shares sum to the whole at most.
"""

from math import log
from typing import Annotated, Any

from pydantic import Field, field_validator, model_validator

from fairwatch.model.setting_types import Repeatable, Section

_Stake = Annotated[int, Field(gt=0, lt=2**64)]


WHOLE_GAME, TIERS, PLAYERS = 0.7, 0.1, 0.2
# Luck is mostly one player's, and has no tiers.
LUCKY_GAME, LUCKY_PLAYERS = 0.15, 0.85

# The tests of results, voids and timing share one part of the budget, and these the other.
LESSER_CHECKS = (
    "return_shortfall",
    "lucky_player",
    "unaudited_activity",
    "selective_voids",
    "skipped_slots",
)
# Shares are stored as parts of the first, so the whole is a little more than 1.
WHOLE = 1.175

_EQUAL_SIGNALS, _EQUAL_LESSER_SIGNALS = 9, 6
# The first this many players share half of what players get.
_USUAL_PLAYERS = 1000


class SignalSettings(Section):
    """The `[signals]` table."""

    false_alarm_budget: float = Field(0.01, ge=1e-12, le=0.5)
    """The chance that fair play ever raises a signal, over all of them together."""
    allowed_void_share: float = Field(0.005, ge=1e-6, le=0.5)
    loss_tolerance: float = Field(0.002, ge=0, le=0.5)
    """The share of safe picks that may be missing from the record for innocent reasons."""
    return_allowance: float = Field(0.1, ge=0, le=1)
    """The share of a fair return that may be missing, because some players chase long shots."""
    allowed_unaudited_share: float = Field(0.01, ge=1e-6, le=0.5)
    unwatched_terms: Annotated[tuple[str, ...], Repeatable] = ()
    """Terms that an honest casino varies from round to round, such as a cap that floats."""
    stake_tiers: Annotated[tuple[_Stake, ...], Repeatable, Field(max_length=16)] = tuple(
        10**power for power in range(6, 11)
    )
    """Where each tier but the lowest begins, in the token's smallest unit."""
    recovery_factor: float = Field(10_000, ge=10, le=1e100)
    """A signal resolves once its evidence is this many times below its peak."""
    idle_slots: int = Field(216_000, ge=1)
    """A signal about a player or a tier also resolves after this long without a round."""
    sample_rate: float = Field(0.7, ge=0, le=10_000)
    """Requests a second for measuring starts, and never over a tenth of `rpc_rate`."""

    @model_validator(mode="before")
    @classmethod
    def _without_retired(cls, table: Any) -> Any:
        """A file that has `max_player_void_share` still loads."""
        if not isinstance(table, dict):
            return table
        return {key: each for key, each in table.items() if key != "max_player_void_share"}

    @field_validator("stake_tiers")
    @classmethod
    def _ascending(cls, bounds: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(bounds)))


def signal_share(number: int, *, lesser: bool = False) -> float:
    """For the n-th pair of a game and a check to appear in its part of the budget, from 1."""
    equal, part = (_EQUAL_LESSER_SIGNALS, WHOLE - 1) if lesser else (_EQUAL_SIGNALS, 1)
    beyond = number - equal
    return part * (1 if beyond <= 0 else 1 / (beyond * (beyond + 1))) / (equal + 1)


def player_share(number: int) -> float:
    """For the n-th player to appear, from 1."""
    return _USUAL_PLAYERS / ((number + _USUAL_PLAYERS - 1) * (number + _USUAL_PLAYERS))


def share_left(players: int) -> float:
    """What the first so many players leave of the sum of `player_share`."""
    return _USUAL_PLAYERS / (players + _USUAL_PLAYERS)


def threshold(share: float, settings: SignalSettings) -> float:
    """The natural logarithm of the evidence at which a test with this share fires."""
    return -log(share / WHOLE * settings.false_alarm_budget)
