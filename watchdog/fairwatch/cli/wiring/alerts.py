"""Run alert delivery beside the monitor."""

import socket

from fairwatch.alerts import deliver_alerts
from fairwatch.alerts.messages import Composer
from fairwatch.config.settings import DEFAULT_LISTEN, Settings
from fairwatch.service.runtime import Runtime


async def run_alerts(settings: Settings, runtime: Runtime) -> None:
    """Runs in every process with the monitor role, until cancelled."""
    composer = composer_for(settings, runtime.casino.program)
    await deliver_alerts(runtime, settings.webhook, settings.alerts, composer)


def composer_for(settings: Settings, program: str | None) -> Composer:
    public_url = public_url_of(settings)
    runbook_url = settings.alerts.runbook_url or f"{public_url}/runbook"
    return Composer(program, public_url, settings.explorer_url, runbook_url)


def public_url_of(settings: Settings) -> str:
    host, _, port = (settings.listen or DEFAULT_LISTEN).rpartition(":")
    if host.strip("[]") in ("", "0.0.0.0", "::"):
        host = socket.gethostname()
    return (settings.public_url or f"http://{host}:{port}").rstrip("/")
