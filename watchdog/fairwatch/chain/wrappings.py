"""Find the transactions in one saved JSON value, and rewrite each as a node would give it."""

import re
from base64 import b64decode
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from fairwatch.chain.keys import is_signature, to_base58
from fairwatch.chain.transaction import MalformedTransactionError, Notification, Slot, Transaction

Json = dict[str, Any]

_DIGITS = re.compile("([0-9]{1,20})n?")
_BASE64_ONLY = re.compile("[0OIl+/=]")
_MAX_BYTES = 10 * 2**10
_WORD_BITS = 26
SAVE = "Save what getTransaction returns"

FETCH = "Fetch each transaction with getTransaction, and save that"
TOO_DEEP = "the record is nested too deeply"

_MAX_WRAPPING = 8
_NEITHER = "not a getTransaction result or logsNotification frame"
_NULL = "the node returned null for this transaction; fetch it again"
_ENVELOPES = ("result", "params", "value", "transaction", "transactions")
# Where a table's row keeps a whole reply as text.
_TEXT_COLUMNS = ("data", "json", "raw", "response", "tx")
_INHERITED = ("slot", "blockTime")
# As seconds these are thousands of years away. As milliseconds they begin in 2001.
_MILLISECONDS = range(10**12, 10**13)
# By the keys that tell it: a record that does not hold what an audit needs.
_LACKING = {
    ("confirmationStatus", "signature"): f"this is only a signature, with no log. {FETCH}",
    ("signature", "logMessages"): f"it has a log, but lacks `transaction` and `meta`. {FETCH}",
    ("signature",): f"it lacks the log, as an explorer's or a provider's summary does. {FETCH}",
    ("confirmationStatus",): "this is only a status. Run `solana confirm` with -v",
    ("signatures", "message"): f"it lacks `meta`, which holds the log and the outcome. {FETCH}",
    ("logs",): f"it lacks a signature, as a simulation does. {FETCH}",
    ("logMessages",): f"this is only `meta`, with no signature or slot. {FETCH}",
    ("format", "events"): "this is a round's evidence file. Give it to `fairwatch verify`",
    ("address", "instructions"): "this is an IDL. Give it with --idl",
}


def in_camel_case(value: Any) -> Json:
    """One level deep. Anything but an object is taken as an empty one."""
    return {_camel(name): item for name, item in value.items()} if isinstance(value, dict) else {}


def integer(value: Any) -> Any:
    """What is no whole number is left for the decoder, which says where it stands."""
    match value:
        case str(text) | {"$numberLong": str(text)} | {"$numberInt": str(text)} if (
            digits := _DIGITS.fullmatch(text)
        ):
            return int(digits[1])
        case {"low": int(low), "high": int(high)}:  # protobuf.js, whose halves are signed.
            return high % 2**32 << 32 | low % 2**32
        case float() if value.is_integer():
            return int(value)
    return value


def as_a_node_gives(record: Json) -> Json:
    """Return `transaction` and `meta`. Raise MalformedTransactionError, saying what is lacking."""
    body, meta = record["transaction"], record.get("meta")
    try:
        if isinstance(body, dict):
            dialect = _Dialect(record, body := in_camel_case(body))
            body = dialect.body(body)
        else:
            dialect = _Dialect(record, {})
            if isinstance(body, str):
                body = [body, "base64" if _BASE64_ONLY.search(body) else "base58"]
        return {"transaction": body, "meta": dialect.meta(meta) if isinstance(meta, dict) else meta}
    except MalformedTransactionError:
        raise
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise MalformedTransactionError(
            f"its keys, instructions or balances are in no known form. {SAVE}"
        ) from None


@lru_cache(maxsize=1024)
def _camel(name: str) -> str:
    if is_signature(name):
        return name
    return re.sub("(?<=[a-z])_([a-z])", lambda found: found[1].upper(), name[:1].lower() + name[1:])


