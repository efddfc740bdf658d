"""Check a round by the player's gain over all of it, against its win less its stake.

We may have misread those, so a shortfall proves nothing until other wins have matched them.
"""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from fairwatch.chain.balances import Change, Movements
from fairwatch.chain.events import FIRST_INPUT, Event
from fairwatch.chain.inputs import call_of, read_input
from fairwatch.chain.keys import address_of, from_base58, is_on_curve
from fairwatch.ledger.checker import CHECK, MOST_FEE_SHARE, NO_PAYEE, Checker
from fairwatch.ledger.entries import Gain, gains_in
from fairwatch.ledger.rules import Receipt, mint_of, token_of
from fairwatch.ledger.tracing import is_players, parties_of
from fairwatch.model.game import Bound
from fairwatch.model.rounds import WRAPPED_SOL, Posting, Seat
from fairwatch.model.values import Amount, Identifier, Joined, Value, say

# In lamports. An oracle's fee or a tip does not grow with the stake.
_MOST_FLAT_FEE = 5_000_000


class _Net(NamedTuple):
    """What some of a round's transactions gave the player."""

    wallet: str
    paid: int
    in_full: bool
    fee: int
    """What the casino's calls took beside the stake, for others than the bank."""
    surcharge: int
    """What they took beside it for the bank."""


