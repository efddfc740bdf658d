"""Who the casino is and whom it pays, as `init` learns that or the auditor writes it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from msgspec import Struct
from pydantic import AfterValidator, Field, model_validator

from fairwatch.chain.keys import USUAL_SEEDS, is_address
from fairwatch.model.rounds import WRAPPED_SOL
from fairwatch.model.setting_types import Address, Section

SOL = "SOL"
_Place = Annotated[int, Field(ge=0, lt=256)]


def mint_of(token: str) -> str:
    return WRAPPED_SOL if token == SOL else token


def token_of(mint: str) -> str:
    """As a rule names it: SOL and wrapped SOL are one token."""
    return SOL if mint == WRAPPED_SOL else mint


def _token(text: str) -> str:
    if text != SOL and not is_address(text):
        raise ValueError(f'must be "{SOL}" or the address of a mint')
    return text


TokenName = Annotated[str, AfterValidator(_token)]


class LedgerSettings(Section):
    """The `[ledger]` table. Whatever it leaves empty is worked out from the transactions."""

    operators: Annotated[list[Address], Field(max_length=256)] = []
    """The casino's own keys and wallets."""
    bank: Annotated[list[Address], Field(max_length=256)] = []
    """The accounts that take stakes and pay wins. For tokens, name their owner."""


class PaymentRule(Section):
    """With neither `wallet_seed` nor `place`, the account that the event names is paid."""

    tokens: Annotated[list[TokenName], Field(min_length=1, max_length=64)]
    wallet_seed: Annotated[str, Field(pattern="^[ -~]{0,32}$")] | None = None
    """The event's account is derived from this text and the wallet, and the wallet is paid."""
    place: _Place | None = None
    """The call's account in this place is paid, counting from 0."""
    user_place: _Place | None = None
    """With `place`: where the event's account then stands, if the call is given it."""
    net_of_stake: bool = False
    """The event's own stake leaves the same balance in the same transaction."""
    operators: list[Address] = []
    """The casino's keys. It answers for all of a transaction that they alone signed."""

    @model_validator(mode="after")
    def _names_one_account(self) -> Self:
        if self.wallet_seed is not None and self.place is not None:
            raise ValueError("give wallet_seed or place, not both")
        if self.user_place is not None and self.place is None:
            raise ValueError("user_place needs place")
        return self


@dataclass(frozen=True, eq=False, slots=True)
class Declaration:
    """What one of a transaction's events says about money."""

    event: bytes
    step: int
    """Which of the transaction's steps emitted it."""
    player: str
    pays: int
    stakes: int | None
    """None if a stake is placed and the layout does not say how large."""
    rule: PaymentRule | None

    def under(self, rule: PaymentRule) -> "Declaration":
        return replace(self, rule=rule)


Doubt = Literal[
    "meddled",
    "surplus",
    "shared",
    "unplaced",
    "cut",
    "rent",
    "withheld",
    "stake",
    "other_token",
    "free",
]


class Receipt(Struct, frozen=True):
    paid: int
    token: str
    holder: str = ""
    doubt: Doubt | None = None
    """Why `paid` proves nothing."""
    together: int = 1
    """How many payments to the holder could not be told apart."""


def likely_seeds(idl_document: Any) -> list[str]:
    """The texts with which a program may derive a user account from a wallet."""
    return [*dict.fromkeys([*_seeds_in(idl_document), *USUAL_SEEDS])]


def _seeds_in(document: Any) -> Iterator[str]:
    """The constant seeds that an Anchor IDL gives for its derived accounts."""
    unread = [document.get("instructions")]
    while unread:
        value = unread.pop()
        if isinstance(value, dict) and value.get("kind") == "const":
            with suppress(TypeError, ValueError):
                seed = value.get("value")
                text = bytes(seed).decode() if isinstance(seed, list) else seed
                yield PaymentRule(tokens=[SOL], wallet_seed=text).wallet_seed or ""
        elif isinstance(value, dict | list):
            unread += value.values() if isinstance(value, dict) else value
