"""Place the stake, the payout and the cap, and then the cancel's refund and the time-out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from fairwatch.casinos.mycryptocasino.mines.events import EVENTS
from fairwatch.chain.events import Event
from fairwatch.chain.idl import default_discriminator
from fairwatch.games import mines
from fairwatch.init.inference.layout import (
    FEWEST_OF_A_KIND,
    INTEGER_WIDTHS,
    KEY,
    QUORUM,
    Fit,
    Layout,
    Pair,
    Shape,
    Spot,
    carried,
    fits_of,
    shapes_of,
)
from fairwatch.model.rounds import ASSUMED_TIMEOUT_SLOTS

AMOUNT_WIDTHS = (8, 4)
NO_CAPPED_WIN = "no win in the sample shows a cap"
# Smaller numbers agree by chance.
_SMALLEST_TELLING = 256

_NAME = EVENTS["cancel"].name
_DISCRIMINATOR_LENGTHS = (8, 4, 2, 1)
# From 2020 to 2049.
_UNIX_TIMES = range(1_600_000_000, 2_500_000_000)

# From a minute to a week of 400 ms slots.
_PLAUSIBLE = range(150, 1_512_001)
_WIDTHS = (8, 4, 2)
# A refund that waited for the time-out comes within this multiple of it.
_PROMPT = 1.25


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
    readings = [part for part in found if not any(_is_upper_part(part, whole) for whole in found)]
    staked = start.decide("amount", [reading.stake for reading in readings], "no payout follows it")
    paid = settle.decide("payout", [reading.payout for reading in readings])
    if staked:
        stakes = [start["amount"].read(pair.start) for pair in pairs]
        rows = [pair.settle for pair in pairs]
        # Few layouts repeat the stake at the close, so its absence is not worth a word.
        if fits := fits_of(settle, rows, stakes, AMOUNT_WIDTHS, must_vary=True):
            settle.decide("amount", fits)
    if staked and paid:
        spots = start["amount"], settle["payout"]
        wins = next(read.wins for read in readings if (read.stake.spot, read.payout.spot) == spots)
        if not start.decide("max_payout", [*_caps(start, wins)], NO_CAPPED_WIN):
            # A limit on stakes looks the same, and as a cap it would accuse honest wins.
            constants = start.constants([pair.start for pair in pairs], AMOUNT_WIDTHS)
            largest = max(win.paid for win in wins)
            start.hints["max_payout"] = sorted({cap for _, cap in constants if cap >= largest})
    else:
        start.decide("max_payout", [], "it follows from the stake and the payout")


def _readings(
    start: Layout, settle: Layout, pairs: Sequence[Pair], won: Sequence[bool]
) -> Iterator[_Reading]:
    winning = [pair for pair, win in zip(pairs, won, strict=True) if win]
    multipliers = [settle["multiplier_bps"].read(pair.settle) for pair in winning]
    free = set(settle.free(*AMOUNT_WIDTHS))
    for stake in start.free(*AMOUNT_WIDTHS):
        dues = [
            mines.payout(stake.read(pair.start), multiplier)
            for pair, multiplier in zip(winning, multipliers, strict=True)
        ]
        for place in product(_offsets_holding(dues, winning), AMOUNT_WIDTHS):
            if (payout := Spot(*place)) not in free:
                continue
            wins = [
                _Win(pair.start, due, payout.read(pair.settle))
                for pair, due in zip(winning, dues, strict=True)
            ]
            explained = _explained(wins)
            in_turn = iter(explained)
            holds = [
                next(in_turn) if win else payout.read(pair.settle) == 0
                for pair, win in zip(pairs, won, strict=True)
            ]
            rows = [pair.settle for pair in pairs]
            if sum(explained) >= QUORUM * len(wins) and carried(holds, rows, won):
                exact = sum(win.paid == win.due for win in wins)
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
    short = Counter(win.paid for win in wins if 0 < win.paid < win.due)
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
    low_bytes = {win.paid % 256**cut for win in whole.wins if win.paid == win.due}
    return len(low_bytes) >= FEWEST_OF_A_KIND


def _caps(start: Layout, wins: Sequence[_Win]) -> Iterator[Fit]:
    """Places that hold what a short win paid, and never less than a win that was paid in full."""
    short = [win for win in wins if win.paid < win.due]
    full = [win for win in wins if win.paid == win.due]
    for spot in start.free(*AMOUNT_WIDTHS):
        capped = sum(spot.read(win.start) == win.paid for win in short)
        if capped and all(win.paid <= spot.read(win.start) for win in full):
            yield Fit(spot, capped, len(short))


class Game(NamedTuple):
    user: bytes
    nonce: int
    slot: int
    stake: int | None
    row: bytes
    """Its start's evened-out payload."""
    settled_in: int | None = None


