"""What the packaged profiles know of each casino before we have seen any of its transactions."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from fairwatch.audit.catalog import Rules
from fairwatch.chain.idl import Idl, default_discriminator, load_idl


@dataclass(frozen=True)
class Profile:
    name: str
    program: str | None
    published: Idl
    assumed: Idl | None
    rules: Rules

    def event_names(self) -> dict[bytes, str]:
        """The events of its games, by discriminator, whether or not their layouts are known."""
        names = (spec.name for game in self.rules.games() for spec in game.events.values())
        published = self.published.events
        return {
            published[name].discriminator
            if name in published
            else default_discriminator(name): name
            for name in names
        }

    def name_of(self, payload: bytes) -> str | None:
        names = self.event_names().items()
        return next((name for prefix, name in names if payload.startswith(prefix)), None)


def read_profiles(folder: Path) -> list[Profile]:
    profiles = []
    for path in sorted(folder.glob("*.toml")):
        values = tomllib.loads(path.read_text(encoding="utf-8"))
        if "idl" not in values:
            continue  # It needs no set-up.
        assumed = load_idl(folder / values["assumed_idl"]) if "assumed_idl" in values else None
        rules = Rules(**{key: each for key, each in values.items() if key in Rules.model_fields})
        published = load_idl(folder / values["idl"])
        profiles.append(Profile(path.stem, values.get("program"), published, assumed, rules))
    return profiles
