"""Run alert delivery beside the monitor."""

import socket

from fairwatch.alerts.messages import Composer
from fairwatch.alerts.service import deliver_alerts
from fairwatch.config.settings import DEFAULT_LISTEN, Settings
from fairwatch.pipeline.runtime import Runtime


async def run_alerts(settings: Settings, runtime: Runtime) -> None:
    """Runs in every process with the monitor role, until cancelled."""
    composer = composer_for(settings, runtime.casino.program)
    await deliver_alerts(runtime, settings.webhook, settings.alerts, composer)


def composer_for(settings: Settings, program: str | None) -> Composer:
    host, _, port = (settings.listen or DEFAULT_LISTEN).rpartition(":")
    if host.strip("[]") in ("", "0.0.0.0", "::"):
        host = socket.gethostname()
    public_url = settings.public_url or f"http://{host}:{port}"
    return Composer(program, public_url.rstrip("/"), settings.explorer_url)