class Cancels(NamedTuple):
    layout: Layout
    slots: dict[Game, int]
    """When each game was cancelled."""


class _Case(NamedTuple):
    row: bytes
    slot: int
    begun: list[Game]
    """Its player's games so far."""


_Closed = dict[Game, _Case]


def find_cancel(events: Sequence[Event], games: Sequence[Game], nonce_width: int) -> Cancels | None:
    """`events` are those with no known discriminator. Of several such kinds, take the commonest."""
    by_user: defaultdict[bytes, list[Game]] = defaultdict(list)
    for game in games:
        by_user[game.user].append(game)
    found = [
        cancels
        for prefix, kind in _kinds(events)
        for shape in shapes_of([event.payload for event in kind], len(prefix))
        if (cancels := _as_cancel(prefix, shape, kind, by_user, nonce_width))
    ]
    return max(found, key=lambda kind: (len(kind.slots), len(kind.layout.placed)), default=None)


def _kinds(events: Sequence[Event]) -> Iterator[tuple[bytes, list[Event]]]:
    """The longest discriminators first, so that they win a tie."""
    for length in _DISCRIMINATOR_LENGTHS:
        kinds: defaultdict[bytes, list[Event]] = defaultdict(list)
        for event in events:
            if len(event.payload) > length + KEY:
                kinds[event.payload[:length]].append(event)
        yield from kinds.items()


def _as_cancel(
    discriminator: bytes,
    shape: Shape,
    events: Sequence[Event],
    by_user: dict[bytes, list[Game]],
    nonce_width: int,
) -> Cancels | None:
    layout = Layout(_NAME, discriminator, shape)
    rows = [(row, event.slot) for event in events if (row := shape.row(event.payload))]
    # Whoever asked for the cancel may be named too, and is sometimes the player.
    named = {spot: sum(spot.raw(row) in by_user for row, _ in rows) for spot in layout.free(KEY)}
    most = max(named.values(), default=0)
    users = [Fit(spot, most, len(rows)) for spot, count in named.items() if count == most]
    if not (most and layout.decide("user", users)):
        return None
    # An event before its player's first start may close a game that began before the sample.
    cases = [
        _Case(row, slot, begun)
        for row, slot in rows
        if (begun := [g for g in by_user.get(layout["user"].raw(row), ()) if g.slot <= slot])
    ]
    if not (closed := _place_nonce(layout, cases, nonce_width, _version(layout, cases, by_user))):
        return None
    refunds = _refunds(layout, closed)
    layout.decide("refund", refunds, "no offset holds the stake")
    # A player's deposit could name one live game by chance, but would not also hold its stake.
    if len(closed) > 1 or refunds or discriminator == default_discriminator(_NAME):
        return Cancels(layout, {game: case.slot for game, case in closed.items()})
    return None


def _version(
    layout: Layout, cases: Sequence[_Case], by_user: dict[bytes, list[Game]]
) -> list[Spot]:
    """The first byte, if every start begins with it too. Before zeros, it reads as a nonce."""
    first = Spot(len(layout.discriminator), 1)
    values = {game.row[_DISCRIMINATOR_LENGTHS[0]] for games in by_user.values() for game in games}
    return [first] if len(values | {first.read(case.row) for case in cases}) == 1 else []


