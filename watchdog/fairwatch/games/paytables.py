"""Multipliers that casinos list in tables. An operator can change these at any time."""

from collections.abc import Mapping
from fractions import Fraction
from functools import cache
from math import comb

from fairwatch.games import duel
from fairwatch.games._common import require

__all__ = ["duel_keno", "duel_plinko", "stake_plinko"]

# From the outermost slot to the middle, for 8 to 16 rows.
_PLINKO = {
    "low": (
        "5.6 2.1 1.1 1 0.5",
        "5.6 2 1.6 1 0.7",
        "8.9 3 1.4 1.1 1 0.5",
        "8.4 3 1.9 1.3 1 0.7",
        "10 3 1.6 1.4 1.1 1 0.5",
        "8.1 4 3 1.9 1.2 0.9 0.7",
        "7.1 4 1.9 1.4 1.3 1.1 1 0.5",
        "15 8 3 2 1.5 1.1 1 0.7",
        "16 9 2 1.4 1.4 1.2 1.1 1 0.5",
    ),
    "medium": (
        "13 3 1.3 0.7 0.4",
        "18 4 1.7 0.9 0.5",
        "22 5 2 1.4 0.6 0.4",
        "24 6 3 1.8 0.7 0.5",
        "33 11 4 2 1.1 0.6 0.3",
        "43 13 6 3 1.3 0.7 0.4",
        "58 15 7 4 1.9 1 0.5 0.2",
        "88 18 11 5 3 1.3 0.5 0.3",
        "110 41 10 5 3 1.5 1 0.5 0.3",
    ),
    "high": (
        "29 4 1.5 0.3 0.2",
        "43 7 2 0.6 0.2",
        "76 10 3 0.9 0.3 0.2",
        "120 14 5.2 1.4 0.4 0.2",
        "170 24 8.1 2 0.7 0.2 0.2",
        "260 37 11 4 1 0.2 0.2",
        "420 56 18 5 1.9 0.3 0.2 0.2",
        "620 83 27 8 3 0.5 0.2 0.2",
        "1000 130 26 9 4 2 0.2 0.2 0.2",
    ),
}

# From no hit upward, for 1 to 10 picks.
_DUEL_KENO = {
    "classic": (
        "0 3.996",
        "0 1.92 4.516",
        "0 1.01 3.12 10.5385",
        "0 0.81 1.81 5.042183333333331 23",
        "0 0.25 1.4 4.150066896551724 17 37",
        "0 0 1 3.722725 7.1 17 50",
        "0 0 0.47 3.01 4.524898592540465 15 32 70",
        "0 0 0 2.21 4.050489068730942 13.1 23 60 100",
        "0 0 0 1.56 3.0213807244874564 8.1 15.5 45 65 100",
        "0 0 0 1.4 2.2658709289192838 4.6 8.2 18 55 100 200",
    ),
    "low": (
        "0.71 1.866",
        "0 2 3.982666666666667",
        "0 1.11 1.4 26.2635",
        "0 0 2.22 7.951975 91.5",
        "0 0 1.51 4.242394482758621 13.2 305",
        "0 0 1.11 2.0157314655172414 6.25 101 710",
        "0 0 1.1 1.6 3.5305998592540457 16 230 800",
        "0 0 1.1 1.512889475706286 2.05 5.55 40 110 850",
        "0 0 1.11 1.3041712421933112 1.71 2.55 7.6 55 300 1100",
        "0 0 1.11 1.216995957780725 1.31 1.81 3.6 14 60 300 1200",
    ),
    "medium": (
        "0.41 2.766",
        "0 1.8 5.316",
        "0 0 2.84 50.301",
        "0 0 1.71 10.1126 102",
        "0 0 1.41 4.049291034482759 14.1 395",
        "0 0 0 3.0262810344827584 9.05 182 750",
        "0 0 0 2 7.03260197044335 31 405 850",
        "0 0 0 2.01 4.035047673782158 11.1 68 450 1000",
        "0 0 0 2 2.5162327374018667 5.1 16 110 550 1100",
        "0 0 0 1.6070403763139798 2.01 4.1 7.1 27 110 600 1200",
    ),
    "high": (
        "0 3.996",
        "0 0 17.316",
        "0 0 0 82.251",
        "0 0 0 10.135725 261",
        "0 0 0 4.518773793103448 48.5 460",
        "0 0 0 0 11.1212 352 750",
        "0 0 0 0 7.052904574243491 90.5 410 900",
        "0 0 0 0 5.015563429509735 20.1 275 620 1000",
        "0 0 0 0 4.007382650555064 11.1 57 510 1000 1200",
        "0 0 0 0 3.5071122039733673 8.1 13.1 64 600 1000 1200",
    ),
}


@cache
def stake_plinko(rows: int, risk: str) -> tuple[Fraction, ...]:
    """Return each slot's multiplier at `low`, `medium` or `high` risk."""
    require("rows", rows, 8, 16)
    half = _row(_PLINKO, risk, rows - 8)
    return tuple(half[min(slot, rows - slot)] for slot in range(rows + 1))


@cache
def duel_plinko(rows: int, risk: str) -> tuple[Fraction, ...]:
    """Return each slot's multiplier at the lowest edge: Stake's, scaled to return 99.9%."""
    table = stake_plinko(rows, risk)
    mean = Fraction(sum(comb(rows, slot) * pays for slot, pays in enumerate(table)), 2**rows)
    return tuple(round(pays * (1 - duel.EDGE) / mean, 8) for pays in table)


@cache
def duel_keno(picks: int, risk: str) -> tuple[Fraction, ...]:
    """Return the multiplier for each number of hits at `classic`, `low`, `medium` or `high`."""
    require("picks", picks, 1, 10)
    return _row(_DUEL_KENO, risk, picks - 1)


def _row(tables: Mapping[str, tuple[str, ...]], risk: str, index: int) -> tuple[Fraction, ...]:
    if risk not in tables:
        raise ValueError(f"the risk must be one of {', '.join(tables)}")
    return tuple(map(Fraction, tables[risk][index].split()))
