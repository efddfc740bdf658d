"""Checks across bets: nonces, seeds that come back, win rates, and whether the scheme fits."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from itertools import filterfalse, pairwise
from math import comb, exp, log
from typing import NamedTuple

from fairwatch.bets.judging.money import due
from fairwatch.bets.judging.sheet import RESULT_CHECKS, Sheet, last_place, to_decimal
from fairwatch.bets.model import CATALOG, Bet, Pair, Skipped, need
from fairwatch.bets.report import Finding
from fairwatch.bets.sentences import both, say
from fairwatch.games import duel, sixproclub

_MAX_GAPS_LISTED = 10

# The share of safe steps that a cheat might turn into losses.
_CHEAT_SIZES = [0.004 * 2**doubling for doubling in range(8)]
# Fair play passes this with a chance of at most 1 in 1,000, by Markov's inequality.
_ALARM = log(1000)
# The multiplier may be rounded to two decimals.
_ROUNDING = Fraction(1, 100)

_ANOTHER_RULE = (
    "no more of these results fit their seed than chance would give. The scheme may be another "
    "casino's, or the client seed another."
)
_BEYOND_CHANCE = log(1 / 50)

_Group = tuple[str, str | None]
"""A scheme, under one commitment or under all."""


class Series:
    def __init__(self) -> None:
        self._first_use: dict[tuple[object, ...], Bet] = {}
        self._nonces: defaultdict[tuple[str, str | None], set[int]] = defaultdict(set)
        self._games: dict[tuple[str, str | None], str] = {}

    def check(self, sheet: Sheet) -> None:
        bet, operator = sheet.bet, sheet.bet.operator
        seed = bet.commitment or bet.server_seed
        if seed is not None and bet.scheme == "duel-crash":
            first = self._first_use.setdefault((bet.scheme, seed), bet)
            if _crash_round(first) != _crash_round(bet):
                sheet.fail(
                    "seed_reuse", detail=say("The other round is at {source}.", source=first.source)
                )
        if seed is None or bet.nonce is None:
            return
        # How 6proclub steps its nonces is not known, and each of its games hashes its own token.
        has_one_counter = operator != "6proclub"
        if has_one_counter and bet.commitment:
            self._nonces[bet.commitment, bet.client_seed].add(bet.nonce)
            self._games.setdefault((bet.commitment, bet.client_seed), bet.scheme)
        scope = operator if bet.id and has_one_counter else bet.scheme
        first = self._first_use.setdefault((scope, seed, bet.client_seed, bet.nonce), bet)
        if first is not bet and (bet.id is None or bet.id != first.id):
            # Without ids, a record may be a what-if from a calculator. 6proclub has none.
            are_two_bets = bet.id is not None or not has_one_counter
            check = "nonce_repeat" if are_two_bets else "nonce_shared"
            sheet.fail(check, detail=say("The other is at {source}.", source=first.source))

    def skip(self, bet: Skipped) -> None:
        if bet.commitment and bet.nonce is not None:
            self._nonces[bet.commitment, bet.client_seed].add(bet.nonce)

    def gaps(self) -> Iterator[Finding]:
        """One finding for each pair of seeds. A history need not begin at nonce 0."""
        for pair, game in self._games.items():
            nonces = sorted(self._nonces[pair])
            gaps = [(low + 1, high - 1) for low, high in pairwise(nonces) if high - low > 1]
            if not gaps:
                continue
            listed = [str(low) if low == high else f"{low}-{high}" for low, high in gaps]
            more = " and more" * (len(gaps) > _MAX_GAPS_LISTED)
            low, high, commitment = nonces[0], nonces[-1], pair[0][:8]
            shown = ", ".join(listed[:_MAX_GAPS_LISTED])
            yield Finding(
                check="nonce_gap",
                game=game,
                expected=say(
                    "{n:,} bets, nonces {low} to {high}", n=high - low + 1, low=low, high=high
                ),
                observed=say("{n:,} bets", n=len(nonces)),
                detail=say(
                    "Commitment {commitment} lacks {shown}{more}.",
                    commitment=commitment,
                    shown=shown,
                    more=more,
                ),
            )


def broken_promises(pairs: list[Pair]) -> Iterator[tuple[str, Finding]]:
    """Each commitment that took the place of a promised one, with its finding."""
    promised = {pair.promised for pair in pairs}
    by_commitment = {pair.commitment: pair for pair in pairs}
    for listed_before, pair in zip([None, *pairs], pairs, strict=False):
        # The seed that a change reveals names the pair before it. Failing that, the list does.
        before = by_commitment.get(pair.opens or "")
        if pair.opens in (None, pair.commitment):
            file = pair.source.rpartition("[")[0]
            same_list = listed_before and file and listed_before.source.startswith(file)
            before = listed_before if same_list else None
        is_new = pair.commitment not in promised and before and before.commitment != pair.commitment
        if not (is_new and before and before.promised):
            continue
        promised.add(pair.commitment)
        detail = "Unless a record is missing, it may have been chosen after the client seed."
        yield (
            pair.commitment,
            Finding(
                check="seed_unpromised",
                game="duel",
                round=pair.commitment[:8],
                source=pair.source,
                expected=before.promised,
                observed=pair.commitment,
                detail=detail,
            ),
        )


def _crash_round(bet: Bet) -> tuple[object, ...]:
    return bet.round, bet.drand_round, bet.drand_signature


class Run(NamedTuple):
    survived: list[Fraction]
    lost_at: Fraction | None
    """The risk of the step that lost, if one did."""


def _run_of(bet: Bet) -> Run | None:
    """Return the risks that the player took, or None if the record does not say."""
    if bet.operator != "6proclub":
        return _single_step(bet)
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


def _single_step(bet: Bet) -> Run | None:
    """In Dice and Limbo, the odds are fixed before the result is known."""
    _, game, stated_return, _ = CATALOG[bet.scheme]
    if game not in ("dice", "limbo") or not stated_return or not (owed := due(bet, duel.EDGE)):
        return None
    if owed.multiplier <= stated_return:
        return None
    risk = 1 - stated_return / owed.multiplier
    return Run([risk], None) if owed.won else Run([], risk)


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
                "expected": round(sum(float(1 - r) * n for (r, _), n in steps.items()), 1),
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
    return max(logs) + log(sum(exp(ratio - max(logs)) for ratio in logs) / len(logs))


class Fits:
    """Tells a casino that cheats from one whose rule is not the scheme that a person chose for it.

    Several wrong results are proof only where other bets show that the scheme is the casino's.
    """

    def __init__(self) -> None:
        self._fitting: Counter[_Group] = Counter()
        self._failing: Counter[_Group] = Counter()
        self._by_chance: defaultdict[_Group, float] = defaultdict(float)
        self._held: list[Sheet] = []

    def weigh(self, sheets: Iterable[Sheet]) -> Iterator[Sheet]:
        yield from filterfalse(self._holds, sheets)
        yield from self._release()

    def _holds(self, sheet: Sheet) -> bool:
        """Count it. True if its verdict must wait for the other bets."""
        if sheet.fits is None or not sheet.bet.editable:
            return False
        for group in _groups(sheet.bet):
            (self._fitting if sheet.fits else self._failing)[group] += 1
            self._by_chance[group] += _chance(sheet.bet)
        if waits := sheet.verdict == "mismatch" or not all(map(self._confirms, _groups(sheet.bet))):
            self._held.append(sheet)
        return waits

    def _release(self) -> Iterator[Sheet]:
        # A casino whose other bets fit is the right one, so its failures are still suspect.
        confirmed = {CATALOG[each[0]].operator for each in self._fitting if self._confirms(each)}
        for sheet in self._held:
            groups = _groups(sheet.bet)
            if any(self._failing[each] > 1 and not self._confirms(each) for each in groups):
                wrong = [each for each in sheet.findings if each.check in RESULT_CHECKS]
                sheet.findings = [each for each in sheet.findings if each not in wrong]
                for each in wrong if sheet.bet.operator in confirmed else ():
                    sheet.doubt(each.expected, each.observed, "Only other bets fit their seeds.")
                sheet.suspect_input(_ANOTHER_RULE, "the scheme may not be this casino's")
            yield sheet

    def _confirms(self, group: _Group) -> bool:
        """By Chernoff's bound on so many fits."""
        fits, mean = self._fitting[group], self._by_chance[group]
        return fits > mean and fits - mean + fits * log(mean / fits) < _BEYOND_CHANCE


def _groups(bet: Bet) -> tuple[_Group, _Group]:
    return (bet.scheme, None), (bet.scheme, bet.commitment or "")


def _chance(bet: Bet) -> float:
    """At most how likely an unrelated seed is to give the declared result."""
    declared, game = bet.outcome, bet.game
    if isinstance(declared, Decimal):
        # One result in fifty is shown as 1.00, and higher ones are ever rarer.
        return 1e-4 if game == "dice" else 0.02 / max(1, float(declared)) ** 2
    if isinstance(declared, int):
        return 0.28  # Plinko's likeliest slot.
    if game == "mines":
        return 1 / max(25, comb(25, bet.terms.mines or 0))
    return 2**-8
