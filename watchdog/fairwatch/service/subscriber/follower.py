"""Follow the tip of the chain: list down to the checkpoint, and say what may be left out."""

import asyncio
import math
import time
from collections.abc import Collection
from itertools import count

import structlog
from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.events import Reading
from fairwatch.chain.transaction import Slot
from fairwatch.clock import steady_time
from fairwatch.rpc import Rpc
from fairwatch.rpc.endpoint import NODE_BEHIND, RpcError
from fairwatch.rpc.listing import (
    PAGE_LIMIT,
    Listed,
    Page,
    SlotLength,
    Tip,
    cursor_at,
    first_available_slot,
    list_page,
)
from fairwatch.rpc.pacing import backoff
from fairwatch.rpc.stream import LogStream
from fairwatch.service.subscriber import fetcher
from fairwatch.service.subscriber.balances import settle
from fairwatch.service.subscriber.feed import STAGE, Feed
from fairwatch.service.subscriber.measuring import HashRecorder
from fairwatch.store.database import Session
from fairwatch.store.progress import Checkpoint
from fairwatch.store.queues import Span
from fairwatch.store.wanted import Wanted

# More than lies between two polls. Every node holds what is this recent in its own ledger.
AWAY_SLOTS = 150
# A longer walk is left to the backfill, so that it does not hold up what is new.
_MAX_PAGES = 10

log = structlog.get_logger()

IDLE_POLL_SECONDS = 5
_UNSTREAMED_POLL_SECONDS = _PUBLIC_POLL_SECONDS = 2
_FASTEST_POLL_SECONDS = 0.4
# Any slower, and the audit would count as stalled. A budget that asks for more cannot be kept.
_SLOWEST_POLL_SECONDS = 20
_POLL = "getSlot", "getSignaturesForAddress", "getAccountInfo", "getGenesisHash"
# With no rate given, an idle casino must fit a free plan of a million requests a month.
_THRIFTY_POLL_SECONDS, _IDLE_AFTER_SECONDS = 10, 60
# So must one whose list is never idle, but closes a round a minute. The stream tells of a close.
_STAKES_POLL_SECONDS = 16
_SHARE_OF_RATE, _SHARE_OF_BUDGET = 0.5, 0.7
# A notification may trail the listing a little, and waiting is cheaper than fetching.
_NOTIFICATION_GRACE_SECONDS = 0.3
_STUCK_NODE_SECONDS = 20
# Failed polls, two or three seconds of them, after which the public is told. Before that, it is
# told once two polls are this much overdue.
_FAILURES_OF_AN_OUTAGE = 5
_SILENCE_GRACE_SECONDS = 5
# Failed polls, about ten seconds of them, before an empty list is believed.
_ANCHOR_PATIENCE = 7
# No node that lags is this far behind for long, so it is our own position that is wrong.
_IMPOSSIBLE_LEAD_SLOTS = 10_000


class Walk(Struct):
    entries: dict[str, Listed]
    """Newest first."""
    remainder: Span | None = None
    """What the walk should have listed and did not."""
    anchor_lost: bool = False

    @property
    def reached(self) -> bool:
        return self.remainder is None and not self.anchor_lost


async def walk_to_checkpoint(
    rpc: Rpc, program: str, checkpoint: Checkpoint, tip: int | None, limit: int, *, patient: bool
) -> Walk:
    """While `patient`, a list that lacks the transaction that we saw last is an error."""
    entries: dict[str, Listed] = {}
    floor, cursor = checkpoint.resume_slot, None
    for number in count(1):
        page = await list_page(rpc, program, floor, cursor, limit=limit, node_slot=tip)
        entries.update((each.signature, each) for each in page.entries)
        cursor, limit = page.cursor, PAGE_LIMIT
        if cursor is None:
            break
        if number == _MAX_PAGES:
            return Walk(entries, Span(floor, cursor.slot, checkpoint.anchored, cursor))
    at_floor = any(each.slot == floor for each in entries.values())
    if at_floor or (page.passed_range and not checkpoint.anchored):
        return Walk(entries)
    return await _unproven(rpc, checkpoint, Walk(entries), page, tip, patient)


