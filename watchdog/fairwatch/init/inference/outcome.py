"""Place what a game's picks led to: the bust tile, the revealed tiles, multiplier and edge."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from math import perm
from typing import NamedTuple

from fairwatch.casinos.mycryptocasino.crash import EDGE_RUN_LENGTH
from fairwatch.games import mines
from fairwatch.init.inference.board import MASK_WIDTH
from fairwatch.init.inference.layout import (
    FEWEST_OF_A_KIND,
    QUORUM,
    Fit,
    Layout,
    Pair,
    Spot,
    TooFewRoundsError,
    best,
    carried,
    fits_of,
)

_BPS = 10_000
# A multiplier read one byte too far along would imply a steady edge of over 99%.
_MAX_EDGE_BPS = 5000

_MULTIPLIER_WIDTHS = (8, 4, 2)
_EDGE_WIDTH = 2


class Era(NamedTuple):
    from_slot: int
    bps: int
    rounds: int
    """How many crash points fit this edge and no other."""


def mines_edge(mine_count: int, picks: int, multiplier_bps: int) -> int | None:
    """The one edge under which these picks reach this multiplier."""
    if not (1 <= mine_count < mines.TILES and picks <= mines.TILES - mine_count):
        return None
    kept = -(-multiplier_bps * perm(mines.TILES - mine_count, picks) // perm(mines.TILES, picks))
    edge = _BPS - kept
    if 0 <= edge <= _MAX_EDGE_BPS:
        return edge if mines.multiplier_bps(mine_count, picks, edge) == multiplier_bps else None
    return None


def steady_edge(edges: Sequence[int]) -> int | None:
    """The edge of nearly all these rounds, given in order, unless another held for a while."""
    if not edges:
        return None
    usual, count = Counter(edges).most_common(1)[0]
    changed = any(edge != usual and len([*run]) >= EDGE_RUN_LENGTH for edge, run in groupby(edges))
    return usual if count >= max(QUORUM * len(edges), FEWEST_OF_A_KIND) and not changed else None


def crash_eras(rounds: Sequence[tuple[int, range]], known: Collection[int]) -> list[Era]:
    """Take each round's slot and fitting edges, in order. A lone odd round starts no era."""
    pinned = [(number, fit[0]) for number, (_, fit) in enumerate(rounds) if len(fit) == 1]
    counts = Counter(edge for _, edge in pinned)
    firsts: list[tuple[int, int]] = []
    for edge, grouped in groupby(pinned, key=lambda pair: pair[1]):
        run = [*grouped]
        credible = edge in known or counts[edge] >= EDGE_RUN_LENGTH
        usual = credible and 2 * counts[edge] > len(pinned)
        lasting = len(run) >= (FEWEST_OF_A_KIND if edge in known else EDGE_RUN_LENGTH)
        if (usual or lasting) and not (firsts and firsts[-1][1] == edge):
            firsts.append(run[0])
    eras = []
    for position, (first, edge) in enumerate(firsts):
        end = firsts[position + 1][0] if position + 1 < len(firsts) else len(rounds)
        count = sum(first <= number < end and pin == edge for number, pin in pinned)
        # Instant crashes fit many edges, and those just before may already be under this one.
        while first and edge in rounds[first - 1][1]:
            first -= 1
        eras.append(Era(rounds[first][0] if position else 0, edge, count))
    return [*{era.from_slot: era for era in eras}.values()]


class _Reading(NamedTuple):
    """Revealed tiles and a multiplier that follow from each other."""

    revealed: Fit
    multiplier: Fit
    edges: list[int | None]
    """What each round implies."""


def place_outcome(start: Layout, settle: Layout, pairs: Sequence[Pair]) -> list[bool]:
    """Return whether each round was won."""
    rows = [pair.settle for pair in pairs]
    boards = [*map(settle["mines_mask"].read, rows)]
    busts = [*_bust_tiles(settle, rows, boards)]
    settle.decide("bust_tile", [fit for fit, _ in busts])
    won = busts[0][1] if len({tuple(wins) for _, wins in busts}) == 1 else None
    readings = [*_readings(start, settle, pairs, boards, won)]
    settle.decide("revealed_mask", [each.revealed for each in readings], "no multiplier follows it")
    settle.decide("multiplier_bps", [reading.multiplier for reading in readings])
    if readings:
        chosen = best([reading.multiplier for reading in readings])
        _place_edge(start, pairs, next(read for read in readings if read.multiplier == chosen))
        won = won or [chosen.spot.read(row) > 0 for row in rows]
    else:
        start.decide("edge_bps", [], "it follows from the multiplier")
    if won is None or min(won.count(True), won.count(False)) < FEWEST_OF_A_KIND:
        # An optional bust tile that we never saw both ways would shift the fields after it.
        raise TooFewRoundsError(
            f"it takes {FEWEST_OF_A_KIND} wins and {FEWEST_OF_A_KIND} losses that "
            f"can be told apart, and the {len(pairs)} games do not show that"
        )
    settle.decide("is_win", fits_of(settle, rows, won, [1]))
    return won


