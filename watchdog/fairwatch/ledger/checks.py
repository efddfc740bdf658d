"""The check `payment_mismatch`: a round's balances against the stake and the win that it declares.

Only harm is proof. A player who got more has no complaint, and a win that was not paid at its close
may be credit, which the bank's later transactions tell from theft.
"""

from collections.abc import Iterator
from operator import attrgetter
from typing import Literal

from msgspec.structs import replace

from fairwatch.chain.balances import Movements
from fairwatch.ledger.checker import CHECK, MOST_FEE_SHARE, NO_PAYEE, Checker
from fairwatch.ledger.netting import Netted
from fairwatch.ledger.payments import Payment, Payments
from fairwatch.ledger.rules import SOL, Receipt, mint_of, token_of
from fairwatch.ledger.tracing import Funding, charge_of, funding_of, is_players, parties_of
from fairwatch.model.game import Bound, Game
from fairwatch.model.rounds import Context, Money, Posting, Round
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import Amount, Identifier, say

_NOT_FETCHED = say("payment.not_fetched")
# These doubts are none of the casino's making. The others would let it switch the check off.
_INNOCENT = ("surplus", "shared", "free")
_MOST_BONUS_SHARE = 0.1
_GAINED = attrgetter("holder", "token", "amount")
_MOST_UNITS = 2**63 - 1


def check_payments(
    payments: Payments,
    game: Game,
    round_: Round,
    events: list[Bound],
    context: Context,
    sheet: Sheet,
) -> None:
    """After the game's own checks. Take its events, and the records that travel beside them."""
    records = [each.data for each in events if not each.kind]
    if (money := round_.money) and records:
        own = events[: -len(records)]
        checker = _Declared if game.pays else Netted
        checker(payments, game, round_, money, own, records, context, sheet).run()
        # A close is weighed even after an overcharge, which must not hide a short payment's harm.
        if sheet.failures:
            sheet.keep_first_failure(CHECK)
        _drop_unstorable(round_, money)
    shown = sheet.keeps_passes and money and game.reads_balances and round_.close_slot is not None
    if shown and money and all(check.name != CHECK for check in sheet.checks):
        sheet.skip(CHECK, _NOT_FETCHED if money.payout or money.refund else say("payment.nothing"))


def _drop_unstorable(round_: Round, money: Money) -> None:
    """Anyone's token can have amounts whose sums and negatives are too large to store."""
    for posting in round_.postings:
        if max(abs(posting.credit), posting.staked, posting.paid, posting.unpaid) > _MOST_UNITS:
            round_.postings = ()
            money.taken = money.received = None


