"""`fairwatch report`."""

import csv
import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Exit, Option

from fairwatch.chain.keys import is_address
from fairwatch.cli import options
from fairwatch.cli.audit import audit_files, read_witnesses
from fairwatch.cli.compare import DIGEST_PATTERN, ROUND_COLUMNS, read_report
from fairwatch.cli.outputs import STANDARD_OUTPUT, check_outputs, writing
from fairwatch.cli.terminal import counting, describe_conclusion, exit_status, paint, verdict_table
from fairwatch.config import load_casino, load_settings_and_files
from fairwatch.config.settings import Settings
from fairwatch.engine.casino import Casino
from fairwatch.engine.offline import OfflineAudit, Report
from fairwatch.engine.tokens import Tokens
from fairwatch.errors import FairwatchError
from fairwatch.model.rounds import Round
from fairwatch.model.values import Count, Slot, say
from fairwatch.reports.compiler import Compiler, RoundSink, compile_offline
from fairwatch.reports.statement import Attestation, Code, Period, Source, Statement, day_of
from fairwatch.text.bank import money_lines
from fairwatch.text.language import LANGUAGES, Language
from fairwatch.text.plain import plain
from fairwatch.text.wording import cell
from fairwatch.web import reports

_DATE = "A UTC day such as 2026-03-31, or a month such as 2026-03."
_MOST_ROWS = 20
_WIDTH = 100
# What could move a terminal's cursor, turn text round, or not be written as UTF-8.
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def report(
    *,
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE...", help="Saved transactions, in any order.")
    ] = None,
    first: Annotated[
        str | None, Option("--from", metavar="DATE", help=f"The first day. {_DATE}")
    ] = None,
    last: Annotated[
        str | None, Option("--to", metavar="DATE", help="The last day, which is included.")
    ] = None,
    as_json: options.Json = False,
    html: Annotated[
        Path | None, Option("--html", metavar="FILE", help="Write a self-contained page.")
    ] = None,
    csv: Annotated[
        Path | None, Option("--csv", metavar="FILE", help="Write the proved harm as CSV.")
    ] = None,
    rounds: Annotated[
        Path | None,
        Option("--rounds", metavar="FILE", help="Write each round's fingerprint, for `compare`."),
    ] = None,
    language: Annotated[
        str, Option("--lang", metavar="CODE", help="The language of the page: en or es.")
    ] = "en",
    auditor: Annotated[
        str | None, Option("--auditor", metavar="NAME", help="Who stands behind the report.")
    ] = None,
    opinion: Annotated[
        str | None,
        Option("--opinion", metavar="TEXT", help="The auditor's opinion, as plain text."),
    ] = None,
    previous: Annotated[
        str | None,
        Option(
            "--previous",
            metavar="FILE|DIGEST",
            help="The previous period's JSON report, or its digest.",
        ),
    ] = None,
    player: Annotated[
        str | None,
        Option("--player", metavar="WALLET", help="Report on this player's rounds alone."),
    ] = None,
    db: options.Db = None,
    slots: options.RangeFlags,
    complete: Annotated[
        bool, Option("--complete", help="The files leave nothing out, so a round can be overdue.")
    ] = False,
    witnesses: options.Witnesses = None,
    casino_flags: options.CasinoFlags,
) -> None:
    """Report on a period: money, harm, what is ruled out, and a digest.

    Give files, or --rpc with --from or --from-slot, or neither for the service's database. A
    round belongs to the UTC day on which it closed. A FILE of - is standard output.
    """
    if bool(files) + slots.given + bool(db) > 1:
        raise FairwatchError("Give only one of: files, --rpc with a range of slots, and --db.")
    if player is not None and not is_address(player):
        raise FairwatchError("--player is no address. Give the player's wallet, in base58.")
    period = Period.between(first, last)
    attestation = Attestation(
        _text("--auditor", auditor), _text("--opinion", opinion), _digest_of(previous)
    )
    settings, named = load_settings_and_files(**vars(casino_flags), **slots.settings(), db=db)
    if slots.given and (not settings.rpc or (settings.from_slot is None and first is None)):
        raise FairwatchError("A range needs --rpc URL, and --from DATE or --from-slot N.")
    outputs = _Outputs(as_json, html, csv, rounds, language)
    earlier = [Path(previous)] if previous else []
    outputs.check(slots.save, [*(files or ()), *(witnesses or ()), *named, *earlier])
    with outputs.listing_rounds() as sink:
        reporter = _Reporter(settings, period, sink, witnesses, player)
        if files:
            statement = reporter.of_files(files, complete=complete)
        else:
            statement = reporter.of_range(slots) if slots.given else reporter.of_store()
    statement.attestation = attestation
    outputs.write(statement, reporter.tokens)
    raise Exit(exit_status(statement.conclusion, reporter.unreadable))


