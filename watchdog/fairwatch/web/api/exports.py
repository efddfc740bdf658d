"""Every matching round or finding, or all that is behind one, as CSV, JSON Lines or JSON.

A file of any length is sent without starving other work, and no break in it passes unseen.
"""

import asyncio
import re
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from fastapi import APIRouter, HTTPException, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from starlette.types import Message, Receive, Scope, Send

from fairwatch.model.findings import Finding
from fairwatch.store.database import Session
from fairwatch.store.finding_lists import findings_page
from fairwatch.store.round_lists import rounds_page
from fairwatch.store.sql import StoreError
from fairwatch.text import shapes
from fairwatch.text.plain import finding_url, iso_time, round_url
from fairwatch.text.wording import Wording, csv_text, visible
from fairwatch.web.api import queries
from fairwatch.web.api.behind import Behind
from fairwatch.web.api.resources import (
    FindingId,
    behind_finding,
    finding_row,
    round_row,
    rows_behind,
    site_root,
)
from fairwatch.web.site import Site

T = TypeVar("T")

MAX_DOWNLOADS = 8
GRACE_SECONDS = 120
LEAST_BYTES_PER_SECOND = 16_000
"""On average, after the grace. A slower client would hold its place for days."""
# The lone quotation mark makes it invalid as CSV and as JSON.
BROKEN_OFF = b'\n"INCOMPLETE: this export broke off. Download it again.'

MAX_PART_ROWS = 10_000
ROWS_AT_ONCE = 250

Row = Mapping[str, Any]
Format = Literal["csv", "jsonl", "json"]
_Page = Callable[[Session, str | None, int], tuple[list[Row], str | None]]
"""Takes a cursor and a number of rows, and gives the rows and the next cursor."""

_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson", "json": "application/json"}
# New columns go last, since a script may pick the released ones by position.
_LATER = ("time_iso", "close_time_iso")
_COLUMNS = {
    "findings": [name for name in shapes.Finding.__annotations__ if name != "facts"],
    "rounds": [
        *(name for name in shapes.Round.__annotations__ if name not in ("play", *_LATER)),
        *shapes.Play.__annotations__,
        *_LATER,
    ],
    "transactions": [*shapes.Transaction.__annotations__],
    "movements": [*shapes.Movement.__annotations__],
}
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "content": {each: {} for each in _MEDIA_TYPES.values()},
        "headers": {
            "Link": {"description": "With `limit`: the next part.", "schema": {"type": "string"}}
        },
    }
}

_Format = Annotated[Format, Path(alias="format")]
_Limit = Annotated[
    int | None,
    Field(ge=1, le=MAX_PART_ROWS, description="Gives one part. Default: every matching row."),
]


_AMOUNTS = ("stake", "payout", "refund")
# The last columns of a CSV file, for a person: names, whole tokens and links that open.
_READABLE_COLUMNS = {
    "rounds": ["mint", "unit", *(f"{name}_in_unit" for name in _AMOUNTS), "link"],
    "findings": ["check_name", "expected_text", "observed_text", "detail_text", "link"],
    "movements": ["unit", "amount_in_unit", "link"],
    "transactions": ["link"],
}


class Downloads:
    def __init__(self, site: Site) -> None:
        self.site = site
        self._turn = asyncio.Lock()
        self._rested_at = 0.0
        self._under_way = 0

    @contextmanager
    def place(self) -> Iterator[None]:
        if self._under_way >= MAX_DOWNLOADS:
            detail = "Too many exports are under way. Try again shortly."
            raise HTTPException(503, detail, {"Retry-After": "5"})
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1

    async def read(self, work: Callable[[Session], T]) -> T:
        """All downloads together take one of the site's threads, for half of the time."""
        async with self._turn:
            await asyncio.sleep(self._rested_at - time.monotonic())
            began = time.monotonic()
            result = await self.site.read(work)
            self._rested_at = 2 * time.monotonic() - began
        return result

    def stream(
        self, pieces: AsyncIterator[bytes], headers: Mapping[str, str], media_type: str
    ) -> Response:
        response = _Download(_cut_within_rows(pieces), headers=headers, media_type=media_type)
        response.downloads = self
        return response


