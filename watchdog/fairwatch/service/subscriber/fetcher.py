"""Fetch what the stream did not settle. What cannot be had is retried, and shown as a gap.

That is what was listed and not heard, what has a cut log that shows no call of the program, and
what was heard and never listed.
"""

import asyncio
import time
from contextlib import suppress
from functools import partial

import structlog
from msgspec import Struct

from fairwatch.chain.events import Reading
from fairwatch.clock import Pace
from fairwatch.engine.betting_windows import QUIET_SLOTS, within
from fairwatch.model.coverage import blind_spot_id, mentions_gap, transaction_gap
from fairwatch.rpc import Rpc
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.listing import Listed
from fairwatch.rpc.transactions import Fetched, fetch_reading
from fairwatch.service.subscriber.balances import settle
from fairwatch.service.subscriber.feed import STAGE, Feed
from fairwatch.store.database import Session
from fairwatch.store.queues import Pending
from fairwatch.store.wanted import Wanted

log = structlog.get_logger()

_MAX_CONNECTIONS = 16
_MAX_IN_FLIGHT = 500
_LONGEST_RETRY_SECONDS = 600
_LOOK_SECONDS = 0.35
_PROGRESS_SECONDS = 5

MAX_DEFERRED = 200_000
# The casino's own transactions queue behind no more than this many seconds of them.
_QUEUE_SECONDS = 1
_MOST_AT_ONCE = 16
_MENTIONS_SECONDS = 1

_UNLISTED_SECONDS = 5
# Anyone can cause phantoms by simulating, so they get only this share of the request rate.
_SHARE_OF_RATE = 0.1


