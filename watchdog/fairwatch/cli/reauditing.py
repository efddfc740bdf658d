"""The work of `fairwatch reaudit`."""

from contextlib import closing

from fairwatch.audit.casino import Casino
from fairwatch.audit.offline import Report
from fairwatch.cli.report import exit_status, print_report
from fairwatch.cli.terminal import counting, warn
from fairwatch.config.settings import Settings
from fairwatch.errors import FairwatchError
from fairwatch.pipeline.identity import claim_for_program
from fairwatch.pipeline.monitor.reaudit import reaudit
from fairwatch.store.database import Database
from fairwatch.store.summary import read_summary


def reaudit_database(settings: Settings, casino: Casino, *, as_json: bool) -> int:
    """Print what stands afterwards, and return the exit status."""
    with closing(Database(settings.db.get_secret_value())) as database:
        if not database.exists():
            raise FairwatchError("There is no such database. Give the service's own with --db URL.")
        database.migrate()
        with database.write() as session:
            claim_for_program(session, casino)
        with counting("rounds judged again") as progress:
            outcome = reaudit(database, casino, progress)
        with database.read() as session:
            rounds = read_summary(session).rounds(casino.games)
            report = Report(rounds, [each.finding for each in reversed(session.findings.page())])
    raised, withdrawn = len(outcome.raised), len(outcome.withdrawn)
    warn(
        f"Judged {outcome.rounds:,} rounds again: {withdrawn:,} findings withdrawn, {raised:,} new."
    )
    print_report(
        report, as_json=as_json, program=casino.program, raised=raised, withdrawn=withdrawn
    )
    return exit_status(report)
