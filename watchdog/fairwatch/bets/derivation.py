"""One bet's way from its seeds to its outcome, in steps that can be redone by hand."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from msgspec.structs import replace

from fairwatch.bets.history import audit_entries, known_scheme
from fairwatch.bets.judging.seeds import spellings
from fairwatch.bets.model import (
    Bet,
    Progress,
    commitments,
    duel_key,
    need,
    outcomes,
    readings,
    show,
)
from fairwatch.bets.reading.fields import Fields
from fairwatch.bets.reading.flat import read_bet
from fairwatch.bets.report import FORMAT_VERSION, Finding, Report
from fairwatch.bets.sentences import at, both, say
from fairwatch.errors import FairwatchError
from fairwatch.games import cloudbet, duel, guide, stake
from fairwatch.games._common import WORD_RANGE, words

Step = tuple[str, str]

_CARD_RULE = "rank = draw div 4 in 2..10 J Q K A; suit = draw mod 4 in D H S C"
_SHUFFLE_RULE = (
    "draw i swaps entry (bound - 1) of {deck} with the entry drawn; the first {kept} count"
)
_RULES = {
    "stake-dice": "roll = draw / 100",
    "stake-limbo": "max(1, 0.99 * 2^24 / (draw + 1)), cut to two decimals",
    "stake-crash": "max(1, 0.99 * 2^32 / (word + 1)), cut to two decimals",
    "stake-mines": "each draw takes that entry out of what is left of 0..24",
    "stake-keno": "each draw takes that entry out of what is left of 0..39; the screen adds 1",
    "stake-plinko": "0 is left and 1 is right",
    "stake-blackjack": _CARD_RULE,
    "duel-dice": "roll = draw / 100",
    "duel-limbo": "2^32 / (word + 1), cut to six decimals",
    "duel-crash": "max(1, 0.999 * 2^32 / (word + 1)), cut to two decimals",
    "duel-mines": say(_SHUFFLE_RULE, deck="0..24", kept="few"),
    "duel-keno": say(_SHUFFLE_RULE, deck="1..40", kept="ten"),
    "duel-plinko": "slot = the number of odd words",
    "duel-blackjack": _CARD_RULE,
    "cloudbet": "each word takes entry (word mod entries left) out of what is left of 0..24",
    "guide": "min(99.999, 100 * x / 2^52)",
}
_COMMITMENT_RULES = {
    "stake": "SHA-256 of the seed's text",
    "guide": "SHA-256 of the seed's text",
    "duel": "SHA-256 of the hex-decoded seed",
    "cloudbet": "SHA3-256 of the seed's text",
    "6proclub": "SHA-256 of the seed's text, or of its bytes",
}


@dataclass(frozen=True)
class Derivation:
    """How one bet's outcome follows from its seeds."""

    scheme: str
    steps: list[Step]
    """What was computed, and its value."""
    outcome: str | None
    """As the casino shows it. None for 6proclub, or where Cloudbet's readings disagree."""
    report: Report | None
    """The audit of this bet, if a commitment or an outcome was given to compare with."""

    def to_json(self) -> dict[str, Any]:
        """Return what `fairwatch derive --json` prints."""
        return {
            **(self.report.to_json() if self.report else {"version": FORMAT_VERSION}),
            "scheme": self.scheme,
            "steps": [{"step": name, "value": value} for name, value in self.steps],
            "outcome": self.outcome,
        }


def derive(
    scheme: str,
    server_seed: str,
    client_seed: str | None = None,
    nonce: int | None = None,
    *,
    mines: int | None = None,
    rows: int | None = None,
    cards: int | None = None,
    round: int | None = None,
    drand_signature: str | None = None,
    commitment: str | None = None,
    outcome: str | None = None,
    progress: Progress | None = None,
) -> Derivation:
    """Derive one bet, and compare it with the casino's `commitment` and `outcome` if given.

    Raises `FairwatchError` if the scheme is unknown, or an input is missing or out of range.
    """
    scheme = known_scheme(scheme)
    if scheme == "stake-crash" and round is not None:
        commitment = commitment or stake.CRASH_CHAIN_END
    record = {
        "server_seed": server_seed,
        "client_seed": client_seed,
        "nonce": nonce,
        "mines": mines,
        "rows": rows,
        "cards": cards,
        "round": round,
        "drand_signature": drand_signature,
        "commitment": commitment,
        "outcome": outcome,
    }
    try:
        bet = _as_committed(read_bet(Fields(record), "this bet", scheme))
        boards = {} if scheme.startswith("6proclub") else outcomes(bet)
        steps = [*_steps(bet)]
    except ValueError as error:
        raise FairwatchError(
            say("Cannot derive {scheme}: {error}.", scheme=scheme, error=error)
        ) from None
    report = None
    if commitment is not None or outcome is not None:
        if outcome is None and boards:
            # Only the commitment is in question, so the bet is given the outcome that it must have.
            shown = show(next(iter(boards.values())))
            bet = read_bet(Fields(record | {"outcome": shown}), bet.source, scheme)
        report = audit_entries([bet], progress)
        if report.unreadable:
            raise FairwatchError(say("Cannot check {problem}.", problem=report.unreadable[0]))
    agreed = set(map(show, boards.values()))
    return Derivation(scheme, steps, agreed.pop() if len(agreed) == 1 else None, report)


