from typer import Exit

from fairwatch.cli import options


def reaudit(
    config: options.Config = None,
    profile: options.Profile = None,
    description: options.Description = None,
    idl: options.Idl = None,
    program: options.Program = None,
    assume_layout: options.AssumeLayout = False,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Judge the stored rounds again after a correction.

    Run it once an IDL or an edge is corrected. Findings that no longer hold are withdrawn. No
    network is needed.
    """
    from fairwatch.cli.reauditing import reaudit_database
    from fairwatch.config.loading import load_casino, load_settings

    settings = load_settings(
        config,
        profile=profile,
        description=description,
        idl=idl,
        program=program,
        assume_layout=assume_layout,
        db=db,
    )
    raise Exit(reaudit_database(settings, load_casino(settings), as_json=as_json))
