"""A fingerprint for each round, and a digest of a set of them that no order can change."""

from collections.abc import Iterable
from hashlib import sha256, shake_256

import msgspec

from fairwatch.chain.events import FIRST_INPUT, Event
from fairwatch.chain.inputs import read_input
from fairwatch.engine.casino import Casino
from fairwatch.engine.storage import StoredRound
from fairwatch.ledger.payments import is_payment

DIGEST_VERSION = 1
FINGERPRINT_BYTES = 16

_BITS, _OFFSET = 3072, 1_103_717
_PRIME, _MASK = 2**_BITS - _OFFSET, 2**_BITS - 1


def fingerprint(casino: Casino, stored: StoredRound) -> bytes | None:
    """Of what the chain says, and nothing that we concluded.

    None if that was pruned and not kept. Empty if only optional inputs show the round at all.
    """
    if not stored.events:
        return stored.round.remains.fingerprint if stored.round.remains else None
    parts = [
        sha256(b"%s %d %s" % (each.signature.encode(), each.slot, content)).digest()
        for each in stored.events
        if (content := each.payload if each.position < FIRST_INPUT else _input(casino, each))
    ]
    return sha256(b"".join(sorted(parts))).digest()[:FINGERPRINT_BYTES] if parts else b""


class Digest:
    """A product modulo a large prime. A sum or an XOR of hashes could be made to match at will."""

    def __init__(self) -> None:
        self.rounds = 0
        self._product = 1

    @classmethod
    def of(cls, parts: Iterable["Digest"]) -> "Digest":
        whole = cls()
        for part in parts:
            whole.rounds += part.rounds
            whole._multiply(part._product)
        return whole

    def add(self, fingerprint: bytes) -> None:
        self.rounds += 1
        self._multiply(int.from_bytes(shake_256(fingerprint).digest(_BITS // 8)))

    def hex(self) -> str:
        return sha256((self._product % _PRIME).to_bytes(_BITS // 8)).hexdigest()

    def _multiply(self, factor: int) -> None:
        # 2**_BITS is _OFFSET modulo the prime, so folding does the work of a division.
        product = self._product * factor
        product = (product & _MASK) + (product >> _BITS) * _OFFSET
        self._product = (product & _MASK) + (product >> _BITS) * _OFFSET


def _input(casino: Casino, event: Event) -> bytes:
    """Nothing for an input that one auditor may have fetched and another not."""
    if is_payment(event):
        return b""
    given = read_input(event.payload)
    name, _, kind = given.kind.partition(".")
    game = casino.games.get(name)
    if game is None or not game.is_essential(kind):
        return b""
    return msgspec.json.encode(
        [
            given.line,
            given.event,
            given.data,
            given.accounts,
            given.self_calls,
            given.text,
            given.events,
        ]
    )
