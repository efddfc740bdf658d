"""Rewrite one transaction, as a client library or a gRPC stream saves it, as a node would give it.

They differ in how they write numbers (`400`, `"400"`, `"400n"`, a Long), bytes (base58, base64, a
list, a Buffer or a Uint8Array) and names (`logMessages`, `log_messages`, `LogMessages`).
"""

import re
from base64 import b64decode
from functools import lru_cache
from typing import Any

from fairwatch.chain.keys import is_signature, to_base58
from fairwatch.chain.transaction import MalformedTransactionError

Json = dict[str, Any]

_DIGITS = re.compile("([0-9]{1,20})n?")
_BASE64_ONLY = re.compile("[0OIl+/=]")
_MAX_BYTES = 10 * 2**10
_WORD_BITS = 26
SAVE = "Save what getTransaction returns"


def in_camel_case(value: Any) -> Json:
    """One level deep. Anything but an object is taken as an empty one."""
    return {_camel(name): each for name, each in value.items()} if isinstance(value, dict) else {}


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
            "accounts": [self._account(each) for each in accounts],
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
