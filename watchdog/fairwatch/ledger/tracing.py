"""Find whom a declared stake or payment was for, and how much of it really moved."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from fairwatch.chain.balances import Movements
from fairwatch.chain.keys import USUAL_SEEDS, account_of
from fairwatch.ledger.books import Books
from fairwatch.ledger.rules import SOL, Declaration, Doubt, PaymentRule, Receipt


class Funding(NamedTuple):
    """Who paid a start's stake."""

    wallet: str
    """Empty if nobody did, as in a free bet or one from credit, or if we cannot tell."""
    token: str
    taken: int
    signed: bool = False
    doubt: Doubt | None = None
    """Why it proves nothing that more was taken than declared."""
    takes_another: bool = False
    """The same calls took another token from the wallet as well."""


def funding_of(movements: Movements, claims: Sequence[Declaration], claim: Declaration) -> Funding:
    stake, changes = claim.stakes or 0, movements.balances.changes
    step, signers = movements.steps[claim.step], movements.signers
    stakers = {each.player for each in claims if each.stakes != 0}
    best: tuple[tuple[bool, ...], int, Books, str] | None = None
    tokens = {e: Books(movements, claims, e) for e in sorted({e.mint or SOL for e in changes})}
    for token, books in tokens.items():
        holders = {each.owner or each.account for each in changes if (each.mint or SOL) == token}
        for holder in sorted(holders):
            own = len(stakers) == 1 or is_players(holder, claim.player, step.program)
            loss = -books.gain(holder)
            if own and loss > 0 and not books.given.isdisjoint(books.accounts_of(holder)):
                fit = loss == stake, token != SOL, holder in signers
                if best is None or (fit, loss) > best[:2]:
                    best = fit, loss, books, holder
    # A win that the same transaction pays can hide the stake, or make the bank seem to pay it.
    if best is None or any(each.pays for each in claims):
        return Funding("", SOL, 0, doubt="stake" if best else None)
    _, loss, books, holder = best
    group = [each for each in claims if each.player == claim.player]
    signed = books.signed(holder)
    if books.is_only_rent(holder, group):
        return Funding("", SOL, 0)
    receipt = books.weigh(holder, group, stake)
    excess, doubt = max(0, -receipt.paid), receipt.doubt
    others = (each for each in tokens.values() if each is not books and len(claims) == 1)
    another = not step.cut and any(each.took_more_than_a_fee(holder) for each in others)
    if not excess:
        return Funding(holder, books.token, min(loss, stake), signed, None, another)
    # What went elsewhere than the stake did may be a fee that the player agreed to.
    if not doubt and (step.cut or len(group) > 1 or max(books.net.values()) < stake + excess):
        doubt = "cut" if step.cut else "stake"
    return Funding(holder, books.token, stake + excess, signed, doubt, another)


def charge_of(
    movements: Movements, claims: Sequence[Declaration], player: str, funding: Funding, bank: str
) -> tuple[int, int]:
    """What a close took from the wallet that staked, and how much of that the bank got."""
    if not movements.signers or any(step.cut for step in movements.steps):
        return 0, 0
    if [claim.player for claim in claims] != [player]:
        return 0, 0
    books = Books(movements, claims, funding.token)
    receipt = books.weigh(funding.wallet, claims, None)
    return (0, 0) if receipt.doubt else (-receipt.paid, min(-receipt.paid, books.gain(bank)))


def is_players(holder: str, player: str, program: str) -> bool:
    """Whether an event that names this player names the holder, or an account derived from it."""
    return holder == player or any(
        account_of(program, seed, holder) == player for seed in USUAL_SEEDS
    )


def parties_of(movements: Movements) -> list[str]:
    """The accounts of the casino's calls, and all holders whose balance is listed."""
    given = (account for step in movements.steps if step.events for account in step.accounts)
    owners = (each.owner or each.account for each in movements.balances.changes)
    return [*dict.fromkeys([*given, *owners])]


