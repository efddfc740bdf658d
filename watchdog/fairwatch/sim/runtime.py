"""Transactions that move money, with signers, balances and calls as the runtime records them."""

import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any, SupportsBytes

from fairwatch.chain.keys import to_base58
from fairwatch.sim.chain import Chain, Json
from fairwatch.sim.wire import Call, log_line, truncated

SYSTEM = "11111111111111111111111111111111"
TOKEN = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
WRAPPED_SOL = "So11111111111111111111111111111111111111112"
RENT, FUNDS, SIGNATURE_FEE = 2_039_280, 10**16, 5000


def address(*name: object) -> str:
    return to_base58(sha256(repr(name).encode()).digest())


class Draft:
    """One transaction. An account that the chain has not seen holds `FUNDS`."""

    def __init__(self, *signers: str, listed: bool = True) -> None:
        """The first signer pays the fee. Without `listed`, transfers show only in the balances."""
        self.signers, self.listed = signers, listed
        self.fee = SIGNATURE_FEE * len(signers)
        self.lamports, self.units = Counter[str](), Counter[str]()
        self.held: dict[str, int] = {}
        """The lamports of accounts that it opens or closes."""
        self.tokens: dict[str, tuple[str, str, str]] = {}
        """The mint, the owner and the program of each token account."""
        self.calls: list[tuple[int, str, tuple[str, ...], bytes, Json]] = []
        self.logs: list[str] = []
        self._depth = 0

    @contextmanager
    def call(self, program: str, *keys: str, data: bytes = b"\1", **parsed: Any) -> Iterator[None]:
        self._depth += 1
        self.calls.append((self._depth, program, keys, data, parsed))
        self.logs.append(f"Program {program} invoke [{self._depth}]")
        yield
        self.logs.append(f"Program {program} success")
        self._depth -= 1

    def run(self, call: Call, *keys: str) -> None:
        with self.call(call.program, *keys):
            for step in call.steps:
                self.run(step, *keys) if isinstance(step, Call) else self.emit(step)

    def emit(self, event: SupportsBytes | str) -> None:
        self.logs.append(log_line(event))

    def credit(self, source: str, to: str, lamports: int) -> None:
        """As the owner of `source` does it, with no instruction."""
        self.lamports[source] -= lamports
        self.lamports[to] += lamports

    def transfer(self, source: str, to: str, lamports: int) -> None:
        self.credit(source, to, lamports)
        info = {"source": source, "destination": to, "lamports": lamports}
        self.record(SYSTEM, (source, to), struct.pack("<IQ", 2, lamports), "transfer", info)

    def open(self, payer: str, account: str, lamports: int = RENT) -> None:
        self.held[account] = 0
        self.credit(payer, account, lamports)
        info = {"source": payer, "newAccount": account, "lamports": lamports}
        data = struct.pack("<IQQ32x", 0, lamports, 165)
        self.record(SYSTEM, (payer, account), data, "createAccount", info)

    def close(self, account: str, to: str, lamports: int = RENT) -> None:
        self.held.setdefault(account, lamports)
        self.credit(account, to, lamports)

    def token_account(self, owner: str, mint: str, program: str = TOKEN) -> str:
        account = address(owner, mint)
        self.tokens[account] = mint, owner, program
        return account

    def send(self, source: str, to: str, units: int, fee: int = 0) -> None:
        mint, owner, program = self.tokens[source]
        self.units[source] -= units
        self.units[to] += units - fee
        if mint == WRAPPED_SOL:
            self.credit(source, to, units)
        info = {"source": source, "destination": to, "tokenAmount": {"amount": str(units)}}
        data = struct.pack("<BQB", 12, units, 9)
        self.record(program, (source, mint, to, owner), data, "transferChecked", info)

    def record(
        self, program: str, keys: tuple[str, ...], data: bytes, name: str, info: Json
    ) -> None:
        if self.listed:
            with self.call(program, *keys, data=data, type=name, info=info):
                pass

    def submit(
        self,
        chain: Chain,
        *,
        failed: bool = False,
        as_parsed: bool = False,
        blockhash: str | None = None,
    ) -> Json:
        """Put it into the current block. It also fails if it overdraws or spends rent."""
        programs = dict.fromkeys(call[1] for call in self.calls)
        named = (*self.signers, *(key for call in self.calls for key in call[2]), *self.lamports)
        keys = [*dict.fromkeys(e for e in (*named, *self.tokens) if e not in programs), *programs]
        opening = dict.fromkeys(programs, 1) | self.held
        opening |= {e: RENT + FUNDS * (t[0] == WRAPPED_SOL) for e, t in self.tokens.items()}
        before = [chain.lamports.get(e, self.held.get(e, opening.get(e, FUNDS))) for e in keys]
        start = {e: chain.units.get(e, FUNDS) for e in self.tokens if self.held.get(e) != 0}
        after = [was + self.lamports[key] for was, key in zip(before, keys, strict=True)]
        end = {each: start.get(each, 0) + self.units[each] for each in self.tokens}
        short = any(now and now < min(was, RENT) for was, now in zip(before, after, strict=True))
        if failed := failed or short or min(end.values(), default=0) < 0:
            after, end = [*before], start
            self.logs[-1] = self.logs[-1].replace("success", "failed: custom program error: 0x1770")
        after[0] -= self.fee
        chain.lamports.update(zip(keys, after, strict=True))
        chain.units |= end
        sent = chain.send(blockhash=blockhash)
        outer, inner = self._instructions(keys, as_parsed)
        signatures, message = sent["transaction"]["signatures"], sent["transaction"]["message"]
        signatures += (
            to_base58(sha256((signatures[0] + e).encode()).digest() * 2) for e in self.signers[1:]
        )
        message |= {"accountKeys": keys, "instructions": outer}
        message["header"]["numRequiredSignatures"] = len(self.signers)
        message["header"]["numReadonlyUnsignedAccounts"] = len(programs)
        sent["meta"] |= {
            "err": {"InstructionError": [len(outer) - 1, {"Custom": 6000}]} if failed else None,
            "fee": self.fee,
            "logMessages": truncated(self.logs),
            "innerInstructions": [{"index": at, "instructions": e} for at, e in inner.items()],
            "preBalances": before,
            "postBalances": after,
            "preTokenBalances": self._token_balances(keys, start),
            "postTokenBalances": self._token_balances(keys, end),
        }
        return sent

    def _instructions(self, keys: list[str], as_parsed: bool) -> tuple[list[Json], dict[int, Any]]:
        outer: list[Json] = []
        inner: dict[int, list[Json]] = {}
        for depth, program, accounts, data, parsed in self.calls:
            entry: Json = {"programIdIndex": keys.index(program), "data": to_base58(data)}
            entry["accounts"] = [*map(keys.index, accounts)]
            if as_parsed and parsed:
                entry = {"programId": program, "parsed": parsed}
            entry["stackHeight"] = depth
            (outer if depth == 1 else inner.setdefault(len(outer) - 1, [])).append(entry)
        return outer, inner

    def _token_balances(self, keys: list[str], amounts: dict[str, int]) -> list[Json]:
        return [
            dict(zip(("mint", "owner", "programId"), self.tokens[account], strict=True))
            | {"accountIndex": keys.index(account)}
            | {"uiTokenAmount": {"amount": str(amount), "decimals": 9}}
            for account, amount in amounts.items()
        ]
