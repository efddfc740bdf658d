"""The checks, how grave each is, and the record of one that failed."""

from hashlib import sha256
from typing import Literal, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.events import Cause
from fairwatch.model.values import Amount, English, Hash, Multiplier, Number, Value

Severity = Literal["critical", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")
Status = Literal["open", "resolved", "withdrawn"]
Reread = Literal["pending", "confirmed", "unavailable"]
EntryKind = Literal[
    "raised",
    "reread_confirmed",
    "reread_unavailable",
    "changed",
    "resolved",
    "withdrawn",
    "raised_again",
    "acknowledged",
    "noted",
    "accepted",
    "revoked",
]
EntryCause = Literal["reaudit", "second_reading", "later_data"]

# Each also has a name and a meaning in `fairwatch.text`.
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
        "draw_rerolled",
        "draw_withheld",
        "round_overdue",
        "witness_mismatch",
        "nodes_disagree",
        "program_upgraded",
        "authority_changed",
        "program_closed",
        "bank_short",
        "unexplained_outflow",
        "winnings_unpaid",
        "rule_unconfirmed",
    ),
    "info": (
        "logs_truncated",
        "event_undecodable",
        "event_unaudited",
        "coverage_gap",
        "payment_surplus",
        "draw_predictable",
        "dust_overdue",
        "terms_improved",
    ),
}
OVERDUE_CHECKS = ("round_overdue", "dust_overdue")
SEVERITY_OF = {check: severity for severity, checks in _CHECKS.items() for check in checks}
CRITICAL_CHECKS = _CHECKS["critical"]
WITNESS_CHECK, DISPUTE_CHECK = HEARSAY_CHECKS = "witness_mismatch", "nodes_disagree"
"""These rest on someone's word. Judging a round from its events neither raises nor ends them."""

_COMPARE_AMOUNTS = ("payout_mismatch", "refund_mismatch", "payment_mismatch")
_COMPARE_MULTIPLIERS = ("multiplier_mismatch", "crash_point_mismatch")


class Citation(NamedTuple):
    """A transaction behind a finding that sums up many, whether or not that is raised yet."""

    check: str
    about: str
    """A game, a token or an event's name. Empty for the whole program."""
    slot: int
    signature: str
    round: str = ""


class Facts(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a finding or a check has to say, in no language."""

    expected: Value | None = None
    observed: Value | None = None
    detail: Value | None = None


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
    resolved: bool = False
    """What it reports did happen, and has stopped."""
    stakes: str | None = None
    """Set only on a finding about one stake tier."""
    facts: Facts | None = None
    """None if it has nothing to add to its check's meaning."""
    cause: Cause | None = None
    """Who made a transaction unreadable. None if that was our own input."""
    extent: float | None = None
    """The money or evidence behind one that can grow, in a unit that its check keeps to."""
    players: tuple[str, ...] = ()
    events_seen: int | None = None
    """With `players`: as in a `BlindSpot`."""
    signers: tuple[str, ...] = ()
    """Of a transaction that we could not read, once the ledger has weighed it."""

    def saying(
        self,
        detail: Value | None = None,
        *,
        expected: Value | None = None,
        observed: Value | None = None,
    ) -> Self:
        return replace(self, facts=Facts(expected, observed, detail))

    @property
    def id(self) -> str:
        """The same in every process, replay and offline audit."""
        parts = (self.check, self.game, self.round, self.player, self.subject)
        return sha256("\n".join(part or "" for part in parts).encode()).hexdigest()[:24]

    @property
    def severity(self) -> Severity:
        return SEVERITY_OF[self.check]

    @property
    def weighs(self) -> bool:
        """Whether it bears on the conclusion of a period in which it held."""
        return not (self.resolved and self.signers)
