"""Casinos whose Mines events have a random layout, packed apart from the code under test."""

from dataclasses import dataclass, field
from hashlib import sha256
from math import comb
from random import Random

from fairwatch.chain.events import Event
from tests.support.rounds import mine_tiles

START, SETTLE, CANCEL = "MinesGameStarted", "MinesGameSettled", "MinesGameCancelled"
FAULTS = ("commitment", "entropy", "board", "outcome", "multiplier", "payout")


def discriminator(name):
    return sha256(f"event:{name}".encode()).digest()[:8]


def integer(value, width):
    return value.to_bytes(width, "little")


def text(random):
    length = random.randrange(9)
    return integer(length, 4) + b"x" * length


# Each takes a random source and the game. The zeros and small numbers are there to mislead.
FILLERS = {
    "version": lambda random, game: b"\x01",
    "three": lambda random, game: integer(3, 4),
    "zero": lambda random, game: b"\0",
    "reserved": lambda random, game: bytes(8),
    "flag": lambda random, game: integer(random.random() < 0.3, 1),
    "tier": lambda random, game: integer(random.randrange(5), 2),
    "time": lambda random, game: integer(1_790_000_000 + game["number"], 8),
    "game_id": lambda random, game: integer(5000 + game["number"], 8),
    "noise": lambda random, game: random.randbytes(5),
    "wallet": lambda random, game: sha256(game["user"]).digest(),
    "mint": lambda random, game: sha256(b"mint").digest(),
}
VARYING_FILLERS = {
    "referrer": lambda random, game: random.choice([b"\0", b"\x01" + random.randbytes(32)]),
    "memo": lambda random, game: text(random),
}


