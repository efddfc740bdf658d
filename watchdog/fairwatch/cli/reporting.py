"""The work of `fairwatch report`."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from fairwatch.cli import auditing
from fairwatch.cli.comparing import ROUND_COLUMNS
from fairwatch.cli.outputs import STANDARD_OUTPUT, check_outputs, writing
from fairwatch.cli.report import exit_status
from fairwatch.cli.report_summary import summary_of
from fairwatch.cli.terminal import counting
from fairwatch.config import load_casino
from fairwatch.config.settings import Settings
from fairwatch.engine.casino import Casino
from fairwatch.engine.tokens import Tokens
from fairwatch.errors import FairwatchError
from fairwatch.model.rounds import Round
from fairwatch.model.values import Count, Slot, say
from fairwatch.reports.compiler import Compiler, RoundSink, compile_offline
from fairwatch.reports.statement import Code, Period, Source, Statement, day_of
from fairwatch.text.language import LANGUAGES
from fairwatch.text.wording import cell


class Job:
    def __init__(self, settings: Settings, period: Period, sink: RoundSink | None) -> None:
        self._settings, self._period, self._sink = settings, period, sink
        self._unreadable = 0
        self.tokens = Tokens()

    def of_files(self, files: list[Path], *, complete: bool) -> Statement:
        casino = load_casino(self._settings)
        offline, report, self._unreadable = auditing.audit_files(casino, files, complete=complete)
        compile_offline(compiler := self._compiler(casino), offline, report)
        lacks = [say("lacks.unreadable", n=Count(self._unreadable))] if self._unreadable else []
        if slotless := casino.reader.slotless:
            lacks.append(say("lacks.slots", n=Count(len(slotless))))
        return compiler.finish(Source("files", None, lacks))

    def of_range(self, last_slot: int | None, save: Path | None) -> Statement:
        casino = load_casino(self._settings)
        audited = auditing.audit_slots(casino, self._settings, last_slot, save, self._period)
        compile_offline(compiler := self._compiler(casino), audited.offline, audited.report)
        short = last_slot is not None and audited.to_slot < last_slot
        lacks = [say("lacks.unfinished", slot=Slot(audited.to_slot))] if short else []
        code = msgspec.convert(audited.program, Code | None, from_attributes=True)
        return compiler.finish(Source("rpc", code, lacks))

    def of_store(self) -> Statement:
        """Only reads, so the database may be of an earlier release, or a replica."""
        # Imported here, so that a report on files does not pay for the database's libraries.
        from fairwatch.cli.records import database_as_it_stands
        from fairwatch.store.lookups import stored_mints
        from fairwatch.store.periods import PeriodScan

        other_ways = ", or files, or --rpc URL with --from DATE or with --from-slot N"
        with database_as_it_stands(self._settings, other_ways) as database:
            with database.read() as session:
                program = session.state.get("program_id", str)
                mints = stored_mints(session)
                played = {
                    game for game, its in session.tallies.totals().items() if its.get("closed")
                }
            compiler = self._compiler(self._stored_casino(program, played))
            self.tokens.learned = mints
            scan = PeriodScan(database, compiler)
            with counting("rounds read") as progress:
                for done in scan:
                    progress(done, scan.total)
            return compiler.finish(scan.source())

    def exit_status(self, statement: Statement) -> int:
        return exit_status(statement.conclusion, self._unreadable)

    def _compiler(self, casino: Casino) -> Compiler:
        settings = self._settings
        name = settings.web.title or (None if settings.description else settings.profile)
        self.tokens = Tokens.of(casino, settings.tokens)
        return Compiler(casino, self._period, name=name, sink=self._sink)

    def _stored_casino(self, program: str | None, played: set[str]) -> Casino:
        settings = self._settings
        casino = load_casino(settings.model_copy(update={"program": settings.program or program}))
        if program not in (None, casino.program):
            raise FairwatchError(
                f"The database holds the audit of {program}, not of {casino.program}. "
                "Give the service's own --config or --profile."
            )
        if unknown := sorted(played - casino.games.keys()):
            raise FairwatchError(
                f"The database has rounds of {', '.join(unknown)}, which these settings do not "
                "audit. Give the service's own --config, --profile or --idl."
            )
        return casino


@dataclass(frozen=True)
class Outputs:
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
                writer.writerow((round_.game, cell(round_.id), day, fingerprint.hex()))

            yield sink

    def write(self, statement: Statement, tokens: Tokens) -> None:
        if self.html or self.csv:
            from fairwatch.web.reports import harm_csv, report_html

            if self.html:
                with writing(self.html) as file:
                    file.write(report_html(statement, LANGUAGES[self.language].knowing(tokens)))
            if self.csv:
                with writing(self.csv) as file:
                    file.write(harm_csv(statement))
        if self.as_json:
            print(json.dumps(statement.to_json(), indent=2))
        elif STANDARD_OUTPUT not in self._paths:
            print(summary_of(statement, LANGUAGES["en"].knowing(tokens)))

    @property
    def _paths(self) -> list[Path]:
        return [*filter(None, (self.html, self.csv, self.rounds))]
