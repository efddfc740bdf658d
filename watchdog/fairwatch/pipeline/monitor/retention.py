"""Prune old detail now and then, in steps short enough not to hold up the audit."""

import asyncio
import time
from functools import partial

import structlog

from fairwatch.pipeline.runtime import Runtime
from fairwatch.store.pruning import prune_step
from fairwatch.store.tallies import DAY

log = structlog.get_logger()

_EVERY_SECONDS = 600
_PAUSE_SECONDS = 0.2


async def run_retention(runtime: Runtime, days: int) -> None:
    while True:
        step = partial(prune_step, casino=runtime.casino, before_time=int(time.time()) - days * DAY)
        total, more = 0, True
        while more:
            pruned, more = await runtime.write("retention", step)
            total += pruned
            await asyncio.sleep(_PAUSE_SECONDS)
        if total:
            log.info("pruned the detail of old verified rounds", rounds=total)
        await asyncio.sleep(_EVERY_SECONDS)