async def _unproven(
    rpc: Rpc, checkpoint: Checkpoint, walk: Walk, page: Page, tip: int | None, patient: bool
) -> Walk:
    """The list ended without reaching known ground. Note what may be missing from it."""
    floor, first_unlisted = checkpoint.resume_slot, checkpoint.listed_slot + 1
    cursor = cursor_at([*walk.entries.values()]) if walk.entries else None
    away = tip is not None and tip - checkpoint.listed_slot > AWAY_SLOTS
    if tip is not None and checkpoint.chain_slot and not (away or cursor or checkpoint.anchored):
        return walk  # The address is still unused, and slots this recent cannot have been pruned.
    try:
        kept_from = await first_available_slot(rpc, page.source, cursor.slot if cursor else tip)
    except RpcError:
        if cursor is None:
            raise
        return replace(walk, remainder=Span(floor, cursor.slot, checkpoint.anchored, cursor))
    if checkpoint.anchored and kept_from <= floor:
        if cursor:
            return replace(walk, remainder=Span(floor, cursor.slot, True, cursor))
        if page.passed_range or tip is None or patient:
            rpc.rotate(page.source)
            raise RpcError("the node does not list a transaction that we have already seen")
        # The nodes have pruned more than they admit. That hides nothing unless we were away.
        return Walk({}, Span(floor, tip, anchored=True) if away else None, anchor_lost=True)
    if kept_from > first_unlisted:
        return replace(walk, remainder=Span(first_unlisted, kept_from - 1, False, cursor))
    last = cursor.slot if cursor else tip or 0
    if (away or not checkpoint.chain_slot) and last > first_unlisted:
        # Whether the program's history begins here, or only this node's, is for the backfill.
        return replace(walk, remainder=Span(first_unlisted, last, False, cursor))
    return walk