class Netted(Checker, gc=False):
    """For a game whose events do not each declare their money."""

    def run(self) -> None:
        round_, money, slot = self.round, self.money, self.round.close_slot
        if slot is None:
            return
        stake, due = money.stake, money.payout if money.refund is None else money.refund
        claims = [each for each in self.events if each.kind in self.game.claims]
        later = [each for each in claims if each.event.slot > slot]
        events = [each for each in self.events if each.event.slot <= slot]
        # A player may claim late or in parts. Only what a claim itself declares is due with it.
        credited = bool(claims) and self._declares_win_unclaimed()
        closed = self._net(events if credited else events + later, due)
        if closed is None or stake is None or due is None:
            sent = max([0, *(e.amount for e in _gains(self._records(events), self._token))])
            # Where the win is not known, a later claim of up to twice the stake is taken for it.
            left = 2 * sent if due is None else max(0, due - sent)
            round_.postings = (Posting(slot, "", self._token, left, stake or 0, due or 0),)
            self._skip(NO_PAYEE)
            return
        net = closed
        if credited and later and not closed.in_full:
            net = self._net(events + later, due) or closed
        close = (claims or self.events)[-1].event
        staked = stake + closed.surcharge
        posting = Posting(slot, closed.wallet, self._token, 0, staked, max(closed.paid, 0))
        if net.in_full:
            self._pass(close, net, stake, due)
        elif payee := self._payee(net.wallet, due):
            # The casino's site may have chosen it, so the round is never verified.
            self.sheet.lack(CHECK, say("payment.named", to=Identifier(payee)))
            round_.postings = self._by_claim(replace(posting, paid=due), later)
            return
        else:
            self._leave_unpaid(close, net, due, credited=credited)
        if not closed.in_full:
            owed = due - posting.paid
            posting = replace(posting, credit=owed, win="unpaid" if due else None, unpaid=owed)
        elif 0 < due >= closed.paid and not (credited and claims != later):
            posting = replace(posting, win="paid")
        round_.postings = self._by_claim(posting, () if credited else later)

    @property
    def _token(self) -> str:
        named = self.sheet.token and address_of(self.sheet.token)
        return self.money.token or named or self.game.main_token or WRAPPED_SOL

    @property
    def _winner(self) -> Seat | None:
        return next((each for each in self.round.seats if each.won), None)

    @property
    def _risked(self) -> int | None:
        return winner.stake if (winner := self._winner) else self.money.stake

    @property
    def _flat_fee(self) -> int:
        return _MOST_FLAT_FEE if self._token == WRAPPED_SOL else 0

    def _records(self, events: Iterable[Bound]) -> list[Movements]:
        """One for each of their transactions that we hold."""
        held = {each.declaration.event.signature: each.movements for each in self.records}
        return [held[e] for e in dict.fromkeys(e.event.signature for e in events) if e in held]

    def _closing(self) -> list[Movements]:
        return self._records(e for e in self.events if e.event.slot >= (self.round.close_slot or 0))

    def _declares_win_unclaimed(self) -> bool:
        unclaimed = [each for each in self.events if each.kind not in self.game.claims]
        name = "payout" if self.money.refund is None else "refund"
        declared = self.game.fact(name, unclaimed, self.context)
        return isinstance(declared, int) and declared > 0

    def _net(self, events: list[Bound], due: int | None) -> _Net | None:
        token, winner, risked = self._token, self._winner, self._risked
        records, program = self._records(events), self.payments.program
        gains = _gains(records, token)
        escrow = self.game.escrow([*self.events], program)
        signers = {key for each in records for key in each.signers}
        wallet, extras = escrow or (self._player(gains, signers, winner), 0)
        own = [gain.amount for gain in gains if gain.holder == wallet]
        if risked is None or due is None or not own:
            return None
        short = sum(own) + risked + extras < due
        spent = self._spent(events, wallet, escrowed=bool(escrow), short=short)
        if spent is None:
            return None
        rents = [_rents(each, program, wallet) for each in records if token == WRAPPED_SOL]
        rent = sum(sum(each.values()) for each in rents)
        fees = self._fees(records, wallet, risked) if records[1:] and not escrow else ()
        net = sum(own) + risked + spent
        readings = [(net + e + sum(fee), fee) for fee in ((0, 0), *fees) for e in (0, rent)]
        # A pot's entry may cost a fee, of which its winner has no more complaint than the losers.
        readings += [(max(own), (0, 0))] * bool(winner)
        paid, fee = min(readings, key=lambda e: (e[0] + extras < due, abs(e[0] - due), e[1]))
        return _Net(wallet, paid, paid + extras >= due, *fee)

    def _player(self, gains: list[Gain], signers: set[str], winner: Seat | None) -> str:
        """Of the signers whose balance the round moved. The house may be one of them."""
        round_, program = self.round, self.payments.program
        moved = sorted({gain.holder for gain in gains if gain.amount} & signers)
        named = winner.wallet if winner else round_.player or round_.claimant
        if round_.seats[1:] or named in signers:
            return named if named in moved and (winner or not round_.seats[1:]) else ""
        own = [e for e in moved if is_players(e, named, program)] if named and moved[1:] else moved
        return own[0] if len(own) == 1 else ""

    def _spent(
        self, events: list[Bound], wallet: str, *, escrowed: bool, short: bool
    ) -> int | None:
        """Outside the casino's calls. None if we lack a transaction, or one can mislead."""
        program, spent = self.payments.program, 0
        for signature in {each.event.signature for each in events}:
            own = [each for each in events if each.event.signature == signature]
            if not (records := self._records(own)):
                if escrowed:
                    continue
                return None
            steps = [step for step in records[0].steps if step.accounts or step.moves]
            ours = [step for step in steps if step.program == program] or steps
            calls = 1 if escrowed else len({call_of(each.event) for each in own})
            batched = not 0 < len(ours) <= calls or sum(len(e.events) for e in ours) > len(own)
            # Nothing takes lamports from a wallet that did not sign, so padding hides no harm.
            owners = (change.owner for change in records[0].balances.changes)
            if wallet in (*records[0].signers, *owners):
                outside = _spent_outside(records[0], program, wallet, self.game.oracles)
                if batched or outside is None or (escrowed and steps[1:]):
                    return None
                spent += outside if self._token == WRAPPED_SOL else 0
            elif batched and not short and wallet in parties_of(records[0]):
                return None
        sheet = self.sheet
        whole = sheet.missing is None or sheet.money_is_whole or escrowed
        return spent if whole and not sheet.failures and spent <= _MOST_FLAT_FEE else None

    def _fees(self, records: list[Movements], wallet: str, stake: int) -> list[tuple[int, int]]:
        """What the bets may have taken beside the stake: for others, and for the bank."""
        program, token = self.payments.program, self._token
        got, lost, opened = Counter[str](), 0, 0
        for each in records:
            gains = _gains([each], token)
            if (own := sum(gain.amount for gain in gains if gain.holder == wallet)) >= 0:
                continue
            rents = _rents(each, program, wallet) if token == WRAPPED_SOL else {}
            passed = {*rents, *_only_beside(each, program)}
            lost, opened = lost - own, max([opened, *rents.values()])
            got.update(
                {e.holder: e.amount for e in gains if e.amount > 0 and e.holder not in passed}
            )
        # What went beyond the stake to the one that took the stake is no fee.
        most = max(got.values(), default=0)
        beyond = max(0, lost - stake)
        surcharge = min(most - stake, beyond) if most > max(stake, self._flat_fee) else 0
        fees = [(got.total() - stake - surcharge, surcharge)]
        # The stake may lie in an account that was opened for it.
        fees += [(got.total(), 0)] * (opened >= stake)
        return [(max(0, min(fee, beyond - banked)), banked) for fee, banked in fees]

    def _pass(self, close: Event, net: _Net, stake: int, due: int) -> None:
        exact = net.paid == due
        self.money.received = due if exact else None
        if exact and not self._winner and net.fee <= self._flat_fee:
            self.money.taken = stake + net.surcharge
        # A description may omit a fee or a side bet, so this is no proof. Nor is it green.
        if net.fee + net.surcharge > max(self._flat_fee, MOST_FEE_SHARE * stake):
            self.round.obscured = self.round.sent_by_player = True
        self._compare(close, min(due, net.paid), self._receipt(net))

    def _receipt(self, net: _Net) -> Receipt:
        return Receipt(net.paid, token_of(self._token), net.wallet)

    def _named(self, wallet: str, due: int) -> list[str]:
        """Those who got the win, and whom the wallet named in a transaction that it signed."""
        signed = [each for each in self.records if wallet in each.movements.signers]
        accounts = {key for each in signed for e in each.movements.steps for key in e.accounts}
        events = (each.declaration.event for each in signed)
        data = [_arguments(each) for each in events]
        closing, got = self._closing(), Counter[str]()
        for each in closing:
            got.update(_received(each, self._token))
        owned = [(e.owner, e.account) for each in closing for e in each.balances.changes]
        return sorted(
            holder
            for holder, amount in got.items()
            if holder != wallet and amount >= due - due // 10 > 0
            for key in (holder, *(account for owner, account in owned if owner == holder))
            if key in accounts or any(from_base58(key) in each for each in data)
        )

    def _stated_payee(self, events: Iterable[Bound]) -> str:
        payee = self.game.fact("payee", [*events], self.context)
        return address_of(bytes(payee)) if isinstance(payee, bytes) and len(payee) == 32 else ""

    def _payee(self, wallet: str, due: int) -> str:
        """Who got the win, if the game says that the player chose them."""
        if not (payee := self._stated_payee(self.events)):
            return ""
        owners = {e.account: e.owner for each in self._closing() for e in each.balances.changes}
        holder = owners.get(payee) or payee
        return holder if holder in self._named(wallet, due) or self._is_sent_back(wallet) else ""

    def _is_sent_back(self, wallet: str) -> bool:
        """Whether the player chose the bank, whose payment to itself no balance shows."""
        signed = [e for e in self.events if any(wallet in r.signers for r in self._records([e]))]
        parts = (
            e
            for gain in _gains(self._records(signed), self._token)
            for e in (gain, *gain.by_account())
        )
        return self._stated_payee(signed) in {each.holder for each in parts if each.amount > 0}

    def _taker(self, wallet: str, due: int) -> str:
        """Another wallet that got the win. A derived account may hold it in trust."""
        takers = (
            gain.holder
            for each in self._closing()
            for gain in _gains([each], self._token)
            if gain.holder != wallet and gain.amount >= due - due // 10
            if gain.holder in each.signers or is_on_curve(gain.holder)
        )
        return min(takers, default="")

    def _leave_unpaid(self, close: Event, net: _Net, due: int, *, credited: bool) -> None:
        """Until other wins have reached their players, one that goes elsewhere is only a doubt."""
        known, receipt = self.context.pays_at_close, self._receipt(net)
        missed = due > (self._risked or 0) and net.paid <= due // 10
        taker = self._taker(net.wallet, due) if missed else ""
        named = () if self._stated_payee(self.events) else self._named(net.wallet, due)
        chosen = next((each for each in named if each not in self.payments.stated), "")
        detail = say(
            "payment.diverted", to=Identifier(chosen or taker), wallet=Identifier(net.wallet)
        )
        if known is False or (credited and not taker):
            self._skip(say("payment.credited"))
        elif chosen and (known or taker):
            self._doubt(close, due, receipt, Joined((detail, say("payment.maybe_chosen"))))
        elif not taker:
            self._leave_owed(close, due, receipt, presumed=False)
        elif known:
            self.money.received = max(receipt.paid, 0)
            self._compare(close, due, receipt, detail)
        else:
            self._doubt(close, due, receipt, Joined((detail, say("payment.unconfirmed"))))

    def _doubt(self, close: Event, due: int, receipt: Receipt, why: Value) -> None:
        mint = mint_of(receipt.token)
        amounts = Amount(due, mint), Amount(receipt.paid, mint)
        self.sheet.require("rule_unconfirmed", close, False, *amounts, why)

    def _by_claim(self, whole: Posting, claims: Sequence[Bound]) -> tuple[Posting, ...]:
        """The bank pays in each claim's own slot."""
        left, parts = whole.paid, []
        for slot in sorted({each.event.slot for each in claims}):
            gains = _gains(self._records(e for e in claims if e.event.slot == slot), whole.token)
            paid = min(left, -sum(each.amount for each in gains if each.amount < 0))
            parts.append(Posting(slot, whole.wallet, whole.token, paid=paid))
            left -= paid
        if not parts:
            return (whole,)
        last = replace(whole, slot=parts[-1].slot, staked=0, paid=parts[-1].paid)
        first = Posting(whole.slot, whole.wallet, whole.token, 0, whole.staked, left)
        return first, *parts[:-1], last


