"""The JSON API, the exports, the feed and the badge."""

from fastapi import APIRouter, Depends

from fairwatch.web.api.embeds import embed_routes
from fairwatch.web.api.exports import export_routes
from fairwatch.web.api.models import Problem
from fairwatch.web.api.queries import once_each
from fairwatch.web.api.resources import resource_routes
from fairwatch.web.site import Site


def api_routes(site: Site) -> APIRouter:
    busy = {"model": Problem, "description": "Too busy, or the database is unavailable."}
    hasty = {"model": Problem, "description": "Too many requests."}
    too_long = {"model": Problem, "description": "The URL is too long."}
    router = APIRouter(
        responses={414: too_long, 429: hasty, 503: busy}, dependencies=[Depends(once_each)]
    )
    router.include_router(resource_routes(site), prefix="/api/v1")
    router.include_router(export_routes(site), prefix="/api/v1/export")
    router.include_router(embed_routes(site))
    return router
