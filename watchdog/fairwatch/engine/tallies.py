"""What each round adds to the public totals.

A stored total moves by the difference between a round's old and new contribution, so replays
and repeats cannot inflate it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fairwatch.model.rounds import CONFIRMING_SCORE, CONFIRMS, SCORES, VERDICTS, Round
from fairwatch.signals.state import StartSample

DELAY_BUCKETS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64, 96, 150)
"""Upper bounds, in slots, of the start delay histogram."""
DRAW_TENTHS = 10
CONFIRMS_RULES, DOUBTED, SURPLUS = f"{CONFIRMS}_rules", "doubted", "surplus"
PREDICTABLE = "predictable"
RETURN_SUMS = ("returns:rounds", "returns:paid", "returns:paid_squared", "returns:fair")
"""For the bound on returns. Rounds from before these were kept are in none of them."""
CANCEL_SUMS = ("cancels:rounds", "cancels:stakes", "cancels:most")
"""Of the void rounds that show the most that they could have won."""

_WEIGHT_NAMES = {
    verdict: (f"verdict:{verdict}", f"with_stake:{verdict}", f"stakes:{verdict}")
    for verdict in VERDICTS
}
_DRAW_NAMES = [f"draw:{tenth}" for tenth in range(DRAW_TENTHS)]


def weights(round_: Round) -> list[tuple[str, float]]:
    """What a conclusion needs of a round: its verdict by count and stake, and what was checked."""
    count, with_stake, stakes = _WEIGHT_NAMES[round_.verdict]
    if round_.play and round_.play.stake and round_.verdict != "open":
        if round_.obscured and round_.sent_by_player:
            # It accuses nobody, but much money that players hide so is not green either.
            stakes = _WEIGHT_NAMES["unverifiable"][2]
        return [(count, 1), (with_stake, 1), (stakes, round_.play.stake), *checked_money(round_)]
    if round_.unopened and round_.sent_by_player:
        # Its stake is in the player's cut transaction, which the ledger weighs.
        return [(count, 1), (with_stake, 1)]
    return [(count, 1)]


def checked_money(round_: Round) -> list[tuple[str, float]]:
    """What a closed round gives back, and which of that and its stake the balances showed.

    As with its verdict, a round in another token than its game's main one weighs nothing.
    """
    play, money = round_.play, round_.money
    if not (play and play.stake) or round_.verdict == "open":
        return []
    amounts = [("checked:stakes", play.stake)] if money and money.taken is not None else []
    if returned := (money and money.refund) or play.payout:
        amounts.append(("returned", returned))
        if round_.is_payout_checked:
            amounts.append(("checked:returned", returned))
    return amounts


class Checked(NamedTuple):
    """The shares of a game's money that were checked against balances. None if there was none."""

    stakes: float | None
    payouts: float | None
    """With refunds."""


def checked_shares(
    sums: Mapping[str, Mapping[str, float]], games: Iterable[str]
) -> dict[str, Checked]:
    def share(part: float, whole: float) -> float | None:
        return round(part / whole, 6) if whole >= 1 else None

    shares = {}
    for game in games:
        own = sums.get(game, {})
        staked = sum(own.get(f"stakes:{verdict}", 0) for verdict in VERDICTS)
        shares[game] = Checked(
            share(own.get("checked:stakes", 0), staked),
            share(own.get("checked:returned", 0), own.get("returned", 0)),
        )
    return shares


def bearing(round_: Round) -> list[tuple[str, float]]:
    """The part of `contribution` that the engine itself reads back."""
    amounts: list[tuple[str, float]] = []
    if round_.confirms_rules or round_.layouts:
        amounts += ((name, 1) for name in confirmations(round_))
    if round_.scores:
        amounts += ((SCORES + rule, score) for rule, score in round_.scores.items())
    if round_.doubted:
        amounts.append((DOUBTED, 1))
    if round_.surplus:
        amounts.append((SURPLUS, 1))
    if round_.predictable:
        amounts.append((PREDICTABLE, 1))
    return amounts


def contribution(round_: Round) -> list[tuple[str, float]]:
    """Return amounts by tally name. They count at the time of the round's close, or its start."""
    amounts = weights(round_)
    amounts += bearing(round_)
    if round_.start_delay is not None:
        amounts += _delay_contribution(round_.start_delay)
    if round_.close_slot is None:
        return amounts
    amounts.append(("closed", 1))
    play = round_.play
    if play is None:
        return amounts
    if play.draw is not None:
        amounts.append((_DRAW_NAMES[min(int(play.draw * DRAW_TENTHS), DRAW_TENTHS - 1)], 1))
    if play.voided_by:
        amounts.append((f"void:{play.voided_by}", 1))
        if play.stake and (most := play.most_won(play.stake)) is not None:
            amounts += zip(CANCEL_SUMS, (1, play.stake, float(most)), strict=True)
    elif play.stake is not None and play.payout is not None and play.fair_return is not None:
        stake, paid = play.stake, play.payout
        if money := round_.money:
            stake, paid = float(money.staked or 0), float(money.paid or 0)
        fair = stake * play.fair_return
        amounts += ("staked", stake), ("paid", paid), ("fair_payout", fair)
        if money:
            amounts += zip(RETURN_SUMS, (1, paid, paid**2, fair), strict=True)
    return amounts


class Weights(defaultdict[str, defaultdict[str, float]]):
    """The sums of `weights`, by game, where no store keeps them."""

    def __init__(self) -> None:
        super().__init__(lambda: defaultdict(float))

    def add(self, round_: Round) -> None:
        sums = self[round_.game]
        for name, amount in weights(round_):
            sums[name] += amount


def verdict_counts(
    sums: Mapping[str, Mapping[str, float]], games: Iterable[str]
) -> dict[str, dict[str, int]]:
    """By game and verdict, leaving out those with no rounds."""
    table: dict[str, dict[str, int]] = {
        game: {
            verdict: count
            for verdict in VERDICTS
            if (count := int(sums.get(game, {}).get(f"verdict:{verdict}", 0)))
        }
        for game in games
    }
    return {game: verdicts for game, verdicts in table.items() if verdicts}


def confirmations(round_: Round) -> list[str]:
    """What this round has shown to be right: its game's rules, and the layouts of its events."""
    names = [CONFIRMS_RULES] if round_.confirms_rules else []
    if round_.held_layouts is not None and shows_payout(round_):
        return [*names, *round_.held_layouts]
    won = round_.verdict == "verified" and shows_payout(round_)
    refunded = round_.verdict == "void" and not round_.surplus
    return [*names, *round_.layouts] if won or refunded else names


def suffices(name: str, total: float) -> bool:
    """Whether a total of confirmations confirms what it counts."""
    return total >= (CONFIRMING_SCORE if name.startswith(SCORES) else 1)


def shows_payout(round_: Round) -> bool:
    """A loss, or a surplus, could pass with its payout read from the wrong place."""
    return not (round_.surplus or (round_.play and round_.play.payout == 0))


def sample_contribution(sample: StartSample) -> list[tuple[str, float]]:
    amounts = [] if sample.delay is None else _delay_contribution(sample.delay)
    if sample.durable_nonce is not None:
        amounts += ("start:sampled", 1), ("start:durable_nonce", sample.durable_nonce)
    return [*amounts, ("start:failed_attempts", sample.failed_attempts or 0)]


def _delay_contribution(delay: int) -> list[tuple[str, float]]:
    return [(f"delay:{bisect_left(DELAY_BUCKETS, delay)}", 1), ("delay_sum", max(delay, 0))]