def _text(flag: str, given: str | None) -> str | None:
    text = (given or "").replace("\r\n", "\n").strip()
    if odd := _NOT_TEXT.search(text):
        raise FairwatchError(
            f"{flag} has the control character {odd[0]!a}. Give plain text in UTF-8."
        )
    return text or None


def _digest_of(previous: str | None) -> str | None:
    if previous is None or re.fullmatch(DIGEST_PATTERN, previous.lower()):
        return previous and previous.lower()
    try:
        return read_report(Path(previous)).digest
    except FairwatchError as error:
        raise FairwatchError(
            f"{error} --previous takes a file from `report --json`, or a digest of 64 hex digits."
        ) from None


class _Reporter:
    def __init__(
        self,
        settings: Settings,
        period: Period,
        sink: RoundSink | None,
        witnesses: list[Path] | None,
        player: str | None,
    ) -> None:
        self._player = player
        self._witnesses = read_witnesses(witnesses)
        self._settings, self._period, self._sink = settings, period, sink
        self.unreadable = 0
        self.tokens = Tokens()

    def of_files(self, files: list[Path], *, complete: bool) -> Statement:
        casino = load_casino(self._settings)
        offline, report, self.unreadable = audit_files(casino, files, complete=complete)
        compiler = self._compiled(offline, report)
        lacks = [say("lacks.unreadable", n=Count(self.unreadable))] if self.unreadable else []
        if slotless := casino.reader.slotless:
            lacks.append(say("lacks.slots", n=Count(len(slotless))))
        return compiler.finish(Source("files", None, lacks))

    def of_range(self, slots: options.RangeFlags) -> Statement:
        from fairwatch.cli.node import audit_slots

        casino = load_casino(self._settings)
        audited = audit_slots(casino, self._settings, slots, self._period)
        compiler = self._compiled(audited.offline, audited.report)
        short = audited.to_slot < (slots.to_slot or 0)
        lacks = [say("lacks.unfinished", slot=Slot(audited.to_slot))] if short else []
        code = msgspec.convert(audited.program, Code | None, from_attributes=True)
        return compiler.finish(Source("rpc", code, lacks))

    def of_store(self) -> Statement:
        """Only reads, so the database may be of an earlier release, or a replica."""
        # Imported here, so that a report on files does not pay for the database's libraries.
        from fairwatch.cli.database import database_as_it_stands, stored_casino
        from fairwatch.cli.witness import WitnessFiles
        from fairwatch.store.lookups import stored_mints
        from fairwatch.store.periods import PeriodScan

        other_ways = ", or files, or --rpc URL with --from DATE or with --from-slot N"
        with database_as_it_stands(self._settings, other_ways) as database:
            with database.read() as session:
                compiler = self._compiler(stored_casino(self._settings, session))
                self.tokens.learned = stored_mints(session)
                given = self._witnesses or WitnessFiles([])
                compiler.hearing = given.hear_stored(session, compiler.casino)
            scan = PeriodScan(database, compiler)
            with counting("rounds read") as progress:
                for done in scan:
                    progress(done, scan.total)
            return compiler.finish(scan.source())

    def _compiled(self, offline: OfflineAudit, report: Report) -> Compiler:
        compiler = self._compiler(offline.casino)
        compiler.hearing = self._witnesses.hear_offline(offline) if self._witnesses else None
        compile_offline(compiler, offline, report)
        return compiler

    def _compiler(self, casino: Casino) -> Compiler:
        settings = self._settings
        name = settings.web.title or (None if settings.description else settings.profile)
        self.tokens = Tokens.of(casino, settings.tokens)
        return Compiler(casino, self._period, name=name, sink=self._sink, player=self._player)


