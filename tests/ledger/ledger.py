"""Transactions that move money, with balances and instructions kept as the runtime keeps them."""

import struct
from base64 import b64encode
from collections import Counter
from contextlib import contextmanager

from solders.pubkey import Pubkey

from fairwatch.chain.keys import from_base58, to_base58
from tests.support.data import PROGRAM
from tests.support.rounds import digest

SYSTEM = "11111111111111111111111111111111"
TOKEN = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
TOKEN_2022 = "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb"
WRAPPED_SOL = "So11111111111111111111111111111111111111112"
RENT, FUNDS, FEE = 2_039_280, 10**12, 17_000


def key(*name):
    return to_base58(digest(*name))


OPERATOR, VAULT, ROUTER, MINT, STRANGER = map(key, ("operator", "vault", "router", "mint", "who"))


def derived_user(wallet, seed=b"player"):
    seeds = [seed, from_base58(wallet)]
    return bytes(Pubkey.find_program_address(seeds, Pubkey.from_string(PROGRAM))[0])


class Ledger:
    """One transaction. Without `listed`, transfers show only in the balances."""

    def __init__(self, *signers, listed=True):
        self.signers = signers or (OPERATOR,)
        self.listed = listed
        self.lamports = Counter({self.signers[0]: -FEE})
        self.held = {}
        self.tokens, self.units, self.fresh = {}, Counter(), set()
        self.calls, self.logs, self._depth = [], [], 0

    @contextmanager
    def call(self, program, *accounts, data=b"\x01", **parsed):
        self._depth += 1
        self.calls.append((self._depth, program, accounts, data, parsed))
        self.logs.append(f"Program {program} invoke [{self._depth}]")
        yield
        self.logs.append(f"Program {program} success")
        self._depth -= 1

    def emit(self, event):
        self.logs.append(f"Program data: {b64encode(bytes(event)).decode()}")

    def credit(self, source, to, lamports):
        """As the owner of `source` does it, with no instruction."""
        self.lamports[source] -= lamports
        self.lamports[to] += lamports

    def transfer(self, source, to, lamports):
        self.credit(source, to, lamports)
        info = {"source": source, "destination": to, "lamports": lamports}
        self._list(SYSTEM, (source, to), struct.pack("<IQ", 2, lamports), "transfer", info)

    def open(self, payer, account, lamports=RENT):
        self.held[account] = 0
        self.credit(payer, account, lamports)
        info = {"source": payer, "newAccount": account, "lamports": lamports}
        data = struct.pack("<IQQ32x", 0, lamports, 165)
        self._list(SYSTEM, (payer, account), data, "createAccount", info)

    def close(self, account, to, lamports=RENT):
        self.held.setdefault(account, lamports)
        self.credit(account, to, lamports)

    def token_account(self, owner, mint=MINT, program=TOKEN, *, opened_by=None):
        account = key(owner, mint)
        self.tokens[account] = mint, owner, program
        if opened_by:
            self.fresh.add(account)
            self.open(opened_by, account)
        return account

    def send(self, source, to, units, fee=0):
        mint, owner, program = self.tokens[source]
        self.units[source] -= units
        self.units[to] += units - fee
        info = {"source": source, "destination": to, "tokenAmount": {"amount": str(units)}}
        data = struct.pack("<BQB", 12, units, 6)
        self._list(program, (source, mint, to, owner), data, "transferChecked", info)

    def _list(self, program, accounts, data, name, info):
        if self.listed:
            with self.call(program, *accounts, data=data, type=name, info=info):
                pass

    def land(self, chain, *, as_parsed=False):
        named = (each for _, program, accounts, *_ in self.calls for each in (*accounts, program))
        keys = [*dict.fromkeys([*self.signers, *named, *self.lamports, *self.tokens])]
        outer, inner = [], {}
        for depth, program, accounts, data, parsed in self.calls:
            places = [*map(keys.index, accounts)]
            entry = {"programIdIndex": keys.index(program), "accounts": places}
            entry["data"] = to_base58(data)
            if as_parsed and parsed:
                entry = {"programId": program, "parsed": parsed}
            if depth == 1:
                outer.append(entry)
            else:
                inner.setdefault(len(outer) - 1, []).append(entry | {"stackHeight": depth})
        transaction = chain.send()
        message = transaction["transaction"]["message"]
        message |= {"accountKeys": keys, "instructions": outer}
        message["header"]["numRequiredSignatures"] = len(self.signers)
        before = [self.held.get(each, FUNDS) for each in keys]
        start = {each: FUNDS for each in self.tokens if each not in self.fresh}
        end = {each: start.get(each, 0) + self.units[each] for each in self.tokens}
        transaction["meta"] |= {
            "fee": FEE,
            "logMessages": self.logs,
            "innerInstructions": [{"index": at, "instructions": e} for at, e in inner.items()],
            "preBalances": before,
            "postBalances": [was + self.lamports[e] for was, e in zip(before, keys, strict=True)],
            "preTokenBalances": self._token_balances(keys, start),
            "postTokenBalances": self._token_balances(keys, end),
        }
        chain.seal()
        return transaction

    def _token_balances(self, keys, amounts):
        return [
            dict(zip(("mint", "owner", "programId"), self.tokens[account], strict=True))
            | {"accountIndex": keys.index(account), "uiTokenAmount": {"amount": str(amount)}}
            for account, amount in amounts.items()
        ]
