"""Make the reports that visitors ask for: one at a time, slowly, and once for all of them.

A month can take minutes of CPU, in a process that may also be auditing. So reports have a thread
of their own, which rests for most of the time, and a short queue.
"""

import asyncio
import json
import threading
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import structlog

from fairwatch.engine.casino import Casino
from fairwatch.engine.tokens import Tokens
from fairwatch.reports.compiler import Compiler
from fairwatch.reports.statement import Period
from fairwatch.store.database import Database
from fairwatch.store.periods import PeriodScan
from fairwatch.store.sql import StoreError
from fairwatch.text.language import LANGUAGES
from fairwatch.web.pages.assets import Body
from fairwatch.web.reports import harm_csv, report_html

log = structlog.get_logger()

MOST_WAITING = 4
MOST_LISTED = 2000
"""The findings of each severity, and the rows of harm, in a report that a visitor is given."""
MOST_KEPT_BYTES = 48 * 2**20
REST_PER_WORK = 4
# A report that is out of date is served until it is this many times as old as it took to make.
_LIFE_PER_WORK = 10


class QueueFullError(StoreError):
    """Too many other reports are waiting to be made."""


@dataclass
class Job:
    stamp: object
    """What the store looked like when it was asked for."""
    done: int = 0
    finished: asyncio.Event = field(default_factory=asyncio.Event)
    bodies: dict[str, Body] = field(default_factory=dict)
    """By `json`, `csv` or a language's code. Empty until it is made, and if that failed."""
    good_until: float = 0

    @property
    def size(self) -> int:
        return sum(len(each.content) for each in self.bodies.values())


class ReportMaker:
    def __init__(
        self, casino: Casino, database: Database, name: str | None, tokens: Tokens
    ) -> None:
        self._casino, self._database, self._name = casino, database, name
        self._tokens = tokens
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="reports")
        self._closed = threading.Event()
        self._made: OrderedDict[str, Job] = OrderedDict()
        self._waiting: dict[str, Job] = {}
        self._worked = 0.0

    def ask(self, label: str, stamp: object) -> Job:
        """`label` is a day or a month. A `stamp` that differs says that the store has changed."""
        if made := self._made.get(label):
            self._made.move_to_end(label)
            if made.stamp == stamp or time.monotonic() < made.good_until:
                return made
        if label not in self._waiting:
            if len(self._waiting) >= MOST_WAITING:
                raise QueueFullError
            job = self._waiting[label] = Job(stamp)
            making = asyncio.get_running_loop().run_in_executor(
                self._thread, self._make, label, job
            )
            making.add_done_callback(lambda _: self._file(label))
        return self._waiting[label]

    def latest(self, label: str) -> Job | None:
        return self._made.get(label)

    def close(self) -> None:
        self._closed.set()
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _file(self, label: str) -> None:
        job = self._waiting.pop(label)
        job.finished.set()
        if job.bodies:
            self._made[label] = job
            self._made.move_to_end(label)
        while len(self._made) > 1 and sum(e.size for e in self._made.values()) > MOST_KEPT_BYTES:
            self._made.popitem(last=False)

    def _make(self, label: str, job: Job) -> None:
        began, self._worked = time.monotonic(), time.thread_time()
        try:
            job.bodies = self._bodies(label, job)
        except StoreError as error:
            log.warning("a report could not be made", period=label, reason=str(error))
        except Exception:
            log.exception("a report could not be made", period=label)
        self._rest()
        job.good_until = time.monotonic() + _LIFE_PER_WORK * (time.monotonic() - began)

    def _bodies(self, label: str, job: Job) -> dict[str, Body]:
        period = Period.between(label, label)
        compiler = Compiler(self._casino, period, name=self._name, most_listed=MOST_LISTED)
        scan = PeriodScan(self._database, compiler)
        for job.done in scan:
            if not self._rest():
                return {}
        statement = compiler.finish(scan.source())
        bodies = {
            "json": Body(json.dumps(statement.to_json()).encode(), "application/json"),
            "csv": Body(harm_csv(statement).encode(), "text/csv"),
        }
        for code, language in LANGUAGES.items():
            html = report_html(statement, language.knowing(self._tokens), label)
            bodies[code] = Body(html.encode(), "text/html")
        return bodies

    def _rest(self) -> bool:
        """Return whether to go on."""
        closed = self._closed.wait(REST_PER_WORK * (time.thread_time() - self._worked))
        self._worked = time.thread_time()
        return not closed
