"""Work out who the operator and the bank are, from who signs rounds and whose money they move.

Shares are by the money that rounds put at stake, so neither a stranger's dust nor money that they
pass between their own wallets makes anybody either. What is learnt stays learnt.
"""

from collections.abc import Container, Sequence
from operator import attrgetter
from typing import Self

from msgspec import Struct

from fairwatch.ledger.entries import Entry, Gain
from fairwatch.ledger.rules import LedgerSettings

# A sample is looked at each time that it has doubled, and is then begun again for new keys.
_FIRST_LOOK, _ENOUGH, _SAMPLE = 16, 128, 1024
_FEWEST_PLAYERS, _LEAST_SHARE, _MOST_LEAD = 3, 0.25, 0.9
_AMOUNT = attrgetter("amount")


class Support(Struct, array_like=True):
    """For one key or account, within one sample."""

    weight: float = 0
    players: list[str] = []
    """The first few."""
    has_paid: bool = False
    played: float = 0
    """What rounds moved for it, less what its other transactions have counted for."""
    leader: str = ""
    lead: float = 0
    """With `leader`: a running majority vote, by money, among those that it deals with."""

    @property
    def has_crowd(self) -> bool:
        """A player deals with the bank alone, whatever dust strangers send them."""
        return self.lead < _MOST_LEAD * self.weight

    def add(self, weight: float, player: str) -> None:
        self.weight += weight
        self.lead += weight if player == self.leader else -weight
        if self.lead < 0:
            self.leader, self.lead = player, -self.lead
        if len(self.players) < _FEWEST_PLAYERS and player not in self.players:
            self.players.append(player)


class Poll(Struct, array_like=True):
    """Among the transactions of one kind."""

    transactions: int = 0
    weight: float = 0
    support: dict[str, Support] = {}

    def vote(self, weight: float, player: str, candidates: list[str]) -> None:
        self.transactions += 1
        self.weight += weight
        for candidate in candidates:
            self.of(candidate).add(weight, player)

    def of(self, candidate: str) -> Support:
        return self.support.get(candidate) or self.support.setdefault(candidate, Support())

    def winners(self, known: Container[str] = ()) -> dict[str, float]:
        """Each with its share. One that is `known` from elsewhere needs no crowd."""
        return {
            candidate: support.weight / self.weight
            for candidate, support in self.support.items()
            if (len(support.players) == _FEWEST_PLAYERS or candidate in known)
            and support.weight >= _LEAST_SHARE * self.weight
        }


