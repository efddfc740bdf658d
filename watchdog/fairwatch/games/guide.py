"""The dice of a generic guide to provably fair games. No casino is known to use it."""

import hmac
from hashlib import sha256

__all__ = ["commitment", "dice", "digest"]


def commitment(server_seed: str) -> str:
    """Return the hash shown before play."""
    return sha256(server_seed.encode()).hexdigest()


def digest(server_seed: str, client_seed: str, nonce: int, *, keyed: bool = False) -> bytes:
    """Return a roll's random bytes.

    The guide's code hashes all three inputs. Its prose says HMAC without saying of what, so
    `keyed` assumes the usual form: the server seed as the key, `client_seed:nonce` as the message.
    """
    if keyed:
        return hmac.digest(server_seed.encode(), f"{client_seed}:{nonce}".encode(), "sha256")
    return sha256(f"{server_seed}:{client_seed}:{nonce}".encode()).digest()


def dice(server_seed: str, client_seed: str, nonce: int, *, keyed: bool = False) -> float:
    """Return the roll, from 0 to 99.999. It is a double because the guide's is."""
    drawn = int(digest(server_seed, client_seed, nonce, keyed=keyed).hex()[:13], 16)
    return min(99.999, drawn / 2**52 * 100)
