"""What both ways of checking a round's payments share: how a shortfall goes on the sheet."""

from collections.abc import Sequence

from msgspec import Struct

from fairwatch.chain.events import Event
from fairwatch.ledger.payments import Payment, Payments
from fairwatch.ledger.rules import Receipt, mint_of
from fairwatch.model.game import Bound, Game
from fairwatch.model.rounds import Context, Money, Round
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import Amount, Count, Identifier, Value, say

CHECK = "payment_mismatch"
NO_PAYEE = say("payment.no_payee")
MOST_FEE_SHARE = 0.1


class Checker(Struct, gc=False):
    payments: Payments
    game: Game
    round: Round
    money: Money
    events: Sequence[Bound]
    records: Sequence[Payment]
    context: Context
    sheet: Sheet

    def run(self) -> None:
        raise NotImplementedError

    def _compare(
        self, event: Event, due: int, receipt: Receipt, detail: Value | None = None
    ) -> None:
        if receipt.paid < due or self.sheet.keeps_passes:
            mint = mint_of(receipt.token)
            amounts = Amount(due, mint), Amount(receipt.paid, mint)
            self.sheet.require(CHECK, event, receipt.paid >= due, *amounts, detail or _to(receipt))

    def _leave_owed(self, event: Event, due: int, receipt: Receipt, *, presumed: bool) -> None:
        """A debt is theft only at a casino that pays at the close."""
        known = self.context.pays_at_close
        if presumed if known is None else known:
            self.money.received = max(receipt.paid, 0)
            self._compare(event, due, receipt)
        else:
            self._skip(say("payment.owed" if known is None else "payment.credited"))

    def _skip(self, reason: Value) -> None:
        """A game's own rule may have checked the payment already."""
        if all(check.name != CHECK for check in self.sheet.checks):
            self.sheet.skip(CHECK, reason)


def _to(receipt: Receipt) -> Value:
    if not receipt.holder:
        return say("payment.absent")
    if receipt.together > 1:
        return say("payment.together", to=Identifier(receipt.holder), n=Count(receipt.together))
    return say("payment.to", to=Identifier(receipt.holder))
