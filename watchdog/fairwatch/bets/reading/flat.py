"""Flat records: a scheme, seeds, a nonce, parameters and an outcome."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from fairwatch.bets.model import CATALOG, SCHEMES, Bet, Outcome, Skipped, Terms
from fairwatch.bets.reading.fields import FieldError, Fields, fold
from fairwatch.bets.sentences import say
from fairwatch.games.stake import CRASH_SALT

_SCHEME_BY_FOLDED_NAME = {fold(name): name for name in SCHEMES}
_DIRECTIONS = {"over": True, "above": True, "under": False, "below": False}
_MULTIPLIER = re.compile(r"\d*[.,]\d*[1-9]\d*|[\d.,]+ ?[xX×]|[xX×][\d.,]+")
_CARD = re.compile(r"([2-9JQKA]|10)[DHSC]")
_CARD_SPELLINGS = str.maketrans({"♦": "D", "♥": "H", "♠": "S", "♣": "C", "T": "10"})
_COMMITMENT = ("commitment", "server_seed_hash", "server_seed_hashed")
_OUTCOME = ("outcome", "result")


def scheme_named(name: str | None) -> str:
    scheme = _SCHEME_BY_FOLDED_NAME.get(fold(name or ""))
    if scheme is None:
        raise _not_one_of("the scheme", SCHEMES)
    return scheme


def other_game(record: Fields) -> Skipped | None:
    """A game with no scheme here, at a casino that has some. A misspelt scheme is none."""
    operator, _, game = re.sub("[ _]", "-", (record.label("scheme") or "").lower()).partition("-")
    known = [name.partition("-")[2] for name in SCHEMES if CATALOG[name].operator == operator]
    if not (known and game) or game in known or get_close_matches(game, known, cutoff=0.7):
        return None
    fields = record | record.child("params")
    seeds = fields.hash(*_COMMITMENT), fields.verbatim("client_seed")
    return Skipped(f"{operator}-{game}", fields.label("bet_id"), *seeds, fields.integer("nonce"))


def read_bet(record: Fields, source: str, default_scheme: str | None) -> Bet:
    """Parameters may stand inside `params` or beside it."""
    scheme = scheme_named(record.text("scheme") or default_scheme)
    fields = record | record.child("params")
    outcome, won = _outcome(fields, scheme)
    client_seed = fields.verbatim("client_seed", "salt")
    if scheme == "stake-crash" and (client_seed or "").strip().lower() == CRASH_SALT:
        # A public block hash, which no player typed.
        client_seed = CRASH_SALT
    is_crash = CATALOG[scheme].game == "crash"
    return Bet(
        source=source,
        scheme=scheme,
        id=fields.label("bet_id"),
        server_seed=fields.text("server_seed"),
        client_seed=None if scheme == "duel-crash" else client_seed,
        commitment=fields.hash(*_COMMITMENT),
        nonce=None if is_crash else fields.integer("nonce"),
        round=fields.integer("round") if is_crash else None,
        drand_signature=fields.hex("drand_signature"),
        drand_round=fields.integer("drand_round"),
        terms=_terms(fields, scheme, outcome),
        outcome=outcome,
        won=won,
        multiplier=fields.number("multiplier"),
        payout=fields.number("payout", "recorded_amount_won", "amount_won"),
        edge_percent=fields.number("edge_percent", "effective_edge"),
        currency=fields.label("currency"),
        mines_implied=fields.raw("mines", "mines_count") is None,
        editable=True,
    )


def direction(fields: Fields, *names: str) -> bool | None:
    word = fields.word(*names)
    if word is not None and word not in _DIRECTIONS:
        raise _not_one_of(names[0], _DIRECTIONS)
    return None if word is None else _DIRECTIONS[word]


def card(text: str) -> str:
    name = text.upper().translate(_CARD_SPELLINGS)
    if not _CARD.fullmatch(name):
        raise FieldError("a card is not a rank followed by D, H, S or C, such as 10H or QS")
    return name


def path(fields: Fields, *names: str) -> str | None:
    turns = "".join(fields.words(*names) or ()).upper()
    if turns.strip("LR"):
        raise FieldError(say("{name} is not a path of L and R", name=names[0]))
    return turns or None


def _not_one_of(name: str, choices: Iterable[str]) -> FieldError:
    return FieldError(say("{name} is not one of {choices}", name=name, choices=", ".join(choices)))


def _outcome(fields: Fields, scheme: str) -> tuple[Outcome | None, bool | None]:
    operator, game, *_ = CATALOG[scheme]
    won = fields.flag("won", "is_win")
    declared = fields.raw(*_OUTCOME)
    if operator == "6proclub" and isinstance(declared, str | bool) and str(declared).isalpha():
        return None, fields.flag(*_OUTCOME)
    if game in ("dice", "limbo", "crash"):
        return fields.number(*_OUTCOME), won
    if game in ("mines", "keno"):
        return fields.integers(*_OUTCOME), won
    if game == "blackjack":
        return tuple(map(card, fields.words(*_OUTCOME) or ())) or None, won
    if game == "plinko" and _MULTIPLIER.fullmatch(str(declared).strip()):
        raise FieldError(
            "the outcome looks like a multiplier. Give Plinko's slot, counted from 0 at the left"
        )
    if scheme == "stake-plinko" and not str(declared).strip().isdigit():
        return path(fields, *_OUTCOME), won
    return fields.integer(*_OUTCOME) if game == "plinko" else None, won


def _terms(fields: Fields, scheme: str, outcome: Outcome | None) -> Terms:
    game = CATALOG[scheme].game

    def size(of_game: str, *names: str) -> int | None:
        stated = fields.integer(*names) if game == of_game else None
        shown = len(outcome) if game == of_game and isinstance(outcome, tuple | str) else None
        return shown if stated is None else stated

    return Terms(
        stake=fields.number("amount", "stake"),
        target=fields.number("target"),
        over=direction(fields, "bet_type", "condition"),
        mines=size("mines", "mines", "mines_count"),
        rows=size("plinko", "rows"),
        cards=size("blackjack", "cards"),
        risk=fields.word("risk"),
        picks=fields.integers("opened" if game == "mines" else "selected"),
        options=fields.integer("tiles" if game == "mines" else "doors"),
        hazards=fields.integer("curses" if game == "tower" else "covered"),
        steps=fields.integer("steps"),
    )
