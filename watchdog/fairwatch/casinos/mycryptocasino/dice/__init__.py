"""Judge a bet of Dice, by whatever the configuration says of its rules. Nothing is assumed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Annotated, Any, Literal, NamedTuple, Self

from msgspec import Struct
from pydantic import Field, model_validator

from fairwatch.casinos.described.evaluator import Evaluator, literal
from fairwatch.casinos.described.evaluator import Expression as Compiled
from fairwatch.casinos.described.parser import MistakeError, parse
from fairwatch.chain.events import Event
from fairwatch.errors import FairwatchError
from fairwatch.games import dice
from fairwatch.model import lifecycle
from fairwatch.model.game import Bound, Carried, EventSpec, FieldSpec, Game, GameRules
from fairwatch.model.rounds import Context, Money, Play, Round, Row, from_row
from fairwatch.model.setting_types import EdgeSetting, Section
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import Number, Phrase, say

_INPUT = r"^(tag|slothash|user|nonce|[a-z][a-z0-9_]*:(bytes32|u8|u16|u32|u64))$"
_FIELD = r"^[a-z][a-z0-9_]*:(bytes32|u8|u16|u32|u64)$"
_STANDARD = {"slothash": "bytes32", "user": "bytes32", "nonce": "u64"}
_NO_FORMULA, _NO_PAYOUT_RULE = say("dice.no_formula"), say("dice.no_payout_rule")
_Roll = Annotated[int, Field(ge=0, le=2**32)]


class Formula(Section):
    hash: dice.HashName
    inputs: Annotated[
        list[Annotated[str, Field(pattern=_INPUT)]], Field(min_length=1, max_length=16)
    ]
    """Joined in this order. Any other field of the event is written with its type: `seed:u64`."""
    tag: str | None = None
    input_byte_order: dice.ByteOrder
    digest_bytes: Annotated[int, Field(ge=1, le=64)]
    digest_byte_order: dice.ByteOrder

    @model_validator(mode="after")
    def _tag_is_used(self) -> Self:
        if ("tag" in self.inputs) != (self.tag is not None):
            raise ValueError('give both tag = "…" and "tag" among the inputs, or neither')
        return self

    def typed_inputs(self) -> list[tuple[str, str]]:
        standard = {"tag": "tag", **_STANDARD}
        parts = (spelt.partition(":") for spelt in self.inputs)
        return [(name, kind or standard[name]) for name, _, kind in parts]


class Expression(Section):
    roll: str
    fields: Annotated[list[Annotated[str, Field(pattern=_FIELD)]], Field(max_length=16)] = []
    """Any that it reads beside slothash, user and nonce, each with its type."""

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        self.tree()
        return self

    def tree(self) -> Compiled:
        try:
            return parse(self.roll, dict.fromkeys(name for name, _ in self.typed_inputs()))
        except MistakeError as mistake:
            raise ValueError(f"in roll: {str(mistake).rstrip('.')}") from None

    def typed_inputs(self) -> list[tuple[str, str]]:
        parts = (spelt.partition(":") for spelt in self.fields)
        return [*_STANDARD.items(), *((name, kind) for name, _, kind in parts)]


class PayoutRule(Section):
    edge_bps: EdgeSetting
    rounding: Literal["once", "multiplier_first"]
    cap: Annotated[int, Field(ge=0)] | None = None


class DiceRules(GameRules):
    range: tuple[_Roll, _Roll] | None = None
    """The lowest and the highest roll."""
    win: dice.WinRule | None = None
    win_if_flagged: dice.WinRule | None = None
    """The rule for a bet whose `is_over` is set, where players choose a side."""
    formula: Formula | None = None
    payout: PayoutRule | None = None
    expression: Expression | None = Field(None, exclude_if=lambda given: given is None)
    """In place of `formula`. While it is unset, stored fingerprints stay as they were."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range must be [lowest roll, highest roll]")
        if self.formula and self.expression:
            raise ValueError("give a formula or an expression, but not both")
        if self.range is None and (self.formula or self.expression or self.win):
            raise ValueError("a formula or a win rule needs range = [lowest roll, highest roll]")
        if self.win is None and (self.payout or self.win_if_flagged):
            raise ValueError('a payout or win_if_flagged needs a win rule, such as win = "under"')
        return self