class Follower:
    def __init__(
        self, feed: Feed, address: str, streams: list[LogStream], from_slot: int | None
    ) -> None:
        self._feed = feed
        self._rpc = feed.rpc
        self._address, self._programs = address, feed.runtime.casino.programs
        self._list = self._programs.list_name(address)
        self._streams = streams
        self._from_slot = from_slot
        self._tip = Tip(feed.rpc, self._address)
        self._hashes = HashRecorder(feed.runtime, feed.rpc)
        self._by_block_times = SlotLength()
        self._seen: set[str] = set()
        self._page_limit = PAGE_LIMIT
        self._failures = 0
        self._node_is_behind = False
        self._last_tip: int | None = None
        self._index_trail = 0
        """How many slots the node's list has lately been behind its finalized slot."""
        self._moved_at: float | None = None
        self._listed_at = -math.inf
        self._idle_seconds = IDLE_POLL_SECONDS if feed.rpc.rate_is_given else _THRIFTY_POLL_SECONDS
        self._stakes = feed.stakes if feed.stakes.windows.expected else None
        self._awaits_closes = bool(self._stakes) and not feed.rpc.rate_is_given
        if self._awaits_closes:
            self._idle_seconds = _STAKES_POLL_SECONDS

    async def run(self) -> None:
        health = self._feed.runtime.health
        checkpoint: Checkpoint | None = None
        while True:
            began = time.monotonic()
            try:
                checkpoint = await self._poll(checkpoint or await self._resume())
            except RpcError as error:
                await self._after_failure(error)
                continue
            self._failures, self._node_is_behind = 0, False
            health.recover("rpc")
            health.beat(STAGE)
            await self._rest(checkpoint, began)

    async def _after_failure(self, error: RpcError) -> None:
        runtime = self._feed.runtime
        if refusals := self._rpc.refusals:
            runtime.health.fail("rpc", "; ".join(refusals))
        self._failures += 1
        if self._failures & (self._failures - 1) == 0:
            log.warning("cannot list transactions; retrying", reason=str(error))
        # Behind a load balancer, the slot and the list can come from different nodes.
        self._node_is_behind = error.code == NODE_BEHIND and self._failures > 1
        if self._moved_at is not None:
            seen_at = self._chain_seen_at(self._moved_at)
            await runtime.write(
                STAGE, lambda session: session.coverage.of(self._list).backdate(seen_at)
            )
        if self._failures >= _FAILURES_OF_AN_OUTAGE:
            # Not at once: another subscriber may still see the chain.
            await runtime.write(
                STAGE, lambda s: s.coverage.of(self._list).allow_silence(_SILENCE_GRACE_SECONDS)
            )
        longest = max(IDLE_POLL_SECONDS, self._shortest_poll())
        await asyncio.sleep(backoff(self._failures, first=0.1, longest=longest))

    async def _resume(self) -> Checkpoint:
        runtime, from_slot = self._feed.runtime, self._from_slot
        if from_slot is None and not await runtime.read(STAGE, lambda s: s.coverage.checkpoint()):
            async with self._rpc.batch():
                tip = await self._tip.read()
                pages = [await list_page(self._rpc, e, 0, limit=1) for e in self._programs.followed]
            newest = [page.entries[0].slot for page in pages if page.entries]
            from_slot = min(max(newest), tip) + 1 if newest else tip
        # All begin together, or one list's progress would pass for the whole audit's.
        names = [*map(self._programs.list_name, self._programs.followed)]
        begun = await runtime.write(STAGE, lambda s: {e: _begin(s, e, from_slot) for e in names})
        checkpoint = begun[self._list]
        log.info("following", address=self._address, after_slot=checkpoint.listed_slot)
        return checkpoint

    async def _poll(self, checkpoint: Checkpoint) -> Checkpoint:
        feed, stakes = self._feed, self._stakes
        async with self._rpc.batch() as batch:
            tip = await self._tip.read()
            await self._set_stream_starts(tip)
            walk = await walk_to_checkpoint(
                self._rpc,
                self._address,
                checkpoint,
                None if self._node_is_behind else tip,
                self._page_limit,
                patient=self._failures < _ANCHOR_PATIENCE,
            )
            new = [each for each in walk.entries.values() if each.signature not in self._seen]
            landed = [each for each in reversed(new) if each.err is None]
            urgent = await stakes.possible_closes(landed) if stakes else landed
            newest_landed = min(tip, max((each.slot for each in urgent), default=0))
            hashes = await self._hashes.read(tip, newest_landed)
            batch.check = bool(new or hashes or not walk.reached)
        checkpoint = await self._undo_overshoot(checkpoint, walk, new, tip)
        await self._hashes.store(hashes)
        if new:
            self._listed_at = time.monotonic()
            feed.suspects.note_listed(each.signature for each in new)
        readings, wanted, unheard, mentioning = self._match(new)
        await feed.publish(readings)
        advanced = self._advance(checkpoint, walk, new, tip)
        behind = feed.live_from_slot is None or bool(walk.remainder) or len(unheard) > PAGE_LIMIT
        if walk.remainder or (landed and (behind or self._failures >= _FAILURES_OF_AN_OUTAGE)):
            advanced = replace(advanced, backfill_slot=advanced.listed_slot)
        streaming = any(stream.connected for stream in self._streams)
        due_at = steady_time() + _NOTIFICATION_GRACE_SECONDS * streaming
        room = fetcher.room_for(self._rpc, len(mentioning))

        def save(session: Session) -> None:
            session.wanted.add(wanted)
            if stakes:
                stakes.queue(session.backlog, unheard, urgent, tip)
            else:
                session.backlog.add_pending(unheard, due_at)
            fetcher.admit(session, mentioning, room)
            if walk.remainder:
                session.backlog.add_span(replace(walk.remainder, of_list=self._list))
            session.coverage.of(self._list).merge_checkpoint(advanced)

        await feed.runtime.write(STAGE, save)
        if behind:
            feed.live_from_slot = advanced.chain_slot + 1
        self._seen = {
            each.signature for each in walk.entries.values() if each.slot >= advanced.resume_slot
        }
        self._page_limit = min(PAGE_LIMIT, 2 * len(walk.entries) + (250 if stakes else 50))
        if unheard or mentioning or walk.remainder or stakes:
            feed.backlog_changed()
        await feed.mark_progress()
        for stream in self._streams:
            await stream.drop_if_silent(stakes.windows.closed_slot if stakes else newest_landed)
        return advanced

    async def _set_stream_starts(self, tip: int) -> None:
        """What was confirmed before a socket opened is listed after, and is no sign of silence."""
        if new := [each for each in self._streams if each.connected and each.heard_slot is None]:
            confirmed = await self._rpc.call("getSlot", [{"commitment": "confirmed"}], Slot)
            for stream in new:
                stream.heard_slot = max(stream.heard_slot or 0, min(confirmed, tip + AWAY_SLOTS))

    async def _undo_overshoot(
        self, checkpoint: Checkpoint, walk: Walk, new: list[Listed], tip: int
    ) -> Checkpoint:
        """If several replies in a row were too high, the chain itself shows it in the end."""
        lead = checkpoint.listed_slot - max(tip, checkpoint.resume_slot)
        refuted = any(checkpoint.resume_slot < each.slot <= tip for each in new)
        if lead <= (AWAY_SLOTS if refuted else _IMPOSSIBLE_LEAD_SLOTS) or not walk.reached:
            return checkpoint
        log.warning("our position was ahead of the chain; going back", slots=lead)
        slot = checkpoint.resume_slot - (not checkpoint.anchored)
        back = replace(checkpoint, listed_slot=slot, chain_slot=max(0, slot), backfill_slot=0)
        await self._feed.runtime.write(
            STAGE, lambda session: session.coverage.of(self._list).rewind(back)
        )
        self._feed.live_from_slot = self._last_tip = None
        return back

    def _match(
        self, new: list[Listed]
    ) -> tuple[list[Reading], list[Wanted], list[Listed], list[Listed]]:
        """Return what was heard, and what to fetch: balances, the unheard, mentions."""
        feed, casino = self._feed, self._feed.runtime.casino
        readings: list[Reading] = []
        wanted: list[Wanted] = []
        unheard: list[Listed] = []
        mentioning: list[Listed] = []
        for listed in reversed(new):
            hint = feed.heard.take(listed)
            if reading := settle(casino, listed, hint, wanted):
                readings.append(reading)
            else:
                (mentioning if hint and hint.only_mentions else unheard).append(listed)
        failed = sum(each.err is not None for each in new)
        feed.count("failed", failed)
        feed.count("stream", len(readings) - failed)
        return readings, wanted, unheard, mentioning

    def _advance(
        self, checkpoint: Checkpoint, walk: Walk, new: Collection[Listed], tip: int
    ) -> Checkpoint:
        # An entry beyond the tip is audited, but only a later reply can make it our position.
        believed = [each for each in walk.entries.values() if each.slot <= tip]
        newest = max((each.slot for each in believed), default=None)
        whole_up_to = 0 if self._node_is_behind else self._indexed_slot(new, tip)
        advanced = replace(
            checkpoint,
            listed_slot=max(checkpoint.listed_slot, whole_up_to, (newest or 0) - 1),
            slot_seconds=self._slot_seconds(believed) or checkpoint.slot_seconds,
        )
        if newest is not None:
            advanced = replace(advanced, resume_slot=newest, anchored=True)
        elif walk.remainder:
            resume_slot = min(walk.remainder.last_slot, tip) + 1
            advanced = replace(advanced, resume_slot=resume_slot, anchored=False)
        elif walk.anchor_lost:
            advanced = replace(advanced, anchored=False)
        if tip > checkpoint.chain_slot:
            self._moved_at, advanced = time.monotonic(), replace(advanced, chain_slot=tip)
        elif self._moved_at is None:
            self._moved_at = time.monotonic() - abs(time.time() - checkpoint.chain_seen_at)
        if time.monotonic() - self._moved_at > _STUCK_NODE_SECONDS:
            self._rpc.rotate()
        return replace(
            advanced,
            chain_seen_at=self._chain_seen_at(self._moved_at),
            silence_allowed=2 * max(self._idle_seconds, self._shortest_poll())
            + _SILENCE_GRACE_SECONDS,
        )

    def _indexed_slot(self, new: Collection[Listed], tip: int) -> int:
        """Another thread writes the node's list, so it can trail the finalized slot."""
        last_tip, self._last_tip = self._last_tip, tip
        if last_tip is not None:
            trail = max((last_tip + 1 - each.slot for each in new), default=0)
            self._index_trail = min(AWAY_SLOTS, max(0, trail, self._index_trail - 1))
        return tip if tip == last_tip else tip - self._index_trail

    def _slot_seconds(self, newest_first: list[Listed]) -> float | None:
        for each in (*newest_first[-1:], *newest_first[:1]):
            if each.block_time is not None:
                self._by_block_times.observe(each.slot, each.block_time)
        return self._by_block_times.seconds or self._tip.by_our_clock.seconds

    @staticmethod
    def _chain_seen_at(moved_at: float) -> float:
        """By the system's clock as it is now, even if that has stepped since."""
        return time.time() - (time.monotonic() - moved_at)

    def _shortest_poll(self) -> float:
        rpc, lists = self._rpc, len(self._programs.followed)
        return min(
            _SLOWEST_POLL_SECONDS,
            max(
                _FASTEST_POLL_SECONDS if rpc.rate_is_given else _PUBLIC_POLL_SECONDS,
                min(IDLE_POLL_SECONDS, lists * len(_POLL) / (_SHARE_OF_RATE * rpc.rate)),
                lists / (_SHARE_OF_RATE * rpc.rate_for("getSignaturesForAddress")),
                rpc.budget.interval(_SHARE_OF_BUDGET / lists, *_POLL),
            ),
        )

    async def _rest(self, checkpoint: Checkpoint, began: float) -> None:
        suspects, shortest = self._feed.suspects, self._shortest_poll()
        suspects.wanted = shortest > _FASTEST_POLL_SECONDS and not self._rpc.budget.exceeded()
        while (left := began + shortest - time.monotonic()) > 0:
            if (heard_at := suspects.newest_heard_at()) is not None:
                # At once, and then ever less often while it waits to be finalized.
                pause = max(_FASTEST_POLL_SECONDS, (began - heard_at) / 2) * (began > heard_at)
                if (left := min(left, began + pause - time.monotonic())) <= 0:
                    return
            await suspects.found.wait(left)
        behind = checkpoint.listed_slot < checkpoint.chain_slot
        expected = self._feed.heard.expects_listing(checkpoint.listed_slot)
        if (behind or expected) and not self._awaits_closes:
            return
        streaming = any(each.connected and not each.in_doubt for each in self._streams)
        idle = not self._rpc.rate_is_given and began - self._listed_at > _IDLE_AFTER_SECONDS
        patient = streaming or idle or self._awaits_closes
        longest = self._idle_seconds if patient else _UNSTREAMED_POLL_SECONDS
        await self._feed.notified.wait(began + longest - time.monotonic())


def _begin(session: Session, name: str, from_slot: int | None) -> Checkpoint:
    """Resume from the checkpoint. An earlier `from_slot` than before extends the audit back."""
    session.lock("checkpoint")
    checkpoint = session.coverage.of(name).checkpoint()
    if checkpoint is None:
        first = from_slot or 0
        checkpoint = Checkpoint(first, first - 1, first, False, 0, time.time())
    elif from_slot is not None and from_slot < checkpoint.first_slot:
        session.backlog.add_span(Span(from_slot, checkpoint.first_slot - 1, of_list=name))
        session.coverage.retreat(max(from_slot - 1, 0))
        checkpoint = replace(checkpoint, first_slot=from_slot, backfill_slot=checkpoint.listed_slot)
    session.coverage.of(name).save_checkpoint(checkpoint)
    return checkpoint
