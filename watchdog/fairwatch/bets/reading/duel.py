"""Captures of Duel's API: seed records, bets, and rounds of Crash."""

from collections.abc import Iterator
from decimal import Decimal

from msgspec.structs import replace

from fairwatch.bets.model import (
    HIDDEN_CARD,
    Bet,
    Entry,
    Outcome,
    Pair,
    Revealed,
    Skipped,
    Terms,
    commitments,
)
from fairwatch.bets.reading.fields import FieldError, Fields, as_dealt
from fairwatch.bets.reading.flat import card, direction

_GAME_BY_FIELDS = {
    ("mines_count",): "mines",
    ("drawn_numbers",): "keno",
    ("final_slot",): "plinko",
    ("dealer",): "blackjack",
    ("bet_type", "target"): "dice",
    ("result", "target"): "limbo",
}
_OTHER_GAME_BY_FIELD = {"initial_cards": "duel-video-poker", "winning_coin": "duel-castle-roulette"}
_UNNAMED = "other Duel games"
_KENO_RISKS = {1: "classic", 2: "low", 3: "medium", 4: "high"}


def recognises(fields: Fields) -> bool:
    return any(map(fields.holds_object, ("response", "seed", "result", "deal", "final")))


def read_entry(entry: Fields, source: str) -> Iterator[Entry]:
    seeds = entry.child("seed")
    # Whether this seed belongs to the hash beside it or to the one before varies by capture.
    if seed := seeds.text("serverSeed"):
        yield Revealed(seed, source)
    if "response" in entry:
        response = _unwrapped(entry.child("response")) | seeds
        yield _bet(response, entry.child("request"), source)
    elif "deal" in entry or "final" in entry:
        table = _unwrapped(entry.child("deal")) | _unwrapped(entry.child("final"))
        yield _bet(table | entry | seeds, Fields({}), source)
    elif entry.holds_object("result"):
        result = entry.child("result")
        yield _crash(entry, source) if "crashPoint" in result else _skipped(result | seeds)
    elif "nonce" in seeds and "serverSeed" not in seeds:
        yield _skipped(entry | seeds)
    elif commitment := seeds.hash("serverSeedHashed"):
        opens = next(iter(commitments("duel", seed)), None) if seed else None
        yield Pair(source, commitment, seeds.hash("nextServerSeedHash"), opens)


def named(entry: Entry, capture: Fields) -> Entry:
    """Give a bet on a game that we do not know the name that its capture has for it."""
    if isinstance(entry, Skipped) and entry.kind == _UNNAMED and capture.holds_object("meta"):
        name = (capture.child("meta").label("game", "schema") or "").lower()
        if game := name.removeprefix("duel-").partition("-capture")[0]:
            return replace(entry, kind=f"duel-{game}")
    return entry


def _skipped(fields: Fields) -> Skipped:
    return Skipped(
        next((game for name, game in _OTHER_GAME_BY_FIELD.items() if name in fields), _UNNAMED),
        fields.label("id", "bet_id", "hand_id", "round_id"),
        fields.hash("server_seed_hashed"),
        fields.verbatim("client_seed"),
        fields.integer("nonce"),
    )


def _unwrapped(reply: Fields) -> Fields:
    """A reply may hold the state of its game under another key, such as the game's name."""
    for name in ("response", "data", *_GAME_BY_FIELDS.values()):
        if reply.holds_object(name):
            reply = reply.child(name) | reply
    return reply


def _bet(response: Fields, request: Fields, source: str) -> Bet | Skipped:
    known = request | response
    games = (game for names, game in _GAME_BY_FIELDS.items() if all(n in known for n in names))
    if (game := next(games, None)) is None:
        return _skipped(response)
    commitment = response.hash("server_seed_hashed")
    if commitment is None:
        raise FieldError("server_seed_hashed is missing")
    bet = Bet(
        source=source,
        scheme=f"duel-{game}",
        id=response.label("id", "round_id", "transaction_id"),
        client_seed=response.verbatim("client_seed"),
        commitment=commitment,
        nonce=response.integer("nonce"),
        terms=_terms(known, game),
        requested=_terms(request, game),
        outcome=_outcome(response, game),
        won=response.flag("outcome" if game == "mines" else "is_win"),
        multiplier=response.number("multiplier", "payout_multiplier"),
        payout=response.number("amount_won", "win_amount"),
        edge_percent=response.number("effective_edge"),
    )
    return _with_cards(bet, response) if game == "blackjack" else bet


def _terms(fields: Fields, game: str) -> Terms:
    return Terms(
        stake=fields.number("amount_currency", "amount"),
        target=_hundredths(fields, "target") if game == "dice" else fields.number("target"),
        over=direction(fields, "bet_type"),
        mines=fields.integer("mines_count"),
        rows=fields.integer("rows"),
        risk=_KENO_RISKS.get(fields.integer("difficulty") or 0) or fields.word("risk_level"),
        picks=fields.integers("revealed_positions", "selected_positions"),
    )


def _outcome(response: Fields, game: str) -> Outcome | None:
    if game == "dice":
        return _hundredths(response, "result")
    if game == "limbo":
        return response.number("result")
    if game == "plinko":
        return response.integer("final_slot")
    return response.integers("mines_positions", "drawn_numbers")


def _hundredths(fields: Fields, name: str) -> Decimal | None:
    value = fields.integer(name)
    return None if value is None else Decimal(value).scaleb(-2)


def _with_cards(bet: Bet, table: Fields) -> Bet:
    def hands(side: str) -> list[list[str]]:
        held = table.child(side).children("hands") or [table.child(side)]
        return [[_card(face) for face in hand.children("cards")] for hand in held]

    player = hands("player")
    dealt = as_dealt(player, hands("dealer")[0], alternating=True)
    return replace(
        bet, terms=replace(bet.terms, cards=len(dealt)), outcome=dealt, hands=len(player)
    )


def _card(fields: Fields) -> str:
    rank, suit = fields.text("rank"), fields.text("suit")
    return card(rank + suit[0]) if rank and suit and not fields.flag("face_down") else HIDDEN_CARD


def _crash(entry: Fields, source: str) -> Bet:
    request, result = entry.child("request"), entry.child("result")
    return Bet(
        source=source,
        scheme="duel-crash",
        id=result.label("betId"),
        server_seed=result.text("serverSeed"),
        commitment=result.hash("serverSeedHash"),
        round=entry.integer("roundId"),
        drand_signature=result.hex("drandRandomness"),
        drand_round=result.integer("drandRoundId"),
        placed_at_ms=entry.child("timing").integer("betPlacedAt"),
        terms=Terms(stake=request.number("amount"), target=request.number("auto_cashout")),
        outcome=result.number("crashPoint"),
        won=result.flag("isWin"),
        payout=result.number("amountWon"),
        edge_percent=result.number("effectiveEdge"),
    )
