"""Fetch the balances of what was audited from its log alone, as far as the requests go.

Nothing waits for this but the bank's books, and those only for a while. Each kind of transaction
has turns of its own, so that a flood of one kind cannot crowd out another.
"""

import asyncio
import secrets
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from hashlib import blake2b
from itertools import cycle, islice
from typing import get_args

from fairwatch.chain.events import Event, Reading
from fairwatch.clock import steady_time
from fairwatch.engine.casino import Casino
from fairwatch.engine.storage import Changes
from fairwatch.ledger.payments import is_payment
from fairwatch.rpc.bulk import FEWEST
from fairwatch.rpc.endpoint import BULK_HISTORY, RpcError
from fairwatch.rpc.listing import PAGE_LIMIT, Listed
from fairwatch.rpc.stream import Hint
from fairwatch.rpc.transactions import fetch_reading
from fairwatch.service.subscriber.feed import STAGE, Feed
from fairwatch.store.database import Session
from fairwatch.store.wanted import Kind, Turn, Wanted

PATIENCE_SECONDS = 300
MOST_OF_A_KIND = 20_000

# Failed transactions move no money, and get only the turns that nobody else wants.
_TURNS: tuple[Turn, ...] = (
    *("largest", "call", "largest", "undeclared"),
    *("largest", "call", "largest", "any_size"),
)
_LOOK_SECONDS = 0.5
# A listing or a second reading queues behind no more than this many seconds of them.
_QUEUE_SECONDS, _MOST_AT_ONCE = 0.25, 32
_SHARE_OF_RATE_IN_BACKFILL = 0.1
_SECRET = secrets.token_bytes(32)


def wants_balances(casino: Casino) -> bool:
    return any(game.reads_balances or game.has_pot for game in casino.games.values())


def settle(
    casino: Casino, listed: Listed, hint: Hint | None, wanted: list[Wanted]
) -> Reading | None:
    """What the stream gave of it, if that needs no fetch but for balances, which join `wanted`."""
    if hint and (whole := hint.whole_reading(listed)):
        return whole
    if listed.err is not None:
        events = []
    elif hint and hint.payloads is not None:
        events = hint.events(listed)
    else:
        return None
    wanted += wanted_of(casino, listed, events)
    return Reading(events)


def wanted_of(casino: Casino, listed: Listed, events: Sequence[Event] = ()) -> list[Wanted]:
    """Take the events that its log shows."""
    if not wants_balances(casino):
        return []
    payments = casino.payments
    bound = [*filter(None, map(payments.read, events))]
    kind: Kind = "failed" if listed.err is not None else "call"
    if bound:
        stated = all(
            casino.games[e.key.game].pays and payments.stakes(e) is not None for e in bound
        )
        kind = "declared" if stated else "undeclared"
    stakes, wins = sum(payments.stakes(e) or 0 for e in bound), sum(map(payments.pays, bound))
    key = max(bound, key=payments.pays).key if bound else None
    round_ = f"{key.game} {key.round_id()}" if key else listed.signature
    draw = int.from_bytes(blake2b(round_.encode(), key=_SECRET, digest_size=6).digest())
    return [Wanted(listed, kind, round_, stakes, wins, float(draw))]


async def fetch_balances(feed: Feed) -> None:
    rpc, runtime, turns = feed.rpc, feed.runtime, cycle(_TURNS)
    tidy_at = 0.0
    while True:
        rate = rpc.rate_for("getTransaction")
        most = int(min(max(1, rate * _QUEUE_SECONDS), _MOST_AT_ONCE))
        queues, backfilling, idle = await runtime.read(STAGE, partial(_due, most))
        if queues["failed"] and feed.bulk.may_work and await _fetch_failed_in_bulk(feed):
            continue
        waiting = len({each.signature for queue in queues.values() for each in queue})
        granted = rpc.budget.grant("payments", min(most, waiting))
        chosen = [*islice(in_turns(queues, turns), granted)]
        rpc.budget.note_payments(len(chosen))
        if chosen:
            await rpc.lull("getTransaction")
        records = await asyncio.gather(*(_records(feed, each) for each in chosen))
        # The events are stored already, and a node that has lost their log makes no gap.
        await feed.publisher.publish([record for own in records for record in own], [])
        if chosen:
            outcomes = {
                each.signature: bool(own) for each, own in zip(chosen, records, strict=True)
            }
            await runtime.write(STAGE, partial(_note, outcomes))
        if not idle and steady_time() >= tidy_at:
            await runtime.write(STAGE, _give_up)
            tidy_at = steady_time() + 2 * _LOOK_SECONDS
        if not any(records):
            await asyncio.sleep(_LOOK_SECONDS)
        if backfilling:
            await asyncio.sleep(len(chosen) / (rate * _SHARE_OF_RATE_IN_BACKFILL))


async def _fetch_failed_in_bulk(feed: Feed) -> bool:
    """A backfill leaves them by the hundred. Return whether any were had."""
    failed = await feed.runtime.read(STAGE, lambda s: s.wanted.oldest_failed(PAGE_LIMIT))
    if len(failed) < FEWEST or not feed.rpc.budget.grant("payments", 1, BULK_HISTORY):
        return False
    if had := await feed.bulk.read(failed, feed.runtime.casino.programs.followed):
        await feed.publish([each.reading for each in had.values()])
        outcomes = {each.signature: each.signature in had for each in failed}
        await feed.runtime.write(STAGE, partial(_note, outcomes))
    return bool(had)


def in_turns(queues: dict[Turn, list[Listed]], turns: Iterable[Turn]) -> Iterator[Listed]:
    """Each transaction once. `turns` is endless, and is used up only as far as this is."""
    left = {turn: {e.signature: e for e in queue} for turn, queue in queues.items()}
    failed, turns = left.pop("failed"), iter(turns)
    while any(left.values()):
        if chosen := next(iter(left[next(turns)].values()), None):
            for queue in left.values():
                queue.pop(chosen.signature, None)
            yield chosen
    yield from failed.values()


def _due(most: int, session: Session) -> tuple[dict[Turn, list[Listed]], bool, bool]:
    """Also return whether the audit itself waits for fetches, and whether nothing is wanted."""
    if session.wanted.is_empty():
        return {"failed": []}, False, True
    queues = {turn: session.wanted.due(turn, most) for turn in get_args(Turn)}
    return queues, bool(session.backlog.due_pending(1)), False


async def _records(feed: Feed, listed: Listed) -> list[Event]:
    try:
        reading = await fetch_reading(feed.rpc, feed.runtime.casino.reader, listed)
    except RpcError:
        return []
    # Without its events, a round's payment would pass for one that no round explains.
    return [] if reading.blind_spot else [*filter(is_payment, reading.for_engine())]


def _note(had: dict[str, bool], session: Session) -> None:
    session.lock("wanted")
    checkpoint = session.coverage.checkpoint()
    session.wanted.note_sent(filter(had.get, had), checkpoint.listed_slot if checkpoint else 0)
    session.wanted.put_off(each for each in had if not had[each])


def _give_up(session: Session) -> None:
    session.lock("wanted")
    unread = session.wanted.give_up(
        steady_time() - PATIENCE_SECONDS, MOST_OF_A_KIND, session.coverage.verified_slot()
    )
    session.ledger.add(Changes(entries=unread))
