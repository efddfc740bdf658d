"""Stake's bet archive, and the reply to its lookup of a single bet."""

from collections.abc import Iterator

from msgspec.structs import replace

from fairwatch.bets.model import Bet, Entry, Revealed, Skipped, Terms
from fairwatch.bets.reading.fields import FieldError, Fields, as_dealt
from fairwatch.bets.reading.flat import card, direction, path
from fairwatch.games import stake
from fairwatch.games._common import DECK

_GAMES = ("dice", "limbo", "mines", "plinko", "keno", "blackjack")
_CRASH_WINS = {"busted": False, "stopped": True, "autocashout": True}


def read_entry(entry: Fields, source: str) -> Iterator[Entry]:
    data = entry.child("data") or entry
    if data.holds_object("bet"):
        yield from _read_lookup(data.child("bet"), source)
        return
    kind = data.word("type")
    if kind is None:
        raise FieldError("an entry of a Stake archive has no type")
    bet = _money(data, source)
    if kind == "crash" or (data.word("gameName") == "crash" and "seedNumber" in data):
        yield _crash(data, bet)
    elif kind == "casino" or data.raw("serverSeedHash"):
        seeds = (data.hash("serverSeedHash"), data.verbatim("clientSeed"))
        # The state says more surely than the name does which game this is.
        named = (data.label("gameName") or "").lower()
        game = next((name for name in _GAMES if f"state{name}" in data), named)
        yield _casino(data, bet, game, data.child(f"state{game}", "state"), *seeds)
    else:
        yield Skipped("slide" if kind == "slide" else "third-party", bet.id)


def _read_lookup(outer: Fields, source: str) -> Iterator[Entry]:
    data = outer.child("bet") or outer
    if round_ := data.child("crashGame"):
        if round_hash := round_.child("hash").hash("hash"):
            yield Revealed(round_hash, source, given=True)
        if "result" in data:
            place = {"seed": round_.child("seed").raw("seed")}
            place["seedNumber"] = round_.child("hash").raw("number")
            yield _crash(data | Fields(place), _money(outer | data, source))
        return
    server = data.child("serverSeed")
    if seed := server.text("seed"):
        yield Revealed(seed, source)
    # A lookup is often made for its seed alone.
    if data.child("state") or not seed:
        bet = _money(outer | data, source)
        seeds = (server.hash("seedHash"), data.child("clientSeed").verbatim("seed"))
        yield _casino(data, bet, (data.label("game") or "").lower(), data.child("state"), *seeds)


def _money(data: Fields, source: str) -> Bet:
    return Bet(
        source=source,
        scheme="stake-crash",
        id=data.label("id", "iid"),
        public_id=data.label("iid"),
        terms=Terms(stake=data.number("amount")),
        multiplier=data.number("payoutMultiplier"),
        payout=data.number("payout"),
        currency=data.label("currency"),
        active=bool(data.flag("active")),
    )


def _crash(data: Fields, bet: Bet) -> Bet:
    salt, result = data.word("seed"), data.word("result")
    return replace(
        bet,
        client_seed=salt,
        # Another salt belongs to another chain, whose end we do not know.
        commitment=stake.CRASH_CHAIN_END if salt == stake.CRASH_SALT else None,
        round=data.integer("seedNumber"),
        terms=replace(bet.terms, target=data.number("cashoutAt"), manual=result == "stopped"),
        won=_CRASH_WINS.get(result or ""),
        active=bet.active or result == "pending",
    )


def _casino(
    data: Fields, bet: Bet, game: str, state: Fields, commitment: str | None, client: str | None
) -> Bet | Skipped:
    nonce = data.integer("nonce")
    if game not in _GAMES:
        kind = f"stake-{game.replace(' ', '-')}" if game else "other Stake games"
        return Skipped(kind, bet.id, commitment, client, nonce)
    if commitment is None:
        raise FieldError("serverSeedHash is missing")
    bet = replace(
        bet, scheme=f"stake-{game}", commitment=commitment, client_seed=client, nonce=nonce
    )
    return bet if bet.active else _with_state(bet, game, state)


def _with_state(bet: Bet, game: str, state: Fields) -> Bet:
    terms, risk = bet.terms, state.word("risk")
    if game in ("dice", "limbo"):
        target = state.number("target", "multiplierTarget")
        terms = replace(terms, target=target, over=direction(state, "condition"))
        return replace(bet, terms=terms, outcome=state.number("result"))
    if game == "mines":
        opened = tuple(move.integer("field") for move in state.children("rounds"))
        if None in opened:
            raise FieldError("a round of Mines has no field")
        picks = opened if "rounds" in state else None
        terms = replace(terms, mines=state.integer("minesCount"), picks=picks)
        return replace(bet, terms=terms, outcome=state.integers("_mines", "mines"))
    if game == "plinko":
        terms = replace(terms, rows=state.integer("rows"), risk=risk)
        return replace(bet, terms=terms, outcome=path(state, "path"))
    if game == "keno":
        terms = replace(terms, picks=state.integers("selectedNumbers"), risk=risk)
        return replace(bet, terms=terms, outcome=state.integers("drawnNumbers"))
    hands = [_cards(hand, "cards") for hand in state.children("player")]
    dealer = [held for hand in state.children("dealer") for held in _cards(hand, "cards")]
    if len(dealer) == 1:
        dealer += _cards(state, "_hole")
    dealt = as_dealt(hands, dealer, alternating=False)
    return replace(bet, terms=replace(terms, cards=len(dealt)), outcome=dealt, hands=len(hands))


def _cards(fields: Fields, name: str) -> list[str]:
    """An archive numbers the cards. A lookup gives each a rank and a suit."""
    value = fields.raw(name)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [card(f"{face.text('rank')}{face.text('suit')}") for face in fields.children(name)]
    indexes = fields.integers(name) or ()
    if any(index >= len(DECK) for index in indexes):
        raise FieldError("a card is not from 0 to 51")
    return [DECK[index] for index in indexes]
