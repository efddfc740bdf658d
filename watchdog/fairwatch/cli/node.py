"""Reading from a node. Commands import this late, so that work on files loads no network code."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import TypeVar

from fairwatch.cli import options
from fairwatch.cli.logs import configure_logs
from fairwatch.cli.options import NOTHING_CHECKED
from fairwatch.cli.terminal import counting, warn
from fairwatch.config.settings import Settings
from fairwatch.engine.casino import Casino
from fairwatch.errors import FairwatchError
from fairwatch.reports.statement import Period
from fairwatch.rpc import Rpc, connect
from fairwatch.rpc.endpoint import RpcError
from fairwatch.service.range_audit import RangeAudit, audit_range, slots_of
from fairwatch.service.saving import saving_to

T = TypeVar("T")


def ask_node(settings: Settings, work: Callable[[Rpc], Awaitable[T]]) -> T:
    async def connected() -> T:
        async with connect(
            settings.rpc_urls, settings.rpc_rate, access=settings.node_access
        ) as rpc:
            return await work(rpc)

    configure_logs(settings)
    return asyncio.run(connected())


def audit_slots(
    casino: Casino, settings: Settings, slots: options.RangeFlags, period: Period | None = None
) -> RangeAudit:
    """With no `from_slot`, the range is the one that holds `period`."""
    first_slot, last_slot, save = settings.from_slot or 0, slots.to_slot, slots.save
    if last_slot is not None and last_slot < first_slot:
        raise FairwatchError("--to-slot is before --from-slot. Swap them.")

    async def read(rpc: Rpc) -> RangeAudit:
        first, last = first_slot, last_slot
        if period and settings.from_slot is None:
            ends = [await slots_of(rpc, address, period) for address in casino.programs.followed]
            # A list that has nothing from before or after the period says nothing of its edges.
            first = min((slot for slot, _ in ends if slot), default=0)
            until = min((slot for _, slot in ends if slot is not None), default=None)
            last = until if last is None else max(first, last)
        with counting("transactions fetched") as progress:
            return await audit_range(rpc, casino, first, last, progress, saved)

    try:
        with saving_to(save) if save else nullcontext() as saved:
            audited = ask_node(settings, read)
    except RpcError as error:
        warn(f"fairwatch: {error}. Check --rpc, or try again later.")
        raise SystemExit(NOTHING_CHECKED) from None
    if saved:
        warn(f"Saved {saved.added:,} transactions to {save}; it had {saved.resumed:,} already.")
    if last_slot is not None and audited.to_slot < last_slot:
        warn(f"The nodes list only up to slot {audited.to_slot}, so later slots were not audited.")
    return audited
