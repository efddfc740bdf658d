"""What every role in a process shares."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import TypeVar

import structlog
from prometheus_client import CollectorRegistry

from fairwatch.audit.casino import Casino
from fairwatch.chain.pacing import backoff
from fairwatch.chain.rpc import RpcError
from fairwatch.health import Health
from fairwatch.store.database import Database
from fairwatch.store.errors import StoreUnavailableError
from fairwatch.store.findings import Findings
from fairwatch.store.session import Session

T = TypeVar("T")
log = structlog.get_logger()

_MAX_LOGGED_FINDINGS = 20
_REPEAT_WARNING_SECONDS = 60
_LOG_LEVELS = {"critical": "error", "warning": "warning", "info": "info"}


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
        facts = {name: value for name, value in finding.to_json().items() if value is not None}
        del facts["facts"]  # The message says the same.
        getattr(log, _LOG_LEVELS[finding.severity])("finding", **facts)
    for finding in findings.ended[:_MAX_LOGGED_FINDINGS]:
        log.info("finding ended", id=finding.id, check=finding.check, round=finding.round)
    if max(len(findings.raised), len(findings.ended)) > _MAX_LOGGED_FINDINGS:
        log.warning(
            "more findings than are logged", raised=len(findings.raised), ended=len(findings.ended)
        )
