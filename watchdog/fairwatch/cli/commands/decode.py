from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit

from fairwatch.cli import options
from fairwatch.errors import FairwatchError


def decode(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Saved transactions.")],
    config: options.Config = None,
    profile: options.Profile = None,
    description: options.Description = None,
    idl: options.Idl = None,
    program: options.Program = None,
    assume_layout: options.AssumeLayout = False,
    as_json: options.Json = False,
) -> None:
    """Print the events that a program emitted. Works with any Anchor IDL."""
    from fairwatch.chain.events import Event
    from fairwatch.chain.reader import Reader
    from fairwatch.cli.decoding import print_events
    from fairwatch.config import load_casino, load_layouts, load_settings

    settings = load_settings(
        config,
        profile=profile,
        description=description,
        idl=idl,
        program=program,
        assume_layout=assume_layout,
    )
    casino = None
    if settings.description:
        casino = load_casino(settings)
    else:
        # Any IDL can be decoded, whether or not it has a game that could be audited.
        with suppress(FairwatchError):
            casino = load_casino(settings)
    if casino and (settings.description or any(each.inputs for each in casino.games.values())):

        def describe(event: Event) -> tuple[str, dict[str, Any]] | None:
            own = settings.description or casino.is_superfluous(event)
            return casino.decoded(event) if own else casino.layouts.describe(event)

        unreadable = print_events(files, casino.reader, describe, as_json=as_json)
    else:
        address, layouts = load_layouts(settings)
        reader = Reader(address, layouts.knows, text_events=settings.text_events)
        reader.needs_slots = len(layouts.idls) > 1
        unreadable = print_events(files, reader, layouts.describe, as_json=as_json)
    raise Exit(options.BAD_INPUT if unreadable else options.CLEAN)
