"""Keep the budget's count in the database, so that a restart does not begin it again."""

import asyncio
import time
from contextlib import suppress

from fairwatch.rpc.pacing import Budget, Spending
from fairwatch.service.runtime import Runtime

_STAGE = "service"
_LOOK_SECONDS, _SAVE_SECONDS = 0.5, 60


async def resume_spending(runtime: Runtime, budget: Budget, name: str, stop: asyncio.Event) -> None:
    """Before the first request. A crash loop that is over the budget is slowed to fit it."""
    if budget.monthly:
        stored = await runtime.read(_STAGE, lambda session: session.state.get(name, Spending))
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), budget.resume(stored) if stored else 0)
        await _save(runtime, budget, name)


async def keep_spending(runtime: Runtime, budget: Budget, name: str) -> None:
    saved_at = time.monotonic()
    while budget.monthly:
        await asyncio.sleep(_LOOK_SECONDS)
        budget.warn_if_exceeded()
        if budget.needs_saving or time.monotonic() - saved_at > _SAVE_SECONDS:
            saved_at = time.monotonic()
            await _save(runtime, budget, name)


async def _save(runtime: Runtime, budget: Budget, name: str) -> None:
    spending = budget.to_save()
    await runtime.write(_STAGE, lambda session: session.state.put(name, spending))