def _gains(records: Iterable[Movements], token: str) -> list[Gain]:
    return [gain for each in records for gain in gains_in(each) if gain.token == token]


def _arguments(event: Event) -> bytes:
    """Or else what the program says of the call."""
    if event.position < FIRST_INPUT:
        return event.payload
    given = read_input(event.payload)
    return given.data or given.event or b""


def _received(movements: Movements, token: str) -> Counter[str]:
    """By holder, with what they passed on in the same transaction."""
    got = Counter({gain.holder: gain.amount for gain in _gains([movements], token)})
    changes = {each.account: each for each in movements.balances.changes}
    for move in (move for step in movements.steps for move in step.moves):
        source = changes.get(move.source, Change(move.source, 0, 0))
        if move.source and (source.mint if move.tokens else WRAPPED_SOL) == token:
            got[source.owner or move.source] += move.amount
    return got


def _touched(movements: Movements, program: str) -> tuple[set[str], set[str]]:
    """The accounts of the casino's calls, and those of all other instructions."""
    ours, theirs = set[str](), set[str]()
    for step in movements.steps:
        moved = (each for move in step.moves for each in (move.source, move.to))
        (ours if step.program == program else theirs).update(step.accounts, moved)
    return (ours, theirs) if ours else (theirs, ours)


