"""A program's IDLs, each in force from a slot on."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import Any

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import (
    Event,
)
from fairwatch.chain.idl import EventLayout, Idl, default_discriminator


class Layouts:
    """The first IDL also covers all earlier slots."""

    def __init__(self, idls: Mapping[int, Idl]) -> None:
        self.idls = dict(sorted(idls.items()))
        self._changes = [*self.idls][1:]
        self._in_order = [*self.idls.values()]

    def at(self, slot: int) -> Idl:
        return self._in_order[bisect_right(self._changes, slot)]

    def knows(self, payload: bytes) -> bool:
        return any(idl.match(payload) for idl in self._in_order)

    def describe(self, event: Event) -> tuple[str, dict[str, Any]]:
        layout = self.match(event)
        return layout.name, layout.to_json(event.payload)

    def match(self, event: Event) -> EventLayout:
        if layout := self.at(event.slot).match(event.payload):
            return layout
        raise UndecodableError(f"the IDL has no event that begins {event.payload[:8].hex()}")

    def discriminator(self, listed: str) -> bytes:
        """Of an event that is listed by its name, or by that very discriminator in hex."""
        for idl in self._in_order:
            if listed in idl.events:
                return idl.events[listed].discriminator
        try:
            return bytes.fromhex(listed)
        except ValueError:
            return default_discriminator(listed)
