"""Every sentence, by key and in each language: this folder's, and each installed game's."""

import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any


@cache
def audit_texts(language: str) -> dict[str, str]:
    """A game that lacks the language speaks English, and none can replace the audit's texts."""
    # Not at the top: the audit of bets needs no game, and loading them is slow.
    from fairwatch.casinos import game_texts

    games = (*game_texts("en"), *game_texts(language))
    texts = dict(text for table in games for text in _flattened(table))
    return texts | own_texts(language)


@cache
def own_texts(language: str) -> dict[str, str]:
    return read_texts(Path(__file__).parent, language)


def read_texts(folder: Path, language: str) -> dict[str, str]:
    text = (folder / f"{language}.toml").read_text(encoding="utf-8")
    return dict(_flattened(tomllib.loads(text)))


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
