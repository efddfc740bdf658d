"""What games share whose whole round is one event."""

from collections.abc import Callable, Hashable, Sequence

from fairwatch.audit.game import Bound
from fairwatch.audit.lifecycle import ONE_CLOSE, check_single_close
from fairwatch.audit.model import Round
from fairwatch.audit.sheet import Sheet
from fairwatch.audit.values import Identifier, say

# A reopened account counts from 0 or from 1, so those two may honestly come twice in a row.
_HIGHEST_FIRST_NONCE = 1
# Entropy that returns after more reopenings than this makes a new round, whose checks show it.
_LOOK_BACK = 3


def split_by(events: list[Bound], identity: Callable[[Bound], Hashable]) -> list[list[Bound]]:
    """Events under one key are of one round if they share its entropy, and otherwise of two."""
    if len(events) == 1:
        return [events]
    rounds: list[list[Bound]] = []
    for event in events:
        recent = (each for each in rounds[-_LOOK_BACK:] if identity(each[0]) == identity(event))
        if own := next(recent, None):
            own.append(event)
        else:
            rounds.append([event])
    return rounds


def replayed_round(round_: Round, before: Sequence[Round]) -> str | None:
    """The id of the round just before, if this one plays its nonce again with no restart."""
    if before and before[0].counter == round_.counter > _HIGHEST_FIRST_NONCE:
        return before[0].id
    return None


def close(round_: Round, events: list[Bound], replayed: str | None, sheet: Sheet) -> None:
    round_.close_slot, round_.close_time = round_.slot, round_.time
    if replayed and len(events) == 1:
        observed = say("close.replayed", round=Identifier(replayed))
        sheet.require("double_close", events[0].event, False, ONE_CLOSE, observed)
    else:
        check_single_close(sheet, events)
