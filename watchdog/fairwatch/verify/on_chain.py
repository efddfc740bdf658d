"""Find a round on a node in few requests, and hold an evidence file against the chain."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from fairwatch.chain.events import FIRST_INPUT, Event, Reading
from fairwatch.chain.transaction import Transaction
from fairwatch.engine.betting_windows import BettingWindows, within
from fairwatch.engine.casino import Casino, Judgement
from fairwatch.engine.offline import OfflineAudit
from fairwatch.ledger.payments import is_payment
from fairwatch.model.rounds import BLOCK, RecordedHash, Round, RoundKey
from fairwatch.rpc import Rpc
from fairwatch.rpc.accounts import read_slot_hashes
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.following import follow_watch
from fairwatch.rpc.listing import Cursor, Listed, list_page
from fairwatch.rpc.transactions import fetch_reading, fetch_transaction, well_formed
from fairwatch.verify.rederivation import audited, key_of, rounds_holding

# A node lists only from the tip down, a thousand at a time, so later transactions can be far off.
MAX_PAGES = 25
# Read on each side of a round that is whole: a second close would be nearby.
_SMALLEST_BATCH = 4
# The round before shows a seed used twice in a row, which is worth about this many requests.
_READS_FOR_PREVIOUS = 32
_LARGEST_BATCH = 16
# After so many transactions, the casino's word is taken that a betting window holds no round.
_READS_BEFORE_SKIPPING = 32

Side = Literal["older", "newer"]
_SIDES: tuple[Side, ...] = ("older", "newer")


@dataclass
class Found:
    judgements: list[Judgement] = field(default_factory=list)
    """The rounds that the given transaction has a part in."""
    records: list[RecordedHash] = field(default_factory=list)
    transactions_read: int = 1
    notes: list[str] = field(default_factory=list)
    """What could not be seen."""


async def find_rounds(
    rpc: Rpc, casino: Casino, signature: str, most: int, progress: Callable[[int], None]
) -> Found:
    """Read at most `most` transactions. Raise RpcError if the given one cannot be had."""
    transaction = await fetch_transaction(rpc, signature)
    with well_formed():
        reading = casino.reader.transaction(transaction)
        accounts = {*transaction.account_keys()}
    found = Found(notes=[reading.blind_spot.reason] if reading.blind_spot else [])
    keys = [*filter(None, (key_of(casino, event) for event in reading.events))]
    for game in () if keys or transaction.failed else casino.games.values():
        if staked := game.staked_on(transaction, casino.program):
            stake = Listed(signature, transaction.slot)
            return await _round_of_stake(rpc, casino, stake, *staked, most, progress)
    if not keys:
        found.notes.append(_why_no_round(transaction, reading.events, casino.program))
        return found
    if any(casino.games[key.game].rules_need_confirming for key in keys):
        # How far to search depends on which rules hold, and those may read a slot's hash.
        with suppress(RpcError):
            found.records = await read_slot_hashes(rpc)
    search = _Search(rpc, casino, reading.events, found, most, progress)
    players = {key.player for key in keys}
    alias = casino.games[keys[0].game].alias(keys[0].player, casino.program)
    own = [account for account in (alias, keys[0].player) if account and account in accounts]
    own = own if len(players) == 1 else []
    for program in sorted({casino.programs.of(key.game) for key in keys}):
        followed = casino.programs.followed
        lists = [address for address in followed if followed[address] == program]
        await search.run(Listed(signature, transaction.slot), [*own, *lists])
    if not found.judgements:
        found.notes.append("No round has yet made use of what this transaction did.")
    if not found.records and any(e.round.start_slot is not None for e in found.judgements):
        with suppress(RpcError):
            found.records = await read_slot_hashes(rpc)
        search.judge()
    return found


async def _round_of_stake(
    rpc: Rpc,
    casino: Casino,
    stake: Listed,
    key: RoundKey,
    address: str,
    most: int,
    progress: Callable[[int], None],
) -> Found:
    found, history = Found(), _History(rpc, address, stake)
    await history.open(MAX_PAGES)
    for listed in await history.take("newer", most - found.transactions_read, []):
        events = (await fetch_reading(rpc, casino.reader, listed)).events
        if key in (key_of(casino, event) for event in events):
            read = found.transactions_read
            found = await find_rounds(rpc, casino, listed.signature, most - read, progress)
            found.transactions_read += read
            return found
        found.transactions_read += 1
        progress(found.transactions_read)
    found.notes.append(
        f"It is a stake in round {key.counter}, whose close was not found. Try again once the "
        "round has closed, raise --max-transactions, or give the signature that closed it."
    )
    return found


class _History:
    """One address's successful transactions on each side of the given one, nearest first."""

    def __init__(self, rpc: Rpc, address: str, origin: Listed) -> None:
        self._rpc = rpc
        self._address = address
        self._origin = origin
        self._seen: set[str] = set()
        self._cursor: Cursor | None = None
        self._queues: dict[Side, deque[Listed]] = {side: deque() for side in _SIDES}
        self.reaches_tip = True
        self.lists_origin = False

    async def open(self, pages: int) -> None:
        origin = self._origin
        entries: list[Listed] = []
        for _ in range(pages):
            entries += await self._next_page()
            self.lists_origin = origin.signature in self._seen
            if self.lists_origin or not self._cursor or self._cursor.slot < origin.slot:
                break
        else:
            self.reaches_tip, entries, self._seen = False, [], {origin.signature}
            self._cursor = Cursor(origin.signature, origin.slot, more_follows=False)
        side: Side = "newer"
        for entry in entries:
            if entry.signature == origin.signature or entry.slot < origin.slot:
                side = "older"
            if entry.signature != origin.signature and entry.err is None:
                self._queues[side].append(entry)
        self._queues["newer"].reverse()

    async def take(self, side: Side, count: int, skipped: list[range]) -> list[Listed]:
        queue = self._queues[side]
        # Anyone can fill a list with failed transactions, so the pages are counted too.
        for _ in range(MAX_PAGES):
            while queue and within(queue[0].slot, skipped):
                queue.popleft()
            if queue or side == "newer" or self._cursor is None:
                break
            queue += (entry for entry in await self._next_page() if entry.err is None)
        return [queue.popleft() for _ in range(min(count, len(queue)))]

    async def _next_page(self) -> list[Listed]:
        slot = self._origin.slot
        page = await list_page(self._rpc, self._address, 0, self._cursor, node_slot=slot)
        self._cursor = page.cursor
        fresh = [entry for entry in page.entries if entry.signature not in self._seen]
        self._seen.update(entry.signature for entry in fresh)
        return fresh


