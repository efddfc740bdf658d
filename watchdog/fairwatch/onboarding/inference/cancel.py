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


class Game(NamedTuple):
    user: bytes
    nonce: int
    slot: int
    stake: int | None
    settled: bool


def find_cancel(events: Sequence[Event], games: Sequence[Game], nonce_width: int) -> Layout | None:
    """`events` are those with no known discriminator. Of several such kinds, take the commonest."""
    by_user: defaultdict[bytes, list[Game]] = defaultdict(list)
    for game in games:
        by_user[game.user].append(game)
    # One or two cancels may be all we have, and any byte can equal a small nonce.
    widths = [width for width in INTEGER_WIDTHS if width >= min(nonce_width, 4)]
    found = [
        layout
        for discriminator, kind in _kinds(events)
        for shape in shapes_of([each.payload for each in kind], len(discriminator))
        if (layout := _as_cancel(discriminator, shape, kind, by_user, widths))
    ]
    return max(
        found, key=lambda each: (each.placed["nonce"].agreeing, len(each.placed)), default=None
    )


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
    nonce_widths: Sequence[int],
) -> Layout | None:
    layout = Layout(_NAME, discriminator, shape)
    rows = [(row, each.slot) for each in events if (row := shape.row(each.payload))]
    named = {spot: sum(spot.raw(row) in by_user for row, _ in rows) for spot in layout.free(KEY)}
    if not layout.decide("user", [Fit(spot, n, len(rows)) for spot, n in named.items() if n]):
        return None
    # An event before its player's first start may close a game that began before the sample.
    cases = [
        (row, begun)
        for row, slot in rows
        if (begun := [g for g in by_user.get(layout["user"].raw(row), ()) if g.slot <= slot])
    ]
    closed = {spot: _closed(spot, cases) for width in nonce_widths for spot in layout.free(width)}
    # Zero bytes name every first game, so only the places that name the most games count.
    most = max(map(len, closed.values()), default=0)
    fits = [Fit(spot, most, len(cases)) for spot, each in closed.items() if len(each) == most]
    if 2 * most <= len(cases) or not layout.decide("nonce", fits):
        return None
    cancelled = closed[layout["nonce"]]
    refunds = [
        Fit(spot, sum(spot.read(row) == game.stake for game, row in cancelled), len(cancelled))
        for width in AMOUNT_WIDTHS
        for spot in layout.free(width)
    ]
    refunds = [each for each in refunds if 2 * each.agreeing >= each.tested]
    layout.decide("refund", refunds, "no offset holds the stake")
    # A player's deposit could name one live game by chance, but would not also hold its stake.
    is_cancel = len(cancelled) > 1 or refunds or discriminator == default_discriminator(_NAME)
    return layout if is_cancel else None


def _closed(nonce: Spot, cases: Sequence[tuple[bytes, list[Game]]]) -> list[tuple[Game, bytes]]:
    """The unsettled games that the events name, each once."""
    closed = {
        game: row
        for row, begun in cases
        for game in begun
        if not game.settled and game.nonce == nonce.read(row)
    }
    return [*closed.items()]