@dataclass(frozen=True)
class _Outputs:
    as_json: bool
    html: Path | None
    csv: Path | None
    rounds: Path | None
    language: str

    def check(self, save: Path | None, inputs: list[Path]) -> None:
        """Before the work, which can take minutes."""
        if self.language not in LANGUAGES:
            raise FairwatchError(f"--lang must be one of: {', '.join(LANGUAGES)}.")
        if self._paths.count(STANDARD_OUTPUT) + self.as_json > 1:
            raise FairwatchError(
                "Only one output can go to standard output. Give the others files."
            )
        files = {"--html": self.html, "--csv": self.csv, "--rounds": self.rounds}
        named = {flag: path for flag, path in files.items() if path != STANDARD_OUTPUT}
        check_outputs({"--save": save, **named}, inputs)

    @contextmanager
    def listing_rounds(self) -> Iterator[RoundSink | None]:
        if self.rounds is None:
            yield None
            return
        with writing(self.rounds) as file:
            writer = csv.writer(file)
            writer.writerow(ROUND_COLUMNS)

            def sink(round_: Round, fingerprint: bytes) -> None:
                day = "" if round_.close_time is None else day_of(round_.close_time)
                state = "open" if round_.close_slot is None else "closed"
                writer.writerow((round_.game, cell(round_.id), day, state, fingerprint.hex()))

            yield sink

    def write(self, statement: Statement, tokens: Tokens) -> None:
        if self.html:
            with writing(self.html) as file:
                file.write(reports.report_html(statement, LANGUAGES[self.language].knowing(tokens)))
        if self.csv:
            with writing(self.csv) as file:
                file.write(reports.harm_csv(statement))
        if self.as_json:
            print(json.dumps(statement.to_json(), indent=2))
        elif STANDARD_OUTPUT not in self._paths:
            print(_summary(statement, LANGUAGES["en"].knowing(tokens)))

    @property
    def _paths(self) -> list[Path]:
        return [*filter(None, (self.html, self.csv, self.rounds))]


def _summary(statement: Statement, t: Language) -> str:
    scope, digest = statement.scope, statement.digest
    auditor, opinion, previous = msgspec.structs.astuple(statement.attestation)
    sections = {
        t("report.auditor"): filter(None, [auditor]),
        t("report.opinion"): _wrapped((opinion or "").splitlines()),
        t("report.scope"): _scope(statement, t),
        t("report.money"): _money(statement, t),
        t("bank.report_title"): _bank(statement, t),
        t("report.harm"): _harm(statement, t),
        t("report.assurance"): _assurance(statement, t),
        "Findings": _findings(statement),
        t("report.lacks"): _wrapped(map(plain, scope.lacks)),
        t("report.not_run"): _wrapped(
            f"{unrun.game} {unrun.check}: {plain(unrun.reason)}" for unrun in scope.not_run
        ),
        t("report.digest"): [
            f"{digest.hex()} ({t.count('count.rounds', digest.rounds)})",
            *([f"{t('report.previous')} {previous}"] if previous else []),
        ],
    }
    heading = ": ".join(filter(None, (t("report.title"), scope.name)))
    parts = [f"{heading}. {reports.period(t, scope.period)}."]
    for title, lines in sections.items():
        if text := "\n".join(lines):
            parts.append(f"{title}\n{textwrap.indent(text, '  ')}")
    return "\n\n".join([*parts, describe_conclusion(statement.conclusion, t)])


