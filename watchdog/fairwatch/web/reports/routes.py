"""Reports by day and by month."""

import asyncio
from contextlib import suppress
from functools import partial

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from fairwatch.errors import FairwatchError
from fairwatch.reports.statement import Period, day_of
from fairwatch.store.database import Session
from fairwatch.store.periods import closed_in, stamp_of
from fairwatch.web.api.queries import UNFILTERED
from fairwatch.web.pages.rendering import Facts, Renderer, Visit
from fairwatch.web.reports import CONTENT_POLICY
from fairwatch.web.reports.maker import Job, QueueFullError, ReportMaker
from fairwatch.web.site import Site

PATIENCE_SECONDS = 3
_MOST_DAYS = 732
_AGAIN = {"Retry-After": "5"}


def report_routes(site: Site, renderer: Renderer) -> APIRouter:
    router = APIRouter(include_in_schema=False, dependencies=UNFILTERED)
    maker = ReportMaker(site.casino, site.database, site.title, site.tokens)
    site.at_close.callback(maker.close)

    @router.get("/reports")
    async def index(request: Request) -> Response:
        return await renderer.page(request, Visit.of(request), "reports", _calendar)

    @router.get("/reports/{name}")
    async def report(request: Request, name: str) -> Response:
        label, dot, form = name.partition(".")
        await site.read(site.refresh_tokens)
        total, stamp = await site.read(partial(_state, period=_period(label)))
        if not total or (dot and form not in ("json", "csv")):
            raise HTTPException(404, "No round closed then. /reports lists the days and months.")
        job, visit = await _best(maker, label, stamp), Visit.of(request)
        if body := job.bodies.get(form or visit.language.code):
            headers = {"Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'"}
            if form == "csv":
                headers["Content-Disposition"] = f'attachment; filename="harm-{label}.csv"'
            return body.response(request, headers)
        if job.finished.is_set():
            raise HTTPException(503, "The report could not be made. Try again shortly.", _AGAIN)
        progress = {"done": job.done, "total": total}
        if form:
            return JSONResponse({"detail": "The report is being made.", **progress}, 202, _AGAIN)
        waiting = await renderer.page(request, visit, "report_wait", lambda _session: progress)
        waiting.status_code = 202
        waiting.headers.update({"Refresh": "5", **_AGAIN})
        return waiting

    return router


async def _best(maker: ReportMaker, label: str, stamp: object) -> Job:
    """A fresh report if it comes soon, else an earlier one, else the one being made."""
    try:
        job = maker.ask(label, stamp)
    except QueueFullError:
        if earlier := maker.latest(label):
            return earlier
        raise HTTPException(503, "Other reports are being made. Try again later.", _AGAIN) from None
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            await job.finished.wait()
    return job if job.bodies else maker.latest(label) or job


def _period(label: str) -> Period:
    try:
        return Period.between(label, label)
    except FairwatchError as error:
        raise HTTPException(404, str(error)) from None


def _state(session: Session, period: Period) -> tuple[int, object]:
    return closed_in(session, period), stamp_of(session, period)


def _calendar(session: Session) -> Facts:
    months: dict[str, list[tuple[str, int, int]]] = {}
    days = sorted(session.tallies.by_day("closed", Period().times).items())
    for start, rounds in days[-_MOST_DAYS:]:
        day = day_of(start).isoformat()
        months.setdefault(day[:7], []).append((day, start, rounds))
    return {"months": dict(reversed(months.items()))}
