"""What a simulated player sets out to do in a game of Mines, and what the casino says they did."""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from fairwatch.games import mines
from fairwatch.sim.conduct import Conduct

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
    singled_out: bool
    habit: list[int]
    nonce: int = 0
    last_seed: bytes | None = None
    is_puppet: bool = False
    in_crowd: bool = False
    foreseen_games: int = 0


class Plan(NamedTuple):
    stake: int
    mines: int
    picks: int | None = None
    """None leaves it to the player's mood."""
    knows_board: bool = False


def happens(random: Random, share: float) -> bool:
    """A share of 0 draws nothing, so a behaviour that is off leaves a seeded history alone."""
    return share > 0 and random.random() < share


def plan_game(random: Random, conduct: Conduct, player: Player) -> Plan:
    stake = int(10 ** random.uniform(*conduct.stake_exponents))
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
    lies = max(conduct.false_busts, conduct.targeted_busts * player.singled_out)
    revealed, bust = _open(random, board, 0, tiles, lies)
    if bust is None and happens(random, conduct.padded_wins):
        unclicked = others(board | revealed)
        revealed |= _mask(random.sample(unclicked, min(conduct.padding_tiles, len(unclicked))))
        return revealed, random.choice(mines.tiles(board))
    if bust is None and conduct.played_on:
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
