"""A transaction as `getTransaction` or `logsNotification` gives it, in any encoding."""

from base64 import b64decode
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct
from solders.transaction import VersionedTransaction

from fairwatch.chain.keys import from_base58, to_base58

# These bounds keep every number inside a signed 64-bit column, with room to add to it.
MAX_SLOT = 2**62
Slot = Annotated[int, Meta(ge=0, le=MAX_SLOT)]
UnixTime = Annotated[int, Meta(ge=0, le=2**37)]
BlockPosition = Annotated[int, Meta(ge=0, lt=2**31)]
Signature = Annotated[str, Meta(pattern=r"\A[0-9A-Za-z]{1,88}\Z")]

# The runtime's limit on an inner instruction is 10 KiB; base58 decoding is quadratic in it.
_MAX_DATA_CHARACTERS = 14_000
_AccountIndex = Annotated[int, Meta(ge=0)]
_NULL = Raw(b"null")


class MalformedTransactionError(ValueError):
    pass


class _Instruction(Struct, rename="camel", gc=False):
    program_id_index: _AccountIndex | None = None
    program_id: str | None = None
    accounts: list[_AccountIndex | str] = []
    data: Annotated[str, Meta(max_length=_MAX_DATA_CHARACTERS)] = ""
    stack_height: int | None = None
    parsed: Raw = _NULL


class _InnerInstructions(Struct, gc=False):
    index: _AccountIndex
    instructions: list[_Instruction]


class _LoadedAddresses(Struct, gc=False):
    writable: list[str] = []
    readonly: list[str] = []


class TransactionMeta(Struct, rename="camel", gc=False):
    err: Any
    log_messages: list[str] | None = None
    inner_instructions: list[_InnerInstructions] | None = None
    loaded_addresses: _LoadedAddresses | None = None
    # Parsed only for a game that asks for balances.
    fee: Raw = _NULL
    pre_balances: Raw = _NULL
    post_balances: Raw = _NULL
    pre_token_balances: Raw = _NULL
    post_token_balances: Raw = _NULL


class JsonBody(Struct, gc=False):
    signatures: Annotated[list[Signature], Meta(min_length=1)]
    # Most transactions are settled by their logs, so the message is parsed only on demand.
    message: Raw = Raw(b"{}")


class _ParsedKey(Struct, gc=False):
    pubkey: str


class _Header(Struct, rename="camel", gc=False):
    num_required_signatures: Annotated[int, Meta(ge=0)] = 1


class Message(Struct, rename="camel", gc=False):
    account_keys: list[str | _ParsedKey] = []
    instructions: list[_Instruction] = []
    recent_blockhash: str | None = None
    header: _Header | None = None
    static_account_keys: None = None
    """web3.js renames a versioned message's fields. That must not pass for an empty message."""


class Call(Struct, gc=False):
    """One executed instruction."""

    program: str
    accounts: list[str]
    data: str
    """In base58; empty where the node parsed the instruction for us."""
    inner: bool
    caller: str | None
    """None at the top level, and where the node left out the stack height."""
    depth: int | None = None
    """1 at the top level. None where the node left out the stack height."""
    parsed: Raw = _NULL


class _ReadMessage(Struct, gc=False):
    keys: list[str]
    signers: list[str]
    instructions: list[_Instruction]
    calls: list[Call] | None = None