class _Declared(Checker, gc=False):
    """For a game whose events each declare their money, so that batches can be taken apart."""

    def run(self) -> None:
        payments, money = self.payments, self.money
        close = opening = None
        for each in reversed(self.events):
            close = each if each.kind in self.game.pays else close
            opening = each if payments.stakes(each) else opening
        start, end = self._record_of(opening), self._record_of(close)
        due = payments.pays(close) if close else 0
        stake = (opening and payments.stakes(opening)) or 0
        funding = self._funding(start, stake) if start and not (start is end and due) else None
        wallet, token, taken = funding[:3] if funding else ("", SOL, 0)
        held = min(taken, stake)
        if funding and start and taken:
            self._check_stake(start, stake, funding)
            slot = start.declaration.event.slot
            self.round.postings = (Posting(slot, wallet, mint_of(token), held, taken),)
        if close is None:
            return
        if funding and wallet and start and end and end is not start and not due:
            self._check_loss(start, end, stake, funding)
        owed, paid = 0, due if end else 0
        win: Literal["paid", "unpaid"] | None = None
        # What the start did not take may be a free bet's stake, which a win does not send.
        least = due - (stake - held) if funding and not funding.doubt else due
        receipt = self._receipt(end, start, funding, stake, least) if end and due else None
        if end and receipt and self._proves(end, receipt, due):
            wallet, token, paid = wallet or receipt.holder, receipt.token, max(receipt.paid, 0)
            if receipt.paid >= least:
                win, money.received = "paid", paid if least == due else None
                self.round.surplus = paid > due
                self._compare(close.event, least, receipt)
            elif paid == stake or paid <= _MOST_BONUS_SHARE * due:
                # The stake, or a small bonus, may come at once although the win is credited.
                win, owed = "unpaid", due - paid
                presumed = payments.rule(close) is not None or paid not in (0, stake)
                self._leave_owed(close.event, due, receipt, presumed=presumed)
            else:
                owed, money.received = due - paid, paid
                self._compare(close.event, due, receipt)
        if token != SOL:
            money.token = money.token or token
        if start or end:
            # An amount that another check disputes may have been misread, and so is no debt.
            disputed = any(check.name != CHECK for check in self.sheet.failures)
            credit = owed * (not disputed) - (stake if funding else 0)
            if start and funding and not wallet:
                wallet = next(self._named_in(start.movements), "")
            closing = Posting(close.event.slot, wallet, mint_of(token), credit, 0, paid, win, owed)
            # Unless the operator's keys are stated, only the bank can tell them among the signers.
            stated = (payments.rule(close) or payments.default_rule).operators
            if end and self.round.obscured and self.round.sent_by_player and not stated:
                signers, signature = (*end.movements.signers,), close.event.signature
                closing = replace(closing, obscured_by=signers, obscured_in=signature)
            self.round.postings += (closing,)

    def _record_of(self, bound: Bound | None) -> Payment | None:
        for record in self.records if bound else ():
            if bound and record.declaration.event == bound.event:
                return record
        return None

    def _named_in(self, movements: Movements) -> Iterator[str]:
        """The parties that the round's events name as its player."""
        player, program = self.round.player, self.payments.program
        return (party for party in parties_of(movements) if is_players(party, player, program))

    def _funding(self, start: Payment, stake: int) -> Funding | None:
        movements, event = start.movements, start.declaration.event
        if _is_plain(movements):
            losers = [gain for gain in start.gains if gain.amount < 0]
            if len(losers) == 1 and losers[0].amount == -stake:
                holder, token = losers[0].holder, token_of(losers[0].token)
                return Funding(holder, token, stake, holder in movements.signers)
        claims = self.payments.claims(movements, event)
        claim = next((each for each in claims if each.event == event.payload), None)
        return funding_of(movements, claims, claim) if claim and movements.signers else None

    def _check_stake(self, start: Payment, stake: int, funding: Funding) -> None:
        self.round.obscured |= funding.takes_another
        if funding.doubt:
            # A fee is small. More than that, and the start hides what it takes.
            self.round.obscured |= (
                funding.taken > stake * (1 + MOST_FEE_SHARE) and funding.doubt != "meddled"
            )
            return
        self.money.taken = funding.taken
        if funding.taken > stake and not any(
            e.name == "terms_mismatch" for e in self.sheet.failures
        ):
            mint = mint_of(funding.token)
            amounts = Amount(stake, mint), Amount(funding.taken, mint)
            detail = say("payment.taken", wallet=Identifier(funding.wallet))
            self.sheet.require(CHECK, start.declaration.event, False, *amounts, detail)

    def _check_loss(self, start: Payment, end: Payment, stake: int, funding: Funding) -> None:
        """A close that pays nothing may take what the start left of the stake, and no more."""
        claims = self.payments.claims(end.movements, end.declaration.event)
        bank = max(start.gains, key=attrgetter("amount")).holder
        charged, banked = charge_of(end.movements, claims, self.round.player, funding, bank)
        # What went elsewhere than the stake did may be a fee that the player agreed to.
        for more, doubt in ((banked, funding.doubt), (charged, funding.doubt or "stake")):
            if more > 0 and not self.sheet.failures:
                total = funding._replace(taken=funding.taken + more, doubt=doubt)
                self._check_stake(end, stake, total)

    def _receipt(
        self, end: Payment, start: Payment | None, funding: Funding | None, stake: int, least: int
    ) -> Receipt | None:
        """What the player got. None, with the reason on the sheet, if we cannot tell who it is."""
        payments, movements, player = self.payments, end.movements, self.round.player
        due, rule = payments.pays(end.declaration), payments.rule(end.declaration)
        funder = funding.wallet if funding else ""
        if funding and funder:
            in_full = funder, mint_of(funding.token), due
            if _is_plain(movements) and in_full in map(_GAINED, end.gains):
                return Receipt(due, funding.token, funder)
            tokens = [funding.token]
        else:
            moved = (e.mint or SOL for e in movements.balances.changes if e.gain)
            tokens = rule.tokens if rule else sorted({SOL, *moved})
        terms = {"tokens": tokens} if rule else {"tokens": tokens, "net_of_stake": start is end}
        applied = (rule or payments.default_rule).model_copy(update=terms)
        # Whoever signs the close as well may be the operator, or may have named another account.
        bound_to = funder if funding and funding.signed and funder not in movements.signers else ""
        parties = parties_of(movements)
        named = self._named_in(movements)
        if rule and (rule.place is None or not bound_to):
            wallets = ["", funder] if funder else [""]
        else:
            wallets = [*dict.fromkeys(filter(None, (funder, *named)))]
        tried = (payments.trace(end, applied, stake or None, wallet) for wallet in wallets)
        best = max(
            filter(None, tried),
            key=lambda e: (e.paid >= least, e.doubt is not None, e.paid),
            default=None,
        )
        if best and start is None and stake and not best.doubt and best.paid == due - stake > 0:
            return replace(best, doubt="free")
        if best and (best.paid >= least or (rule and not bound_to)):
            return best
        # Somebody else may be the player, if the start names them too.
        earlier = parties_of(start.movements) if start else parties
        for party in (each for each in parties if each in earlier and each not in wallets):
            other = payments.trace(end, applied, stake or None, party)
            if other and other.paid >= least and not other.doubt:
                return replace(other, doubt="unplaced") if bound_to else other
        if best is None or not (bound_to or best.paid > 0 or player in parties):
            self.sheet.skip(CHECK, NO_PAYEE)
            return None
        return best

    def _proves(self, end: Payment, receipt: Receipt, due: int) -> bool:
        """Otherwise put on the sheet why it does not."""
        round_, sheet, signers = self.round, self.sheet, {*end.movements.signers}
        if receipt.doubt:
            round_.obscured |= receipt.doubt not in _INNOCENT
            # Only the player can stake, even through a wallet that is a program and cannot sign.
            staked = self.payments.stakes(end.declaration) != 0
            own = staked or signers & {receipt.holder, round_.player}
            rule = self.payments.rule(end.declaration) or self.payments.default_rule
            round_.sent_by_player = bool(own) and signers.isdisjoint(rule.operators)
            reason = say(f"payment.{receipt.doubt}", token=Identifier(receipt.token))
            (sheet.lack if receipt.doubt == "other_token" else sheet.skip)(CHECK, reason)
            return False
        # A close that came twice is one fault, and so is a wrong figure where the right was paid.
        twice = any(check.name == "double_close" for check in sheet.failures)
        amended = any(
            check.name in ("payout_mismatch", "refund_mismatch") and check.expected == receipt.paid
            for check in sheet.failures
        )
        if receipt.paid != due and (twice or amended):
            self.money.received = None if twice else receipt.paid
            sheet.skip(CHECK, say("payment.disputed"))
            return False
        return True


def _is_plain(movements: Movements) -> bool:
    """One call with one event, so that every change is that event's."""
    steps = movements.steps
    return len(steps) == 1 and len(steps[0].events) == 1 and not steps[0].cut
