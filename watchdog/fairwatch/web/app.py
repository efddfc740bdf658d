"""Assemble the HTTP application."""

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from fairwatch import __version__
from fairwatch.pipeline.runtime import Runtime
from fairwatch.store.database import StoreUnavailableError
from fairwatch.web.api import api_routes
from fairwatch.web.probes import metrics_route, probe_routes


def create_app(runtime: Runtime, *, public: bool) -> FastAPI:
    """Without `public`, only metrics and probes are served."""
    app = FastAPI(title="fairwatch", version=__version__, docs_url=None, redoc_url=None)
    app.include_router(probe_routes(runtime))
    app.include_router(metrics_route(runtime))
    if public:
        app.include_router(api_routes(runtime.casino, runtime.database))

    @app.exception_handler(StoreUnavailableError)
    def store_unavailable(_request: Request, _error: Exception) -> JSONResponse:
        return JSONResponse({"detail": "The database is unavailable. Try again shortly."}, 503)

    return app
