"""The money that a transaction moved: each balance's change, and the transfers behind it.

It travels as a record beside each of the transaction's events, or alone if there is none. It
depends on the transaction alone, so a stored one can be judged again under another rule.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import FIRST_INPUT, events_of
from fairwatch.chain.keys import TOKEN_2022
from fairwatch.chain.logs import data_of, invocations
from fairwatch.chain.transaction import (
    Call,
    MalformedTransactionError,
    Transaction,
    TransactionMeta,
)

_Lamports = Annotated[int, Meta(ge=0)]

FIRST_PAYMENT = FIRST_INPUT + 2**24
"""Records have positions from here on: those of events, that of a lone one, and those of inputs."""
_OF_INPUTS = FIRST_PAYMENT + 2**23
LONE_RECORD = _OF_INPUTS - 1

SYSTEM = "11111111111111111111111111111111"
TOKEN = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
NATIVE = (SYSTEM, TOKEN, TOKEN_2022)
# These move nothing, or only by calls that are listed in their turn.
INERT = (
    "ComputeBudget111111111111111111111111111111",
    "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr",
    "Memo1UhkJRfHyvLMcVucJwxXeuD728EqVDDwQDxFMNo",
    "ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL",
)
# By the first bytes of its data: the places of the account that pays and of the one that is paid.
# The amount follows those bytes.
_Parties = dict[bytes, tuple[int | None, int | None]]
_SYSTEM_MOVES: _Parties = {
    b"\x00\0\0\0": (0, 1),  # CreateAccount
    b"\x02\0\0\0": (0, 1),  # Transfer
    b"\x05\0\0\0": (0, 1),  # WithdrawNonceAccount
    b"\x0b\0\0\0": (0, 2),  # TransferWithSeed
}
_TOKEN_MOVES: _Parties = {
    b"\x03": (0, 1),  # Transfer
    b"\x07": (None, 1),  # MintTo
    b"\x08": (0, None),  # Burn
    b"\x0c": (0, 2),  # TransferChecked
    b"\x0e": (None, 1),  # MintToChecked
    b"\x0f": (0, None),  # BurnChecked
    b"\x1a\x01": (0, 2),  # TransferCheckedWithFee
}
# The same instructions as `jsonParsed` names them and their parties.
_PARSED_MOVES = {
    "createAccount": ("source", "newAccount"),
    "withdrawFromNonce": ("nonceAccount", "destination"),
    **dict.fromkeys(
        ("transfer", "transferWithSeed", "transferChecked", "transferCheckedWithFee"),
        ("source", "destination"),
    ),
    **dict.fromkeys(("mintTo", "mintToChecked"), ("", "account")),
    **dict.fromkeys(("burn", "burnChecked"), ("account", "")),
}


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
        held = (change for change in self.changes if holder in (change.account, change.owner))
        fee = self.fee if (holder, mint) == (self.fee_payer, None) else 0
        return sum(change.gain for change in held if change.mint == mint) + fee


class _Units(Struct):
    amount: Annotated[str, Meta(pattern=r"\A[0-9]{1,20}\Z")]
    decimals: Any = None


class _TokenBalance(Struct, rename="camel"):
    account_index: Annotated[int, Meta(ge=0)]
    mint: str
    ui_token_amount: _Units
    owner: str | None = None
    program_id: str | None = None


def balances_of(transaction: Transaction, *, idle_tokens: bool = False) -> Balances | None:
    """None unless the record has the balance of every account, before and after.

    With `idle_tokens`, token accounts that kept their balance are listed too, and so is every
    account of a transaction that failed.
    """
    if (meta := transaction.meta) is None:
        return None
    try:
        if (held := _tokens(meta.pre_token_balances)) is None:
            return None
        fee = _fee(meta.fee)
        before, after = _lamports(meta.pre_balances) or (), _lamports(meta.post_balances) or ()
        holds = _tokens(meta.post_token_balances)
    except (ValueError, RecursionError) as error:
        raise MalformedTransactionError(f"its balances are malformed: {error}") from None
    keys = transaction.account_keys()
    if fee is None or holds is None or not 0 < len(before) == len(after) == len(keys):
        return None
    every = idle_tokens and transaction.failed
    lamports = zip(keys, before, after, strict=True)
    changes = [Change(key, was, now) for key, was, now in lamports if was != now or every]
    # An account that was opened or closed in the transaction is listed on one side only.
    for (index, mint), token in sorted((held | holds).items()):
        if index >= len(keys):
            raise MalformedTransactionError("a token balance names an account that it lacks")
        units = (side.get((index, mint)) for side in (held, holds))
        was, now = (int(held.ui_token_amount.amount) if held else 0 for held in units)
        if was != now or idle_tokens:
            changes.append(Change(keys[index], was, now, mint, token.owner, token.program_id))
    return Balances(keys[0], fee, changes)


def decimals_in(meta: TransactionMeta) -> dict[str, int | None]:
    """By mint, of a record whose balances were read."""
    sides = (
        _token_list(each) or () for each in (meta.pre_token_balances, meta.post_token_balances)
    )
    given = {each.mint: each.ui_token_amount.decimals for side in sides for each in side}
    return {mint: each if type(each) is int and each >= 0 else None for mint, each in given.items()}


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


_fee = msgspec.json.Decoder(_Lamports | None).decode
_lamports = msgspec.json.Decoder(tuple[_Lamports, ...] | None).decode


_token_list = msgspec.json.Decoder(list[_TokenBalance] | None).decode


def _tokens(text: Raw) -> dict[tuple[int, str], _TokenBalance] | None:
    listed = _token_list(text)
    return None if listed is None else {(each.account_index, each.mint): each for each in listed}


class Move(Struct, frozen=True, omit_defaults=True):
    source: str
    to: str
    """With `source`: empty where tokens are minted or burnt."""
    amount: int
    tokens: bool = False


class Step(Struct, omit_defaults=True):
    """A call of the casino with all that it called, or one instruction outside such calls."""

    program: str
    accounts: list[str] = []
    """Empty for an instruction whose whole effect is in `moves`."""
    moves: list[Move] = []
    events: list[bytes] = []
    cut: bool = False
    """The log ends before the call does, so it may have had more events."""


class Movements(Struct):
    signers: list[str]
    steps: list[Step]
    balances: Balances
    """Every token account is listed, changed or not."""


class PaymentRecord(Struct, omit_defaults=True):
    event: bytes
    """The one that it travels beside. Empty if there is none."""
    movements: Movements
    failed: bool = False


class _Parsed(Struct):
    type: str = ""
    info: dict[str, Any] = {}


_decode_record = msgspec.json.Decoder(PaymentRecord).decode
_decode_parsed = msgspec.json.Decoder(_Parsed | None).decode


def record_position(event_position: int) -> int:
    if event_position < FIRST_INPUT:
        return FIRST_PAYMENT + event_position
    return _OF_INPUTS + event_position - FIRST_INPUT


def event_position(record_position: int) -> int:
    if record_position < _OF_INPUTS:
        return record_position - FIRST_PAYMENT
    return FIRST_INPUT + record_position - _OF_INPUTS


# The engine reads a record for the ledger, and at once again for its round.
@lru_cache(maxsize=1)
def read_record(payload: bytes) -> PaymentRecord:
    try:
        return _decode_record(payload)
    except (ValueError, RecursionError):
        raise UndecodableError("it is no record of a payment that we can read") from None


def movements_of(
    transaction: Transaction, program: str, emitted: Sequence[bytes] | None = None
) -> Movements | None:
    """None if the record lacks balances. Raise MalformedTransactionError.

    `emitted` is all that the program emitted, if that is known. It spares reading the log again.
    """
    balances = balances_of(transaction, idle_tokens=True)
    if balances is None or transaction.meta is None:
        return None
    calls = [*transaction.calls()]
    active = [call for call in calls if call.program not in INERT]
    if emitted is not None and (step := _sole_step(active, program, emitted)):
        return Movements(transaction.signers(), [step], balances)
    own = invocations(transaction.meta.log_messages or (), calls, {program})
    paired = all(invocation.data is not None for invocation in own)
    unseen = iter(own if paired else ())
    steps: list[Step] = []
    running: Step | None = None
    running_at = 0
    for call in calls:
        # Where the node gives no depth, only what a top-level call made is surely its own.
        depth = call.depth or (2 if running_at == 1 else 0)
        running = running if depth > running_at else None
        if call.program == program:
            invocation = next(unseen, None)
            if running is None:
                steps.append(running := Step(program, call.accounts))
                running_at = call.depth or 2
            if invocation:
                running.events += events_of(invocation)
                running.cut |= not (invocation.frame and invocation.frame.returned)
        elif running:
            running.moves += filter(None, [_move(call)])
        elif call.program not in INERT:
            move = _move(call) if call.depth else None
            steps.append(
                Step(call.program, moves=[move]) if move else Step(call.program, _given(call))
            )
    if not paired:
        ours = [step for step in steps if step.program == program]
        steps = [step for step in steps if step.program != program]
        accounts = [account for step in ours for account in step.accounts]
        moves = [move for step in ours for move in step.moves]
        steps.append(Step(program, accounts, moves, [e for call in own for e in events_of(call)]))
    return Movements(transaction.signers(), steps, balances)


def _sole_step(calls: list[Call], program: str, emitted: Sequence[bytes]) -> Step | None:
    """Most transactions are one call of the program, with what that calls."""
    if not calls or calls[0].program != program or calls[0].inner:
        return None
    if any(call.program == program or not call.inner for call in calls[1:]):
        return None
    return Step(program, calls[0].accounts, [*filter(None, map(_move, calls[1:]))], [*emitted])


def _move(call: Call) -> Move | None:
    if call.program not in NATIVE:
        return None
    tokens = call.program != SYSTEM
    if (parsed := _parsed(call)).type in _PARSED_MOVES:
        info = parsed.info
        units = info.get("tokenAmount", info)
        amount = str(units.get("amount", info.get("lamports"))) if isinstance(units, dict) else ""
        source, to = (str(info.get(name, "")) for name in _PARSED_MOVES[parsed.type])
        readable = amount.isdecimal() and len(amount) <= 20
        return Move(source, to, int(amount), tokens) if readable else None
    data = data_of(call)
    for tag, places in (_TOKEN_MOVES if tokens else _SYSTEM_MOVES).items():
        whole = len(data) >= len(tag) + 8 and len(call.accounts) > max(at or 0 for at in places)
        if whole and data.startswith(tag):
            source, to = ("" if place is None else call.accounts[place] for place in places)
            return Move(source, to, int.from_bytes(data[len(tag) :][:8], "little"), tokens)
    return None


def _given(call: Call) -> list[str]:
    named = (value for value in _parsed(call).info.values() if isinstance(value, str))
    return [*dict.fromkeys(call.accounts or named)]


def _parsed(call: Call) -> _Parsed:
    try:
        return _decode_parsed(call.parsed) or _Parsed()
    except (ValueError, RecursionError):
        return _Parsed()
