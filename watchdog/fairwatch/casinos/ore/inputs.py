"""What a round of ORE rests on: its `Reset`, Entropy's `Sample`, and the unlogged `samples`."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import chain
from struct import Struct as Layout
from struct import unpack
from typing import NamedTuple

from msgspec import Struct

from fairwatch.chain.balances import Balances
from fairwatch.chain.inputs import Input, Request
from fairwatch.chain.keys import from_base58, is_address
from fairwatch.chain.logs import invocations
from fairwatch.chain.transaction import Transaction
from fairwatch.games import ore
from fairwatch.model.game import InputSpec

ENTROPY = "3jSkUuYBoJzQPMEzTvkDFXCZUBksPamrVhrnHR9igu2X"
VAR = "BWCaDY96Xe4WkFq1M7UiCCRcChsJ3p51L5KrGzhxgm2E"
TREASURY = "45db2FSR4mcXdSVVZbKbwojU6uYDpMyhpEi7cC8nHaWG"
FEE_COLLECTOR = "DyB4Kv6V613gp2LWQTq1dwDYHGKuUEoDHnCouGUtxFiX"

_SAMPLE, _DEPLOY, _RESET, _WRAP = b"\x05", b"\x06", b"\x09", b"\x0e"
# The instruction `Log`, and then the event's discriminator.
_RESET_EVENT, _DEPLOY_EVENT = b"\x08" + bytes(8), b"\x08\x02" + bytes(7)
_FIELDS = Layout("<4Q32x6Qq")
_STAKED_ROUND = slice(57, 65)
_STAKE_LINE = re.compile(r"Round #([0-9]{1,20}): deploying ")
_REFUNDED = 2**64 - 1
_COLLECTOR_ACCOUNT, _ROUND_ACCOUNT = 3, 5
_SAMPLE_LINE = re.compile(
    r'(?:Sampled hash at slot ([0-9]{1,20}):|No hash for slot ([0-9]{1,20})\. Generated:) "(\w+)"'
)

# ORE's chain began with about this many, and a chain made for a trial has few.
_USUAL_LENGTH, _FEW = 1_000_000, 2**12
_ENDS_KEPT, _DRAWS_KEPT = 16, 1024
_ROUNDS_A_RATION = 1000
_FREE_SEARCHES = 3


class Reset(Struct, gc=False):
    round_id: int
    start_slot: int
    end_slot: int
    winning_square: int
    total_miners: int
    """Until July 2026, only those on the winning square."""
    motherlode: int
    total_deployed: int
    total_vaulted: int
    total_winnings: int
    """Since August 2026, all the SOL that is returned. Before, what the winners gained."""
    total_minted: int
    ts: int
    rng: int | None
    deployed_winning_square: int | None
    """With `rng`: only in events since January 2026."""
    fee_collector: str | None
    slot_hash: bytes | None
    seed: bytes | None
    value: bytes | None
    """With the two above: None if the log does not hold it."""
    treasury_paid: int | None
    """The lamports that this call gave the Treasury, or None if that cannot be told."""

    @property
    def refunded(self) -> bool:
        return self.winning_square == _REFUNDED


class Sample(Struct, gc=False):
    """Every field is None if the log was cut before it."""

    end_slot: int | None = None
    slot_hash: bytes | None = None
    generated: bool | None = None


def _read_reset(given: Input) -> Reset:
    events = [data for data in given.self_calls or () if data.startswith(_RESET_EVENT)]
    if len(events) != 1:
        raise ValueError(f"it holds {len(events)} ResetEvents")
    body = events[0].removeprefix(_RESET_EVENT)
    rest = body[_FIELDS.size :]
    rng, on_winner = (_u64(rest[at : at + 8]) if rest[at : at + 8] else None for at in (0, 8))
    collector = next(iter((given.accounts or [])[_COLLECTOR_ACCOUNT:]), None)
    slot_hash, seed, value = (
        _logged(given.text or (), f"var {name}: ") for name in ("slothash", "seed", "value")
    )
    numbers: tuple[int, int, int, int, int, int, int, int, int, int, int]
    numbers = _FIELDS.unpack_from(body)
    reset = Reset(*numbers, rng, on_winner, collector, slot_hash, seed, value, treasury_paid=None)
    if given.balances:
        reset.treasury_paid = _paid(given, given.balances, reset.total_vaulted)
    return reset


def _u64(raw: bytes) -> int:
    return int(unpack("<Q", raw)[0])


def staked_round(transaction: Transaction, program: str) -> int | None:
    """`DeployEvent` names it. Before December 2025, only a line of text did."""
    logs = (transaction.meta.log_messages if transaction.meta else None) or []
    for call in invocations(logs, [*transaction.calls()], {program}):
        if call.program == program and (call.data or b"").startswith(_DEPLOY):
            for data in call.self_calls:
                if data.startswith(_DEPLOY_EVENT) and len(data) >= _STAKED_ROUND.stop:
                    return _u64(data[_STAKED_ROUND])
            text = call.frame.text if call.frame else ()
            for match in filter(None, map(_STAKE_LINE.match, text)):
                return int(match[1])
    return None


def _logged(text: Sequence[str], prefix: str) -> bytes | None:
    line = next((line for line in text if line.startswith(prefix)), None)
    found = None if line is None else _hash(line.removeprefix(prefix))
    # The Var account holds zeros until it has been sampled and revealed.
    return found if found and any(found) else None


def _hash(text: str) -> bytes:
    if not is_address(text):
        raise ValueError("a hash in its log is not 32 bytes in base58")
    return from_base58(text)


def _paid(given: Input, balances: Balances, declared: int) -> int | None:
    """Anyone can add to the Treasury in the same transaction, and `Wrap` alone takes from it."""
    gain, beside = balances.gain(TREASURY), given.beside or []
    if gain <= declared:
        return None if gain < declared and any(data.startswith(_WRAP) for data in beside) else gain
    # Another call can move the round's lamports to a player, who then passes them on.
    source = (given.accounts or [])[_ROUND_ACCOUNT:][:1]
    if beside or not source:
        return declared
    others = {each.account for each in balances.changes if each.mint is None} - {TREASURY, *source}
    collector = (given.accounts or [])[_COLLECTOR_ACCOUNT]
    # What the others lost between them, apart from the fee that the round paid its collector.
    gifts = -sum(map(balances.gain, others)) + max(balances.gain(collector), 0)
    return max(declared, gain - max(gifts, 0))


def _read_sample(given: Input) -> Sample | None:
    """Anyone can have a Var of their own, and can sample ORE's again, which does nothing."""
    if (given.accounts or [])[1:2] != [VAR]:
        return None
    if given.text is None:
        return Sample()
    for match in filter(None, map(_SAMPLE_LINE.fullmatch, given.text)):
        return Sample(int(match[1] or match[2]), _hash(match[3]), generated=match[1] is None)
    return None