class Parties(Struct):
    operators: dict[str, float] = {}
    """Each key, with the share of rounds' money that it signed for when it was learnt."""
    bank: dict[str, dict[str, float]] = {}
    """By token: each holder, with the share of that token's money which it moved."""
    sampled: int = 0
    signing: dict[str, dict[str, Poll]] = {}
    """By game, and by token, which is empty where nothing moved."""
    moving: dict[str, Poll] = {}
    """By token, and then the program unless it is the main one: each may have its own bank."""
    played_in: set[str] = set()
    """The tokens in which rounds took stakes."""
    operated: set[str] = set()
    """The games whose operator is known."""
    banked: set[str] = set()
    """The further programs' polls that have found a bank."""

    @classmethod
    def of_sample(cls, entries: Sequence[Entry], played_in: set[str]) -> Self:
        """Judged once, on as many of the latest as one sample holds."""
        polled = cls(played_in=played_in)
        for entry in entries[1 - _SAMPLE :]:
            polled.learn(entry)
        parties = cls(signing=polled.signing, moving=polled.moving, played_in=played_in)
        parties.conclude()
        return parties

    def learn(self, entry: Entry, playing: Container[tuple[int, str]] = ()) -> None:
        """`playing` has each slot and wallet that a round posted to."""
        if entry.failed:
            return
        moved = [gain for gain in entry.gains if gain.amount]
        # One who closes their own round, unaided, is playing even if no money moves.
        own = entry.declared is None and all((entry.slot, e) in playing for e in entry.signers)
        if entry.game and not (own and entry.signers):
            self._poll_signers(entry, moved)
        # An account that is opened or closed holds rent or one game's stake, and is nobody.
        lasting = [gain for gain in moved if gain.after not in (0, gain.amount)]
        for token in {gain.token for gain in lasting}:
            self._poll_holders(entry, token, [gain for gain in lasting if gain.token == token])
        self.sampled += 1
        if self.sampled >= _FIRST_LOOK and self.sampled.bit_count() == 1:
            self.conclude()
        if self.sampled == _SAMPLE:
            self.sampled, self.signing, self.moving = 0, {}, {}

    def conclude(self) -> None:
        """A small sample only fills in what is missing: a few can be most of it by chance."""
        enough = self.sampled >= _ENOUGH
        for game, polls in self.signing.items():
            # Anyone can make a token, and be most of the play in it.
            usual = max(polls, key=lambda token: (bool(token), polls[token].transactions))
            for poll in filter(None, (polls[usual], polls.get(""))):
                if (enough or game not in self.operated) and (winners := poll.winners()):
                    self.operators = winners | self.operators
                    self.operated.add(game)
        known = {holder for holders in self.bank.values() for holder in holders}
        for name, poll in self.moving.items():
            token, _, program = name.partition(" ")
            has_bank = name in self.banked if program else token in self.bank
            found = poll.winners(known) if enough or not has_bank else {}
            crowded = {key: share for key, share in found.items() if poll.support[key].has_crowd}
            for holder, share in (crowded if crowded or has_bank else found).items():
                # One that only ever takes money, in a token that no round moves, collects fees.
                if poll.support[holder].has_paid or token in self.played_in:
                    self.bank.setdefault(token, {}).setdefault(holder, share)
                    self.banked.update([name] if program else ())

    def is_operator(self, key: str, settings: LedgerSettings) -> bool:
        return key in (settings.operators or self.operators)

    def is_bank(self, gain: Gain, settings: LedgerSettings) -> bool:
        return gain.holder in (settings.bank or self.bank.get(gain.token) or ())

    def _poll_signers(self, entry: Entry, moved: list[Gain]) -> None:
        # One who signs alone, and whose own money moves, is playing.
        if len(entry.signers) == 1 and any(gain.holder == entry.signers[0] for gain in moved):
            return
        largest = max(moved, key=_size, default=None)
        polls = self.signing.setdefault(entry.game, {})
        token = largest.token if largest else ""
        poll = polls.get(token) or polls.setdefault(token, Poll())
        poll.vote(_at_stake(entry, _size(largest) if largest else 1), entry.player, entry.signers)

    def _poll_holders(self, entry: Entry, token: str, moved: list[Gain]) -> None:
        payer, payee = min(moved, key=_AMOUNT), max(moved, key=_AMOUNT)
        if payer.amount > 0 or payee.amount < 0:
            return
        among = f"{token} {entry.program}" if entry.program else token
        poll = self.moving.get(among) or self.moving.setdefault(among, Poll())
        paying, paid = poll.of(payer.holder), poll.of(payee.holder)
        weight = _at_stake(entry, min(-payer.amount, payee.amount))
        if entry.game:
            paying.played += weight
            paid.played += weight
        elif token in self.played_in and self.operators.keys().isdisjoint(entry.signers):
            backer = max(paying, paid, key=lambda each: each.played)
            weight = min(weight, max(backer.played, 1))
            backer.played -= weight
        poll.vote(weight, payee.holder, [payer.holder])
        paid.add(weight, payer.holder)
        paying.has_paid = True


def _at_stake(entry: Entry, moved: int) -> float:
    return moved if entry.declared is None else min(moved, max(entry.declared, 1))


def _size(gain: Gain) -> int:
    return abs(gain.amount)