class _Download(StreamingResponse):
    downloads: Downloads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        patience = asyncio.timeout(GRACE_SECONDS)

        async def send_in_time(message: Message) -> None:
            earned = len(message.get("body", b"")) / LEAST_BYTES_PER_SECOND
            if not patience.expired():
                patience.reschedule((patience.when() or 0) + earned)
            await send(message)

        # The reply is left unfinished, so that the client sees an error and not a short file.
        with self.downloads.place(), suppress(TimeoutError, StoreError):
            async with patience:
                await super().__call__(scope, receive, send_in_time)


async def _cut_within_rows(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A proxy can hide a transfer error, so what is sent ends in half a row until the last."""
    held = b""
    try:
        async for piece in pieces:
            held += piece
            row_begins = held.rfind(b"\n", 0, -1) + 1
            cut = (row_begins + len(held)) // 2
            if piece:
                yield held[:cut]
                held = held[cut:]
    except StoreError:
        yield BROKEN_OFF
        raise
    yield held


class _RoundExport(queries.Rounds):
    limit: _Limit = None
    cursor: queries.RoundCursor = None


class _FindingExport(queries.Findings):
    limit: _Limit = None
    cursor: queries.FindingCursor = None


class _BehindExport(queries.Strict):
    limit: _Limit = None
    cursor: str | None = None


class _Export:
    def __init__(
        self, name: str, form: Format, page: _Page, cursor: str | None, downloads: Downloads
    ) -> None:
        self._name, self._form, self._page = name, form, page
        self._cursor = cursor
        self._downloads = downloads
        self._columns = [*_COLUMNS[name], *_READABLE_COLUMNS[name]]

    async def response(self, request: Request, limit: int | None) -> Response:
        file, media_type = f"{self._name}.{self._form}", _MEDIA_TYPES[self._form]
        headers = {"Content-Disposition": f'attachment; filename="{file}"'}
        if limit is None:
            pieces = self._pieces(0 if request.scope.get("head") else sys.maxsize)
            return self._downloads.stream(pieces, headers, media_type)
        # The header that leads to the next part is known only once this one has been read.
        with self._downloads.place():
            part = await _while_wanted(request, self._pieces(limit))
        if self._cursor:
            query = request.url.include_query_params(cursor=self._cursor).query
            headers["Link"] = f'<{file}?{query}>; rel="next"'
        return self._downloads.stream(_each(part), headers, media_type)

    async def _pieces(self, left: int) -> AsyncIterator[bytes]:
        """Each has a transaction of its own, so that a slow client holds nothing open."""
        yield {"csv": to_csv([self._columns]), "jsonl": b"", "json": b"["}[self._form]
        separator = b"\n"
        while left:
            piece, rows = await self._downloads.read(partial(self._next, min(left, ROWS_AT_ONCE)))
            if piece and self._form == "json":
                piece, separator = separator + piece, b",\n"
            yield piece
            left = left - rows if self._cursor else 0
        if self._form == "json":
            yield b"\n]\n"

    def _next(self, size: int, session: Session) -> tuple[bytes, int]:
        site = self._downloads.site
        site.refresh_tokens(session)
        rows, self._cursor = self._page(session, self._cursor, size)
        if self._form == "csv":
            flat = ({**row, **row.get("play", {})} for row in rows)
            whole = ({**row, **_readable(site, self._name, row)} for row in flat)
            return to_csv(map(row.get, self._columns) for row in whole), len(rows)
        lines = msgspec.json.Encoder().encode_lines(rows)
        return lines if self._form == "jsonl" else b",\n".join(lines.splitlines()), len(rows)


def export_routes(site: Site) -> APIRouter:
    router = APIRouter(tags=["export"], default_response_class=Response, responses=_RESPONSES)
    casino, downloads = site.casino, Downloads(site)

    @router.get("/rounds.{format}")
    async def export_rounds(
        request: Request, form: _Format, query: Annotated[_RoundExport, Query()]
    ) -> Response:
        """Every matching round as a file, newest first."""
        query.vet(casino)
        wanted = await site.read(partial(query.wanted, casino=casino))

        def page(session: Session, cursor: str | None, size: int) -> tuple[list[Row], str | None]:
            found, older = rounds_page(
                session, casino.games, wanted, queries.place_at(cursor), size
            )
            return [*map(round_row, found)], queries.cursor_of(older)

        export = _Export("rounds", form, page, query.cursor, downloads)
        return await export.response(request, query.limit)

    @router.get("/findings.{format}")
    async def export_findings(
        request: Request, form: _Format, query: Annotated[_FindingExport, Query()]
    ) -> Response:
        """Every matching finding as a file, newest first."""
        query.vet(casino)
        wanted = await site.read(partial(query.wanted, casino=casino))
        root = site_root(site, request)

        def page(session: Session, cursor: str | None, size: int) -> tuple[list[Row], str | None]:
            found, older = findings_page(session, wanted, queries.number_at(cursor), size)
            worded = (_readable_finding(site, e.finding) if form == "csv" else {} for e in found)
            rows = [{**finding_row(e, root), **more} for e, more in zip(found, worded, strict=True)]
            return [*rows], queries.cursor_of(older)

        export = _Export("findings", form, page, query.cursor, downloads)
        return await export.response(request, query.limit)

    @router.get("/findings/{id}/{list}.{format}")
    async def export_behind(
        request: Request,
        finding_id: FindingId,
        name: Annotated[Literal["rounds", "transactions", "movements"], Path(alias="list")],
        form: _Format,
        query: Annotated[_BehindExport, Query()],
    ) -> Response:
        """All that is behind a finding as a file, newest first."""
        if query.cursor and not re.fullmatch(queries.CURSORS[name], query.cursor):
            raise queries.refusal("cursor", "This is not a place in this list.")
        finding = (await site.read(lambda s: behind_finding(s, site, finding_id))).finding

        def page(session: Session, cursor: str | None, size: int) -> tuple[list[Row], str | None]:
            return rows_behind(Behind(session, casino, finding), name, cursor, size)

        export = _Export(name, form, page, query.cursor, downloads)
        return await export.response(request, query.limit)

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
    time = iso_time(entry["at"])
    changes = ("({setting}: {before} -> {after})".format(**each) for each in entry["changes"])
    said = (time, entry["cause"], entry["by"] and f"by {entry['by']}:", entry["reason"], *changes)
    return visible(" ".join(filter(None, said)))


async def _while_wanted(request: Request, pieces: AsyncIterator[bytes]) -> list[bytes]:
    """Gather the pieces, and give up as soon as the visitor leaves."""

    async def gather() -> list[bytes]:
        return [piece async for piece in pieces]

    async def leave() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    gathering, leaving = asyncio.create_task(gather()), asyncio.create_task(leave())
    try:
        await asyncio.wait((gathering, leaving), return_when=asyncio.FIRST_COMPLETED)
        if not gathering.done():
            raise HTTPException(408, "The request was given up.")
        return gathering.result()
    finally:
        gathering.cancel()
        leaving.cancel()


async def _each(pieces: list[bytes]) -> AsyncIterator[bytes]:
    for piece in pieces:
        yield piece


def _readable_finding(site: Site, finding: Finding) -> Row:
    t = Wording("en").knowing(site.tokens)
    cells = (
        t.name("check", finding.check),
        *t.finding(finding),
        finding_url(site.own_url, finding.id),
    )
    return dict(zip(_READABLE_COLUMNS["findings"], cells, strict=True))


def _readable(site: Site, name: str, row: Row) -> Row:
    """What follows from the other columns. A finding's do not, since it is worded from facts."""
    if name == "rounds":
        mint = row["token"] or site.tokens.staked.get(row["game"])
        link = round_url(site.own_url, row["game"], row["round"])
        return {"mint": mint, **_in_unit(site, mint, row, *_AMOUNTS), "link": link}
    if name == "findings":
        return {}
    amounts = _in_unit(site, row["token"], row, "amount") if name == "movements" else {}
    return {**amounts, "link": site.explorer_link(row["signature"])}


def _in_unit(site: Site, mint: str | None, row: Row, *names: str) -> Row:
    token = site.tokens.get(mint)
    unit, decimals = (token.symbol, token.decimals) if token else ("base units", 0)
    amounts = {f"{e}_in_unit": row[e] and f"{Decimal(f'{row[e]}e-{decimals}'):f}" for e in names}
    return {"unit": unit, **amounts}
