"""Hold games whose true picks someone has written down against what the casino declared.

Only a whole game, on which all its rows agree, can accuse. But a row that may be a win counts
against the bound unless the chain shows that it was honoured, so that no doubt helps the casino.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Literal, NamedTuple

from msgspec import Struct

from fairwatch.engine.casino import Casino
from fairwatch.engine.storage import RoundRef, StoredRound
from fairwatch.model.findings import WITNESS_CHECK, Finding
from fairwatch.model.game import Replay
from fairwatch.model.rounds import RoundKey
from fairwatch.model.values import Amount, Identifier, Joined, Phrase, Tile, Tiles, say
from fairwatch.signals.bounds import Assurance, witnessed_bound

Win = Literal["honoured", "not_honoured"]


class Witness(Struct, frozen=True):
    """One row. It has a signature, a round's id, or both."""

    signature: str | None
    round: str | None
    picks: tuple[int, ...]
    cashed_out: bool | None
    """None if the row does not say."""
    by: str
    place: str
    """The file and the line, or its id on the record."""

    @property
    def id(self) -> str:
        claim = self.signature, self.round, self.picks, self.cashed_out, self.by
        return sha256(repr(claim).encode()).hexdigest()[:12]

    @property
    def mask(self) -> int:
        return sum(1 << tile for tile in self.picks)


class Testimony(NamedTuple):
    """What all the rows about one round come to."""

    win: Win | None = None
    finding: Finding | None = None
    doubt: str | None = None
    """Why they confirm nothing and accuse nobody: a key under `witness.doubt`."""


Lookup = Callable[[Witness], Iterable[StoredRound]]
"""Gives at least the rounds that have the row's signature or its id."""


class Hearing:
    def __init__(self, casino: Casino, witnesses: Iterable[Witness], lookup: Lookup) -> None:
        self.casino = casino
        self.testimonies: dict[RoundRef, Testimony] = {}
        self.rows: defaultdict[RoundRef, list[Witness]] = defaultdict(list)
        self.doubts: dict[Witness, Phrase] = {}
        self.fits: dict[Witness, int] = {}
        """The mask of the tiles that the casino declared for each row's game."""
        self._games = [name for name, game in casino.games.items() if game.takes_witnesses]
        self._heard = False
        rounds: dict[RoundRef, StoredRound] = {}
        for witness in witnesses:
            self._heard = True
            found = _meant(witness, (e for e in lookup(witness) if e.round.game in self._games))
            if len(found) == 1:
                rounds |= found
                self.rows[next(iter(found))].append(witness)
            else:
                self.doubts[witness] = say(f"witness.doubt.{'several' if found else 'no_game'}")
        self.unplaced = len(self.doubts)
        for ref, rows in self.rows.items():
            stored = rounds[ref]
            events = casino.rebind(stored.round.key, stored.events)
            replay = casino.games[ref[0]].replay(stored.round, events, rows[0].mask)
            testimony = self.testimonies[ref] = _judge(stored, replay, rows)
            if replay:
                self.fits |= dict.fromkeys(rows, replay.declared)
            if testimony.doubt:
                self.doubts |= dict.fromkeys(rows, say(f"witness.doubt.{testimony.doubt}"))

    @property
    def findings(self) -> list[Finding]:
        return [each.finding for each in self.testimonies.values() if each.finding]

    def bounds(self, among: Collection[RoundRef] | None = None) -> Iterator[Assurance]:
        refs = self.testimonies if among is None else among
        for game in self._games if self._heard else ():
            own = [self.testimonies[ref] for ref in refs if ref[0] == game]
            wins = [each.win for each in own if each.win]
            fired = any(each.finding for each in own)
            yield witnessed_bound(game, len(wins), wins.count("not_honoured"), fired=fired)


