"""Look up what a visitor has pasted, be it a link, a quotation or a sentence."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from urllib.parse import unquote

from fairwatch.chain.keys import is_address, is_signature
from fairwatch.engine.casino import Casino
from fairwatch.model.rounds import Round
from fairwatch.store.database import Session
from fairwatch.store.finding_lists import finding_by_id
from fairwatch.store.lookups import Lookups
from fairwatch.text.language import LANGUAGES
from fairwatch.web.api.queries import accounts_of

Kind = Literal["signature", "player", "round", "commitment", "finding", "unknown"]

_BASE58 = "[1-9A-HJ-NP-Za-km-z]"
_NUMBER = "[0-9]{1,20}(?:~[0-9]{1,9})?"
_WORD = re.compile("[0-9A-Za-z]+")
_HEX = re.compile("(?:0x)?([0-9a-f]{64}|[0-9a-f]{24})", re.IGNORECASE)
# An address may be abbreviated, as our own lists and most wallets show it.
_PLAYER = re.compile(
    rf"(?<![0-9A-Za-z])(?:({_BASE58}{{32,44}})|({_BASE58}{{4,20}})\.\.\.({_BASE58}{{4,20}}))"
    rf"(?: ?[:#] ?({_NUMBER}))?(?![0-9A-Za-z])"
)
_ROUND_LINK = re.compile(rf"/rounds/([a-z0-9_]+)/({_NUMBER})\b")
_THOUSANDS = re.compile(r"\b[0-9]{1,3}(?:[,. ][0-9]{3})+\b")
_FILLERS = {
    *("round", "game", "bet", "number", "no", "nr", "id", "the", "my", "of", "in"),
    *("ronda", "partida", "juego", "apuesta", "número", "numero", "n", "o", "la", "mi", "de", "en"),
}

MAX_QUERY_LENGTH = 500
_MOST_RESULTS = 25


class Pasted(NamedTuple):
    kind: Kind
    term: str = ""
    """For a round, its number."""
    game: str | None = None
    address: str = ""
    ending: str = ""
    """Set if the address was abbreviated. `address` is then its beginning."""


def read_pasted(text: str, games: Mapping[str, str]) -> Pasted:
    """`games` gives the game for each of its names, in lower case."""
    text = unicodedata.normalize("NFKC", unquote(text))
    # Chat programs put invisible breaks into long words.
    text = "".join(each for each in text if unicodedata.category(each) != "Cf")
    words = _WORD.findall(text)
    # A line break can leave two halves, each of which would pass for an address.
    unbroken = _WORD.findall("".join(text.split()))
    if signature := next(filter(is_signature, [*words, *unbroken]), None):
        return Pasted("signature", signature)
    if digits := next(filter(None, map(_HEX.fullmatch, words)), None):
        return Pasted("commitment" if len(digits[1]) == 64 else "finding", digits[1].lower())
    plain = re.findall(r"\w+", text.lower())
    named = [game for name, game in games.items() if f" {name} " in f" {' '.join(plain)} "]
    game = named[0] if named else None
    for whole, beginning, ending, number in _PLAYER.findall(text):
        if beginning or is_address(whole):
            kind: Kind = "round" if number else "player"
            return Pasted(kind, number or whole, game, whole or beginning, ending)
    if link := _ROUND_LINK.search(text):
        return Pasted("round", link[2], link[1])
    return _numbered(text, game, {word for name in games for word in name.split()})


def _numbered(text: str, game: str | None, game_words: set[str]) -> Pasted:
    """Any other word might change the meaning, as in "slot 1002"."""
    text = _THOUSANDS.sub(lambda grouped: re.sub("[,. ]", "", grouped[0]), text.lower())
    tokens = [e for e in re.findall(r"[\w~]+", text) if e not in game_words]
    pieces = (piece for each in tokens for piece in re.findall(r"[0-9~]+|[^\W0-9_]+", each))
    rest = [each for each in pieces if each not in _FILLERS]
    if len(rest) == 1 and re.fullmatch(_NUMBER, rest[0]):
        return Pasted("round", rest[0].lstrip("0") or "0", game)
    return Pasted("unknown")


@dataclass(frozen=True)
class Results:
    kind: Kind
    """What the query looks like, whether or not anything was found."""
    term: str = ""
    rounds: list[Round] = field(default_factory=list)
    players: list[str] = field(default_factory=list)
    finding: str | None = None

    def only_page(self) -> str | None:
        pages = [
            *(f"/rounds/{each.game}/{each.id}" for each in self.rounds),
            *(f"/players/{each}" for each in self.players),
            *([f"/findings/{self.finding}"] if self.finding else []),
        ]
        return pages[0] if len(pages) == 1 else None


def search(session: Session, casino: Casino, query: str) -> Results:
    names = {
        t.name("game", game).lower(): game for t in LANGUAGES.values() for game in casino.games
    }
    pasted = read_pasted(query, names | {game: game for game in casino.games})
    kind, term = pasted.kind, pasted.term
    if kind == "signature":
        found = session.rounds.with_signature(term)
        return Results(kind, term, [each.round for each in found[:_MOST_RESULTS]])
    if kind == "commitment":
        lookups, commitment = Lookups(session.connection), bytes.fromhex(term)
        return Results(kind, term, lookups.rounds_with_commitment(commitment, _MOST_RESULTS))
    if kind == "finding":
        return Results(kind, term, finding=term if finding_by_id(session, term) else None)
    if kind == "player":
        return Results(kind, term, players=_players(session, casino, pasted))
    if kind == "round":
        games = [game for game in casino.games if pasted.game in (None, game)]
        players = _players(session, casino, pasted) if pasted.address else [""]
        ids = [f"{each}:{term}" if each else term for each in players]
        return Results(kind, term, [e for id_ in ids for e in _rounds_called(session, games, id_)])
    return Results(kind)


def player_meant(session: Session, casino: Casino, query: str) -> str | None:
    """The one player to whom a search leads: by an address, a round, a transaction or a finding."""
    results = search(session, casino, query[:MAX_QUERY_LENGTH])
    if results.kind == "player" and results.term:
        return results.term
    stored = finding_by_id(session, results.finding) if results.finding else None
    finding = stored and stored.finding
    named = [finding.player or (finding.round or "").partition(":")[0]] if finding else []
    players = {*filter(is_address, (*results.players, *named, *(e.player for e in results.rounds)))}
    return players.pop() if len(players) == 1 else None


def _players(session: Session, casino: Casino, pasted: Pasted) -> list[str]:
    if pasted.ending:
        return Lookups(session.connection).players_like(pasted.address, pasted.ending)
    return accounts_of(session, casino, pasted.address)


def _rounds_called(session: Session, games: list[str], round_id: str) -> list[Round]:
    """After a counter restarts, the id that a player knows stands for several rounds."""
    found = []
    for game in games:
        if first := session.rounds.get(game, round_id):
            found.append(first.round)
            generations = 1 if "~" in round_id else min(first.generations, _MOST_RESULTS)
            later = (first.round.key.round_id(each) for each in range(2, generations + 1))
            found += [stored.round for each in later if (stored := session.rounds.get(game, each))]
    return found
