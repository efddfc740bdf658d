"""The money that a transaction moved, in lamports and in tokens of either token program."""

from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from fairwatch.chain.transaction import MalformedTransactionError, Transaction, TransactionMeta

_Lamports = Annotated[int, Meta(ge=0)]


class Change(Struct, frozen=True, omit_defaults=True):
    account: str
    before: int
    after: int
    mint: str | None = None
    """None for lamports."""
    owner: str | None = None
    token_program: str | None = None
    """With `owner`: of a token account, where the node says."""

    @property
    def gain(self) -> int:
        return self.after - self.before


class Balances(Struct, frozen=True):
    fee_payer: str
    fee: int
    changes: list[Change]
    """An account that is not here kept its balance."""

    def gain(self, holder: str, mint: str | None = None) -> int:
        """Of an account, or in all token accounts that it owns. The network's fee is left out."""
        own = (e for e in self.changes if e.mint == mint and holder in (e.account, e.owner))
        return sum(each.gain for each in own) + self.fee * (
            (holder, mint) == (self.fee_payer, None)
        )


class _Units(Struct):
    amount: Annotated[str, Meta(pattern=r"\A[0-9]{1,20}\Z")]


class _TokenBalance(Struct, rename="camel"):
    account_index: Annotated[int, Meta(ge=0)]
    mint: str
    ui_token_amount: _Units
    owner: str | None = None
    program_id: str | None = None


def balances_of(transaction: Transaction, *, idle_tokens: bool = False) -> Balances | None:
    """None unless the record has the balance of every account, before and after.

    With `idle_tokens`, token accounts that kept their balance are listed too.
    """
    meta, keys = transaction.meta, transaction.account_keys()
    if meta is None or not keys:
        return None
    try:
        fee = msgspec.json.decode(meta.fee, type=_Lamports | None)
        before, after = _lamports(meta.pre_balances) or (), _lamports(meta.post_balances) or ()
        held, holds = map(_tokens, (meta.pre_token_balances, meta.post_token_balances))
    except (ValueError, RecursionError) as error:
        raise MalformedTransactionError(f"its balances are malformed: {error}") from None
    if fee is None or held is None or holds is None or not len(before) == len(after) == len(keys):
        return None
    changes = [*map(Change, keys, before, after)]
    # An account that was opened or closed in the transaction is listed on one side only.
    for (index, mint), token in sorted((held | holds).items()):
        if index >= len(keys):
            raise MalformedTransactionError("a token balance names an account that it lacks")
        units = (side.get((index, mint)) for side in (held, holds))
        was, now = (int(each.ui_token_amount.amount) if each else 0 for each in units)
        changes.append(Change(keys[index], was, now, mint, token.owner, token.program_id))
    return Balances(keys[0], fee, [e for e in changes if e.gain or (idle_tokens and e.mint)])


def fingerprints(meta: TransactionMeta | None) -> tuple[int | None, int | None]:
    """Of the balances in lamports, and of those in tokens. Each is None unless it can be read."""
    if meta is None:
        return None, None
    try:
        before, after = _lamports(meta.pre_balances), _lamports(meta.post_balances)
        held, holds = _token_list(meta.pre_token_balances), _token_list(meta.post_token_balances)
    except (ValueError, RecursionError):
        return None, None
    lamports = hash((before, after)) if before and after else None
    if held is None or holds is None:
        return lamports, None
    return lamports, hash((_amounts(held), _amounts(holds))) if held or holds else 0


def _amounts(listed: list[_TokenBalance]) -> frozenset[tuple[int, str, str]]:
    return frozenset((e.account_index, e.mint, e.ui_token_amount.amount) for e in listed)


_lamports = msgspec.json.Decoder(tuple[_Lamports, ...] | None).decode
_token_list = msgspec.json.Decoder(list[_TokenBalance] | None).decode


def _tokens(text: Raw) -> dict[tuple[int, str], _TokenBalance] | None:
    listed = _token_list(text)
    return None if listed is None else {(each.account_index, each.mint): each for each in listed}