class Fetcher:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._connections = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._in_flight: dict[str, tuple[Pending, asyncio.Task[Reading | RpcError]]] = {}
        self._betting_windows = feed.stakes.windows
        self._passed_over: set[range] = set()
        self._asked_in_bulk: set[Listed] = set()
        self._pace = Pace()
        self._settled = 0
        """Transactions that have left the queue, fetched or not."""
        self._report_at = time.monotonic() + _PROGRESS_SECONDS

    @property
    def _window(self) -> int:
        """Half a second's requests, which is as long as a listing may queue behind them."""
        return int(min(max(2, self._feed.rpc.rate_for("getTransaction") / 2), _MAX_IN_FLIGHT))

    async def run(self) -> None:
        try:
            while True:
                await self._step()
        finally:
            for _, task in self._in_flight.values():
                task.cancel()

    async def _step(self) -> None:
        done: list[tuple[Pending, Reading | RpcError]] = []
        due = [
            (each, self._feed.heard.take(each.listed))
            for each in await self._feed.runtime.read(STAGE, self._due)
            if each.listed.signature not in self._in_flight
        ]
        if due and await self._may_be_spared(due[0][0].listed):
            await self._deliver([], [])
            return
        wanted: list[Wanted] = []
        unheard: list[Pending] = []
        for pending, hint in due:
            if reading := settle(self._feed.runtime.casino, pending.listed, hint, wanted):
                done.append((pending, reading))
            else:
                unheard.append(pending)
        self._feed.count("stream", len(done))
        had = await self._in_bulk([each.listed for each in unheard if not each.retry.failures])
        for pending in unheard:
            if (signature := pending.listed.signature) in had:
                done.append((pending, had[signature].reading))
            elif len(self._in_flight) < self._window:
                self._in_flight[signature] = pending, asyncio.create_task(self._fetch(pending))
        if self._in_flight and not done:
            await asyncio.wait(
                [task for _, task in self._in_flight.values()], timeout=_LOOK_SECONDS
            )
        elif not done:
            self._pace, self._report_at = Pace(), time.monotonic() + _PROGRESS_SECONDS
            await self._feed.to_fetch.wait(_LOOK_SECONDS)
        for signature, (pending, task) in [*self._in_flight.items()]:
            if task.done():
                del self._in_flight[signature]
                done.append((pending, task.result()))
        if done:
            await self._deliver(done, wanted)
            await self._report_progress()

    async def _may_be_spared(self, stake: Listed) -> bool:
        """By the close before it, which a backfill may be about to list."""
        feed = self._feed
        if not within(stake.slot, self._betting_windows.claimed()):
            return False
        if await feed.runtime.read(STAGE, lambda each: each.backlog.due_span()):
            await feed.to_fetch.wait(_LOOK_SECONDS)
            return True
        return await feed.stakes.confirm_window_of(stake)

    async def _in_bulk(self, due: list[Listed]) -> dict[str, Fetched]:
        """Each is asked for once. Live ones far above the rest would stretch the range."""
        self._asked_in_bulk.intersection_update(due)
        oldest = sorted(due, key=lambda each: each.slot)[:_MAX_IN_FLIGHT]
        new = [each for each in oldest if each not in self._asked_in_bulk]
        if had := await self._feed.bulk.read(new, self._feed.runtime.casino.programs.followed):
            self._asked_in_bulk.update(new)
        self._feed.count("fetch", len(had))
        return had

    def _due(self, session: Session) -> list[Pending]:
        """Live and old work in turns, so that neither starves the other."""
        # A close shows which transactions before it need no fetch, so then the newest go first.
        if self._betting_windows.expected and (
            newest := session.backlog.newest_pending(
                _MAX_CONNECTIONS, self._betting_windows.claimed()
            )
        ):
            return [e for e in newest if newest[0].listed.slot - e.listed.slot < QUIET_SLOTS]
        oldest = session.backlog.due_pending(_MAX_IN_FLIGHT)
        if not oldest or self._feed.live_from_slot is None:
            return oldest
        live = session.backlog.due_pending(max(1, self._window // 2), self._feed.live_from_slot)
        return [*{each.listed.signature: each for each in (*live, *oldest)}.values()]

    async def _fetch(self, pending: Pending) -> Reading | RpcError:
        async with self._connections:
            return await _fetch(self._feed, pending.listed)

    async def _deliver(
        self, done: list[tuple[Pending, Reading | RpcError]], wanted: list[Wanted]
    ) -> None:
        had = [pending.listed for pending, outcome in done if isinstance(outcome, Reading)]
        failed = [
            (
                each.listed,
                self._feed.after_failure(each.retry, error, _LONGEST_RETRY_SECONDS),
                error,
            )
            for each, error in done
            if isinstance(error, RpcError)
        ]
        readings = [outcome for _, outcome in done if isinstance(outcome, Reading)]
        await self._feed.publish(readings)

        whole = [
            blind_spot_id(each.listed.signature)
            for each, read in done
            if isinstance(read, Reading) and not (read.blind_spot or read.incomplete)
        ]
        self._betting_windows.note(
            e for _, each in done if isinstance(each, Reading) for e in each.events
        )
        confirmed = {*self._betting_windows.confirmed()}
        windows, self._passed_over = confirmed - self._passed_over, confirmed

        def save(session: Session) -> int:
            session.lock("pending")
            passed_over = sum(map(session.backlog.pass_over, windows))
            if closed_slot := self._betting_windows.closed_slot:
                session.backlog.release(closed_slot)
            session.wanted.add(wanted)
            session.backlog.remove_pending(each.signature for each in had)
            session.findings.withdraw(transaction_gap(each.signature, each.slot).id for each in had)
            session.findings.withdraw(whole)
            session.findings.report(
                transaction_gap(listed.signature, listed.slot, str(error))
                for listed, retry, error in failed
                if session.backlog.update_pending(listed.signature, retry) and retry.gap_since
            )
            return passed_over

        self._settled += len(had) + await self._feed.runtime.write(STAGE, save)
        await self._feed.mark_progress()

    async def _report_progress(self) -> None:
        self._pace.observe(self._settled)
        if time.monotonic() < self._report_at:
            return
        self._report_at = time.monotonic() + _PROGRESS_SECONDS
        unlisted, left = await self._feed.runtime.read(STAGE, lambda each: each.backlog.size())
        if (per_second := self._pace.per_second) and (unlisted or left > self._window):
            log.info(
                "backfill",
                transactions_left=left,
                still_listing=bool(unlisted),
                per_second=round(per_second, 1),
                minutes_left=round(left / per_second / 60, 1),
            )


async def _fetch(feed: Feed, listed: Listed) -> Reading | RpcError:
    try:
        reading = await fetch_reading(feed.rpc, feed.runtime.casino.reader, listed)
    except RpcError as error:
        return error
    feed.count("fetch", 1)
    return reading


class _Dropped(Struct):
    count: int
    first_slot: int
    last_slot: int


def room_for(rpc: Rpc, wanted: int) -> int:
    """How long the queue of fetches may be for mentions to join it."""
    if rpc.budget.grant("mentions", wanted) < wanted:
        return 0
    return max(1, int(rpc.rate_for("getTransaction") * _QUEUE_SECONDS))


def admit(session: Session, mentioning: list[Listed], room: int) -> None:
    if not mentioning:
        return
    room = max(0, room - session.backlog.size()[1])
    session.backlog.add_pending(mentioning[:room])
    if later := mentioning[room:]:
        session.lock("deferred")
        if session.backlog.deferred_extent()[0] + len(later) <= MAX_DEFERRED:
            session.backlog.defer(later)
            _show_gap(session)
        else:
            _drop(session, later)


async def fetch_deferred(feed: Feed) -> None:
    rpc, runtime = feed.rpc, feed.runtime
    while True:
        most = int(min(max(1, rpc.rate_for("getTransaction") / 2), _MOST_AT_ONCE))
        due = await runtime.read(STAGE, partial(_due, most))
        due = due[: rpc.budget.grant("mentions", len(due))]
        outcomes = await asyncio.gather(*(_fetch(feed, each) for each in due))
        had = {
            each.signature: read
            for each, read in zip(due, outcomes, strict=True)
            if isinstance(read, Reading)
        }
        await feed.publish([*had.values()])
        if due:
            await runtime.write(STAGE, partial(_finish, due, [*had]))
        if not had:
            await asyncio.sleep(_MENTIONS_SECONDS)


def _due(most: int, session: Session) -> list[Listed]:
    return [] if session.backlog.due_pending(1) else session.backlog.deferred(most)


def _finish(tried: list[Listed], had: list[str], session: Session) -> None:
    """One that failed joins the ordinary queue, which retries it and shows it as its own gap."""
    session.lock("deferred")
    session.backlog.add_pending(each for each in tried if each.signature not in had)
    session.backlog.remove_deferred(each.signature for each in tried)
    _show_gap(session)


def _show_gap(session: Session) -> None:
    count, first_slot, last_slot = session.backlog.deferred_extent()
    gap = mentions_gap(count, first_slot, last_slot, waiting=True)
    if count:
        session.findings.report([gap])
    else:
        session.findings.withdraw([gap.id])


def _drop(session: Session, entries: list[Listed]) -> None:
    old = session.state.get("dropped_mentions", _Dropped) or _Dropped(0, entries[0].slot, 0)
    new = _Dropped(old.count + len(entries), old.first_slot, entries[-1].slot)
    session.state.put("dropped_mentions", new)
    session.findings.report([mentions_gap(new.count, new.first_slot, new.last_slot, waiting=False)])


async def look_up_unlisted(feed: Feed) -> None:
    rpc = feed.rpc
    suspects = set[str]()
    while True:
        await asyncio.sleep(_UNLISTED_SECONDS)
        most = max(1, int(rpc.rate_for("getTransaction") * _UNLISTED_SECONDS * _SHARE_OF_RATE))
        audited = await feed.runtime.read(STAGE, lambda session: session.coverage.verified_slot())
        # Only at the second look, since a list that merely trails will have shown it by then.
        due = [each for each in feed.heard.unlisted(audited, most) if each.signature in suspects]
        for listed in due[: rpc.budget.grant("unlisted_notifications", len(due))]:
            feed.heard.take(listed)
            with suppress(RpcError):
                # No list of our cluster has named this one.
                async with rpc.batch():
                    reading = await fetch_reading(rpc, feed.runtime.casino.reader, listed)
                await feed.publish([reading])
        suspects = {each.signature for each in feed.heard.unlisted(audited, most)}
