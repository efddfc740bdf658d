"""What every role in a process shares, and whether its stages are getting anywhere."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import TypeVar

import structlog
from prometheus_client import CollectorRegistry

from fairwatch.engine.casino import Casino
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.pacing import Budget, Spending, backoff
from fairwatch.store.database import Database, Session
from fairwatch.store.findings import Findings
from fairwatch.store.sql import StoreUnavailableError
from fairwatch.text.plain import finding_json

STALLED_AFTER_SECONDS = 60

T = TypeVar("T")
log = structlog.get_logger()

_MAX_LOGGED_FINDINGS = 20
_REPEAT_WARNING_SECONDS = 60
_LOG_LEVELS = {"critical": "error", "warning": "warning", "info": "info"}
_BUDGET_LOOK_SECONDS, _BUDGET_SAVE_SECONDS = 0.5, 60


class Health:
    def __init__(self) -> None:
        # By the monotonic clock, so that a step of the system's clock hides no stall.
        self._beats: dict[str, float | None] = {}
        self._faults: dict[str, str] = {}

    @property
    def progress_at(self) -> dict[str, float]:
        """Unix times by stage, or 0 before its first success. An idle stage reports too."""
        offset = time.time() - time.monotonic()
        return {stage: 0 if at is None else at + offset for stage, at in [*self._beats.items()]}

    def expect(self, stage: str) -> None:
        self._beats.setdefault(stage, None)

    def beat(self, stage: str) -> None:
        self._beats[stage] = time.monotonic()

    def fail(self, part: str, reason: str) -> None:
        """The reason is public."""
        self._faults[part] = reason

    def recover(self, part: str) -> bool:
        return self._faults.pop(part, None) is not None

    def problems(self) -> dict[str, str]:
        stalled_before = time.monotonic() - STALLED_AFTER_SECONDS
        stalled = {
            stage: "starting" if at is None else "stalled"
            for stage, at in [*self._beats.items()]
            if at is None or at < stalled_before
        }
        return stalled | self._faults


class Doorbell:
    """Lets one task in a process hurry another, which would look again soon in any case."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._rung.wait()
        self._rung.clear()


@dataclass
class Runtime:
    casino: Casino
    database: Database
    health: Health = field(default_factory=Health)
    registry: CollectorRegistry = field(default_factory=CollectorRegistry)
    rounds_changed: Doorbell = field(default_factory=Doorbell)
    findings_changed: Doorbell = field(default_factory=Doorbell)
    findings_reread: Doorbell = field(default_factory=Doorbell)

    async def read(self, stage: str, work: Callable[[Session], T]) -> T:
        return (await self._until_done(stage, self.database.read, work))[0]

    async def write(self, stage: str, work: Callable[[Session], T]) -> T:
        """Run `work` in one transaction, again and again until that commits.

        So `work` must change nothing but the database.
        """
        result, findings = await self._until_done(stage, self.database.write, work)
        if findings.raised or findings.ended:
            _log_findings(findings)
            self.findings_changed.ring()
        return result

    async def _until_done(
        self,
        stage: str,
        transaction: Callable[[], AbstractContextManager[Session]],
        work: Callable[[Session], T],
    ) -> tuple[T, Findings]:
        def attempt() -> tuple[T, Findings]:
            with transaction() as session:
                return work(session), session.findings

        # Reads go on working on a full disk, and must not clear the fault of a write.
        part = f"{stage} database {transaction.__name__}"
        for failures in count(1):
            try:
                outcome = await asyncio.to_thread(attempt)
                break
            except StoreUnavailableError as error:
                log.error("stopped until the database works", stage=stage, reason=str(error))
                self.health.fail(part, "the database is locked, full or unreachable")
                await asyncio.sleep(backoff(failures, longest=5))
        if self.health.recover(part):
            log.info("the database works again", stage=stage)
        return outcome


async def repeat(step: Callable[[], Awaitable[object]], seconds: float, failure: str) -> None:
    """Run `step` for ever, this far apart, and sooner after a node has failed it."""
    failures, warned_at = 0, -float(_REPEAT_WARNING_SECONDS)
    while True:
        try:
            await step()
            failures = 0
        except RpcError as error:
            failures += 1
            if time.monotonic() - warned_at >= _REPEAT_WARNING_SECONDS:
                warned_at = time.monotonic()
                log.warning(failure, reason=str(error))
        await asyncio.sleep(backoff(failures, 1, seconds) if failures else seconds)


def _log_findings(findings: Findings) -> None:
    for finding in findings.raised[:_MAX_LOGGED_FINDINGS]:
        facts = {name: value for name, value in finding_json(finding).items() if value is not None}
        del facts["facts"]  # The message says the same.
        getattr(log, _LOG_LEVELS[finding.severity])("finding", **facts)
    for finding in findings.ended[:_MAX_LOGGED_FINDINGS]:
        log.info("finding ended", id=finding.id, check=finding.check, round=finding.round)
    if max(len(findings.raised), len(findings.ended)) > _MAX_LOGGED_FINDINGS:
        log.warning(
            "more findings than are logged", raised=len(findings.raised), ended=len(findings.ended)
        )


async def resume_spending(runtime: Runtime, budget: Budget, name: str, stop: asyncio.Event) -> None:
    """Before the first request. A crash loop that is over the budget is slowed to fit it."""
    if budget.monthly:
        stored = await runtime.read("service", lambda session: session.state.get(name, Spending))
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), budget.resume(stored) if stored else 0)
        await _save_spending(runtime, budget, name)


async def keep_spending(runtime: Runtime, budget: Budget, name: str) -> None:
    """Keep the budget's count in the database, so that a restart does not begin it again."""
    saved_at = time.monotonic()
    while budget.monthly:
        await asyncio.sleep(_BUDGET_LOOK_SECONDS)
        budget.warn_if_exceeded()
        if budget.needs_saving or time.monotonic() - saved_at > _BUDGET_SAVE_SECONDS:
            saved_at = time.monotonic()
            await _save_spending(runtime, budget, name)


async def _save_spending(runtime: Runtime, budget: Budget, name: str) -> None:
    spending = budget.to_save()
    await runtime.write("service", lambda session: session.state.put(name, spending))
