"""Join revealed seeds to bets by hashing, and check a seed that a record itself gives."""

import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from hashlib import sha256
from string import hexdigits

from msgspec.structs import replace

from fairwatch.bets.judging.sheet import Sheet
from fairwatch.bets.model import CATALOG, HASH, Bet, Progress, Revealed, Skipped, commitments
from fairwatch.bets.sentences import at, say
from fairwatch.games.stake import CRASH_CHAIN_LENGTH

# Stake's whole chain and two wrong guesses. A file of forged hashes could otherwise take days.
MAX_HASHES = 3 * CRASH_CHAIN_LENGTH
LINKS_HASHED = "links of Crash's chain hashed"
_STRIDE = 256

_NOT_REVEALED = "the server seed is not yet revealed"
_HASH_AS_SEED = (
    "the hash was pasted as the server seed. The seed itself is shown only once you change to "
    "a new pair of seeds."
)
SWAPPED = "the server seed and the client seed are swapped."

_OPERATORS = sorted({scheme.operator for scheme in CATALOG.values()})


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
                links |= {found - at * _STRIDE: kept for at, kept in enumerate(trail)}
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


def spellings(seed: str) -> list[str]:
    """Most schemes hash the seed's text, so its letter case matters. The commitment decides."""
    return list(dict.fromkeys([seed, _bare(seed), _bare(seed).upper()]))


def as_typed(text: str) -> str:
    """Without what a page or a chat adds: odd spaces, wide or invisible letters, quotes, a stop."""
    plain = unicodedata.normalize("NFKC", text)
    return "".join(filter(str.isprintable, plain)).strip(" .,;\"'`“”\u2018\u2019")


class Keyring:
    """Every seed that the user or any record gave."""

    def __init__(
        self, bets: list[Bet], seeds: list[Revealed], skipped: set[Skipped], progress: Progress
    ) -> None:
        self._bets, self._given = bets, [each for each in seeds if each.given]
        self._chains = Chains(progress)
        self._commitments = {bet.commitment for bet in bets} | {bet.commitment for bet in skipped}
        operators = _OPERATORS if skipped else {bet.operator for bet in bets}
        own = {bet.server_seed for bet in bets if bet.scheme != "stake-crash"}
        self._seeds = {
            (operator, commitment): spelling
            for seed in own | {revealed.seed for revealed in seeds}
            if seed is not None
            for spelling in spellings(seed)
            for operator in operators
            for commitment in commitments(operator, spelling)
            if commitment in self._commitments
        }
        self._used = {seed.lower() for seed in self._seeds.values()}
        self._located: set[tuple[str, str]] = set()
        self._unreached: set[str] = set()
        self._walk_chains()

    def join(self, bet: Bet) -> Bet:
        """Give the bet its seed, or spell the one that it has as it was committed to."""
        if bet.commitment is None:
            return bet
        if bet.scheme != "stake-crash":
            seed = self._seeds.get((bet.operator, bet.commitment))
        elif bet.server_seed is not None:
            seed = _bare(bet.server_seed)
        else:
            seed = self._chains.hash_of(bet.commitment, bet.round) if bet.round else None
        if seed is None or (bet.server_seed and seed not in spellings(bet.server_seed)):
            return bet
        return replace(bet, server_seed=seed)

    def check(self, sheet: Sheet) -> bool:
        """Check a joined bet's commitment. Return whether its seed is fit to derive from."""
        bet = sheet.bet
        if bet.server_seed is None:
            unknown_chain = bet.scheme == "stake-crash" and bet.commitment is None
            sheet.cannot_verify("its hash chain is not known" if unknown_chain else _NOT_REVEALED)
            return False
        if bet.commitment is None:
            sheet.cannot_verify("there is no commitment to show that the seed was fixed beforehand")
            return True
        if bet.server_seed.lower() == bet.commitment:
            sheet.suspect_input(_HASH_AS_SEED)
            return False
        if bet.scheme == "stake-crash":
            if slip := misshapen_seed(bet):
                sheet.suspect_input(slip)
                return False
            return self._check_link(sheet, bet.server_seed, bet.commitment)
        return _check_hash(sheet, bet.server_seed, bet.commitment)

    def hints(self) -> Iterator[str]:
        """Explain each seed that the user gave and that opens no bet."""
        client_seeds = {bet.client_seed for bet in self._bets}
        for given in self._given:
            if _bare(given.seed) in self._used or given.seed.lower() in self._used:
                continue
            if _bare(given.seed) in self._commitments:
                yield at(given.source, _HASH_AS_SEED)
            elif given.seed in client_seeds:
                yield at(given.source, "this is the client seed. Give the revealed server seed.")
            elif _bare(given.seed) in self._unreached:
                yield at(given.source, "not tried on Crash's chain. Give fewer unmatched seeds.")
            else:
                yield at(
                    given.source,
                    "this seed hashes to no commitment in these bets. It may "
                    "belong to other bets, or have been copied wrongly.",
                )

    def _walk_chains(self) -> None:
        """Begin with the latest round, since its hash gives those of all earlier ones."""
        crashes = [bet for bet in self._bets if bet.scheme == "stake-crash"]
        claims = {
            (bet.round or CRASH_CHAIN_LENGTH, _bare(bet.server_seed), bet.commitment)
            for bet in crashes
            if bet.server_seed and bet.commitment
        }
        for latest, seed, end in sorted(claims, reverse=True):
            if self._chains.hash_of(end, latest) is None:
                self._locate(end, seed, latest)
        latest_waiting = dict(
            sorted(
                (bet.commitment, bet.round)
                for bet in crashes
                if bet.commitment and bet.round and bet.server_seed is None
            )
        )
        for seed in dict.fromkeys(_bare(given.seed) for given in self._given):
            for end, number in latest_waiting.items():
                untried = seed not in self._used and seed not in self._commitments
                if untried and self._chains.hash_of(end, number) is None:
                    self._locate(end, seed, CRASH_CHAIN_LENGTH)

    def _locate(self, end: str, seed: str, latest: int) -> None:
        try:
            if HASH.fullmatch(seed) and self._chains.locate(end, seed, latest):
                self._used.add(seed)
                self._located.add((end, seed))
        except OutOfHashesError:
            self._unreached.add(seed)

    def _check_link(self, sheet: Sheet, seed: str, end: str) -> bool:
        number = sheet.bet.round
        expected = self._chains.hash_of(end, number) if number else None
        if seed == expected or (not number and (end, seed) in self._located):
            return True
        if expected is None and seed in self._unreached:
            sheet.cannot_verify("too many hashes were tried on Crash's chain")
        elif number and seed in (self._chains.hash_of(end, number + step) for step in (-1, 1)):
            detail = "It is the hash of a neighbouring round: the number may be off by one."
            sheet.fail("commitment_mismatch", expected, seed, detail)
        else:
            detail = say(
                "It does not lead to the chain's end, {end}, in that round's steps.", end=end
            )
            observed = seed if HASH.fullmatch(seed) else "not a hash"
            sheet.fail("commitment_mismatch", expected, observed, detail)
        return False


