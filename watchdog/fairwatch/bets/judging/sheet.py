"""The record of one bet's checks, from which its verdict follows."""

from dataclasses import dataclass, field

from fairwatch.bets.model import Bet
from fairwatch.bets.report import Finding, Verdict


@dataclass
class Sheet:
    bet: Bet
    findings: list[Finding] = field(default_factory=list)
    missing: str | None = None
    """Why the bet cannot be verified."""
    hint: str | None = None
    not_run: list[str] = field(default_factory=list)
    readings: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        if any(each.severity == "critical" for each in self.findings):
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
        self.findings.append(finding(self.bet, check, expected, observed, detail))

    def doubt(self, expected: str | None, observed: str | None, why: str) -> None:
        """A check failed, but our rule may be what is wrong."""
        self.fail("rule_unconfirmed", expected, observed, why)
        self.cannot_verify("a rule that we could have wrong did not hold")

    def suspect_input(self, hint: str) -> None:
        """A check failed in a way that a known slip of the hand explains."""
        self.hint = hint
        self.cannot_verify("the record seems to have been copied wrongly")

    def cannot_verify(self, reason: str) -> None:
        self.missing = self.missing or reason


def finding(
    bet: Bet, check: str, expected: str | None, observed: str | None, detail: str | None
) -> Finding:
    round_id = None if bet.round is None else str(bet.round)
    if bet.nonce is not None:
        round_id = f"{bet.commitment[:8]}:{bet.nonce}" if bet.commitment else str(bet.nonce)
    return Finding(
        check=check,
        game=bet.scheme,
        round=round_id or (bet.commitment and bet.commitment[:8]),
        bet=bet.public_id or bet.id,
        source=bet.source,
        expected=expected,
        observed=observed,
        detail=detail,
    )
