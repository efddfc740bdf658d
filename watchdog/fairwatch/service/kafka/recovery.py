"""What the database remembers of the topic, and what it does when the topic lets it down.

The checkpoint moves once the broker has a message. If that message then never reaches a verifier,
the chain still has it: the slots in question go back into the subscriber's backlog.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial

import structlog
from msgspec import Struct

from fairwatch.model.findings import Finding
from fairwatch.model.values import English, Number, say
from fairwatch.service.runtime import Runtime
from fairwatch.store.database import Session
from fairwatch.store.progress import Place
from fairwatch.store.queues import Span

log = structlog.get_logger()

_CLAIM = "topic"


class _Claim(Struct):
    topic: str
    partitions: int


class DeadLetter(Struct, frozen=True):
    topic: str
    partition: int
    offset: int
    fault: str


class Topic(Struct, frozen=True):
    name: str
    beginnings: dict[Place, int]
    """Each partition's first offset."""
    just_created: bool

    @property
    def partitions(self) -> int:
        return len(self.beginnings)


async def claim_topic(
    runtime: Runtime, stage: str, prepare: Callable[[], Awaitable[Topic]]
) -> Topic:
    """From now on, each message in the topic is owed to this database."""
    # Asked first: on a first start, another process may claim the topic as soon as we create it.
    claimed = await runtime.read(stage, lambda session: session.state.get(_CLAIM, _Claim))
    topic = await prepare()
    replaced = topic.just_created and claimed is not None
    await runtime.write(stage, partial(_claim, topic=topic, replaced=replaced))
    return topic


def _claim(session: Session, topic: Topic, replaced: bool) -> None:
    session.lock(_CLAIM)
    before = session.state.get(_CLAIM, _Claim)
    same = before and before.topic == topic.name and before.partitions <= topic.partitions
    if replaced or not same:
        leave_topic(session)
        session.coverage.begin_epoch()
        session.coverage.offsets.advance(topic.beginnings)
    session.state.put(_CLAIM, _Claim(topic.name, topic.partitions))


def leave_topic(session: Session) -> None:
    """Whatever is still unread in the former topic, if there was one, will never arrive."""
    session.lock(_CLAIM)
    if session.state.get(_CLAIM, _Claim):
        _list_again(session, "the topic was replaced or given up")
        session.coverage.forget_partitions()
        session.state.forget(_CLAIM)


def make_up_for_loss(session: Session, resumed_at: Mapping[Place, int]) -> None:
    session.lock(_CLAIM)
    _list_again(session, "Kafka lost or deleted messages before they were verified")
    session.coverage.offsets.reset(resumed_at)


def report_dead_letters(session: Session, letters: Iterable[DeadLetter]) -> None:
    """Each may have held an event of any slot that is published and not verified."""
    first, last = _unverified_slots(session)
    session.findings.report(
        Finding(
            check="coverage_gap",
            subject=_subject(letter.topic, letter.partition, letter.offset),
            slot=min(first, last),
            until_slot=last,
        ).saying(
            say(
                "gap.message",
                offset=Number(letter.offset),
                partition=Number(letter.partition),
                fault=English(letter.fault),
            )
        )
        for letter in letters
    )


def withdraw_dead_letters(session: Session, place: Place, readable: Iterable[int]) -> None:
    """A replay can read what an earlier release could not."""
    if gaps := session.findings.page(check_name="coverage_gap"):
        subjects = {_subject(*place, offset) for offset in readable}
        session.findings.withdraw(gap.finding.id for gap in gaps if gap.finding.subject in subjects)


def _subject(topic: str, partition: int, offset: int) -> str:
    return f"message {topic}/{partition}/{offset}"


def _list_again(session: Session, reason: str) -> None:
    first, last = _unverified_slots(session)
    session.coverage.retreat(first - 1)
    if first <= last:
        for name in session.coverage.checkpoints():
            session.backlog.add_span(Span(first, last, of_list=name))
        log.warning("fetching slots again", first_slot=first, last_slot=last, reason=reason)


def _unverified_slots(session: Session) -> tuple[int, int]:
    first, checkpoint = session.coverage.verified_slot() + 1, session.coverage.checkpoint()
    if checkpoint is None:
        return first, 0
    return max(first, checkpoint.first_slot), checkpoint.chain_slot
