"""The summary, the bank, findings, rounds and evidence, as JSON."""

import time
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, HTTPException, Path, Query, Request, Response
from pydantic import Field

from fairwatch.casinos import installed_games
from fairwatch.model.rounds import Round
from fairwatch.store.database import Session
from fairwatch.store.finding_history import acceptance_json
from fairwatch.store.finding_lists import Total, count_findings, finding_by_id, findings_page
from fairwatch.store.findings import StoredFinding
from fairwatch.store.round_lists import count_rounds, rounds_page
from fairwatch.store.summary import read_bank
from fairwatch.text import shapes
from fairwatch.text.bank import bank_json, checked_json, movement_json
from fairwatch.text.plain import assurance_json, finding_url, iso_time, plain
from fairwatch.verify.evidence import Evidence
from fairwatch.verify.finding_rounds import is_pruned
from fairwatch.verify.rederivation import round_to_json
from fairwatch.verify.stored import evidence_file_name, explain_round, find_round, gather_evidence
from fairwatch.web.api import models, queries
from fairwatch.web.api.behind import Behind
from fairwatch.web.site import Site

MAX_PAGE = 1000

_JSON = "application/json"
_NO_ROUND = "We have no such round. It may not have been audited yet: see /api/v1/summary."
_PRUNED = (
    "This round's events are no longer kept. Its transactions are still on the chain: "
    "run `fairwatch verify {signature} --rpc URL`."
)
_NOT_FOUND: dict[int | str, dict[str, Any]] = {404: {"model": models.Problem}}
_GONE: dict[int | str, dict[str, Any]] = {410: {"model": models.Problem}}

_DEFAULT_PAGE = 100
_Limit = Annotated[int, Field(ge=1, le=MAX_PAGE)]
FindingId = Annotated[str, Path(alias="id", pattern="^[0-9a-f]{24}$")]
_GameName = Annotated[str, Path(examples=[*installed_games()])]
_RoundId = Annotated[
    str, Path(alias="round", description="`<user>:<nonce>`, or a shared round's number.")
]


def site_root(site: Site, request: Request) -> str:
    """No Host header is trusted, so without `public_url` a link is only a path."""
    return site.public_url or request.scope["root_path"]


def round_row(round_: Round) -> shapes.Round:
    return {
        **round_to_json(round_),
        "time_iso": _iso(round_.time),
        "close_time_iso": _iso(round_.close_time),
    }


def finding_row(stored: StoredFinding, root: str) -> shapes.Finding:
    return {
        **stored.to_json(),
        "time": stored.first_time,
        "until_time": stored.last_time,
        "raised_at_iso": iso_time(stored.raised_at),
        "ended_at_iso": _iso(stored.ended_at),
        "time_iso": _iso(stored.first_time),
        "until_time_iso": _iso(stored.last_time),
        "url": finding_url(root, stored.finding.id),
    }


def _iso(seconds: float | None) -> str | None:
    return None if seconds is None else iso_time(seconds)


class _RoundPaging(queries.Strict):
    limit: _Limit = _DEFAULT_PAGE
    cursor: queries.RoundCursor = None


class _RoundList(_RoundPaging, queries.Rounds):
    pass


class _FindingList(queries.Findings):
    limit: _Limit = _DEFAULT_PAGE
    cursor: queries.FindingCursor = None


class _MovementPaging(queries.Strict):
    limit: _Limit = _DEFAULT_PAGE
    cursor: queries.MovementCursor = None


class _MovementList(_MovementPaging, queries.Movements):
    pass


class _TransactionPaging(queries.Strict):
    limit: _Limit = _DEFAULT_PAGE
    cursor: str | None = Field(None, pattern=queries.TRANSACTION_CURSOR)


class _WitnessList(queries.Strict):
    round: str | None = Field(None, pattern="^[0-9A-Za-z:~]{1,100}$", description="A round's id.")
    limit: _Limit = _DEFAULT_PAGE
    cursor: str | None = Field(None, pattern="^[0-9a-f]{12}$")