def _may_be_reset(text: Sequence[str]) -> bool:
    return any(line.startswith(("var ", "Ore accounts: 14")) for line in text)


def _may_be_sample(text: Sequence[str]) -> bool:
    return any(map(_SAMPLE_LINE.fullmatch, text))


INPUTS = {
    "reset": InputSpec(
        "ResetEvent",
        Request(
            "call",
            _RESET,
            frozenset({"text", "balances", "beside"}),
            may_be=_may_be_reset,
            despite_cut=True,
        ),
        _read_reset,
    ),
    "sample": InputSpec(
        "Sample",
        Request(
            "call",
            _SAMPLE,
            frozenset({"text"}),
            program=ENTROPY,
            account=VAR,
            may_be=_may_be_sample,
            despite_cut=True,
        ),
        _read_sample,
        required=False,
    ),
}


class Draw(NamedTuple):
    round_id: int
    seed: bytes
    value: bytes
    slot_hashes: tuple[bytes, ...]
    """Two if the close and its sample disagree, which is a fault of its own."""

    def fits(self, end: int) -> bool:
        samples = end - self.round_id
        return 0 <= samples < 2**64 and any(
            ore.value(slot_hash, self.seed, samples) == self.value for slot_hash in self.slot_hashes
        )


class Search:
    """What it remembers saves work. An end is returned only after it was seen to fit."""

    def __init__(self, bound: int) -> None:
        self._bound = bound
        self._ends: deque[int] = deque(maxlen=_ENDS_KEPT)
        self._found: dict[Draw, int | None] = {}
        self._fruitless: Counter[int] = Counter()

    def suggest(self, end: int) -> None:
        if end not in self._ends:
            self._ends.appendleft(end)

    def recall(self, draw: Draw) -> int | None:
        """Try only the ends that other rounds have had."""
        if (end := self._found.get(draw)) is None:
            end = next(filter(draw.fits, self._ends), None)
            if end is not None:
                self._remember(draw, end)
        return end

    def find(self, draw: Draw) -> int | None:
        if (end := self.recall(draw)) is not None or draw in self._found:
            return end
        # Where no value fits, only every eighth, 64th and 512th of them is given a search.
        ration = draw.round_id // _ROUNDS_A_RATION
        self._fruitless[ration] += 1
        if (tries := self._fruitless[ration]) <= _FREE_SEARCHES or tries in (8, 64, 512):
            ends = (draw.round_id + samples for samples in self._likeliest_first())
            end = next(filter(draw.fits, ends), None)
        if end is not None:
            self._fruitless[ration] -= 1
            self.suggest(end)
        self._remember(draw, end)
        return end

    def decide(self, own: Draw, before: Sequence[Draw], after: Sequence[Draw]) -> int | None:
        """The end that a round must have, given others of its chain of seeds, nearest first.

        A round that fits any earlier one's is sound, so that one odd round accuses no other.
        """
        known = [*map(self.recall, before)]
        if (end := self.recall(own)) is not None and end in known:
            return end
        if None in known:
            known = [*map(self.find, before)]
        if ends := [end for end in known if end is not None]:
            return next(filter(own.fits, ends), ends[0])
        return next((end for end in map(self.find, (own, *after)) if end is not None), None)

    def _remember(self, draw: Draw, end: int | None) -> None:
        self._found[draw] = end
        if len(self._found) > _DRAWS_KEPT:
            del self._found[next(iter(self._found))]

    def _likeliest_first(self) -> Iterator[int]:
        few, usual = min(_FEW, self._bound), min(_USUAL_LENGTH + 1, self._bound)
        return chain(range(few), reversed(range(few, usual)), range(usual, self._bound))
