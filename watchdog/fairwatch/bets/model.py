"""What a history holds, whatever shape it came in, and the schemes that give each bet's outcome.

No field holds an address or an account.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, TypeVar

from msgspec import Struct

from fairwatch.bets.sentences import at, say
from fairwatch.games import cloudbet, duel, guide, sixproclub, stake

Outcome = Decimal | int | str | tuple[int, ...] | tuple[str, ...]
Progress = Callable[[str, int], None]
"""Takes what is being counted, such as "bets checked", and the count so far."""

HIDDEN_CARD = "?"
HASH = re.compile("[0-9a-f]{64}")

Derived = Outcome | Fraction | None
T = TypeVar("T")


class Terms(Struct, frozen=True, kw_only=True, gc=False):
    """What the player chose."""

    stake: Decimal | None = None
    target: Decimal | None = None
    manual: bool = False
    """The player left a round of Crash by hand, before the target."""
    over: bool | None = None
    mines: int | None = None
    rows: int | None = None
    risk: str | None = None
    cards: int | None = None
    picks: tuple[int, ...] | None = None
    """The tiles opened in Mines, or the numbers chosen in Keno."""
    options: int | None = None
    """6proclub's tiles or doors."""
    hazards: int | None = None
    """6proclub's curses or covered zones."""
    steps: int | None = None
    """6proclub's picks, levels or kicks that succeeded."""


class Bet(Struct, frozen=True, kw_only=True, gc=False):
    source: str
    scheme: str
    id: str | None = None
    public_id: str | None = None
    """What the casino's site calls the bet, if that is not its id."""
    server_seed: str | None = None
    client_seed: str | None = None
    commitment: str | None = None
    nonce: int | None = None
    round: int | None = None
    """Crash's round number. At Stake, that is the distance from the end of the hash chain."""
    drand_signature: bytes | None = None
    drand_round: int | None = None
    placed_at_ms: int | None = None
    terms: Terms = Terms()
    requested: Terms | None = None
    """The terms as sent, where a capture holds both sides."""
    outcome: Outcome | None = None
    hands: int | None = None
    """The player's hands, if the cards were gathered from a table and not listed as dealt."""
    won: bool | None = None
    multiplier: Decimal | None = None
    payout: Decimal | None = None
    edge_percent: Decimal | None = None
    currency: str | None = None
    active: bool = False
    mines_implied: bool = False
    """The number of mines was not given, and is that of the tiles listed."""
    editable: bool = False
    """A flat record: a person or a spreadsheet may have written it, and not the casino."""

    @property
    def operator(self) -> str:
        return CATALOG[self.scheme].operator

    @property
    def game(self) -> str:
        return CATALOG[self.scheme].game


class Revealed(Struct, frozen=True):
    """A server seed that is not yet tied to any bet."""

    seed: str
    source: str
    given: bool = False
    """It was given for these bets, so it is tried on Crash's chain, and named if it opens none."""


class Pair(Struct, frozen=True):
    """Duel's record of a change of seeds."""

    source: str
    commitment: str
    promised: str | None
    """The commitment of the next pair, shown before the player chooses its client seed."""
    opens: str | None
    """The commitment of the seed that it reveals: its own, or that of the pair before."""


class Skipped(Struct, frozen=True, gc=False):
    """A bet on a game that we cannot check. If it took a nonce, that nonce is no gap."""

    kind: str
    id: str | None
    commitment: str | None = None
    client_seed: str | None = None
    nonce: int | None = None


class Unreadable(Struct, frozen=True):
    source: str
    reason: str

    def __str__(self) -> str:
        return at(self.source, self.reason)


Entry = Bet | Revealed | Pair | Skipped | Unreadable


class Scheme(NamedTuple):
    operator: str
    game: str
    stated_return: Fraction | None = None
    confirmed: bool = True
    """False if we may have the derivation wrong, so that another result is no proof."""


_ORIGINALS = ("dice", "limbo", "crash", "mines", "plinko", "keno")


