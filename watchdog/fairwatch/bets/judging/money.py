"""Check a bet's win flag, multiplier and payout against what its game pays for its result."""

from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from fairwatch.bets.judging.sheet import DOUBLE_PRECISION, Sheet, is_rounding_of, to_decimal
from fairwatch.bets.model import Bet
from fairwatch.bets.sentences import both, say
from fairwatch.games import duel, paytables, stake

PLINKO_RISKS = ("low", "medium", "high")
_TABLE = "The casino may have changed its table since we copied it."
_TIE = "No bet that ties with its target has been seen."
_NEAR_CRASH = "How Stake settles a bet this near the crash point is not known."
SINGLE_PRECISION = Fraction(1, 10**6)
"""Stake keeps multipliers in single precision."""

_DUEL_DRIFT = Fraction(1, 10**13)
_DUEL_HALF_UNIT = Fraction(1, 2 * 10**18)
# Duel's two Plinko tables differ by this much of an entry, or by one in its eighth decimal.
_PLINKO_DRIFT, _PLINKO_UNIT = Fraction(2, 10**9), Fraction(1, 10**8)
# Duel's tables raise the edge with the stake, in steps of 0.01%, up to 2%.
_DUEL_TIERS = [Fraction(step, 10_000) for step in range(11, 201)]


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
    rule = _RULES.get(bet.game)
    return rule(bet, edge if bet.operator == "duel" else None) if rule else None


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
    if rows is None or risk not in PLINKO_RISKS or not isinstance(slot, int):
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


class _Fault(NamedTuple):
    check: str
    expected: Fraction | str
    observed: Decimal | str


def check_money(sheet: Sheet) -> None:
    bet = sheet.bet
    edge = Fraction(bet.edge_percent) / 100 if bet.edge_percent else duel.EDGE
    if edge > _DUEL_TIERS[-1]:
        sheet.doubt("at most 2%", f"{bet.edge_percent:f}%", "The stated edge is in no known table.")
        return
    try:
        owed = due(bet, edge)
    except ImpossiblePlayError as error:
        sheet.fail("outcome_mismatch", detail=str(error))
        return
    if owed is None:
        _check_without_rule(sheet)
        return
    if bet.terms.stake is None or bet.payout is None:
        sheet.not_run.append("payout")
    if edge > duel.EDGE and bet.operator == "duel":
        sheet.not_run.append("the higher edge stated")
    if fault := _fault(bet, owed, edge):
        _report(sheet, fault, owed.unconfirmed or _edge_doubt(bet, edge))


def _check_without_rule(sheet: Sheet) -> None:
    """Whatever Stake's multiplier should have been, the payout must agree with it."""
    bet = sheet.bet
    is_duel = bet.operator == "duel"
    if is_duel or bet.multiplier is None or bet.terms.stake is None or bet.payout is None:
        sheet.not_run.append("payout")
        return
    sheet.not_run.append("multiplier")
    product = Fraction(bet.terms.stake) * Fraction(bet.multiplier)
    if not _near(bet.payout, product, SINGLE_PRECISION):
        doubt = "We do not know how this bet is settled, but its stake and multiplier disagree."
        _report(sheet, _Fault("payout_mismatch", product, bet.payout), doubt)


def _report(sheet: Sheet, fault: _Fault, doubt: str | None) -> None:
    check, expected, observed = fault
    if isinstance(expected, Fraction) and isinstance(observed, Decimal):
        digits = 5 if check == "multiplier_mismatch" else 6
        if sheet.bet.editable and is_rounding_of(observed, expected, least_digits=digits):
            sheet.suspect_input(
                "an amount fits only as far as it is written, as when a spreadsheet has rounded "
                "it. Import amounts as text."
            )
            return
        expected, observed = f"{to_decimal(expected):f}", f"{observed:f}"
    if doubt:
        sheet.doubt(both(check.removesuffix("_mismatch"), str(expected)), str(observed), doubt)
    else:
        sheet.fail(check, str(expected), str(observed))


def _edge_doubt(bet: Bet, edge: Fraction) -> str | None:
    if bet.operator != "duel":
        return None
    if bet.edge_percent is not None:
        is_known = edge == duel.EDGE and bet.edge_percent
        return None if is_known else "Only bets at an edge of 0.1% have been seen."
    for tier in _DUEL_TIERS:
        owed = due(bet, tier)
        if owed and not _fault(bet, owed, tier):
            percent = to_decimal(tier * 100)
            return say(
                "It fits an edge of {percent}%, which Duel sets for large stakes.", percent=percent
            )
    return None


def _fault(bet: Bet, owed: Due, edge: Fraction) -> _Fault | None:
    if bet.won is not None and bet.won != owed.won and bet.game != "plinko":
        words = {True: "a win", False: "a loss"}
        return _Fault("outcome_mismatch", words[owed.won], words[bet.won])
    return _stake_fault(bet, owed) if bet.operator == "stake" else _duel_fault(bet, owed, edge)


def _stake_fault(bet: Bet, owed: Due) -> _Fault | None:
    multiplier = owed.multiplier * owed.won
    if bet.multiplier is not None and not _near(bet.multiplier, multiplier, SINGLE_PRECISION):
        return _Fault("multiplier_mismatch", multiplier, bet.multiplier)
    if bet.terms.stake is None or bet.payout is None:
        return None
    payout = Fraction(bet.terms.stake) * multiplier
    # A manual exit is known only from the multiplier, in single precision.
    share = SINGLE_PRECISION if bet.scheme == "stake-crash" else DOUBLE_PRECISION
    if _near(bet.payout, payout, share):
        return None
    return _Fault("payout_mismatch", payout, bet.payout)


def _duel_fault(bet: Bet, owed: Due, edge: Fraction) -> _Fault | None:
    game, multiplier = bet.game, owed.multiplier
    drifts = {"mines": _DUEL_DRIFT, "keno": DOUBLE_PRECISION, "plinko": _PLINKO_DRIFT}
    drift = drifts.get(game, Fraction(0))
    # Duel declares the multiplier that was at stake even on a loss, and for Mines before the edge.
    at_stake = bet.multiplier and (multiplier or game != "mines")
    if bet.multiplier is not None and (owed.won or at_stake):
        kept = 1 - edge if game == "mines" and not bet.editable else 1
        slack = _PLINKO_UNIT if game == "plinko" else 0
        if not _near(bet.multiplier, multiplier / kept, drift or _DUEL_DRIFT, slack):
            return _Fault("multiplier_mismatch", multiplier / kept, bet.multiplier)
        if game in ("mines", "plinko") and not bet.editable:
            multiplier, drift = Fraction(bet.multiplier) * kept, Fraction(0)
    if bet.terms.stake is None or bet.payout is None:
        return None
    payout = Fraction(bet.terms.stake) * multiplier * owed.won
    # Crash's API reports a win less the edge, while the wallet is credited in full.
    allowed = [payout, payout / (1 - edge)] if game == "crash" else [payout]
    slack = _DUEL_DRIFT if game == "keno" and payout else _DUEL_HALF_UNIT
    is_right = any(_near(bet.payout, amount, drift, slack) for amount in allowed)
    return None if is_right else _Fault("payout_mismatch", payout, bet.payout)


def _near(written: Decimal, exact: Fraction, share: Fraction, slack: Fraction | int = 0) -> bool:
    return abs(Fraction(written) - exact) <= exact * share + slack
