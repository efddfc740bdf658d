"""Take a form within the limits, and have it judged where it can hold nothing else up.

A thread could not be stopped, and would share the interpreter with the audit. A process is killed
when its time is up, and what it was given goes with it.
"""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE

import msgspec
from aiolimiter import AsyncLimiter
from fastapi import APIRouter, Request, Response
from starlette.requests import ClientDisconnect

from fairwatch.bets import SCHEMES
from fairwatch.web import check as limits
from fairwatch.web.check import Answer
from fairwatch.web.pages.rendering import Facts, Renderer, Visit

PATH = "/check"
_MAX_VISITORS = 16
_UPLOAD_SECONDS = 60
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
        return self._page(request, 200)

    async def check(self, request: Request) -> Response:
        self._visitors += 1
        try:
            await self._admit(request)
            answer = await self._judge(request, await _read_body(request))
        except _RefusedError as refusal:
            return self._page(request, refusal.status)
        finally:
            self._visitors -= 1
        return self._page(request, 422 if answer.state == "refused" else 200, answer)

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

    def _page(self, request: Request, status: int, answer: Answer | None = None) -> Response:
        headers = {"Cache-Control": "no-store"} | ({"Retry-After": "5"} if status == 429 else {})
        refusal = None if answer or status == 200 else status
        facts: Facts = {"answer": answer, "refusal": refusal, "limits": limits}
        facts |= {"schemes": SCHEMES, "fields": _FIELDS}
        return self._renderer.unshared(request, "check", facts, status, headers)


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limits.MAX_MIB << 20:
                    raise _RefusedError(413)
    except (TimeoutError, ClientDisconnect):
        raise _RefusedError(408) from None
    return bytes(body)


def check_routes(renderer: Renderer) -> APIRouter:
    checks = _Checks(renderer)
    router = APIRouter(include_in_schema=False)
    router.add_api_route(PATH, checks.form)
    router.add_api_route(PATH, checks.check, methods=["POST"])
    return router