class _Dialect:
    def __init__(self, record: Json, body: Json) -> None:
        first = next(iter(body.get("signatures") or ()), "")
        # 64 bytes in base64 always end so, and base58 has no such character.
        self._base64 = isinstance(first, str) and first.endswith("==")
        self._protobuf = self._base64 or "isVote" in record or not isinstance(first, str)
        """Then a field that is zero, empty or unset may be left out."""

    def body(self, body: Json) -> Json:
        if not body.get("signatures"):
            raise MalformedTransactionError(
                f"it lacks its signature, as getConfirmedTransaction's does in web3.js. {SAVE}"
            )
        signatures = [*map(self._base58, body["signatures"])]
        # The signature is what tells one transaction's events from another's.
        if self._protobuf and not is_signature(signatures[0]):
            raise MalformedTransactionError(f"its first signature is not 64 bytes long. {SAVE}")
        if "message" not in body:
            return {"signatures": signatures}
        message = in_camel_case(body["message"])
        keys = message.get("accountKeys") or message.get("staticAccountKeys") or ()
        instructions = message.get("instructions") or message.get("compiledInstructions") or ()
        header = {name: integer(n) for name, n in in_camel_case(message.get("header")).items()}
        written = {
            "accountKeys": [*map(self._key, keys)],
            "instructions": [*map(self._instruction, instructions)],
            "recentBlockhash": self._base58(message.get("recentBlockhash") or "") or None,
            "header": header or None,
        }
        return {"signatures": signatures, "message": written}

    def meta(self, given: Json) -> Json:
        meta = in_camel_case(given)
        if not ("err" in meta or "status" in meta or self._protobuf):
            raise MalformedTransactionError(
                f"it lacks meta.err, so it may have failed. {SAVE}, with its nulls"
            )
        status = in_camel_case(meta.get("status"))
        failed = meta.get("err") is not None or status.get("err") is not None
        loaded = in_camel_case(meta.get("loadedAddresses")) or {
            "writable": meta.get("loadedWritableAddresses"),
            "readonly": meta.get("loadedReadonlyAddresses"),
        }
        each_of = {
            "logMessages": lambda line: line,
            "innerInstructions": self._inner,
            "preBalances": integer,
            "postBalances": integer,
            "preTokenBalances": self._token_balance,
            "postTokenBalances": self._token_balance,
        }
        written: Json = {
            "err": "failed" if failed else None,
            "fee": integer(meta.get("fee")),
            "loadedAddresses": {k: [*map(self._base58, v or ())] for k, v in loaded.items()},
        }
        for name, write in each_of.items():
            listed = meta.get(name, [] if self._protobuf else None)
            listed = None if meta.get(f"{name}None") else listed
            written[name] = [*map(write, listed)] if isinstance(listed, list) else listed
        return written

    def _inner(self, given: Json) -> Json:
        old = in_camel_case(given)
        index = integer(old.get("index", 0) if self._protobuf else old["index"])
        instructions = [*map(self._instruction, old.get("instructions", ()))]
        return {"index": index, "instructions": instructions}

    def _instruction(self, given: Json) -> Json:
        old = in_camel_case(given)
        accounts = old.get("accounts") or old.get("accountKeyIndexes") or []
        if not isinstance(accounts, list):
            accounts = [*self._bytes(accounts)]
        return {
            "programIdIndex": integer(old.get("programIdIndex", 0 if self._protobuf else None)),
            "programId": old.get("programId") and self._base58(old["programId"]),
            "accounts": [self._account(account) for account in accounts],
            "data": self._base58(old.get("data") or ""),
            "stackHeight": integer(old.get("stackHeight")),
            "parsed": old.get("parsed"),
        }

    def _token_balance(self, given: Json) -> Json:
        old = in_camel_case(given)
        index = old.get("accountIndex", 0 if self._protobuf else None)
        units = {"amount": str(integer(in_camel_case(old["uiTokenAmount"])["amount"]))}
        return old | {"accountIndex": integer(index), "uiTokenAmount": units}

    def _account(self, account: Any) -> Any:
        """Its place among the keys or, in a parsed instruction, its address."""
        is_place = not isinstance(account, dict) and len(str(account)) < 32
        return integer(account) if is_place else self._base58(account)

    def _key(self, key: Any) -> Any:
        # It stays an object, since that shows that keys from lookup tables are listed too.
        if address := in_camel_case(key).get("pubkey"):
            return {"pubkey": self._base58(address)}
        return self._base58(key)

    def _base58(self, value: Any) -> str:
        is_base58 = isinstance(value, str) and not self._base64
        return value if is_base58 else to_base58(self._bytes(value))

    def _bytes(self, value: Any) -> bytes:
        match value:
            case str() if self._base64:
                raw = b64decode(value, validate=True)
            case {"type": "Buffer", "data": list(items)} | list(items):
                raw = bytes(map(integer, items))
            case {"_bn": str(digits)}:  # A PublicKey, before web3.js wrote those in base58.
                raw = int(digits, 16).to_bytes(32, "big")
            case {"_bn": {"words": list(words)} as number}:  # The same, as a database keeps it.
                # bn.js leaves stale words beyond its length.
                used = enumerate(words[: integer(number.get("length"))])
                raw = sum(integer(word) << _WORD_BITS * at for at, word in used).to_bytes(32, "big")
            case _:
                raw = bytes(integer(value[str(place)]) for place in range(len(value)))
        # Writing base58 takes time by the square of the length.
        if len(raw) > _MAX_BYTES:
            raise MalformedTransactionError("an instruction is longer than the runtime allows")
        return raw


