"""An OAuth token endpoint on loopback, for one client, as RFC 6749 section 4.4 describes it."""

import json
import time
from base64 import b64decode, urlsafe_b64encode
from contextlib import asynccontextmanager
from types import SimpleNamespace
from urllib.parse import unquote_plus

from aiohttp import web
from aiohttp.test_utils import TestServer

SECRET = "b+ttery: st%41ple"


def token_for(scope, seconds):
    now = time.time()
    claims = {"sub": "auditor", "scope": scope, "iat": now - 1, "exp": now + seconds}
    parts = (json.dumps(each).encode() for each in ({"alg": "none"}, claims))
    return "".join(urlsafe_b64encode(each).decode().rstrip("=") + "." for each in parts)


@asynccontextmanager
async def issuer(seconds=600):
    """Set `reply` on what is yielded to a function whose response takes the place of a token."""
    endpoint = SimpleNamespace(issued=[], reply=None)

    async def grant(request):
        form = await request.post()
        login = b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode()
        if endpoint.reply:
            return endpoint.reply()
        if [*map(unquote_plus, login.split(":"))] != ["auditor", SECRET]:
            refusal = {"error": "invalid_client", "error_description": f"Unknown: {login}"}
            return web.json_response(refusal, status=401)
        assert form["grant_type"] == "client_credentials"
        endpoint.issued.append(token_for(form["scope"], seconds))
        granted = {"access_token": endpoint.issued[-1], "expires_in": str(seconds)}
        return web.json_response(granted | {"token_type": "Bearer"})

    app = web.Application()
    app.router.add_post("/token", grant)
    async with TestServer(app, host="127.0.0.1") as server:
        endpoint.url = str(server.make_url("/token"))
        yield endpoint
