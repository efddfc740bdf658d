"""From the wallet that a player knows to the user account that the casino's events name."""

from functools import lru_cache

from fairwatch.audit.casino import Casino
from fairwatch.audit.payments.seeds import likely_seeds
from fairwatch.chain import keys
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.store.lookups import Lookups
from fairwatch.store.session import Session
from fairwatch.store.wallets import paid_for


def accounts_of(session: Session, casino: Casino, address: str) -> list[str]:
    """Those with rounds: the address itself, those derived from it, and those it was paid for.

    A seed can be guessed freely, since a wrong one derives an address that has never played.
    """
    derived = (keys.account_of(casino.program, seed, address) for seed in _seeds(casino))
    candidates = [address, *filter(None, derived), *paid_for(session.connection, address)]
    return Lookups(session.connection).players_among(candidates)


def player_behind(session: Session, casino: Casino, address: str) -> str:
    """The first of `accounts_of`, or else the address."""
    own = Lookups(session.connection).players_among([address])
    return next(iter(own or accounts_of(session, casino, address)), address)


@lru_cache(maxsize=4)
def _seeds(casino: Casino) -> list[str]:
    rules = (rule for kinds in casino.rules.payments.values() for rule in kinds.values())
    configured = (each.wallet_seed for each in rules if each.wallet_seed is not None)
    return [*dict.fromkeys([*configured, *likely_seeds(casino.layouts.at(MAX_SLOT).document)])]
