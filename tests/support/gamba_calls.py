"""Gamba's instructions, packed apart from the code under test, to go with `one_shot`'s games."""

import struct
from hashlib import sha256

from solders.pubkey import Pubkey

from fairwatch.chain.keys import to_base58
from tests.support.calls import Call, transaction
from tests.support.data import PROGRAM
from tests.support.one_shot import gamba_game, gamba_seed
from tests.support.rounds import ALICE, digest

ROUTER, MINT = to_base58(digest("router")), to_base58(bytes(32))


def _call(name, arguments, accounts):
    data = sha256(f"global:{name}".encode()).digest()[:8] + arguments
    return Call(PROGRAM, data, accounts, [f"Instruction: {name.title().replace('_', '')}"])


def _text(value):
    return struct.pack("<I", len(value)) + value.encode()


def _game(user):
    return str(Pubkey.find_program_address([b"GAME", user], Pubkey.from_string(PROGRAM))[0])


def bet(user=ALICE, *, wager=1_000_001, odds=(5_000, 15_000, 10_000), seed="mine", routed=False):
    arguments = struct.pack(f"<QI{len(odds)}I", wager, len(odds), *odds) + _text(seed) + bytes(12)
    call = _call("play_game", arguments, [to_base58(user), ROUTER, _game(user), ROUTER, MINT])
    return Call(ROUTER, b"", [], inner=[call]) if routed else call


def commit(user=ALICE, nonce=0, *, seed=None):
    hashed = sha256((seed or gamba_seed(user, nonce)).encode()).hexdigest()
    return _call("rng_provide_hashed_seed", _text(hashed), [_game(user), ROUTER])


def settle(nonce, user=ALICE, **changes):
    call = _call("rng_settle", b"", [ROUTER, to_base58(user), ROUTER, _game(user)])
    return call._replace(events=[gamba_game(nonce, user, **changes)])


def close(user=ALICE):
    return _call("player_close", b"", [to_base58(user), ROUTER, _game(user)])


def claim(user=ALICE):
    return _call("player_claim", b"", [to_base58(user), MINT, ROUTER, _game(user)])


def played(*steps):
    """One transaction for each call. A list shares a slot; a number skips slots."""
    slot, made = 400_000_000, []
    for step in steps:
        slot += step if isinstance(step, int) else 1
        calls = [] if isinstance(step, int) else step if isinstance(step, list) else [step]
        made += (transaction(slot, index, call) for index, call in enumerate(calls))
    return made