@dataclass
class _Search:
    _rpc: Rpc
    _casino: Casino
    _given: list[Event]
    _found: Found
    _most: int
    _progress: Callable[[int], None]

    def __post_init__(self) -> None:
        self._events = [*self._given]
        self._unread = 0
        self._betting_windows = BettingWindows(self._casino)
        self._betting_windows.note(self._given)
        self.judge()

    def judge(self) -> None:
        offline = audited(self._casino, self._events, self._found.records)
        judgements = self._found.judgements = rounds_holding(self._casino, offline, self._given)
        lacking = {side for judgement in judgements for side in self._lacking(offline, judgement)}
        self._wanted: set[Side] = lacking if judgements else {"newer"}
        if not judgements and self._casino.carrying:
            self._wanted.add("older")

    async def run(self, origin: Listed, addresses: list[str]) -> None:
        """Follow the first of the addresses under which the node lists the transaction."""
        notes = self._found.notes
        try:
            for address in addresses:
                history = _History(self._rpc, address, origin)
                await history.open(MAX_PAGES if "newer" in self._wanted else 1)
                if history.lists_origin or not history.reaches_tip:
                    break
            await self._follow(history)
            await self._follow_oracles()
        except RpcError as error:
            self.judge()
            notes.append(f"The search for the round's other transactions broke off ({error}).")
            return
        if self._wanted and self._found.transactions_read >= self._most:
            notes.append(
                f"The search stopped at its limit of {self._most:,} transactions. "
                "Raise it with --max-transactions."
            )
        if "newer" in self._wanted and not history.reaches_tip:
            notes.append(
                "Later transactions are too far from the chain's tip to be listed. Give the "
                "signature that closed the round, or use an evidence file."
            )
        if self._unread:
            notes.append(f"{self._unread:,} nearby transactions could not be read in full.")

    async def _follow(self, history: _History) -> None:
        exhausted: set[Side] = set()
        sides, size = {*_SIDES}, _SMALLEST_BATCH
        while sides:
            for side in (side for side in _SIDES if side in sides):
                read = self._found.transactions_read
                skipped = self._betting_windows.claimed() if read > _READS_BEFORE_SKIPPING else []
                batch = await history.take(side, min(size, self._most - read), skipped)
                if not batch:
                    exhausted.add(side)
                await self._read_all(batch)
            self.judge()
            sides, size = self._wanted - exhausted, min(2 * size, _LARGEST_BATCH)

    async def _follow_oracles(self) -> None:
        for round_ in [each.round for each in self._found.judgements]:
            for watch in (each for each in round_.watches if each.follow):
                own = [e for e in self._events if key_of(self._casino, e) == round_.key]
                events = [each for each in own if each.slot <= watch.last_slot]
                # With no order to be had, the round says so itself.
                with suppress(*[RpcError] * (watch.follow == BLOCK)):
                    reader = self._casino.reader
                    found = await follow_watch(self._rpc, reader, round_, watch, events)
                    self._events += found.events
                self.judge()

    async def _read_all(self, batch: list[Listed]) -> None:
        errors = [*filter(None, await asyncio.gather(*map(self._read, batch)))]
        if errors and len(errors) == len(batch) > 1:
            raise errors[0]

    async def _read(self, listed: Listed) -> RpcError | None:
        self._found.transactions_read += 1
        try:
            reading = await fetch_reading(self._rpc, self._casino.reader, listed)
        except RpcError as error:
            self._unread += 1
            return error
        self._events += reading.events
        self._betting_windows.note(reading.events)
        self._unread += reading.blind_spot is not None
        self._progress(self._found.transactions_read)
        return None

    def _lacking(self, offline: OfflineAudit, judgement: Judgement) -> list[Side]:
        round_ = judgement.round
        game = self._casino.games[round_.game]
        # Neighbours can excuse a round, or confirm the rule that it broke.
        in_doubt = round_.link and round_.verdict != "verified"

        before, after = offline.neighbours(round_, game.reach + 1)

        def closed(rounds: list[Round], count: int) -> bool:
            return len(rounds) >= count and all(
                other.close_slot is not None or other.unnumbered for other in rounds[:count]
            )

        far_enough = game.opens(judgement.events[0])
        previous = next((earlier.commitment for earlier in before[:1]), None)
        if round_.commitment and round_.counter and not previous:
            far_enough &= self._found.transactions_read >= _READS_FOR_PREVIOUS
        unconfirmed = round_.verdict == "unverifiable" and round_.broken
        far_enough &= not unconfirmed and not (game.carried and round_.verdict == "unverifiable")
        awaits = unconfirmed or (round_.source and not judgement.context.note)
        lacks: dict[Side, object] = {
            "older": not far_enough or (in_doubt and not closed(before, game.reach + 1)),
            "newer": round_.close_slot is None
            or awaits
            or (in_doubt and not closed(after, game.reach)),
        }
        return [side for side, holds in lacks.items() if holds]