def _scope(statement: Statement, t: Language) -> Iterator[str]:
    scope = statement.scope
    programs = ", ".join(scope.casino.programs.all)
    yield f"Program {programs}. {t('report.source')}: {scope.source.kind}."
    if scope.player:
        yield f"{t('report.of_player')} {scope.player}"
    if code := scope.source.code:
        yield t("report.code_read", deployed=code.deployed_slot, read=code.read_at_slot)
    slots = scope.slots and f"in slots {scope.slots[0]} to {scope.slots[1]}"
    times = scope.times and " to ".join(map(t.moment, scope.times))
    if slots or times:
        yield f"Closed {', '.join(filter(None, (slots, times)))}."
    if scope.open_rounds:
        yield f"{t('report.still_open')}: {scope.open_rounds:,}."
    yield from (f"{term.game} {reports.term(t, term)}" for term in scope.terms)
    if statement.report.rounds:
        yield "\n" + verdict_table(statement.report.rounds)


def _money(statement: Statement, t: Language) -> Iterator[str]:
    for money in statement.money:
        actual, interval, expected = reports.returns(t, money)
        yield f"{money.game}, {reports.token(t, money.game, money.token)}"
        amounts = {"staked": money.staked, "paid": money.paid, "refunded": money.refunded}
        if not money.shows_payouts:
            del amounts["paid"]
        amount = t.about(money.game).amount
        yield from _table([(f"  {name}", amount(n, money.token)) for name, n in amounts.items()])
        if money.compared:
            yield (
                f"  {t('report.' + money.basis).lower()} {actual} (95% interval: {interval}); "
                f"fair play returns {expected}"
            )
        if cancels := money.cancels.phrase(money.token):
            yield f"  {t.about(money.game).value(cancels)}"
    yield from reports.assumptions(t, statement)
    if not statement.money:
        yield t("report.no_money")


def _bank(statement: Statement, t: Language) -> Iterator[str]:
    yield from money_lines(t, statement.report)
    if (bank := statement.report.bank).status == "known":
        yield from _wrapped([t("bank.report_note", slot=bank.first_slot)])


def _harm(statement: Statement, t: Language) -> Iterator[str]:
    for (game, token), (rounds, units) in statement.harm_totals.items():
        yield reports.shortfall(t, game, token, rounds, units)
    shown = statement.harm[:_MOST_ROWS]
    yield from _table(
        [
            (f"  {harm.round}", t.about(harm.game).amount(harm.shortfall or 0, harm.token))
            for harm in shown
        ]
    )
    if more := len(statement.harm) - len(shown):
        yield f"  {more:,} more; --csv and --json list them all."
    if not shown:
        yield t("report.no_harm")
    if statement.unmeasured:
        yield t.count("report.unmeasured_count", len(statement.unmeasured))


def _assurance(statement: Statement, t: Language) -> Iterator[str]:
    for game, bounds in reports.bounds(statement).items():
        yield game
        for bound in bounds:
            fired = paint("warning", f". {t('ruled_out.fired')}") if bound.warning else ""
            yield f"  {plain(bound.measure)}: {plain(bound.conclusion)}{fired}"
            if bound.basis:
                basis = t.about(game).value(bound.basis)
                yield textwrap.indent(textwrap.fill(basis, _WIDTH - 6), "    ")
    if reports.bounds(statement):
        yield from _wrapped([t("assurance.caveat")])


def _findings(statement: Statement) -> Iterator[str]:
    counts = Counter((finding.severity, finding.check) for finding in statement.report.findings)
    yield from _table(
        [(f"{severity:<9}{check}", f"{n:,}") for (severity, check), n in counts.items()]
    )
    if counts:
        yield "--html and --json list them."


def _table(rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    left, right = (max((len(row[at]) for row in rows), default=0) for at in (0, 1))
    return (f"{name:<{left}}  {value:>{right}}" for name, value in rows)


def _wrapped(texts: Iterable[str]) -> Iterator[str]:
    return (textwrap.fill(text, _WIDTH - 2, subsequent_indent="  ") for text in texts)
