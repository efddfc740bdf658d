"""Transactions that move money, with balances and instructions kept as the runtime keeps them."""

from solders.pubkey import Pubkey

from fairwatch.chain.keys import from_base58, to_base58
from fairwatch.sim.runtime import FUNDS, RENT, SYSTEM, TOKEN, WRAPPED_SOL, Draft
from tests.support.data import PROGRAM
from tests.support.rounds import digest

__all__ = ["FUNDS", "RENT", "SYSTEM", "TOKEN", "WRAPPED_SOL"]

TOKEN_2022 = "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb"
FEE = 17_000


def key(*name):
    return to_base58(digest(*name))


OPERATOR, VAULT, ROUTER, MINT, STRANGER = map(key, ("operator", "vault", "router", "mint", "who"))


def derived_user(wallet, seed=b"player"):
    seeds = [seed, from_base58(wallet)]
    return bytes(Pubkey.find_program_address(seeds, Pubkey.from_string(PROGRAM))[0])


class Ledger(Draft):
    """One transaction in a block of its own, on accounts that have no past."""

    def __init__(self, *signers, listed=True):
        super().__init__(*signers or (OPERATOR,), listed=listed)
        self.fee = FEE

    def token_account(self, owner, mint=MINT, program=TOKEN, *, opened_by=None):
        account = key(owner, mint)
        self.tokens[account] = mint, owner, program
        if opened_by:
            self.open(opened_by, account)
        return account

    def land(self, chain, *, as_parsed=False):
        chain.lamports, chain.units = {}, {}
        transaction = self.submit(chain, as_parsed=as_parsed)
        chain.seal()
        return transaction
