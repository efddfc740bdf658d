"""The check `payment_mismatch`: whom a declared payment was for, and how much of it they got."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.balances import FIRST_PAYMENT, Movements, read_record
from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.chain.keys import account_of
from fairwatch.errors import FairwatchError
from fairwatch.ledger.books import Books
from fairwatch.ledger.rules import SOL, Declaration, PaymentRule, Receipt
from fairwatch.model.game import Bound, Game
from fairwatch.model.rounds import WRAPPED_SOL, Round
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import Amount, Count, Identifier, Value, say

CHECK = "payment_mismatch"
PaymentRules = Mapping[str, Mapping[str, PaymentRule]]
"""By game, and then by the kind of event that declares the money."""

_NO_RULE, _NOT_FETCHED = say("payment.no_rule"), say("payment.not_fetched")


def parties_of(movements: Movements, claim: Declaration) -> list[str]:
    """The accounts of the call, those whose balance changed, and the owners of token accounts."""
    owners = (each.owner or each.account for each in movements.balances.changes)
    return [*dict.fromkeys([*movements.steps[claim.step].accounts, *owners])]


class Tracer:
    """Of one transaction."""

    def __init__(self, program: str, movements: Movements, claims: Sequence[Declaration]) -> None:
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

    def _holder(self, claim: Declaration, rule: PaymentRule) -> str | None:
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


class Payment(Struct, gc=False):
    declaration: Bound
    movements: Movements


def is_payment(event: Event) -> bool:
    return event.position >= FIRST_PAYMENT


def say_unchecked(round_: Round, game: Game, sheet: Sheet) -> None:
    """For a round that no rule covers, unless its game has followed the money by itself."""
    amounts = round_.money or round_.play
    declares = game.pays or (amounts and amounts.payout is not None and not game.follows_money)
    if declares and round_.close_slot is not None and all(e.name != CHECK for e in sheet.checks):
        sheet.skip(CHECK, _NO_RULE)


class Payments:
    def __init__(
        self,
        program: str,
        games: Mapping[str, Game],
        rules: PaymentRules,
        bind: Callable[[Event], Bound | None],
    ) -> None:
        for name, kinds in rules.items():
            for kind in kinds:
                if name not in games or kind not in games[name].pays:
                    known = [f"{e.name}.{each}" for e in games.values() for each in e.pays]
                    raise FairwatchError(
                        f"[payments.{name}.{kind}] is no event that declares money in this IDL. "
                        + (f"Use one of: {', '.join(known)}." if known else "Remove it.")
                    )
        self._program = program
        self._games = games
        self._rules = rules
        self._bind = bind
        self._by_place = any(e.place is not None for each in rules.values() for e in each.values())

    def tokens(self, game: str) -> set[str]:
        """The mints that the game's rules say it pays in."""
        listed = (each for rule in self._rules.get(game, {}).values() for each in rule.tokens)
        return {WRAPPED_SOL if each == SOL else each for each in listed}

    def declared(self, event: Event) -> int:
        """The amount that an event says was paid, if a rule lets us check it."""
        bound = self._read(event)
        return self._pays(bound) if bound and self._rule(bound) else 0

    def bind(self, event: Event) -> Bound | None:
        record = read_record(event.payload)
        declaring = replace(event, position=event.position - FIRST_PAYMENT, payload=record.event)
        bound = self._read(declaring)
        if bound is None or not self._rule(bound):
            return None
        return Bound(bound.key, "payment", Payment(bound, record.movements), event)

    def claims(self, movements: Movements, place: Event) -> list[Declaration]:
        """What all events of the transaction in which `place` lies say about money."""
        claims = []
        for at, step in enumerate(movements.steps):
            for payload in step.events:
                bound = self._read(replace(place, position=0, payload=payload))
                if bound and bound.key.game in self._rules:
                    money = self._pays(bound), self._stakes(bound)
                    claims.append(
                        Declaration(payload, at, bound.key.player, *money, self._rule(bound))
                    )
        return claims

    def outcome(self, payment: Payment, stake: int | None) -> Receipt | None:
        event, movements = payment.declaration.event, payment.movements
        claims = self.claims(movements, event)
        claim = next((each for each in claims if each.event == event.payload), None)
        if claim is None or claim.rule is None or not movements.signers:
            return None
        return Tracer(self._program, movements, claims).trace(claim, claim.rule, stake)

    def payees(self, events: Iterable[Event]) -> Iterator[tuple[str, str]]:
        """Each wallet that was paid for a user account, where only its place tells it."""
        for event in filter(is_payment, events) if self._by_place else ():
            bound = None
            with suppress(UndecodableError):
                bound = self.bind(event)
            outcome = bound and self.outcome(bound.data, None)
            if bound and outcome and outcome.holder and outcome.paid > 0:
                owners = {
                    each.account: each.owner for each in bound.data.movements.balances.changes
                }
                yield owners.get(outcome.holder) or outcome.holder, bound.key.player

    def check(
        self, round_: Round, events: Sequence[Bound], records: Sequence[Bound], sheet: Sheet
    ) -> None:
        closes = [each for each in events if each.kind in self._games[round_.game].pays]
        if not closes:
            return None
        close, due = closes[0], self._pays(closes[0])
        if (rule := self._rule(close)) is None:
            return sheet.skip(CHECK, _NO_RULE)
        if not due:
            return sheet.skip(CHECK, say("payment.nothing"))
        payments: list[Payment] = [each.data for each in records]
        payment = next((e for e in payments if e.declaration.event == close.event), None)
        stake = next(filter(None, map(self._stakes, events)), None)
        if payment is None or (outcome := self.outcome(payment, stake)) is None:
            return sheet.skip(CHECK, _NOT_FETCHED)
        if outcome.doubt:
            # Unless this counted, the casino could switch the check off by how it pays.
            round_.obscured = outcome.doubt not in ("surplus", "shared")
            # Only the player can stake, even through a wallet that is a program and cannot sign.
            signers = {*payment.movements.signers}
            own = signers & {outcome.holder, round_.player} or self._stakes(close) != 0
            round_.sent_by_player = bool(own) and signers.isdisjoint(rule.operators)
            reason = say(f"payment.{outcome.doubt}", token=Identifier(outcome.token))
            return (sheet.lack if outcome.doubt == "other_token" else sheet.skip)(CHECK, reason)
        # A close that came twice is one fault, and so is a wrong figure where the right was paid.
        disputed = any(
            each.name == "double_close"
            or (
                each.name in ("payout_mismatch", "refund_mismatch")
                and each.expected == outcome.paid
            )
            for each in sheet.failures
        )
        if disputed and outcome.paid != due:
            if round_.money and len(closes) == 1:
                round_.money.received = outcome.paid
            return sheet.skip(CHECK, say("payment.disputed"))
        mint = WRAPPED_SOL if outcome.token == SOL else outcome.token
        amounts = Amount(due, mint), Amount(outcome.paid, mint)
        sheet.require(CHECK, close.event, outcome.paid == due, *amounts, _detail(outcome))
        return None

    def _read(self, event: Event) -> Bound | None:
        with suppress(UndecodableError):
            return None if is_payment(event) else self._bind(event)
        return None

    def _rule(self, bound: Bound) -> PaymentRule | None:
        return self._rules.get(bound.key.game, {}).get(bound.kind)

    def _pays(self, bound: Bound) -> int:
        field = self._games[bound.key.game].pays.get(bound.kind)
        return (getattr(bound.data, field) or 0) if field else 0

    def _stakes(self, bound: Bound) -> int | None:
        field = self._games[bound.key.game].stakes.get(bound.kind)
        stake: int | None = getattr(bound.data, field) if field else 0
        return stake


def _detail(outcome: Receipt) -> Value:
    if not outcome.holder:
        return say("payment.absent")
    if outcome.together > 1:
        return say("payment.together", to=Identifier(outcome.holder), n=Count(outcome.together))
    return say("payment.to", to=Identifier(outcome.holder))