class Tracer:
    """Of one transaction."""

    def __init__(
        self,
        program: str,
        movements: Movements,
        claims: Sequence[Declaration],
        wallets: Mapping[str, str] | None = None,
    ) -> None:
        """`wallets` gives, by player, a holder that is known better than by the rule."""
        self._wallets = wallets or {}
        self._program = program
        self._movements = movements
        self._claims = claims
        self._books: dict[str, Books] = {}
        self._holders = {each: self._holder(each, each.rule) for each in claims if each.rule}

    def expected_holder(self, claim: Declaration) -> str | None:
        return self._holders[claim]

    def trace(self, claim: Declaration, rule: PaymentRule, stake: int | None = None) -> Receipt:
        holder = self._holders[claim]
        outcome = self._weigh(claim, rule, holder, stake)
        if outcome.paid == claim.pays or outcome.doubt:
            return outcome
        if self._movements.steps[claim.step].cut:
            return replace(outcome, doubt="cut")
        by_place = rule.place is not None and claim.player not in self._wallets
        misplaced = by_place and (outcome.paid < 0 or self._is_unusual(claim, rule))
        if misplaced and (found := self._match(claim, rule, stake)):
            return found
        if misplaced and (holder is None or outcome.paid < 0):
            return replace(outcome, doubt="unplaced")
        return outcome if outcome.paid > claim.pays else self._unpaid(claim, rule, outcome)

    def _in(self, token: str) -> Books:
        if token not in self._books:
            self._books[token] = Books(self._movements, self._claims, token)
        return self._books[token]

    def _holder(self, claim: Declaration, rule: PaymentRule) -> str | None:
        if wallet := self._wallets.get(claim.player):
            return wallet
        if (seed := rule.wallet_seed) is not None:
            parties = parties_of(self._movements)
            return next(
                (e for e in parties if account_of(self._program, seed, e) == claim.player), None
            )
        if (place := rule.place) is None:
            return claim.player
        accounts = self._movements.steps[claim.step].accounts
        if self._is_unusual(claim, rule):
            if rule.user_place is None or claim.player not in accounts:
                return None
            # A call that settles for several players repeats the same run of accounts.
            place += accounts.index(claim.player) - rule.user_place
        return accounts[place] if 0 <= place < len(accounts) else None

    def _is_unusual(self, claim: Declaration, rule: PaymentRule) -> bool:
        """Whether the call's accounts may be laid out otherwise than the rule knows them."""
        accounts, at = self._movements.steps[claim.step].accounts, rule.user_place
        return (
            len(accounts) <= (rule.place or 0)
            or (at is not None and accounts[at : at + 1] != [claim.player])
            or any(e.step == claim.step and e.player != claim.player for e in self._claims)
        )

    def _match(self, claim: Declaration, rule: PaymentRule, stake: int | None) -> Receipt | None:
        """Give each of the call's players an account that got their due, and none twice."""
        taken: dict[str, str] = {}
        paying = [e for e in self._claims if e.step == claim.step and e.pays and e.rule]
        accounts = self._movements.steps[claim.step].accounts
        attempts = [(each, self._holders[each]) for each in paying]
        for each, account in [*attempts, *((e, account) for e in paying for account in accounts)]:
            if account and account not in taken and each.player not in taken.values():
                outcome = self._weigh(each, rule, account, stake)
                if outcome.paid == each.pays and not outcome.doubt:
                    taken[account] = each.player
                    if each.player == claim.player:
                        return replace(outcome, paid=claim.pays)
        return None

    def _weigh(
        self, claim: Declaration, rule: PaymentRule, holder: str | None, stake: int | None
    ) -> Receipt:
        if holder is None:
            return Receipt(0, rule.tokens[0])
        group = self._group(claim, holder)
        paying = [each for each in group if each.pays and each.rule]
        due = sum(each.pays for each in paying)
        outcomes = [self._in(token).weigh(holder, group, stake) for token in rule.tokens]
        whole = next((each for each in outcomes if each.paid == due and not each.doubt), None)
        if whole is None and len(paying) > 1 and sum(each.paid for each in outcomes) == due:
            whole = outcomes[0]
        if whole:
            return replace(whole, paid=claim.pays)
        outcome = max(outcomes, key=self._likelihood)
        return outcome if outcome.doubt else self._share(claim, paying, outcome)

    def _likelihood(self, outcome: Receipt) -> tuple[bool, ...]:
        """That this is the round's token."""
        books = self._in(outcome.token)
        moved = books.gain(outcome.holder) != 0
        return moved and outcome.token != SOL, moved, bool(outcome.doubt), books.in_play

    def _group(self, claim: Declaration, holder: str) -> list[Declaration]:
        """All that bears on the holder's balance, such as the stake of a next game."""
        players = {claim.player, *(e.player for e, its in self._holders.items() if its == holder)}
        steps, signed = self._movements.steps, holder in self._movements.signers
        return [
            each
            for each in self._claims
            if each.player in players
            or (signed and not each.rule and not each.pays and holder in steps[each.step].accounts)
        ]

    def _share(self, claim: Declaration, paying: list[Declaration], total: Receipt) -> Receipt:
        """One round's part of a wrong total."""
        if len(paying) == 1:
            return total
        books, steps = self._in(total.token), self._movements.steps
        sent = {e.step: books.sent_to(total.holder, steps[e.step].moves) for e in paying}
        if len(sent) == len(paying) and sum(sent.values()) == total.paid > 0:
            return replace(total, paid=sent[claim.step])
        # The total is proved wrong, and balances do not say in which round. It is laid to as few
        # as can bear it: first to one of whose amount it is a whole percentage, then to the last.
        left = sum(each.pays for each in paying) - total.paid
        order = sorted(paying, key=lambda each: _is_round_share(left, each.pays))[::-1]
        for each in order:
            part = left if each is order[-1] else min(left, each.pays)
            if each == claim and part:
                return replace(total, paid=claim.pays - part, together=len(paying))
            left -= part
        return replace(total, doubt="shared")

    def _unpaid(self, claim: Declaration, rule: PaymentRule, outcome: Receipt) -> Receipt:
        """No event names a token, and a player who signs may name another account to be paid."""
        holder, changes = outcome.holder, self._movements.balances.changes
        others = {each.mint or SOL for each in changes} - {*rule.tokens}
        if holder and not any(self._in(each).in_play for each in rule.tokens):
            group = self._group(claim, holder)
            for token in sorted(others):
                other = self._in(token).weigh(holder, group, None)
                if other.paid >= claim.pays and not other.doubt:
                    return replace(other, doubt="other_token")
        books = self._in(outcome.token)
        absent = books.signed(holder) and not books.given & (books.accounts_of(holder) - {holder})
        if absent and outcome.token != SOL and claim.pays in books.net.values():
            return replace(outcome, doubt="unplaced")
        return outcome


def _is_round_share(part: int, whole: int) -> bool:
    return 0 < part <= whole and abs(part - whole * round(100 * part / whole) // 100) <= 1
