"""Read house edges back from multipliers and crash points."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import groupby
from math import perm
from typing import NamedTuple

from fairwatch.audit.games.crash.game import EDGE_RUN_LENGTH
from fairwatch.games import mines
from fairwatch.onboarding.inference.votes import FEWEST_OF_A_KIND, QUORUM

_BPS = 10_000
# A multiplier read one byte too far along would imply a steady edge of over 99%.
_MAX_EDGE_BPS = 5000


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
    for edge, grouped in groupby(pinned, key=lambda each: each[1]):
        run = [*grouped]
        usual = 2 * counts[edge] > len(pinned) and (
            edge in known or counts[edge] >= EDGE_RUN_LENGTH
        )
        lasting = len(run) >= (FEWEST_OF_A_KIND if edge in known else EDGE_RUN_LENGTH)
        if (usual or lasting) and not (firsts and firsts[-1][1] == edge):
            firsts.append(run[0])
    eras = []
    for position, (first, edge) in enumerate(firsts):
        end = firsts[position + 1][0] if position + 1 < len(firsts) else len(rounds)
        count = sum(first <= number < end and each == edge for number, each in pinned)
        # Instant crashes fit many edges, and those just before may already be under this one.
        while first and edge in rounds[first - 1][1]:
            first -= 1
        eras.append(Era(rounds[first][0] if position else 0, edge, count))
    return [*{era.from_slot: era for era in eras}.values()]
