"""Hold what we stored of a transaction against a second reading of it."""

from collections.abc import Iterable
from typing import Literal

from fairwatch.chain.events import Event, Reading
from fairwatch.chain.movements import FIRST_PAYMENT


def compare_readings(
    ours: Iterable[Event], theirs: Reading
) -> Literal["same", "differs", "cannot tell"]:
    """Every event counts, in its place: one too many or too few can make a round or break it."""
    stored = {(each.position, each.slot, each.payload) for each in ours}
    read = {(each.position, each.slot, each.payload) for each in theirs.events}
    if stored == read:
        return "same"
    # Nor does a node that keeps no balances.
    if read < stored and all(position >= FIRST_PAYMENT for position, _, _ in stored - read):
        return "cannot tell"
    # A log that ends before ours did contradicts nothing, if it agrees as far as it goes.
    return (
        "cannot tell" if (theirs.blind_spot or theirs.incomplete) and read < stored else "differs"
    )
