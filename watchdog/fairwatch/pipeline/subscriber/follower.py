"""Follow the tip of the chain.

The finalized signature list is the truth. A listed transaction is published from its notification
if one matches, and otherwise left in the backlog, so nothing here ever waits for a fetch.
"""

import asyncio
import time
from functools import partial
from itertools import count

import structlog
from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.events import Event
from fairwatch.chain.listing import (
    PAGE_LIMIT,
    Cursor,
    Listed,
    Page,
    finalized_slot,
    first_available_slot,
    list_page,
)
from fairwatch.chain.pacing import backoff
from fairwatch.chain.rpc import NODE_BEHIND, RpcError
from fairwatch.chain.stream import LogStream
from fairwatch.pipeline.subscriber.feed import STAGE, Feed
from fairwatch.store.backlog import Span
from fairwatch.store.coverage import Checkpoint
from fairwatch.store.session import Session

log = structlog.get_logger()

IDLE_POLL_SECONDS = 5
_UNSTREAMED_POLL_SECONDS = 2
_FASTEST_POLL_SECONDS = 0.4
# Polling may use at most half of the request budget.
_REQUESTS_PER_POLL = 4
_TIP_SECONDS = 1
# A longer walk is left to the backfill, so that it does not hold up what is new.
_MAX_PAGES = 10
# A notification may trail the listing a little, and waiting is cheaper than fetching.
_NOTIFICATION_GRACE_SECONDS = 0.3
_SILENCE_SECONDS = 5
_STUCK_NODE_SECONDS = 20
# Failed polls, about ten seconds of them, before an empty list is believed.
_ANCHOR_PATIENCE = 7
# A little more than those polls take. No node prunes what is this recent.
_AWAY_SLOTS = 150


class _Walk(Struct):
    entries: dict[str, Listed]
    remainder: Span | None = None
    """What the walk should have listed and did not."""
    anchor_lost: bool = False


