"""Fetch what is listed and was not heard. One that cannot be had is retried, and shown as a gap."""

import asyncio
import time

import structlog

from fairwatch.audit.engine.coverage import transaction_gap
from fairwatch.audit.lulls import Lulls
from fairwatch.chain.events import Reading
from fairwatch.chain.fetch import fetch_reading
from fairwatch.chain.rpc import RpcError
from fairwatch.chain.stream import Hint
from fairwatch.clock import Pace
from fairwatch.pipeline.subscriber.feed import STAGE, Feed
from fairwatch.store.backlog import Pending
from fairwatch.store.session import Session

log = structlog.get_logger()

_MAX_CONNECTIONS = 16
_MAX_IN_FLIGHT = 500
_LONGEST_RETRY_SECONDS = 600
_LOOK_SECONDS = 0.35
_PROGRESS_SECONDS = 5
# A round waits no longer than this for its turn to have its payment checked.
_PAYMENT_PATIENCE_SECONDS = 30

_Outcome = Reading | RpcError


class Fetcher:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._connections = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._in_flight: dict[str, tuple[Pending, asyncio.Task[_Outcome]]] = {}
        self._heard_only: set[str] = set()
        """Published from the stream. The fetch that is retried would add only its payment."""
        self._warn_at = 0.0
        self._lulls = Lulls(feed.runtime.casino)
        self._passed_over: set[range] = set()
        self._pace = Pace()
        self._fetched = 0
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
        done: list[tuple[Pending, _Outcome]] = []
        due = [
            (each, self._feed.heard.take(each.listed))
            for each in await self._feed.runtime.read(STAGE, self._due)
            if each.listed.signature not in self._in_flight
        ]
        for pending, hint in sorted(due, key=_urgency):
            listed = pending.listed
            if hint and hint.payloads is not None and not self._awaits_payment(pending, hint):
                done.append((pending, Reading(hint.events(listed))))
                self._feed.count("stream", 1)
            elif len(self._in_flight) < self._window:
                self._in_flight[listed.signature] = (
                    pending,
                    asyncio.create_task(self._fetch(pending)),
                )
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
            await self._deliver(done)
            await self._report_progress()

    def _awaits_payment(self, pending: Pending, hint: Hint) -> bool:
        """Whether to fetch what was heard, for the sake of the money that it declares."""
        if not hint.declared:
            return False
        if len(self._in_flight) < self._window:
            wanted = len(self._in_flight) + 1
            return self._feed.rpc.budget.grant("payments", wanted) == wanted
        now = time.monotonic()
        if pending.retry.failures or now - hint.heard_at < _PAYMENT_PATIENCE_SECONDS:
            return True
        if now > self._warn_at:
            self._warn_at = now + _LONGEST_RETRY_SECONDS
            log.warning("some payments are not checked, for want of requests", remedy="rpc_rate")
        return False

    def _due(self, session: Session) -> list[Pending]:
        """Live and old work in turns, so that neither starves the other."""
        # A close shows which transactions before it need no fetch, so then the newest go first.
        if self._lulls.expected and (
            newest := session.backlog.newest_pending(_MAX_CONNECTIONS, self._lulls.claimed())
        ):
            return newest
        oldest = session.backlog.due_pending(_MAX_IN_FLIGHT)
        if not oldest or self._feed.live_from_slot is None:
            return oldest
        live = session.backlog.due_pending(max(1, self._window // 2), self._feed.live_from_slot)
        return [*{each.listed.signature: each for each in (*live, *oldest)}.values()]

    async def _fetch(self, pending: Pending) -> _Outcome:
        reader = self._feed.runtime.casino.reader
        try:
            async with self._connections:
                reading = await fetch_reading(self._feed.rpc, reader, pending.listed)
        except RpcError as error:
            return error
        self._feed.count("fetch", 1)
        return reading

    async def _deliver(self, done: list[tuple[Pending, _Outcome]]) -> None:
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
        for listed, retry, _ in failed:
            hint = self._feed.heard.take(listed) if retry.gap_since else None
            if hint and hint.payloads and listed.signature not in self._heard_only:
                self._heard_only.add(listed.signature)
                readings.append(Reading(hint.events(listed)))
        self._heard_only.difference_update(each.signature for each in had)
        await self._feed.publish(readings)

        self._lulls.note(e for _, each in done if isinstance(each, Reading) for e in each.events)
        confirmed = {*self._lulls.confirmed()}
        lulls, self._passed_over = confirmed - self._passed_over, confirmed

        def save(session: Session) -> None:
            session.lock("pending")
            for lull in lulls:
                session.backlog.pass_over(lull)
            session.backlog.remove_pending(each.signature for each in had)
            session.findings.withdraw(transaction_gap(each.signature, each.slot).id for each in had)
            session.findings.report(
                transaction_gap(listed.signature, listed.slot, str(error))
                for listed, retry, error in failed
                if session.backlog.update_pending(listed.signature, retry)
                and retry.gap_since
                and listed.signature not in self._heard_only
            )

        await self._feed.runtime.write(STAGE, save)
        self._fetched += len(had)
        await self._feed.mark_progress()

    async def _report_progress(self) -> None:
        self._pace.observe(self._fetched)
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


def _urgency(due: tuple[Pending, Hint | None]) -> tuple[bool, int]:
    """What was not heard comes first. Then the largest payments, so that dust cannot hide one."""
    hint = due[1]
    return (True, -hint.declared) if hint and hint.payloads else (False, 0)
