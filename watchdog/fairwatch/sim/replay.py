"""An archive of saved transactions. What the files do not hold, it does not have."""

import asyncio
import time
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Callable, Iterable
from hashlib import sha256
from itertools import accumulate, pairwise, takewhile
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from fairwatch.chain.balances import INERT, NATIVE
from fairwatch.chain.events import CUT_SHORT, FIRST_INPUT, BlindSpot, Event, Reading, place
from fairwatch.chain.files import Unreadable, read_saved
from fairwatch.chain.inputs import Input
from fairwatch.chain.keys import to_base58
from fairwatch.chain.logs import TRUNCATED, frames_of, scan_logs
from fairwatch.chain.reader import Reader
from fairwatch.chain.records import Record
from fairwatch.chain.transaction import JsonBody, Notification, Transaction, TransactionMeta
from fairwatch.errors import FairwatchError
from fairwatch.sim.chain import Archive, Chain, Entry
from fairwatch.sim.node import METHOD_NOT_FOUND, NodeError

_USUAL_SLOT_SECONDS = 0.4
_STEP_SECONDS = 0.1


class _WholeReading(Reading):
    transaction: Transaction | None = None


class _WholeReader(Reader):
    """For no program in particular: any two records are held against each other in full."""

    may_spill = False

    def __init__(self) -> None:
        super().__init__("")
        self.needs_slots = True

    def transaction(self, transaction: Transaction) -> Reading:
        signature, slot, meta = transaction.signature, transaction.slot, transaction.meta
        logs = (meta.log_messages if meta else None) or []
        lines = takewhile(lambda line: line != TRUNCATED, logs)
        events = place([e.encode(errors="replace") for e in lines], signature, slot, None, None)
        calls = [each for each in transaction.calls() if not each.inner]
        for position, call in enumerate(calls, FIRST_INPUT):
            # A node that parsed an instruction has left out its data and accounts.
            data, accounts = call.data.encode() or None, call.accounts or None
            made = Input(kind="", program=call.program, data=data, accounts=accounts)
            events.append(Event(signature, slot, None, position, None, msgspec.json.encode(made)))
        whole = logs and scan_logs(logs, "").complete
        spot = None if whole else BlindSpot(signature, slot, CUT_SHORT)
        return _WholeReading(events, spot, incomplete=not calls, transaction=transaction)

    def notification(self, notification: Notification) -> Reading:
        value = notification.value
        body, meta = JsonBody([value.signature]), TransactionMeta(value.err, value.logs)
        return self.transaction(Transaction(notification.context.slot, body, meta))


class Recording(Archive):
    def __init__(self, paths: Iterable[Path], report: Callable[[Unreadable], None]) -> None:
        """Raise FairwatchError if there is nothing to serve, or if two records disagree."""
        super().__init__(Chain(), slot_hashes=False)
        self.accounts.clear()
        transactions = []
        for found in read_saved(paths, _WholeReader()):
            if isinstance(found, Unreadable):
                report(found)
            else:
                transactions.append(_transaction_of(found))
        if not transactions:
            raise FairwatchError(
                "These files hold no transaction with its slot, so there is nothing to replay. "
                "Save what getTransaction returns."
            )
        # Where no place in the block is given, the order of the files stands.
        transactions.sort(key=lambda each: (each.slot, each.transaction_index or 0))
        self.programs: Counter[str] = Counter()
        self._times = {e.slot: e.block_time for e in transactions if e.block_time is not None}
        self._waiting = deque(map(self._served, transactions))
        self._slots = [*dict.fromkeys(each.slot for each in transactions)]
        self._moments = [*accumulate(map(self._seconds_between, pairwise(self._slots)), initial=0)]
        self.size, self.seconds = len(transactions), self._moments[-1]
        self.first_available_slot, self.last_slot = self._slots[0], self._slots[-1]
        self.slot = max(0, self.first_available_slot - 1)
        # A cluster of its own, so that no real audit's database takes a rehearsal in.
        signatures = "".join(sorted(each.signature for each in self._waiting))
        self.genesis_hash = to_base58(sha256(signatures.encode()).digest())

    def reach(self, slot: int) -> None:
        due = []
        while self._waiting and self._waiting[0].slot <= slot:
            due.append(self._waiting.popleft())
        self._finalize(due, slot)

    async def play(self, speed: float) -> None:
        """It ends at the last slot: any later one would make rounds that are open look overdue."""
        began = time.monotonic()
        while (moment := (time.monotonic() - began) * speed) < self.seconds:
            after = bisect_right(self._moments, moment)
            first, last = self._slots[after - 1 : after + 1]
            since, until = self._moments[after - 1 : after + 1]
            self.reach(first + int((last - first) * (moment - since) / (until - since)))
            await asyncio.sleep(_STEP_SECONDS)
        self.reach(self.last_slot)

    def answer(self, method: str, params: list[Any], usual: Callable[[], Any]) -> Any:
        """For `Node.intercept`. A block that was not saved must not pass for a skipped slot."""
        if method == "getBlock":
            raise NodeError(METHOD_NOT_FOUND, "A replay holds no blocks")
        if method == "getBlockTime" and self.first_available_slot <= params[0] <= self.slot:
            return self._times.get(params[0])
        return usual()

    def _seconds_between(self, slots: tuple[int, int]) -> float:
        first, last = slots
        if first in self._times and last in self._times:
            return max(0, self._times[last] - self._times[first])
        return (last - first) * _USUAL_SLOT_SECONDS

    def _served(self, transaction: Transaction) -> Entry:
        logs = (transaction.meta.log_messages if transaction.meta else None) or ()
        # Of a notification's accounts, only the programs that ran are known.
        programs = {e.program for e in transaction.calls()} | {e.program for e in frames_of(logs)}
        self.programs.update(sorted(programs - {*NATIVE, *INERT}))
        served = msgspec.json.decode(msgspec.json.encode(transaction))
        if transaction.transaction_index is None:
            del served["transactionIndex"]
        return self._entry(
            transaction.signature, served, [*{*transaction.account_keys(), *programs}]
        )


def _transaction_of(record: Record) -> Transaction:
    """With what its block, or another record of it, has added."""
    assert isinstance(record.reading, _WholeReading)
    own = record.reading.transaction
    assert own is not None
    index = own.transaction_index if record.index is None else record.index
    return replace(own, slot=record.slot, block_time=record.time, transaction_index=index)
