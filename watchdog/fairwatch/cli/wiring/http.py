"""Serve what this process's roles have to show."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fairwatch.config.settings import Settings
from fairwatch.pipeline.runtime import Runtime
from fairwatch.web.app import create_app
from fairwatch.web.server import serving


@asynccontextmanager
async def open_http(
    settings: Settings, runtime: Runtime, listener: socket.socket | None
) -> AsyncIterator[None]:
    if listener is None:
        yield
        return
    async with serving(create_app(runtime, public="web" in settings.role), listener):
        yield
