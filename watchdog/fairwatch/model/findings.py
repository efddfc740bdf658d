"""The checks, how grave each is, and the record of one that failed."""

import re
from hashlib import sha256
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import asdict, replace

from fairwatch.chain.events import Cause
from fairwatch.model.values import Amount, English, Hash, Multiplier, Number, Value
from fairwatch.text import exact_text

Severity = Literal["critical", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")

# Each also has a name and a meaning in `texts`.
_CHECKS: dict[Severity, tuple[str, ...]] = {
    "critical": (
        "commitment_mismatch",
        "entropy_mismatch",
        "terms_mismatch",
        "board_mismatch",
        "crash_point_mismatch",
        "result_mismatch",
        "outcome_mismatch",
        "multiplier_mismatch",
        "payout_mismatch",
        "refund_mismatch",
        "payment_mismatch",
        "order_violation",
        "double_close",
        "seed_reuse_consecutive",
        "seed_reuse",
        "slot_hash_mismatch",
    ),
    "warning": (
        "void_rate",
        "loss_rate",
        "board_targeting",
        "result_bias",
        "start_timing",
        "return_shortfall",
        "lucky_player",
        "unaudited_activity",
        "terms_changed",
        "entropy_predictable",
        "round_overdue",
        "program_upgraded",
        "authority_changed",
        "program_closed",
        "rule_unconfirmed",
    ),
    "info": (
        "logs_truncated",
        "event_undecodable",
        "event_unaudited",
        "coverage_gap",
        "dust_overdue",
    ),
}
OVERDUE_CHECKS = ("round_overdue", "dust_overdue")
SEVERITY_OF = {check: severity for severity, checks in _CHECKS.items() for check in checks}
CRITICAL_CHECKS = _CHECKS["critical"]

_COMPARE_AMOUNTS = ("payout_mismatch", "refund_mismatch", "payment_mismatch")
_COMPARE_MULTIPLIERS = ("multiplier_mismatch", "crash_point_mismatch")


class Facts(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a finding or a check has to say, in no language."""

    expected: Value | None = None
    observed: Value | None = None
    detail: Value | None = None

    def to_json(self) -> dict[str, Any]:
        return {name: each and each.to_json() for name, each in asdict(self).items()}

    def exact(self) -> dict[str, str | None]:
        return {name: each and str(each) for name, each in asdict(self).items()}


def typed(raw: object, check: str, token: str | None = None) -> Value | None:
    """Give a raw value the type that this check compares."""
    if raw is None or isinstance(raw, Value):
        return raw
    if isinstance(raw, bytes):
        return Hash(raw.hex())
    if type(raw) is not int:
        return English(str(raw))
    if check in _COMPARE_AMOUNTS:
        return Amount(raw, token)
    return Multiplier(raw) if check in _COMPARE_MULTIPLIERS else Number(raw)


def meaning_of(check: str) -> str:
    return exact_text(f"meaning.{check}")


class Finding(Struct, frozen=True, kw_only=True, gc=False):
    """Built as `Finding(check=…, …).saying(…)`. It never holds free text from the chain."""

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
    """With the two above: the exact form of `facts`, which JSON gives and every release reads."""
    resolved: bool = False
    """What it reports did happen, and has stopped."""
    stakes: str | None = None
    """Set only on a finding about one stake tier."""
    facts: Facts | None = None
    """None if it was stored before findings had values."""
    cause: Cause | None = None
    """Who made a transaction unreadable. None if that was our own input."""

    def saying(
        self,
        detail: Value | None = None,
        *,
        expected: Value | None = None,
        observed: Value | None = None,
    ) -> Self:
        return self.with_facts(Facts(expected, observed, detail))

    def with_facts(self, facts: Facts) -> Self:
        return replace(self, facts=facts, **facts.exact())

    def facts_from_text(self) -> Facts:
        """What the exact form alone tells: a bare number or hash has a type, and no more."""
        parts = (self.expected, self.observed, self.detail)
        return Facts(*(typed(_parsed(each), self.check) for each in parts))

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
        return " ".join(filter(None, (meaning_of(self.check), self.detail)))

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
            "facts": (self.facts or self.facts_from_text()).to_json(),
            **{name: value for name, value in optional.items() if value is not None},
        }


def _parsed(text: str | None) -> object:
    if text and re.fullmatch("[0-9a-f]{64}", text):
        return Hash(text)
    return int(text) if text and text.isdecimal() else text