class Bet(Struct, gc=False):
    user: bytes
    nonce: int
    slot_hash: bytes
    roll: int
    payout: int | None
    stake: int | None
    target: int | None
    flagged: int | None
    inputs: dict[str, Any]
    """By name, every field that the formula may hash."""


class Link(NamedTuple):
    """Only a round that shares its nonce has one."""

    shares_nonce: bool = True


class Note(NamedTuple):
    replayed: str | None = None
    """The id of the round that this one repeats."""


class Dice(Game):
    name = "dice"
    needs_slots = False
    reach = 1
    pays = {"settle": "payout"}
    stakes = {"settle": "stake"}
    rules_type = DiceRules
    rules: DiceRules

    def __init__(self, rules: DiceRules) -> None:
        super().__init__(rules)
        self._rolls = range(rules.range[0], rules.range[1] + 1) if rules.range else None
        given = rules.formula or rules.expression
        self._inputs = given.typed_inputs() if given else []
        self._tree = rules.expression.tree() if rules.expression else None
        self.events = {"settle": _event_spec(rules, self._inputs)}

    def split(self, events: list[Bound]) -> list[list[Bound]]:
        return lifecycle.split_by(events, lambda bound: bound.data.slot_hash)

    def what_if(self, events: list[Bound], slot_hash: bytes) -> Play | None:
        bet: Bet = events[0].data
        roll = self._derive(bet.inputs | {"slothash": slot_hash})
        return None if roll is None else Play(draw=self._rank(bet, roll))

    def for_browser(self, events: list[Bound], context: Context) -> Any:
        return self._tree and {"roll": self._tree, "inputs": literal(events[0].data.inputs)}

    def unseen(self, carried: Carried) -> Iterator[Phrase]:
        yield say("dice.unseen.withheld")
        if not self._inputs:
            yield say("dice.unseen.no_formula" if self._rolls else "dice.unseen.no_range")
        if self.rules.payout is None:
            yield say("dice.unseen.no_payout")

    def note(
        self, round_: Round, before: Sequence[Round], after: Sequence[Round], confirmed: bool
    ) -> Row | None:
        replayed = lifecycle.replayed_round(round_, before)
        return [*Note(replayed)] if replayed else None

    def judge(self, round_: Round, events: list[Bound], context: Context, sheet: Sheet) -> None:
        bet: Bet = events[0].data
        event = events[0].event
        round_.start_slot, round_.slot_hash = round_.slot, bet.slot_hash
        round_.link = [*Link()] if round_.id != round_.key.round_id() else None
        play = round_.play = Play(
            draw=self._rank(bet, bet.roll), undirected=self._win_rule(bet) is None
        )
        money = round_.money = Money(bet.stake, bet.payout)
        if self.rules.payout:
            play.fair_return = 1 - self.rules.payout.edge_bps / 10_000
        derived = self._derive(bet.inputs)
        if derived is not None:
            sheet.compare("result_mismatch", event, derived, bet.roll)
        else:
            sheet.lack("result_mismatch", say("dice.no_roll") if self._tree else _NO_FORMULA)
            if (rolls := self._rolls) and (bet.roll not in rolls or sheet.keeps_passes):
                expected = say("dice.rolls", lowest=Number(rolls[0]), highest=Number(rolls[-1]))
                sheet.require("outcome_mismatch", event, bet.roll in rolls, expected, bet.roll)
        self._describe_odds(play, bet)
        money.due = self._check_payout(bet, derived, event, sheet)
        lifecycle.close(round_, events, (from_row(Note, context.note) or Note()).replayed, sheet)

    def _describe_odds(self, play: Play, bet: Bet) -> None:
        rule, rolls = self._win_rule(bet), self._rolls
        if rule and rolls and bet.target is not None:
            winning = dice.winning_rolls(rule, bet.target, rolls)
            play.long_shot = len(winning) / len(rolls), bet.roll in winning
            play.top_multiplier_bps = 10_000 * len(rolls) / len(winning) if winning else 0.0

    def _derive(self, values: dict[str, Any]) -> int | None:
        if self._tree and self._rolls:
            roll = Evaluator().attempt(self._tree, values)
            return roll if isinstance(roll, int) and roll in self._rolls else None
        formula = self.rules.formula
        if formula is None or self._rolls is None:
            return None
        message = b""
        for name, kind in self._inputs:
            if kind in ("tag", "bytes32"):
                message += (formula.tag or "").encode() if kind == "tag" else values[name]
            else:
                bits = int(kind[1:])
                message += (values[name] % 2**bits).to_bytes(bits // 8, formula.input_byte_order)
        return dice.roll(
            message, formula.hash, formula.digest_bytes, formula.digest_byte_order, self._rolls
        )

    def _win_rule(self, bet: Bet) -> dice.WinRule | None:
        return (self.rules.win_if_flagged if bet.flagged else None) or self.rules.win

    def _rank(self, bet: Bet, roll: int) -> float | None:
        """Spread within the roll's own step by an unrelated hash, so that it is exactly uniform."""
        if self._rolls is None or roll not in self._rolls:
            return None
        high_wins = self._win_rule(bet) not in ("under", "at_most")
        step = roll - self._rolls[0] if high_wins else self._rolls[-1] - roll
        spare = sha256(b"fairwatch" + bet.slot_hash + bet.user + str(bet.nonce).encode()).digest()
        return (step + int.from_bytes(spare[:2]) / 2**16) / len(self._rolls)

    def _check_payout(
        self, bet: Bet, derived: int | None, event: Event, sheet: Sheet
    ) -> int | None:
        """Return what the true roll pays, if a check has failed."""
        terms, rule, rolls = self.rules.payout, self._win_rule(bet), self._rolls
        stake, target, paid = bet.stake, bet.target, bet.payout
        if not (terms and rule and rolls) or stake is None or target is None or paid is None:
            sheet.lack("payout_mismatch", _NO_PAYOUT_RULE)
            return None
        winning = dice.winning_rolls(rule, target, rolls)
        prize = 0
        if winning:
            first = terms.rounding == "multiplier_first"
            prize = dice.payout(
                stake, len(winning), len(rolls), terms.edge_bps, via_multiplier=first
            )
            prize = prize if terms.cap is None else min(prize, terms.cap)
        # A wrong roll is one fault, so a payout that follows from either roll is no other.
        due = [prize * (roll in winning) for roll in (bet.roll, derived) if roll is not None]
        sheet.compare("payout_mismatch", event, paid if paid in due else due[0], paid)
        return due[-1] if sheet.failures and derived is not None else None


def _event_spec(rules: DiceRules, inputs: list[tuple[str, str]]) -> EventSpec:
    for_payout: Literal["essential", "optional"] = "essential" if rules.payout else "optional"
    fields = [
        FieldSpec("user", "bytes32"),
        FieldSpec("nonce", "integer"),
        FieldSpec("slothash", "bytes32", aliases=("slot_hash",)),
        FieldSpec("roll", "integer"),
        FieldSpec("payout", "integer", for_payout),
        FieldSpec("amount", "integer", for_payout),
        FieldSpec("target", "integer", for_payout),
        FieldSpec("is_over", "flag", "essential" if rules.win_if_flagged else "optional"),
    ]
    standard = len(fields)
    hashed = {name: kind for name, kind in inputs if kind != "tag"}
    fields = [replace(spec, need="essential") if spec.name in hashed else spec for spec in fields]
    fields += (
        FieldSpec(name, "bytes32" if kind == "bytes32" else "integer")
        for name, kind in hashed.items()
        if all(name != field.name for field in fields[:standard])
    )
    names = [field.name for field in fields]
    for name, kind in hashed.items():
        if (kind == "bytes32") != (fields[names.index(name)].type == "bytes32"):
            raise FairwatchError(f"dice.formula.inputs: {name} is no {kind}. Correct its type.")

    def build(*values: Any) -> Bet:
        return Bet(*values[:standard], inputs=dict(zip(names, values, strict=True)))  # type: ignore[misc]

    return EventSpec("DiceBetSettled", build, tuple(fields))