def lookup_among(rounds: Iterable[StoredRound], witnesses: Iterable[Witness]) -> Lookup:
    named = {name for each in witnesses for name in (each.signature, each.round)}
    index: defaultdict[str | None, list[StoredRound]] = defaultdict(list)
    for stored in rounds:
        for name in {stored.round.id, *(event.signature for event in stored.events)} & named:
            index[name].append(stored)
    return lambda witness: index[witness.signature] + index[witness.round]


def _meant(witness: Witness, rounds: Iterable[StoredRound]) -> dict[RoundRef, StoredRound]:
    """The signature decides, as a reopened account's ids depend on where an audit began."""
    found = {(each.round.game, each.round.id): each for each in rounds}
    signed = {
        ref: each
        for ref, each in found.items()
        if witness.signature in (each.round.signature, *(e.signature for e in each.events))
    }
    if not signed:
        return {ref: each for ref, each in found.items() if ref[1] == witness.round}
    return {
        ref: each
        for ref, each in signed.items()
        if not witness.round or RoundKey.parse(ref[0], witness.round) == each.round.key
    }


def _judge(stored: StoredRound, replay: Replay | None, rows: Sequence[Witness]) -> Testimony:
    round_, mask = stored.round, rows[0].mask
    endings = {row.cashed_out for row in rows} - {None}
    if replay is None:
        # With no seed, nothing but the witness can say that it was a loss.
        win: Win | None = None if endings == {False} else "not_honoured"
        if round_.close_slot is None:
            return Testimony(win, doubt="open")
        cancelled = round_.play and round_.play.voided_by
        return Testimony(win, doubt="cancelled" if cancelled else "unreadable")
    win = "not_honoured" if any(not row.mask & replay.board for row in rows) else None
    if len(endings) > 1 or any(row.mask != mask for row in rows):
        return Testimony(win, doubt="disputed")
    if any(replay.board >> tile & 1 for row in rows for tile in row.picks[:-1]):
        return Testimony(doubt="mine_too_early")
    if mask == replay.declared:
        return _agreed(stored) if win else Testimony()
    if win and mask == replay.declared_safe and endings != {True}:
        # A cash-out to which the casino added one mine looks just the same.
        return Testimony(None if endings else win, doubt="mine_left_out")
    return Testimony(win, _finding(stored, replay, rows))


def _agreed(stored: StoredRound) -> Testimony:
    round_ = stored.round
    # Where wins are claimed later, a win that was credited is not unpaid.
    unpaid = round_.is_unpaid and stored.context.pays_at_close is not False
    if round_.verdict == "verified" and not unpaid:
        return Testimony("honoured")
    return Testimony("not_honoured", doubt="not_shown_paid")


def _finding(stored: StoredRound, replay: Replay, rows: Sequence[Witness]) -> Finding:
    round_ = stored.round
    by = Joined(tuple(map(Identifier, sorted({row.by for row in rows}))), ", ")
    token, paid = (round_.money.token, round_.money.payout) if round_.money else (None, None)
    detail = [say("witness.vouched", by=by)]
    if replay.due is not None:
        detail.append(say("witness.due", due=Amount(replay.due, token)))
    if paid is not None:
        detail.append(say("witness.paid", paid=Amount(paid, token)))
    picks = Joined(tuple(map(Tile, min(row.picks for row in rows))), ", ")
    declared = [Tiles(replay.declared_safe).phrase()] if replay.declared_safe else []
    if bust := replay.declared & ~replay.declared_safe:
        declared.append(say("witness.bust", tile=Tile(bust.bit_length() - 1)))
    last = max(stored.events, key=lambda event: (event.slot, event.index or 0), default=None)
    return Finding(
        check=WITNESS_CHECK,
        game=round_.game,
        round=round_.id,
        signature=last.signature if last else round_.signature,
        slot=round_.close_slot,
    ).saying(
        Joined(tuple(detail)),
        expected=say("witness.picks", tiles=picks),
        observed=Joined(tuple(declared), "; ") if declared else Tiles(0),
    )
