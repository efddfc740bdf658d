"""What an audit of bets found. Its checks, verdicts and JSON are those of the on-chain audit."""

from dataclasses import asdict, dataclass, field
from decimal import Decimal
from typing import Any, Literal

from fairwatch.bets.model import Bet
from fairwatch.bets.sentences import both

Verdict = Literal["verified", "mismatch", "open", "unverifiable"]
Severity = Literal["critical", "warning", "info"]

FORMAT_VERSION = 1

_MEANINGS: dict[Severity, dict[str, str]] = {
    "critical": {
        "commitment_mismatch": "The revealed seed does not hash to the commitment.",
        "terms_mismatch": "The bet was settled on other terms than were asked for.",
        "board_mismatch": "The declared board is not the one that the seed gives.",
        "crash_point_mismatch": "The declared crash point is not the one that the seed gives.",
        "result_mismatch": "The declared result is not the one that the seed gives.",
        "outcome_mismatch": "The declared outcome contradicts the result.",
        "multiplier_mismatch": "The declared multiplier is not the one that the rules give.",
        "payout_mismatch": "The payout is not the one that the rules give.",
        "order_violation": "The round's randomness was public before the bet was placed.",
        "seed_reuse": "The commitment is the same as in an earlier round.",
        "nonce_repeat": "Two different bets used the same seeds and nonce.",
    },
    "warning": {
        "loss_rate": "Bets lose more often than the stated odds allow.",
        "seed_unpromised": "The server seed is not the one that the casino had promised next.",
        "rule_unconfirmed": "A rule that we could have wrong did not hold. That proves nothing.",
    },
    "info": {
        "nonce_gap": "Some nonces are missing, as when a day or a game was not downloaded.",
        "nonce_shared": "Records with no bet id repeat a nonce. They may describe one bet twice.",
    },
}
SEVERITIES = tuple(_MEANINGS)
_SEVERITY_OF = {check: severity for severity, checks in _MEANINGS.items() for check in checks}


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A check that failed."""

    check: str
    game: str
    round: str | None = None
    """The start of the commitment and the nonce, or Crash's round number."""
    bet: str | None = None
    """The casino's own id for the bet."""
    source: str | None = None
    """The file, and the place in it."""
    expected: str | None = None
    observed: str | None = None
    detail: str | None = None
    record: Bet | None = field(default=None, repr=False, compare=False)
    """What the working is made from. Its fields are not public."""

    @property
    def severity(self) -> Severity:
        return _SEVERITY_OF[self.check]

    @property
    def message(self) -> str:
        return both(_MEANINGS[self.severity][self.check], self.detail or "")

    def to_json(self) -> dict[str, Any]:
        return {
            "check": self.check,
            "severity": self.severity,
            "game": self.game,
            "round": self.round,
            "signature": None,
            "slot": None,
            "expected": self.expected,
            "observed": self.observed,
            "message": self.message,
            "bet": self.bet,
            "source": self.source,
        }


@dataclass(frozen=True)
class Returns:
    """What one game took and paid in one currency."""

    game: str
    currency: str | None
    bets: int
    staked: Decimal
    paid: Decimal
    expected: Decimal | None
    """The stakes times the game's stated return. None where that depends on how one plays."""

    def to_json(self) -> dict[str, Any]:
        return {
            name: f"{value:f}" if isinstance(value, Decimal) else value
            for name, value in asdict(self).items()
        }


@dataclass
class Report:
    """The result of an audit. Each `dict[str, dict[str, int]]` counts bets by game first."""

    rounds: dict[str, dict[str, int]] = field(default_factory=dict)
    """By verdict."""
    findings: list[Finding] = field(default_factory=list)
    """The gravest first."""
    unverifiable: dict[str, dict[str, int]] = field(default_factory=dict)
    """By the reason why they could not be verified."""
    not_run: dict[str, dict[str, int]] = field(default_factory=dict)
    """By a check that could not run, although the bet was re-derived."""
    readings: dict[str, int] = field(default_factory=dict)
    """How many `cloudbet-mines` boards each reading fits."""
    unrevealed: dict[str, int] = field(default_factory=dict)
    """How many bets wait for the seed of each commitment."""
    returns: list[Returns] = field(default_factory=list)
    win_rates: dict[str, dict[str, float]] = field(default_factory=dict)
    """For bets that no seed verifies, by game: `steps` tried, `won`, and `expected` to be won."""
    hints: list[str] = field(default_factory=list)
    """Likely mistakes in the input, with their remedies."""
    skipped: dict[str, int] = field(default_factory=dict)
    """Bets on games that have no scheme here, by kind."""
    duplicates: int = 0
    unreadable: list[str] = field(default_factory=list)
    """Where each unreadable record is, and what is wrong with it."""

    def to_json(self) -> dict[str, Any]:
        """Return what `fairwatch bets --json` prints."""
        return {"version": FORMAT_VERSION, **vars(self)} | {
            "findings": [finding.to_json() for finding in self.findings],
            "returns": [returns.to_json() for returns in self.returns],
            "unreadable": len(self.unreadable),
        }
