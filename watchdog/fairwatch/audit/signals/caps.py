"""Caps on payouts that no change of terms shows: one that no event names, or a ruinous one."""

from fairwatch.audit.findings import Finding
from fairwatch.audit.model import Play, Round
from fairwatch.audit.signals.state import GameState
from fairwatch.audit.values import Amount, Count, say

# So many must win under half their stake. To stage that, strangers would have to pay the house.
_LOW_CAP_PLAYERS = 8


def note_payout(game: GameState, round_: Round, play: Play) -> Finding | None:
    paid = play.payout or 0
    if paid > game.highest_payout:
        game.highest_payout = paid
    elif play.short and paid < game.highest_payout and not game.cap_reported:
        game.cap_reported = True
        return _implied_cap_finding(round_, paid, game.highest_payout)
    won = play.picks and play.picks.bust_tile is None
    if won and play.stake and paid * 2 < play.stake and (play.multiplier_bps or 0) >= 10_000:
        return _note_low_payout(game, round_, play)
    return None


def _note_low_payout(game: GameState, round_: Round, play: Play) -> Finding | None:
    paid, winners = play.payout, game.capped_winners
    unaccepted = any(each.configured is None and each.usual == paid for each in game.terms.values())
    if unaccepted and len(winners) < _LOW_CAP_PLAYERS and round_.player not in winners:
        winners.append(round_.player)
        if len(winners) == _LOW_CAP_PLAYERS:
            return _low_cap_finding(round_, paid or 0, play.stake or 0)
    return None


def _low_cap_finding(round_: Round, paid: float, stake: float) -> Finding:
    """A cap that was there from the first round is no change, however little it leaves."""
    low, high = Amount(int(paid)), Amount(int(stake))
    detail = say("terms.low_cap", n=Count(_LOW_CAP_PLAYERS), paid=low, stake=high)
    return Finding(
        check="terms_changed",
        game=round_.game,
        subject="low cap",
        signature=round_.signature,
        slot=round_.slot,
    ).saying(detail, expected=high, observed=low)


def _implied_cap_finding(round_: Round, paid: float, highest: float) -> Finding:
    """No event names the cap, and no one cap explains both of these payouts."""
    low, high = Amount(int(paid)), Amount(int(highest))
    return Finding(
        check="terms_changed",
        game=round_.game,
        subject="implied cap",
        signature=round_.signature,
        slot=round_.slot,
    ).saying(say("terms.implied_cap", paid=low, highest=high), expected=high, observed=low)
