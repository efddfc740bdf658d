"""Between the decimals that records hold and the exact fractions that rules give."""

from decimal import Decimal
from fractions import Fraction

PLACES = 18
DOUBLE_PRECISION = Fraction(1, 10**12)
"""The share of a value by which arithmetic in binary doubles is allowed to miss it."""
_SCREEN_UNIT = Fraction(1, 10**8)


def to_decimal(exact: Fraction) -> Decimal:
    """Round to 18 decimals, and drop the zeros at the end."""
    whole, part = divmod(round(exact * 10**PLACES), 10**PLACES)
    return Decimal(f"{whole}.{part:0{PLACES}}".rstrip("0"))


def last_place(written: Decimal) -> Fraction:
    return Fraction(10) ** int(written.as_tuple().exponent)


def is_rounding_of(written: Decimal, exact: Fraction, *, least_digits: int) -> bool:
    """Whether a spreadsheet or a screen could have shortened `exact` to this.

    They keep `least_digits` digits or 8 decimals, and may then drop the zeros at the end.
    """
    coarsest = max(Fraction(10) ** (written.adjusted() + 1 - least_digits), _SCREEN_UNIT)
    unit = min(last_place(written), coarsest)
    return (
        bool(written)
        and unit > Fraction(1, 10**PLACES)
        and -unit / 2 <= exact - Fraction(written) < unit
    )
