"""Honest rounds from a second implementation of the published rules, written for the tests."""

from dataclasses import replace
from fractions import Fraction
from hashlib import sha256
from itertools import count
from math import comb, floor

from fairwatch.chain.keys import to_base58
from fairwatch.sim import wire
from fairwatch.sim.chain import Chain
from tests.support.data import PROGRAM

ALICE, BOB = b"A" * 32, b"B" * 32


def digest(*parts):
    return sha256(repr(parts).encode()).digest()


def round_id(user, nonce):
    return f"{to_base58(user)}:{nonce}"


def mine_tiles(seed, slot_hash, user, nonce, mines):
    prefix = seed + slot_hash + user + nonce.to_bytes(8, "little") + b"mines"
    stream = b"".join(sha256(prefix + k.to_bytes(8, "little")).digest() for k in range(8))
    words = (int.from_bytes(stream[at : at + 4], "big") for at in count(0, 4))
    deck = list(range(25))
    for i in range(mines):
        bound = 25 - i
        j = i + next(v for v in words if v < 4294967295 - 4294967295 % bound) % bound
        deck[i], deck[j] = deck[j], deck[i]
    return deck[:mines]


def mines_round(
    user=ALICE,
    nonce=0,
    *,
    seed=None,
    slot_hash=None,
    mines=3,
    picks=2,
    bust=False,
    stake=1_000_000,
    **terms,
):
    """Return the start and the settle."""
    seed = seed or digest("seed", user, nonce)
    slot_hash = slot_hash or digest("hash", user, nonce, seed)
    start = wire.MinesStarted(user, nonce, stake, mines, sha256(seed).digest(), slot_hash, **terms)
    placed = mine_tiles(seed, slot_hash, user, nonce, mines)
    safe = [tile for tile in range(25) if tile not in placed][:picks]
    odds = Fraction(comb(25, len(safe)), comb(25 - mines, len(safe)))
    multiplier = 0 if bust else floor((10_000 - start.edge_bps) * odds)
    masks = (sum(2**tile for tile in tiles) for tiles in (placed, safe))
    payout = min(stake * multiplier // 10_000, start.max_payout)
    outcome = (placed[0] if bust else None, multiplier, not bust, payout)
    return start, wire.MinesSettled(user, nonce, seed, slot_hash, mines, *masks, *outcome)


def fair_round(user=ALICE, nonce=0, **terms):
    """The player opens tiles 0 and 1, and wins as often as the odds say. No signal objects."""
    start, settle = mines_round(user, nonce, **terms)
    if not settle.mines_mask & 0b11:
        return start, replace(settle, revealed_mask=0b11)
    bust = 0 if settle.mines_mask & 1 else 1
    lost = {"multiplier_bps": 0, "is_win": False, "payout": 0}
    return start, replace(settle, revealed_mask=bust, bust_tile=bust, **lost)


def crash_point(seed, slot_hash, edge):
    x = min(int(sha256(slot_hash + seed).hexdigest()[:8], 16), 2**32 - 1000)
    return max(10_000, floor((10_000 - edge) / (1 - Fraction(x, 2**32))))


def crash_round(number, *, edge=150, seed=None, slot_hash=None, instant=False):
    """Return the three events. Unless `instant`, the point is well above 1.00x."""
    seed = seed or digest("seed", number)
    hashes = [slot_hash] if slot_hash else (digest("hash", number, each) for each in count())
    for candidate in hashes:
        point = crash_point(seed, candidate, 0)
        if slot_hash or (point < 10_050 if instant else point > 12_000):
            break
    return (
        wire.CrashPrepared(number, sha256(seed).digest()),
        wire.CrashStarted(number, candidate),
        wire.CrashFinalized(number, seed, crash_point(seed, candidate, edge), candidate),
    )


def new_chain(seed=0, **options):
    return Chain(seed, program=PROGRAM, **options)


def landed(*blocks, chain=None):
    """One transaction for each event. A tuple of events shares a block; a number skips blocks."""
    chain = chain or new_chain()
    transactions = []
    for block in blocks:
        if isinstance(block, int):
            chain.seal(block)
            continue
        for event in block if isinstance(block, tuple) else [block]:
            chain.send(event)
        transactions += chain.seal()
    return transactions


def signature(transaction):
    return transaction["transaction"]["signatures"][0]