def _check_hash(sheet: Sheet, seed: str, commitment: str) -> bool:
    operator = sheet.bet.operator
    hashes = commitments(operator, seed)
    if commitment in hashes:
        return True
    others = [name for name in _OPERATORS if commitment in commitments(name, seed)]
    if commitment in commitments(operator, sheet.bet.client_seed or ""):
        sheet.suspect_input(SWAPPED)
    elif seed.lower() in commitments(operator, commitment):
        sheet.suspect_input("the server seed and its hash are swapped.")
    elif sheet.bet.editable and commitment in commitments(operator, as_typed(seed)):
        sheet.suspect_input("the server seed fits without what copying added. Copy it exactly.")
    elif others and sheet.bet.editable:
        names = " or ".join(others)
        sheet.suspect_input(
            say("the seed is hashed in the way of {names}. Check the scheme.", names=names)
        )
    elif slip := misshapen_seed(sheet.bet):
        sheet.suspect_input(slip)
    elif sheet.bet.editable and any(commitment in commitments(operator, s) for s in _whole(seed)):
        sheet.suspect_input("the server seed lacks its first or last character. Copy all of it.")
    else:
        sheet.fail("commitment_mismatch", commitment, " or ".join(hashes) or "not hex digits")
    return False


def misshapen_seed(bet: Bet) -> str | None:
    """A hint, if a typed seed cannot be one of Stake's or Duel's."""
    seed = _bare(bet.server_seed or "")
    if not bet.editable or HASH.fullmatch(seed) or bet.operator not in ("stake", "duel"):
        return None
    hint = "the server seed has {n} characters, and should be 64 hex digits. Copy it exactly."
    return say(hint, n=len(seed))


def _whole(seed: str) -> Iterator[str]:
    """What it may have been before a selection missed one end."""
    return (whole for end in hexdigits for whole in (seed + end, end + seed))


def _bare(seed: str) -> str:
    return seed.lower().removeprefix("0x")