def _only_beside(movements: Movements, program: str) -> set[str]:
    ours, theirs = _touched(movements, program)
    return theirs - ours


def _rents(movements: Movements, program: str, wallet: str) -> dict[str, int]:
    """The gains of accounts that were opened or closed, whose rent may be the player's."""

    def passes(change: Change) -> bool:
        if change.before:
            return not change.after
        # No program can open a wallet that did not sign. It was paid for the first time.
        return change.account in movements.signers or not is_on_curve(change.account)

    others = {wallet, *_only_beside(movements, program)}
    changes = (e for e in movements.balances.changes if not e.mint and e.account not in others)
    return {each.account: each.gain for each in changes if passes(each)}


def _spent_outside(
    movements: Movements, program: str, wallet: str, oracles: Container[str]
) -> int | None:
    """The lamports that other instructions took from the wallet. None if we cannot tell."""
    ours, theirs = _touched(movements, program)
    if not theirs:
        return 0
    changes = movements.balances.changes
    own = {wallet, *(each.account for each in changes if each.owner == wallet)}
    shared, spent = (ours & theirs) - {wallet}, 0
    if any(each.gain for each in changes if each.account in shared):
        return None
    for step in (each for each in movements.steps if each.program != program):
        # A program that is given an account can debit it unseen, if it has come to own it.
        if step.program not in oracles and not own.isdisjoint(step.accounts):
            return None
        for move in step.moves:
            # What is sent back to the vault can leave its balance as it was.
            if {move.source, move.to} & (shared | (own - {wallet})):
                return None
            spent += move.amount * (move.source == wallet)
    return spent
