"""When a place in an event counts as holding a field, given that some rounds may be dishonest."""

from collections import Counter
from collections.abc import Hashable, Sequence
from operator import eq

from fairwatch.onboarding.inference.layout import Fit, Layout

INTEGER_WIDTHS = (8, 4, 2, 1)
QUORUM = 0.8
FEWEST_OF_A_KIND = 3
"""Fewer rounds than this may be chance or cheating, so they neither prove nor refute."""


def carried(holds: Sequence[bool], rows: Sequence[bytes], *sortings: Sequence[Hashable]) -> bool:
    """Whether a rule holds on nearly all rounds, and on most rounds of each kind.

    Cheating is scattered. A rule that fails on one whole kind, such as losses or longer payloads,
    is our mistake, however rare that kind is.
    """
    return (
        sum(holds) >= QUORUM * len(holds) > 0
        and _in_each_kind(holds, [*map(len, rows)], 1)
        and all(_in_each_kind(holds, kinds, FEWEST_OF_A_KIND) for kinds in sortings)
    )


def fits_of(
    layout: Layout,
    rows: Sequence[bytes],
    values: Sequence[int],
    widths: Sequence[int],
    *,
    must_vary: bool = False,
    by_value: bool = True,
) -> list[Fit]:
    """Every free place that holds each row's value.

    `must_vary` is for a field that may not exist, so that a constant could pass for it.
    `by_value` asks that the rounds with an unusual value agree as well.
    """
    if not rows:
        return []
    usual = Counter(values).most_common(1)[0][0]
    unusual = [value != usual for value in values]
    lowest = [value & 0xFF for value in values]
    likely = {
        offset
        for offset, column in enumerate(zip(*rows, strict=False))
        if sum(map(eq, column, lowest)) >= QUORUM * len(rows)
    }
    fits = []
    for spot in (each for width in widths for each in layout.free(width) if each.offset in likely):
        holds = [*map(eq, map(spot.read, rows), values)]
        varies = sum(map(all, zip(holds, unusual, strict=True))) >= FEWEST_OF_A_KIND
        if carried(holds, rows, *[unusual] * by_value) and (varies or not must_vary):
            fits.append(Fit(spot, sum(holds), len(holds)))
    return fits


def _in_each_kind(holds: Sequence[bool], kinds: Sequence[Hashable], fewest: int) -> bool:
    held = Counter(kind for kind, holding in zip(kinds, holds, strict=True) if holding)
    return all(2 * held[kind] > size for kind, size in Counter(kinds).items() if size >= fewest)
