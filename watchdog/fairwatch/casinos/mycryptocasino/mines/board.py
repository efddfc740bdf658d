"""A board of Mines: its odds, and its picture for a page and for the terminal."""

from collections.abc import Iterator
from math import comb
from typing import Any, NamedTuple

from fairwatch.games.mines import TILES, tiles
from fairwatch.model.game import Paint, Steps
from fairwatch.model.rounds import OwnRecord

_SIDE = 5
_RADIX = 32


class Picks(NamedTuple):
    """A board and what the player is said to have opened, as masks. Stored by position."""

    board: int
    revealed: int
    bust_tile: int | None


def _pack(mines: int, opened: int, lost: bool) -> int:
    return (mines * _RADIX + opened) * 2 + lost


class BoardOdds(Steps):
    """A step is a pick, and a player's choices are the mask of the tiles that they touched."""

    wins = [
        _pack(mines, safe, False) for mines in range(1, TILES) for safe in range(TILES + 1 - mines)
    ]

    def is_lost(self, record: OwnRecord) -> bool:
        return record[2] is not None

    def outcome(self, record: OwnRecord) -> int | None:
        board, revealed, bust_tile = record
        if not board or revealed is None or board & revealed or board.bit_count() >= TILES:
            return None
        return _pack(board.bit_count(), revealed.bit_count(), bust_tile is not None)

    def chances(self, outcome: int) -> list[tuple[float, bool]]:
        mines, safe = divmod(outcome >> 1, _RADIX)
        return [(mines / (TILES - pick), pick == safe) for pick in range(safe + (outcome & 1))]

    def choices(self, record: OwnRecord) -> int:
        _, revealed, bust_tile = record
        return (revealed or 0) | (0 if bust_tile is None else 1 << bust_tile)

    def narrowed(self, favourites: int, choices: int) -> int:
        """To the two tiles that a player always opens. If there are none, follow the play."""
        common = favourites & choices
        if common.bit_count() >= 2:
            return common
        return favourites if common == choices else choices

    def replayed(self, record: OwnRecord, choices: int) -> int:
        board = record[0] or 0
        return _pack(board.bit_count(), choices.bit_count(), board & choices != 0)

    def replayed_chance(self, outcome: int) -> float:
        mines, opened = divmod(outcome >> 1, _RADIX)
        return 1 - comb(TILES - opened, mines) / comb(TILES, mines)

    def to_json(self, record: OwnRecord) -> dict[str, Any]:
        board, revealed, bust_tile = Picks._make(record)
        return {"mines": tiles(board), "revealed": tiles(revealed), "bust_tile": bust_tile}

    def in_words(self, record: OwnRecord) -> str:
        bust = Picks._make(record).bust_tile
        return "every pick safe" if bust is None else f"a mine under the pick on tile {bust}"


class Cell(NamedTuple):
    number: int
    kind: str
    disputed: bool
    """The seed and the casino disagree on whether it holds a mine."""


def tiles_of(picks: Picks, derived_board: int | None) -> list[Cell]:
    disputed = 0 if derived_board is None else derived_board ^ picks.board

    def kind(tile: int) -> str:
        if tile == picks.bust_tile:
            return "bust"
        if picks.board >> tile & 1:
            return "bust" if picks.revealed >> tile & 1 else "mine"
        return "pick" if picks.revealed >> tile & 1 else "plain"

    return [Cell(tile, kind(tile), bool(disputed >> tile & 1)) for tile in range(TILES)]


def board_lines(picks: Picks, paint: Paint) -> Iterator[str]:
    def cell(tile: int) -> str:
        mine, opened = picks.board >> tile & 1, picks.revealed >> tile & 1
        if tile == picks.bust_tile:
            return paint("critical", "X" if mine else "!")
        if opened:
            return paint("critical", "!") if mine else paint("good", "o")
        return "*" if mine else "."

    rows = [[cell(row * _SIDE + column) for column in range(_SIDE)] for row in range(_SIDE)]
    odd = any("!" in each for row in rows for each in row)
    legend = ["*  mine", "o  safe pick", "X  bust", ".  unopened", "!  impossible" * odd]
    edge = "   +" + "-" * (3 * _SIDE) + "+"
    yield edge
    for number, (row, key) in enumerate(zip(rows, legend, strict=True)):
        yield f"{number * _SIDE:>2} | {'  '.join(row)} |   {key}"
    yield edge
