"""The work of `fairwatch audit`."""

import gc
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from fairwatch.chain.files import Unreadable, read_files
from fairwatch.chain.reader import SLOTLESS_HINT, TEXT_EVENTS_HINT
from fairwatch.cli.options import NOTHING_CHECKED
from fairwatch.cli.terminal import Problems, counting, warn
from fairwatch.config.settings import Settings
from fairwatch.engine.casino import Casino
from fairwatch.engine.offline import OfflineAudit, Report
from fairwatch.errors import FairwatchError
from fairwatch.model.rounds import chain_order
from fairwatch.text.plain import plain

if TYPE_CHECKING:
    from fairwatch.reports.statement import Period
    from fairwatch.service.range_audit import RangeAudit

_PROGRESS_RECORDS = 4096


def audit_files(
    casino: Casino, paths: list[Path], *, complete: bool
) -> tuple[OfflineAudit, Report, int]:
    """Return the audit, its report, and how many records could not be read."""
    # Everything is kept until the end and nothing forms a cycle, so collecting only costs time.
    gc.disable()
    offline, problems = OfflineAudit(casino), Problems()
    with counting("records read") as read, counting("transactions audited") as progress:
        for count, found in enumerate(read_files(paths, casino.reader, read), 1):
            if isinstance(found, Unreadable):
                problems.report(found)
            else:
                offline.add(found)
            if not count % _PROGRESS_RECORDS:
                progress(count)
    if casino.reader.slotless:
        warn(f"fairwatch: {SLOTLESS_HINT}")
    if casino.reader.saw_text_event:
        warn(f"fairwatch: {TEXT_EVENTS_HINT}")
    report = offline.close(complete=complete and not problems.count)
    gc.freeze()  # Python collects once more as it exits.
    return offline, report, problems.count


def explain_unverifiable(offline: OfflineAudit) -> None:
    """For an audit that verified nothing: what its first closed round lacks, and what held."""
    first = min(
        (e for e in offline.rounds() if e.verdict == "unverifiable"), key=chain_order, default=None
    )
    if not (judged := first and offline.explain(first.game, first.id)):
        return
    round_, sheet = judged.round, judged.sheet
    warn(f"{round_.game} round {round_.id} is unverifiable. {plain(sheet.missing) or ''}".rstrip())
    for check in (each for each in sheet.checks if each.status == "passed"):
        warn(f"  held: {check.name}  {plain(check.facts().observed) or ''}".rstrip())


def audit_slots(
    casino: Casino,
    settings: Settings,
    last_slot: int | None,
    save: Path | None = None,
    period: "Period | None" = None,
) -> "RangeAudit":
    """With no `from_slot`, the range is the one that holds `period`."""
    # Imported here, so that an audit of files does not pay for the network's libraries.
    import asyncio

    from fairwatch.cli.logs import configure_logs
    from fairwatch.rpc import connect
    from fairwatch.rpc.endpoint import RpcError
    from fairwatch.service.range_audit import audit_range, slots_of
    from fairwatch.service.saving import SavedTransactions, saving_to

    first_slot = settings.from_slot or 0
    if last_slot is not None and last_slot < first_slot:
        raise FairwatchError("--to-slot is before --from-slot. Swap them.")
    configure_logs(settings)

    async def read(saved: SavedTransactions | None) -> "RangeAudit":
        async with connect(settings.rpc_urls, settings.rpc_rate) as rpc:
            first, last = first_slot, last_slot
            if period and settings.from_slot is None:
                first, until = await slots_of(rpc, casino.followed, period)
                last = until if last is None else max(first, last)
            with counting("transactions fetched") as progress:
                return await audit_range(rpc, casino, first, last, progress, saved)

    try:
        with saving_to(save) if save else nullcontext() as saved:
            audited = asyncio.run(read(saved))
    except RpcError as error:
        warn(f"fairwatch: {error}. Check --rpc, or try again later.")
        raise SystemExit(NOTHING_CHECKED) from None
    if saved:
        warn(f"Saved {saved.added:,} transactions to {save}; it had {saved.resumed:,} already.")
    if last_slot is not None and audited.to_slot < last_slot:
        warn(f"The nodes list only up to slot {audited.to_slot}, so later slots were not audited.")
    return audited
