"""Merge the settings: flags over variables over the file over the casino's packaged profile."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import EnvSettingsSource, SettingsError

from fairwatch import casinos
from fairwatch.casinos.described.schema import description_file, is_path
from fairwatch.chain.idl import Idl, default_discriminator, load_idl
from fairwatch.chain.keys import is_address
from fairwatch.config.settings import DEFAULT_PROFILE, Settings
from fairwatch.engine.binding import Layouts
from fairwatch.engine.casino import Casino
from fairwatch.engine.rules import Rules
from fairwatch.errors import FairwatchError
from fairwatch.model.setting_types import read_toml

CASINOS = Path(casinos.__file__).parent
PROFILES = {path.parent.name: path for path in sorted(CASINOS.glob("*/profile.toml"))}
MAX_CONFIG_BYTES = 2**20
MAX_DESCRIPTIONS = 12
SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")
"""A SQLite database is its file, and these beside it."""
_SQLITE = "sqlite:///"
_SQLITE_FILE = re.compile(r"sqlite(?:\+\w+)?:///([^?]+)")
_FILE_KEYS = ("idl", "_file")

Values = dict[str, Any]


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """A flag that is None, False or empty was not given."""
    return load_settings_and_files(config, **flags)[0]


def load_settings_and_files(config: Path | None, **flags: Any) -> tuple[Settings, list[Path]]:
    """Also return each file that holds settings or that one names, even if it is overridden."""
    given = {
        name: value
        for name, value in flags.items()
        if value not in (None, [], ()) and value is not False
    }
    if config is None and os.environ.get("FAIRWATCH_CONFIG"):
        config = Path(os.environ["FAIRWATCH_CONFIG"])
    sources = {
        "flag": given,
        "variable": _read_environment(),
        "file": _read_file(config) if config else {},
    }
    chosen = _merged(*reversed(sources.values()))
    profile_file = _find_profile(str(chosen.get("profile", DEFAULT_PROFILE)))
    profile = _read_file(profile_file)
    files = [*filter(None, [config]), profile_file, *_files_in([*sources.values(), profile])]
    if chosen.get("description"):
        profile = profile if "profile" in chosen else {}
        chosen["description"], own = _described(chosen["description"], _merged(profile, chosen))
        profile = _merged(profile, own)
    assumed_idl = profile.pop("assumed_idl", None)
    try:
        settings = Settings(**_merged(profile, chosen))
    except ValidationError as error:
        problems = dict.fromkeys(_explain(each, sources, config) for each in error.errors())
        raise FairwatchError("\n".join(problems)) from None
    if settings.assume_layout and assumed_idl and "idl" not in chosen:
        settings = settings.model_copy(update={"idl": Path(assumed_idl)})
    return settings, files


def load_layouts(settings: Settings) -> tuple[str, Layouts]:
    """Return the program's id and its IDLs."""
    no_idl = Idl({"events": []}, f"The profile {settings.profile}", may_be_empty=True)
    idls = {0: load_idl(settings.idl) if settings.idl else no_idl}
    idls |= {upgrade.from_slot: load_idl(upgrade.idl) for upgrade in settings.upgrades}
    program = settings.program or next((idl.address for idl in idls.values() if idl.address), None)
    if program is None or not is_address(program):
        raise FairwatchError(
            "The program's id is not known. Give it with --program ID, use an IDL that has a "
            "valid address, or let `fairwatch init SIGNATURE` find both from one transaction."
        )
    return program, Layouts(idls)


def load_casino(settings: Settings) -> Casino:
    return Casino(*load_layouts(settings), settings.rules())


def secrets_in(value: object) -> Iterator[str]:
    """Every secret among the settings, so that logs can be kept clear of them."""
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel):
        yield from secrets_in([field for _name, field in value])
    elif isinstance(value, list | tuple):
        for each in value:
            yield from secrets_in(each)


def _read_environment() -> Values:
    try:
        return EnvSettingsSource(Settings)()
    except SettingsError as error:
        raise FairwatchError(f"A FAIRWATCH_ variable must hold JSON: {error}.") from None


def _described(given: object, others: Values) -> tuple[Values | list[Values], Values]:
    """The descriptions' tables, and the settings for which they stand in for a profile."""
    from fairwatch.casinos.described.description import load_description

    sources = given if isinstance(given, list) else [given]
    if len(sources) > MAX_DESCRIPTIONS or not all(isinstance(each, str) for each in sources):
        raise FairwatchError(
            'description must be a name or a path, such as "game.toml", or a list of up to '
            f"{MAX_DESCRIPTIONS}."
        )
    found: dict[str, tuple[str, Values]] = {}
    for source in map(str, sources):
        tables = load_description(source)
        if rival := found.get(name := tables["name"]):
            raise FairwatchError(
                f"{rival[0]} and {source} both describe a game called {name}. Give only one of "
                "them, or change the name in one."
            )
        found[name] = source, tables
    # The order in which they are given changes nothing that is stored.
    several = [found[name][1] for name in sorted(found)]
    programs = sorted({each["program"] for each in several})
    if others.get("only_games") and programs != [others.get("program", programs[0])]:
        return several if several[1:] else tables, {}
    if len(found) == 1:
        return tables, {e: tables[e] for e in tables.keys() & {"program", "text_events", "follow"}}
    if programs[1:] and others.get("program") not in (None, *programs):
        raise FairwatchError(
            "These descriptions are of several programs, so `program` cannot stand in for theirs. "
            "Leave it out, and set the program in each description."
        )
    return several, {"program": programs[0]}


