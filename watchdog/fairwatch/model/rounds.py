"""Rounds, and what is known about them.

These structs are stored by position. Add a field only at the end, with a default.
"""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.events import Event
from fairwatch.chain.keys import address_of

Verdict = Literal["verified", "mismatch", "void", "open", "unverifiable"]
VERDICTS: tuple[Verdict, ...] = ("verified", "mismatch", "void", "open", "unverifiable")

OwnRecord = tuple[int | None, ...]
"""How a round went, in a form that only its game's `Steps` can read."""

ASSUMED_TIMEOUT_SLOTS = 9000
CONFIRMS = "confirms"
"""Begins the name of each total that counts rounds which confirm something."""

UNPLACED = -1
"""The counter in the key of an input that names no round; see `Game.place`."""

SCORES = f"{CONFIRMS}_score:"
"""Begins the name of the total of a rule's `Round.scores`."""
CONFIRMING_SCORE = 10
SINGLE_CLOSE, FRESH_SEED = IMPLIED_RULES = "single close", "fresh seed"
"""Every description implies these. A wrong key joins two rounds, and a casino may honestly use one
seed for many, so they need confirming too. No written rule can have such a name."""

BLOCK = "block"
"""A watch follows this to learn the order of its slot's transactions."""

_GENERATION_MARK = "~"

WRAPPED_SOL = "So11111111111111111111111111111111111111112"

_EXACT_BELOW = 2**53
_STORABLE_BELOW = 2**64

if TYPE_CHECKING:
    Plain: TypeAlias = bool | int | float | str | Sequence["Plain"] | Mapping[str, "Plain"] | None
else:
    Plain = object  # msgspec cannot decode to a recursive alias.

Row: TypeAlias = list[Plain]
"""A link or a note: a record's values in order. It is the same after storage, and in JSON."""

_Record = TypeVar("_Record")


def from_row(record: Callable[..., _Record], row: Row | None) -> _Record | None:
    """Name a row's values. `[*record]` is the way back."""
    return record(*row) if row else None


class RoundKey(Struct, frozen=True, gc=False, cache_hash=True):
    """What the events themselves say. After a counter restarts, several rounds share one key."""

    game: str
    player: str
    """Empty for a game whose rounds are shared by everyone."""
    counter: int

    @classmethod
    def parse(cls, game: str, round_id: str) -> "RoundKey | None":
        player, _, counter = round_id.partition(_GENERATION_MARK)[0].rpartition(":")
        return (
            cls(game, player, int(counter)) if counter.isdecimal() and len(counter) <= 20 else None
        )

    def round_id(self, generation: int = 1) -> str:
        base = f"{self.player}:{self.counter}" if self.player else str(self.counter)
        return base if generation == 1 else f"{base}{_GENERATION_MARK}{generation}"


class Play(Struct, array_like=True, gc=False):
    """What happened, in terms that statistics and pages can use without knowing the game.

    The stake and the payout are filled in from `Round.money`, if that is in the game's main token.
    """

    stake: float | None = None
    payout: float | None = None
    fair_return: float | None = None
    """The share of the stake that fair play returns on average."""
    multiplier_bps: float | None = None
    draw: float | None = None
    """Uniform on [0, 1) under fair play. Low values favour the house."""
    steps: OwnRecord | None = None
    voided_by: Literal["operator", "timeout", "unknown"] | None = None
    undirected: bool = False
    """Which end of `draw` favours the house is not known, so a bias to either end counts."""
    short: bool = False
    """A win paid less than its multiplier gives, and we know of no cap."""
    faces: int | None = None
    """Set if `draw` picks one of so many equal results, any of which a cheat might favour."""
    risk: int | None = None
    """What its start shows of how fast a win would grow, such as the number of mines."""
    long_shot: tuple[float, bool] | None = None
    """The chance of the bet's best wins, and whether the draw gave one, even in a void round."""
    top_multiplier_bps: float | None = None
    """The most that the bet could have paid."""
    foreseeable: bool | None = None
    """Set where a draw falls back on a value that was known beforehand, if its slot is skipped."""
    withheld: bool = False
    """It is void, and its `long_shot` is from a draw that the casino knew and did not use."""

    def most_won(self, stake: float) -> int | None:
        top = self.top_multiplier_bps
        return None if top is None else round(stake * top / 10_000)


class Money(Struct, array_like=True, omit_defaults=True, gc=False):
    """As the round's events declare it, exactly, in the token's smallest unit."""

    stake: int | None = None
    payout: int | None = None
    refund: int | None = None
    token: str | None = None
    """The mint. Default: the sheet's, or else the game's main token."""
    due: int | None = None
    """What the rules give the player, where a failed check leaves no doubt of it."""
    rounded: bool = False
    """Taken from floats that were too large to be exact."""
    received: int | None = None
    """What reached the player at the close, where the balances show that."""
    taken: int | None = None
    """What the start took from the player, where the balances show that."""

    @property
    def staked(self) -> int | None:
        """What moved if we know it, or else what was declared."""
        return self.stake if self.taken is None else self.taken

    @property
    def paid(self) -> int | None:
        """Likewise. A refund is no payout."""
        return self.payout if self.received is None or self.refund is not None else self.received