def resource_routes(site: Site) -> APIRouter:
    router = APIRouter()

    @router.get(
        "/summary", response_model=models.Summary, tags=["summary"], dependencies=queries.UNFILTERED
    )
    async def summary() -> Response:
        """The headline, rounds by verdict, how much they cover, and what they rule out."""
        totals, assurance = await site.summary(), await site.assurance()
        head = totals.headline(time.time())
        body = {
            "program": site.casino.program,
            "programs": {game: site.casino.programs.of(game) for game in site.casino.games},
            "headline": {"title": plain(head.title), **msgspec.structs.asdict(head)},
            "rounds": totals.rounds(site.casino.games),
            "void_ratio": {
                game: None if game in site.uncounted_voids else totals.void_ratio(game)
                for game in site.casino.games
            },
            "open_findings": totals.open_findings(),
            "coverage": totals.coverage,
            "assurance": [*map(assurance_json, assurance)],
            "money_checked": checked_json(totals.checked(site.casino.games)),
        }
        return Response(msgspec.json.encode(body), media_type=_JSON)

    router.include_router(_finding_routes(site), tags=["findings"])
    router.include_router(_behind_routes(site), tags=["findings"])
    router.include_router(_round_routes(site), tags=["rounds"])
    router.include_router(_bank_routes(site), tags=["bank"])
    return router


def _bank_routes(site: Site) -> APIRouter:
    router = APIRouter()

    @router.get("/bank", response_model=shapes.Bank, dependencies=queries.UNFILTERED)
    async def bank() -> Response:
        """By token: what the bank holds and owes, and what moved outside rounds."""
        return await _reply(site, lambda session: bank_json(read_bank(session, site.casino)))

    @router.get("/bank/movements", response_model=models.MovementPage)
    async def movements(query: Annotated[_MovementList, Query()]) -> Response:
        """A page of the bank's movements that belong to no round, newest first."""
        query.vet(site.casino)

        def read(session: Session) -> models.MovementPage:
            page, following = session.ledger.flows_page(query.wanted(), query.cursor, query.limit)
            return {"movements": [*map(movement_json, page)], "next": following}

        return await _reply(site, read)

    return router


def _finding_routes(site: Site) -> APIRouter:
    router = APIRouter()

    @router.get("/findings", response_model=models.FindingPage)
    async def findings(request: Request, query: Annotated[_FindingList, Query()]) -> Response:
        """A page of findings, newest first."""
        query.vet(site.casino)

        def read(session: Session) -> object:
            wanted, before = query.wanted(session, site.casino), queries.number_at(query.cursor)
            page, following = findings_page(session, wanted, before, query.limit)
            return {
                "findings": [finding_row(each, site_root(site, request)) for each in page],
                "next": queries.cursor_of(following),
                **_counted(count_findings(session, wanted)),
            }

        return await _reply(site, read)

    @router.get("/findings/{id}", response_model=shapes.Finding, responses=_NOT_FOUND)
    async def finding(request: Request, finding_id: FindingId) -> Response:
        """One finding, even if it has been withdrawn."""
        root = site_root(site, request)
        return await _reply(site, lambda session: finding_row(_finding(session, finding_id), root))

    @router.get("/witnesses", response_model=models.WitnessPage)
    async def witnesses(query: Annotated[_WitnessList, Query()]) -> Response:
        """A page of the witnessed games on record, with those that were taken back."""

        def read(session: Session) -> models.WitnessPage:
            found = session.witnesses.page(query.round, query.cursor or "", query.limit + 1)
            page = found[: query.limit]
            return {"witnesses": page, "next": page[-1]["id"] if page != found else None}

        return await _reply(site, read)

    @router.get("/findings/{id}/history", response_model=models.History, responses=_NOT_FOUND)
    async def history(finding_id: FindingId) -> Response:
        """All that has happened to a finding, oldest first."""

        def read(session: Session) -> object:
            entries = session.findings.history.of(_finding(session, finding_id).finding.id)
            return {"history": [each.to_json() for each in entries]}

        return await _reply(site, read)

    @router.get("/acceptances", response_model=models.Acceptances, dependencies=queries.UNFILTERED)
    async def acceptances() -> Response:
        """Announced terms and upgrades that were accepted, newest first."""

        def read(session: Session) -> object:
            accepted = session.findings.acceptances.newest_first()
            return {"acceptances": [*map(acceptance_json, accepted)]}

        return await _reply(site, read)

    return router


