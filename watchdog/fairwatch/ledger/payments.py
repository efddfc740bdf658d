"""Read what events declare about money, and the records of balances that travel beside them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.balances import FIRST_PAYMENT, Movements, event_position, read_record
from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.errors import FairwatchError
from fairwatch.ledger.entries import Entry, Gain, gains_in, unwrapped
from fairwatch.ledger.rules import (
    SOL,
    Declaration,
    LedgerSettings,
    PaymentRule,
    Receipt,
    mint_of,
    token_of,
)
from fairwatch.ledger.tracing import Tracer
from fairwatch.model.game import Bound, Game
from fairwatch.model.rounds import UNPLACED

PaymentRules = Mapping[str, Mapping[str, PaymentRule]]
"""By game, and then by the kind of event that declares the money."""


class Payment(Struct, gc=False):
    declaration: Bound
    movements: Movements
    gains: list[Gain]


def is_payment(event: Event) -> bool:
    return event.position >= FIRST_PAYMENT


def _stakers_in(payment: Payment) -> set[str]:
    signers = payment.movements.signers
    return {gain.holder for gain in payment.gains if gain.amount < 0 and gain.holder in signers}


def note_payers(events: list[Bound]) -> None:
    """Take a round's events, and the records that travel beside them."""
    stakers = {e.event.signature: _stakers_in(e.data) for e in events if not e.kind}
    for each in events:
        if len(own := stakers.get(each.event.signature, ())) == 1:
            each.payer = min(own)


class Payments:
    def __init__(
        self,
        program: str,
        games: Mapping[str, Game],
        rules: PaymentRules,
        ledger: LedgerSettings,
        bind: Callable[[Event], Bound | None],
        is_ignored: Callable[[Event], bool],
        further_programs: Mapping[str, str],
    ) -> None:
        for name, kinds in rules.items():
            for kind in kinds:
                if name not in games or kind not in games[name].pays:
                    known = [f"{e.name}.{each}" for e in games.values() for each in e.pays]
                    raise FairwatchError(
                        f"[payments.{name}.{kind}] is no event that declares money in this IDL. "
                        + (f"Use one of: {', '.join(known)}." if known else "Remove it.")
                    )
        self.program = program
        self._games = games
        self.default_rule = PaymentRule(tokens=[SOL], operators=ledger.operators)
        """Stands in where none is configured."""
        self.stated = {*ledger.operators, *ledger.bank}
        """The accounts that the configuration gives as the casino's."""
        self._rules = {
            (game, kind): rule.model_copy(
                update={
                    "tokens": [*map(token_of, rule.tokens)],
                    "operators": [*rule.operators, *ledger.operators],
                }
            )
            for game, kinds in rules.items()
            for kind, rule in kinds.items()
        }
        self._bind, self._is_ignored, self._further_programs = bind, is_ignored, further_programs
        self._by_place = any(rule.place is not None for rule in self._rules.values())

    def tokens(self, game: str) -> set[str]:
        """The mints that the game's rules say it pays in."""
        rules = (rule for (name, _), rule in self._rules.items() if name == game)
        return {mint_of(token) for rule in rules for token in rule.tokens}

    def bind(self, event: Event) -> Bound | None:
        """None for a record that says nothing of its round."""
        return self.enter(event)[1]

    def enter(self, event: Event, known: Bound | None = None) -> tuple[Entry, Bound | None]:
        """What the ledger keeps of a record, and what its round does. Raise UndecodableError.

        `known` may be the event that it travels beside, which then need not be read again.
        """
        record = read_record(event.payload)
        movements = unwrapped(record.movements)
        gains = gains_in(movements)
        place = event.signature, event.slot, event.index, event.time
        entry = Entry(*place, movements.signers, gains, record.failed)
        beside = replace(event, position=event_position(event.position), payload=record.event)
        bound = known if known and known.event == beside else self.read(beside)
        if bound is None:
            entry.harmless = bool(record.event) and self._is_ignored(beside)
            return entry, None
        key, game = bound.key, self._games[bound.key.game]
        entry.game, entry.player = game.name, key.player or str(key.counter)
        entry.program = self._further_programs.get(game.name, "")
        field, due, stake = game.pays.get(bound.kind), self.pays(bound), self.stakes(bound)
        entry.harmless = getattr(bound.data, field) is None if field else not game.pays
        if game.pays and not entry.harmless and stake is not None:
            entry.declared = stake + due
        if game.has_pot:
            entry.betting, entry.multiplier = game.opens(bound), game.pot_multiplier(bound)
        silent = game.pays and not (due or stake) and all(gain.amount >= 0 for gain in gains)
        if silent or key.counter == UNPLACED or not game.reads_balances:
            return entry, None
        # Its kind is empty, which no game's is.
        return entry, Bound(key, "", Payment(bound, movements, gains), event)

    def claims(self, movements: Movements, place: Event) -> list[Declaration]:
        """What all events of the transaction in which `place` lies say about money."""
        claims = []
        for at, step in enumerate(movements.steps):
            for payload in step.events if step.program == self.program else ():
                bound = self.read(replace(place, position=0, payload=payload))
                if bound and (pays := self._games[bound.key.game].pays):
                    rule = self.rule(bound) or (self.default_rule if bound.kind in pays else None)
                    money = self.pays(bound), self.stakes(bound)
                    claims.append(Declaration(payload, at, bound.key.player, *money, rule))
        return claims

    def payees(self, events: Iterable[Event]) -> Iterator[tuple[str, str]]:
        """Each wallet that was paid for a user account, where only its place tells it."""
        for event in filter(is_payment, events) if self._by_place else ():
            bound = None
            with suppress(UndecodableError):
                bound = self.bind(event)
            if bound and (rule := self.rule(bound.data.declaration)):
                receipt = self.trace(bound.data, rule, None)
                if receipt and receipt.holder and receipt.paid > 0:
                    owners = {e.account: e.owner for e in bound.data.movements.balances.changes}
                    yield owners.get(receipt.holder) or receipt.holder, bound.key.player

    def trace(
        self, payment: Payment, rule: PaymentRule, stake: int | None, wallet: str = ""
    ) -> Receipt | None:
        """With a `wallet`, the payment is looked for there, whatever the rule says."""
        declaration, movements = payment.declaration, payment.movements
        player = declaration.key.player
        claims = [
            each.under(rule) if each.rule and each.player == player else each
            for each in self.claims(movements, declaration.event)
        ]
        claim = next((each for each in claims if each.event == declaration.event.payload), None)
        if claim is None or not movements.signers:
            return None
        tracer = Tracer(self.program, movements, claims, {player: wallet} if wallet else None)
        return tracer.trace(claim, rule, stake)

    def rule(self, bound: Bound) -> PaymentRule | None:
        return self._rules.get((bound.key.game, bound.kind))

    def pays(self, bound: Bound) -> int:
        field = self._games[bound.key.game].pays.get(bound.kind)
        return (getattr(bound.data, field) or 0) if field else 0

    def stakes(self, bound: Bound) -> int | None:
        field = self._games[bound.key.game].stakes.get(bound.kind)
        stake: int | None = getattr(bound.data, field) if field else 0
        return stake

    def read(self, event: Event) -> Bound | None:
        """None unless it is a round's event that can be decoded."""
        try:
            return self._bind(event) if event.payload and not is_payment(event) else None
        except UndecodableError:
            return None
