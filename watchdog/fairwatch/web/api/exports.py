"""Rounds and findings as CSV and JSON Lines, in parts of bounded size."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.types import Receive, Scope, Send

from fairwatch.audit.explanation import round_to_json
from fairwatch.store.errors import StoreError
from fairwatch.store.paging import Place, list_findings, list_rounds, load_findings, load_rounds
from fairwatch.store.session import Session
from fairwatch.store.sql import chunks
from fairwatch.web.api import models, queries
from fairwatch.web.site import Site
from fairwatch.web.spreadsheets import csv_text
from fairwatch.wording import visible

MAX_ROWS = 10_000
MAX_DOWNLOADS = 8
MAX_DOWNLOAD_SECONDS = 120

Key = TypeVar("Key", int, Place)
Row = dict[str, Any]
Format = Literal["csv", "jsonl"]

_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}
_FINDING_COLUMNS = [name for name in models.Finding.model_fields if name != "facts"]
_ROUND_COLUMNS = [
    *(name for name in models.Round.model_fields if name != "play"),
    *models.Play.model_fields,
]
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "content": {each: {} for each in _MEDIA_TYPES.values()},
        "headers": {
            "Link": {"description": "The next part, if there is one.", "schema": {"type": "string"}}
        },
    }
}

_Format = Annotated[Format, Path(alias="format")]
_Limit = Annotated[int, Query(ge=1, le=MAX_ROWS)]


def export_routes(site: Site) -> APIRouter:
    router = APIRouter(tags=["export"], default_response_class=Response, responses=_RESPONSES)
    downloads: set[Response] = set()

    def download(
        request: Request,
        name: str,
        form: Format,
        columns: list[str],
        part: tuple[list[Key], Key | None],
        load: Callable[[Session, Sequence[Key]], list[Row]],
    ) -> Response:
        keys, following = part

        def encoded(chunk: Sequence[Key], session: Session) -> bytes:
            rows = load(session, chunk)
            if form == "jsonl":
                return msgspec.json.Encoder().encode_lines(rows)
            flat = (row | row.get("play", {}) for row in rows)
            return to_csv([row.get(column) for column in columns] for row in flat)

        async def body() -> AsyncIterator[bytes]:
            if form == "csv":
                yield to_csv([columns])
            for chunk in chunks(keys):
                yield await site.read(partial(encoded, chunk))

        headers = {"Content-Disposition": f'attachment; filename="{name}.{form}"'}
        if cursor := queries.cursor_of(following):
            query = request.url.include_query_params(cursor=cursor).query
            headers["Link"] = f'<{name}.{form}?{query}>; rel="next"'
        return _Download(body(), headers, _MEDIA_TYPES[form], downloads)

    @router.get("/rounds.{format}")
    async def export_rounds(
        request: Request,
        form: _Format,
        wanted: queries.Rounds,
        before: queries.RoundCursor,
        limit: _Limit = MAX_ROWS,
    ) -> Response:
        """Newest first. The `Link` header leads to the next part."""
        games = site.casino.games
        part = await site.read(lambda session: list_rounds(session, games, wanted, before, limit))
        return download(request, "rounds", form, _ROUND_COLUMNS, part, _round_rows)

    @router.get("/findings.{format}")
    async def export_findings(
        request: Request,
        form: _Format,
        wanted: queries.Findings,
        before: queries.FindingCursor,
        limit: _Limit = MAX_ROWS,
    ) -> Response:
        """Newest first. The `Link` header leads to the next part."""
        part = await site.read(lambda session: list_findings(session, wanted, before, limit))
        return download(request, "findings", form, _FINDING_COLUMNS, part, _finding_rows)

    return router


def to_csv(rows: Iterable[Iterable[object]]) -> bytes:
    return csv_text(map(_cell, row) for row in rows).encode()


def _cell(value: object) -> object:
    if isinstance(value, dict):
        value = _entry_cell(value)
    elif isinstance(value, list):
        value = " ".join(_entry_cell(e) if isinstance(e, dict) else str(e) for e in value)
    return value


def _entry_cell(entry: Row) -> str:
    """It begins with the time, so nothing that a person wrote can begin a formula."""
    time = datetime.fromtimestamp(entry["at"], UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    changes = ("({setting}: {before} -> {after})".format(**each) for each in entry["changes"])
    said = (time, entry["cause"], entry["by"] and f"by {entry['by']}:", entry["reason"], *changes)
    return visible(" ".join(filter(None, said)))


def _round_rows(session: Session, places: Sequence[Place]) -> list[Row]:
    return [*map(round_to_json, load_rounds(session, places))]


def _finding_rows(session: Session, seqs: Sequence[int]) -> list[Row]:
    return [each.to_json() for each in load_findings(session, seqs)]


class _Download(StreamingResponse):
    """Holds one of a few places, for a limited time."""

    def __init__(
        self,
        body: AsyncIterator[bytes],
        headers: dict[str, str],
        media_type: str,
        downloads: set[Response],
    ) -> None:
        super().__init__(body, headers=headers, media_type=media_type)
        self._downloads = downloads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if len(self._downloads) >= MAX_DOWNLOADS:
            detail = "Too many exports are under way. Try again shortly."
            await JSONResponse({"detail": detail}, 503, {"Retry-After": "5"})(scope, receive, send)
            return
        self._downloads.add(self)
        try:
            # The reply is left unfinished, so that the client sees an error and not a short file.
            with suppress(TimeoutError, StoreError):
                async with asyncio.timeout(MAX_DOWNLOAD_SECONDS):
                    await super().__call__(scope, receive, send)
        finally:
            self._downloads.discard(self)
