"""What the lists of rounds and findings read, and which open warnings bear on each round."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.casino import Casino
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import Round
from fairwatch.signals.episodes import tier_names
from fairwatch.store.database import Session
from fairwatch.store.finding_lists import count_findings, findings_page
from fairwatch.store.findings import StoredFinding
from fairwatch.store.lookups import Lookups
from fairwatch.store.round_lists import Place, count_rounds, rounds_page
from fairwatch.store.summary import Summary
from fairwatch.web.api import queries
from fairwatch.web.pages.rendering import Facts

Query = TypeVar("Query", bound=queries.Strict)

PAGE_SIZE = 25


def warnings_on(
    session: Session, casino: Casino, rounds: Sequence[Round]
) -> dict[tuple[str, str], list[StoredFinding]]:
    """By each round's game and id."""
    games, players = {each.game for each in rounds}, {each.player for each in rounds}
    signals = Lookups(session.connection).open_signals(games, players) if rounds else []
    bounds = casino.rules.signals.stake_tiers
    return {
        (round_.game, round_.id): [e for e in signals if _bears(e.finding, round_, bounds)]
        for round_ in rounds
    }


def _bears(finding: Finding, round_: Round, bounds: tuple[int, ...]) -> bool:
    """It is about the round's player, or about its game and the round may have had a part in it."""
    if finding.game != round_.game:
        return False
    if finding.player:
        return finding.player == round_.player
    play, other_tiers = round_.play, []
    if bounds and play and play.stake is not None:
        other_tiers = tier_names(bounds)
        del other_tiers[bisect_right(bounds, play.stake)]
    settled = round_.close_slot is not None and not (play and play.voided_by)
    return (
        (finding.slot or 0) <= (round_.close_slot or MAX_SLOT)
        and finding.stakes not in other_tiers
        and not (finding.check == "void_rate" and settled)
    )


class Problem(NamedTuple):
    name: str
    text: str
    """The key of its explanation."""


def given_filters(request: Request, kind: type[queries.Strict]) -> dict[str, str]:
    return {name: request.query_params.get(name, "") for name in queries.names_of(kind)}


async def filters_of(request: Request, kind: type[Query], casino: Casino, **fixed: str) -> Query:
    """Raise RequestValidationError, as the API does. `fixed` holds what the path has settled."""
    await queries.once_each(request)
    given = {name: value for name, value in request.query_params.items() if name != "before"}
    for name, value in fixed.items():
        if (given.get(name) or value) != value:
            raise queries.refusal(name, "The address already names one.", "repeated")
    try:
        query = kind.model_validate(given | fixed)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    query.vet(casino)
    return query


def problems_in(error: RequestValidationError) -> list[Problem]:
    return [*dict.fromkeys(map(_problem, error.errors()))]


def cursor_in(request: Request, pattern: str) -> str:
    before = request.query_params.get("before", "")
    if before and not re.fullmatch(pattern, before):
        raise HTTPException(400, "`before` is not a place in this list.")
    return before


def rounds(session: Session, casino: Casino, query: queries.Rounds, before: str) -> Facts:
    wanted = query.wanted(session, casino)
    page = rounds_page(session, casino.games, wanted, queries.place_at(before), PAGE_SIZE)
    found = [each.seen_by(wanted.player or "") for each in page[0]]
    total = count_rounds(session, casino.games, wanted)
    return {"total": total, **paged_rounds(session, casino, found, page[1])}


def table_of(session: Session, casino: Casino, found: list[Round]) -> Facts:
    return {"rounds": found, "warnings_on": warnings_on(session, casino, found)}


def paged_rounds(
    session: Session, casino: Casino, found: list[Round], older: Place | None
) -> Facts:
    """`pin` is the `before` of the page that will always begin with the same round."""
    # No id sorts between this one and the round's own.
    pin = Place.of(found[0])._replace(id=f"{found[0].id}0") if found else None
    places = {"older": queries.cursor_of(older), "pin": queries.cursor_of(pin)}
    return table_of(session, casino, found) | places


def findings(
    session: Session, casino: Casino, summary: Summary, query: queries.Findings, before: str
) -> Facts:
    wanted = query.wanted(session, casino)
    found, older = findings_page(session, wanted, queries.number_at(before), PAGE_SIZE)
    return {
        "findings": found,
        "total": count_findings(session, wanted),
        "older": queries.cursor_of(older),
        "pin": queries.cursor_of((found[0].seq or 0) + 1 if found else None),
        "open_findings": summary.open_findings(),
    }


def _problem(error: dict[str, Any]) -> Problem:
    name = str(error["loc"][-1])
    if error["type"] in ("extra_forbidden", "repeated", "reversed"):
        return Problem(name, error["type"])
    kinds = {"player": "player", "token": "address", "from": "date", "to": "date"}
    return Problem(name, "slot" if name.endswith("_slot") else kinds.get(name, "choice"))