def _behind_routes(site: Site) -> APIRouter:
    router = APIRouter(prefix="/findings/{id}", responses=_NOT_FOUND)

    def listed(
        session: Session,
        finding_id: str,
        name: str,
        query: _RoundPaging | _TransactionPaging | _MovementPaging,
    ) -> dict[str, object]:
        lists = behind_finding(session, site, finding_id)
        rows, following = rows_behind(lists, name, query.cursor, query.limit)
        return {name: rows, "next": following, **_counted(lists.total(name))}

    @router.get("/rounds", response_model=models.RoundsBehind)
    async def behind(finding_id: FindingId, query: Annotated[_RoundPaging, Query()]) -> Response:
        """The rounds that a finding rests on, newest first. Only a null `next` ends the list."""

        def read(session: Session) -> object:
            pruned = is_pruned(session, _finding(session, finding_id).finding)
            return listed(session, finding_id, "rounds", query) | {"pruned": pruned}

        return await _reply(site, read)

    @router.get("/transactions", response_model=models.TransactionsBehind)
    async def transactions(
        finding_id: FindingId, query: Annotated[_TransactionPaging, Query()]
    ) -> Response:
        """The transactions that a finding rests on, newest first."""
        return await _reply(site, lambda s: listed(s, finding_id, "transactions", query))

    @router.get("/movements", response_model=models.MovementsBehind)
    async def moved(finding_id: FindingId, query: Annotated[_MovementPaging, Query()]) -> Response:
        """The bank's movements that a finding rests on, newest first."""
        return await _reply(site, lambda s: listed(s, finding_id, "movements", query))

    return router


def _round_routes(site: Site) -> APIRouter:
    router = APIRouter()

    @router.get("/rounds", response_model=models.RoundPage)
    async def rounds(query: Annotated[_RoundList, Query()]) -> Response:
        """A page of rounds, newest first. Only a null `next` ends the list."""
        query.vet(site.casino)

        def read(session: Session) -> object:
            games, wanted = site.casino.games, query.wanted(session, site.casino)
            before = queries.place_at(query.cursor)
            page, following = rounds_page(session, games, wanted, before, query.limit)
            listed = {"rounds": [*map(round_row, page)], "next": queries.cursor_of(following)}
            return {**listed, **_counted(count_rounds(session, games, wanted))}

        return await _reply(site, read)

    @router.get("/rounds/{game}/{round}", response_model=shapes.RoundDetail, responses=_NOT_FOUND)
    async def one_round(request: Request, game: _GameName, round_id: _RoundId) -> Response:
        """The round, its events and each check's result."""
        root = site_root(site, request)
        return await _reply(site, lambda session: _detail(session, site, root, game, round_id))

    @router.get(
        "/rounds/{game}/{round}/evidence", response_model=Evidence, responses=_NOT_FOUND | _GONE
    )
    async def evidence(game: _GameName, round_id: _RoundId) -> Response:
        """A file from which `fairwatch verify` reaches the verdict offline."""
        body = await site.read(lambda session: _evidence(session, site, game, round_id))
        # The round exists, so its id is plain text.
        name = evidence_file_name(game, round_id)
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(body, media_type=_JSON, headers=headers)

    return router


async def _reply(site: Site, read: Callable[[Session], object]) -> Response:
    """Encoded in the reading thread, so that a long page does not hold up the event loop."""
    body = await site.read(lambda session: msgspec.json.encode(read(session)))
    return Response(body, media_type=_JSON)


def behind_finding(session: Session, site: Site, finding_id: str) -> Behind:
    return Behind(session, site.casino, _finding(session, finding_id).finding)


def rows_behind(
    lists: Behind, name: str, cursor: str | None, limit: int
) -> tuple[list[Any], str | None]:
    if name == "transactions":
        return lists.transactions(cursor, limit)
    if name == "movements":
        flows, following = lists.movements(cursor, limit)
        return [*map(movement_json, flows)], following
    rounds, following = lists.rounds(cursor, limit)
    return [*map(round_row, rounds)], following


def _counted(total: Total) -> models.Counted:
    return {"total": total.rows, "total_exact": total.exact}


def _finding(session: Session, finding_id: str) -> StoredFinding:
    if stored := finding_by_id(session, finding_id):
        return stored
    raise HTTPException(404, "We have no such finding.")


def _detail(
    session: Session, site: Site, root: str, game: str, round_id: str
) -> shapes.RoundDetail:
    explanation = explain_round(session, site.casino, game, round_id)
    if explanation is None:
        raise HTTPException(404, _NO_ROUND)
    return {
        **round_row(explanation.round),
        **explanation.working_json(),
        "pruned": explanation.pruned,
        "findings": [finding_row(each, root) for each in explanation.findings],
    }


def _evidence(session: Session, site: Site, game: str, round_id: str) -> str:
    stored = find_round(session, site.casino, game, round_id)
    if stored is None:
        raise HTTPException(404, _NO_ROUND)
    if stored.pruned:
        raise HTTPException(410, _PRUNED.format(signature=stored.round.signature))
    return gather_evidence(session, site.casino, stored).model_dump_json(indent=1)
