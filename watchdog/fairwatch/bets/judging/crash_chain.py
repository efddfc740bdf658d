"""Stake's Crash: each round's hash hashes to the one before, down to a published end."""

from bisect import bisect_left
from hashlib import sha256

from fairwatch.bets.model import Progress
from fairwatch.games.stake import CRASH_CHAIN_LENGTH

# Stake's whole chain and two wrong guesses. A file of forged hashes could otherwise take days.
MAX_HASHES = 3 * CRASH_CHAIN_LENGTH
LINKS_HASHED = "links of Crash's chain hashed"
_STRIDE = 256


class OutOfHashesError(Exception):
    """Finding this hash on its chain would pass `MAX_HASHES`."""


class Chains:
    """Walks each chain once, and keeps every 256th link, from which any other is soon reached."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._hashed = 0
        self._rounds: dict[str, list[int]] = {}
        self._links: dict[str, dict[int, bytes]] = {}

    def hash_of(self, end: str, round_number: int) -> str | None:
        """Return a round's hash, if that of the same or a later round has been located."""
        rounds = self._rounds.get(end, [])
        index = bisect_left(rounds, round_number)
        if index == len(rounds):
            return None
        link = self._links[end][rounds[index]]
        for _ in range(rounds[index] - round_number):
            link = sha256(link).hexdigest().encode()
        return link.decode()

    def locate(self, end: str, round_hash: str, latest: int = CRASH_CHAIN_LENGTH) -> int | None:
        """Return the round that this hash belongs to, if it is on the chain up to `latest`."""
        links = self._links.setdefault(end, {0: end.encode()})
        trail: list[bytes] = []
        known = {link: number for number, link in links.items()}
        link, allowed = round_hash.encode(), MAX_HASHES - self._hashed
        for steps in range(latest + 1):
            if link in known:
                found = known[link] + steps
                links |= {found - at * _STRIDE: each for at, each in enumerate(trail)}
                self._rounds[end] = sorted(links)
                return found
            if steps % _STRIDE == 0:
                if steps >= allowed:
                    raise OutOfHashesError
                trail.append(link)
                self._hashed += _STRIDE
                self._progress(LINKS_HASHED, self._hashed)
            link = sha256(link).hexdigest().encode()
        return None
