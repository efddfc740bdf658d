"""Infer the Mines layouts from raw events, which verify each other, one link after another."""

from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

from fairwatch.casinos.mycryptocasino.mines.events import EVENTS
from fairwatch.chain.events import Event
from fairwatch.chain.idl import default_discriminator
from fairwatch.init.inference.board import FEWEST_ROUNDS, pair_by_seed, place_board
from fairwatch.init.inference.layout import (
    Fit,
    Layout,
    NotInferredError,
    Shape,
    Spot,
    TooFewRoundsError,
    shapes_of,
)
from fairwatch.init.inference.money import (
    Game,
    find_cancel,
    place_money,
    place_timeout,
    slots_to_deadline,
)
from fairwatch.init.inference.outcome import place_outcome

START = default_discriminator(EVENTS["start"].name)
SETTLE = default_discriminator(EVENTS["settle"].name)
# The search grows with the length, and no game's event comes near this.
MAX_PAYLOAD_BYTES = 1024


class Inferred(NamedTuple):
    layouts: dict[str, Layout]
    """By kind."""
    timeout_slots: int | None
    """Where the starts hold a deadline instead."""


def infer_mines(events: Sequence[Event], known: Collection[bytes] = ()) -> Inferred:
    """Raise NotInferredError.

    The events are in chain order. Those that begin with a `known` discriminator are not cancels.
    """
    events = [event for event in events if len(event.payload) <= MAX_PAYLOAD_BYTES]
    starts = [event for event in events if event.payload.startswith(START)]
    settles = [event.payload for event in events if event.payload.startswith(SETTLE)]
    if min(len(starts), len(settles)) < FEWEST_ROUNDS:
        raise TooFewRoundsError(
            f"the sample has {len(starts)} started and {len(settles)} settled "
            f"games, and {FEWEST_ROUNDS} whole ones are needed"
        )
    start, settle = _best_layouts([event.payload for event in starts], settles)
    _place_version((start, [event.payload for event in starts]), (settle, settles))
    games = _games(start, settle, events)
    others = [event for event in events if not event.payload.startswith((START, SETTLE, *known))]
    cancels = find_cancel(others, games, min(start["nonce"].width, settle["nonce"].width))
    if timeout := slots_to_deadline(start, games):
        start.left_out["timeout_slots"] = "the start holds a deadline instead"
    else:
        place_timeout(start, games, cancels.slots if cancels else {})
    layouts = {"start": start, "settle": settle} | ({"cancel": cancels.layout} if cancels else {})
    return Inferred(layouts, timeout)


def _best_layouts(starts: list[bytes], settles: list[bytes]) -> tuple[Layout, Layout]:
    """A flag can pass for an option's tag, but the fields that lie between the two then fail."""
    found, errors = [], []
    for shapes in product(shapes_of(starts, len(START)), shapes_of(settles, len(SETTLE))):
        try:
            found.append(_layouts(*shapes, starts, settles))
        except NotInferredError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return max(
        found, key=lambda both: sum(fit.agreeing for side in both for fit in side.placed.values())
    )


def _layouts(
    start_shape: Shape, settle_shape: Shape, starts: list[bytes], settles: list[bytes]
) -> tuple[Layout, Layout]:
    start = Layout(EVENTS["start"].name, START, start_shape)
    settle = Layout(EVENTS["settle"].name, SETTLE, settle_shape)
    pairs = pair_by_seed(start, settle, _rows(start, starts), _rows(settle, settles))
    pairs = place_board(start, settle, pairs)
    place_money(start, settle, pairs, place_outcome(start, settle, pairs))
    return start, settle


def _place_version(*kinds: tuple[Layout, list[bytes]]) -> None:
    """The published events begin with it. Once named, it tells an upgrade from a cheat."""
    first = Spot(len(START), 1)
    if all(first in layout.free(1) and {*map(first.read, rows)} == {1} for layout, rows in kinds):
        for layout, rows in kinds:
            layout.decide("version", [Fit(first, len(rows), len(rows))])


def _rows(layout: Layout, payloads: list[bytes]) -> list[bytes]:
    return [*dict.fromkeys(filter(None, map(layout.shape.row, payloads)))]


def _games(start: Layout, settle: Layout, events: Sequence[Event]) -> list[Game]:
    """Counters can restart, so a settle belongs to the latest start that it names."""
    games: list[Game] = []
    latest: dict[tuple[bytes, int], int] = {}
    # The order within a slot may be unknown.
    for event in sorted(events, key=lambda event: (event.slot, event.payload.startswith(SETTLE))):
        layout = {START: start, SETTLE: settle}.get(event.payload[: len(START)])
        if layout is None or not (row := layout.shape.row(event.payload)):
            continue
        identity = layout["user"].raw(row), layout["nonce"].read(row)
        if layout is start:
            stake = start["amount"].read(row) if "amount" in start.placed else None
            latest[identity] = len(games)
            games.append(Game(*identity, event.slot, stake, row))
        elif identity in latest:
            games[latest[identity]] = games[latest[identity]]._replace(settled_in=event.slot)
    return games
