"""Find the cancel: the event that names games which began and were never settled."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fairwatch.audit.games.mines.game import EVENTS
from fairwatch.chain.events import Event
from fairwatch.chain.idl import default_discriminator
from fairwatch.onboarding.inference.layout import KEY, Fit, Layout, Spot
from fairwatch.onboarding.inference.money import AMOUNT_WIDTHS
from fairwatch.onboarding.inference.shapes import Shape, shapes_of
from fairwatch.onboarding.inference.votes import INTEGER_WIDTHS

_NAME = EVENTS["cancel"].name
_DISCRIMINATOR_LENGTHS = (8, 4, 2, 1)
# From 2020 to 2049.
_UNIX_TIMES = range(1_600_000_000, 2_500_000_000)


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
        for shape in shapes_of([each.payload for each in kind], len(prefix))
        if (cancels := _as_cancel(prefix, shape, kind, by_user, nonce_width))
    ]
    return max(found, key=lambda each: (len(each.slots), len(each.layout.placed)), default=None)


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
    rows = [(row, each.slot) for each in events if (row := shape.row(each.payload))]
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
    closed = {spot: _closed(spot, cases) for width in widths for spot in layout.free(width)}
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
        for width in AMOUNT_WIDTHS
        for spot in layout.free(width)
    )
    return [each for each in fits if 2 * each.agreeing >= each.tested]
