"""Find whom a declared payment was for, and how much of it they got."""

from collections.abc import Sequence

from msgspec.structs import replace

from fairwatch.audit.payments.books import Books
from fairwatch.audit.payments.rules import SOL, Claim, Outcome, PaymentRule
from fairwatch.chain.keys import account_of
from fairwatch.chain.movements import Movements


def parties_of(movements: Movements, claim: Claim) -> list[str]:
    """The accounts of the call, those whose balance changed, and the owners of token accounts."""
    owners = (each.owner or each.account for each in movements.balances.changes)
    return [*dict.fromkeys([*movements.steps[claim.step].accounts, *owners])]


class Tracer:
    """Of one transaction."""

    def __init__(self, program: str, movements: Movements, claims: Sequence[Claim]) -> None:
        self._program = program
        self._movements = movements
        self._claims = claims
        self._books: dict[str, Books] = {}
        self._holders = {each: self._holder(each, each.rule) for each in claims if each.rule}

    def expected_holder(self, claim: Claim) -> str | None:
        return self._holders[claim]

    def trace(self, claim: Claim, rule: PaymentRule, stake: int | None = None) -> Outcome:
        holder = self._holders[claim]
        outcome = self._weigh(claim, rule, holder, stake)
        if outcome.paid == claim.pays or outcome.doubt:
            return outcome
        if self._movements.steps[claim.step].cut:
            return replace(outcome, doubt="cut")
        misplaced = rule.place is not None and (outcome.paid < 0 or self._is_unusual(claim, rule))
        if misplaced and (found := self._match(claim, rule, stake)):
            return found
        if misplaced and (holder is None or outcome.paid < 0):
            return replace(outcome, doubt="unplaced")
        return outcome if outcome.paid > claim.pays else self._unpaid(claim, rule, outcome)

    def _in(self, token: str) -> Books:
        if token not in self._books:
            self._books[token] = Books(self._movements, self._claims, token)
        return self._books[token]

    def _holder(self, claim: Claim, rule: PaymentRule) -> str | None:
        if (seed := rule.wallet_seed) is not None:
            parties = parties_of(self._movements, claim)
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

    def _is_unusual(self, claim: Claim, rule: PaymentRule) -> bool:
        """Whether the call's accounts may be laid out otherwise than the rule knows them."""
        accounts, at = self._movements.steps[claim.step].accounts, rule.user_place
        return (
            len(accounts) <= (rule.place or 0)
            or (at is not None and accounts[at : at + 1] != [claim.player])
            or any(e.step == claim.step and e.player != claim.player for e in self._claims)
        )

    def _match(self, claim: Claim, rule: PaymentRule, stake: int | None) -> Outcome | None:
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
        self, claim: Claim, rule: PaymentRule, holder: str | None, stake: int | None
    ) -> Outcome:
        if holder is None:
            return Outcome(0, rule.tokens[0])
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

    def _likelihood(self, outcome: Outcome) -> tuple[bool, ...]:
        """That this is the round's token."""
        books = self._in(outcome.token)
        moved = books.gain(outcome.holder) != 0
        return moved and outcome.token != SOL, moved, bool(outcome.doubt), books.in_play

    def _group(self, claim: Claim, holder: str) -> list[Claim]:
        """All that bears on the holder's balance, such as the stake of a next game."""
        players = {claim.player, *(e.player for e, its in self._holders.items() if its == holder)}
        steps, signed = self._movements.steps, holder in self._movements.signers
        return [
            each
            for each in self._claims
            if each.player in players
            or (signed and not each.rule and not each.pays and holder in steps[each.step].accounts)
        ]

    def _share(self, claim: Claim, paying: list[Claim], total: Outcome) -> Outcome:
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

    def _unpaid(self, claim: Claim, rule: PaymentRule, outcome: Outcome) -> Outcome:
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
