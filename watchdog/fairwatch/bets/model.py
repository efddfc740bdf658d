"""What a history holds, whatever shape it came in. No field holds an address or an account."""

import re
from collections.abc import Callable
from decimal import Decimal

from msgspec import Struct

from fairwatch.bets.sentences import at

Outcome = Decimal | int | str | tuple[int, ...] | tuple[str, ...]
Progress = Callable[[str, int], None]
"""Takes what is being counted, such as "bets checked", and the count so far."""

HIDDEN_CARD = "?"
HASH = re.compile("[0-9a-f]{64}")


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
    editable: bool = False
    """A flat record: a person or a spreadsheet may have written it, and not the casino."""


class Revealed(Struct, frozen=True):
    """A server seed that is not yet tied to any bet."""

    seed: str
    source: str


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


Entry = Bet | Revealed | Skipped | Unreadable