class Posting(Struct, array_like=True, frozen=True, omit_defaults=True, gc=False):
    """What a round means for the bank in one slot."""

    slot: int
    wallet: str
    """Empty if the balances do not show whose the round is."""
    token: str
    credit: int = 0
    """The change in what the bank owes the wallet. An open stake is owed too."""
    staked: int = 0
    paid: int = 0
    """With `staked`: the money that this explains."""
    win: Literal["paid", "unpaid"] | None = None
    """Set where the balances show whether a win was paid in full at its close."""
    unpaid: int = 0
    obscured_by: tuple[str, ...] = ()
    """Who signed a close whose payment we could not check, if the player may have."""
    obscured_in: str = ""
    """That close's signature."""


class Seat(Struct, array_like=True, frozen=True, gc=False):
    """One wallet's bets in a round whose key names no player."""

    wallet: str
    stake: int | None = None
    payout: int | None = None
    won: bool | None = None
    """As declared, where one wallet takes the pot."""
    share: float | None = None
    """Of that pot's stakes, and so its chance."""


class Remains(Struct, array_like=True, gc=False):
    """What a report needs of a round whose detail was pruned."""

    fingerprint: bytes
    steps: OwnRecord | None


class Watch(Struct, array_like=True, frozen=True, gc=False):
    """A round's interest in asides: inputs that name an account or a transaction, and no round."""

    handle: str
    first_slot: int
    last_slot: int
    follow: str = ""
    """An account whose own history holds them, in transactions that need not be the casino's."""

    def covers(self, slot: int) -> bool:
        return self.first_slot <= slot <= self.last_slot


class Round(Struct, array_like=True, omit_defaults=True, gc=False):
    game: str
    id: str
    player: str
    counter: int
    signature: str
    """With `slot`, `index` and `time`: the commitment's transaction, or else the first seen."""
    slot: int
    index: int | None
    time: int | None
    verdict: Verdict = "open"
    commitment: bytes | None = None
    start_slot: int | None = None
    """The slot in which `slot_hash` was captured."""
    slot_hash: bytes | None = None
    start_delay: int | None = None
    deadline: int | None = None
    """The last slot in which a close is on time."""
    close_slot: int | None = None
    close_time: int | None = None
    play: Play | None = None
    link: Row | None = None
    """Set by a game when this round and its neighbours bear on each other's verdicts.

    An empty link bears on its neighbours only by ending a run of `rule_unconfirmed`.
    """
    confirms_rules: bool = False
    """A rule that we could have wrong held here, so a round that breaks it is at fault."""
    terms: tuple[int | None, ...] | None = None
    """What its start declares for each of `Game.terms`."""
    deadline_assumed: bool = False
    """The casino declared no time-out that we accept, and none is configured."""
    unopened: bool = False
    """We lack an event that should have come before its close."""
    layouts: tuple[str, ...] = ()
    """Its events of a later version, or longer than their layout. The IDL may not fit those."""
    doubted: bool = False
    """A check failed, and proves nothing while no other round has confirmed those layouts."""
    unnumbered: bool = False
    """Its counter is our guess, or its game's need not rise by one. A skip shows nothing."""
    scores: dict[str, int] | None = None
    """For each rule that we could have wrong: how much this round says for it or against it."""
    broken: tuple[str, ...] = ()
    """Those rules that failed here."""
    source: str | None = None
    """The id of the round that reveals the seed which this one shares. Its link is our note."""
    obscured: bool = False
    """A check could not be made, and the casino may have arranged that."""
    money: Money | None = None
    """None only in a round that was stored before rounds had it."""
    remains: Remains | None = None
    sent_by_player: bool = False
    """What could not be checked may be the player's doing, by a transaction that they signed."""
    postings: tuple[Posting, ...] = ()
    """Empty unless we hold the balances of one of its transactions."""
    surplus: bool = False
    """The player got more than was due, or had less taken. That is no fault."""
    held_layouts: tuple[str, ...] | None = None
    """Set if a second close or an unchecked draw is its only fault: its `layouts` until then."""
    watches: tuple[Watch, ...] = ()
    predictable: bool = False
    """Anyone could have known its draw before betting. That is how the game is made."""
    seats: tuple[Seat, ...] = ()
    claimant: str = ""
    """With `seats`: the wallet that a fault here harms, if we can tell."""

    def seat_of(self, wallet: str) -> Seat | None:
        return next((each for each in self.seats if each.wallet == wallet), None)

    def seen_by(self, wallet: str) -> "Round":
        """With that wallet's seat and money in place of everyone's."""
        seat, money = self.seat_of(wallet), self.money
        if not (seat and money) or (self.seats == (seat,) and self.claimant == wallet):
            return self
        received = money.received if seat.won else None
        own = Money(seat.stake, seat.payout, token=money.token, received=received)
        times = seat.payout * 10_000 / seat.stake if seat.payout and seat.stake else None
        play = self.play and replace(self.play, payout=seat.payout, multiplier_bps=times)
        return replace(self, seats=(seat,), money=own, play=play)

    @property
    def key(self) -> RoundKey:
        return RoundKey(self.game, self.player, self.counter)

    @property
    def is_unpaid(self) -> bool:
        """Whether its close left a debt, which is theft at one casino and credit at another."""
        return bool(self.postings) and self.postings[-1].win == "unpaid"

    @property
    def is_payout_checked(self) -> bool:
        """Whether the balances show what its close gave. If not, that is only declared."""
        in_full = bool(self.postings) and self.postings[-1].win == "paid"
        return in_full or (self.money is not None and self.money.received is not None)

    @property
    def end_slot(self) -> int | None:
        """When the round's fate was known: at its close, or once its time-out had passed."""
        deadline, close = self.deadline, self.close_slot
        if deadline is None or (close is not None and close <= deadline):
            return close
        return deadline + 1


