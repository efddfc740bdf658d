"""The pages' addresses. Alerts and feeds link to them, so they do not change."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from markupsafe import Markup, escape

from fairwatch.chain.keys import is_address
from fairwatch.store.database import Session
from fairwatch.verify.stored import explain_round
from fairwatch.web.api import queries
from fairwatch.web.api.queries import player_behind
from fairwatch.web.pages import lists, views
from fairwatch.web.pages.charts import WINDOWS, chart_facts
from fairwatch.web.pages.finding_page import finding_facts
from fairwatch.web.pages.rendering import Facts, Renderer, Visit
from fairwatch.web.pages.round_page import round_facts
from fairwatch.web.pages.search import MAX_QUERY_LENGTH, Results, player_meant, search
from fairwatch.web.site import Site

_Schema = dict[str, Any]


class _Pages:
    def __init__(self, site: Site, renderer: Renderer) -> None:
        self._site = site
        self._casino = site.casino
        self._page, self._refusal = renderer.page, renderer.refusal

    async def overview(self, request: Request) -> Response:
        summary, assurance = await self._site.summary(), await self._site.assurance()
        read = partial(views.overview, casino=self._casino, summary=summary, assurance=assurance)
        return await self._page(request, Visit.of(request), "overview", read)

    async def rounds(self, request: Request) -> Response:
        await self._spell_out_player(request)
        filters = lists.given_filters(request, queries.Rounds)
        before = lists.cursor_in(request, queries.ROUND_CURSOR)
        try:
            query = await lists.filters_of(request, queries.Rounds, self._casino)
        except RequestValidationError as error:
            return await self._refuse(request, "rounds", filters, error)

        def read(session: Session) -> Facts:
            return {"filters": filters, **lists.rounds(session, self._casino, query, before)}

        return await self._page(
            request, Visit.of(request, **filters, before=before), "rounds", read
        )

    async def round(self, request: Request, game: str, round_id: str) -> Response:
        visit = Visit.of(request)

        def read(session: Session) -> Facts:
            explanation = explain_round(session, self._casino, game, round_id)
            if explanation is None:
                raise HTTPException(404, "No such round is known.")
            return round_facts(
                session, explanation, self._casino, visit.language.knowing(self._site.tokens)
            )

        return await self._page(request, visit, "round", read)

    async def player(self, request: Request, player: str) -> Response:
        if not is_address(player):
            raise HTTPException(404, "That is not a Solana address.")
        filters = lists.given_filters(request, queries.Rounds)
        before = lists.cursor_in(request, queries.ROUND_CURSOR)
        try:
            query = await lists.filters_of(request, queries.Rounds, self._casino, player=player)
        except RequestValidationError as error:
            return await self._refuse(request, "rounds", filters | {"player": player}, error)
        filters["player"] = ""
        visit = Visit.of(request, **filters, before=before)

        def read(session: Session) -> Facts:
            if (account := player_behind(session, self._casino, player)) != player:
                elsewhere = visit.link(f"/players/{account}", **filters)
                raise HTTPException(303, "That is a wallet.", {"Location": elsewhere})
            return {
                **views.player(session, self._casino, player),
                **lists.rounds(session, self._casino, query, before),
                "filters": filters,
            }

        return await self._page(request, visit, "player", read)

    async def findings(self, request: Request) -> Response:
        await self._spell_out_player(request)
        filters = lists.given_filters(request, queries.Findings)
        before = lists.cursor_in(request, queries.FINDING_CURSOR)
        try:
            query = await lists.filters_of(request, queries.Findings, self._casino)
        except RequestValidationError as error:
            return await self._refuse(request, "findings", filters, error)
        visit, summary = Visit.of(request, **filters, before=before), await self._site.summary()

        def read(session: Session) -> Facts:
            listed = lists.findings(session, self._casino, summary, query, before)
            return {"filters": filters, **listed}

        return await self._page(request, visit, "findings", read)

    async def finding(self, request: Request, finding_id: str) -> Response:
        if not re.fullmatch("[0-9a-f]{24}", finding_id):
            raise HTTPException(404, "That is not a finding's id.")
        before = lists.cursor_in(request, "|".join(queries.CURSORS.values()))
        visit = Visit.of(request, before=before)

        def read(session: Session) -> Facts:
            return finding_facts(session, self._casino, visit.language, finding_id, before)

        return await self._page(request, visit, "finding", read)

    async def bank(self, request: Request) -> Response:
        filters = lists.given_filters(request, queries.Movements)
        before = lists.cursor_in(request, queries.MOVEMENT_CURSOR)
        wanted = (await lists.filters_of(request, queries.Movements, self._casino)).wanted()
        visit, summary = Visit.of(request, **filters, before=before), await self._site.summary()

        def read(session: Session) -> Facts:
            facts = views.bank(session, self._casino, summary, wanted, before)
            return {"filters": filters, **facts}

        return await self._page(request, visit, "bank", read)

    async def charts(self, request: Request) -> Response:
        window = _choice(request, "window", WINDOWS)
        visit = Visit.of(request, window=window)
        read = partial(chart_facts, site=self._site, t=visit.language, window=window)
        return await self._page(request, visit, "charts", read)

    async def search(self, request: Request, q: str = "") -> Response:
        query = q.strip()[:MAX_QUERY_LENGTH]
        visit = Visit.of(request, q=query)
        results: Results = await self._site.read(partial(search, casino=self._casino, query=query))
        if page := results.only_page():
            return RedirectResponse(visit.link(page), 303)

        def read(session: Session) -> Facts:
            table = lists.table_of(session, self._casino, results.rounds)
            return {"query": query, "results": results, **table}

        return await self._page(request, visit, "search", read)

    async def about(self, request: Request) -> Response:
        return await self._page(request, Visit.of(request), "about", lambda _session: {})

    async def docs(self, request: Request) -> Response:
        return await self._page(
            request, Visit.of(request), "docs", lambda _session: api_facts(request.app.openapi())
        )

    async def _spell_out_player(self, request: Request) -> None:
        """The filter takes what search takes. Its links, to the API too, need the address."""
        given = request.query_params.getlist("player")
        if len(given) != 1 or not given[0] or is_address(given[0]):
            return
        if player := await self._site.read(lambda s: player_meant(s, self._casino, given[0])):
            query = request.url.include_query_params(player=player).query
            visit = Visit.of(request)
            elsewhere = f"{visit.file(visit.path)}?{query}"
            raise HTTPException(303, "That names a player.", {"Location": elsewhere})

    async def _refuse(
        self,
        request: Request,
        template: str,
        filters: dict[str, str],
        error: RequestValidationError,
    ) -> Response:
        """The form stays, as it was filled in, and no list is shown."""
        visit = replace(Visit.of(request, **filters), path=f"/{template}")
        facts = {"filters": filters, "problems": lists.problems_in(error)}
        return await self._refusal(request, visit, template, facts)


def page_routes(site: Site, renderer: Renderer) -> APIRouter:
    pages = _Pages(site, renderer)
    router = APIRouter(include_in_schema=False)
    router.add_api_route("/", pages.overview)
    router.add_api_route("/rounds", pages.rounds)
    router.add_api_route("/rounds/{game}/{round_id}", pages.round)
    router.add_api_route("/players/{player}", pages.player)
    router.add_api_route("/findings", pages.findings)
    router.add_api_route("/findings/{finding_id}", pages.finding, dependencies=queries.UNFILTERED)
    router.add_api_route("/bank", pages.bank)
    router.add_api_route("/docs", pages.docs)
    router.add_api_route("/charts", pages.charts, dependencies=queries.UNFILTERED)
    router.add_api_route("/search", pages.search)
    router.add_api_route("/about", pages.about)
    router.add_api_route("/runbook", renderer.runbook)
    return router


def _choice(request: Request, name: str, choices: Collection[str]) -> str:
    """A form sends an empty value for "any"."""
    value = request.query_params.get(name, "")
    if value and value not in choices:
        raise HTTPException(400, f"`{name}` must be one of {', '.join(choices)}.")
    return value


class Member(NamedTuple):
    """A parameter, a reply or a field."""

    name: str
    shape: Markup
    note: Markup


class Route(NamedTuple):
    path: str
    anchor: str
    note: Markup
    parameters: list[Member]
    replies: list[Member]


def api_facts(document: _Schema) -> Facts:
    routes = [_route(path, each["get"]) for path, each in document["paths"].items()]
    models = {
        name: (_prose(schema), [_member(*field) for field in schema.get("properties", {}).items()])
        for name, schema in document["components"]["schemas"].items()
    }
    return {"routes": routes, "models": models}


def _route(path: str, operation: _Schema) -> Route:
    parameters = [
        _member(each["name"], _unless_null(each["schema"]))
        for each in operation.get("parameters", ())
    ]
    replies = [
        Member(status, _contents(reply), Markup() if status == "200" else _prose(reply))
        for status, reply in operation["responses"].items()
        # The limits are the same for every route, and are told once.
        if status not in ("414", "429", "503")
    ]
    anchor = "-".join(re.findall("[a-z]+", path.removeprefix("/api/v1")))
    return Route(path, anchor, _prose(operation), parameters, replies)


def _unless_null(schema: _Schema) -> _Schema:
    """A parameter that may be null is merely optional."""
    return schema | {"anyOf": schema["anyOf"][:-1]} if "anyOf" in schema else schema


def _contents(reply: _Schema) -> Markup:
    kinds = reply.get("content", {}).items()
    shapes = (_shape(e["schema"]) if "$ref" in e.get("schema", {}) else kind for kind, e in kinds)
    return Markup(", ").join(shapes)


def _member(name: str, schema: _Schema) -> Member:
    default = "" if schema.get("default") is None else f" = {schema['default']}"
    return Member(name, _shape(schema) + default, _prose(schema))


def _shape(schema: _Schema) -> Markup:
    if "$ref" in schema:
        return Markup('<a href="#model-{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return Markup(" | ").join(map(_shape, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return Markup(" | ").join(schema.get("enum") or [schema["const"]])
    if "items" in schema:
        return Markup("[{}]").format(_shape(schema["items"]))
    if isinstance(values := schema.get("additionalProperties"), dict):
        return Markup("{{key: {}}}").format(_shape(values))
    if "minimum" in schema and schema.get("maximum", 2**53) < 2**53:
        return escape(f"{schema['minimum']:.0f}…{schema['maximum']:.0f}")
    return escape("YYYY-MM-DD" if schema.get("format") == "date" else schema.get("type", "any"))


def _prose(described: _Schema) -> Markup:
    """Descriptions mark code with backticks, and use nothing else of Markdown."""
    options = [described, *described.get("anyOf", ())]
    text = next((each["description"] for each in options if "description" in each), "")
    pieces = enumerate(text.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(e) if at % 2 else e for at, e in pieces)
