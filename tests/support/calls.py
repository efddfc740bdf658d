"""Transactions whose instructions, logs and balances agree with each other."""

from base64 import b64encode
from typing import NamedTuple

from fairwatch.chain.keys import to_base58
from tests.support.rounds import digest

PAYER = to_base58(digest("payer"))


class Call(NamedTuple):
    program: str
    data: bytes
    accounts: list
    text: list = ()
    inner: list = ()
    events: list = ()


def transaction(slot, index, *calls, gains=None):
    keys, logs, gains = [PAYER], [], gains or {}

    def number(key):
        if key not in keys:
            keys.append(key)
        return keys.index(key)

    def run(call, depth):
        logs.append(f"Program {call.program} invoke [{depth}]")
        logs.extend(f"Program log: {line}" for line in call.text)
        logs.extend(f"Program data: {b64encode(each).decode()}" for each in call.events)
        instruction = {
            "programIdIndex": number(call.program),
            "accounts": [*map(number, call.accounts)],
            "data": to_base58(call.data),
            "stackHeight": depth,
        }
        inner = [each for callee in call.inner for each in run(callee, depth + 1)]
        logs.append(f"Program {call.program} success")
        return [instruction, *inner]

    trees = [run(call, 1) for call in calls]
    for key in gains:
        number(key)
    return {
        "slot": slot,
        "blockTime": 1_790_000_000 + slot % 10**7 * 2 // 5,
        "transactionIndex": index,
        "transaction": {
            "signatures": [to_base58(digest(slot, index) + digest(calls))],
            "message": {"accountKeys": keys, "instructions": [tree[0] for tree in trees]},
        },
        "meta": {
            "err": None,
            "fee": 5000,
            "logMessages": logs,
            "innerInstructions": [
                {"index": at, "instructions": tree[1:]} for at, tree in enumerate(trees) if tree[1:]
            ],
            "preBalances": [10**12] * len(keys),
            "postBalances": [10**12 + gains.get(key, -5000 * (key == PAYER)) for key in keys],
            "preTokenBalances": [],
            "postTokenBalances": [],
        },
    }