@dataclass
class House:
    """`orders` lists each event's fields, and `widths` the integers of an unusual size."""

    orders: dict
    widths: dict = field(default_factory=dict)
    no_bust: int | None = None
    """None makes the bust tile an option."""
    cancel_prefix: bytes = discriminator(CANCEL)
    edges: tuple = (150,)
    cap: int = 2**40
    losses_keep_multiplier: bool = False
    round_stakes: bool = False
    mine_counts: tuple = (1, 2, 3, 3, 3, 5, 10)
    first_nonce: int = 0

    def width(self, name):
        usual = {"mines_count": 1, "edge_bps": 2, "mines_mask": 4, "revealed_mask": 4, "is_win": 1}
        return self.widths.get(name) or usual.get(name, 8)

    def pack(self, name, game, random):
        pieces = [self.cancel_prefix if name == CANCEL else discriminator(name)]
        for each in self.orders[name]:
            value = game.get(f"{name}.{each}", game.get(each))
            if filler := (FILLERS | VARYING_FILLERS).get(each):
                value = filler(random, game)
            elif each == "bust_tile" and self.no_bust is None:
                value = b"\0" if value is None else bytes([1, value])
            elif each == "bust_tile":
                value = bytes([self.no_bust if value is None else value])
            pieces.append(value if isinstance(value, bytes) else integer(value, self.width(each)))
        return b"".join(pieces)

    def games(self, count, seed=0, *, faults=(), cancels=3, large=False):
        """`large` games have values beyond any in an ordinary sample, as far as the widths go."""
        random = Random(seed)
        users = [random.randbytes(32) for _ in range(random.randint(1, 8))]
        first = 2 ** (8 * self.width("nonce") - 1) if large else self.first_nonce
        nonces = dict.fromkeys(users, first)
        fates = [*faults, *["cancel"] * cancels]
        fates = random.sample(fates + [None] * (count - len(fates)), count)
        for number, fate in enumerate(fates):
            user = random.choice(users)
            yield self._game(random, number, user, nonces[user], fate, large)
            nonces[user] += 1

    def _game(self, random, number, user, nonce, fate, large):
        seed, slot_hash = random.randbytes(32), random.randbytes(32)
        mines, edge = random.choice(self.mine_counts), random.choice(self.edges)
        stake = int(10 ** random.uniform(6, 9))
        stake = random.choice([1, 2, 5, 10]) * 10**8 if self.round_stakes else stake
        picks = random.sample(range(25), random.randint(1, min(4, 25 - mines)))
        if large:
            mines, stake = 12, stake + random.randrange(2**33)
        board = mine_tiles(seed, slot_hash, user, nonce, mines)
        if large and number % 2:
            picks = sorted(set(range(25)) - set(board))[
                : 13 if self.width("multiplier_bps") > 4 else 9
            ]
        bust = next((tile for tile in picks if tile in board), None)
        safe = picks if bust is None else picks[: picks.index(bust)]
        multiplier = (10_000 - edge) * comb(25, len(safe)) // comb(25 - mines, len(safe))
        multiplier *= bust is None or self.losses_keep_multiplier
        multiplier += fate == "multiplier"
        payout = min(stake * multiplier // 10_000, self.cap) * (bust is None)
        game = {
            "number": number,
            "version": 1,
            "fate": fate,
            "user": user,
            "nonce": nonce,
            "amount": stake,
            "refund": stake,
            "mines_count": mines,
            "commit_hash": sha256(seed + b"!" * (fate == "commitment")).digest(),
            "server_seed": seed,
            "slothash": slot_hash,
            "edge_bps": edge,
            "max_payout": self.cap,
            "timeout_slots": 9000,
            "mines_mask": sum(1 << tile for tile in board),
            "revealed_mask": sum(1 << tile for tile in safe),
            "bust_tile": bust,
            "multiplier_bps": multiplier,
            "is_win": bust is None,
            "payout": payout + (fate == "payout"),
        }
        if fate == "entropy":
            game[f"{START}.slothash"] = random.randbytes(32)
        elif fate == "board":
            game["mines_mask"] ^= 1 << min(set(range(25)) - set(board) - set(safe), default=0)
        elif fate == "outcome":
            game["revealed_mask"] |= 1 << min(board)
        return game

    def events(self, games):
        """Each event with its name and its game."""
        random = Random(1)
        for game in games:
            for step, name in enumerate((START, CANCEL if game["fate"] == "cancel" else SETTLE)):
                slot = 1000 + 2 * game["number"] + step
                payload = self.pack(name, game, random)
                yield Event(f"s{slot}", slot, 0, 0, None, payload), name, game


def plain_house(**changes):
    inputs = ["user", "nonce", "mines_count", "slothash"]
    outcome = ["mines_mask", "revealed_mask", "bust_tile", "multiplier_bps", "is_win", "payout"]
    orders = {
        START: [*inputs, "amount", "commit_hash", "edge_bps", "max_payout"],
        SETTLE: [*inputs, "server_seed", *outcome],
        CANCEL: ["user", "nonce", "refund"],
    }
    return House(orders, **changes)


def random_house(seed):
    random = Random(seed)
    house = plain_house(
        widths={"nonce": random.choice([4, 8, 8]), "multiplier_bps": random.choice([4, 8])},
        no_bust=random.choice([None, None, 25, 255]),
        cancel_prefix=random.choice([discriminator(CANCEL), random.randbytes(8)]),
        cap=random.choice([2**40 + 17, 1_500_000_000]),
        losses_keep_multiplier=random.random() < 0.5,
        round_stakes=random.random() < 0.3,
        first_nonce=random.choice([0, 0, 230, 70_000]),
        edges=(random.choice([100, 150, 275]),),
    )
    house.orders[START].append("timeout_slots")
    for optional in ("mines_count", "edge_bps", "max_payout", "timeout_slots"):
        if random.random() < 0.25:
            house.orders[START].remove(optional)
    if "edge_bps" in house.orders[START] and random.random() < 0.2:
        house.edges = (100, 150, 200)
    if random.random() < 0.2:
        house.orders[SETTLE].append("amount")
    for name, order in house.orders.items():
        order += random.sample(sorted(FILLERS), random.randint(0, 4))
        if name != CANCEL and random.random() < 0.15:
            order.append(random.choice(sorted(VARYING_FILLERS)))
        random.shuffle(order)
    return house
