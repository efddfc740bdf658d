"""Follow each closed round's oracle account, and order its slots, as far as the budget goes."""

import asyncio
import time
from functools import partial

from fairwatch.engine.storage import RoundRef, StoredRound
from fairwatch.model.coverage import watch_gap
from fairwatch.model.rounds import Watch
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.following import FutileError, follow_watch
from fairwatch.service.subscriber.feed import STAGE, Feed
from fairwatch.store.database import Session

_AT_ONCE = 8
_LOOK_SECONDS, _RETRY_SECONDS = 1, 30

_Due = tuple[RoundRef, Watch]


async def follow_oracles(feed: Feed) -> None:
    put_off: dict[_Due, float] = {}
    while feed.runtime.casino.gatherers:
        put_off = {each: until for each, until in put_off.items() if until > time.monotonic()}
        due = await feed.runtime.read(STAGE, partial(_due, {*put_off}))
        done = await asyncio.gather(*(_follow(feed, *each) for each in due.items()))
        later = (each for each, ended in zip(due, done, strict=True) if not ended)
        put_off |= dict.fromkeys(later, time.monotonic() + _RETRY_SECONDS)
        if not any(done):
            await asyncio.sleep(_LOOK_SECONDS)


def _due(put_off: set[_Due], session: Session) -> dict[_Due, StoredRound | None]:
    due = [e for e in session.asides.to_follow(_AT_ONCE + len(put_off)) if e not in put_off]
    return {(ref, watch): session.rounds.get(*ref) for ref, watch in due[:_AT_ONCE]}


async def _follow(feed: Feed, due: _Due, stored: StoredRound | None) -> bool:
    """Return whether nothing is left to try. Until it is read, the account is shown as a gap."""
    rpc, (ref, watch), problem, ended = feed.rpc, due, "", True
    try:
        if stored and stored.events and watch in stored.round.watches:
            events = [*stored.events, *stored.context.asides]
            reader, spend = feed.runtime.casino.reader, partial(_spend, feed)
            found = await follow_watch(rpc, reader, stored.round, watch, events, spend=spend)
            await feed.publish([found])
    except RpcError as error:
        problem, ended = str(error), isinstance(error, FutileError)

    def save(session: Session) -> None:
        gap = watch_gap(*ref, watch, problem)
        session.findings.report([gap] if problem else [])
        session.findings.withdraw([] if problem else [gap.id])
        if ended:
            session.asides.note_followed(ref, watch)

    await feed.runtime.write(STAGE, save)
    return ended


def _spend(feed: Feed, requests: int) -> None:
    if feed.rpc.budget.grant("oracles", requests) < requests:
        raise RpcError("rpc_budget has no room for it yet")