CATALOG = {
    **{f"stake-{game}": Scheme("stake", game, stake.RETURN) for game in _ORIGINALS},
    "stake-blackjack": Scheme("stake", "blackjack"),
    **{f"duel-{game}": Scheme("duel", game, 1 - duel.EDGE) for game in _ORIGINALS},
    "duel-blackjack": Scheme("duel", "blackjack"),
    "cloudbet-mines": Scheme("cloudbet", "mines", confirmed=False),
    **{
        f"cloudbet-mines-{reading}": Scheme("cloudbet", "mines", confirmed=False)
        for reading in cloudbet.READINGS
    },
    "guide-dice": Scheme("guide", "dice"),
    "guide-dice-hmac": Scheme("guide", "dice", confirmed=False),
    "6proclub-mines": Scheme("6proclub", "mines", sixproclub.MINES_RETURN),
    "6proclub-tower": Scheme("6proclub", "tower", sixproclub.TOWER_RETURN),
    "6proclub-penalty": Scheme("6proclub", "penalty", sixproclub.PENALTY_RETURN),
}


SCHEMES: tuple[str, ...] = tuple(CATALOG)


def commitments(operator: str, seed: str) -> list[str]:
    """Return each hash by which the operator could have committed to this seed."""
    if operator == "6proclub":
        return sixproclub.commitments(seed)
    if operator == "duel":
        try:
            return [duel.commitment(bytes.fromhex(seed))]
        except ValueError:
            return []
    return [{"stake": stake, "cloudbet": cloudbet, "guide": guide}[operator].commitment(seed)]


def readings(bet: Bet) -> list[cloudbet.Reading]:
    """Return the readings of Cloudbet's description that this bet's scheme allows."""
    return [e for e in cloudbet.READINGS if bet.scheme in ("cloudbet-mines", f"cloudbet-mines-{e}")]


def outcomes(bet: Bet) -> dict[str, Derived]:
    """Return what the seeds give: under each reading for Cloudbet, and otherwise under ""."""
    if bet.operator == "6proclub":
        raise ValueError("6proclub does not publish how its seeds make a layout")
    seed = need(bet.server_seed, "server seed")
    if bet.scheme == "stake-crash":
        return {"": stake.crash(seed, bet.client_seed or stake.CRASH_SALT)}
    if bet.scheme == "duel-crash":
        return {"": duel.crash(duel_key(seed), need(bet.drand_signature, "drand signature"))}
    client, nonce = need(bet.client_seed, "client seed"), need(bet.nonce, "nonce")
    if bet.operator == "cloudbet":
        mines = need(bet.terms.mines, "number of mines")
        boards = {name: cloudbet.mines(seed, client, nonce, mines, name) for name in readings(bet)}
        return {reading: tuple(board) if board else None for reading, board in boards.items()}
    if bet.operator == "guide":
        keyed = bet.scheme == "guide-dice-hmac"
        return {"": Decimal(repr(guide.dice(seed, client, nonce, keyed=keyed)))}
    return {"": _original(bet, seed, client, nonce)}


def duel_key(seed: str) -> bytes:
    try:
        return bytes.fromhex(seed)
    except ValueError:
        raise ValueError("Duel's server seed must be 64 hex digits. Copy all of it") from None


def need(value: T | None, name: str) -> T:
    if value is None:
        raise ValueError(say("the {name} is missing", name=name))
    return value


def show(value: Derived) -> str:
    """Write an outcome as the casino displays it."""
    if isinstance(value, Fraction):
        return str(cut(value))
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def cut(exact: Fraction) -> Decimal:
    """Cut a result to two decimals, as Stake does for display."""
    return Decimal(int(exact * 100)).scaleb(-2)


def _original(bet: Bet, seed: str, client: str, nonce: int) -> Derived:
    """Stake and Duel offer the same games, and differ in whether the seed is text or bytes."""
    casino, key = (stake, seed) if bet.operator == "stake" else (duel, duel_key(seed))
    inputs, terms = (key, client, nonce), bet.terms
    calls: dict[str, Callable[[], Derived]] = {
        "dice": lambda: casino.dice(*inputs),
        "limbo": lambda: casino.limbo(*inputs),
        "keno": lambda: tuple(casino.keno(*inputs)),
        "mines": lambda: tuple(casino.mines(*inputs, need(terms.mines, "number of mines"))),
        "plinko": lambda: casino.plinko(*inputs, need(terms.rows, "number of rows")),
        "blackjack": lambda: tuple(casino.blackjack(*inputs, need(terms.cards, "number of cards"))),
    }
    return calls[bet.game]()
