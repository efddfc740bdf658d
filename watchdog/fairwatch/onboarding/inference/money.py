"""Place the stake, the payout and the cap, which follow from each other through the multiplier."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from fairwatch.games import mines
from fairwatch.onboarding.inference.layout import Fit, Layout, Pair, Spot
from fairwatch.onboarding.inference.votes import FEWEST_OF_A_KIND, QUORUM, carried, fits_of

AMOUNT_WIDTHS = (8, 4)
NO_CAPPED_WIN = "no win in the sample shows a cap"
# Smaller numbers agree by chance.
_SMALLEST_TELLING = 256


class _Win(NamedTuple):
    start: bytes
    due: int
    paid: int


class _Reading(NamedTuple):
    stake: Fit
    payout: Fit
    wins: list[_Win]


def place_money(start: Layout, settle: Layout, pairs: Sequence[Pair], won: Sequence[bool]) -> None:
    if "multiplier_bps" not in settle.placed:
        for layout, name in ((start, "amount"), (start, "max_payout"), (settle, "payout")):
            layout.decide(name, [], "it follows from the multiplier")
        return
    found = [*_readings(start, settle, pairs, won)]
    readings = [each for each in found if not any(_is_upper_part(each, whole) for whole in found)]
    staked = start.decide("amount", [each.stake for each in readings], "no payout follows it")
    paid = settle.decide("payout", [each.payout for each in readings])
    if staked:
        stakes = [start["amount"].read(each.start) for each in pairs]
        rows = [each.settle for each in pairs]
        # Few layouts repeat the stake at the close, so its absence is not worth a word.
        if fits := fits_of(settle, rows, stakes, AMOUNT_WIDTHS, must_vary=True):
            settle.decide("amount", fits)
    if staked and paid:
        spots = start["amount"], settle["payout"]
        wins = next(each.wins for each in readings if (each.stake.spot, each.payout.spot) == spots)
        if not start.decide("max_payout", [*_caps(start, wins)], NO_CAPPED_WIN):
            # A limit on stakes looks the same, and as a cap it would accuse honest wins.
            constants = start.constants([each.start for each in pairs], AMOUNT_WIDTHS)
            largest = max(each.paid for each in wins)
            start.hints["max_payout"] = sorted({cap for _, cap in constants if cap >= largest})
    else:
        start.decide("max_payout", [], "it follows from the stake and the payout")


def _readings(
    start: Layout, settle: Layout, pairs: Sequence[Pair], won: Sequence[bool]
) -> Iterator[_Reading]:
    winning = [pair for pair, win in zip(pairs, won, strict=True) if win]
    multipliers = [settle["multiplier_bps"].read(each.settle) for each in winning]
    free = {spot for width in AMOUNT_WIDTHS for spot in settle.free(width)}
    for stake in (spot for width in AMOUNT_WIDTHS for spot in start.free(width)):
        dues = [
            mines.payout(stake.read(each.start), multiplier)
            for each, multiplier in zip(winning, multipliers, strict=True)
        ]
        for place in product(_offsets_holding(dues, winning), AMOUNT_WIDTHS):
            if (payout := Spot(*place)) not in free:
                continue
            wins = [
                _Win(each.start, due, payout.read(each.settle))
                for each, due in zip(winning, dues, strict=True)
            ]
            explained = _explained(wins)
            in_turn = iter(explained)
            holds = [
                next(in_turn) if win else payout.read(each.settle) == 0
                for each, win in zip(pairs, won, strict=True)
            ]
            rows = [each.settle for each in pairs]
            if sum(explained) >= QUORUM * len(wins) and carried(holds, rows, won):
                exact = sum(each.paid == each.due for each in wins)
                yield _Reading(Fit(stake, exact, len(wins)), Fit(payout, exact, len(wins)), wins)


def _offsets_holding(dues: Sequence[int], winning: Sequence[Pair]) -> list[int]:
    sightings: set[tuple[int, int]] = set()
    for due, (_, row) in zip(dues, winning, strict=True):
        if due >= _SMALLEST_TELLING and (low := due % 2**32):
            needle, offset = low.to_bytes(4, "little"), -1
            while (offset := row.find(needle, offset + 1)) >= 0:
                sightings.add((offset, due))
    counts = Counter(offset for offset, _ in sightings)
    return sorted(offset for offset, count in counts.items() if count >= FEWEST_OF_A_KIND)


def _explained(wins: Sequence[_Win]) -> list[bool]:
    """Each win is paid in full, or cut to an amount that its start or another cut win shows."""
    short = Counter(each.paid for each in wins if 0 < each.paid < each.due)
    return [
        paid == due
        or (0 < paid < due and (short[paid] > 1 or paid.to_bytes(8, "little")[:4] in start))
        for start, due, paid in wins
    ]


def _is_upper_part(part: _Reading, whole: _Reading) -> bool:
    """Round stakes still fit with their low bytes cut off. The whole explains those bytes too."""
    cut = part.payout.spot.offset - whole.payout.spot.offset
    if not 0 < cut < 8 or part.stake.spot.offset - whole.stake.spot.offset != cut:
        return False
    low_bytes = {each.paid % 256**cut for each in whole.wins if each.paid == each.due}
    return len(low_bytes) >= FEWEST_OF_A_KIND


def _caps(start: Layout, wins: Sequence[_Win]) -> Iterator[Fit]:
    """Places that hold what a short win paid, and never less than a win that was paid in full."""
    short = [each for each in wins if each.paid < each.due]
    full = [each for each in wins if each.paid == each.due]
    for spot in (spot for width in AMOUNT_WIDTHS for spot in start.free(width)):
        capped = sum(spot.read(each.start) == each.paid for each in short)
        if capped and all(each.paid <= spot.read(each.start) for each in full):
            yield Fit(spot, capped, len(short))
