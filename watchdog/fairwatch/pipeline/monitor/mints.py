"""Read each new mint's decimals from the chain, once, since they never change."""

import time
from functools import partial

from fairwatch.audit.tokens import Tokens
from fairwatch.chain.accounts import mint_decimals
from fairwatch.chain.rpc import Rpc, RpcError
from fairwatch.pipeline.monitor.role import STAGE
from fairwatch.pipeline.runtime import Runtime, repeat
from fairwatch.store.mints import save_decimals, stored_mints

_LOOK_SECONDS = 3
_MINTS_PER_LOOK = 2
# A node that lags may not have the account yet.
_ASK_AGAIN_SECONDS = 6 * 3600


async def learn_mints(runtime: Runtime, rpc: Rpc, tokens: Tokens) -> None:
    absent_until: dict[str, float] = {}

    async def look() -> None:
        known = dict.fromkeys(tokens.staked.values()) | await runtime.read(STAGE, stored_mints)
        wanted = [
            mint
            for mint, decimals in known.items()
            if decimals is None
            and mint not in tokens.named
            and absent_until.get(mint, 0) <= time.monotonic()
        ]
        for mint in wanted[:_MINTS_PER_LOOK]:
            async with rpc.vouched():
                decimals = await mint_decimals(rpc, mint)
                if decimals != await mint_decimals(rpc, mint, second_opinion=True):
                    raise RpcError("two readings of a mint disagree")
            if decimals is None:
                absent_until[mint] = time.monotonic() + _ASK_AGAIN_SECONDS
            else:
                await runtime.write(STAGE, partial(save_decimals, mint=mint, decimals=decimals))

    await repeat(look, _LOOK_SECONDS, "cannot read a token's decimals")
