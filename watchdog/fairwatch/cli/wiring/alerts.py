"""Run alert delivery beside the monitor."""

from fairwatch.config.settings import Settings
from fairwatch.pipeline.runtime import Runtime


async def run_alerts(settings: Settings, runtime: Runtime) -> None:
    """Runs in every process with the monitor role, until cancelled."""
