"""Bounds on rounds that were drawn without hashing."""

from fairwatch.casinos import steps_of
from fairwatch.model.rounds import Money
from fairwatch.reports.sums import MoneySums, Outcomes
from fairwatch.signals.bounds import assure
from fairwatch.signals.mixtures import mixtures_for
from fairwatch.signals.settings import SignalSettings


class Ledger:
    """One game's sums, as a report keeps them."""

    def __init__(self):
        self.outcomes, self.money = Outcomes(), MoneySums("", None)

    def add(self, rounds):
        for round_ in reversed(rounds):
            self.outcomes.add(round_)
            self.money.add(money_of(round_), round_.play)
        return self

    def observed(self):
        return self.outcomes.observed(
            mixtures_for(SignalSettings(), steps_of("mines")), [self.money], voids=True
        )


def money_of(round_):
    play = round_.play
    stake, payout = (None if each is None else int(each) for each in (play.stake, play.payout))
    return Money(stake, payout, stake if play.voided_by else None)


def bounds_of(rounds):
    return {each.check: each for each in assure({"": Ledger().add(rounds).observed()}, ())}
