"""What the overview and the bank's and a player's page read: their templates' variables."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import erfc, exp, expm1, log, log1p, sinh, sqrt
from typing import Literal

from fastapi import HTTPException

from fairwatch.casinos import steps_of
from fairwatch.engine.casino import Casino
from fairwatch.ledger.figures import FLOW_KINDS
from fairwatch.model.findings import SEVERITIES, Severity
from fairwatch.model.game import Steps
from fairwatch.model.rounds import VERDICTS, Money, Play, Round, Seat, money_from_floats
from fairwatch.signals.bounds import LEAST_ROUNDS, Assurance
from fairwatch.store.database import Session
from fairwatch.store.finding_lists import (
    FindingFilter,
    count_findings,
    faded_findings,
    findings_page,
)
from fairwatch.store.findings import StoredFinding
from fairwatch.store.ledger import FlowFilter
from fairwatch.store.lookups import Lookups
from fairwatch.store.round_lists import RoundFilter, rounds_page
from fairwatch.store.summary import Summary, read_bank
from fairwatch.text.language import Language
from fairwatch.web.pages.lists import PAGE_SIZE, table_of
from fairwatch.web.pages.plotting import Chart, against_expected
from fairwatch.web.pages.rendering import Facts

LUCK_ROUNDS = 200
_RECENT_ROUNDS, _RECENT_FINDINGS = 8, 4

Reading = Literal[
    "too_few", "usual", "lucky", "unlucky", "extreme", "extremely_lucky", "behind", "ahead"
]

# Fair play strays further than this for about one player in twenty, half of them each way.
_USUAL_DEVIATIONS, _UNUSUAL = 2, 1 / 40
# Below this, nearly any result is within the usual range.
_LEAST_VARIANCE = 2.5
# Even a large casino has too few players for this to befall one by chance.
_EXTREME = 1e-6
_TOO_RARE_TO_COUNT = {"trillion": 1e-12, "billion": 1e-9, "million": _EXTREME}
# So many times more or less than fair play pays is never "about what the odds predict".
_FAR_OFF = 2
_STEEPEST_TILT, _HALVINGS = 20.0, 20


def overview(
    session: Session, casino: Casino, summary: Summary, assurance: list[Assurance]
) -> Facts:
    severities = [each for each in SEVERITIES if summary.open_findings()[each]]
    shown = _gravest(session, severities) + faded_findings(session.connection, _RECENT_FINDINGS)
    # In a busy casino the very newest rounds are all still open, and say nothing.
    lookups = Lookups(session.connection)
    closed = lookups.latest_closed(_RECENT_ROUNDS)
    return {
        "assurance": assurance,
        "least_rounds": LEAST_ROUNDS,
        "first_time": lookups.first_time(),
        "coverage": summary.coverage,
        "verdicts": summary.rounds(casino.games),
        "bank": read_bank(session, casino),
        "checked": summary.checked(casino.games),
        "open_findings": summary.open_findings(),
        "findings": sorted(shown, key=lambda each: SEVERITIES.index(each.finding.severity)),
        "acceptances": session.findings.acceptances.newest_first(),
        **table_of(session, casino, closed or _latest_rounds(session, casino, _RECENT_ROUNDS)),
    }


def bank(
    session: Session, casino: Casino, summary: Summary, wanted: FlowFilter, before: str
) -> Facts:
    movements, older = session.ledger.flows_page(wanted, before, PAGE_SIZE)
    return {
        "bank": read_bank(session, casino),
        "checked": summary.checked(casino.games),
        "kinds": FLOW_KINDS,
        "movements": movements,
        "older": older,
    }


def _gravest(
    session: Session, severities: Iterable[Severity], player: str | None = None
) -> list[StoredFinding]:
    """A few open findings. Graver ones take the room, but hide no severity altogether."""
    found: list[StoredFinding] = []
    for severity in severities:
        wanted = FindingFilter(severity, statuses=["open"], player=player)
        found += findings_page(session, wanted, None, max(1, _RECENT_FINDINGS - len(found)))[0]
    return found


def _latest_rounds(
    session: Session, casino: Casino, limit: int, player: str | None = None
) -> list[Round]:
    return rounds_page(session, casino.games, RoundFilter(player=player), None, limit)[0]


def player(session: Session, casino: Casino, address: str) -> Facts:
    latest = [e.seen_by(address) for e in _latest_rounds(session, casino, LUCK_ROUNDS, address)]
    if not latest:
        raise HTTPException(404, "No round of this player is known.")
    lucks = {
        game: luck_of(each for each in reversed(latest) if each.game == game)
        for game in casino.games
    }
    counts = Counter(each.verdict for each in latest)
    played = {each.game for each in latest}
    signals = Lookups(session.connection).open_signals(casino.games, [address])
    own = [*_gravest(session, SEVERITIES, address), *(e for e in signals if e.finding.player)]
    own.sort(key=lambda each: SEVERITIES.index(each.finding.severity))
    warnings = FindingFilter("warning", statuses=["open"], player=address)
    warned = any(each.finding.severity == "warning" for each in own)
    return {
        "player": address,
        "verdicts": {verdict: counts[verdict] for verdict in VERDICTS if counts[verdict]},
        "lucks": {game: luck for game, luck in lucks.items() if luck.rounds},
        "findings": [*{each.finding.id: each for each in own}.values()],
        "open_warnings": count_findings(session, warnings).rows if warned else 0,
        "game_warnings": [e for e in signals if not e.finding.player and e.finding.game in played],
    }


def chance_of_at_least(hits: int, trials: Mapping[float, int]) -> float:
    """`trials` counts independent trials by their chance of a hit, each between 0 and 1.

    The normal curve is wrong by many powers of ten far from the mean, and the exact sum is too slow
    for a page. This is the saddlepoint approximation, with a correction for continuity.
    """
    target = hits - 0.5
    if target <= sum(chance * count for chance, count in trials.items()) + 0.25:
        return 0.5  # Not above the mean, so at least about even.

    def tilted(tilt: float) -> Iterable[tuple[float, int]]:
        odds = exp(tilt)
        return ((p * odds / (1 - p + p * odds), count) for p, count in trials.items())

    low, tilt = 0.0, _STEEPEST_TILT
    for _ in range(_HALVINGS):
        middle = (low + tilt) / 2
        if sum(p * count for p, count in tilted(middle)) < target:
            low = middle
        else:
            tilt = middle
    cumulant = sum(count * log1p(p * expm1(tilt)) for p, count in trials.items())
    distance = sqrt(2 * (tilt * target - cumulant))
    spread = 2 * sinh(tilt / 2) * sqrt(sum(count * p * (1 - p) for p, count in tilted(tilt)))
    return erfc((distance + log(spread / distance) / distance) / sqrt(2)) / 2


@dataclass
class Luck:
    mint: str | None = None
    """The token that the player stakes most often. The sums leave out any other."""
    rounds: int = 0
    staked: int = 0
    net: list[float] = field(default_factory=list)
    """Paid less staked, summed round by round."""
    expected_net: list[float] = field(default_factory=list)
    squared_deviations: float = 0
    declared: bool = False
    """Some of the payouts were not checked against balances."""
    pots: bool = False
    bad: int = 0
    """Busts, or results in the worse half."""
    trials: Counter[float] = field(default_factory=Counter)
    """Steps or draws, by their chance of being bad."""

    @property
    def expected_bad(self) -> float:
        return sum(chance * count for chance, count in self.trials.items())

    @property
    def variance(self) -> float:
        return sum(chance * (1 - chance) * count for chance, count in self.trials.items())

    @property
    def usual_spread(self) -> float:
        return _USUAL_DEVIATIONS * sqrt(self.variance)

    @cached_property
    def chance(self) -> float:
        """That fair play strays at least this far, in this direction."""
        if self.bad > self.expected_bad:
            return chance_of_at_least(self.bad, self.trials)
        good = {1 - chance: count for chance, count in self.trials.items()}
        return chance_of_at_least(self.trials.total() - self.bad, good)

    @property
    def reading(self) -> Reading:
        """The count has exact odds, so it speaks unless the money tells another story."""
        by_count = self._by_count()
        if not self.staked:
            return by_count
        paid, fair = self.staked + self.net[-1], self.staked + self.expected_net[-1]
        strays = abs(paid - fair) > _USUAL_DEVIATIONS * sqrt(self.squared_deviations)
        far_off = by_count != "too_few" and not fair / _FAR_OFF <= paid <= fair * _FAR_OFF
        agreeing = ("unlucky", "extreme") if paid < fair else ("lucky", "extremely_lucky")
        # One large win must not hide busts that chance cannot explain.
        if by_count in (*agreeing, "extreme") or not (strays or far_off):
            return by_count
        return "behind" if paid < fair else "ahead"

    def _by_count(self) -> Reading:
        if self.chance >= _UNUSUAL:
            return "too_few" if self.variance < _LEAST_VARIANCE else "usual"
        if self.bad > self.expected_bad:
            return "extreme" if self.chance < _EXTREME else "unlucky"
        return "extremely_lucky" if self.chance < _EXTREME else "lucky"

    def odds(self, t: Language) -> str:
        for name, limit in _TOO_RARE_TO_COUNT.items():
            if self.chance < limit:
                return t(f"luck.{name}")
        return t("luck.about", n=t.number(float(f"{1 / self.chance:.1g}")))

    def chart(self, t: Language) -> Chart | None:
        if len(self.net) < 2:
            return None
        token = t.token(self.mint)
        unit = 10**token.decimals if token else 1
        expected, actual = ([each / unit for each in e] for e in (self.expected_net, self.net))
        layers = against_expected(t, expected, actual)
        labels = [str(number + 1) for number in range(len(self.net))]
        title = t("chart.net_in", token=token.symbol if token else t("money.base_units"))
        return Chart(title, t("chart.net_note"), labels, layers, t.brief)

    def add(self, play: Play, money: Money, steps: Steps | None, seat: Seat | None = None) -> None:
        self.rounds += 1
        if seat and seat.share:
            self.pots, play = True, Play()  # The draw is everyone's.
            if seat.share < 1:
                self.trials[1 - seat.share] += 1
                self.bad += not seat.won
        if money.token == self.mint:
            self._add_money(money, play.fair_return)
        self._add_odds(play, steps)

    def _add_money(self, money: Money, fair_return: float | None) -> None:
        stake, paid = money.staked, money.paid
        if stake is None or paid is None or fair_return is None:
            return
        self.staked += stake
        self.declared |= paid > 0 and money.received is None
        self.squared_deviations += (paid - stake * fair_return) ** 2
        for sums, back in (self.net, paid), (self.expected_net, stake * fair_return):
            sums.append((sums[-1] if sums else 0) + back - stake)

    def _add_odds(self, play: Play, steps: Steps | None) -> None:
        trials: list[tuple[float, bool]] = []
        if steps and play.steps and (outcome := steps.outcome(play.steps)):
            # Their sum is the busts to expect, whatever the strategy.
            trials = steps.chances(outcome)
        elif play.draw is not None and not play.undirected:
            trials = [(0.5, play.draw < 0.5)]
        for chance, bad in trials:
            if 0 < chance < 1:
                self.trials[chance] += 1
                self.bad += bad


def _is_paid_short(money: Money | None) -> bool:
    return money is not None and (money.paid or 0) < (money.payout or 0)


def luck_of(rounds: Iterable[Round]) -> Luck:
    """Takes one game's rounds, oldest first. Verified ones count, and wins that were paid short."""
    played = [
        (each.play, each.money or money_from_floats(each.play), steps_of(each.game), seat)
        for each in rounds
        for seat in each.seats[:1] or [None]
        if each.play and (each.verdict == "verified" or _is_paid_short(each.money))
    ]
    mints = Counter(money.token for _, money, *_ in played)
    luck = Luck(max(mints, key=mints.__getitem__, default=None))
    for each in played:
        luck.add(*each)
    return luck