class Reuse(Struct, array_like=True, frozen=True, gc=False):
    commitment: bytes
    game: str
    round: str
    """The earlier round with the same commitment."""
    consecutive: bool


class RecordedHash(Struct, array_like=True, frozen=True, gc=False):
    """From our own reading of the SlotHashes sysvar: what a transaction in `slot` saw."""

    slot: int
    parent_slot: int
    parent_hash: bytes


class Context(Struct, array_like=True, frozen=True, gc=False):
    """What a round's verdict needs from outside its own events."""

    reuse: Reuse | None = None
    recorded: RecordedHash | None = None
    note: Row | None = None
    """The game's own conclusion from the neighbouring rounds."""
    layouts_confirmed: bool = False
    confirmed: tuple[str, ...] = ()
    """The rules whose failure is proof. Only those that the round has `broken` are kept true."""
    upgraded_slot: int | None = None
    """The round ran code from this slot, under which no round has confirmed our layouts yet."""
    pays_at_close: bool | None = None
    """For an unpaid round: whether other rounds show that, or that wins are claimed later."""
    partly_seen: bool = False
    """We may have missed one of its events. Kept true only if it has `broken` or a `surplus`."""
    own_cut_slot: int | None = None
    """The player signed a cut transaction here. Kept only if the round lacks its start or fails."""
    carried: tuple[Event, ...] = ()
    """The sources of its game's `carried` values, from the last slot before it to its close."""
    asides: tuple[Event, ...] = ()
    """Those that its `watches` ask for, in chain order."""


NO_CONTEXT = Context()


series_order: Callable[[Round], tuple[int, int, str]] = attrgetter("slot", "counter", "id")
"""Orders one player's rounds. Within a slot the counter decides."""


def chain_order(round_: Round) -> tuple[int, int, int, str]:
    """Orders any rounds. Where block positions are unknown, it is merely repeatable."""
    return round_.slot, -1 if round_.index is None else round_.index, round_.counter, round_.id


def complete_amounts(round_: Round, main_token: str | None, mint: bytes | None) -> None:
    """After its game has judged it, give a round both its `money` and its play's amounts."""
    play, money = round_.play, round_.money
    if money is None:
        money = round_.money = money_from_floats(play)
    money.token = money.token or (address_of(mint) if mint else main_token)
    stake, payout = money.stake, money.payout
    # A negative number stays negative under `|`, and shifts to -1.
    if ((stake or 0) | (payout or 0) | (money.refund or 0) | (money.due or 0)) >> 64:
        _forget_impossible(money)
    # Amounts in different tokens cannot be added up or compared.
    if play and (money.token is None or money.token == (main_token or WRAPPED_SOL)):
        play.stake = None if stake is None else float(stake)
        play.payout = None if payout is None else float(payout)


def money_from_floats(play: Play | None) -> Money:
    """For a game that supplies no `money`, and a round that was pruned before rounds had any."""
    if play is None:
        return Money()
    stake, payout = (None if each is None else int(each) for each in (play.stake, play.payout))
    return Money(stake, payout, rounded=max(stake or 0, payout or 0) >= _EXACT_BELOW)


def _forget_impossible(money: Money) -> None:
    """No token has such an amount, and no row could hold it."""
    for name in ("stake", "payout", "refund", "due"):
        if not 0 <= (getattr(money, name) or 0) < _STORABLE_BELOW:
            setattr(money, name, None)
