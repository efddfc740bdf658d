"""One transaction as the ledger holds it: who signed, and what each holder gained in each token."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.balances import Change, Movements
from fairwatch.model.rounds import WRAPPED_SOL

_MINT = attrgetter("mint")

Holding = tuple[str, str]
"""A wallet or an account of lamports, and a mint. SOL goes by the mint of wrapped SOL."""


Parts = tuple[tuple[str, int, int], ...]


class Gain(Struct, array_like=True, frozen=True, gc=False):
    holder: str
    token: str
    amount: int
    """The network's fee is left out."""
    after: int
    parts: Parts = ()
    """Each account's address, gain and balance. Empty if it is all the holder's own lamports."""

    def by_account(self) -> list["Gain"]:
        parts = self.parts or ((self.holder, self.amount, self.after),)
        return [Gain(account, self.token, amount, after) for account, amount, after in parts]


class Unfetched(NamedTuple):
    """What the logs say of transactions whose balances we never got."""

    stakes: int = 0
    wins: int = 0
    calls: int = 0
    """Those with no event of a round."""
    undeclared: bool = False
    """Some are of rounds whose events do not give their money."""


class Entry(Struct, array_like=True, omit_defaults=True, gc=False):
    """Stored by position. Add a field only at the end, with a default."""

    signature: str
    slot: int
    index: int | None
    time: int | None
    signers: list[str]
    gains: list[Gain]
    failed: bool = False
    game: str = ""
    """With `player`: of the first round that it has an event of. A shared round gives its id."""
    player: str = ""
    harmless: bool = False
    """Its event explains what it moves: it is ignored, or declares no amount of its own."""
    betting: bool | None = None
    """Set by the events of a game with a pot: whether bets are taken from now on."""
    multiplier: float | None = None
    """Set by the close of such a round: the most that a bet can be multiplied by."""
    unread: Literal["program", "sender"] | None = None
    """Set as it is booked, if it may hide play: whose doing that may be."""
    unfetched: Unfetched | None = None
    """Set if this only stands in for some of a slot's transactions."""
    declared: int | None = None
    """The stake and the payment of that round's event, where its game's events give them."""
    program: str = ""
    """Of that round's game, unless it is the casino's main one."""

    @property
    def taken(self) -> int:
        """From its signers, by a call that is no event of a round."""
        if self.game or self.harmless:
            return 0
        return max([0, *(-gain.amount for gain in self.gains if gain.holder in self.signers)])


def chain_place(entry: Entry) -> tuple[int, int, str]:
    """Where places in a block are unknown, it is merely repeatable."""
    return entry.slot, entry.index or 0, entry.signature


def best_entries(entries: Iterable[Entry]) -> list[Entry]:
    """One of each transaction, in chain order. One that names a round is preferred."""
    best: dict[str, Entry] = {}
    for entry in entries:
        if entry.game or entry.signature not in best:
            best[entry.signature] = entry
    return sorted(best.values(), key=chain_place)


def gains_in(movements: Movements) -> list[Gain]:
    """A holder's token accounts count together."""
    balances = movements.balances
    gains: dict[Holding, Gain] = {}
    for change in balances.changes:
        holding = holder, token = change.owner or change.account, change.mint or WRAPPED_SOL
        amount, after = change.after - change.before, change.after
        if change.account == balances.fee_payer and change.mint is None:
            amount += balances.fee
        other = gains.get(holding)
        parts: Parts = ((change.account, amount, after),) if other or change.owner else ()
        if other:
            amount, after = amount + other.amount, after + other.after
            parts += other.parts or ((holder, other.amount, other.after),)
        gains[holding] = Gain(holder, token, amount, after, parts)
    return [*gains.values()]


def unwrapped(movements: Movements) -> Movements:
    """With wrapped SOL as lamports that the token account's owner holds."""
    changes = movements.balances.changes
    if WRAPPED_SOL not in map(_MINT, changes):
        return movements
    wrapped = {change.account: change for change in changes if change.mint == WRAPPED_SOL}
    # The account's lamports follow its tokens, and show its rent and a pending sync as well.
    lamports = {change.account: change for change in changes if change.mint is None}
    others = [change for change in changes if change.account not in wrapped]
    for account, tokens in wrapped.items():
        own = lamports.get(account, tokens)
        others.append(Change(account, own.before, own.after, owner=tokens.owner))
    steps = [
        replace(
            step,
            moves=[
                replace(move, tokens=False) if wrapped.keys() & {move.source, move.to} else move
                for move in step.moves
            ],
        )
        for step in movements.steps
    ]
    return Movements(movements.signers, steps, replace(movements.balances, changes=others))
