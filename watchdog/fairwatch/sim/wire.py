"""The simulated casino's events and logs, packed by hand so that no decoder checks its own work."""

import struct
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from random import Random
from typing import NamedTuple, SupportsBytes

from fairwatch.chain.keys import to_base58
from fairwatch.sim.chain import Chain, Json
from fairwatch.sim.conduct import Conduct

_VERSION = b"\x01"

LOG_LIMIT_BYTES = 10_000
NOISE = "Program log: " + "." * 9900
SECOND_PROGRAM = to_base58(sha256(b"the casino's second program").digest())
STRANGERS_PROGRAM = to_base58(sha256(b"a stranger's program").digest())


@cache
def _header(name: str) -> bytes:
    return sha256(f"event:{name}".encode()).digest()[:8] + _VERSION


@dataclass(slots=True)
class MinesStarted:
    user: bytes
    nonce: int
    amount: int
    mines_count: int
    commit_hash: bytes
    slothash: bytes
    edge_bps: int = 150
    max_payout: int = 2_000_000_000
    timeout_slots: int = 9000

    def __bytes__(self) -> bytes:
        terms = (self.edge_bps, self.max_payout, self.timeout_slots)
        game = (self.user, self.nonce, self.amount, self.mines_count)
        fields = struct.pack("<32sQQB32s32sHQQ", *game, self.commit_hash, self.slothash, *terms)
        return _header("MinesGameStarted") + fields


@dataclass(slots=True)
class MinesSettled:
    user: bytes
    nonce: int
    server_seed: bytes
    slothash: bytes
    mines_count: int
    mines_mask: int
    revealed_mask: int
    bust_tile: int | None
    multiplier_bps: int
    is_win: bool
    payout: int

    def __bytes__(self) -> bytes:
        inputs = (self.user, self.nonce, self.server_seed, self.slothash, self.mines_count)
        return b"".join(
            (
                _header("MinesGameSettled"),
                struct.pack("<32sQ32s32sBII", *inputs, self.mines_mask, self.revealed_mask),
                b"\0" if self.bust_tile is None else bytes((1, self.bust_tile)),
                struct.pack("<Q?Q", self.multiplier_bps, self.is_win, self.payout),
            )
        )


@dataclass(slots=True)
class MinesCancelled:
    user: bytes
    nonce: int
    refund: int

    def __bytes__(self) -> bytes:
        fields = struct.pack("<32sQQ", self.user, self.nonce, self.refund)
        return _header("MinesGameCancelled") + fields


@dataclass(slots=True)
class CrashPrepared:
    round_id: int
    commit_hash: bytes

    def __bytes__(self) -> bytes:
        fields = struct.pack("<Q32sQQ", self.round_id, self.commit_hash, 10**11, 10**10)
        return _header("CrashRoundPrepared") + fields


@dataclass(slots=True)
class CrashStarted:
    round_id: int
    blockhash: bytes

    def __bytes__(self) -> bytes:
        return _header("CrashGameStarted") + struct.pack("<Q32s", self.round_id, self.blockhash)


@dataclass(slots=True)
class CrashFinalized:
    round_id: int
    local_e: bytes
    crash_point_bps: int
    blockhash: bytes

    def __bytes__(self) -> bytes:
        values = (self.round_id, self.local_e, self.crash_point_bps, self.blockhash)
        return _header("CrashRoundFinalized") + struct.pack("<Q32sQ32s", *values)


MinesEvent = MinesStarted | MinesSettled | MinesCancelled

MINES_NAMES = {
    MinesStarted: "MinesGameStarted",
    MinesSettled: "MinesGameSettled",
    MinesCancelled: "MinesGameCancelled",
}


JUNK = _header("MinesGameSettled") + b"junk"


def mines_payload(event: MinesEvent, *, upgraded: bool, renamed: bool) -> bytes:
    """An upgrade makes the version 2, and inserts a fee of nothing before a settle's payout."""
    payload = bytes(event)
    if renamed:
        payload = _header(MINES_NAMES[type(event)] + "V2") + payload[9:]
    if upgraded:
        fee = bytes(8 * isinstance(event, MinesSettled))
        payload = payload[:8] + b"\x02" + payload[9:-8] + fee + payload[-8:]
    return payload


