"""Work out what a visitor has pasted, and look it up."""

import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote

from fairwatch.audit.casino import Casino
from fairwatch.audit.model import Round
from fairwatch.chain.keys import is_address, is_signature
from fairwatch.store.lookups import Lookups
from fairwatch.store.session import Session
from fairwatch.web.pages.views import latest_rounds

MAX_QUERY_LENGTH = 300
_MOST_RESULTS = 25

_BASE58 = "[1-9A-HJ-NP-Za-km-z]"
_ROUND = re.compile(
    rf"(?:([a-z]+)[ /#]+|#)?((?:{_BASE58}{{32,44}}:)?[0-9]{{1,20}}(?:~[0-9]{{1,9}})?)"
)
_HASH = re.compile("(?:0x)?([0-9a-fA-F]{64})")


@dataclass(frozen=True)
class Results:
    kind: Literal["signature", "player", "round", "commitment", "unknown"]
    """What the query looks like, whether or not anything was found."""
    rounds: list[Round] = field(default_factory=list)
    term: str = ""


def search(session: Session, casino: Casino, query: str) -> Results:
    if len(query) > MAX_QUERY_LENGTH:
        return Results("unknown")
    browser = Lookups(session.connection)
    if query.startswith(("http://", "https://")):
        # An explorer's link ends in the signature or the address.
        query = unquote(re.split("[?#]", query)[0].rstrip("/").rpartition("/")[2])
    if is_signature(query):
        found = session.rounds.with_signature(query)
        return Results("signature", [each.round for each in found[:_MOST_RESULTS]], query)
    if is_address(query):
        return Results("player", latest_rounds(session, casino, 1, query), query)
    if match := _HASH.fullmatch(query):
        commitment = bytes.fromhex(match[1])
        return Results("commitment", browser.rounds_with_commitment(commitment, _MOST_RESULTS))
    if match := _ROUND.fullmatch(query[:1].lower() + query[1:] if " " in query else query):
        games = [game for game in casino.games if match[1] in (None, game)]
        return Results("round", _rounds_called(session, games, match[2]))
    return Results("unknown")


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
