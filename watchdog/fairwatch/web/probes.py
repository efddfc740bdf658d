"""What every role serves: metrics, liveness and readiness."""

from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from fairwatch.pipeline.runtime import Runtime
from fairwatch.store.database import StoreUnavailableError


def probe_routes(runtime: Runtime) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/healthz")
    async def alive() -> dict[str, str]:
        """Depends on nothing outside the process: a restart mends neither a node nor a broker."""
        return {"status": "alive"}

    @router.get("/readyz")
    def ready() -> JSONResponse:
        problems = runtime.health.problems()
        try:
            with runtime.database.read() as session:
                session.coverage.checkpoint()
        except StoreUnavailableError:
            problems["database"] = "unreachable"
        if problems:
            return JSONResponse({"status": "not ready", "problems": problems}, status_code=503)
        return JSONResponse({"status": "ready"})

    return router


def metrics_route(runtime: Runtime) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(runtime.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
