"""Deliver to one destination, one message at a time, each when it is due."""

import asyncio
from collections.abc import Sequence
from functools import partial

import structlog
from msgspec import Struct, field
from msgspec.structs import replace

from fairwatch.alerts.messages import STALL, Composer, Message, Stall, decode, encode, shortened
from fairwatch.alerts.metrics import Attempts
from fairwatch.alerts.routing import STAGE, Destination, is_catching_up
from fairwatch.alerts.sending import TOO_LARGE, Attempt
from fairwatch.clock import steady_time
from fairwatch.service.runtime import Doorbell, Runtime
from fairwatch.store.alerts import AlertQueue, AlertStatus, Delivery, Destinations, Outbox, Waiting
from fairwatch.store.database import Session

EPISODE_ENDS_AFTER_SECONDS = 600
WINDOW_SECONDS = (2, 8, 30, 120, 480, 900)
# With more than this awaiting their second reading, a burst is on its way.
FEW_HELD = 10
# A burst that has been silent for this share of its window is over, and is summed up early.
_SILENT_SHARE = 1 / 8
_LEAST_SILENCE_SECONDS = 1

log = structlog.get_logger()

# Only another monitor's work goes unrung.
_LOOK_SECONDS = 1
# Longer than any attempt.
_LEASE_SECONDS = 60
_NEVER = float("inf")
# A receiver may refuse a good message for a moment, as while it is being deployed.
_TRIES_BEFORE_SHORTENING = 3
_MOST_SET_ASIDE = 100


class Limits(Struct, frozen=True):
    spacing_seconds: float
    prompt: int
    """How many live findings of an episode go at once."""
    listed: int
    """How many findings a message gives in full."""


LIMITS = {"webhook": Limits(0.5, 100, 1000), "notify": Limits(1, 5, 3)}


class Outlook(Struct, frozen=True):
    """Whether more findings are to be expected."""

    catching_up: bool = False
    held: int = 0


class Episode(Struct):
    sent_at: float = 0
    summaries: int = 0
    live: int = 0
    live_checks: set[str] = set()


class Pace(Struct):
    sent_at: float = 0
    episodes: dict[str, Episode] = {}

    def next_message(
        self, waiting: Sequence[Waiting], limits: Limits, outlook: Outlook
    ) -> tuple[float, AlertStatus] | None:
        """When it is due, and its status. It then takes along all that waits with that status."""
        if not waiting:
            return None
        due_at, status = min(
            (self._summary_due(key, group, limits, outlook) or 0, group[0].status)
            for key, group in _grouped(waiting).items()
        )
        return max(due_at, self.sent_at + limits.spacing_seconds), status

    def record(self, sent: Sequence[Waiting], limits: Limits, outlook: Outlook, now: float) -> None:
        self.sent_at = now
        for key, group in _grouped(sent).items():
            due_at = self._summary_due(key, group, limits, outlook)
            episode = self.episodes[key] = self._episode(key, group) or Episode()
            episode.sent_at = now
            episode.summaries += due_at is not None and due_at <= now
            episode.live += sum(entry.count for entry in group if entry.live)
            episode.live_checks |= {entry.check for entry in group if entry.live}

    def _episode(self, key: str, group: Sequence[Waiting]) -> Episode | None:
        episode, began = self.episodes.get(key), min(entry.oldest for entry in group)
        return episode if episode and began - episode.sent_at < EPISODE_ENDS_AFTER_SECONDS else None

    def _summary_due(
        self, key: str, group: Sequence[Waiting], limits: Limits, outlook: Outlook
    ) -> float | None:
        """None if these need not wait for a summary."""
        episode = self._episode(key, group)
        live = [entry for entry in group if entry.live]
        if episode is None or any(entry.check not in episode.live_checks for entry in live):
            return None
        held = outlook.held if key == "firing critical" else 0
        few = episode.live + sum(entry.count for entry in live) <= limits.prompt
        if live and few and held <= FEW_HELD:
            return None
        window = WINDOW_SECONDS[min(episode.summaries, len(WINDOW_SECONDS) - 1)]
        if held or outlook.catching_up:
            return episode.sent_at + window
        silence = max(_LEAST_SILENCE_SECONDS, window * _SILENT_SHARE)
        return min(episode.sent_at + window, max(entry.newest for entry in group) + silence)


def _grouped(waiting: Sequence[Waiting]) -> dict[str, list[Waiting]]:
    groups: dict[str, list[Waiting]] = {}
    for entry in waiting:
        groups.setdefault(f"{entry.status} {entry.severity}", []).append(entry)
    return groups


class _Memory(Struct):
    version: int = 1
    pace: Pace = field(default_factory=Pace)
    stall: Stall | None = None
    """The one that it was told of."""
    set_aside: list[Message] = []
    """Since the last that was accepted. A wrong key may be the cause, so a restart tries them."""


