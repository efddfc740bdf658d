"""6proclub's games, whose layouts cannot be re-derived: their payouts and their win rates."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from fractions import Fraction
from math import exp, log
from typing import NamedTuple

from fairwatch.bets.judging.amounts import last_place, to_decimal
from fairwatch.bets.judging.sheet import Sheet
from fairwatch.bets.model import Bet
from fairwatch.bets.report import Finding
from fairwatch.bets.schemes import CATALOG, need
from fairwatch.bets.sentences import both, say
from fairwatch.games import sixproclub

# The share of safe steps that a cheat might turn into losses.
_CHEAT_SIZES = [0.004 * 2**doubling for doubling in range(8)]
# Fair play passes this with a chance of at most 1 in 1,000, by Markov's inequality.
_ALARM = log(1000)
# The multiplier may be rounded to two decimals.
_ROUNDING = Fraction(1, 100)


class Run(NamedTuple):
    survived: list[Fraction]
    lost_at: Fraction | None
    """The risk of the step that lost, if one did."""


def _run_of(bet: Bet) -> Run | None:
    """Return the risks that the player took, or None if the record does not say."""
    won, steps = bet.won, bet.terms.steps
    opened, board = bet.terms.picks, bet.outcome
    if won is None and opened and isinstance(board, tuple):
        won = not set(opened) & set(board)
    if won is None and bet.payout is not None:
        won = bet.payout > 0
    if steps is None and opened and won is not None:
        # Tiles that were sent in one move with the first mine were no steps.
        mines = board if isinstance(board, tuple) and not won else ()
        hits = (at for at, tile in enumerate(opened) if tile in mines)
        steps = next(hits, len(opened) - (not won))
    if won is None or steps is None:
        return None
    risks = _risks(bet, steps + (not won))
    return Run(risks[:steps], None if won else risks[-1])


def check_run(sheet: Sheet) -> None:
    bet, run = sheet.bet, _run_of(sheet.bet)
    missing = sheet.missing
    lacking = (
        say("; also, {missing}", missing=missing) if missing else ", though the commitment holds"
    )
    sheet.missing = say(
        "the layout cannot be re-derived, as its formula is not public{lacking}", lacking=lacking
    )
    opened, board = bet.terms.picks, bet.outcome
    if opened and isinstance(board, tuple) and bet.won == bool(set(opened) & set(board)):
        sheet.fail("outcome_mismatch")
    if run is None or bet.terms.stake is None or bet.payout is None:
        sheet.not_run.append("payout")
        return
    stake, stated_return = Fraction(bet.terms.stake), CATALOG[bet.scheme].stated_return
    expected = slack = Fraction(0)
    if run.lost_at is None:
        expected = stake * sixproclub.multiplier(run.survived, need(stated_return, "return"))
        slack = stake * _ROUNDING + min(last_place(bet.payout), _ROUNDING, stake * _ROUNDING)
    if abs(Fraction(bet.payout) - expected) > slack:
        why = "6proclub's multipliers are inferred from its stated returns."
        sheet.doubt(both("payout", f"{to_decimal(expected):f}"), f"{bet.payout:f}", why)


class WinRates:
    """Counts steps won and lost at each risk, so the order of the bets does not matter."""

    def __init__(self) -> None:
        self._steps: defaultdict[str, Counter[tuple[Fraction, bool]]] = defaultdict(Counter)

    def add(self, bet: Bet) -> None:
        if run := _run_of(bet):
            self._steps[bet.scheme].update((risk, True) for risk in run.survived)
            if run.lost_at is not None:
                self._steps[bet.scheme][run.lost_at, False] += 1

    def totals(self) -> dict[str, dict[str, float]]:
        return {
            game: {
                "steps": steps.total(),
                "won": sum(count for (_, won), count in steps.items() if won),
                "expected": round(float(sum((1 - r) * n for (r, _), n in steps.items())), 1),
            }
            for game, steps in sorted(self._steps.items())
        }

    def findings(self) -> Iterator[Finding]:
        for game, total in self.totals().items():
            evidence = _log_evidence(self._steps[game])
            if evidence >= _ALARM:
                power = evidence / log(10)
                yield Finding(
                    check="loss_rate",
                    game=game,
                    expected=say("{expected:,} of {steps:,} steps won", **total),
                    observed=f"{total['won']:,}",
                    detail=say(
                        "The evidence is 10^{power:.1f} to 1, provided that no winning bets were "
                        "left out.",
                        power=power,
                    ),
                )


def _risks(bet: Bet, steps: int) -> list[Fraction]:
    terms = bet.terms
    if bet.scheme == "6proclub-mines":
        mines = need(terms.mines, "number of mines")
        return sixproclub.mines_risks(mines, steps, terms.options or 25)
    if bet.scheme == "6proclub-tower":
        doors = need(terms.options, "number of doors")
        return sixproclub.tower_risks(doors, need(terms.hazards, "number of curses"), steps)
    return sixproclub.penalty_risks(need(terms.hazards, "number of covered zones"), steps)


def _log_evidence(steps: Counter[tuple[Fraction, bool]]) -> float:
    """The likelihood ratio of a cheat to fair play, averaged over the sizes of cheat."""
    logs = [
        sum(
            count * log(1 - size if won else 1 + size * float((1 - risk) / risk))
            for (risk, won), count in steps.items()
        )
        for size in _CHEAT_SIZES
    ]
    return max(logs) + log(sum(exp(each - max(logs)) for each in logs) / len(logs))
