"""Assemble the HTTP application."""

from urllib.parse import unquote, urlsplit

from fastapi import FastAPI, Request
from fastapi.exception_handlers import http_exception_handler, request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from fairwatch import __version__
from fairwatch.pipeline.runtime import Runtime
from fairwatch.store.errors import StoreError
from fairwatch.web.api import api_routes
from fairwatch.web.check.routes import check_routes
from fairwatch.web.guard import Guard
from fairwatch.web.pages.assets import asset_routes
from fairwatch.web.pages.rendering import Renderer
from fairwatch.web.pages.routes import page_routes
from fairwatch.web.probes import metrics_route, probe_routes
from fairwatch.web.reports.routes import report_routes
from fairwatch.web.settings import WebSettings
from fairwatch.web.site import Site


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
            return await renderer.error(request, 422, None)
        return await request_validation_exception_handler(request, error)

    @app.exception_handler(StoreError)
    async def store_unavailable(request: Request, _error: Exception) -> Response:
        detail = "The database is busy or unavailable. Try again shortly."
        return await refused(request, HTTPException(503, detail, {"Retry-After": "5"}))
