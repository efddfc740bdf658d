"""List the ranges of slots that the follower left behind, a page at a time, into the backlog."""

from functools import partial

from msgspec.structs import replace

from fairwatch.engine.casino import Casino
from fairwatch.model.coverage import range_gap
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.listing import Cursor, Listed, first_available_slot, list_page
from fairwatch.service.history_end import ListEndedEarlyError, check_end_of_list
from fairwatch.service.subscriber.balances import wanted_of
from fairwatch.service.subscriber.feed import FAILURES_BEFORE_GAP, STAGE, Feed
from fairwatch.store.database import Session
from fairwatch.store.queues import Retry, Span

_LONGEST_RETRY_SECONDS = 3600
_LOOK_SECONDS = 1
_LACKS_KNOWN = "the node's list lacks a transaction that we have already seen"
_FAILURES_BEFORE_RESTART = FAILURES_BEFORE_GAP - 2


class _PrunedError(RpcError):
    def __init__(self, kept_from: int) -> None:
        super().__init__(f"the node's history begins at slot {kept_from}")


async def run_backfill(feed: Feed) -> None:
    while True:
        span = await feed.runtime.read(STAGE, lambda session: session.backlog.due_span())
        if span is None:
            await feed.to_list.wait(_LOOK_SECONDS)
            continue
        try:
            async with feed.rpc.batch():
                entries, rest, error = await _list_next_page(feed, span)
        except RpcError as unchecked:
            entries, rest, error = [], span, unchecked
        if rest and error:
            rest = _after_failure(feed, rest, error)
        save = partial(_save, feed.runtime.casino, span, entries, rest, str(error or ""))
        await feed.runtime.write(STAGE, save)
        feed.to_fetch.ring()
        await feed.mark_progress()


async def _list_next_page(
    feed: Feed, span: Span
) -> tuple[list[Listed], Span | None, RpcError | None]:
    """Return what was listed, what is left of the span, and why that could not be listed."""
    rpc, first_slot, casino = feed.rpc, span.first_slot, feed.runtime.casino
    entries: list[Listed] = []
    rest, address = span, span.of_list or casino.followed
    try:
        # Asked first, so that a range that is gone does not cost a walk from the tip each time.
        if span.retry.failures and (kept_from := await first_available_slot(rpc)) > span.last_slot:
            raise _PrunedError(kept_from)
        page = await list_page(rpc, address, first_slot, span.cursor, node_slot=span.last_slot)
        entries = [each for each in page.entries if each.slot <= span.last_slot]
        if entries and entries[-1].slot == first_slot:
            rest = replace(rest, anchored=False)
        if page.cursor:
            rest = _after_page(rest, page.cursor)
        elif not page.passed_range:
            end = span.cursor.slot if span.cursor else span.last_slot + 1
            if (kept_from := await first_available_slot(rpc, page.source, end)) > first_slot:
                rest = replace(rest, last_slot=min(span.last_slot, kept_from - 1))
                raise _PrunedError(kept_from)
            rest = replace(rest, last_slot=min(span.last_slot, end))
            if span.cursor is None and await _has_transactions(feed, span.of_list):
                raise RpcError(_LACKS_KNOWN)
            await check_end_of_list(rpc, casino, address, first_slot, span.last_slot, span.cursor)
        if page.cursor is None and rest.anchored:
            raise RpcError(_LACKS_KNOWN)
    except RpcError as error:
        return entries, rest, error
    return entries, rest if page.cursor else None, None


async def _has_transactions(feed: Feed, name: str) -> bool:
    checkpoint = await feed.runtime.read(
        STAGE, lambda session: session.coverage.of(name).checkpoint()
    )
    return checkpoint is not None and checkpoint.anchored


def _after_page(span: Span, cursor: Cursor) -> Span:
    """Walking back down to where the list failed before is no progress, and forgives nothing."""
    retracing = span.retry.failures >= _FAILURES_BEFORE_RESTART and cursor.slot >= span.last_slot
    failures = span.retry.failures if retracing else 0
    return replace(span, cursor=cursor, retry=Retry(failures, 0, span.retry.gap_since))


def _after_failure(feed: Feed, span: Span, error: RpcError) -> Span:
    retry = feed.after_failure(span.retry, error, _LONGEST_RETRY_SECONDS)
    if error.outage:
        return replace(span, retry=retry)
    feed.rpc.rotate()
    due = retry.failures % FAILURES_BEFORE_GAP == _FAILURES_BEFORE_RESTART
    cursor = span.cursor
    ended = isinstance(error, _PrunedError | ListEndedEarlyError)
    if not due or ended or not cursor or cursor.slot > span.last_slot:
        return replace(span, retry=retry)
    # The cursor's own transaction may have been pruned. Walking down from the tip needs none.
    return replace(span, last_slot=cursor.slot, cursor=None, retry=retry)


def _save(
    casino: Casino, span: Span, entries: list[Listed], rest: Span | None, why: str, session: Session
) -> None:
    session.backlog.add_pending(each for each in entries if each.err is None)
    session.wanted.add(
        [e for each in entries if each.err is not None for e in wanted_of(casino, each)]
    )
    if rest is None:
        session.backlog.remove_span(span)
        session.findings.withdraw([range_gap(span.first_slot, span.last_slot, "", span.of_list).id])
    elif session.backlog.update_span(span, rest) and rest.retry.gap_since and why:
        session.findings.report([range_gap(rest.first_slot, rest.last_slot, why, span.of_list)])
