"""The money that a transaction moved: each balance's change, and the transfers behind it.

It travels as a record beside each of the transaction's events, or alone if there is none. It
depends on the transaction alone, so a stored one can be judged again under another rule.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, repeat, starmap
from operator import ne
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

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
_FEE_EXTENSION = b"\x1a"
_TOKEN_MOVES: _Parties = {
    b"\x03": (0, 1),  # Transfer
    b"\x07": (None, 1),  # MintTo
    b"\x08": (0, None),  # Burn
    b"\x0c": (0, 2),  # TransferChecked
    b"\x0e": (None, 1),  # MintToChecked
    b"\x0f": (0, None),  # BurnChecked
    _FEE_EXTENSION + b"\x01": (0, 2),  # TransferCheckedWithFee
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


class Change(Struct, frozen=True, omit_defaults=True, gc=False):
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


class Balances(Struct, frozen=True, gc=False):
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
    changed = repeat(True) if idle_tokens and meta.err is not None else map(ne, before, after)
    changes = [*starmap(Change, compress(zip(keys, before, after, strict=True), changed))]
    if held or holds:
        tokens = _token_changes(keys, held, holds)
        changes += (change for change in tokens if idle_tokens or change.gain)
    return Balances(keys[0], fee, changes)


def decimals_in(meta: TransactionMeta) -> dict[str, int | None]:
    """By mint, of a record whose balances were read."""
    sides = (_tokens(each) or () for each in (meta.pre_token_balances, meta.post_token_balances))
    given = {each.mint: each.ui_token_amount.decimals for side in sides for each in side}
    return {mint: each if type(each) is int and each >= 0 else None for mint, each in given.items()}


def _token_changes(
    keys: list[str], held: list[_TokenBalance], holds: list[_TokenBalance]
) -> Iterator[Change]:
    before, after = ({(e.account_index, e.mint): e for e in side} for side in (held, holds))
    # An account that was opened or closed in the transaction is listed on one side only.
    for place, token in sorted((before | after).items()):
        if token.account_index >= len(keys):
            raise MalformedTransactionError("a token balance names an account that it lacks")
        was = int(before[place].ui_token_amount.amount) if place in before else 0
        now = int(token.ui_token_amount.amount) if place in after else 0
        yield Change(keys[token.account_index], was, now, token.mint, token.owner, token.program_id)


def fingerprints(meta: TransactionMeta | None) -> tuple[int | None, int | None]:
    """Of the balances in lamports, and of those in tokens. Each is None unless it can be read."""
    if meta is None:
        return None, None
    try:
        before, after = _lamports(meta.pre_balances), _lamports(meta.post_balances)
        held, holds = _tokens(meta.pre_token_balances), _tokens(meta.post_token_balances)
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
_tokens = msgspec.json.Decoder(list[_TokenBalance] | None).decode


class Move(Struct, frozen=True, omit_defaults=True, gc=False):
    source: str
    to: str
    """With `source`: empty where tokens are minted or burnt."""
    amount: int
    tokens: bool = False


class Step(Struct, omit_defaults=True, gc=False):
    """A call of the casino with all that it called, or one instruction outside such calls."""

    program: str
    accounts: list[str] = []
    """Empty for an instruction whose whole effect is in `moves`."""
    moves: list[Move] = []
    events: list[bytes] = []
    cut: bool = False
    """The log ends before the call does, so it may have had more events."""


class Movements(Struct, gc=False):
    signers: list[str]
    steps: list[Step]
    balances: Balances
    """Every token account is listed, changed or not."""


class PaymentRecord(Struct, omit_defaults=True, gc=False):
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
    if emitted is not None and (step := _sole_step(calls, program, emitted)):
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
    step = None
    for call in calls:
        if call.program in INERT:
            continue
        if step is None and call.program == program and not call.inner:
            step = Step(program, call.accounts, [], [*emitted])
        elif step is None or call.program == program or not call.inner:
            return None
        elif move := _move(call):
            step.moves.append(move)
    return step


def _move(call: Call) -> Move | None:
    if call.program not in NATIVE:
        return None
    tokens = call.program != SYSTEM
    if not call.data and (parsed := _parsed(call)).type in _PARSED_MOVES:
        info = parsed.info
        units = info.get("tokenAmount", info)
        amount = str(units.get("amount", info.get("lamports"))) if isinstance(units, dict) else ""
        source, to = (str(info.get(name, "")) for name in _PARSED_MOVES[parsed.type])
        readable = amount.isdecimal() and len(amount) <= 20
        return Move(source, to, int(amount), tokens) if readable else None
    data, accounts = data_of(call), call.accounts
    size = (2 if data[:1] == _FEE_EXTENSION else 1) if tokens else 4
    places = (_TOKEN_MOVES if tokens else _SYSTEM_MOVES).get(data[:size])
    if places is None or len(data) < size + 8 or len(accounts) <= (places[1] or 0):
        return None
    source = "" if places[0] is None else accounts[places[0]]
    to = "" if places[1] is None else accounts[places[1]]
    return Move(source, to, int.from_bytes(data[size : size + 8], "little"), tokens)


def _given(call: Call) -> list[str]:
    named = (value for value in _parsed(call).info.values() if isinstance(value, str))
    return [*dict.fromkeys(call.accounts or named)]


def _parsed(call: Call) -> _Parsed:
    try:
        return _decode_parsed(call.parsed) or _Parsed()
    except (ValueError, RecursionError):
        return _Parsed()
