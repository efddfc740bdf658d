"""Check a bet's win flag, multiplier and payout against its declared result."""

from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from fairwatch.bets.judging.amounts import DOUBLE_PRECISION, is_rounding_of, to_decimal
from fairwatch.bets.judging.rules import SINGLE_PRECISION, Due, ImpossiblePlayError, due
from fairwatch.bets.judging.sheet import Sheet
from fairwatch.bets.model import Bet
from fairwatch.bets.sentences import both, say
from fairwatch.games import duel

_DUEL_DRIFT = Fraction(1, 10**13)
_DUEL_HALF_UNIT = Fraction(1, 2 * 10**18)
# Duel's two Plinko tables differ by this much of an entry, or by one in its eighth decimal.
_PLINKO_DRIFT, _PLINKO_UNIT = Fraction(2, 10**9), Fraction(1, 10**8)
# Duel's tables raise the edge with the stake, in steps of 0.01%, up to 2%.
_DUEL_TIERS = [Fraction(step, 10_000) for step in range(11, 201)]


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
    if edge > duel.EDGE and bet.scheme.startswith("duel"):
        sheet.not_run.append("the higher edge stated")
    if fault := _fault(bet, owed, edge):
        _report(sheet, fault, owed.unconfirmed or _edge_doubt(bet, edge))


def _check_without_rule(sheet: Sheet) -> None:
    """Whatever Stake's multiplier should have been, the payout must agree with it."""
    bet = sheet.bet
    is_duel = bet.scheme.startswith("duel")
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
    if not bet.scheme.startswith("duel"):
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
    if bet.won is not None and bet.won != owed.won and not bet.scheme.endswith("plinko"):
        words = {True: "a win", False: "a loss"}
        return _Fault("outcome_mismatch", words[owed.won], words[bet.won])
    return (
        _stake_fault(bet, owed) if bet.scheme.startswith("stake") else _duel_fault(bet, owed, edge)
    )


def _stake_fault(bet: Bet, owed: Due) -> _Fault | None:
    multiplier = owed.multiplier * owed.won
    if bet.multiplier is not None and not _near(bet.multiplier, multiplier, SINGLE_PRECISION):
        return _Fault("multiplier_mismatch", multiplier, bet.multiplier)
    if bet.terms.stake is None or bet.payout is None:
        return None
    payout = Fraction(bet.terms.stake) * multiplier
    # A manual exit is known only from the multiplier, in single precision.
    is_right = _near(
        bet.payout, payout, SINGLE_PRECISION if bet.scheme == "stake-crash" else DOUBLE_PRECISION
    )
    return None if is_right else _Fault("payout_mismatch", payout, bet.payout)


def _duel_fault(bet: Bet, owed: Due, edge: Fraction) -> _Fault | None:
    game, multiplier = bet.scheme.removeprefix("duel-"), owed.multiplier
    drift = {"mines": _DUEL_DRIFT, "keno": DOUBLE_PRECISION, "plinko": _PLINKO_DRIFT}.get(
        game, Fraction(0)
    )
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
    is_right = any(_near(bet.payout, each, drift, slack) for each in allowed)
    return None if is_right else _Fault("payout_mismatch", payout, bet.payout)


def _near(written: Decimal, exact: Fraction, share: Fraction, slack: Fraction | int = 0) -> bool:
    return abs(Fraction(written) - exact) <= exact * share + slack
