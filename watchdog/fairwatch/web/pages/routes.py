"""The pages' addresses. Alerts and feeds link to them, so they do not change."""

from collections.abc import Collection
from functools import partial

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from fairwatch.audit.findings import SEVERITIES, SEVERITY_OF
from fairwatch.chain.keys import is_address
from fairwatch.pipeline.inquiry.explain import explain_round
from fairwatch.store.session import Session
from fairwatch.web.pages import views
from fairwatch.web.pages.charts import WINDOWS, chart_facts
from fairwatch.web.pages.rendering import Facts, Renderer, Visit
from fairwatch.web.pages.round_page import round_facts
from fairwatch.web.pages.search import MAX_QUERY_LENGTH, Results, search
from fairwatch.web.site import Site


class _Pages:
    def __init__(self, site: Site, renderer: Renderer) -> None:
        self._site = site
        self._casino = site.casino
        self._page = renderer.page

    async def overview(self, request: Request) -> Response:
        summary, assurance = await self._site.summary(), await self._site.assurance()
        read = partial(views.overview, casino=self._casino, summary=summary, assurance=assurance)
        return await self._page(request, Visit.of(request), "overview", read)

    async def rounds(self, request: Request, before: str = "") -> Response:
        read = partial(views.round_list, casino=self._casino, before=before)
        return await self._page(request, Visit.of(request, before=before), "rounds", read)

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

    async def player(self, request: Request, player: str, before: str = "") -> Response:
        if not is_address(player):
            raise HTTPException(404, "That is not a Solana address.")
        visit = Visit.of(request, before=before)
        read = partial(views.player, casino=self._casino, address=player, before=before)
        return await self._page(request, visit, "player", read)

    async def findings(self, request: Request, before: str = "") -> Response:
        filters = {
            "severity": _choice(request, "severity", SEVERITIES),
            "check": _choice(request, "check", SEVERITY_OF),
            "game": _choice(request, "game", self._casino.games),
            "status": _choice(request, "status", views.STATUSES),
        }
        read = partial(
            views.findings, summary=await self._site.summary(), filters=filters, before=before
        )
        return await self._page(
            request, Visit.of(request, **filters, before=before), "findings", read
        )

    async def charts(self, request: Request) -> Response:
        window = _choice(request, "window", WINDOWS)
        visit = Visit.of(request, window=window)
        read = partial(chart_facts, site=self._site, t=visit.language, window=window)
        return await self._page(request, visit, "charts", read)

    async def search(self, request: Request, q: str = "") -> Response:
        query = q.strip()[: MAX_QUERY_LENGTH + 1]
        visit = Visit.of(request, q=query)
        results: Results = await self._site.read(partial(search, casino=self._casino, query=query))
        if results.rounds and results.kind == "player":
            return RedirectResponse(visit.link(f"/players/{results.term}"), 303)
        if len(results.rounds) == 1:
            return RedirectResponse(visit.round(results.rounds[0].game, results.rounds[0].id), 303)
        facts = {"query": query, "results": results}
        return await self._page(request, visit, "search", lambda _session: facts)

    async def about(self, request: Request) -> Response:
        return await self._page(request, Visit.of(request), "about", lambda _session: {})


def page_routes(site: Site, renderer: Renderer) -> APIRouter:
    pages = _Pages(site, renderer)
    router = APIRouter(include_in_schema=False)
    router.add_api_route("/", pages.overview)
    router.add_api_route("/rounds", pages.rounds)
    router.add_api_route("/rounds/{game}/{round_id}", pages.round)
    router.add_api_route("/players/{player}", pages.player)
    router.add_api_route("/findings", pages.findings)
    router.add_api_route("/charts", pages.charts)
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
