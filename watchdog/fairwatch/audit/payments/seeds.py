"""The texts with which a program may derive a user account from a wallet."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fairwatch.audit.payments.rules import SOL, PaymentRule

_USUAL_SEEDS = (
    *("user", "player", "user_account", "player_account", "user_state", "player_state"),
    *("user-account", "player-account", "user_data", "user_profile", "profile", "seat", ""),
)


def likely_seeds(idl_document: Any) -> list[str]:
    return [*dict.fromkeys([*_seeds_in(idl_document), *_USUAL_SEEDS])]


def _seeds_in(document: Any) -> Iterator[str]:
    """The constant seeds that an Anchor IDL gives for its derived accounts."""
    unread = [document.get("instructions")]
    while unread:
        value = unread.pop()
        if isinstance(value, dict) and value.get("kind") == "const":
            with suppress(TypeError, ValueError):
                seed = value.get("value")
                text = bytes(seed).decode() if isinstance(seed, list) else seed
                yield PaymentRule(tokens=[SOL], wallet_seed=text).wallet_seed or ""
        elif isinstance(value, dict | list):
            unread += value.values() if isinstance(value, dict) else value
