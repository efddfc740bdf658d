"""Audit a whole history: gather its entries, judge each bet, and add up the report."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fairwatch.bets.judging import judge
from fairwatch.bets.judging.seeds import Keyring
from fairwatch.bets.judging.series import Fits, Series, WinRates, broken_promises
from fairwatch.bets.judging.sheet import Sheet, to_decimal
from fairwatch.bets.model import CATALOG, Bet, Entry, Pair, Progress, Revealed, Skipped, Unreadable
from fairwatch.bets.reading import read_files, read_record, read_seeds
from fairwatch.bets.reading.fields import FieldError
from fairwatch.bets.reading.flat import scheme_named
from fairwatch.bets.reading.formats import File
from fairwatch.bets.report import SEVERITIES, Report, Returns
from fairwatch.bets.sentences import at, say
from fairwatch.errors import FairwatchError
from fairwatch.games.cloudbet import READINGS
from fairwatch.games.stake import CRASH_CHAIN_LENGTH

RECORDS_READ = "records read"


def audit_files(
    files: Iterable[str | PathLike[str]],
    *,
    seed_files: Iterable[str | PathLike[str]] = (),
    scheme: str | None = None,
    progress: Progress | None = None,
) -> Report:
    """Audit bet histories, as `fairwatch bets` does.

    `scheme` applies to flat records that name none. Raises `FairwatchError` if a whole file
    cannot be read; a single bad record is listed in `Report.unreadable`.
    """
    histories, seeds = ((File.read(Path(path)) for path in paths) for paths in (files, seed_files))
    return audit_contents(histories, seeds, scheme, progress)


def audit_contents(
    files: Iterable[File], seed_files: Iterable[File], scheme: str | None, progress: Progress | None
) -> Report:
    scheme = scheme and known_scheme(scheme)
    seeds = chain.from_iterable(map(read_seeds, seed_files))
    return audit_entries(chain(seeds, read_files(files, scheme)), progress)


def audit_records(
    records: Iterable[Mapping[str, Any]],
    *,
    seeds: Iterable[str] = (),
    progress: Progress | None = None,
) -> Report:
    """Audit records in any shape that a file may hold, given the revealed server seeds."""
    given = [Revealed(seed, f"seed {number}", given=True) for number, seed in enumerate(seeds, 1)]
    entries = chain.from_iterable(
        read_record(f"record {number}", record, scheme=None)
        for number, record in enumerate(records, 1)
    )
    return audit_entries(chain(given, entries), progress)


def known_scheme(name: str) -> str:
    try:
        return scheme_named(name)
    except FieldError as error:
        raise FairwatchError(f"{str(error).capitalize()}.") from None


def audit_entries(entries: Iterable[Entry], progress: Progress | None) -> Report:
    progress = progress or (lambda _what, _count: None)
    tally, series = _Tally(), Series()
    bets, seeds, pairs = [], [], []
    for count, entry in enumerate(entries, 1):
        progress(RECORDS_READ, count)
        if isinstance(entry, Revealed):
            seeds.append(entry)
        elif isinstance(entry, Pair):
            pairs.append(entry)
        elif isinstance(entry, Skipped):
            series.skip(entry)
            tally.skip(entry)
        elif isinstance(entry, Unreadable):
            tally.report.unreadable.append(str(entry))
        elif entry.scheme == "stake-crash" and not _may_be_on_chain(entry.round):
            reason = say("the round must be from 1 to {last:,}", last=CRASH_CHAIN_LENGTH)
            tally.report.unreadable.append(at(entry.source, reason))
        else:
            bets.append(entry)
    keyring = Keyring(bets, seeds, tally.skipped, progress)
    unpromised = dict(broken_promises(pairs))
    distinct = _distinct(map(keyring.join, bets), bets, tally.report)
    for sheet in Fits().weigh(_judged(distinct, keyring, series, tally.report, progress)):
        if sheet.bet.commitment in unpromised:
            sheet.cannot_verify("its seed is not the one that the casino had promised")
        tally.add(sheet)
    tally.report.findings += chain(unpromised.values(), series.gaps())
    tally.report.hints += keyring.hints()
    return tally.close()


def _judged(
    bets: Iterable[Bet], keyring: Keyring, series: Series, report: Report, progress: Progress
) -> Iterator[Sheet]:
    for count, bet in enumerate(bets, 1):
        progress("bets checked", count)
        try:
            sheet = judge(bet, keyring)
        except ValueError as error:
            report.unreadable.append(at(bet.source, error))
        else:
            series.check(sheet)
            yield sheet


def _may_be_on_chain(number: int | None) -> bool:
    return number is None or 0 < number <= CRASH_CHAIN_LENGTH


def _distinct(joined: Iterable[Bet], bets: list[Bet], report: Report) -> Iterator[Bet]:
    """Two copies of one id that differ are both judged, unless one was saved in mid-game."""
    finished = {(bet.scheme, bet.id) for bet in bets if bet.id and not bet.active}
    seen = set()
    for bet in joined:
        content = replace(bet, source="")
        if content in seen or (bet.active and (bet.scheme, bet.id) in finished):
            report.duplicates += 1
        else:
            seen.add(content)
            yield bet


class _Tally:
    def __init__(self) -> None:
        self.report = Report()
        self._win_rates = WinRates()
        self.skipped: set[Skipped] = set()
        self._hinted: defaultdict[str, list[str]] = defaultdict(list)
        self._bets: Counter[tuple[str, str]] = Counter()
        self._staked: defaultdict[tuple[str, str], Fraction] = defaultdict(Fraction)
        self._paid: defaultdict[tuple[str, str], Fraction] = defaultdict(Fraction)

    def skip(self, bet: Skipped) -> None:
        if bet.id and bet in self.skipped:
            self.report.duplicates += 1
        else:
            self.skipped.add(bet)
            _count(self.report.skipped, bet.kind)

    def add(self, sheet: Sheet) -> None:
        report, bet, verdict = self.report, sheet.bet, sheet.verdict
        _count(report.rounds.setdefault(bet.scheme, {}), verdict)
        report.findings += sheet.findings
        if sheet.hint:
            self._hinted[sheet.hint].append(bet.source)
        self._add_money(bet)
        if verdict in ("open", "mismatch"):
            return
        if sheet.missing:
            _count(report.unverifiable.setdefault(bet.scheme, {}), sheet.missing)
        if bet.server_seed is None and bet.commitment:
            _count(report.unrevealed, bet.commitment)
        is_6proclub = bet.operator == "6proclub"
        for check in sheet.not_run if verdict == "verified" or is_6proclub else ():
            _count(report.not_run.setdefault(bet.scheme, {}), check)
        if bet.scheme == "cloudbet-mines" and bet.server_seed:
            report.readings = report.readings or dict.fromkeys(READINGS, 0)
            for reading in sheet.readings:
                report.readings[reading] += 1
        # Where a seed gives the result, no luck is in question.
        if is_6proclub or not (sheet.fits or sheet.hint or sheet.findings):
            self._win_rates.add(bet)

    def close(self) -> Report:
        report = self.report
        report.rounds = dict(sorted(report.rounds.items()))
        report.win_rates = self._win_rates.totals()
        report.findings += self._win_rates.findings()
        report.findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
        for hint, (first, *others) in self._hinted.items():
            places = say("{first} and {n:,} more", first=first, n=len(others)) if others else first
            report.hints.append(at(places, hint))
        report.returns = [self._returns(*key) for key in sorted(self._bets)]
        return report

    def _add_money(self, bet: Bet) -> None:
        if bet.terms.stake is not None and bet.payout is not None and not bet.active:
            key = bet.scheme, (bet.currency or "").lower()
            self._bets[key] += 1
            self._staked[key] += Fraction(bet.terms.stake)
            self._paid[key] += Fraction(bet.payout)

    def _returns(self, game: str, currency: str) -> Returns:
        key, stated = (game, currency), CATALOG[game].stated_return
        staked, paid = self._staked[key], self._paid[key]
        expected = None if stated is None else to_decimal(staked * stated)
        return Returns(
            game, currency or None, self._bets[key], to_decimal(staked), to_decimal(paid), expected
        )


def _count(counts: dict[str, int], name: str) -> None:
    counts[name] = counts.get(name, 0) + 1