class Slotless(Struct):
    """`solana confirm` leaves the slot out. This transaction's is 0."""

    transaction: Transaction


class Block(Struct, rename="camel"):
    """A block names its parent's slot, and not its own. Unless `slot` does, each has 0."""

    blockhash: str
    previous_blockhash: str
    parent_slot: Slot
    slot: Slot | None = None
    transactions: list[Transaction] = []


Found = Transaction | Notification | Slotless | Block | str
"""A string says why a part cannot be used."""


def unwrap(value: Any, around: Json, depth: int = 0, *, quoted: bool = True) -> Iterator[Found]:
    """`around` holds the slot, time, signature and outcome that the value's wrappings give.

    `quoted` says that text here may be a record, and is nothing that a player wrote, like a memo.
    """
    if depth > _MAX_WRAPPING:
        yield TOO_DEEP
    elif value is None:
        yield _NULL
    elif isinstance(value, list):
        for item in value:
            yield from unwrap(item, around, depth + 1, quoted=quoted)
    elif isinstance(value, dict):
        yield from _unwrap_object(in_camel_case(value), around, depth, quoted)
    elif quoted and isinstance(value, str) and value.startswith(("{", "[")):
        # What `to_json()` returns is text, and json.dump then quotes it.
        try:
            inner = msgspec.json.decode(value)
        except (ValueError, RecursionError):
            yield f"{_NEITHER}: it is text that is not valid JSON"
        else:
            yield from unwrap(inner, around, depth + 1)
    else:
        yield f"{_NEITHER}: it is a single value. {FETCH}"


def _unwrap_object(record: Json, around: Json, depth: int, quoted: bool) -> Iterator[Found]:
    own = in_camel_case(record.get("context") or record.get("ctx")) | record
    around = around | {name: integer(own[name]) for name in _INHERITED if own.get(name) is not None}
    if isinstance(time := around.get("blockTime"), int) and time in _MILLISECONDS:
        around["blockTime"] = time // 1000
    if isinstance(signature := record.get("signature"), str) and is_signature(signature):
        # An `err` is a transaction's own only where it stands beside that one's signature.
        around["beside"] = {name: record[name] for name in ("signature", "err") if name in record}
    try:
        if _is_body(record.get("transaction")):
            yield _transaction(record, around)
        elif record.keys() >= {"signatures", "message", "meta"}:
            yield _transaction(record | {"transaction": record}, around)
        elif "parentSlot" in record and "blockhash" in record:
            yield from _block(record, around)
        else:
            yield from _search(record, around, depth, quoted) or _by_itself(record, around)
    except MalformedTransactionError as error:
        yield f"not a usable transaction: {error}"
    except msgspec.ValidationError as error:
        yield f"{_NEITHER}: {str(error)[:200]}. {SAVE}, unchanged"


def _is_body(value: Any) -> bool:
    """As against a whole record that is kept under the name `transaction`."""
    if isinstance(value, str):
        return not value.startswith("{")
    return bool(value) and not (isinstance(value, dict) and "transaction" in value)