def working(finding: Finding) -> list[Step]:
    """The steps for a bet that failed, if its record has all that they need."""
    try:
        return [*_steps(finding.record)] if finding.record else []
    except ValueError:
        return []


def _as_committed(bet: Bet) -> Bet:
    operator, seed = bet.operator, need(bet.server_seed, "server seed")
    if bet.commitment in commitments(operator, bet.client_seed or ""):
        raise ValueError("the server seed and the client seed are swapped")
    if bet.scheme == "stake-crash":
        return replace(bet, server_seed=seed.lower())
    fitting = (text for text in spellings(seed) if bet.commitment in commitments(operator, text))
    return replace(bet, server_seed=next(fitting, seed))


def _steps(bet: Bet) -> Iterator[Step]:
    operator, seed = bet.operator, need(bet.server_seed, "server seed")
    name = "previous round's hash" if bet.scheme == "stake-crash" else "commitment"
    yield at(name, _COMMITMENT_RULES[operator]), " or ".join(commitments(operator, seed))
    if operator == "6proclub":
        yield "layout", "cannot be re-derived: 6proclub does not publish its formula"
        return
    if bet.game == "crash":
        yield from _crash_steps(bet, seed)
    else:
        explain = {"stake": _stake_steps, "duel": _duel_steps, "cloudbet": _cloudbet_steps}
        yield from explain.get(operator, _guide_steps)(
            bet, seed, bet.client_seed or "", bet.nonce or 0
        )
    yield "rule", _RULES.get(bet.scheme) or _RULES[operator]
    yield from ((both(name, "outcome"), show(board)) for name, board in outcomes(bet).items())


def _crash_steps(bet: Bet, seed: str) -> Iterator[Step]:
    if bet.scheme == "stake-crash":
        salt = bet.client_seed or stake.CRASH_SALT
        digest = stake.crash_digest(seed, salt)
        yield _hmac("round hash", salt), digest.hex()
    else:
        digest = duel.crash_digest(duel_key(seed), bet.drand_signature or b"")
        yield "HMAC-SHA256(seed bytes, signature read as UTF-8 + ':0')", digest.hex()
    yield _word_step(words(digest)[0])


def _stake_steps(bet: Bet, seed: str, client: str, nonce: int) -> Iterator[Step]:
    terms = bet.terms
    bounds = {
        "stake-dice": [10_001],
        "stake-limbo": [2**24],
        "stake-mines": [25 - taken for taken in range(terms.mines or 0)],
        "stake-keno": [40 - taken for taken in range(10)],
        "stake-plinko": [2] * (terms.rows or 0),
        "stake-blackjack": [52] * (terms.cards or 0),
    }[bet.scheme]
    for block, first in enumerate(range(0, len(bounds), 8)):
        digest = stake.digest(seed, client, nonce, block)
        yield _hmac("seed text", f"{client}:{nonce}:{block}"), digest.hex()
        for word, bound in zip(words(digest), bounds[first:], strict=False):
            yield at("draw", f"0x{word:08x} * {bound} div 2^32"), str(word * bound // WORD_RANGE)


def _duel_steps(bet: Bet, seed: str, client: str, nonce: int) -> Iterator[Step]:
    game, terms = bet.game, bet.terms
    # A bound of 0 stands for a game that uses the first word as it is.
    bounds = {
        "dice": [10_001],
        "limbo": [0],
        "mines": list(range(25, 1, -1)),
        "keno": list(range(40, 1, -1)),
        "plinko": [0] * (terms.rows or 0),
        "blackjack": [52] * (terms.cards or 0),
    }[game]
    for number, bound in enumerate(bounds):
        index = None if game in ("dice", "limbo") else number
        message = f"{client}:{nonce}" + ("" if index is None else f":{index}")
        digest = duel.digest(duel_key(seed), client, nonce, index)
        yield _hmac("seed bytes", message), digest.hex()
        if bound:
            step = say("draw: first unbiased word mod {bound}", bound=bound)
            yield step, str(duel.draw(digest, bound))
        else:
            yield _word_step(words(digest)[0])


def _cloudbet_steps(bet: Bet, seed: str, client: str, nonce: int) -> Iterator[Step]:
    game_hash = cloudbet.game_hash(seed, client, nonce)
    yield f"SHA3-256({f'{seed}:{client}:{nonce}'!r})", game_hash
    for reading in readings(bet):
        first = islice(cloudbet.words(game_hash, reading), bet.terms.mines)
        step = say("{reading} words of SHAKE256", reading=reading)
        yield step, " ".join(f"{word:08x}" for word in first)


def _guide_steps(bet: Bet, seed: str, client: str, nonce: int) -> Iterator[Step]:
    keyed = bet.scheme == "guide-dice-hmac"
    digest = guide.digest(seed, client, nonce, keyed=keyed).hex()
    if keyed:
        yield _hmac("seed text", f"{client}:{nonce}"), digest
    else:
        yield f"SHA-256({f'{seed}:{client}:{nonce}'!r})", digest
    yield f"x: 0x{digest[:13]}", str(int(digest[:13], 16))


def _hmac(key: str, message: str) -> str:
    return say("HMAC-SHA256({key}, {message})", key=key, message=repr(message))


def _word_step(word: int) -> Step:
    return at("word", f"0x{word:08x}"), str(word)
