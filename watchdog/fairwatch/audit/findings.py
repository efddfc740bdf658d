"""The checks, how grave each is, and the record of one that failed."""

from hashlib import sha256
from typing import Any, Literal

from msgspec import Struct

Severity = Literal["critical", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")

_MEANINGS: dict[Severity, dict[str, str]] = {
    "critical": {
        "commitment_mismatch": "The revealed seed does not hash to the commitment.",
        "entropy_mismatch": "The slot hash at the close differs from the one at the start.",
        "terms_mismatch": "The mine count or the stake changed between the start and the close.",
        "board_mismatch": "The declared board is not the one that the seed gives.",
        "crash_point_mismatch": "The declared crash point is not the one that the seed gives.",
        "result_mismatch": "The declared result is not the one that the seed gives.",
        "outcome_mismatch": "The declared outcome contradicts the declared result.",
        "multiplier_mismatch": "The declared multiplier is not the one that the rules give.",
        "payout_mismatch": "The payout is not the one that the rules give.",
        "refund_mismatch": "The refund is not the whole stake.",
        "order_violation": "The round's transactions landed in an order that the rules forbid.",
        "double_close": "The round was closed twice.",
        "seed_reuse_consecutive": "The commitment is the same as in the previous round.",
        "seed_reuse": "The commitment is the same as in an earlier round.",
        "slot_hash_mismatch": "The captured slot hash is not the one that we recorded.",
    },
    "warning": {
        "void_rate": "More rounds are voided or abandoned than is allowed.",
        "loss_rate": "Players lose more often than the odds say.",
        "board_targeting": "Mines lie under players' habitual tiles more often than by chance.",
        "result_bias": "Results favour the house more than by chance.",
        "start_timing": "Late starts go with results that favour the house.",
        "round_overdue": "The round is still open after its time-out.",
        "program_upgraded": "The program's code changed.",
        "authority_changed": "The program's upgrade authority changed.",
        "program_closed": "The program has been closed.",
        "rule_unconfirmed": "A rule that we could have wrong did not hold.",
    },
    "info": {
        "logs_truncated": "We could not see all of a transaction's events.",
        "event_undecodable": "We could not read one of the program's events.",
        "coverage_gap": "We could not see part of the program's history.",
    },
}

SEVERITY_OF = {check: severity for severity, checks in _MEANINGS.items() for check in checks}
MEANING_OF = {check: text for checks in _MEANINGS.values() for check, text in checks.items()}
CRITICAL_CHECKS = tuple(_MEANINGS["critical"])


class Finding(Struct, frozen=True, kw_only=True, gc=False):
    """Its texts are ours, with numbers, hashes and addresses: never free text from the chain."""

    check: str
    game: str | None = None
    round: str | None = None
    player: str | None = None
    """Set only on a finding about a player and no single round."""
    subject: str = ""
    """Tells apart findings of one check that the fields above do not."""
    signature: str | None = None
    slot: int | None = None
    until_slot: int | None = None
    """The last slot, if the finding covers a range that begins at `slot`."""
    expected: str | None = None
    observed: str | None = None
    detail: str | None = None
    resolved: bool = False
    """What it reports did happen, and has stopped."""
    stakes: str | None = None
    """Set only on a finding about one stake tier."""

    @property
    def id(self) -> str:
        """The same in every process, replay and offline audit."""
        parts = (self.check, self.game, self.round, self.player, self.subject)
        return sha256("\n".join(part or "" for part in parts).encode()).hexdigest()[:24]

    @property
    def severity(self) -> Severity:
        return SEVERITY_OF[self.check]

    @property
    def message(self) -> str:
        return " ".join(filter(None, (MEANING_OF[self.check], self.detail)))

    def to_json(self) -> dict[str, Any]:
        optional = {"player": self.player, "stakes": self.stakes, "until_slot": self.until_slot}
        return {
            "id": self.id,
            "check": self.check,
            "severity": self.severity,
            "status": "resolved" if self.resolved else "open",
            "game": self.game,
            "round": self.round,
            "signature": self.signature,
            "slot": self.slot,
            "expected": self.expected,
            "observed": self.observed,
            "message": self.message,
            **{name: value for name, value in optional.items() if value is not None},
        }
