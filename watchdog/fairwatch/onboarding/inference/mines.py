"""Infer the Mines layouts, one link of the game after another."""

from collections.abc import Collection, Sequence
from itertools import product

from fairwatch.audit.games.mines.game import EVENTS
from fairwatch.chain.events import Event
from fairwatch.chain.idl import default_discriminator
from fairwatch.onboarding.inference.board import FEWEST_ROUNDS, pair_by_seed, place_board
from fairwatch.onboarding.inference.cancel import Game, find_cancel
from fairwatch.onboarding.inference.layout import Layout, NotInferredError, TooFewRoundsError
from fairwatch.onboarding.inference.money import place_money
from fairwatch.onboarding.inference.outcome import place_outcome
from fairwatch.onboarding.inference.shapes import Shape, shapes_of

START = default_discriminator(EVENTS["start"].name)
SETTLE = default_discriminator(EVENTS["settle"].name)
# The search grows with the length, and no game's event comes near this.
MAX_PAYLOAD_BYTES = 1024


def infer_mines(events: Sequence[Event], known: Collection[bytes] = ()) -> dict[str, Layout]:
    """Return the layouts by kind, or raise NotInferredError.

    The events are in chain order. Those that begin with a `known` discriminator are not cancels.
    """
    events = [each for each in events if len(each.payload) <= MAX_PAYLOAD_BYTES]
    starts = [each for each in events if each.payload.startswith(START)]
    settles = [each.payload for each in events if each.payload.startswith(SETTLE)]
    if min(len(starts), len(settles)) < FEWEST_ROUNDS:
        raise TooFewRoundsError(
            f"the sample has {len(starts)} started and {len(settles)} settled "
            f"games, and {FEWEST_ROUNDS} whole ones are needed"
        )
    start, settle = _best_layouts([each.payload for each in starts], settles)
    start.left_out["timeout_slots"] = (
        "it cannot be inferred; until [mines] timeout_slots is set, abandoned games go unreported"
    )
    others = [each for each in events if not each.payload.startswith((START, SETTLE, *known))]
    cancel = find_cancel(others, _games(start, settle, starts, settles), start["nonce"].width)
    return {"start": start, "settle": settle} | ({"cancel": cancel} if cancel else {})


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
        found, key=lambda both: sum(fit.agreeing for each in both for fit in each.placed.values())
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


def _rows(layout: Layout, payloads: list[bytes]) -> list[bytes]:
    return [*dict.fromkeys(filter(None, map(layout.shape.row, payloads)))]


def _games(start: Layout, settle: Layout, starts: list[Event], settles: list[bytes]) -> list[Game]:
    settled = {
        (settle["user"].raw(row), settle["nonce"].read(row)) for row in _rows(settle, settles)
    }
    games = []
    for event in starts:
        if row := start.shape.row(event.payload):
            identity = start["user"].raw(row), start["nonce"].read(row)
            stake = start["amount"].read(row) if "amount" in start.placed else None
            games.append(Game(*identity, event.slot, stake, identity in settled))
    return games
