"""From a signature or an explorer's link to the program, and a sample of its transactions.

A link is only parsed, never fetched.
"""

import asyncio
import math
import re
import time
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from fairwatch.casinos.described.asides import PROGRAMS
from fairwatch.chain.balances import INERT, NATIVE
from fairwatch.chain.events import CUT_SHORT, NO_LOGS, Event, Reading
from fairwatch.chain.keys import is_address, is_signature
from fairwatch.chain.reader import Reader
from fairwatch.chain.transaction import Transaction
from fairwatch.config import ready_profiles
from fairwatch.errors import FairwatchError
from fairwatch.rpc import Rpc
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.listing import Cursor, Listed, list_page
from fairwatch.rpc.transactions import fetch_reading

_INVOCATION = re.compile(r"Program (\w+) invoke \[\d+\]")
_SHORTEST_EVENT_BYTES = 40

_BATCH = 32
# About twenty games, which is the least that a layout can be read from.
_FEWEST = 60
# Anyone can bury a program under failed transactions.
_MAX_PAGES = 50

Progress = Callable[[int, int], None]
"""Is told how many transactions have been read, and of how many."""


class Reference(NamedTuple):
    signature: str
    cluster: str | None
    """Where the link names a public one."""


def parse_reference(text: str) -> Reference:
    """Errors do not repeat the text: a link to a custom cluster holds its RPC URL."""
    try:
        link = urlsplit(text.strip())
    except ValueError:
        link = urlsplit("")
    segments = link.path.split("/")
    signature = next(filter(is_signature, segments), None)
    if signature is None:
        given = "an address, not" if any(map(is_address, segments)) else "not"
        raise FairwatchError(
            f"That is {given} a transaction's signature. Give the signature of any game at the "
            "casino (about 88 characters of base58), or an explorer's link to it."
        )
    query = parse_qs(link.query)
    cluster = "".join(query.get("cluster") or query.get("network", ()))
    named = re.match("(main|dev|test)net", cluster)
    return Reference(signature, named[0] if named else None)


def explorer_url(cluster: str | None) -> str | None:
    """None where the default serves."""
    if cluster in (None, "mainnet"):
        return None
    return f"https://explorer.solana.com/tx/{{signature}}?cluster={cluster}"


def could_be_event(payload: bytes) -> bool:
    """Before there is an IDL. A short word can be base64 by chance."""
    return len(payload) > _SHORTEST_EVENT_BYTES


def readings_by_program(
    transaction: Transaction, *, text_events: bool = False
) -> dict[str, Reading]:
    """For each program that ran. Raise MalformedTransactionError."""
    logs = transaction.meta and transaction.meta.log_messages
    logged = (found[1] for line in logs or () if (found := _INVOCATION.fullmatch(line)))
    programs = dict.fromkeys([*logged, *(call.program for call in transaction.calls())])
    return {
        program: Reader(program, could_be_event, text_events=text_events).transaction(transaction)
        for program in programs
        if is_address(program)
    }


class UnknownGameError(FairwatchError):
    def __init__(self, programs: list[str]) -> None:
        super().__init__(
            "That transaction has no event of a game that fairwatch knows. To draft a description "
            f"of one, run `fairwatch init` with no profile, and --program {' or '.join(programs)}."
        )
        self.programs = programs


class ReadyCasinoError(FairwatchError):
    def __init__(self, profile: str) -> None:
        super().__init__(f"That casino needs no set-up. Run `fairwatch run --profile {profile}`.")
        self.profile = profile


def strangers(readings: dict[str, Reading]) -> list[str]:
    """The programs that ran and could be a casino."""
    oracles = {program for own in PROGRAMS.values() for program in own}
    return [e for e in readings if e not in {*NATIVE, *INERT, *oracles} and "1111111111" not in e]


def why_no_casino(readings: dict[str, Reading]) -> FairwatchError:
    for program, profile in ready_profiles().items():
        if program in readings:
            return ReadyCasinoError(profile)
    reasons = {reading.blind_spot.reason for reading in readings.values() if reading.blind_spot}
    if NO_LOGS in reasons:
        return FairwatchError(
            "The node kept no log of that transaction. Use a node that keeps logs."
        )
    if CUT_SHORT in reasons:
        return FairwatchError(
            "That transaction's log was cut short, and what is left has no event of a casino that "
            "fairwatch knows. Give the signature of another game."
        )
    if programs := strangers(readings):
        return UnknownGameError(programs)
    return FairwatchError(
        "That transaction is not a casino's: only Solana's own programs or an oracle's ran in it. "
        "Give the signature of a bet or of its settlement, not of a transfer."
    )


