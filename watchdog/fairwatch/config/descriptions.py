"""Find a game's description by name or path, and say on which line a mistake lies."""

import re
import tomllib
from typing import Any

from fairwatch.audit.described.description import Description
from fairwatch.audit.expressions.parser import MistakeError, suggestion
from fairwatch.config.settings import SHIPPED, description_file, is_path
from fairwatch.errors import FairwatchError

MAX_DESCRIPTION_BYTES = 2**16
_PART = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_KEY = rf"{_PART}(?:\s*\.\s*{_PART})*"
_HEADING, _ENTRY = (
    re.compile(rf"\s*\[+\s*({_KEY})\s*\]+\s*(?:#|$)"),
    re.compile(rf"\s*({_KEY})\s*="),
)


def load_description(given: str) -> dict[str, Any]:
    """Return its tables, with every key that has its default left out."""
    path = description_file(given)
    if not is_path(given) and not path.exists():
        advice = suggestion(given, sorted(each.stem for each in SHIPPED.glob("*.toml")))
        raise FairwatchError(
            f"No description is called {given}. {advice} For a file, write ./{given}.toml."
        )
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_DESCRIPTION_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise FairwatchError(f"Cannot read the description {path}: {reason}.") from None
    return parse_description(raw, str(path))


def parse_description(raw: bytes, source: str) -> dict[str, Any]:
    if len(raw) > MAX_DESCRIPTION_BYTES:
        raise FairwatchError(f"{source} is over 64 KiB, so it is not a description.")
    try:
        text = raw.decode("utf-8-sig")
        return Description(tomllib.loads(text)).document.model_dump(exclude_defaults=True)
    except MistakeError as mistake:
        lines = text.split("\n")
        number = _line_of(lines, mistake)
        keys = ".".join(each for each in mistake.path if isinstance(each, str))
        message = [f"{source}:{number}: {keys}: {mistake}", f"    {lines[number - 1].strip()}"]
    except UnicodeDecodeError:
        message = [f"{source} is not text in UTF-8. Save it in that encoding."]
    except (ValueError, RecursionError) as error:
        line = re.search(r"line (\d+)", str(error))
        message = [
            f"{source}:{line[1] if line else text.count(chr(10)) or 1}: It is not valid TOML: "
            f"{error}. Put each expression in quotes, and give each key once."
        ]
    # The file may come from anyone, and must not drive the terminal.
    plain = ("".join(c if c.isprintable() else "?" for c in each[:1000]) for each in message)
    raise FairwatchError("\n".join(plain))


def _line_of(lines: list[str], mistake: MistakeError) -> int:
    """TOML's parser keeps no places. Find the entry that has most of the keys, and look in it."""
    wanted = [each for each in mistake.path if isinstance(each, str)]
    table: list[str] = []
    starts: dict[int, list[str]] = {}
    in_text = False
    for number, line in enumerate(lines):
        if not in_text and (heading := _HEADING.match(line)):
            table = starts[number] = _parts(heading[1])
        elif not in_text and (entry := _ENTRY.match(line)):
            starts[number] = table + _parts(entry[1])
        in_text ^= bool((line.count('"""') + line.count("'''")) % 2)

    def fit(number: int) -> int:
        pairs = [*zip(starts[number], wanted, strict=False)]
        return next((at for at, (one, other) in enumerate(pairs) if one != other), len(pairs))

    first = max(starts, key=fit, default=0)
    end = next((each for each in starts if each > first), len(lines))
    near = re.compile(rf"(?<!\w){re.escape(mistake.near.removeprefix('.'))}(?!\w)")
    return 1 + next(
        (at for at in range(first, end) if mistake.near and near.search(lines[at])), first
    )


def _parts(key: str) -> list[str]:
    return [each.strip("\"'") for each in re.findall(_PART, key)]
