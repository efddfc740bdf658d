"""Prometheus metrics. Totals are read from the store at each scrape, so all replicas agree."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from fairwatch import __version__
from fairwatch.engine.casino import Casino
from fairwatch.engine.tallies import DELAY_BUCKETS
from fairwatch.engine.tokens import Tokens
from fairwatch.engine.unseen import uncounted_voids
from fairwatch.ledger.figures import BankFigures
from fairwatch.model.findings import CRITICAL_CHECKS, SEVERITIES, SEVERITY_OF
from fairwatch.model.rounds import VERDICTS
from fairwatch.rpc import Rpc
from fairwatch.rpc.pacing import Budget
from fairwatch.service.runtime import Health
from fairwatch.signals.bounds import Assurance
from fairwatch.signals.likelihoods import CHECKS
from fairwatch.signals.state import TimelineState
from fairwatch.store.database import Database, Session
from fairwatch.store.finding_lists import newest_unacknowledged
from fairwatch.store.lookups import stored_mints
from fairwatch.store.signals import SignalEvidence, current_evidence, load_timeline
from fairwatch.store.sql import StoreError
from fairwatch.store.summary import AssuranceReader, Summary, read_bank, read_summary
from fairwatch.text.plain import finding_url

_REUSE_CHECKS = {"consecutive": "seed_reuse_consecutive", "global": "seed_reuse"}
_START_COUNTERS = (
    ("starts_sampled", "sampled", "Start transactions that were fetched to be measured."),
    ("start_durable_nonces", "durable_nonce", "Sampled starts that used a durable nonce."),
    ("start_failed_attempts", "failed_attempts", "Failed transactions just before sampled starts."),
)
_BANK_GAUGES = (
    (
        "bank_holds_units",
        "holds",
        "What the bank holds, in each of up to 8 tokens that it moves most.",
    ),
    ("bank_owes_units", "owes", "Players' open stakes, unclaimed wins and deposits."),
    ("bank_seen_slot", "slot", "In which the bank's balance was last seen."),
)

Samples = Iterable[tuple[Iterable[str], float]]


class ProcessMetrics(Collector):
    """What only this process knows."""

    def __init__(self, health: Health, rpc: Rpc | None, program: str) -> None:
        self._program = program
        self._health = health
        self._rpc = rpc

    def collect(self) -> Iterator[Metric]:
        yield InfoMetricFamily("fairwatch_build", "The running version.", {"version": __version__})
        yield InfoMetricFamily("fairwatch_program", "What is audited.", {"program": self._program})
        yield gauge(
            "last_progress_timestamp_seconds",
            "When each stage last finished a step, even an empty one.",
            ["stage"],
            (([stage], at) for stage, at in [*self._health.progress_at.items()]),
        )
        yield single("ready", "1 while /readyz succeeds.", not self._health.problems())
        if self._rpc:
            outcomes = ("ok", "throttled", "failed")
            requests = (([outcome], self._rpc.requests[outcome]) for outcome in outcomes)
            yield counter("rpc_requests", "Requests to RPC nodes.", ["outcome"], requests)
            yield from _budget(self._rpc.budget)


class StoreMetrics(Collector):
    def __init__(
        self, database: Database, casino: Casino, public_url: str = "", tokens: Tokens | None = None
    ) -> None:
        self._casino, self._tokens = casino, tokens or Tokens()
        self._database = database
        self._public_url = public_url
        self._games = list(casino.games)
        self._uncounted = uncounted_voids(casino)
        self._assurance_in = AssuranceReader(casino)

    def collect(self) -> Iterator[Metric]:
        try:
            with self._database.read() as session:
                summary = read_summary(session)
                timeline, evidence = load_timeline(session), current_evidence(session)
                assurance = self._assurance_in(session)
                links = _finding_links(session, summary, self._public_url)
                bank, self._tokens.learned = read_bank(session, self._casino), stored_mints(session)
        except StoreError:
            # Zeros would read as a clean audit, so the totals are left out.
            yield single("store_up", "1 if the database could be read.", 0)
            return
        yield single("store_up", "1 if the database could be read.", 1)
        yield from _coverage(summary)
        yield from _verdicts(summary, self._games)
        yield from _findings(summary)
        yield links
        yield from _voids(summary, self._games, self._uncounted)
        yield from _timing(summary, timeline, self._games)
        yield from _returns(summary, self._games)
        yield from _signals(evidence, self._games)
        yield _assurance(assurance)
        yield from _bank(bank, self._tokens)
        yield _checked(summary, self._games)


def gauge(name: str, text: str, labels: list[str], samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"fairwatch_{name}", text, labels=labels), samples)


def counter(name: str, text: str, labels: list[str], samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(f"fairwatch_{name}", text, labels=labels), samples)


def single(name: str, text: str, value: float) -> Metric:
    return gauge(name, text, [], [([], value)])


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for labels, value in samples:
        family.add_metric([*labels], float(value))
    return family


def _budget(budget: Budget) -> Iterator[Metric]:
    text = "What this process would spend in 30 days by rpc_prices, at its pace over the last day."
    yield single("rpc_projected_monthly_requests", text, round(budget.projected()))
    yield single("rpc_budget_requests", "The setting rpc_budget, or 0.", budget.monthly or 0)
    yield single("rpc_budget_exceeded", "1 while the budget cannot be kept.", budget.exceeded())
    given_up = (([work], holds) for work, holds in budget.given_up().items())
    yield gauge("rpc_work_given_up", "Optional work cut to keep the budget.", ["work"], given_up)


def _coverage(summary: Summary) -> Iterator[Metric]:
    coverage = summary.coverage
    yield single(
        "audited_slot", "All up to here is verified or shown as a gap.", coverage.audited_slot
    )
    yield single("chain_slot", "The newest finalized slot seen.", coverage.chain_slot)
    yield single(
        "chain_seen_timestamp_seconds",
        "When the chain was last seen to move.",
        coverage.chain_seen_at,
    )
    yield single("slot_seconds", "A slot's length; 0 until measured.", coverage.slot_seconds or 0)
    yield single("coverage_gaps", "Transactions and ranges that we could not see.", coverage.gaps)
    yield single(
        "backlog_transactions", "Listed and not yet fetched.", coverage.unfetched_transactions
    )


def _verdicts(summary: Summary, games: list[str]) -> Iterator[Metric]:
    tally = summary.tally
    yield gauge(
        "rounds",
        "Rounds by verdict.",
        ["game", "verdict"],
        (([game, each], tally(game, f"verdict:{each}")) for game in games for each in VERDICTS),
    )
    yield counter(
        "mismatches",
        "Critical checks that failed, less any that were withdrawn.",
        ["game", "check"],
        (
            ([game, each], tally(game, f"standing:{each}"))
            for game in games
            for each in CRITICAL_CHECKS
        ),
    )
    yield counter(
        "seed_reuse",
        "Rounds whose commitment had been used before.",
        ["game", "kind"],
        (
            ([game, kind], tally(game, f"standing:{check}"))
            for game in games
            for kind, check in _REUSE_CHECKS.items()
        ),
    )


def _total(summary: Summary, name: str) -> float:
    return sum(summary.tally(game, name) for game in summary.totals["all"])


def _unacknowledged(summary: Summary, check: str) -> float:
    standing = _total(summary, f"announced:{check}") + _total(summary, f"faded:{check}")
    return standing - _total(summary, f"acknowledged:{check}")


def _finding_links(session: Session, summary: Summary, public_url: str) -> Metric:
    return gauge(
        "newest_finding_info",
        "The page of each check's newest unacknowledged finding, for an alert to link to.",
        ["check", "url"],
        (
            ([check, finding_url(public_url, newest)], 1)
            for check in SEVERITY_OF
            if _unacknowledged(summary, check)
            and (newest := newest_unacknowledged(session.connection, check))
        ),
    )


def _findings(summary: Summary) -> Iterator[Metric]:
    yield gauge(
        "open_findings",
        "Findings that hold now. A critical one counts once its transactions were read again.",
        ["check", "severity"],
        ((kind, _total(summary, f"announced:{kind[0]}")) for kind in SEVERITY_OF.items()),
    )
    waiting = {
        (check, severity): _unacknowledged(summary, check)
        for check, severity in SEVERITY_OF.items()
    }
    yield gauge(
        "unacknowledged_findings",
        "Open findings, and warnings that have ended, that nobody has acknowledged.",
        ["severity"],
        (([each], sum(n for (_, of), n in waiting.items() if of == each)) for each in SEVERITIES),
    )
    yield gauge(
        "findings_to_acknowledge",
        "Open findings, and warnings that have ended, that nobody has acknowledged, by check.",
        ["check", "severity"],
        waiting.items(),
    )


def _voids(summary: Summary, games: list[str], uncounted: set[str]) -> Iterator[Metric]:
    voids = (([game], summary.voids(game)) for game in games)
    yield counter("voids", "Rounds that were cancelled.", ["game"], voids)
    # Where cancels cannot be read, a ratio of 0 would say that there are none.
    known = [(game, window) for game in games if game not in uncounted for window in summary.totals]
    yield gauge(
        "void_ratio",
        "The share of closed rounds that were cancelled. Absent where cancels cannot be read.",
        ["game", "window"],
        (([game, window], summary.void_ratio(game, window)) for game, window in known),
    )
    yield gauge(
        "void_ratio_bound",
        "The ends of a 95% interval for the void ratio.",
        ["game", "window", "bound"],
        (
            ([game, window, bound], value)
            for game, window in known
            for bound, value in zip(
                ("lower", "upper"), summary.void_interval(game, window), strict=True
            )
        ),
    )
    yield counter(
        "voids_by_cause",
        "Cancels by the operator, refunds after the time-out, and cancels with no known time-out.",
        ["game", "cause"],
        (
            ([game, cause], summary.tally(game, f"void:{cause}"))
            for game in games
            for cause in ("operator", "timeout", "unknown")
        ),
    )


def _returns(summary: Summary, games: list[str]) -> Iterator[Metric]:
    yield gauge(
        "return_to_player_ratio",
        "The share of stakes that was paid back, and the share that fair play pays on average.",
        ["game", "window", "kind"],
        (
            ([game, window, kind], value)
            for game in games
            for window in summary.totals
            if (returns := summary.returns(game, window))
            for kind, value in zip(("actual", "expected"), returns, strict=True)
        ),
    )


def _bank(bank: BankFigures, tokens: Tokens) -> Iterator[Metric]:
    known, own = bank.status == "known", bank.principal
    yield single("bank_known", "1 if we have seen the bank's balances.", known)
    parties = {"operator": bank.operator, "bank": bank.accounts}
    yield gauge(
        "bank_party_info",
        "Whether the operator and the bank are configured, worked out or unknown.",
        ["party", "source"],
        (([name, party.source], 1) for name, party in parties.items()),
    )
    for name, field, text in _BANK_GAUGES:
        yield gauge(name, text, ["token"], (([e.token], getattr(e, field)) for e in own))
    yield counter(
        "bank_moved_units",
        "What entered or left the bank outside rounds.",
        ["token", "kind"],
        (([each.token, kind], units) for each in own for kind, units in each.moved.items()),
    )
    yield gauge(
        "bank_token_decimals",
        "A whole token is 10 to this power of units. Absent until it is known.",
        ["token", "symbol"],
        (([e.token, token.symbol], token.decimals) for e in own if (token := tokens.get(e.token))),
    )


def _checked(summary: Summary, games: list[str]) -> Metric:
    return gauge(
        "money_checked_ratio",
        "The share of stakes, and of payouts, that was checked against balances.",
        ["game", "kind"],
        (
            ([game, kind], share)
            for game, checked in summary.checked(games).items()
            for kind, share in checked._asdict().items()
            if share is not None
        ),
    )


def _signals(evidence: list[SignalEvidence], games: list[str]) -> Iterator[Metric]:
    levels = {(each.game, each.check): each.evidence_log10 for each in evidence}
    yield gauge(
        "signal_evidence_log10",
        "The evidence against fair play in a whole game. 0 is none, and 3 is a thousand to one.",
        ["game", "check"],
        (([game, check], levels.get((game, check), 0)) for game in games for check in CHECKS),
    )
    yield counter(
        "signal_rounds",
        "Rounds that a whole game's signal has weighed.",
        ["game", "check"],
        (([each.game, each.check], each.rounds) for each in evidence),
    )
    yield gauge(
        "signal_threshold_log10",
        "The evidence at which a whole game's signal fires, once it has seen a round.",
        ["game", "check"],
        (([each.game, each.check], each.threshold_log10) for each in evidence),
    )


def _assurance(bounds: list[Assurance]) -> Metric:
    return gauge(
        "assurance_at_most_ratio",
        "The largest cheat that is not ruled out at 95%. It is 1 while there are too few rounds.",
        ["game", "check"],
        (
            ([each.game, each.check], 1 if each.at_most is None else each.at_most)
            for each in bounds
            if each.status in ("bounded", "too_few_rounds")
        ),
    )


def _timing(summary: Summary, timeline: TimelineState, games: list[str]) -> Iterator[Metric]:
    delays = HistogramMetricFamily(
        "fairwatch_start_delay_slots",
        "Slots to the start, from the commitment or, in a sample, from its recent blockhash.",
        labels=["game"],
    )
    bounds = [*map(str, DELAY_BUCKETS), "+Inf"]
    for game in games:
        counts = accumulate(summary.tally(game, f"delay:{each}") for each in range(len(bounds)))
        buckets = list(zip(bounds, counts, strict=True))
        delays.add_metric([game], buckets, summary.tally(game, "delay_sum"))
    yield delays
    anomalies = {game: state.timing_anomalies for game, state in timeline.games.items()}
    yield counter(
        "start_timing_anomalies",
        "Starts that landed far later than is usual.",
        ["game"],
        (([game], anomalies.get(game, 0)) for game in games),
    )
    for name, tally, text in _START_COUNTERS:
        samples = (([game], summary.tally(game, f"start:{tally}")) for game in games)
        yield counter(name, text, ["game"], samples)
