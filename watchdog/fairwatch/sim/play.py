"""The simulated players, their games, and the books and the schedule that they share."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from random import Random
from typing import NamedTuple

from fairwatch.chain.keys import account_of, from_base58, to_base58
from fairwatch.games import mines
from fairwatch.sim import wire
from fairwatch.sim.chain import Chain
from fairwatch.sim.conduct import Conduct

Script = Iterator[int]
"""Sends transactions, and yields how many slots to wait."""

EDGE_BPS = 150
_MINE_COUNTS, _MINE_WEIGHTS = (1, 3, 5, 10), (15, 50, 25, 10)
_MOST_PICKS = {1: 12, 3: 7, 5: 5, 10: 3}
_WHALE_FACTOR = 1000
HUGE_STAKE = 5 * 10**14
# Each is a number of mines and a number of picks.
_TIMID, _LONG_SHOT, _PUPPETS_GAME = (1, 1), (10, 8), (5, 12)


@dataclass(slots=True)
class Player:
    user: bytes
    address: str
    """Of the user account, which is the wallet unless it is derived."""
    wallet: str
    habit: list[int]
    singled_out: bool = False
    is_puppet: bool = False
    in_crowd: bool = False
    is_house: bool = False
    is_stranger: bool = False
    foreseen_games: int = field(default=0, init=False)
    nonce: int = field(default=0, init=False)
    last_seed: bytes | None = field(default=None, init=False)

    def derive_account(self, program: str) -> None:
        self.address = account_of(program, "user", self.wallet) or self.wallet
        self.user = from_base58(self.address)


class Plan(NamedTuple):
    stake: int
    mines: int
    picks: int | None = None
    """None leaves it to the player's mood."""
    knows_board: bool = False


@dataclass(slots=True)
class Game:
    player: Player
    plan: Plan
    start: wire.MinesStarted
    seed: bytes
    fault: str | None = None
    hiding: str | None = None
    prompt_hash: bytes = b""
    """The slot hash of a start that was not held back."""
    deadline: int = 0
    charged: int = 0
    withheld: int = 0
    """What its close declared, and the player did not get."""


@dataclass(slots=True)
class Books:
    """The truth, as running totals over the games that have been decided."""

    games: int = 0
    """Of Mines, apart from strangers'."""
    staked: int = 0
    """Like `taken`, this leaves out strangers and the casino's own accounts."""
    taken: int = 0
    """What players would have got from the same games played honestly, less what they got."""
    strangers_staked: int = 0


class Stage:
    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.conduct = Conduct()
        """Can be changed at any time."""
        self.players: list[Player] = []
        self.books = Books()
        self._order = count()
        self._waiting: list[tuple[int, int, Script]] = []

    def schedule(self, script: Script, wait: int) -> None:
        heapq.heappush(self._waiting, (self.chain.slot + wait, next(self._order), script))

    def payload(self, event: wire.MinesEvent, *, renamed: bool = False) -> bytes:
        """As the code that is deployed writes it."""
        if self.chain.upgraded_at and isinstance(event, wire.MinesSettled):
            event = replace(event, mines_mask=event.revealed_mask, revealed_mask=event.mines_mask)
        return wire.mines_payload(event, upgraded=self.conduct.upgraded, renamed=renamed)


def new_player(random: Random, **roles: bool) -> Player:
    user = random.randbytes(32)
    habit = Random(user).sample(range(mines.TILES), mines.TILES)
    return Player(user, to_base58(user), to_base58(user), habit, **roles)


def happens(random: Random, share: float) -> bool:
    """A share of 0 draws nothing, so a behaviour that is off leaves a seeded history alone."""
    return share > 0 and random.random() < share


def draw_stake(random: Random, conduct: Conduct) -> int:
    return int(10 ** random.uniform(*conduct.stake_exponents))


def plan_game(random: Random, conduct: Conduct, player: Player) -> Plan:
    stake = draw_stake(random, conduct)
    mine_count = random.choices(_MINE_COUNTS, _MINE_WEIGHTS)[0]
    if conduct.whale and player.singled_out:
        stake *= _WHALE_FACTOR
    elif happens(random, conduct.dust):
        stake = random.randint(1, 9)
    if player.is_puppet:
        return Plan(stake, *_PUPPETS_GAME, knows_board=True)
    if player.singled_out and player.foreseen_games < conduct.insider_games:
        player.foreseen_games += 1
        return Plan(stake, *_LONG_SHOT, knows_board=True)
    if happens(random, conduct.voided_whales):
        return Plan(HUGE_STAKE, *_TIMID)
    if happens(random, conduct.long_shots):
        return Plan(stake, *_LONG_SHOT)
    return Plan(stake, *conduct.only_game) if conduct.only_game else Plan(stake, mine_count)


def choose_tiles(random: Random, conduct: Conduct, player: Player, plan: Plan) -> list[int]:
    """The tiles to open before cashing out, chosen without sight of the board."""
    picks = plan.picks or random.randint(1, _MOST_PICKS[plan.mines])
    return player.habit[:picks] if conduct.habits else random.sample(range(mines.TILES), picks)


def hits(board: int, tiles: list[int]) -> bool:
    return any(board >> tile & 1 for tile in tiles)


def others(mask: int) -> list[int]:
    return mines.tiles(~mask % 2**mines.TILES)


def declare(
    random: Random, conduct: Conduct, player: Player, plan: Plan, board: int, tiles: list[int]
) -> tuple[int, int | None]:
    """Return the mask of the safe picks, and the tile that is declared as the bust."""
    if plan.knows_board:
        return _mask(random.sample(others(board), len(tiles))), None
    if player.is_house:
        return _open(random, board, 0, tiles, 0)
    lies = max(conduct.false_busts, conduct.targeted_busts * player.singled_out)
    revealed, bust = _open(random, board, 0, tiles, lies)
    if bust is None and happens(random, conduct.padded_wins):
        unclicked = others(board | revealed)
        revealed |= _mask(random.sample(unclicked, min(conduct.padding_tiles, len(unclicked))))
        return revealed, random.choice(mines.tiles(board))
    if bust is None and conduct.played_on and plan.stake >= conduct.played_on_from:
        closed = others(revealed)
        return _open(random, board, revealed, random.sample(closed, len(closed)), 0)
    return revealed, bust


def _open(
    random: Random, board: int, revealed: int, tiles: list[int], lies: float
) -> tuple[int, int | None]:
    for tile in tiles:
        if board >> tile & 1:
            return revealed, tile
        if happens(random, lies):
            return revealed, random.choice(mines.tiles(board))
        revealed |= 1 << tile
    return revealed, None


def _mask(tiles: list[int]) -> int:
    return sum(1 << tile for tile in tiles)
