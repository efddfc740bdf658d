"""Take a form within the limits, and have it judged where it can hold nothing else up.

A thread could not be stopped, and would share the interpreter with the audit. A process is killed
when its time is up, and what it was given goes with it.
"""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress

import msgspec
from aiolimiter import AsyncLimiter
from fastapi import APIRouter, Request, Response
from starlette.requests import ClientDisconnect

from fairwatch.bets import SCHEMES
from fairwatch.web import check as limits
from fairwatch.web.check import Answer, read_form
from fairwatch.web.pages.rendering import Facts, Renderer, Visit

PATH = "/check"
_MAX_VISITORS = 16
_UPLOAD_SECONDS = 60
_TYPED_BYTES, _TYPED_SECONDS = 2**17, 2
_JUDGE = (sys.executable, "-P", "-m", "fairwatch.web.check.judging")
_FORMS = ("multipart/form-data", "application/x-www-form-urlencoded")
_FIELDS = {
    "usual": ("server_seed", "commitment", "client_seed", "nonce", "outcome"),
    "rare": ("mines", "rows", "cards", "round", "drand_signature"),
}


class _RefusedError(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


class _Checks:
    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self._rate = AsyncLimiter(limits.CHECKS_A_MINUTE, 60)
        self._turn = asyncio.Lock()
        self._visitors = 0

    async def form(self, request: Request) -> Response:
        return self._page(request, 200, {})

    async def check(self, request: Request) -> Response:
        self._visitors += 1
        body, answer = bytearray(), None
        try:
            await self._admit(request)
            await _read_into(body, request, limits.MAX_MIB << 20, _UPLOAD_SECONDS)
            if "draft" not in request.query_params:
                answer = await self._judge(request, bytes(body))
            status = 422 if answer and answer.state == "refused" else 200
        except _RefusedError as refusal:
            status = refusal.status
            if not body and status in (413, 429) and not request.headers.get("expect"):
                with suppress(_RefusedError):
                    await _read_into(body, request, _TYPED_BYTES, _TYPED_SECONDS)
        finally:
            self._visitors -= 1
        # Files come last in the form, so what was typed is kept even where they are not read.
        typed, _ = read_form(request.headers.get("content-type", ""), bytes(body[:_TYPED_BYTES]))
        return self._page(request, status, typed, answer)

    async def _admit(self, request: Request) -> None:
        if not request.headers.get("content-type", "").lower().startswith(_FORMS):
            raise _RefusedError(415)
        if int(request.headers.get("content-length", 0)) > limits.MAX_MIB << 20:
            raise _RefusedError(413)
        if self._visitors > _MAX_VISITORS or not self._rate.has_capacity():
            raise _RefusedError(429)
        await self._rate.acquire()

    async def _judge(self, request: Request, body: bytes) -> Answer:
        # Nothing of the visitor's goes in the arguments, which other users of the machine can see.
        given = request.headers["content-type"].encode() + b"\n" + body
        command = *_JUDGE, Visit.of(request).language.code
        try:
            async with asyncio.timeout(limits.MAX_SECONDS), self._turn:
                judge = await asyncio.create_subprocess_exec(
                    *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
                )
                try:
                    output, _ = await judge.communicate(given)
                finally:
                    if judge.returncode is None:
                        judge.kill()
                        await judge.wait()
            return msgspec.json.decode(output, type=Answer)
        except (OSError, msgspec.DecodeError):
            raise _RefusedError(503) from None

    def _page(
        self, request: Request, status: int, typed: dict[str, str], answer: Answer | None = None
    ) -> Response:
        headers = {"Cache-Control": "no-store"} | ({"Retry-After": "5"} if status == 429 else {})
        refusal = None if answer or status == 200 else status
        facts: Facts = {"answer": answer, "refusal": refusal, "limits": limits}
        facts |= {"schemes": SCHEMES, "fields": _FIELDS, "typed": typed}
        return self._renderer.unshared(request, "check", facts, status, headers)


async def _read_into(body: bytearray, request: Request, most: int, seconds: float) -> None:
    try:
        async with asyncio.timeout(seconds):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    raise _RefusedError(413)
    except (TimeoutError, ClientDisconnect):
        raise _RefusedError(408) from None


def check_routes(renderer: Renderer) -> APIRouter:
    checks = _Checks(renderer)
    router = APIRouter(include_in_schema=False)
    router.add_api_route(PATH, checks.form)
    router.add_api_route(PATH, checks.check, methods=["POST"])
    return router
