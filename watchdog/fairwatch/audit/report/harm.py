"""What a mismatch proves that a player lost."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from fairwatch.audit.findings import Finding
from fairwatch.audit.model import Money, Round
from fairwatch.audit.report.sums import UNNAMED_TOKEN
from fairwatch.audit.values import Amount, Multiplier, Phrase

_DECLARED = {"payout_mismatch", "refund_mismatch"}
_PAYMENT = "payment_mismatch"
# Where a game gives `due`, that settles what these cost.
_PRICED = {*_DECLARED, "multiplier_mismatch", "result_mismatch", "terms_mismatch"}

HARM_COLUMNS = ("player", "game", "round", "token", "shortfall", "checks", "signature", "slot")


class Harm(Struct, frozen=True, gc=False):
    player: str
    game: str
    round: str
    token: str | None
    shortfall: int | None
    """None if the round was not fair, and nothing proves what a fair one would have paid."""
    checks: tuple[str, ...]
    signature: str
    slot: int | None
    """None if the transaction was saved without it."""

    def to_json(self) -> dict[str, Any]:
        return {
            "player": self.player or None,
            "game": self.game,
            "round": self.round,
            "token": self.token or UNNAMED_TOKEN,
            "shortfall": None if self.shortfall is None else str(self.shortfall),
            "checks": [*self.checks],
            "signature": self.signature,
            "slot": self.slot,
        }


def harm_in(round_: Round, money: Money, findings: Iterable[Finding]) -> Harm | None:
    """None if the player got at least what was due, as after an overpayment."""
    proofs = {each.check: each for each in findings if each.severity == "critical"}
    declared = money.payout if money.refund is None else money.refund
    due = _due_by_multiplier(money, proofs) if money.due is None else money.due
    if due is not None and declared is not None and proofs.keys() & _PRICED:
        priced, shortfall = _PRICED, due - declared
    else:
        priced = _DECLARED
        shortfall = sum(_missing(proofs[check]) for check in proofs.keys() & _DECLARED)
    token = money.token
    if payment := proofs.get(_PAYMENT):
        shortfall += _missing(payment)
        token = token or getattr(payment.facts and payment.facts.observed, "token", None)
    elif money.received is not None and declared is not None:
        shortfall -= money.received - declared
    about_amounts = priced | {_PAYMENT}
    if shortfall <= 0 and proofs.keys() <= about_amounts:
        return None
    shown = proofs[min(proofs.keys() & about_amounts or proofs)]
    return Harm(
        round_.player,
        round_.game,
        round_.id,
        token,
        shortfall if shortfall > 0 else None,
        tuple(sorted(proofs.keys() & about_amounts if shortfall > 0 else proofs)),
        shown.signature or round_.signature,
        round_.close_slot or round_.slot,
    )


def _due_by_multiplier(money: Money, proofs: dict[str, Finding]) -> int | None:
    """For a game that gives no `due`, where the payout plainly follows the wrong multiplier."""
    finding = proofs.get("multiplier_mismatch")
    if not (finding and finding.facts and money.stake) or proofs.keys() - {finding.check, _PAYMENT}:
        return None
    match finding.facts.expected, finding.facts.observed:
        case Multiplier(right), Multiplier(wrong) if money.payout == money.stake * wrong // 10_000:
            return money.stake * right // 10_000
    return None


def _missing(finding: Finding) -> int:
    facts = finding.facts or finding.facts_from_text()
    # A rule may give its amount in words, such as "at least".
    due = (
        facts.expected.values.get("value") if isinstance(facts.expected, Phrase) else facts.expected
    )
    if isinstance(due, Amount) and isinstance(facts.observed, Amount):
        return due.units - facts.observed.units
    return 0
