"""What every role serves: metrics, liveness and readiness."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from aiolimiter import AsyncLimiter
from async_lru import alru_cache
from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from fairwatch.pipeline.runtime import Runtime
from fairwatch.store.errors import StoreError

T = TypeVar("T")

_RUNS_PER_SECOND = 20


def probe_routes(runtime: Runtime) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @_sparingly
    def database_answers() -> bool:
        try:
            with runtime.database.read() as session:
                session.coverage.checkpoint()
        except StoreError:
            return False
        return True

    @router.get("/healthz")
    async def alive() -> dict[str, str]:
        """Depends on nothing outside the process: a restart mends neither a node nor a broker."""
        return {"status": "alive"}

    @router.get("/readyz")
    async def ready() -> JSONResponse:
        problems = runtime.health.problems()
        if not await database_answers():
            problems["database"] = "unreachable"
        if problems:
            return JSONResponse({"status": "not ready", "problems": problems}, status_code=503)
        return JSONResponse({"status": "ready"})

    return router


def metrics_route(runtime: Runtime) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    scrape = _sparingly(lambda: generate_latest(runtime.registry))

    @router.get("/metrics")
    async def metrics() -> Response:
        return Response(await scrape(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


def _sparingly(work: Callable[[], T]) -> Callable[[], Awaitable[T]]:
    """Anyone may call these routes, and they must not queue behind the public's pages.

    So callers share one run, and runs are limited. Nothing old is served.
    """
    runs = AsyncLimiter(_RUNS_PER_SECOND, 1)

    @alru_cache(ttl=0)
    async def run() -> T:
        async with runs:
            return await asyncio.to_thread(work)

    return run
