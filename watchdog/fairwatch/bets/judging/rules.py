"""What each of Stake's and Duel's games pays for a declared result."""

from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from fairwatch.bets.judging.amounts import DOUBLE_PRECISION
from fairwatch.bets.model import Bet
from fairwatch.bets.schemes import CATALOG
from fairwatch.games import duel, paytables, stake

_TABLE = "The casino may have changed its table since we copied it."
_TIE = "No bet that ties with its target has been seen."
_NEAR_CRASH = "How Stake settles a bet this near the crash point is not known."
SINGLE_PRECISION = Fraction(1, 10**6)
"""Stake keeps multipliers in single precision."""


class Due(NamedTuple):
    multiplier: Fraction
    """What the stake is multiplied by, if the bet won."""
    won: bool = True
    unconfirmed: str | None = None
    """Why we could be wrong about this bet."""


class ImpossiblePlayError(Exception):
    """No game played by the rules ends like this."""


def due(bet: Bet, edge: Fraction) -> Due | None:
    """Return None if the record or our knowledge lacks something. Stake ignores `edge`."""
    operator, game, *_ = CATALOG[bet.scheme]
    rule = _RULES.get(game)
    return rule(bet, edge if operator == "duel" else None) if rule else None


def _dice(bet: Bet, edge: Fraction | None) -> Due | None:
    target, over = bet.terms.target, bet.terms.over
    if target is None or over is None or not isinstance(bet.outcome, Decimal):
        return None
    # Stake's archive holds doubles, such as 99.85000000000001.
    roll, line = round(Fraction(bet.outcome), 9), round(Fraction(target), 9)
    won = roll > line if over else roll < line
    if edge is None:
        return Due(stake.dice_multiplier(target, over=over), won, _TIE if roll == line else None)
    doubt = None if over else "No bet on a roll under the target has been seen."
    return Due(duel.dice_multiplier(target, over=over, edge=edge), won, doubt)


def _limbo(bet: Bet, edge: Fraction | None) -> Due | None:
    if bet.terms.target is None or not isinstance(bet.outcome, Decimal):
        return None
    target, reached = Fraction(bet.terms.target), Fraction(bet.outcome) * (1 - (edge or 0))
    is_tie = abs(reached - target) <= target * DOUBLE_PRECISION
    return Due(target, reached >= target, _TIE if is_tie else None)


def _crash(bet: Bet, edge: Fraction | None) -> Due | None:
    left_at = bet.multiplier if bet.terms.manual else bet.terms.target
    if left_at is None or not isinstance(bet.outcome, Decimal):
        return None
    point, target = Fraction(bet.outcome), Fraction(left_at)
    if edge is not None:
        return Due(target * (1 - edge), point >= target)
    latest = Fraction(bet.terms.target or left_at) * (1 + SINGLE_PRECISION)
    if bet.terms.manual and not 1 <= target <= latest:
        doubt = "A manual exit below 1.00x, or past its own target, has not been seen."
        return Due(max(Fraction(1), min(target, Fraction(bet.terms.target or 1))), True, doubt)
    is_close = abs(point - target) < Fraction(1, 100) + target * SINGLE_PRECISION
    return Due(target, point >= round(target, 2), _NEAR_CRASH if is_close else None)


def _mines(bet: Bet, edge: Fraction | None) -> Due | None:
    mines, opened, board = bet.terms.mines, bet.terms.picks, bet.outcome
    if opened == () and edge is None:
        return Due(Fraction(1), unconfirmed="A game that ends with no tile open has not been seen.")
    if mines is None or not opened or not isinstance(board, tuple):
        return None
    # One move can open several tiles, so a loss may list more mines, and tiles after the first.
    hits = sum(tile in board for tile in opened)
    safe = len(opened) - hits
    # With no seed to show it, a person may have counted the tiles from 1.
    last = 25 if bet.editable and not bet.server_seed and 0 not in opened + board else 24
    if len(set(opened)) < len(opened) or max(opened) > last or safe > 25 - mines:
        raise ImpossiblePlayError("The tiles opened repeat, or are off the board.")
    if edge is None:
        return Due(stake.mines_multiplier(mines, safe), not hits)
    if any(tile in board for tile in opened[:-1]):
        return Due(Fraction(0), won=False)  # What was at stake depends on where the move began.
    return Due(duel.mines_multiplier(mines, safe, edge), not hits)


def _plinko(bet: Bet, edge: Fraction | None) -> Due | None:
    rows, risk = bet.terms.rows, bet.terms.risk
    slot = bet.outcome.count("R") if isinstance(bet.outcome, str) else bet.outcome
    if rows is None or risk not in ("low", "medium", "high") or not isinstance(slot, int):
        return None
    table = (paytables.stake_plinko if edge is None else paytables.duel_plinko)(rows, risk)
    return Due(_at_edge(table[slot], edge), unconfirmed=_TABLE) if slot <= rows else None


def _keno(bet: Bet, edge: Fraction | None) -> Due | None:
    picks, risk, drawn = bet.terms.picks, bet.terms.risk, bet.outcome
    if edge is None or not picks or risk is None or not isinstance(drawn, tuple):
        return None
    multiplier = paytables.duel_keno(len(picks), risk)[len(set(picks) & set(drawn))]
    return Due(_at_edge(multiplier, edge), multiplier > 0, _TABLE)


def _at_edge(listed: Fraction, edge: Fraction | None) -> Fraction:
    return listed if edge is None else listed * (1 - edge) / (1 - duel.EDGE)


_RULES = {
    "dice": _dice,
    "limbo": _limbo,
    "crash": _crash,
    "mines": _mines,
    "plinko": _plinko,
    "keno": _keno,
}
