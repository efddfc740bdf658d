"""Look up what a visitor has pasted."""

from dataclasses import dataclass, field

from fairwatch.audit.casino import Casino
from fairwatch.audit.model import Round
from fairwatch.pipeline.inquiry.players import accounts_of
from fairwatch.store.lookups import Lookups
from fairwatch.store.paging import finding_by_id
from fairwatch.store.session import Session
from fairwatch.web.pages.language import LANGUAGES
from fairwatch.web.pages.pasted import Kind, Pasted, read_pasted

MAX_QUERY_LENGTH = 500
_MOST_RESULTS = 25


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
