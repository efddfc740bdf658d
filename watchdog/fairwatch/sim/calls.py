"""Transactions in which programs call one another or print too much, logged as the runtime does."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from random import Random
from typing import NamedTuple

from fairwatch.chain.keys import to_base58
from fairwatch.sim import wire
from fairwatch.sim.chain import Chain, Json

LOG_LIMIT_BYTES = 10_000
NOISE = "Program log: " + "." * 9900
SECOND_PROGRAM = to_base58(sha256(b"the casino's second program").digest())
STRANGERS_PROGRAM = to_base58(sha256(b"a stranger's program").digest())
_VAULT, _FUNDS = to_base58(sha256(b"the casino's vault").digest()), 10**15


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


def move_lamports(transaction: Json, gain: int) -> None:
    """From the casino's vault to the one account of a call that `Chain.send` made."""
    message, meta = transaction["transaction"]["message"], transaction["meta"]
    message["instructions"][0]["accounts"].append(len(message["accountKeys"]))
    message["accountKeys"].append(_VAULT)
    meta["preBalances"] += _FUNDS, _FUNDS
    meta["postBalances"] += _FUNDS + gain, _FUNDS - gain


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


def send_noise(chain: Chain, random: Random) -> None:
    """One of the things that anyone can do, at no cost but the fee. None of them plays a game."""
    stranger = random.randbytes(32)
    forged = bytes(wire.MinesCancelled(stranger, 0, 1))
    casino = Call(chain.program, ["Program log: Instruction: InitUser"])
    choices = (
        [Call(STRANGERS_PROGRAM, [forged])],
        [Call(STRANGERS_PROGRAM, [NOISE, forged])],
        [Call(STRANGERS_PROGRAM, [casino, forged])],
        [Call(STRANGERS_PROGRAM, [NOISE, casino])],
        [Call(STRANGERS_PROGRAM, [casino, NOISE])],
        [Call(STRANGERS_PROGRAM, [NOISE]), casino],
    )
    send_calls(chain, *random.choice(choices), payer=to_base58(stranger))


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
            yield step if isinstance(step, str) else f"Program data: {b64encode(step).decode()}"
    yield f"Program {call.program} consumed 21000 of 200000 compute units"
    yield f"Program {call.program} success"
