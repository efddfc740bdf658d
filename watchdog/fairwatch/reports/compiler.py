"""Take rounds once each, from any source, in memory that does not grow with their number."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from operator import attrgetter

from msgspec.structs import replace

from fairwatch.casinos import steps_of
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.casino import Casino
from fairwatch.engine.offline import OfflineAudit, Report, report_order
from fairwatch.engine.storage import RoundRef, StoredRound
from fairwatch.engine.tallies import Weights, verdict_counts
from fairwatch.engine.unseen import unbounded_voids, unseen_cheats
from fairwatch.ledger.bank_state import BankState, Flow
from fairwatch.ledger.figures import figures_of
from fairwatch.model.findings import WITNESS_CHECK, Finding, Severity
from fairwatch.model.rounds import Money, Round, chain_order, money_from_floats
from fairwatch.model.sheet import BriefSheet
from fairwatch.model.values import Count, Name, Phrase, Time, say
from fairwatch.reports.conclusion import Caveat, conclude
from fairwatch.reports.digest import Digest, fingerprint
from fairwatch.reports.holding import endings, in_period, is_lasting
from fairwatch.reports.statement import (
    DAY,
    Listed,
    Period,
    Scope,
    SlotSpan,
    Source,
    Statement,
    Unclosed,
    day_of,
    possible_accounts,
)
from fairwatch.reports.sums import Harm, MoneySums, Outcomes, Series, harm_in
from fairwatch.reports.survey import RecordAt, Survey
from fairwatch.reports.witnesses import Hearing
from fairwatch.signals.bounds import Observed, assure
from fairwatch.signals.mixtures import mixtures_for

RoundSink = Callable[[Round, bytes], None]
"""Is given each round of the digest, and each that never closed, with its fingerprint."""
# The other things that a report can lack touch its sums, and not what was checked.
_CAVEAT_OF: dict[str, Caveat] = {
    "lacks.unreadable": "gaps",
    **{
        f"lacks.{key}": "period"
        for key in ("beginning", "end", "unfinished", "undated", "timeless")
    },
}


class Compiler:
    def __init__(
        self,
        casino: Casino,
        period: Period,
        *,
        name: str | None = None,
        sink: RoundSink | None = None,
        most_listed: int = 2**62,
        player: str | None = None,
    ) -> None:
        """`most_listed` limits the findings of each severity, and each list of harm.

        With a `player`, a wallet or its account, only their rounds count.
        """
        self._player = player
        self._accounts = {*possible_accounts(casino, player)} if player else set()
        self._player_rounds: list[Listed] = []
        self._unclosed: list[Unclosed] = []
        self._lasting: list[Finding] = []
        self._accepted: set[str] = set()
        self._kinds: Counter[tuple[str, str | None]] = Counter()
        self.casino, self.period, self.span = casino, period, SlotSpan(period)
        self._name, self._sink, self._most_listed = name, sink, most_listed
        self.hearing: Hearing | None = None
        """Set before any round is added. It replaces the stored findings of witnesses."""
        self._witnessed: list[RoundRef] = []
        self._weights = Weights()
        self._money: dict[tuple[str, str | None], MoneySums] = {}
        self._outcomes: defaultdict[str, Outcomes] = defaultdict(Outcomes)
        self._days: defaultdict[int | None, Digest] = defaultdict(Digest)
        self._series, self._survey = Series(), Survey(casino)
        self._findings: list[Finding] = []
        self._severities: Counter[Severity] = Counter()
        self._fired: set[tuple[str, str]] = set()
        self._standing: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._harm: dict[bool, list[Harm]] = {True: [], False: []}
        self._harm_totals: dict[tuple[str, str | None], tuple[int, int]] = {}
        self._lacking: Counter[tuple[str, str]] = Counter()
        self.books = BankState()
        self._moved: Counter[tuple[str, str]] = Counter()
        self._undated_flows = 0
        self._first: Round | None = None
        self._last: Round | None = None
        self._newest_slot = self._open = self._closed = 0
        self._estimated = casino.reader.slotless
        self._paid_in = {game: casino.payments.tokens(game) for game in casino.games}

    def add_rounds(
        self,
        rounds: Iterable[StoredRound],
        findings: Mapping[RoundRef, Sequence[Finding]],
        record_at: RecordAt,
    ) -> None:
        """Closed rounds come first, the latest to end first. Other periods' may come too."""
        for stored in sorted(rounds, key=_ending, reverse=True):
            round_ = stored.round
            own = findings.get((round_.game, round_.id), ())
            self._newest_slot = max(self._newest_slot, round_.close_slot or round_.slot)
            if not (self.period.holds(round_.time) and self.period.holds(round_.close_time)):
                self.span.learn(round_)
            if self._player and not self._is_players(round_):
                continue
            if round_.close_slot is None:
                if self.period.holds(round_.time):
                    self._add_open(stored, self._with_testimony(round_, own))
            elif self.period.holds(round_.close_time):
                self._add_closed(stored, self._with_testimony(round_, own))
                self._survey.add(stored, record_at)
            elif round_.close_time is None:
                self._lacking["undated", round_.game] += 1

    def add_findings(self, findings: Iterable[Finding], accepted: Iterable[str] = ()) -> None:
        """After the rounds, those that are about no single round.

        A change that the auditor has `accepted` is listed, and is no ground for suspicion.
        """
        self._accepted.update(accepted)
        for each in findings:
            if is_lasting(each):
                self._lasting.append(each)
            elif self.span.meets(each.slot, each.until_slot) and self._bears(each):
                self._keep([each])

    def add_flows(self, flows: Iterable[Flow]) -> None:
        """Other periods' may come too. A report on everything needs none: `books` has the sums."""
        for flow in flows:
            if self.period.holds(flow.time):
                self._moved[flow.token, flow.kind] += flow.amount
            elif flow.time is None:
                self._undated_flows += 1

    def finish(self, source: Source) -> Statement:
        casino, first, last = self.casino, self._first, self._last
        games = [*dict.fromkeys([*casino.games, *sorted(self._weights)])]
        money = sorted(self._money.values(), key=lambda e: (games.index(e.game), e.token or ""))
        unbounded = unbounded_voids(casino)
        timed = [] if self._estimated else [game for game in games if game not in unbounded]
        observed = {
            game: self._outcomes[game].observed(
                mixtures_for(casino.rules.signals, steps_of(game)),
                (each for each in money if each.game == game),
                voids=game in timed,
            )
            for game in games
        }
        self._keep(self._held())
        totals = dict(sorted(self._harm_totals.items(), key=lambda e: (e[0][0], e[0][1] or "")))
        slots = times = None
        if first and last:
            if not self._estimated:
                slots = first.close_slot or 0, last.close_slot or 0
            if first.close_time is not None and last.close_time is not None:
                times = first.close_time, last.close_time
        scope = Scope(
            casino,
            self._name,
            self.period,
            source,
            slots,
            times,
            self._open,
            self._survey.terms(self._money),
            self._survey.not_run(),
            unseen_cheats(casino),
            [*source.lacks, *self._lacks(times)],
            self._player,
        )
        harm, unmeasured = (
            sorted(self._harm[proved], key=attrgetter("slot", "game", "round"))
            for proved in (True, False)
        )
        if self._estimated:
            harm, unmeasured = ([*map(self._as_saved, each)] for each in (harm, unmeasured))
        days: dict[date | None, Digest] = {}
        for number in sorted(self._days, key=lambda each: (each is None, each)):
            day = None if number is None else day_of(number * DAY)
            days[day] = Digest.of([self._days[number], days.get(day, Digest())])
        findings = sorted((self._worded(e, observed) for e in self._findings), key=report_order)
        moved = None if self.period.is_everything else self._moved
        bank = figures_of(self.books, casino.rules.ledger, moved)
        report = Report(verdict_counts(self._weights, games), findings, self._weights, bank)
        caveats = {_CAVEAT_OF[each.key] for each in scope.lacks if each.key in _CAVEAT_OF}
        observed = {e: its._replace(has_picks=bool(steps_of(e))) for e, its in observed.items()}
        assurance = assure(observed, self._fired)
        assurance += self.hearing.bounds(self._witnessed) if self.hearing else ()
        return Statement(
            scope,
            conclude(self._standing, self._weights, caveats),
            report,
            self._severities,
            money,
            harm,
            unmeasured,
            totals,
            [] if self._player else assurance,
            days,
            self._series,
            self._closed,
            self._kinds,
            sorted(self._unclosed),
            sorted(self._player_rounds, key=lambda each: chain_order(each.round)),
        )

    def _is_players(self, round_: Round) -> bool:
        if round_.seats:
            return any(each.wallet in self._accounts for each in round_.seats)
        if not round_.player:
            self._lacking["shared", round_.game] += self.period.holds(round_.close_time)
        elif any(each.wallet == self._player for each in round_.postings):
            self._accounts.add(round_.player)
            return True
        return round_.player in self._accounts

    def _bears(self, finding: Finding) -> bool:
        """On a player's statement, that is what concerns them or a game that they played."""
        if self._player and finding.player:
            return finding.player in self._accounts
        return not (self._player and finding.game) or finding.game in self._weights

    def _held(self) -> Iterator[Finding]:
        """What lasted from before the period counts unless its rounds show no sign of it."""
        ended = endings(self._lasting)
        for each in filter(self._bears, self._lasting):
            end = ended.get(each.id, each)
            played = not each.game or each.game in self._weights
            lasted = self.span.meets(each.slot, MAX_SLOT if end is None else end.slot)
            if self.span.meets(each.slot, each.until_slot) or (
                lasted and played and not self._survey.rules_out(each)
            ):
                yield each

    def _worded(self, finding: Finding, observed: Mapping[str, Observed]) -> Finding:
        game = finding.game or ""
        verdicts = verdict_counts(self._weights, [game]).get(game, {})
        return in_period(finding, self.span, None if self._player else observed.get(game), verdicts)

    def _with_testimony(self, round_: Round, findings: Sequence[Finding]) -> Sequence[Finding]:
        ref = round_.game, round_.id
        if not self.hearing or (testimony := self.hearing.testimonies.get(ref)) is None:
            return findings
        self._witnessed.append(ref)
        others = (each for each in findings if each.check != WITNESS_CHECK)
        return [*others, *filter(None, [testimony.finding])]

    def _as_saved(self, harm: Harm) -> Harm:
        return replace(harm, slot=None) if harm.signature in self._estimated else harm

    def _add_open(self, stored: StoredRound, findings: Sequence[Finding]) -> None:
        round_ = stored.round
        self._open += 1
        if own := fingerprint(self.casino, stored):
            self._unclosed.append(Unclosed(round_.game, round_.id, own.hex()))
            if self._sink:
                self._sink(round_, own)
        if self._player:
            own_money = round_.seen_by(self._player).money or money_of(self.casino, stored)
            self._player_rounds.append(Listed(round_, own_money))
        if self.period.is_everything:
            self._weights.add(round_)
        if round_.deadline is not None and round_.deadline < self._newest_slot:
            self._outcomes[round_.game].add_abandoned(round_)
        self._keep(findings)

    def _add_closed(self, stored: StoredRound, findings: Sequence[Finding]) -> None:
        round_, money = stored.round, money_of(self.casino, stored)
        game, time, slot = round_.game, round_.close_time, round_.close_slot or 0
        self._weights.add(round_)
        self._closed += 1
        self._outcomes[game].add(round_)
        if money.token is None and len(tokens := self._paid_in.get(game, ())) == 1:
            money = replace(money, token=min(tokens))
        if self._first is None or slot < (self._first.close_slot or 0):
            self._first = round_
        if self._last is None or slot > (self._last.close_slot or 0):
            self._last = round_
        if own := fingerprint(self.casino, stored):
            self._days[None if time is None else time // DAY].add(own)
            if self._sink:
                self._sink(round_, own)
        elif own is None:
            self._lacking["pruned", game] += 1
        self._keep(findings)
        theirs = not (self._player and round_.seats) or round_.claimant in self._accounts
        if findings and theirs and (harm := harm_in(round_, money, findings)):
            self._add_harm(harm)
        if self._player:
            money = (round_.seats and round_.seen_by(self._player).money) or money
            self._player_rounds.append(Listed(round_, money))
        rules = self.casino.games.get(game)
        termless = rules and rules.terms and round_.terms is None and not round_.unopened
        self._lacking["terms", game] += bool(termless)
        compared = self._add_money(stored, money)
        if time is not None:
            bucket = self._series.at(time)
            bucket["rounds", game] += 1
            for name, amount in zip(("staked", "paid", "fair"), compared or (), strict=False):
                bucket[name, game, money.token] += amount

    def _add_money(self, stored: StoredRound, money: Money) -> tuple[int, int, int] | None:
        round_, play = stored.round, stored.round.play
        if play and play.voided_by and play.top_multiplier_bps is None:
            # An earlier release did not keep what a cancelled round could have won.
            play = (_judged_again(self.casino, stored) or round_).play
        game, given = round_.game, money.payout is not None or money.refund is not None
        if round_.doubted or (money.token is None and self._paid_in.get(game)):
            self._lacking["doubted" if round_.doubted else "tokens", game] += 1
            return None
        if money.stake is None or not given:
            self._lacking["amounts", game] += 1
            if money.stake is None and not given:
                return None
        if money.rounded:
            self._lacking["rounded", game] += 1
        if (sums := self._money.get((game, money.token))) is None:
            sums = self._money[game, money.token] = MoneySums(game, money.token)
        return sums.add(money, play, checked=round_.is_payout_checked)

    def _add_harm(self, harm: Harm) -> None:
        if harm.shortfall:
            rounds, total = self._harm_totals.get((harm.game, harm.token), (0, 0))
            self._harm_totals[harm.game, harm.token] = rounds + 1, total + harm.shortfall
        if len(listed := self._harm[bool(harm.shortfall)]) < self._most_listed:
            listed.append(harm)

    def _keep(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self._kinds[finding.check, finding.game] += 1
            self._severities[finding.severity] += 1
            stands = finding.weighs and finding.id not in self._accepted
            self._standing[finding.game or ""][finding.check] += stands
            self._fired.add((finding.game or "", finding.check))
            if self._severities[finding.severity] <= self._most_listed:
                self._findings.append(finding)

    def _lacks(self, times: tuple[int, int] | None) -> list[Phrase]:
        lacks = [
            say(f"lacks.{kind}", n=Count(count), game=Name(game, "game"))
            for (kind, game), count in sorted((+self._lacking).items())
        ]
        if self._undated_flows:
            lacks.append(say("lacks.undated_movements", n=Count(self._undated_flows)))
        if times and self.period.first and not self.span.first:
            lacks.append(say("lacks.beginning", time=Time(times[0])))
        if times and self.period.last and self.span.last == MAX_SLOT:
            lacks.append(say("lacks.end", time=Time(times[1])))
        if self.hearing and (unplaced := self.hearing.unplaced):
            lacks.append(say("lacks.witnesses", n=Count(unplaced)))
        if self._severities.total() > len(self._findings):
            lacks.append(say("lacks.cut", n=Count(self._most_listed)))
        return lacks


def compile_offline(compiler: Compiler, offline: OfflineAudit, report: Report) -> None:
    """Take all of an audit that has been closed with this report."""
    of_rounds: defaultdict[RoundRef, list[Finding]] = defaultdict(list)
    for each in report.findings:
        of_rounds[each.game or "", each.round or ""].append(each)
    for rounds in offline.latest_first():
        compiler.add_rounds(rounds, of_rounds, offline.record_at)
    compiler.add_findings(each for each in report.findings if each.round is None)
    compiler.books = offline.bank.state
    compiler.add_flows(offline.bank.flows)


def money_of(casino: Casino, stored: StoredRound) -> Money:
    """A round that was stored without exact amounts gives them from its events, if it has any."""
    round_ = stored.round
    if round_.money:
        return round_.money
    if (again := _judged_again(casino, stored)) and again.money:
        if again.verdict != round_.verdict:
            again.money.due = None
        return again.money
    money = money_from_floats(round_.play)
    if game := casino.games.get(round_.game):
        money.token = game.main_token
    return money


def _judged_again(casino: Casino, stored: StoredRound) -> Round | None:
    events = casino.rebind(stored.round.key, stored.events)
    if not events or len(events) != len(stored.events):
        return None
    return casino.judge_round(stored.round.id, events, stored.context, BriefSheet()).round


def _ending(stored: StoredRound) -> tuple[bool, int, int, int, str]:
    round_ = stored.round
    closed = round_.close_slot is not None
    return closed, round_.end_slot or 0, round_.slot, round_.counter, round_.id
