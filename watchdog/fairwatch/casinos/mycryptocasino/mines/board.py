"""Draw a board of Mines, for a page and for the terminal."""

from collections.abc import Iterator
from typing import NamedTuple

from fairwatch.games.mines import TILES
from fairwatch.model.game import Paint
from fairwatch.model.rounds import Picks

_SIDE = 5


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
