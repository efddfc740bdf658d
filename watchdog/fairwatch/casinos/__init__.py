"""Each casino's games, profile and IDL. Games are found by the `fairwatch.games` entry point."""

import re
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from traceback import extract_tb
from typing import Any

from fairwatch.errors import FairwatchError
from fairwatch.model.game import GAME_NAME, Game, Steps
from fairwatch.model.rounds import Play
from fairwatch.model.setting_types import read_toml

FIRST_RELEASED = ("mines", "crash", "dice", "gamba")
"""Stored fingerprints hold these games' sections, in this order, whether audited or not."""


@cache
def installed_games() -> dict[str, type[Game]]:
    """One that cannot be loaded stops everything, or its rounds would go silently unaudited."""
    found: dict[str, type[Game]] = {}
    for entry in entry_points(group="fairwatch.games"):
        try:
            if entry.name in found:
                raise ValueError(f"{found[entry.name].__module__} has a game of that name too")
            found[entry.name] = _load(entry)
        except Exception as error:
            raise broken_game(entry.name, f"({entry.value}) cannot be loaded", error) from error
    if not found.keys() >= {*FIRST_RELEASED}:
        raise FairwatchError("The built-in games are not registered. Install fairwatch again.")
    return {name: found[name] for name in (*FIRST_RELEASED, *sorted(found))}


def steps_of(name: str) -> Steps | None:
    game = installed_games().get(name)
    return game.steps if game else None


def lost_a_step(name: str, play: Play) -> bool | None:
    """None unless the round was one of successive steps."""
    steps = steps_of(name)
    return steps.is_lost(play.steps) if steps and play.steps else None


def game_texts(language: str) -> list[dict[str, Any]]:
    """The tables of each game that has texts in this language."""
    tables = []
    for name, game in installed_games().items():
        if (path := game.folder() / "texts" / f"{language}.toml").exists():
            try:
                tables.append(read_toml(path.read_text(encoding="utf-8")))
            except (OSError, ValueError) as error:
                raise broken_game(name, f"cannot read {path}", error) from error
    return tables


def broken_game(name: str, problem: str, cause: Exception) -> FairwatchError:
    return FairwatchError(
        f"The game {name} {problem}. {type(cause).__name__}: {cause}. "
        "Mend, upgrade or uninstall its package."
    )


def blame_plugin(error: Exception) -> FairwatchError | None:
    """Explain an error that arose in the code of a game from another package."""
    for frame in reversed(extract_tb(error.__traceback__)):
        for name, game in installed_games().items():
            foreign = not game.__module__.startswith(__name__)
            if foreign and Path(frame.filename).is_relative_to(game.folder()):
                return broken_game(name, f"failed at {frame.filename}:{frame.lineno}", error)
    return None


def _load(entry: EntryPoint) -> type[Game]:
    game = entry.load()
    if not (isinstance(game, type) and issubclass(game, Game)):
        raise TypeError("it is no subclass of fairwatch.plugin.Game")
    if game.name != entry.name or not re.fullmatch(GAME_NAME, entry.name):
        raise ValueError(f"its name must be that of its entry point, and match {GAME_NAME}")
    if not (game.folder() / "__init__.py").exists():
        raise ValueError("it must be in a package, which is its folder")
    if not ((made := game(game.rules_type())).events or made.inputs):
        raise ValueError("it has no events")
    return game
