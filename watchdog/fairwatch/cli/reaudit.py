"""`fairwatch reaudit` and `migrate`, which rework what is stored."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Annotated

from msgspec.structs import asdict
from typer import Exit, Option

from fairwatch.cli import options
from fairwatch.cli.database import current_database, database_as_it_stands
from fairwatch.cli.record import (
    author,
    describe_change,
    public_reason,
)
from fairwatch.cli.terminal import counting, exit_status, listed, print_report, warn
from fairwatch.config import load_casino, load_settings
from fairwatch.engine.offline import Report
from fairwatch.engine.tokens import Tokens
from fairwatch.errors import FairwatchError
from fairwatch.model.findings import Finding
from fairwatch.service.identity import claim_for_program
from fairwatch.service.monitor.reaudit import Reaudit
from fairwatch.service.monitor.reaudit import reaudit as judge_again
from fairwatch.store.database import scratch_copy
from fairwatch.store.lookups import stored_mints
from fairwatch.store.summary import read_bank, read_summary
from fairwatch.text.plain import finding_json


def reaudit(
    *,
    casino_flags: options.CasinoFlags,
    db: options.Db = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List what would change, and change nothing.")
    ] = False,
    reason: options.Reason = None,
    by: options.By = None,
    as_json: options.Json = False,
) -> None:
    """Judge the stored rounds again after a correction.

    Run it once an IDL or an edge is corrected, first with --dry-run: a wrong setting withdraws
    true findings. Each withdrawal shows in public what changed in the rules, and your --reason. No
    network is needed.
    """
    settings = load_settings(**vars(casino_flags), db=db)
    casino = load_casino(settings)
    tokens = Tokens.of(casino, settings.tokens)
    by, reason = _signed(by), None if reason is None else public_reason(reason)
    with ExitStack() as stack:
        if dry_run:
            original = stack.enter_context(database_as_it_stands(settings))
            with counting("rows copied for the dry run") as progress:
                database = stack.enter_context(scratch_copy(original, progress))
        else:
            database = stack.enter_context(current_database(settings))
        with database.write() as session:
            claim_for_program(session, casino)
            summary = read_summary(session)
        # A wrong IDL can leave a whole game out.
        before = summary.rounds(summary.totals["all"])
        with counting("rounds judged again") as progress:
            outcome = judge_again(database, casino, progress, by=by, reason=reason)
        with database.read() as session:
            summary = read_summary(session)
            rounds = summary.rounds(casino.games)
            standing = [stored.finding for stored in reversed(session.findings.page())]
            bank, tokens.learned = read_bank(session, casino), stored_mints(session)
    report, conclusion = Report(rounds, standing, summary.totals["all"], bank), summary.conclusion()
    raised, withdrawn = len(outcome.raised), len(outcome.withdrawn)
    verdicts = _verdict_changes(before, summary.rounds(summary.totals["all"]))
    changes = {
        "settings": [*map(asdict, outcome.settings)],
        "verdicts": verdicts,
        "withdrawn": [
            finding_json(finding) | {"status": "withdrawn"}
            for finding in outcome.withdrawn.values()
        ],
        **{
            name: [finding_json(finding) for finding in getattr(outcome, name).values()]
            for name in ("raised", "changed", "resolved")
        },
    }
    extra = {"raised": raised, "withdrawn": withdrawn, "dry_run": dry_run, "changes": changes}
    print_report(report, conclusion, tokens, as_json=as_json, program=casino.program, **extra)
    if not as_json:
        print("", *_change_lines(outcome, verdicts, dry_run), sep="\n")
    verb = "would be withdrawn" if dry_run else "withdrawn"
    warn(
        f"Judged {outcome.rounds:,} rounds again: {withdrawn:,} findings {verb}, {raised:,} new."
        + " This was a dry run: nothing was changed." * dry_run
    )
    raise Exit(exit_status(conclusion))


def migrate(config: options.Config = None, db: options.Db = None) -> None:
    """Migrate the database of an earlier release, as `run` does.

    Stop that release's service and back the database up first: it cannot use it afterwards.
    """
    with database_as_it_stands(load_settings(config, db=db)) as database:
        if database.is_current():
            print(f"The database is up to date, at revision {database.revision()}.")
            return
        before = database.revision()
        database.migrate()
        print(f"Migrated the database from revision {before} to {database.revision()}.")


def _signed(by: str | None) -> str | None:
    """A container's user may have no name, and the command must work there with no flag."""
    if by is None:
        with suppress(FairwatchError):
            return author(None)
        return None
    return author(by)


def _verdict_changes(
    before: dict[str, dict[str, int]], after: dict[str, dict[str, int]]
) -> dict[str, dict[str, int]]:
    changes = {}
    for game in before | after:
        old, new = before.get(game, {}), after.get(game, {})
        moved = {verdict: new.get(verdict, 0) - old.get(verdict, 0) for verdict in old | new}
        if any(moved.values()):
            changes[game] = {verdict: count for verdict, count in moved.items() if count}
    return changes


def _change_lines(
    outcome: Reaudit, verdicts: dict[str, dict[str, int]], dry_run: bool
) -> Iterator[str]:
    sections = {
        "Rules that differ from the last full audit": [*map(describe_change, outcome.settings)],
        "Rounds by verdict": [
            f"{game}: " + ", ".join(f"{count:+,} {verdict}" for verdict, count in moved.items())
            for game, moved in verdicts.items()
        ],
    }
    for name in ("raised", "changed", "resolved", "withdrawn"):
        title = f"Would be {name}" if dry_run else name.capitalize()
        found = getattr(outcome, name).values()
        # No withdrawal of a proof or a warning goes unlisted, however many there are.
        grave = {
            finding.id: finding
            for finding in found
            if name == "withdrawn" and finding.severity != "info"
        }
        rest = (finding for finding in found if finding.id not in grave)
        sections[title] = [*map(_one_line, grave.values()), *listed(rest, _one_line)]
    for title, lines in sections.items():
        if lines:
            yield "\n  ".join([f"{title}:", *lines])
    if not any(sections.values()):
        yield "The rules are the same as before, and so are the findings and the totals."


def _one_line(finding: Finding) -> str:
    about = (finding.severity, finding.check, finding.game, finding.round or finding.player)
    return f"{finding.id}  {' '.join(filter(None, about))}"
