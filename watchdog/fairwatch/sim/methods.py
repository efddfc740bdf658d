"""The RPC methods of a simulated node, as a node that has reached slot `tip` answers them."""

from base64 import b64encode
from collections.abc import Callable
from typing import Any

import msgspec

from fairwatch.sim.archive import Archive
from fairwatch.sim.chain import Block


class NodeError(Exception):
    """Answered as a JSON-RPC error inside HTTP 200."""

    def __init__(self, code: int, message: str = "simulated error") -> None:
        super().__init__(message)
        self.code = code


def answer(archive: Archive, tip: int, method: str, params: list[Any]) -> Any:
    if method not in _METHODS:
        raise NodeError(-32601, "Method not found")
    options = params[-1] if params and isinstance(params[-1], dict) else {}
    if options.get("minContextSlot", 0) > tip:
        raise NodeError(-32016, "Minimum context slot has not been reached")
    return _METHODS[method](archive, tip, params[0] if params else None, options)


def _signatures(archive: Archive, tip: int, address: str, options: dict[str, Any]) -> Any:
    limit = options.get("limit", 1000)
    if not 1 <= limit <= 1000:
        raise NodeError(-32602, "Invalid limit; max 1000")
    cursors = {
        name: archive.by_signature.get(options[name])
        for name in ("before", "until")
        if name in options
    }
    if any(entry is None or entry.slot > tip for entry in cursors.values()):
        raise NodeError(-32020, "Transaction not found")
    until = cursors.get("until")
    entries = archive.signatures(address, tip, cursors.get("before"), limit)
    return [each.listed for each in entries if until is None or each.number > until.number]


def _transaction(archive: Archive, tip: int, signature: str, options: dict[str, Any]) -> Any:
    entry = archive.by_signature.get(signature)
    if entry is None or entry.slot > tip:
        return None
    ceiling = options.get("maxSupportedTransactionVersion", -1)
    if ceiling < 1:
        version = msgspec.json.decode(entry.transaction).get("version", "legacy")
        if version != "legacy" and version > ceiling:
            raise NodeError(-32015, f"Transaction version ({version}) is not supported")
    return entry.transaction


def _account(archive: Archive, tip: int, address: str, options: dict[str, Any]) -> Any:
    value = None
    if account := archive.account(address, tip):
        owner, data = account
        if window := options.get("dataSlice"):
            data = data[window["offset"] :][: window["length"]]
        encoded = [b64encode(data).decode(), "base64"]
        value = {"data": encoded, "owner": owner, "lamports": 1, "executable": False}
    return {"context": {"slot": tip}, "value": value}


def _find_block(archive: Archive, tip: int, slot: int) -> Block:
    if slot > tip:
        raise NodeError(-32004, f"Block not available for slot {slot}")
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