def _bust_tiles(
    settle: Layout, rows: Sequence[bytes], boards: Sequence[int]
) -> Iterator[tuple[Fit, list[bool]]]:
    """Places that hold a mine in some games and one mark in the rest, which are then the wins."""
    candidates = [(spot, [row[spot.offset] for row in rows]) for spot in settle.free(1)]
    for part in settle.shape.parts:
        if part.size and part.size <= 8:
            spot = Spot(part.offset + 1, part.size)
            tiles = [spot.read(row) if row[part.offset] else mines.TILES for row in rows]
            candidates.append((spot, tiles))
    for spot, tiles in candidates:
        won = [tile >= mines.TILES for tile in tiles]
        marks = Counter(tile for tile in tiles if tile >= mines.TILES)
        busts = [tile for tile in tiles if tile < mines.TILES]
        if marks.total() < FEWEST_OF_A_KIND or len(busts) < FEWEST_OF_A_KIND:
            continue
        mark = marks.most_common(1)[0][0]
        holds = [
            tile == mark if tile >= mines.TILES else bool(board >> tile & 1)
            for tile, board in zip(tiles, boards, strict=True)
        ]
        on_a_mine = sum(held and not win for held, win in zip(holds, won, strict=True))
        if len(set(busts)) > 1 and on_a_mine >= QUORUM * len(busts) and carried(holds, rows, won):
            yield Fit(spot, sum(holds), len(holds)), won


def _readings(
    start: Layout,
    settle: Layout,
    pairs: Sequence[Pair],
    boards: Sequence[int],
    won: Sequence[bool] | None,
) -> Iterator[_Reading]:
    rows = [pair.settle for pair in pairs]
    kinds = [won] if won else []
    columns = {spot: [*map(spot.read, rows)] for spot in settle.free(*_MULTIPLIER_WIDTHS)}
    for spot in settle.free(MASK_WIDTH):
        masks = columns[spot]
        safe = [
            not (mask & board or mask >> mines.TILES)
            for mask, board in zip(masks, boards, strict=True)
        ]
        if not any(masks) or not carried(safe, rows, *kinds):
            continue
        games = [(a.bit_count(), b.bit_count()) for a, b in zip(boards, masks, strict=True)]
        for place, values in columns.items():
            edges = _implied_edges(games, values)
            if edges is None:
                continue
            agreed = _agreed(start, pairs, values, edges)
            lost = [not win for win in won or values]
            holds = [
                ok or (loss and not v) for ok, loss, v in zip(agreed, lost, values, strict=True)
            ]
            paying = len(values) - values.count(0)
            if sum(agreed) >= QUORUM * paying and carried(holds, rows, *kinds):
                revealed = Fit(spot, sum(safe), len(safe))
                yield _Reading(revealed, Fit(place, sum(holds), len(holds)), edges)


def _implied_edges(
    games: Sequence[tuple[int, int]], values: Sequence[int]
) -> list[int | None] | None:
    """None as soon as it is plain that the values are no multipliers."""
    edges: list[int | None] = []
    balance = 0
    for (mine_count, picks), value in zip(games, values, strict=True):
        edges.append(mines_edge(mine_count, picks, value) if value else None)
        if value:
            balance += -1 if edges[-1] is None else 1
            if balance < -FEWEST_OF_A_KIND * 2:
                return None
    return edges if balance >= FEWEST_OF_A_KIND else None


def _agreed(
    start: Layout, pairs: Sequence[Pair], values: Sequence[int], edges: Sequence[int | None]
) -> list[bool]:
    """Most numbers imply some edge. It counts if other multipliers or the start bear it out."""
    multipliers: defaultdict[int | None, set[int]] = defaultdict(set)
    for edge, value in zip(edges, values, strict=True):
        multipliers[edge].add(value)
    rounds = Counter(edges)
    stated = [fit.spot for fit in _edge_fits(start, pairs, edges, must_vary=True)]
    return [
        edge is not None
        and (
            (len(multipliers[edge]) > 1 and rounds[edge] >= FEWEST_OF_A_KIND)
            or any(spot.read(pair.start) == edge for spot in stated)
        )
        for edge, pair in zip(edges, pairs, strict=True)
    ]


def _edge_fits(
    start: Layout, pairs: Sequence[Pair], edges: Sequence[int | None], **options: bool
) -> list[Fit]:
    rows = [pair.start for pair, edge in zip(pairs, edges, strict=True) if edge is not None]
    known = [edge for edge in edges if edge is not None]
    fits = fits_of(start, rows, known, [_EDGE_WIDTH], **options)
    # Any key may hold a steady edge's one byte by chance, but cannot follow an edge that varies.
    return fits or fits_of(start, rows, known, [1], must_vary=True)


def _place_edge(start: Layout, pairs: Sequence[Pair], reading: _Reading) -> None:
    fits = _edge_fits(start, pairs, reading.edges)
    if not fits and steady_edge([edge for edge in reading.edges if edge is not None]) is not None:
        # The unusual edges are then those of dishonest multipliers.
        fits = _edge_fits(start, pairs, reading.edges, by_value=False)
    start.decide("edge_bps", fits)
