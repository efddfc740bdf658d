"""From the exact amounts that a game supplies, the floats that totals and signals use."""

from fairwatch.audit.model import Money, Play, Round
from fairwatch.chain.keys import address_of

WRAPPED_SOL = "So11111111111111111111111111111111111111112"

_EXACT_BELOW = 2**53
_STORABLE_BELOW = 2**64


def complete_amounts(round_: Round, main_token: str | None, mint: bytes | None) -> None:
    """After its game has judged it, give a round both its `money` and its play's amounts."""
    play, money = round_.play, round_.money
    if money is None:
        money = round_.money = money_from_floats(play)
    money.token = money.token or (address_of(mint) if mint else main_token)
    stake, payout = money.stake, money.payout
    # A negative number stays negative under `|`, and shifts to -1.
    if ((stake or 0) | (payout or 0) | (money.refund or 0) | (money.due or 0)) >> 64:
        _forget_impossible(money)
    # Amounts in different tokens cannot be added up or compared.
    if play and (money.token is None or money.token == (main_token or WRAPPED_SOL)):
        play.stake = None if stake is None else float(stake)
        play.payout = None if payout is None else float(payout)


def money_from_floats(play: Play | None) -> Money:
    """For a game that supplies no `money`, and a round that was pruned before rounds had any."""
    if play is None:
        return Money()
    stake, payout = (None if each is None else int(each) for each in (play.stake, play.payout))
    return Money(stake, payout, rounded=max(stake or 0, payout or 0) >= _EXACT_BELOW)


def _forget_impossible(money: Money) -> None:
    """No token has such an amount, and no row could hold it."""
    for name in ("stake", "payout", "refund", "due"):
        if not 0 <= (getattr(money, name) or 0) < _STORABLE_BELOW:
            setattr(money, name, None)