def _place_nonce(
    layout: Layout, cases: Sequence[_Case], nonce_width: int, taken: list[Spot]
) -> _Closed:
    """Return the games that it closes: none if it has no one place. `taken` helps break a tie."""
    # One or two cancels may be all we have, and any byte can equal a small nonce.
    widths = [width for width in INTEGER_WIDTHS if width >= min(nonce_width, 4)]
    closed = {spot: _closed(spot, cases) for spot in layout.free(*widths)}
    # Zero bytes name every first game, so only the places that name the most games count.
    scores = {
        spot: (len(games), max((fit.agreeing for fit in _refunds(layout, games)), default=0))
        for spot, games in closed.items()
        if 2 * len(games) > _telling(spot, cases)
    }
    spots = [spot for spot, score in scores.items() if score == max(scores.values())]
    if len({spot.offset for spot in spots}) > 1:
        # The high bytes of an amount or of a time are zeros too.
        taken = taken + [fit.spot for fit in _refunds(layout, closed[spots[0]])]
        taken += (s for s in layout.free(8) if all(s.read(c.row) in _UNIX_TIMES for c in cases))
        spots = [s for s in spots if s.width == nonce_width and not any(map(s.overlaps, taken))]
    fits = [Fit(spot, len(closed[spot]), _telling(spot, cases)) for spot in spots]
    return closed[layout["nonce"]] if layout.decide("nonce", fits) else {}


def _closed(nonce: Spot, cases: Sequence[_Case]) -> _Closed:
    """The unsettled games that the events name, each once."""
    return {
        game: case
        for case in cases
        for game in case.begun
        if game.settled_in is None and game.nonce == nonce.read(case.row)
    }


def _telling(nonce: Spot, cases: Sequence[_Case]) -> int:
    """A time-out often closes a game from before the sample, which neither proves nor refutes."""
    return sum(not 0 < nonce.read(case.row) < case.begun[0].nonce for case in cases)


def _refunds(layout: Layout, closed: _Closed) -> list[Fit]:
    fits = (
        Fit(spot, sum(spot.read(c.row) == game.stake for game, c in closed.items()), len(closed))
        for spot in layout.free(*AMOUNT_WIDTHS)
    )
    return [fit for fit in fits if 2 * fit.agreeing >= fit.tested]


def place_timeout(start: Layout, games: Sequence[Game], cancelled: Mapping[Game, int]) -> None:
    """A wrong time-out would call honest games overdue, so a likely number is not enough."""
    waits = [slot - game.slot for game, slot in cancelled.items()]
    lengths = [game.settled_in - game.slot for game in games if game.settled_in is not None]
    likely = [
        (fit, slots)
        for fit, slots in start.constants([game.row for game in games], _WIDTHS)
        if slots in _PLAUSIBLE and sum(each <= slots for each in lengths) >= QUORUM * len(lengths)
    ]
    waited_for = [fit for fit, slots in likely if any(slots <= w <= _PROMPT * slots for w in waits)]
    # Reading the number that we would assume anyway risks nothing, and shows when it changes.
    fits = waited_for or [fit for fit, slots in likely if slots == ASSUMED_TIMEOUT_SLOTS]
    if not start.decide("timeout_slots", fits, "no cancel in the sample waited for one"):
        start.hints["timeout_slots"] = sorted({slots for _, slots in likely})


def slots_to_deadline(start: Layout, games: Sequence[Game]) -> int | None:
    """The time-out, where each start holds the slot at which it ends."""
    found = {slots for spot in start.free(4) for slots in _ahead_by(spot, games)}
    return found.pop() if len(found) == 1 else None


def _ahead_by(spot: Spot, games: Sequence[Game]) -> Iterator[int]:
    slots, count = Counter(spot.read(game.row) - game.slot for game in games).most_common(1)[0]
    varies = len({game.slot for game in games}) > 1
    if varies and count >= QUORUM * len(games) and slots in _PLAUSIBLE:
        yield slots
