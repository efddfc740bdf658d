"""The JSON API."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query

from fairwatch.audit.casino import Casino
from fairwatch.store.database import Database
from fairwatch.store.summary import read_summary

MAX_PAGE = 1000


def api_routes(casino: Casino, database: Database) -> APIRouter:
    router = APIRouter(prefix="/api/v1")

    @router.get("/summary")
    def summary() -> dict[str, Any]:
        """Rounds by verdict, and how much of the chain they cover."""
        with database.read() as session:
            totals = read_summary(session)
        return {
            "program": casino.program,
            "rounds": totals.rounds(casino.games),
            "open_findings": totals.open_findings(),
            "coverage": msgspec.to_builtins(totals.coverage),
        }

    @router.get("/findings")
    def findings(
        limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
        cursor: Annotated[str, Query(pattern="^[0-9]{0,18}$")] = "",
    ) -> dict[str, Any]:
        """Findings that have not been withdrawn, newest first."""
        with database.read() as session:
            page = session.findings.page(
                before_seq=int(cursor) if cursor else None, limit=limit + 1
            )
        return {
            "findings": [each.to_json() for each in page[:limit]],
            "next": str(page[limit - 1].seq) if len(page) > limit else None,
        }

    return router
