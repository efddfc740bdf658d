"""The query parameters that lists, exports and the feed share. What passes is safe to query."""

from typing import Annotated, Literal, TypeAlias

from fastapi import Depends, Query

from fairwatch.audit.findings import SEVERITY_OF, Severity
from fairwatch.audit.games import installed_games
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.store.findings import STANDING, Status
from fairwatch.store.paging import FindingFilter, Place, RoundFilter

# Made from the table of checks, so that OpenAPI lists them.
CheckName: TypeAlias = Literal[tuple(SEVERITY_OF)]  # type: ignore[valid-type]

_GAME = "[a-z_]{1,32}"
_CURSOR = "The `next` of the page before."
_Game = Annotated[str | None, Query(pattern=f"^{_GAME}$", examples=[*installed_games()])]


async def _finding_filter(
    severity: Severity | None = None,
    check: CheckName | None = None,
    game: _Game = None,
    status: Annotated[Status | None, Query(description="Default: all but withdrawn.")] = None,
) -> FindingFilter:
    return FindingFilter(severity, check, game, [status] if status else STANDING)


async def _finding_cursor(
    cursor: Annotated[str, Query(pattern="^[0-9]{0,18}$", description=_CURSOR)] = "",
) -> int | None:
    return int(cursor) if cursor else None


async def _round_filter(
    game: _Game = None,
    player: Annotated[str | None, Query(pattern="^[1-9A-HJ-NP-Za-km-z]{32,44}$")] = None,
    from_slot: Annotated[int, Query(ge=0, le=MAX_SLOT)] = 0,
    to_slot: Annotated[int | None, Query(ge=0, le=MAX_SLOT)] = None,
) -> RoundFilter:
    return RoundFilter(game, player, from_slot, MAX_SLOT if to_slot is None else to_slot)


async def _round_cursor(
    cursor: Annotated[
        str,
        Query(pattern=rf"^([0-9]{{1,19}}\.{_GAME}\.[0-9A-Za-z:~]{{1,100}})?$", description=_CURSOR),
    ] = "",
) -> Place | None:
    if not cursor:
        return None
    slot, game, round_id = cursor.split(".")
    return Place(min(int(slot), MAX_SLOT + 1), game, round_id)


def cursor_of(position: Place | int | None) -> str | None:
    if isinstance(position, Place):
        return ".".join(map(str, position))
    return None if position is None else str(position)


Findings = Annotated[FindingFilter, Depends(_finding_filter)]
FindingCursor = Annotated[int | None, Depends(_finding_cursor)]
Rounds = Annotated[RoundFilter, Depends(_round_filter)]
RoundCursor = Annotated[Place | None, Depends(_round_cursor)]