def _search(record: Json, around: Json, depth: int, quoted: bool) -> list[Found]:
    """A script may keep transactions under any name, and notes of any kind beside them."""
    envelope = next((name for name in _ENVELOPES if name in record), None)
    found: list[Found] = []
    for name, value in record.items():
        meant = name == envelope or is_signature(name)
        as_text = quoted and (meant or name in _TEXT_COLUMNS)
        part = [*unwrap(value, around, depth + 1, quoted=as_text)]
        # A number only acknowledges a subscription, and an error explains a null.
        meant &= name != "result" or not (isinstance(value, int) or record.get("error"))
        items = value if isinstance(value, list) else [value]
        meant |= any("transaction" in in_camel_case(item) for item in items)
        if meant or not all(isinstance(item, str) for item in part):
            found += part
    return found


def _by_itself(record: Json, around: Json) -> list[Found]:
    """For an object that holds no transaction: its log, or what it lacks."""
    meta = in_camel_case(record.get("meta"))
    log = record | ({"logs": meta["logMessages"], **meta} if "logMessages" in meta else {})
    if "signature" in log and isinstance(log.get("logs", {}), list | None):
        if "slot" not in around:
            return ["this log lacks its slot. Save the notification's `context` with it"]
        if "err" not in log:
            return [f"this log lacks `err`, so it may have failed. {SAVE}, with its nulls"]
        return [msgspec.convert({"context": around, "value": log}, Notification)]
    if record.get("error"):
        return ["this is an RPC error, not a transaction; fetch it again"]
    if isinstance(record.get("result"), int) or [] in map(record.get, _ENVELOPES):
        return []
    lacks = (why for names, why in _LACKING.items() if record.keys() >= {*names})
    return [next(lacks, f"{_NEITHER}: no slot and transaction. {FETCH}")]


def _transaction(record: Json, around: Json) -> Transaction | Slotless | str:
    geyser_index = record.get("index") if "isVote" in record else None
    index = integer(record.get("transactionIndex", geyser_index))
    parts = as_a_node_gives(_completed(record, around.get("beside", {})))
    whole = {"slot": 0, **around, **parts, "transactionIndex": index}
    transaction = msgspec.json.decode(msgspec.json.encode(whole), type=Transaction)
    if "slot" in around:
        return transaction
    if transaction.block_time is None or transaction.meta is None:
        return f"it lacks its slot. {FETCH}"
    return Slotless(transaction)


def _completed(record: Json, beside: Json) -> Json:
    """A table may keep the signature and the outcome in columns, and drop them from the rest."""
    if not beside or not isinstance(record["transaction"], dict):
        return record
    body, meta = in_camel_case(record["transaction"]), record.get("meta")
    body["signatures"] = body.get("signatures") or [beside["signature"]]
    lacks_outcome = isinstance(meta, dict) and not in_camel_case(meta).keys() & {"err", "status"}
    is_named = isinstance(body["signatures"], list) and body["signatures"][0] == beside["signature"]
    if lacks_outcome and is_named and "err" in beside:
        meta = in_camel_case(meta) | {"err": beside["err"]}
    return record | {"transaction": body, "meta": meta}


def _block(record: Json, around: Json) -> Iterator[Found]:
    head = {name: record.get(name) for name in ("blockhash", "previousBlockhash")}
    head |= {"parentSlot": integer(record["parentSlot"]), "slot": around.get("slot")}
    block = msgspec.convert(head, Block)
    listed = record.get("transactions")
    if not isinstance(listed, list) or any(_is_only_accounts(entry) for entry in listed[:1]):
        yield 'this block lacks its transactions\' logs. Ask for transactionDetails "full"'
        listed = []
    for index, given in enumerate(listed):
        entry = in_camel_case(given) | {"transactionIndex": index}
        for found in _unwrap_object(entry, {"slot": 0} | around, _MAX_WRAPPING, quoted=False):
            if isinstance(found, Transaction):
                block.transactions.append(found)
            else:
                yield found
    yield block


def _is_only_accounts(entry: Any) -> bool:
    return "accountKeys" in in_camel_case(in_camel_case(entry).get("transaction"))
