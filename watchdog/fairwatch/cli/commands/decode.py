from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from fairwatch.cli import options


def decode(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Saved transactions.")],
    config: options.Config = None,
    profile: options.Profile = None,
    idl: options.Idl = None,
    program: options.Program = None,
    assume_layout: options.AssumeLayout = False,
    as_json: options.Json = False,
) -> None:
    """Print the events that a program emitted. Works with any Anchor IDL."""
    from fairwatch.cli.decoding import decoder_for, print_events
    from fairwatch.config.loading import load_layouts, load_settings

    settings = load_settings(
        config, profile=profile, idl=idl, program=program, assume_layout=assume_layout
    )
    address, layouts = load_layouts(settings)
    unreadable = print_events(
        files, decoder_for(address, layouts, settings.rules()), as_json=as_json
    )
    raise Exit(options.BAD_INPUT if unreadable else options.CLEAN)
