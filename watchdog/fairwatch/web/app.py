"""Assemble the HTTP application, behind the path prefix, the limits and the security headers."""

import asyncio
from urllib.parse import unquote, urlsplit

from aiolimiter import AsyncLimiter
from fastapi import FastAPI, Request
from fastapi.exception_handlers import http_exception_handler, request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fairwatch import __version__
from fairwatch.config.settings import WebSettings
from fairwatch.service.runtime import Runtime
from fairwatch.store.sql import StoreError
from fairwatch.web.api import api_routes
from fairwatch.web.check.routes import check_routes
from fairwatch.web.pages.assets import asset_routes
from fairwatch.web.pages.lists import problems_in
from fairwatch.web.pages.rendering import Renderer
from fairwatch.web.pages.routes import page_routes
from fairwatch.web.reports.routes import report_routes
from fairwatch.web.server import metrics_route, probe_routes
from fairwatch.web.site import Site

MAX_URL_BYTES = 2048
_MAX_DELAY_SECONDS = 2
_BURST_SECONDS = 2
# A crowd must not make the service look dead. Each of these bounds its own work.
_NEVER_DELAYED = ("/healthz", "/readyz", "/metrics")
# Seeds must not go in a URL. This changes nothing either.
_FORM = ("POST", "/check")

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Permissions-Policy": "camera=(), geolocation=(), microphone=()",
    # Everything here is public and nothing takes credentials, so any site may read it.
    "Access-Control-Allow-Origin": "*",
    "Cache-Control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, *, prefix: str, requests_per_second: float) -> None:
        self._app = app
        self._prefix = prefix
        self._turns = AsyncLimiter(requests_per_second * _BURST_SECONDS, _BURST_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        # The proxy may or may not have taken the prefix off.
        path: str = scope["path"]
        if f"{path}/".startswith(f"{self._prefix}/"):
            path = path.removeprefix(self._prefix) or "/"
        # The server, which keeps the original scope, leaves the body out of a reply to HEAD.
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        inner = {**scope, "method": method, "path": self._prefix + path, "root_path": self._prefix}
        inner["head"] = scope["method"] == "HEAD"
        # A link that was copied out of a page's source keeps all its filters.
        inner["query_string"] = scope["query_string"].replace(b"&amp;", b"&")
        responder = await self._refusal(scope, path) or self._app
        await responder(inner, receive, send_with_headers)

    async def _refusal(self, scope: Scope, path: str) -> Response | None:
        if scope["method"] not in ("GET", "HEAD") and (scope["method"], path) != _FORM:
            return JSONResponse({"detail": "This site is read-only."}, 405, {"Allow": "GET, HEAD"})
        if len(scope["raw_path"]) + len(scope["query_string"]) > MAX_URL_BYTES:
            return JSONResponse({"detail": f"The URL is over {MAX_URL_BYTES} bytes."}, 414)
        if path not in _NEVER_DELAYED and not await self._take_turn():
            detail = "Too many requests. Try again shortly."
            return JSONResponse({"detail": detail}, 429, {"Retry-After": "2"})
        return None

    async def _take_turn(self) -> bool:
        """Making a hasty client wait costs less than refusing it over and over."""
        try:
            async with asyncio.timeout(_MAX_DELAY_SECONDS):
                await self._turns.acquire()
        except TimeoutError:
            return False
        return True


def create_app(
    runtime: Runtime, settings: WebSettings, *, site: Site | None, metrics: bool
) -> ASGIApp:
    """Probes are always served; with a site, so are its pages and its API."""
    app = FastAPI(
        title="fairwatch",
        version=__version__,
        openapi_url="/openapi.json" if site else None,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.include_router(probe_routes(runtime))
    if metrics:
        app.include_router(metrics_route(runtime))
    if site:
        renderer = Renderer(site, settings)
        app.include_router(api_routes(site))
        app.include_router(page_routes(site, renderer))
        app.include_router(check_routes(renderer))
        app.include_router(report_routes(site, renderer))
        app.include_router(asset_routes())
        _explain_errors(app, renderer)
    prefix = unquote(urlsplit(site.public_url or "").path) if site else ""
    return Guard(app, prefix=prefix, requests_per_second=settings.requests_per_second)


def _for_people(request: Request) -> bool:
    in_api = request.scope["path"].startswith(f"{request.scope['root_path']}/api/")
    return "text/html" in request.headers.get("accept", "") and not in_api


def _explain_errors(app: FastAPI, renderer: Renderer) -> None:
    """People get a page, and programs get JSON."""

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        if _for_people(request) and error.status_code in (400, 404, 503):
            return await renderer.error(request, error.status_code, error.headers)
        return await http_exception_handler(request, error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        if _for_people(request):
            return await renderer.error(request, 422, None, problems=problems_in(error))
        return await request_validation_exception_handler(request, error)

    @app.exception_handler(StoreError)
    async def store_unavailable(request: Request, _error: Exception) -> Response:
        detail = "The database is busy or unavailable. Try again shortly."
        return await refused(request, HTTPException(503, detail, {"Retry-After": "5"}))
