"""Addresses and signatures in base58."""

import re
from functools import lru_cache

from based58 import b58decode, b58encode
from solders.pubkey import Pubkey

_BASE58 = re.compile("[1-9A-HJ-NP-Za-km-z]*")

# Simulated transactions leak into log streams under 64 zero bytes.
PHANTOM_SIGNATURE = "1" * 64
TOKEN_2022 = "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb"
# Programs derive a player's account from the wallet and one of these.
USUAL_SEEDS = (
    *("user", "player", "user_account", "player_account", "user_state", "player_state"),
    *("user-account", "player-account", "user_data", "user_profile", "profile", "seat", ""),
)


def to_base58(raw: bytes) -> str:
    # solders has an encoder made for 32 bytes, which is several times faster.
    return str(Pubkey(raw)) if len(raw) == 32 else b58encode(raw).decode()


def from_base58(text: str) -> bytes:
    """Raise ValueError on a character outside the alphabet."""
    return b58decode(text.encode())


def is_address(text: str) -> bool:
    return _holds_bytes(text, 32)


def is_signature(text: str) -> bool:
    return _holds_bytes(text, 64)


@lru_cache(maxsize=2**14)
def address_of(key: bytes) -> str:
    """For keys that recur, such as players': all their rounds then share one string."""
    return to_base58(key)


def derived_address(program: str, *seeds: bytes) -> str:
    return str(Pubkey.find_program_address(seeds, Pubkey.from_string(program))[0])


def is_on_curve(address: str) -> bool:
    """Whether it can have a private key, as no derived address can."""
    return is_address(address) and Pubkey.from_string(address).is_on_curve()


@lru_cache(maxsize=16)
def event_authority(program: str) -> str:
    """The account that signs a program's `emit_cpi!` calls."""
    return derived_address(program, b"__event_authority")


def _holds_bytes(text: str, size: int) -> bool:
    return (
        size <= len(text) <= 2 * size
        and _BASE58.fullmatch(text) is not None
        and len(from_base58(text)) == size
    )


@lru_cache(maxsize=2**16)
def account_of(program: str, seed: str, wallet: str) -> str | None:
    """The address that a program derives from a text and a wallet, if that is a wallet."""
    if not is_address(wallet):
        return None
    return derived_address(program, seed.encode(), from_base58(wallet))