class Courier:
    def __init__(
        self, runtime: Runtime, destination: Destination, composer: Composer, attempts: Attempts
    ) -> None:
        self.destination = destination
        self.doorbell = Doorbell()
        self._runtime = runtime
        self._name = destination.name
        self._limits = LIMITS[destination.kind]
        self._composer = composer
        self._attempts = attempts

    async def run(self) -> None:
        await self._retry_set_aside()
        while True:
            wait = await self._runtime.read(STAGE, self._due_at) - steady_time()
            if wait > 0:
                await self.doorbell.wait(min(wait, _LOOK_SECONDS))
            elif delivery := await self._runtime.write(STAGE, self._claim):
                outcome = await self._attempt(delivery.id, delivery.body, delivery.failures)
                await self._runtime.write(STAGE, partial(self._settle, delivery, outcome))
            else:
                await self.doorbell.wait(_LOOK_SECONDS)

    async def deliver_unstored(self, message: Message) -> bool:
        """For when the database is what has failed. False if it can never be accepted."""
        failures = 0
        while (outcome := await self._attempt(message.id, encode(message), failures)).failure:
            failures += 1
            if outcome.unacceptable and failures >= _TRIES_BEFORE_SHORTENING:
                self._report_set_aside(message, outcome)
                return False
            await asyncio.sleep(outcome.wait(failures))
        return True

    async def _retry_set_aside(self) -> None:
        """Before all else, since an end must not overtake its beginning."""
        memory = await self._runtime.read(
            STAGE, lambda session: Destinations(session.connection).recall(self._name, _Memory)
        )
        accepted = False
        for message in memory.set_aside:
            accepted |= await self.deliver_unstored(message)
        if accepted:
            await self._runtime.write(STAGE, partial(self._set_aside, None))

    def _set_aside(self, message: Message | None, session: Session) -> None:
        """With None, forget them: the destination works, so the fault was theirs."""
        session.lock(STAGE)
        table = Destinations(session.connection)
        memory = table.recall(self._name, _Memory)
        kept = [*memory.set_aside, message][-_MOST_SET_ASIDE:] if message else []
        if kept != memory.set_aside:
            table.remember(self._name, replace(memory, set_aside=kept))

    def _report_set_aside(self, message: Message, outcome: Attempt) -> None:
        self._attempts.count_set_aside(self._name)
        facts = {"destination": self._name, "id": message.id, "text": message.text}
        log.error("alert set aside: it cannot be accepted", **facts, reason=outcome.failure)

    async def _attempt(self, message_id: str, body: bytes, failures: int) -> Attempt:
        outcome = await self.destination.sender.send(message_id, body)
        self._attempts.count(self._name, outcome)
        facts = {"destination": self._name, "id": message_id, "attempt": failures + 1}
        if not outcome.failure:
            log.info("alert delivered", **facts)
        elif failures & (failures + 1) == 0:
            log.warning("alert not delivered; retrying", **facts, reason=outcome.failure)
        return outcome

    def _due_at(self, session: Session) -> float:
        table = Destinations(session.connection)
        if delivery := table.delivery(self._name):
            return delivery.retry_at
        memory = table.recall(self._name, _Memory)
        if memory.stall != self._stall(session):
            return 0
        waiting = AlertQueue(session.connection, self._name).waiting()
        due = waiting and memory.pace.next_message(waiting, self._limits, _outlook(session))
        return due[0] if due else _NEVER

    def _claim(self, session: Session) -> Delivery | None:
        """Decides afresh under the lock, because another monitor may have been quicker."""
        session.lock(STAGE)
        table, now = Destinations(session.connection), steady_time()
        delivery = table.delivery(self._name)
        if delivery is None:
            memory = table.recall(self._name, _Memory)
            message = self._stall_news(session, memory) or self._findings(session, memory.pace, now)
            if message is None:
                return None
            table.remember(self._name, memory)
            size = max(message.total, 1)
            delivery = Delivery(self._name, message.id, size, now, 0, 0, encode(message))
        if delivery.retry_at > now:
            return None
        table.save_delivery(replace(delivery, retry_at=now + _LEASE_SECONDS))
        return delivery

    def _stall(self, session: Session) -> Stall | None:
        return session.state.get(STALL, Stall) if self.destination.stalls else None

    def _stall_news(self, session: Session, memory: _Memory) -> Message | None:
        told, current = memory.stall, self._stall(session)
        if told and told != current:
            memory.stall = None
            return self._composer.stall("resolved", told)
        if current and not told:
            memory.stall = current
            return self._composer.stall("firing", current)
        return None

    def _findings(self, session: Session, pace: Pace, now: float) -> Message | None:
        queue, outlook = AlertQueue(session.connection, self._name), _outlook(session)
        waiting = queue.waiting()
        due = pace.next_message(waiting, self._limits, outlook)
        if due is None or due[0] > now:
            return None
        status = due[1]
        counts, listed = queue.take(status, self._limits.listed, now)
        if not counts:
            return None
        pace.record([each for each in waiting if each.status == status], self._limits, outlook, now)
        message = self._composer.findings(status, counts, listed)
        still_open = queue.heard_checks() if status == "resolved" else set()
        return replace(message, still_open=sorted(still_open & {each.check for each in counts}))

    def _settle(self, sent: Delivery, outcome: Attempt, session: Session) -> None:
        session.lock(STAGE)
        table = Destinations(session.connection)
        delivery = table.delivery(self._name)
        if delivery is None or delivery.id != sent.id:
            return  # Another monitor got it through.
        if not outcome.failure:
            table.finish_delivery(self._name)
            self._set_aside(None, session)
            return
        failures = delivery.failures + 1
        insists = failures >= _TRIES_BEFORE_SHORTENING or outcome.http_status == TOO_LARGE
        if not (outcome.unacceptable and insists):
            retry_at = steady_time() + outcome.wait(failures)
            table.save_delivery(replace(delivery, failures=failures, retry_at=retry_at))
        elif (message := decode(delivery.body)).findings:
            shorter = shortened(message)
            log.warning("alert shortened", destination=self._name, id=message.id, new_id=shorter.id)
            table.save_delivery(replace(delivery, id=shorter.id, body=encode(shorter), retry_at=0))
        else:
            table.finish_delivery(self._name)
            self._set_aside(message, session)
            self._report_set_aside(message, outcome)


def _outlook(session: Session) -> Outlook:
    return Outlook(is_catching_up(session), Outbox(session.connection).held(FEW_HELD + 1))
