from typing import Annotated

from typer import Exit, Option

from fairwatch.cli import options


def reaudit(
    config: options.Config = None,
    profile: options.Profile = None,
    description: options.Description = None,
    idl: options.Idl = None,
    program: options.Program = None,
    assume_layout: options.AssumeLayout = False,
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
    from fairwatch.cli.reauditing import reaudit_database
    from fairwatch.config import load_casino, load_settings

    settings = load_settings(
        config,
        profile=profile,
        description=description,
        idl=idl,
        program=program,
        assume_layout=assume_layout,
        db=db,
    )
    casino = load_casino(settings)
    raise Exit(
        reaudit_database(settings, casino, as_json=as_json, dry_run=dry_run, by=by, reason=reason)
    )