def _why_no_round(transaction: Transaction, events: list[Event], program: str) -> str:
    if transaction.failed:
        return "The transaction failed, so it played no part in any round."
    if events:
        return "None of the transaction's events is part of a round. Check --idl and --profile."
    return f"The transaction holds no event of the program {program}. Check --program."


class Confirmation(Struct, frozen=True):
    signature: str
    status: Literal["confirmed", "differs", "unavailable"]
    detail: str | None = None


async def confirm_events(rpc: Rpc, casino: Casino, events: Iterable[Event]) -> list[Confirmation]:
    """One request and one answer for each transaction."""
    claims = defaultdict(list)
    for event in events:
        claims[event.signature].append(event)
    return await asyncio.gather(*(_confirm(rpc, casino, claimed) for claimed in claims.values()))


async def _confirm(rpc: Rpc, casino: Casino, claimed: list[Event]) -> Confirmation:
    signature = claimed[0].signature
    try:
        reading = await fetch_reading(rpc, casino.reader, Listed(signature, claimed[0].slot))
    except RpcError as error:
        return Confirmation(signature, "unavailable", f"{error}.")
    payloads = {event.payload for event in reading.events}
    if reading.blind_spot and any(event.payload not in payloads for event in claimed):
        return Confirmation(signature, "unavailable", reading.blind_spot.reason)
    no_balances = any(map(is_payment, claimed)) and not any(map(is_payment, reading.events))
    comparable = [event for event in claimed if not (no_balances and is_payment(event))]
    if difference := _difference(casino, comparable, reading):
        return Confirmation(signature, "differs", difference)
    if no_balances:
        return Confirmation(signature, "unavailable", "The node gave no balances.")
    return Confirmation(signature, "confirmed")


def _difference(casino: Casino, claimed: list[Event], reading: Reading) -> str | None:
    actual = {event.position: event for event in reading.events}
    for event in claimed:
        real = actual.get(event.position)
        if real is None:
            return "The program emitted no such event in it."
        if real.payload != event.payload:
            return "The program emitted another payload."
        if real.slot != event.slot:
            return f"It is in slot {real.slot}, not {event.slot}."
        if None not in (real.index, event.index) and real.index != event.index:
            return f"It is number {real.index} in its block, not {event.index}."
    keys: set[RoundKey | None] = {key_of(casino, event) for event in claimed} - {None}
    # Inputs may be missing for good reason: the file is older, or they were never fetched.
    left_out = {at for at in actual if at < FIRST_INPUT} - {event.position for event in claimed}
    if any(key_of(casino, actual[position]) in keys for position in left_out):
        return "It holds an event of the round that the file leaves out."
    return None
