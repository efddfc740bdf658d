"""What every request passes through: the path prefix, the limits and the security headers."""

import asyncio

from aiolimiter import AsyncLimiter
from starlette.datastructures import MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_URL_BYTES = 2048
_MAX_DELAY_SECONDS = 2
_BURST_SECONDS = 2
# A crowd must not make the service look dead. Each of these bounds its own work.
_NEVER_DELAYED = ("/healthz", "/readyz", "/metrics")
# Seeds must not go in a URL. This changes nothing either.
_FORM = ("POST", "/check")

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Permissions-Policy": "camera=(), geolocation=(), microphone=()",
    # Everything here is public and nothing takes credentials, so any site may read it.
    "Access-Control-Allow-Origin": "*",
    "Cache-Control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, *, prefix: str, requests_per_second: float) -> None:
        self._app = app
        self._prefix = prefix
        self._turns = AsyncLimiter(requests_per_second * _BURST_SECONDS, _BURST_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        # The proxy may or may not have taken the prefix off.
        path: str = scope["path"]
        if f"{path}/".startswith(f"{self._prefix}/"):
            path = path.removeprefix(self._prefix) or "/"
        # The server, which keeps the original scope, leaves the body out of a reply to HEAD.
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        inner = {**scope, "method": method, "path": self._prefix + path, "root_path": self._prefix}
        responder = await self._refusal(scope, path) or self._app
        await responder(inner, receive, send_with_headers)

    async def _refusal(self, scope: Scope, path: str) -> Response | None:
        if scope["method"] not in ("GET", "HEAD") and (scope["method"], path) != _FORM:
            return JSONResponse({"detail": "This site is read-only."}, 405, {"Allow": "GET, HEAD"})
        if len(scope["raw_path"]) + len(scope["query_string"]) > MAX_URL_BYTES:
            return JSONResponse({"detail": f"The URL is over {MAX_URL_BYTES} bytes."}, 414)
        if path not in _NEVER_DELAYED and not await self._take_turn():
            detail = "Too many requests. Try again shortly."
            return JSONResponse({"detail": detail}, 429, {"Retry-After": "2"})
        return None

    async def _take_turn(self) -> bool:
        """Making a hasty client wait costs less than refusing it over and over."""
        try:
            async with asyncio.timeout(_MAX_DELAY_SECONDS):
                await self._turns.acquire()
        except TimeoutError:
            return False
        return True