class Call(NamedTuple):
    program: str
    steps: Sequence["str | bytes | Call"] = ()
    """In order: the lines that it prints, the events that it emits and the calls that it makes."""


def truncated(lines: Iterable[str]) -> list[str]:
    """A line that would reach the limit is dropped whole and not counted. The first drop shows."""
    kept, written, marked = [], 0, False
    for line in lines:
        if (total := written + len(line.encode())) < LOG_LIMIT_BYTES:
            kept.append(line)
            written = total
        elif not marked:
            kept.append("Log truncated")
            marked = True
    return kept


def log_line(step: SupportsBytes | str) -> str:
    return step if isinstance(step, str) else f"Program data: {b64encode(bytes(step)).decode()}"


def harmless_event(random: Random, user: bytes) -> bytes:
    """`idl_for` lists only the first."""
    return _header(random.choice(("NicknameSet", "AvatarSet"))) + user


def send_calls(
    chain: Chain, *calls: Call, accounts: Sequence[str] = (), payer: str | None = None
) -> None:
    """Put one transaction of these instructions into the block. It mentions the casino."""
    trees = [[*_flatten(call, 1)] for call in calls]
    programs = [program for tree in trees for program, _ in tree]
    keys = [*dict.fromkeys([payer or chain.operator, chain.program, *accounts, *programs])]

    def instruction(program: str, depth: int) -> Json:
        return {
            "programIdIndex": keys.index(program),
            "accounts": [index for index, key in enumerate(keys) if key != program],
            "data": "1",
            "stackHeight": depth,
        }

    sent = chain.send()
    sent["transaction"]["message"].update(
        accountKeys=keys, instructions=[instruction(*tree[0]) for tree in trees]
    )
    sent["meta"].update(
        logMessages=truncated(line for call in calls for line in _lines(call, 1)),
        innerInstructions=[
            {"index": index, "instructions": [instruction(*each) for each in tree[1:]]}
            for index, tree in enumerate(trees)
            if tree[1:]
        ],
    )


def noise(chain: Chain, random: Random) -> tuple[str, list[Call]]:
    """One of the things that anyone can do, at no cost but the fee. None of them plays a game."""
    stranger = random.randbytes(32)
    forged = bytes(MinesCancelled(stranger, 0, 1))
    casino = Call(chain.program, ["Program log: Instruction: InitUser"])
    choices = (
        [Call(STRANGERS_PROGRAM, [forged])],
        [Call(STRANGERS_PROGRAM, [NOISE, forged])],
        [Call(STRANGERS_PROGRAM, [casino, forged])],
        [Call(STRANGERS_PROGRAM, [NOISE, casino])],
        [Call(STRANGERS_PROGRAM, [casino, NOISE])],
        [Call(STRANGERS_PROGRAM, [NOISE]), casino],
    )
    return to_base58(stranger), random.choice(choices)


def _flatten(call: Call, depth: int) -> Iterator[tuple[str, int]]:
    yield call.program, depth
    for step in call.steps:
        if isinstance(step, Call):
            yield from _flatten(step, depth + 1)


def _lines(call: Call, depth: int) -> Iterator[str]:
    yield f"Program {call.program} invoke [{depth}]"
    for step in call.steps:
        if isinstance(step, Call):
            yield from _lines(step, depth + 1)
        else:
            yield log_line(step)
    yield f"Program {call.program} consumed 21000 of 200000 compute units"
    yield f"Program {call.program} success"


def idl_for(conduct: Conduct, usual: Json) -> Json:
    """Add the renamed events to the usual IDL, and take out what `init` could not have inferred."""

    def inferred(field: Json) -> Json:
        unknown = field["name"] in conduct.not_inferred
        return field | {"name": f"unknown_{field['name']}"} if unknown else field

    events = [
        event | {"fields": [*map(inferred, event["fields"])]}
        for event in usual["events"]
        if event["name"] not in conduct.not_inferred
    ]
    if conduct.renamed:
        mines = [event for event in events if event["name"] in MINES_NAMES.values()]
        events += [event | {"name": event["name"] + "V2"} for event in mines]
    if "event" in conduct.strangers:
        fields = [{"name": "version", "type": "u8"}, {"name": "user", "type": "pubkey"}]
        events.append({"name": "NicknameSet", "fields": fields})
    return usual | {"events": events}
