"""What the bank holds against what it owes, kept in chain order.

Each of its movements is a round's, a player's own deposit or withdrawal, the operator's, or
unexplained. Whatever we did not see is counted in the casino's favour, and said to be unseen.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter

from fairwatch.ledger.bank_state import (
    CONFIRMING_WINS,
    LAST_SLOT,
    Account,
    BankState,
    Flow,
    FlowKind,
    Posted,
    UnpaidWin,
)
from fairwatch.ledger.entries import Entry, Gain, Holding
from fairwatch.ledger.reserves import Reserve, warn
from fairwatch.ledger.rules import LedgerSettings
from fairwatch.ledger.unread import Unread, warn_of_unread, weigh
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import ASSUMED_TIMEOUT_SLOTS, Posting

# Wins are taken for credit once this share of the unpaid ones' money has been claimed.
_CLAIMED_SHARE = 0.1
# No bank lets one bet win more than this share of it.
_LARGEST_WIN_SHARE = 0.05
_MOST_UNPAID_ROUNDS, _MOST_WAITING, _MOST_BETS = 2000, 256, 10_000
_SLOT = attrgetter("slot")
_PERHAPS_CLAIMS = ("withdrawal", "unexplained", "unseen_out")


class Bank:
    """Takes entries and postings, and leaves what came of them in its attributes."""

    def __init__(
        self,
        settings: LedgerSettings,
        state: BankState | None = None,
        load: Callable[[Collection[Holding]], Mapping[Holding, Account]] = lambda _: {},
    ) -> None:
        self.state = state or BankState()
        self.accounts: defaultdict[Holding, Account] = defaultdict(Account)
        self.flows: list[Flow] = []
        self.findings: dict[str, Finding | None] = {}
        """By id. None is one that does not hold after all."""
        self.unread: dict[str, Unread] = {}
        """By signature."""
        self.obscured: list[Posting] = []
        """The payments that we could not check, and that the operator signed."""
        self.to_recheck: set[tuple[str, str]] = set()
        self._settings, self._load = settings, load

    def take(self, entries: Sequence[Entry], postings: Sequence[Posted]) -> None:
        """Each in chain order, and with all of each slot. They wait a while for a bank to show."""
        state = self.state
        self.learn(entries, postings)
        state.waiting += filter(_is_bookable, entries)
        state.waiting_postings += self._since_first(postings)
        known = self._settings.bank or state.parties.bank
        if known or len(state.waiting) + len(state.waiting_postings) >= _MOST_WAITING:
            self.book(state.waiting, state.waiting_postings)
            state.waiting, state.waiting_postings = [], []

    def learn(self, entries: Sequence[Entry], postings: Sequence[Posted]) -> None:
        """The first half of `take`. A whole history is best learnt from before any is booked."""
        state, parties = self.state, self.state.parties
        if state.stated is None:
            state.stated = self._settings.model_dump()
        if state.first_slot is None and entries:
            state.first_slot = entries[0].slot
        postings = self._since_first(postings)
        parties.played_in.update(e.posting.token for e in postings if e.posting.staked)
        for posted in postings:
            self._note_win(posted)
        playing = {(each.slot, each.posting.wallet) for each in postings}
        for entry in entries:
            if not entry.unfetched:
                parties.learn(entry, playing)

    def weigh_debts(self, booked_slot: int = LAST_SLOT) -> None:
        """After `take`: note the unpaid wins that now look otherwise. By default no more comes."""
        state = self.state
        state.habits.waited_until = booked_slot - ASSUMED_TIMEOUT_SLOTS
        for win in state.unpaid:
            if (known := state.habits.pays_at_close(win.game, win.slot)) != win.pays_at_close:
                win.pays_at_close = known
                self.to_recheck.add((win.game, win.round))
        del state.unpaid[:-_MOST_UNPAID_ROUNDS]

    def book(self, entries: Sequence[Entry], postings: Sequence[Posted]) -> None:
        entries, postings = [*filter(_is_bookable, entries)], self._since_first(postings)
        wanted = {(e.holder, e.token) for entry in entries for e in entry.gains if e.amount}
        wanted |= {(each.posting.wallet, each.posting.token) for each in postings}
        self.accounts.update(self._load(wanted - self.accounts.keys()))
        entered = {slot: [*own] for slot, own in groupby(sorted(entries, key=_SLOT), _SLOT)}
        posted = {slot: [*own] for slot, own in groupby(sorted(postings, key=_SLOT), _SLOT)}
        for slot in sorted(entered.keys() | posted.keys()):
            book = self._book_late if slot <= self.state.booked_slot else self._book_slot
            book(slot, entered.get(slot, ()), posted.get(slot, ()))

    def _since_first(self, postings: Sequence[Posted]) -> list[Posted]:
        """A round that was stored before the ledger began has postings and no entries."""
        first = self.state.first_slot
        return [] if first is None else [each for each in postings if each.slot >= first]

    def _book_late(self, slot: int, entries: Sequence[Entry], postings: Sequence[Posted]) -> None:
        """Later balances have shown what these moved, and what came of it cannot be told now.

        So they can excuse a payment, and never make a debt that the bank must answer for.
        """
        for entry in (each for each in entries if not each.game):
            for token, own in self._banks_gains(entry).items():
                self._reserve(token).anyones += max(0, sum(gain.amount for gain in own))
        for posted in postings:
            posting, reserve = posted.posting, self._reserve(posted.posting.token)
            owed = reserve.owes
            self._post(posted)
            reserve.doubted += max(0, reserve.owes - owed)
            if posting.win == "unpaid" and posted.sign > 0:
                reserve.excess = max(0, reserve.excess - posting.unpaid)
                left = sum(reserve.flows.get(kind, 0) for kind in _PERHAPS_CLAIMS)
                self._note_claimed(reserve, slot, min(posting.unpaid, left - reserve.claimed))

    def _book_slot(self, slot: int, entries: Sequence[Entry], postings: Sequence[Posted]) -> None:
        moves: defaultdict[str, list[tuple[Entry, list[Gain]]]] = defaultdict(list)
        state = self.state
        state.booked_slot = slot
        for entry in entries:
            state.has_pots |= entry.betting is not None
            state.betting = state.betting if entry.betting is None else entry.betting
            for token, own in self._banks_gains(entry).items():
                moves[token].append((entry, own))
        tokens = sorted({*moves, *(each.posting.token for each in postings)})
        posted = {token: [e for e in postings if e.posting.token == token] for token in tokens}
        booked = len(self.flows)
        for unfetched in filter(None, (entry.unfetched for entry in entries)):
            for token in {*state.reserves, *tokens}:
                self._reserve(token).note_unfetched(unfetched)
        for token in tokens:
            self._book_token(slot, token, moves[token], posted[token])
        for close in (entry for entry in entries if entry.multiplier is not None):
            self._settle_pot(close)
        for entry in (entry for entry in entries if entry.unread):
            self._weigh_unread(entry, self.flows[booked:])
        for token in filter(self.state.is_principal, self.state.reserves):
            self.findings.update(warn_of_unread(token, self._reserve(token), slot))
        for token in filter(self.state.is_principal, tokens):
            opened = [e.sign * e.posting.credit for e in posted[token] if e.posting.staked]
            self.findings.update(warn(token, self._reserve(token), slot, max([0, *opened])))

    def _weigh_unread(self, entry: Entry, flows: list[Flow]) -> None:
        parties, settings = self.state.parties, self._settings
        if not (settings.operators or parties.operators or settings.bank or parties.bank):
            return
        unexplained = Counter[str]()
        for flow in flows:
            if (flow.signature, flow.kind) == (entry.signature, "unexplained"):
                unexplained[flow.token] += flow.amount
        reserves = {
            t: each for t, each in self.state.reserves.items() if self.state.is_principal(t)
        }
        is_operator = partial(parties.is_operator, settings=settings)
        gains = self._banks_gains(entry)
        self.unread[entry.signature] = weigh(entry, gains, unexplained, is_operator, reserves)

    def _book_token(
        self, slot: int, token: str, moves: list[tuple[Entry, list[Gain]]], postings: list[Posted]
    ) -> None:
        """The order within a slot may be unknown, so money that came in is booked first."""
        if moves:
            self._see(moves[0][0], token, [gain for _, own in moves for gain in own])
        net = [(entry, sum(gain.amount for gain in own)) for entry, own in moves]
        for entry, amount in net:
            if amount > 0 and (not entry.game or self._carries_bet(entry, token)):
                self._take_inflow(entry, token, amount)
        for posted in postings:
            self._post(posted)
        paid = max(0, sum(each.sign * each.posting.paid for each in postings))
        winners = {e.posting.wallet for e in postings if e.posting.paid and not e.posting.unpaid}
        for entry, amount in net:
            if amount < 0:
                explained = min(-amount, paid) if entry.game else 0
                paid -= explained
                left = -amount - explained
                self._take_outflow(entry, token, left, winners)
                if entry.game and left:
                    self._note_diverted([each.posting for each in postings], left)

    def _note_diverted(self, postings: list[Posting], left: int) -> None:
        """A win that went to someone else was not credited, whatever later ones are."""
        for posting in (each for each in postings if each.wallet and 0 < each.unpaid <= left):
            account = self.accounts[posting.wallet, posting.token]
            account.unpaid = max(0, account.unpaid - posting.unpaid)
            account.first_unpaid = min(account.first_unpaid, account.unpaid)
            self.state.paid_slot = posting.slot + 1

    def _see(self, entry: Entry, token: str, gains: list[Gain]) -> None:
        reserve, state = self._reserve(token), self.state
        undeclared = reserve.unfetched.undeclared
        unseen = reserve.see(entry.slot, gains)
        for holder, gained in unseen:
            kind: FlowKind = "unseen_in" if gained > 0 else "unseen_out"
            self._record(entry, token, kind, holder, abs(gained))
        left = reserve.allow_for(
            sum(gained for _, gained in unseen), sole_token=len(state.reserves) == 1
        )
        if undeclared or (left is not None and state.has_pots):
            reserve.blind_until = entry.slot + ASSUMED_TIMEOUT_SLOTS
        self._note_claimed(
            reserve, reserve.unpaid_since, min(left or 0, reserve.unpaid - reserve.claimed)
        )

    def _banks_gains(self, entry: Entry) -> dict[str, list[Gain]]:
        found: dict[str, list[Gain]] = {}
        for gain in entry.gains:
            if self.state.parties.is_bank(gain, self._settings):
                found.setdefault(gain.token, []).append(gain)
        return found

    def _post(self, posted: Posted) -> None:
        posting, sign = posted.posting, posted.sign
        reserve = self._reserve(posting.token)
        reserve.note_round(sign * posting.staked, sign * posting.paid)
        if any(self.state.parties.is_operator(e, self._settings) for e in posting.obscured_by):
            reserve.note_hidden(sign * posting.paid, posting.slot, posting.obscured_in)
            self.obscured += [posting] * (sign > 0)
        if not posting.wallet:
            reserve.anyones = max(0, reserve.anyones + sign * posting.credit)
            return
        account = self.accounts[posting.wallet, posting.token]
        if not account.played:
            account.played = True
            reserve.owes += account.credit
        self._credit(account, reserve, sign * posting.credit)
        if posting.win == "paid":
            self.state.paid_slot = max(self.state.paid_slot, posting.slot)
        if posting.win == "unpaid":
            reserve.unpaid_wins += sign
            reserve.unpaid += sign * posting.unpaid
            reserve.unpaid_since = reserve.unpaid_since or posting.slot
            if not account.unpaid:
                # If it is claimed, then so may be all wins since the last that was paid.
                since = max(self.state.paid_slot, posting.slot - ASSUMED_TIMEOUT_SLOTS)
                account.unpaid_slot, account.first_unpaid = min(since, posting.slot), posting.unpaid
            account.unpaid = max(0, account.unpaid + sign * posting.unpaid)

    def _note_win(self, posted: Posted) -> None:
        state = self.state
        if posted.sign < 0:
            return
        if posted.posting.win == "unpaid":
            self.to_recheck.add((posted.game, posted.round))
            state.unpaid.append(UnpaidWin(posted.game, posted.round, posted.slot))
        elif posted.posting.win == "paid":
            slots = state.habits.paid_slots.setdefault(posted.game, [])
            if len(slots) < CONFIRMING_WINS:
                slots.append(posted.slot)
            last_paid = state.habits.last_paid
            last_paid[posted.game] = max(posted.slot, last_paid.get(posted.game, 0))

    def _carries_bet(self, entry: Entry, token: str) -> bool:
        """A pot's events declare no stakes, so no posting has what a signer pays beside one."""
        payers = (gain.holder for gain in self._others(entry, token) if gain.amount < 0)
        return entry.betting is not None and any(
            each in entry.signers and not self.state.parties.is_operator(each, self._settings)
            for each in payers
        )

    def _take_inflow(self, entry: Entry, token: str, amount: int) -> None:
        payer = min(self._others(entry, token), key=attrgetter("amount"), default=None)
        holder, reserve = payer.holder if payer else "", self._reserve(token)
        is_bet = entry.game or (self.state.betting and not entry.harmless)
        if payer is None or self.state.parties.is_operator(holder, self._settings):
            self._record(entry, token, "top_up", holder, amount)
        elif is_bet and len(reserve.bets) < _MOST_BETS:
            reserve.bets.setdefault(holder, [0, 0])[0] += amount
            reserve.note_round(amount, 0)
        else:
            if holder in entry.signers or (holder, token) in self.accounts:
                self._credit(self.accounts[holder, token], reserve, amount)
            else:
                reserve.anyones += amount
            if entry.slot <= reserve.blind_until:
                # It may be a bet, in a pot whose opening we did not read.
                reserve.doubted = min(reserve.doubted + amount, reserve.owes)
            self._record(entry, token, "deposit", holder, amount)

    def _take_outflow(self, entry: Entry, token: str, left: int, winners: set[str]) -> None:
        """Those who gained most are taken to have got it."""
        if not left:
            return
        payees = sorted(self._others(entry, token), key=attrgetter("amount"), reverse=True)
        for payee in payees:
            if left > 0 and payee.amount > 0:
                amount = min(left, payee.amount)
                if entry.game and payee.holder in winners:
                    # More than is due, with the win itself, is the round's: a jackpot, say.
                    self._reserve(token).note_round(0, amount)
                else:
                    self._pay_out(entry, payee.holder, token, amount)
                left -= payee.amount
        if left > 0:
            self._pay_out(entry, "", token, left)

    def _pay_out(self, entry: Entry, holder: str, token: str, amount: int) -> None:
        reserve = self._reserve(token)
        if self.state.parties.is_operator(holder, self._settings):
            self._record(entry, token, "operator_withdrawal", holder, amount)
            return
        account = self.accounts.get((holder, token)) or Account()
        # A cash-out from a pot must not pass for a claim, unless it is just what is owed.
        if amount not in (account.credit, account.first_unpaid, account.unpaid):
            if bet := reserve.bets.get(holder):
                bet[1] += amount
                return
            won = min(amount, account.may_take)
            account.may_take, amount = account.may_take - won, amount - won
            self._cash_out(account, reserve, won)
        self._withdraw(entry, holder, token, amount)

    def _withdraw(self, entry: Entry, holder: str, token: str, amount: int) -> None:
        account, reserve = self.accounts.get((holder, token)) or Account(), self._reserve(token)
        own = min(amount, account.credit)
        self._credit(account, reserve, -own)
        # A bonus can be smaller than the win that is owed, and a claim cannot.
        if 0 < account.first_unpaid <= own:
            self._note_claim(account, reserve, own)
        if entry.harmless and entry.multiplier is None:
            self._record(entry, token, "withdrawal", holder, own if entry.game else amount)
            return
        anyones = min(amount - own, reserve.anyones)
        reserve.anyones -= anyones
        if entry.slot <= reserve.blind_until and amount <= _LARGEST_WIN_SHARE * reserve.holds:
            anyones = amount - own
        self._record(entry, token, "withdrawal", holder, own + anyones)
        self._record(entry, token, "unexplained", holder, amount - own - anyones)

    def _note_claim(self, account: Account, reserve: Reserve, amount: int) -> None:
        account.unpaid = max(0, account.unpaid - amount)
        account.first_unpaid = min(account.first_unpaid, account.unpaid)
        self._note_claimed(reserve, account.unpaid_slot, amount)

    def _note_claimed(self, reserve: Reserve, slot: int, amount: int) -> None:
        """`slot` is of the win."""
        if amount <= 0:
            return
        habits = self.state.habits
        reserve.claimed += amount
        reserve.claimed_since = min(reserve.claimed_since or slot, slot)
        earlier = habits.credited_since is None or reserve.claimed_since < habits.credited_since
        if earlier and reserve.claimed >= _CLAIMED_SHARE * reserve.unpaid:
            habits.credited_since = reserve.claimed_since

    def _settle_pot(self, close: Entry) -> None:
        """Nothing shows when a player cashed out, so only the result bounds what they may get."""
        for token, reserve in self.state.reserves.items():
            self.accounts.update(
                self._load({(e, token) for e in reserve.bets} - self.accounts.keys())
            )
            for wallet, (stake, paid) in reserve.bets.items():
                account = self.accounts[wallet, token]
                most = account.may_take + int(stake * max(close.multiplier or 1, 1)) + 1
                account.may_take = max(most - paid, 0)
                self._cash_out(account, reserve, min(paid, most))
                self._withdraw(close, wallet, token, max(paid - most, 0))
            reserve.bets = {}

    def _cash_out(self, account: Account, reserve: Reserve, amount: int) -> None:
        """It may have been a withdrawal or a claim instead, so that much is no certain debt."""
        reserve.note_round(0, amount)
        reserve.doubted = min(reserve.doubted + min(amount, account.unpaid), reserve.owes)
        uncertain = max(0, min(amount, account.credit - account.unpaid))
        self._credit(account, reserve, -uncertain)
        account.may_take += uncertain

    def _others(self, entry: Entry, token: str) -> list[Gain]:
        parties, settings = self.state.parties, self._settings
        own = (gain for gain in entry.gains if gain.token == token and gain.amount)
        return [gain for gain in own if not parties.is_bank(gain, settings)]

    def _credit(self, account: Account, reserve: Reserve, change: int) -> None:
        change = max(change, -account.credit)
        account.credit += change
        reserve.owes += change * account.played
        reserve.doubted = min(reserve.doubted, reserve.owes)

    def _record(self, entry: Entry, token: str, kind: FlowKind, holder: str, amount: int) -> None:
        if amount > 0:
            self.flows.append(
                Flow(entry.slot, entry.signature, entry.time, token, kind, holder, amount)
            )
            self._reserve(token).note_flow(kind, amount, entry.signature, entry.slot)

    def _reserve(self, token: str) -> Reserve:
        return self.state.reserves.get(token) or self.state.reserves.setdefault(token, Reserve())


def _is_bookable(entry: Entry) -> bool:
    return bool(entry.gains or entry.unread or entry.unfetched or entry.betting is not None)
