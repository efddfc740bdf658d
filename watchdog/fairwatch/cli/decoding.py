"""The work of `fairwatch decode`."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fairwatch.audit.casino import Casino, Layouts
from fairwatch.audit.catalog import Rules
from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.chain.files import Unreadable, read_file
from fairwatch.chain.inputs import FIRST_INPUT
from fairwatch.chain.reader import TEXT_EVENTS_HINT, Reader
from fairwatch.cli.terminal import Problems, warn
from fairwatch.errors import FairwatchError


class Decoder(NamedTuple):
    reader: Reader
    layouts: Layouts
    casino: Casino | None = None
    """Set if a game reads more than events."""

    def describe(self, event: Event) -> tuple[str, dict[str, Any]] | None:
        """None for one that a game passes over, or reads for itself. Raise UndecodableError."""
        if self.casino and self.casino.is_superfluous(event):
            is_input = event.position >= FIRST_INPUT and self.casino.bind(event)
            return self.casino.describe(event) if is_input else None
        layout = self.layouts.match(event)
        return layout.name, layout.to_json(event.payload)


def decoder_for(program: str, layouts: Layouts, rules: Rules) -> Decoder:
    # Any IDL can be decoded, whether or not it has a game that could be audited.
    with suppress(FairwatchError):
        casino = Casino(program, layouts, rules)
        if any(game.inputs for game in casino.games.values()):
            return Decoder(casino.reader, layouts, casino)
    return Decoder(Reader(program, layouts.knows, text_events=rules.text_events), layouts)


def print_events(paths: Iterable[Path], decoder: Decoder, *, as_json: bool) -> int:
    """Print each event once, and return how many records could not be read."""
    problems, reader = Problems(), decoder.reader
    printed: set[tuple[str, int]] = set()
    for found in (each for path in paths for each in read_file(path, reader)):
        if isinstance(found, Unreadable):
            problems.report(found)
            continue
        for event in found.events:
            if (event.signature, event.position) not in printed:
                printed.add((event.signature, event.position))
                _print_event(event, decoder, as_json=as_json)
        if found.blind_spot:
            warn(f"{found.blind_spot.signature}: logs_truncated: {found.blind_spot.reason}")
    if reader.saw_text_event:
        warn(f"fairwatch: {TEXT_EVENTS_HINT}")
    elif not printed:
        warn(f"No successful transaction here has an event of the program {reader.program}.")
    return problems.count


def _print_event(event: Event, decoder: Decoder, *, as_json: bool) -> None:
    try:
        described = decoder.describe(event)
    except UndecodableError as error:
        warn(f"{event.signature}: event_undecodable: {error}. Its bytes: {event.payload.hex()}")
        return
    if described is None:
        return
    title, data = described
    if as_json:
        print(
            json.dumps(
                {
                    "signature": event.signature,
                    "slot": event.slot,
                    "name": title,
                    "data": data,
                }
            )
        )
        return
    # Values are shown as JSON, which escapes any control character in text from the chain.
    print(f"{json.dumps(title)[1:-1]}  slot {event.slot}  {event.signature}")
    width = max(map(len, data), default=0)
    for name, value in data.items():
        print(f"  {json.dumps(name)[1:-1]:<{width}}  {json.dumps(value)}")
