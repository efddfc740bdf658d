"""The work of `fairwatch decode`."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.chain.files import Unreadable, read_files
from fairwatch.chain.loader import UPGRADE_POSITION
from fairwatch.chain.reader import TEXT_EVENTS_HINT, Reader
from fairwatch.cli.terminal import Problems, warn

Describe = Callable[[Event], tuple[str, dict[str, Any]] | None]


def print_events(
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
        warn(f"No successful transaction here has an event of the program {reader.program}.")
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
        print(
            json.dumps(
                {
                    "signature": event.signature,
                    "slot": slot,
                    "name": name,
                    "data": data,
                }
            )
        )
        return
    # Values are shown as JSON, which escapes any control character in text from the chain.
    print(
        f"{json.dumps(name)[1:-1]}  slot {'unknown' if slot is None else slot}  {event.signature}"
    )
    width = max(map(len, data), default=0)
    for name, value in data.items():
        print(f"  {json.dumps(name)[1:-1]:<{width}}  {json.dumps(value)}")
