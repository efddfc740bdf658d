"""Place the time-out, which no arithmetic ties to another field, by when games were closed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from fairwatch.audit.model import ASSUMED_TIMEOUT_SLOTS
from fairwatch.onboarding.inference.cancel import Game
from fairwatch.onboarding.inference.layout import Layout, Spot
from fairwatch.onboarding.inference.votes import QUORUM

# From a minute to a week of 400 ms slots.
_PLAUSIBLE = range(150, 1_512_001)
_WIDTHS = (8, 4, 2)
# A refund that waited for the time-out comes within this multiple of it.
_PROMPT = 1.25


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
