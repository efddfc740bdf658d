"""The check `payment_mismatch`, for any game whose events declare money."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.audit.amounts import WRAPPED_SOL
from fairwatch.audit.game import Bound, Game
from fairwatch.audit.model import Round
from fairwatch.audit.payments.rules import SOL, Claim, Outcome, PaymentRule
from fairwatch.audit.payments.tracing import Tracer
from fairwatch.audit.sheet import Sheet
from fairwatch.audit.values import Amount, Count, Identifier, Value, say
from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.chain.movements import FIRST_PAYMENT, Movements, read_record
from fairwatch.errors import FairwatchError

CHECK = "payment_mismatch"
PaymentRules = Mapping[str, Mapping[str, PaymentRule]]
"""By game, and then by the kind of event that declares the money."""

_NO_RULE, _NOT_FETCHED = say("payment.no_rule"), say("payment.not_fetched")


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

    def claims(self, movements: Movements, place: Event) -> list[Claim]:
        """What all events of the transaction in which `place` lies say about money."""
        claims = []
        for at, step in enumerate(movements.steps):
            for payload in step.events:
                bound = self._read(replace(place, position=0, payload=payload))
                if bound and bound.key.game in self._rules:
                    money = self._pays(bound), self._stakes(bound)
                    claims.append(Claim(payload, at, bound.key.player, *money, self._rule(bound)))
        return claims

    def outcome(self, payment: Payment, stake: int | None) -> Outcome | None:
        event, movements = payment.declaration.event, payment.movements
        claims = self.claims(movements, event)
        claim = next((each for each in claims if each.event == event.payload), None)
        if claim is None or claim.rule is None or not movements.signers:
            return None
        return Tracer(self._program, movements, claims).trace(claim, claim.rule, stake)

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


def _detail(outcome: Outcome) -> Value:
    if not outcome.holder:
        return say("payment.absent")
    if outcome.together > 1:
        return say("payment.together", to=Identifier(outcome.holder), n=Count(outcome.together))
    return say("payment.to", to=Identifier(outcome.holder))
