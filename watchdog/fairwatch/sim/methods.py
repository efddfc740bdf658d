"""The RPC methods of a simulated node, as a node that has reached slot `tip` answers them."""

from base64 import b64encode
from collections.abc import Callable
from typing import Any

import msgspec

from fairwatch.chain.accounts import UPGRADEABLE_LOADER
from fairwatch.chain.keys import is_address, is_signature
from fairwatch.sim.archive import Archive
from fairwatch.sim.chain import Block

INVALID_PARAMS, METHOD_NOT_FOUND = -32602, -32601

_HONOUR_MIN_CONTEXT_SLOT = {"getAccountInfo", "getSignaturesForAddress", "getSlot"}
_READ_HISTORY = {"getBlock", "getSignaturesForAddress", "getTransaction"}
_PROGRAM_TAG = b"\2\0\0\0"
_RENT_EXEMPT_EPOCH = 2**64 - 1


class NodeError(Exception):
    """Answered as a JSON-RPC error inside HTTP 200."""

    def __init__(self, code: int, message: str = "simulated error", data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data

    def to_json(self) -> dict[str, Any]:
        error = {"code": self.code, "message": str(self)}
        return error if self.data is None else error | {"data": self.data}


def answer(archive: Archive, tip: int, method: str, params: list[Any]) -> Any:
    if method not in _METHODS:
        raise NodeError(METHOD_NOT_FOUND, "Method not found")
    given = params[-1] if params and isinstance(params[-1], dict) else {}
    options = {name: value for name, value in given.items() if value is not None}
    if method in _READ_HISTORY and options.get("commitment") == "processed":
        raise NodeError(INVALID_PARAMS, "Method does not support commitment below `confirmed`")
    if method in _HONOUR_MIN_CONTEXT_SLOT and options.get("minContextSlot", 0) > tip:
        raise NodeError(-32016, "Minimum context slot has not been reached", {"contextSlot": tip})
    return _METHODS[method](archive, tip, params[0] if params else None, options)


def _require(well_formed: bool) -> None:
    if not well_formed:
        raise NodeError(INVALID_PARAMS, "Invalid param: Invalid")


def _signatures(archive: Archive, tip: int, address: str, options: dict[str, Any]) -> Any:
    _require(is_address(address))
    limit = options.get("limit", 1000)
    if not 1 <= limit <= 1000:
        raise NodeError(INVALID_PARAMS, "Invalid limit; max 1000")
    cursors = {
        name: archive.by_signature.get(options[name])
        for name in ("before", "until")
        if name in options
    }
    for name, entry in cursors.items():
        if entry is None or entry.slot > tip:
            raise NodeError(-32020, f"Transaction {options[name]} not found")
    until = cursors.get("until")
    entries = archive.signatures(address, tip, cursors.get("before"), limit)
    return [each.listed for each in entries if until is None or each.number > until.number]


def _transaction(archive: Archive, tip: int, signature: str, options: dict[str, Any]) -> Any:
    entry = archive.by_signature.get(signature)
    if entry is None or entry.slot > tip:
        _require(is_signature(signature))
        return None
    ceiling = options.get("maxSupportedTransactionVersion", -1)
    if ceiling < 1:
        unversioned = msgspec.json.decode(entry.transaction)
        version = unversioned.pop("version", "legacy")
        if version != "legacy" and version > ceiling:
            raise NodeError(-32015, f"Transaction version ({version}) is not supported")
        if ceiling < 0:
            return unversioned
    return entry.transaction


def _account(archive: Archive, tip: int, address: str, options: dict[str, Any]) -> Any:
    _require(is_address(address))
    value = None
    if account := archive.account(address, tip):
        owner, data = account
        window = options.get("dataSlice", {"offset": 0, "length": len(data)})
        value = {
            "data": [b64encode(data[window["offset"] :][: window["length"]]).decode(), "base64"],
            "executable": owner == UPGRADEABLE_LOADER and data.startswith(_PROGRAM_TAG),
            "lamports": 1,
            "owner": owner,
            "rentEpoch": _RENT_EXEMPT_EPOCH,
            "space": len(data),
        }
    return {"context": {"slot": tip}, "value": value}


def _find_block(archive: Archive, tip: int, slot: int) -> Block:
    if slot > tip:
        raise NodeError(-32004, f"Block not available for slot {slot}")
    if slot < (first := archive.first_available_slot):
        raise NodeError(-32001, f"Block {slot} cleaned up. First available block: {first}")
    block = archive.block(slot)
    if block is None:
        raise NodeError(-32007, f"Slot {slot} was skipped, or missing")
    return block


def _block_time(archive: Archive, tip: int, slot: int, _options: dict[str, Any]) -> Any:
    return _find_block(archive, tip, slot).time


def _block(archive: Archive, tip: int, slot: int, _options: dict[str, Any]) -> Any:
    block = _find_block(archive, tip, slot)
    parent = archive.block(block.parent_slot)
    return {
        "blockhash": block.blockhash,
        "previousBlockhash": parent.blockhash if parent else "1" * 32,
        "parentSlot": block.parent_slot,
        "blockTime": block.time,
        "blockHeight": None,
    }


_METHODS: dict[str, Callable[[Archive, int, Any, dict[str, Any]], Any]] = {
    "getAccountInfo": _account,
    "getBlock": _block,
    "getBlockTime": _block_time,
    "getFirstAvailableBlock": lambda archive, *_: archive.first_available_slot,
    "getGenesisHash": lambda archive, *_: archive.genesis_hash,
    "getSignaturesForAddress": _signatures,
    "getSlot": lambda _archive, tip, *_: tip,
    "getTransaction": _transaction,
}
