"""Transactions whose cut log shows no call of the program.

Anyone can send these, faster than we may fetch. Each could still hide a round's event, so those
that there is no room for wait behind all other work, and are shown as one gap meanwhile.
"""

import asyncio
from functools import partial

from msgspec import Struct

from fairwatch.audit.engine.coverage import mentions_gap
from fairwatch.chain.events import Reading
from fairwatch.chain.fetch import fetch_reading
from fairwatch.chain.listing import Listed
from fairwatch.chain.rpc import Rpc, RpcError
from fairwatch.pipeline.subscriber.feed import STAGE, Feed
from fairwatch.store.session import Session

MAX_DEFERRED = 200_000
# The casino's own transactions queue behind no more than this many seconds of them.
_QUEUE_SECONDS = 1
_MOST_AT_ONCE = 16
_LOOK_SECONDS = 1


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
        had = {each.signature: read for each, read in zip(due, outcomes, strict=True) if read}
        await feed.publish([*had.values()])
        if due:
            await runtime.write(STAGE, partial(_finish, due, [*had]))
        if not had:
            await asyncio.sleep(_LOOK_SECONDS)


def _due(most: int, session: Session) -> list[Listed]:
    return [] if session.backlog.due_pending(1) else session.backlog.deferred(most)


async def _fetch(feed: Feed, listed: Listed) -> Reading | None:
    try:
        reading = await fetch_reading(feed.rpc, feed.runtime.casino.reader, listed)
    except RpcError:
        return None
    feed.count("fetch", 1)
    return reading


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