class Follower:
    def __init__(self, feed: Feed, streams: list[LogStream], from_slot: int | None) -> None:
        self._feed = feed
        self._rpc = feed.rpc
        self._program = feed.runtime.casino.program
        self._streams = streams
        self._from_slot = from_slot
        self._seen: set[str] = set()
        self._page_limit = PAGE_LIMIT
        self._tip_due_at = 0.0
        self._failures = 0
        self._unheard_at: float | None = None

    async def run(self) -> None:
        checkpoint: Checkpoint | None = None
        while True:
            began = time.monotonic()
            try:
                checkpoint = await self._poll(checkpoint or await self._resume())
            except RpcError as error:
                self._failures += 1
                if self._failures & (self._failures - 1) == 0:
                    log.warning("cannot list transactions; retrying", reason=str(error))
                # Behind a load balancer, the slot and the list can come from different nodes.
                if error.code == NODE_BEHIND and self._failures % 2 == 0:
                    self._tip_due_at = time.monotonic() + _TIP_SECONDS
                await asyncio.sleep(backoff(self._failures, first=0.1, longest=IDLE_POLL_SECONDS))
                continue
            self._failures = 0
            self._feed.runtime.health.beat(STAGE)
            await self._watch_for_silence()
            await self._rest(checkpoint, began)

    async def _resume(self) -> Checkpoint:
        runtime, from_slot = self._feed.runtime, self._from_slot
        if from_slot is None and not await runtime.read(STAGE, lambda s: s.coverage.checkpoint()):
            tip = await finalized_slot(self._rpc)
            newest = (await list_page(self._rpc, self._program, 0, limit=1)).entries
            from_slot = min(newest[0].slot, tip) + 1 if newest else tip
        checkpoint = await runtime.write(STAGE, partial(_begin, from_slot=from_slot))
        log.info("following", program=self._program, after_slot=checkpoint.listed_slot)
        return checkpoint

    async def _poll(self, checkpoint: Checkpoint) -> Checkpoint:
        tip = None
        if time.monotonic() >= self._tip_due_at:
            tip = await finalized_slot(self._rpc)
        walk = await self._walk(checkpoint, tip)
        if tip is not None:
            self._tip_due_at = time.monotonic() + _TIP_SECONDS
        new = [each for each in walk.entries.values() if each.signature not in self._seen]
        events, unheard = self._match(new)
        await self._feed.publisher.publish(events, [])
        advanced = self._advance(checkpoint, walk, tip)
        streaming = any(stream.connected for stream in self._streams)
        due_at = time.time() + _NOTIFICATION_GRACE_SECONDS * streaming

        def save(session: Session) -> None:
            session.backlog.add_pending(unheard, due_at)
            if walk.remainder:
                session.backlog.add_span(walk.remainder)
            _save_checkpoint(session, advanced)

        await self._feed.runtime.write(STAGE, save)
        if self._feed.live_from_slot is None or walk.remainder or len(unheard) > PAGE_LIMIT:
            self._feed.live_from_slot = advanced.chain_slot + 1
        elif unheard:
            self._unheard_at = self._unheard_at or time.monotonic()
        self._seen = {
            each.signature for each in walk.entries.values() if each.slot == advanced.resume_slot
        }
        self._page_limit = min(PAGE_LIMIT, 2 * len(walk.entries) + 50)
        if unheard or walk.remainder:
            self._feed.backlog_changed()
        await self._feed.mark_progress()
        return advanced

    async def _walk(self, checkpoint: Checkpoint, tip: int | None) -> _Walk:
        entries: dict[str, Listed] = {}
        floor, cursor, limit = checkpoint.resume_slot, None, self._page_limit
        for number in count(1):
            page = await list_page(
                self._rpc, self._program, floor, cursor, limit=limit, node_slot=tip
            )
            entries.update((each.signature, each) for each in page.entries)
            cursor, limit = page.cursor, PAGE_LIMIT
            if cursor is None:
                break
            if number == _MAX_PAGES:
                return _Walk(entries, Span(floor, cursor.slot, checkpoint.anchored, cursor))
        oldest = min(entries.values(), key=lambda each: each.slot, default=None)
        if (oldest and oldest.slot == floor) or (page.passed_range and not checkpoint.anchored):
            return _Walk(entries)
        return await self._unproven(checkpoint, _Walk(entries), oldest, page, tip)

    async def _unproven(
        self,
        checkpoint: Checkpoint,
        walk: _Walk,
        oldest: Listed | None,
        page: Page,
        tip: int | None,
    ) -> _Walk:
        """The list ended without reaching known ground. Note what may be missing from it."""
        floor, first_unlisted = checkpoint.resume_slot, checkpoint.listed_slot + 1
        cursor = Cursor(oldest.signature, oldest.slot, more_follows=False) if oldest else None
        try:
            kept_from = await first_available_slot(self._rpc, page.source)
        except RpcError:
            if oldest is None:
                raise
            return replace(walk, remainder=Span(floor, oldest.slot, checkpoint.anchored, cursor))
        if checkpoint.anchored and kept_from <= floor:
            if oldest:
                return replace(walk, remainder=Span(floor, oldest.slot, True, cursor))
            if page.passed_range or tip is None or self._failures < _ANCHOR_PATIENCE:
                self._rpc.rotate(page.source)
                raise RpcError("the node does not list a transaction that we have already seen")
            # The nodes have pruned more than they admit. That hides nothing unless we were away.
            away = tip - checkpoint.listed_slot > _AWAY_SLOTS
            return _Walk({}, Span(floor, tip, anchored=True) if away else None, anchor_lost=True)
        if kept_from <= first_unlisted:
            return walk
        return replace(walk, remainder=Span(first_unlisted, kept_from - 1, False, cursor))

    def _match(self, new: list[Listed]) -> tuple[list[Event], list[Listed]]:
        events: list[Event] = []
        unheard = []
        heard = 0
        for listed in reversed(new):
            if listed.err is not None:
                continue
            payloads = self._feed.heard.take(listed)
            if payloads is None:
                unheard.append(listed)
            else:
                heard += 1
                events += listed.events(payloads)
        self._feed.count("stream", heard)
        self._feed.count("failed", len(new) - heard - len(unheard))
        return events, unheard

    def _advance(self, checkpoint: Checkpoint, walk: _Walk, tip: int | None) -> Checkpoint:
        newest = max((each.slot for each in walk.entries.values()), default=None)
        # The newest listed slot counts as whole once the node has called it finalized.
        listed_slot = max(checkpoint.listed_slot, tip or 0, (newest or 0) - 1)
        advanced = replace(checkpoint, listed_slot=listed_slot)
        if newest is not None:
            advanced = replace(advanced, resume_slot=newest, anchored=True)
        elif walk.remainder:
            advanced = replace(advanced, resume_slot=walk.remainder.last_slot + 1, anchored=False)
        elif walk.anchor_lost:
            advanced = replace(advanced, anchored=False)
        chain_slot = max(tip or 0, newest or 0)
        if chain_slot > checkpoint.chain_slot:
            return replace(advanced, chain_slot=chain_slot, chain_seen_at=time.time())
        if time.time() - checkpoint.chain_seen_at > _STUCK_NODE_SECONDS:
            self._rpc.rotate()
        return advanced

    async def _watch_for_silence(self) -> None:
        if self._unheard_at and time.monotonic() - self._unheard_at > _SILENCE_SECONDS:
            for stream in self._streams:
                await stream.drop_if_silent_since(self._unheard_at)
            self._unheard_at = None

    async def _rest(self, checkpoint: Checkpoint, began: float) -> None:
        shortest = max(_FASTEST_POLL_SECONDS, _REQUESTS_PER_POLL / self._rpc.rate)
        await asyncio.sleep(began + min(shortest, IDLE_POLL_SECONDS) - time.monotonic())
        behind = checkpoint.listed_slot < checkpoint.chain_slot
        if behind or self._feed.heard.expects_listing(checkpoint.listed_slot):
            return
        streaming = self._unheard_at is None and any(each.connected for each in self._streams)
        longest = IDLE_POLL_SECONDS if streaming else _UNSTREAMED_POLL_SECONDS
        await self._feed.notified.wait(began + longest - time.monotonic())


def _begin(session: Session, from_slot: int | None) -> Checkpoint:
    """Resume from the checkpoint. An earlier `from_slot` than before extends the audit back."""
    session.lock("checkpoint")
    checkpoint = session.coverage.checkpoint()
    if checkpoint is None:
        first = from_slot or 0
        checkpoint = Checkpoint(first, first - 1, first, False, 0, time.time())
    elif from_slot is not None and from_slot < checkpoint.first_slot:
        session.backlog.add_span(Span(from_slot, checkpoint.first_slot - 1))
        session.coverage.retreat(max(from_slot - 1, 0))
        checkpoint = replace(checkpoint, first_slot=from_slot)
    session.coverage.save_checkpoint(checkpoint)
    return checkpoint


def _save_checkpoint(session: Session, ours: Checkpoint) -> None:
    """Another subscriber may be ahead of this one."""
    session.lock("checkpoint")
    theirs = session.coverage.checkpoint() or ours
    if ours.listed_slot >= theirs.listed_slot:
        first_slot = min(ours.first_slot, theirs.first_slot)
        session.coverage.save_checkpoint(replace(ours, first_slot=first_slot))
