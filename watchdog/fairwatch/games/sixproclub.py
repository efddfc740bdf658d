"""6proclub's Mines, Tower and Penalty.

How the seeds make a layout is not public. The odds follow from the rules, and the multipliers
are inferred from the stated returns.
"""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from hashlib import sha256
from math import prod

from fairwatch.games._common import TILES, require

__all__ = [
    "MINES_RETURN",
    "PENALTY_RETURN",
    "TOWER_RETURN",
    "commitments",
    "mines_risks",
    "multiplier",
    "penalty_risks",
    "tower_risks",
]

MINES_RETURN = TOWER_RETURN = Fraction(97, 100)
PENALTY_RETURN = Fraction(96, 100)

_ZONES = 5


def commitments(server_seed: str) -> list[str]:
    """Return the hash of the seed's text and, if it is hex, of its bytes: either may be meant."""
    encodings = [server_seed.encode()]
    with suppress(ValueError):
        encodings.append(bytes.fromhex(server_seed))
    return [sha256(encoded).hexdigest() for encoded in encodings]


def mines_risks(mines: int, picks: int, tiles: int = TILES) -> list[Fraction]:
    """Return the chance of losing at each pick, given that the earlier ones were safe."""
    require("tiles", tiles, 2, 400)
    require("mines", mines, 1, tiles - 1)
    require("picks", picks, 0, tiles - mines)
    return [Fraction(mines, tiles - opened) for opened in range(picks)]


def tower_risks(doors: int, curses: int, levels: int) -> list[Fraction]:
    """Return the chance of losing at each level."""
    require("doors", doors, 2, 100)
    require("curses", curses, 1, doors - 1)
    require("levels", levels, 0, 9)
    return [Fraction(curses, doors)] * levels


def penalty_risks(covered: int, kicks: int) -> list[Fraction]:
    """Return the chance of losing at each kick, when the keeper covers so many of five zones."""
    require("covered zones", covered, 1, _ZONES - 1)
    require("kicks", kicks, 0, 100)
    return [Fraction(covered, _ZONES)] * kicks


def multiplier(risks: Sequence[Fraction], stated_return: Fraction) -> Fraction:
    """Return the multiplier for surviving all these risks, before 6proclub's unknown rounding."""
    return stated_return / prod(1 - risk for risk in risks)
