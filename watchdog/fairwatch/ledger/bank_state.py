"""What the bank keeps between runs. Its JSON is stored, by position or by the fields' names."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

from msgspec import Struct, field

from fairwatch.ledger.entries import Entry
from fairwatch.ledger.parties import Parties
from fairwatch.ledger.reserves import Reserve
from fairwatch.model.rounds import ASSUMED_TIMEOUT_SLOTS, WRAPPED_SOL, Posting

FlowKind = Literal[
    "top_up",
    "operator_withdrawal",
    "deposit",
    "withdrawal",
    "unexplained",
    "unseen_in",
    "unseen_out",
]

# So many wins that were paid at their close show that the game pays so.
CONFIRMING_WINS = 3
LAST_SLOT = 2**63 - 1


class Posted(Struct, array_like=True, frozen=True, gc=False):
    """A round's posting, or with a sign of -1 one that a later judgement took back."""

    game: str
    round: str
    posting: Posting
    sign: int = 1

    @property
    def slot(self) -> int:
        return self.posting.slot


class Flow(NamedTuple):
    """A movement of the bank that belongs to no round."""

    slot: int
    signature: str
    time: int | None
    token: str
    kind: FlowKind
    holder: str
    amount: int


class Account(Struct, array_like=True, omit_defaults=True, gc=False):
    """One wallet's, in one token. Stored by position."""

    credit: int = 0
    played: bool = False
    """Until then its deposits may be a backer's capital, and do not count as owed."""
    may_take: int = 0
    """Beyond its credit: the most that its bets in a pot can have won."""
    unpaid: int = 0
    """Its wins that were not paid at the close, and have not been claimed."""
    unpaid_slot: int = 0
    first_unpaid: int = 0
    """The first of those. `unpaid_slot` is since when wins are credit, if it is claimed."""


class Habits(Struct):
    """How the casino pays, which tells an unpaid win from one that waits to be claimed."""

    paid_slots: dict[str, list[int]] = {}
    """By game: of the first few wins that were paid at their close."""
    credited_since: int | None = None
    last_paid: dict[str, int] = {}
    """By game: the slot of the latest such win."""
    waited_until: int = 0
    """A win of this slot has had a time-out in which to be claimed, or all the record there is."""

    @classmethod
    def given(cls, games: Iterable[str], pays_at_close: bool) -> Self:
        """On someone's word, for a round that is judged without the others."""
        if pays_at_close:
            return cls({game: [0] * CONFIRMING_WINS for game in games}, waited_until=LAST_SLOT)
        return cls(credited_since=0)

    def pays_at_close(self, game: str, slot: int) -> bool | None:
        """What is learnt reaches back by one time-out, as the first example may come late."""
        if self.credited_since is not None and slot >= self.credited_since:
            return False
        reach = slot + ASSUMED_TIMEOUT_SLOTS
        paid = self.paid_slots.get(game, [])
        # Until another win is paid, this may be the first of those that are credited.
        lasted = slot <= max(self.last_paid.get(game, 0), self.waited_until)
        return (lasted and len(paid) == CONFIRMING_WINS and reach >= paid[-1]) or None


class UnpaidWin(Struct, array_like=True, gc=False):
    game: str
    round: str
    slot: int
    pays_at_close: bool | None = None
    """As it was last judged."""


class BankState(Struct):
    parties: Parties = field(default_factory=Parties)
    habits: Habits = field(default_factory=Habits)
    reserves: dict[str, Reserve] = {}
    """By token."""
    first_slot: int | None = None
    betting: bool = False
    unpaid: list[UnpaidWin] = []
    """The latest rounds whose verdict a change of `habits` could change."""
    waiting: list[Entry] = []
    waiting_postings: list[Posted] = []
    """With `waiting`: held back until the bank is known."""
    booked_slot: int = 0
    paid_slot: int = 0
    """Before this slot, wins left the bank at their close."""
    has_pots: bool = False
    stated: dict[str, list[str]] | None = None
    """The `[ledger]` table by which the books were begun."""

    def is_principal(self, token: str) -> bool:
        """Anyone can make a token and a pool of it, and run that pool dry."""
        most = max(reserve.movements for reserve in self.reserves.values())
        return token == WRAPPED_SOL or 4 * self.reserves[token].movements >= most
