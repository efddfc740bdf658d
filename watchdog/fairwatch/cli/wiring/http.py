"""Serve what this process's roles have to show."""

import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from fairwatch.config.settings import Settings
from fairwatch.engine.tokens import Tokens
from fairwatch.service.runtime import Runtime
from fairwatch.web.app import create_app
from fairwatch.web.server import bind, serving
from fairwatch.web.site import Site


@asynccontextmanager
async def open_http(
    settings: Settings, runtime: Runtime, listener: socket.socket | None
) -> AsyncIterator[None]:
    web = settings.web
    async with AsyncExitStack() as stack:
        site = None
        if "web" in settings.role:
            site = Site(
                runtime.casino,
                runtime.database,
                public_url=settings.public_url,
                explorer_url=settings.explorer_url,
                tokens=Tokens.of(runtime.casino, settings.tokens),
                title=web.title,
            )
            stack.callback(site.close)
        if settings.metrics_listen:
            private = stack.enter_context(bind(settings.metrics_listen, "metrics_listen"))
            app = create_app(runtime, web, site=None, metrics=True)
            await stack.enter_async_context(serving(app, private, web.max_connections))
        if listener:
            app = create_app(runtime, web, site=site, metrics=not settings.metrics_listen)
            await stack.enter_async_context(serving(app, listener, web.max_connections))
        yield