class _KeepingReader(Reader):
    """Keeps the transactions, for what their events do not say."""

    def __init__(self, program: str, text_events: bool) -> None:
        super().__init__(program, could_be_event, text_events=text_events)
        self.kept: dict[str, Transaction] = {}

    def transaction(self, transaction: Transaction) -> Reading:
        reading = super().transaction(transaction)
        if not reading.blind_spot:
            self.kept[transaction.signature] = transaction
        return reading


class Sample:
    """An unbroken stretch of history, back from the tip."""

    def __init__(
        self, rpc: Rpc, program: str, progress: Progress, *, text_events: bool = False
    ) -> None:
        self.program = program
        self._reader = _KeepingReader(program, text_events)
        self._whole: list[Transaction] = []
        self.transactions = 0
        self.missed = 0
        """Listed, but not to be had."""
        self.exhausted = False
        self.cut_short = False
        """By the node's rate limit."""
        self._rpc = rpc
        self._progress = progress
        self._events: list[Event] = []
        self._queue: list[Listed] = []
        self._seen: set[str] = set()
        self._cursor: Cursor | None = None
        self._pages_left = _MAX_PAGES

    @property
    def events(self) -> list[Event]:
        """In chain order."""
        return self._events[::-1]

    @property
    def whole(self) -> list[Transaction]:
        """Those that could be read to the end, in chain order."""
        return sorted(self._whole, key=lambda each: -each.slot)[::-1]

    async def grow(self, size: int, seconds: float | None = None) -> None:
        """Read on until `size` successful transactions were asked for, or history ends.

        With `seconds`, settle for fewer if the node allows too few requests in that time.
        """
        until = math.inf if seconds is None else time.monotonic() + seconds
        fewest = min(size, self._asked + _FEWEST)
        while True:
            rate = self._rpc.rate_for("getTransaction")
            if seconds is not None:
                affordable = self._asked + rate * (until - time.monotonic())
                self.cut_short |= affordable < size
                size = int(max(fewest, min(size, affordable)))
            if (wanted := min(_BATCH, max(4, int(2 * rate)), size - self._asked)) <= 0:
                return
            while self._pages_left and len(self._queue) < wanted:
                await self._list_more()
            if not self._queue:
                self.exhausted = True
                return
            total = size if self._pages_left else min(size, self._asked + len(self._queue))
            batch, self._queue = self._queue[:wanted], self._queue[wanted:]
            self._progress(self._asked, total)
            await self._read(batch)

    async def follow(self, accounts: list[str], seconds: float) -> None:
        """Add what else these accounts saw in that stretch, from the last on, while time lasts."""
        until, first = time.monotonic() + seconds, min((e.slot for e in self._whole), default=0)
        for account in dict.fromkeys(reversed(accounts)):
            if time.monotonic() > until:
                raise RpcError(f"{seconds} seconds were too few to read them all")
            page = await list_page(self._rpc, account, 0, None)
            wanted = (e for e in page.entries if e.err is None and e.slot >= first)
            if batch := [e for e in wanted if e.signature not in self._seen][:_BATCH]:
                self._seen.update(each.signature for each in batch)
                await self._read(batch)

    @property
    def _asked(self) -> int:
        return self.transactions + self.missed

    async def _read(self, batch: list[Listed]) -> None:
        outcomes = await asyncio.gather(*map(self._fetch, batch))
        errors = [outcome for outcome in outcomes if isinstance(outcome, RpcError)]
        if len(errors) == len(batch) and (errors[0].outage or not self.transactions):
            raise errors[0]
        for reading in outcomes:
            if isinstance(reading, Reading):
                self._events += reversed(reading.events)
        self._whole += filter(None, (self._reader.kept.pop(e.signature, None) for e in batch))
        self.missed += len(errors)
        self.transactions += len(batch) - len(errors)

    async def _list_more(self) -> None:
        page = await list_page(self._rpc, self.program, 0, self._cursor)
        for entry in page.entries:
            if entry.err is None and entry.signature not in self._seen:
                self._seen.add(entry.signature)
                self._queue.append(entry)
        self._cursor = page.cursor
        self._pages_left = self._pages_left - 1 if page.cursor else 0

    async def _fetch(self, listed: Listed) -> Reading | RpcError:
        try:
            return await fetch_reading(self._rpc, self._reader, listed)
        except RpcError as error:
            return error