def _find_profile(name: str) -> Path:
    if name not in PROFILES:
        raise FairwatchError(f"There is no profile {name!r}. Use one of: {', '.join(PROFILES)}.")
    return PROFILES[name]


def _read_file(path: Path) -> Values:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_CONFIG_BYTES + 1)
        if len(raw) > MAX_CONFIG_BYTES:
            raise FairwatchError(f"{path} is over 1 MiB, so it is not a configuration file.")
        # Windows editors add a byte order mark, and PowerShell writes UTF-16.
        values: Values = _anchor_paths(
            read_toml(raw.decode(json.detect_encoding(raw))), path.parent
        )
    except OSError as error:
        raise FairwatchError(f"Cannot read the configuration {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise FairwatchError(f"{path} is not text in UTF-8. Save it in that encoding.") from None
    except (ValueError, RecursionError) as error:
        raise FairwatchError(f"{path} is not valid TOML: {error}.") from None
    return values


def _anchor_paths(value: Any, folder: Path, key: str = "") -> Any:
    """Paths in a file are relative to that file: IDLs, keys that end `_file`, and SQLite's."""
    if isinstance(value, dict):
        return {name: _anchor_paths(each, folder, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_anchor_paths(each, folder, key) for each in value]
    if isinstance(value, str) and key.endswith(_FILE_KEYS):
        return str(folder / value)
    if isinstance(value, str) and key == "description" and is_path(value):
        return str(folder.absolute() / value)
    if isinstance(value, str) and key == "db" and value.startswith(_SQLITE):
        return _SQLITE + str(folder / value.removeprefix(_SQLITE))
    return value


def _files_in(value: Any, key: str = "") -> Iterator[Path]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _files_in(each, name)
    elif isinstance(value, list):
        for each in value:
            yield from _files_in(each, key)
    elif isinstance(value, str | Path) and key.endswith(_FILE_KEYS):
        yield Path(value)
    elif isinstance(value, str) and key == "description":
        yield description_file(value)
    elif isinstance(value, str) and key == "db" and (url := _SQLITE_FILE.match(value)):
        yield from (Path(url[1] + each) for each in SQLITE_SUFFIXES)


def _merged(*layers: Mapping[str, Any]) -> Values:
    merged: Values = {}
    for layer in layers:
        for name, value in layer.items():
            both_tables = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = _merged(merged[name], value) if both_tables else value
    return merged


def _explain(error: ErrorDetails, sources: Mapping[str, Values], config: Path | None) -> str:
    """Name the setting as the user wrote it. Never repeat its value, which may be a secret."""
    path = [part for part in error["loc"] if isinstance(part, str) and "[" not in part]
    source = next((name for name, values in sources.items() if _sets(values, path)), "file")
    name = {
        "flag": "--" + "-".join(path).replace("_", "-"),
        "variable": "FAIRWATCH_" + "__".join(path).upper(),
        "file": f"{config or 'The configuration'}: {'.'.join(path)}",
    }[source]
    if error["type"] == "extra_forbidden":
        known = _keys_beside(path)
        close = get_close_matches(path[-1].lower(), known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys there are: {', '.join(known)}."
        return f"{name} is not a setting. {hint}"
    if path == ["version"]:
        return f"{name} must be 1. A later version needs a later fairwatch."
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{name}: {message[:1].lower()}{message[1:]}."


def _sets(values: Any, path: list[str]) -> bool:
    if not path or not isinstance(values, dict):
        return True
    return path[0] in values and _sets(values[path[0]], path[1:])


def _keys_beside(path: list[str]) -> list[str]:
    model: type[BaseModel] = Settings
    for name in path[:-1]:
        if name in model.model_fields:
            model = next(_models_in(model.model_fields[name].annotation), model)
    return list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation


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


def ready_profiles() -> dict[str, str]:
    """The names of those that need no IDL, and so no set-up, by program."""
    profiles = {name: _read_file(path) for name, path in PROFILES.items()}
    return {values["program"]: name for name, values in profiles.items() if "idl" not in values}


def read_profiles() -> list[Profile]:
    """Those with an IDL."""
    profiles = []
    for name, path in PROFILES.items():
        if "idl" in (values := _read_file(path)):
            published = load_idl(Path(values["idl"]))
            assumed = load_idl(Path(values["assumed_idl"])) if "assumed_idl" in values else None
            rules = Rules(**{key: values[key] for key in values.keys() & Rules.model_fields})
            profiles.append(Profile(name, values.get("program"), published, assumed, rules))
    return profiles
