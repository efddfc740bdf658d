"""Histories with every kind of fault: each field made wrong, and events lost, doubled or moved."""

import struct
from dataclasses import fields, replace
from itertools import count, permutations, product
from random import Random

from fairwatch.sim.wire import MinesCancelled
from tests.support import data
from tests.support.one_shot import (
    DICE_RULES,
    FEES,
    dice_bet,
    dice_idl,
    gamba_casino,
    gamba_game,
    gamba_seed,
)
from tests.support.rounds import crash_round, digest, mines_round

_IDENTITY = ("user", "nonce", "round_id")


def _wrong_values(name, value, random):
    if isinstance(value, bytes):
        return [random.randbytes(32)]
    if isinstance(value, bool):
        return [not value]
    if name == "bust_tile":
        return [None, 255, random.randrange(25)]
    if name.endswith("_mask"):
        return [0, value ^ 1 << random.randrange(25), value | 1 << 27, 2**25 - 1]
    return [0, value + 1, value // 2, 25]


def _faulty_copies(honest, random):
    """`honest` gives a new round's events at each call."""
    model = honest()
    yield model
    changes = [
        (at, field.name, variant)
        for at, event in enumerate(model)
        for field in fields(event)
        if field.name not in _IDENTITY
        for variant in range(len(_wrong_values(field.name, getattr(event, field.name), random)))
    ]
    for chosen in [*([each] for each in changes), *(random.sample(changes, 2) for _ in range(20))]:
        events = [*honest()]
        for at, name, variant in chosen:
            wrong = _wrong_values(name, getattr(events[at], name), random)[variant]
            events[at] = replace(events[at], **{name: wrong})
        yield events
    places = range(len(model))
    arrangements = [order for size in places for order in permutations(places, size + 1)]
    for order in [*arrangements, *((*places, again) for again in places)]:
        events = honest()
        yield [events[at] for at in order]
    yield [tuple(honest())]


def _mines(random):
    users = (digest("player", each) for each in count())

    def played(**options):
        shape = {"mines": random.randint(1, 12), "picks": random.randint(1, 6)}
        return mines_round(next(users), stake=random.randrange(10**4, 10**9), **shape | options)

    def cancelled():
        start = played()[0]
        return start, MinesCancelled(start.user, start.nonce, start.amount)

    for honest in (played, lambda: played(bust=True), cancelled):
        yield from _faulty_copies(honest, random)
    start, settle = played()
    yield start, MinesCancelled(start.user, 0, start.amount), settle
    yield played(max_payout=5)
    yield played(seed=start.commit_hash)
    yield played(seed=start.commit_hash)


def _crash(random):
    numbers = count(1)

    def played(**options):
        return crash_round(next(numbers), **options)

    yield from _faulty_copies(played, random)
    yield from _faulty_copies(lambda: played(instant=True), random)
    for edges in ([100], [300], [300] * 4, [400] * 5, [100] * 6, [501, 502, 503, 504, 505]):
        yield from (played(edge=edge) for edge in [150, *edges, 150])
    for _ in range(6):
        *opening, close = played()
        yield *opening, replace(close, crash_point_bps=10_000)
    prepare, start, close = played()
    yield prepare, replace(start, blockhash=digest("first try")), start, close
    yield played(seed=close.local_e)


def _gamba(random, *, any_link_holds):
    fees = {sum(some) for some in product(*((0, fee) for fee in FEES))}
    payouts = {sign * (fee + off) for fee in fees for off in (0, 1, 2) for sign in (1, -1)}
    faults = [
        {},
        *({"payout": each} for each in sorted(payouts | {-5000})),
        *({"index": 1, "payout": each} for each in (0, -100, -50)),
        *({"multiplier": each} for each in (1, -1000)),
        {"client_seed": "ñ🎲"},
        {"seed": "another"},
    ]
    for number, fault in enumerate(faults if any_link_holds else faults[-1:]):
        user = digest("wallet", number)
        yield gamba_game(3, user), gamba_game(4, user, **fault)
    if not any_link_holds:
        return
    a, b, c, d, e, f, g = (random.randbytes(32) for _ in range(7))
    yield gamba_game(0, a), gamba_game(1, a), gamba_game(1, a)
    yield gamba_game(4, b), gamba_game(4, b, seed="played again")
    yield gamba_game(0, c), gamba_game(0, c, seed="reopened")
    yield gamba_game(0, d, next_hash="no hash"), gamba_game(1, d), gamba_game(3, d)
    yield gamba_game(0, e, seed=gamba_seed(a, 0)), gamba_game(1, e)
    # The result index comes straight after the client's seed.
    outside = gamba_game(0, f, client_seed="@@").partition(b"@@")
    yield [outside[0] + b"@@" + struct.pack("<Q", 3) + outside[2][8:]]
    yield gamba_game(0, g), gamba_game(1, g, bet=(10_000,))


def _dice(random):
    for target, over, roll, overpaid in product(
        (2, 51, 99), (False, True), (None, 1, 100, 0, 101), (0, 1)
    ):
        user = random.randbytes(32)
        yield [dice_bet(0, user, target=target, over=over, roll=roll, overpaid=overpaid)]
    for nonce, again in product((1, 7), (None, digest("another slot"))):
        user = random.randbytes(32)
        yield dice_bet(nonce, user), dice_bet(nonce, user, slot_hash=again)


def _mines_without(*names):
    """A layout in which these fields go by names that fairwatch does not know."""
    idl = data.load(data.IDL)
    for declared in idl["types"]:
        for field in declared["type"]["fields"]:
            field["name"] += "_unknown" * (field["name"] in names)
    absent = [each for each in names if each in ("mines_count", "is_win", "bust_tile")]
    return data.casino(idl, mines={"events": {"settle": {"absent": absent}}})


def _dice_casino(**changes):
    return data.casino(dice_idl(), dice=DICE_RULES | changes)


_ROUNDED_FIRST = {"edge_bps": 200, "rounding": "multiplier_first", "cap": 5_000_000}
# By name: the casino, and the lists of blocks that land on its chain.
CORPORA = {
    "mines": (data.casino, _mines),
    "mines, no cap or flag": (
        lambda: _mines_without("max_payout", "is_win", "mines_count"),
        _mines,
    ),
    "mines, no stake or bust": (lambda: _mines_without("amount", "bust_tile"), _mines),
    "crash": (data.casino, _crash),
    "gamba": (gamba_casino, lambda random: _gamba(random, any_link_holds=True)),
    "gamba, unconfirmed": (gamba_casino, lambda random: _gamba(random, any_link_holds=False)),
    "dice": (_dice_casino, _dice),
    "dice, rounded first": (lambda: _dice_casino(payout=_ROUNDED_FIRST), _dice),
    "dice, no formula": (lambda: _dice_casino(formula=None), _dice),
    "dice, Keccak": (
        lambda: _dice_casino(formula=DICE_RULES["formula"] | {"hash": "keccak256"}),
        _dice,
    ),
}


def corpus(name):
    casino, histories = CORPORA[name]
    return casino(), [block for history in histories(Random(name)) for block in history]