class Transaction(Struct, rename="camel", dict=True):
    slot: Slot
    transaction: JsonBody | tuple[str, str]
    meta: TransactionMeta | None
    block_time: UnixTime | None = None
    transaction_index: BlockPosition | None = None

    @property
    def signature(self) -> str:
        if isinstance(self.transaction, JsonBody):
            return self.transaction.signatures[0]
        return str(_unpack(*self.transaction).signatures[0])

    @property
    def failed(self) -> bool:
        return self.meta is not None and self.meta.err is not None

    def notification(self) -> "Notification":
        err, logs = (self.meta.err, self.meta.log_messages) if self.meta else (None, None)
        return Notification(_Context(self.slot), _Logs(self.signature, err, logs))

    def message(self) -> Message:
        if isinstance(self.transaction, JsonBody):
            try:
                return _decode_message(self.transaction.message)
            except (ValueError, RecursionError) as error:
                raise MalformedTransactionError(f"its message is malformed: {error}") from None
        binary = _unpack(*self.transaction).message
        return Message(
            [str(key) for key in binary.account_keys],
            [
                _Instruction(call.program_id_index, None, [*call.accounts], to_base58(call.data))
                for call in binary.instructions
            ],
            str(binary.recent_blockhash),
            _Header(binary.header.num_required_signatures),
        )

    def signers(self) -> list[str]:
        """The fee payer comes first."""
        return self._read().signers

    def account_keys(self) -> list[str]:
        """Those that came from lookup tables too."""
        return self._read().keys

    def calls(self) -> Iterator[Call]:
        """Every instruction that the node reported, in the order of execution."""
        read = self._read()
        if read.calls is None:
            groups = self.meta.inner_instructions if self.meta else None
            read.calls = _calls(read.instructions, groups or (), read.keys)
        return iter(read.calls)

    def _read(self) -> _ReadMessage:
        """Events, inputs and balances each need the message, which is parsed once for all."""
        read: _ReadMessage | None = self.__dict__.get("read")
        if read is None:
            message, body, meta = self.message(), self.transaction, self.meta
            listed = message.account_keys
            keys = [key if isinstance(key, str) else key.pubkey for key in listed]
            # A parsed message lists them already.
            if meta and (loaded := meta.loaded_addresses) and keys == listed:
                keys += loaded.writable + loaded.readonly
            count = len(body.signatures) if isinstance(body, JsonBody) else 1
            required = message.header.num_required_signatures if message.header else 1
            read = _ReadMessage(keys, keys[: max(count, required)], message.instructions)
            self.__dict__["read"] = read
        return read


class _Context(Struct, gc=False):
    slot: Slot


class _Logs(Struct, gc=False):
    signature: Signature
    err: Any
    logs: list[str] | None = None


class Notification(Struct, gc=False):
    """The `result` of a `logsNotification` frame."""

    context: _Context
    value: _Logs


class NotificationParams(Struct, gc=False):
    result: Notification


_decode_message = msgspec.json.Decoder(Message).decode


def _calls(
    instructions: list[_Instruction], groups: Iterable[_InnerInstructions], keys: list[str]
) -> list[Call]:
    inner = {group.index: group.instructions for group in groups} if groups else {}
    if inner and max(inner) >= len(instructions):
        raise MalformedTransactionError("it has inner instructions without an outer one")
    calls = []
    for index, outer in enumerate(instructions):
        calls.append(call := _call(outer, keys, False, None))
        stack = [call.program]
        for instruction in inner.get(index, ()):
            height = instruction.stack_height
            stack = stack[: height - 1] if height and 2 <= height <= len(stack) + 1 else []
            calls.append(call := _call(instruction, keys, True, stack[-1] if stack else None))
            if stack:
                stack.append(call.program)
    return calls


def _call(instruction: _Instruction, keys: list[str], inner: bool, caller: str | None) -> Call:
    try:
        index = instruction.program_id_index
        program = instruction.program_id if index is None else keys[index]
        accounts = [key if isinstance(key, str) else keys[key] for key in instruction.accounts]
    except IndexError:
        raise MalformedTransactionError("an instruction names an account that it lacks") from None
    if program is None:
        raise MalformedTransactionError("an instruction names no program")
    depth = (instruction.stack_height if caller else None) if inner else 1
    return Call(program, accounts, instruction.data, inner, caller, depth, instruction.parsed)


def _unpack(data: str, encoding: str) -> VersionedTransaction:
    if encoding not in ("base64", "base58") or len(data) > _MAX_DATA_CHARACTERS:
        raise MalformedTransactionError("its body is not a transaction in base64 or base58")
    try:
        raw = b64decode(data, validate=True) if encoding == "base64" else from_base58(data)
        transaction = VersionedTransaction.from_bytes(raw)
    except ValueError:
        raise MalformedTransactionError(f"its {encoding} body is not a transaction") from None
    if not transaction.signatures:
        raise MalformedTransactionError("it has no signature")
    return transaction
