"""`fairwatch decode`."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.chain.files import Unreadable, read_files
from fairwatch.chain.loader import UPGRADE_POSITION
from fairwatch.chain.reader import TEXT_EVENTS_HINT, Reader
from fairwatch.cli import options
from fairwatch.cli.options import BAD_INPUT, CLEAN
from fairwatch.cli.terminal import Problems, warn
from fairwatch.config import load_casino, load_layouts, load_settings
from fairwatch.errors import FairwatchError

Describe = Callable[[Event], tuple[str, dict[str, Any]] | None]


def decode(
    *,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Saved transactions.")],
    casino_flags: options.CasinoFlags,
    as_json: options.Json = False,
) -> None:
    """Print the events that a program emitted. Works with any Anchor IDL."""
    settings = load_settings(**vars(casino_flags))
    casino = None
    if settings.description:
        casino = load_casino(settings)
    else:
        # Any IDL can be decoded, whether or not it has a game that could be audited.
        with suppress(FairwatchError):
            casino = load_casino(settings)
    if casino and (settings.description or any(game.inputs for game in casino.games.values())):

        def describe(event: Event) -> tuple[str, dict[str, Any]] | None:
            own = settings.description or casino.is_superfluous(event)
            return casino.decoded(event) if own else casino.layouts.describe(event)

        unreadable = _print_events(files, casino.reader, describe, as_json=as_json)
    else:
        address, layouts = load_layouts(settings)
        reader = Reader(address, layouts.knows, text_events=settings.text_events)
        reader.needs_slots = len(layouts.idls) > 1
        unreadable = _print_events(files, reader, layouts.describe, as_json=as_json)
    raise Exit(BAD_INPUT if unreadable else CLEAN)


def _print_events(
    paths: Iterable[Path], reader: Reader, describe: Describe, *, as_json: bool
) -> int:
    """Print each event once, and return how many records could not be read."""
    problems = Problems()
    printed = False
    for found in read_files(paths, reader):
        if isinstance(found, Unreadable):
            problems.report(found)
            continue
        for event in found.events:
            printed = True
            slot = None if event.signature in reader.slotless else event.slot
            _print_event(event, slot, describe, as_json=as_json)
        if found.blind_spot:
            warn(f"{found.blind_spot.signature}: logs_truncated: {found.blind_spot.reason}")
    if reader.slotless:
        warn("fairwatch: Some records lack their slot. Save what getTransaction returns to see it.")
    if reader.saw_text_event:
        warn(f"fairwatch: {TEXT_EVENTS_HINT}")
    elif not printed:
        programs = " or ".join(sorted(reader.programs))
        warn(f"No successful transaction here has an event of the program {programs}.")
    return problems.count


def _print_event(event: Event, slot: int | None, describe: Describe, *, as_json: bool) -> None:
    try:
        if event.position == UPGRADE_POSITION or (described := describe(event)) is None:
            return
        name, data = described
    except UndecodableError as error:
        warn(f"{event.signature}: event_undecodable: {error}. Its bytes: {event.payload.hex()}")
        return
    if as_json:
        print(json.dumps({"signature": event.signature, "slot": slot, "name": name, "data": data}))
        return
    # Values are shown as JSON, which escapes any control character in text from the chain.
    print(
        f"{json.dumps(name)[1:-1]}  slot {'unknown' if slot is None else slot}  {event.signature}"
    )
    width = max(map(len, data), default=0)
    for name, value in data.items():
        print(f"  {json.dumps(name)[1:-1]:<{width}}  {json.dumps(value)}")
