"""The tables and keys of a description."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from fairwatch.casinos.described.parser import MistakeError, suggestion
from fairwatch.model.game import GAME_NAME
from fairwatch.model.setting_types import Address, IgnoredEvent, Section

NAME = "[a-z][a-z0-9_]{0,39}"
_TYPE_NAME = "[A-Z][A-Za-z0-9_]{0,63}"
_HEX = "([0-9a-fA-F]{2}){1,32}"
_FORMS = {
    f"^{GAME_NAME}$": "Use up to 32 lower-case letters and underscores, with no digits.",
    f"^{NAME}$": "Use up to 40 lower-case letters, digits and underscores, as in place_bet.",
    f"^(_|{NAME})$": 'Use lower-case letters, digits and underscores, or "_" to pass over one.',
    f"^{_TYPE_NAME}$": "Spell it as the program does, with a capital letter first.",
    f"^({NAME}|{_HEX})$": 'Write a name such as "place_bet", or its first bytes in hex.',
    f"^{_HEX}$": 'Write bytes in hex, such as "07", or leave it out for Anchor\'s own.',
}

Role = Literal["commit", "bet", "step", "reveal", "settle", "claim", "refund", "forfeit", "setting"]
RESULT_CHECKS = ("result_mismatch", "board_mismatch", "outcome_mismatch", "crash_point_mismatch")
MONEY_CHECKS = ("payout_mismatch", "refund_mismatch", "payment_mismatch", "multiplier_mismatch")
HASH_CHECKS = ("commitment_mismatch", "entropy_mismatch", "slot_hash_mismatch")
_CHECKS = (*RESULT_CHECKS, *MONEY_CHECKS, *HASH_CHECKS, "terms_mismatch", "order_violation")
RELATIONS = ("equals", "at_most", "at_least", "holds")
SHIPPED = Path(__file__).parent / "shipped"


def _as_source(value: Any) -> Any:
    """A bare number, or a list of them, is an expression too."""
    return str(value) if isinstance(value, int | list) else value


_Name = Annotated[str, Field(pattern=f"^{NAME}$")]


_TypeName = Annotated[str, Field(pattern=f"^{_TYPE_NAME}$")]


_Source = Annotated[str, BeforeValidator(_as_source)]


_Line = Annotated[str, Field(max_length=500)]


_Lines = Annotated[list[_Line], Field(max_length=64)]


_Values = Annotated[dict[_Name, _Source], Field(max_length=64)]


class MomentTable(Section):
    role: Role
    event: _TypeName | None = None
    instruction: _Name | None = None
    log: _Line | None = None
    prefix: Annotated[str, Field(pattern=f"^{_HEX}$")] | None = None
    fields: _Lines = []
    accounts: Annotated[
        list[Annotated[str, Field(pattern=f"^(_|{NAME})$")]], Field(max_length=64)
    ] = []
    emits: Annotated[dict[_TypeName, _Lines], Field(max_length=8)] = {}
    logs: _Lines = []
    balances: bool = False
    when: _Source | None = None
    player: _Source | None = None
    round: _Source | None = None
    many: bool | None = None
    shared_by: _Source | None = None
    carried: bool = False

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if [self.event, self.instruction, self.log].count(None) != 2:
            raise ValueError("Give exactly one of event, instruction and log.")
        if self.log is not None and (self.fields or self.prefix):
            raise ValueError("A log's fields are the blanks in its text. Remove fields and prefix.")
        if self.balances and not self.accounts:
            raise ValueError("Balances go by the names in accounts. List the accounts.")
        if self.shared_by and (self.player or self.round or self.many or self.role != "reveal"):
            raise ValueError('With shared_by, set role = "reveal", and no player, round or many.')
        if self.role == "setting" and (self.player or self.round or self.many):
            raise ValueError("A setting serves every round. Remove player, round and many.")
        return self


class RuleTable(Section):
    check: Literal[_CHECKS]  # type: ignore[valid-type]
    declared: _Source | None = None
    equals: _Source | None = None
    at_most: _Source | None = None
    at_least: _Source | None = None
    holds: _Source | None = None
    tolerance: _Source | None = None
    when: _Source | None = None
    each: _Name | None = None
    values: _Values = {}
    optional: bool = False
    taken: bool | None = None

    @model_validator(mode="after")
    def _compares_once(self) -> Self:
        given = sum(getattr(self, relation) is not None for relation in RELATIONS)
        if given != 1 or (self.declared is None) == (self.holds is None):
            raise ValueError(
                "Give declared and one of equals, at_most and at_least; or only holds."
            )
        if self.tolerance and self.holds:
            raise ValueError("A tolerance needs declared and equals. Use those, or remove it.")
        return self


class RoundTable(Section):
    reused: bool = False
    commitment: _Source | None = None
    deadline: _Source | None = None
    hash_of_slot: _Source | None = None
    hash_seen_in: _Source | None = None
    result: _Source | None = None
    stake: _Source | None = None
    payout: _Source | None = None
    payee: _Source | None = None
    refund: _Source | None = None
    token: _Source | None = None
    terms: _Values = {}

    @model_validator(mode="after")
    def _has_one_hash(self) -> Self:
        if self.hash_of_slot and self.hash_seen_in:
            raise ValueError("Give hash_of_slot or hash_seen_in, but not both.")
        return self


class OddsTable(Section):
    draw: _Source | None = None
    outcomes: _Source | None = None
    house: Literal["low", "high", "either"] = "either"
    return_bps: _Source | None = None

    @model_validator(mode="after")
    def _has_range(self) -> Self:
        if (self.draw is None) != (self.outcomes is None):
            raise ValueError("Give both draw and outcomes, which is how many values it can take.")
        return self


class DrawTable(Section):
    source: Literal["switchboard", "orao", "magicblock", "seed", "chain", "operator"]
    value: _Source | None = None
    account: _Source | None = None

    @model_validator(mode="after")
    def _names_its_parts(self) -> Self:
        if self.source in ("switchboard", "orao") and not self.account:
            raise ValueError("Give account, which is the oracle's account that the bet named.")
        if self.source == "magicblock" and not self.value:
            raise ValueError("Give value, which is the callback's argument.")
        return self


class Document(Section):
    version: Literal[1]
    name: Annotated[str, Field(pattern=f"^{GAME_NAME}$")]
    program: Address
    source: _Line = ""
    tested_on: _Line = ""
    unseen: _Lines = []
    text_events: bool = False
    follow: Address | None = None
    ignored_events: Annotated[list[IgnoredEvent], Field(max_length=256)] = []
    ignored_instructions: Annotated[
        list[Annotated[str, Field(pattern=f"^({NAME}|{_HEX})$")]], Field(max_length=256)
    ] = []
    structs: Annotated[dict[_TypeName, _Lines], Field(max_length=32)] = {}
    enums: Annotated[dict[_TypeName, _Lines], Field(max_length=32)] = {}
    moments: Annotated[dict[_Name, MomentTable], Field(min_length=1, max_length=16)]
    functions: _Values = {}
    values: _Values = {}
    rules: Annotated[dict[_Name, RuleTable], Field(max_length=32)] = {}
    round: RoundTable = RoundTable()
    odds: OddsTable = OddsTable()
    draw: DrawTable | None = None


def read_document(tables: Any) -> Document:
    """Raise MistakeError."""
    try:
        return Document.model_validate(tables)
    except ValidationError as error:
        # A misspelt key also makes the right one go missing.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [key for key in fault["loc"] if key != "[key]"]
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "It must")
    message = {
        "extra_forbidden": f"There is no such key. {suggestion(str(path[-1]), _keys(path))}",
        "missing": "It is missing. Add it; a key of no table goes above the first [table].",
        "string_type": "It must be text. Put it in quotes.",
        "list_type": 'It must be a list, such as ["nonce: u64", "seed: [u8; 32]"].',
        "model_type": "It must be a table, under a heading such as [moments.bet].",
        "dict_type": "It must be a table of names, under a heading such as [rules.payout].",
        "string_pattern_mismatch": _FORMS.get(fault.get("ctx", {}).get("pattern", "")),
    }.get(fault["type"]) or f"{message[:1].upper()}{message[1:].rstrip('.')}."
    raise MistakeError(message, path=path)


def _keys(path: list[str | int]) -> list[str]:
    field = Document.model_fields.get(str(path[0])) if path[1:] else None
    tables = (field.annotation, *get_args(field.annotation)) if field else ()
    models = (table for table in tables if isinstance(table, type) and issubclass(table, BaseModel))
    return [*next(models, Document).model_fields]


def is_path(description: str) -> bool:
    """Otherwise it is the name of a description that is shipped."""
    return not description.isidentifier()


def description_file(description: str) -> Path:
    return Path(description) if is_path(description) else SHIPPED / f"{description}.toml"
