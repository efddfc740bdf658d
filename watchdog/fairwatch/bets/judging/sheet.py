"""The record of one bet's checks, and the exact fractions in which amounts are compared."""

from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

from fairwatch.bets.model import Bet
from fairwatch.bets.report import Finding, Verdict

RESULT_CHECKS = ("board_mismatch", "crash_point_mismatch", "result_mismatch")
PLACES = 18
DOUBLE_PRECISION = Fraction(1, 10**12)
"""The share of a value by which arithmetic in binary doubles is allowed to miss it."""
_SCREEN_UNIT = Fraction(1, 10**8)


@dataclass
class Sheet:
    bet: Bet
    findings: list[Finding] = field(default_factory=list)
    missing: str | None = None
    """Why the bet cannot be verified."""
    hint: str | None = None
    fits: bool | None = None
    """Whether the result follows from a committed seed, if need be at the next nonce."""
    not_run: list[str] = field(default_factory=list)
    readings: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        if any(finding.severity == "critical" for finding in self.findings):
            return "mismatch"
        if self.bet.active:
            return "open"
        return "unverifiable" if self.missing else "verified"

    def fail(
        self,
        check: str,
        expected: str | None = None,
        observed: str | None = None,
        detail: str | None = None,
    ) -> None:
        self.findings.append(
            Finding(
                check=check,
                game=self.bet.scheme,
                round=_round_id(self.bet),
                bet=self.bet.public_id or self.bet.id,
                source=self.bet.source,
                expected=expected,
                observed=observed,
                detail=detail,
                record=self.bet,
            )
        )

    def doubt(self, expected: str | None, observed: str | None, why: str) -> None:
        """A check failed, but our rule may be what is wrong."""
        self.fail("rule_unconfirmed", expected, observed, why)
        self.cannot_verify("a rule that we could have wrong did not hold")

    def suspect_input(
        self, hint: str, reason: str = "the record seems to have been copied wrongly"
    ) -> None:
        """A check failed in a way that a known slip of the hand explains."""
        self.hint = hint
        self.cannot_verify(reason)

    def cannot_verify(self, reason: str) -> None:
        self.missing = self.missing or reason


def _round_id(bet: Bet) -> str | None:
    pair = bet.commitment and bet.commitment[:8]
    if bet.nonce is not None:
        return f"{pair}:{bet.nonce}" if pair else str(bet.nonce)
    return pair if bet.round is None else str(bet.round)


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
