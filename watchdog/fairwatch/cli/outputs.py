"""Files that a command writes. None replaces an input, and each appears whole or not at all."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import TextIO

from fairwatch.cli.terminal import warn
from fairwatch.config import SQLITE_SUFFIXES
from fairwatch.errors import FairwatchError

STANDARD_OUTPUT = Path("-")
_SQLITE_HEADER = b"SQLite format 3\0"


def refuse_overwriting(outputs: Iterable[tuple[str, Path]], inputs: Iterable[Path]) -> None:
    """Take each output with its flag. Call this before the work, which can take minutes."""
    taken = {_identity(path): f"the input {path}" for path in inputs}
    for flag, path in outputs:
        with _explaining(path):
            if _is_stream(path):
                continue
        identity = _identity(path)
        if victim := taken.get(identity) or (_is_of_database(path) and "a SQLite database"):
            raise FairwatchError(
                f"{flag} {path} would overwrite {victim}. Nothing was written. "
                f"Give {flag} another name."
            )
        taken[identity] = f"the output of {flag}"


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path]) -> None:
    """For flags that each name a file, in a folder that must exist."""
    named = [(flag, path) for flag, path in outputs.items() if path]
    for _flag, path in named:
        with _explaining(path):
            if path.is_dir() or not (_is_stream(path) or _real(path).parent.is_dir()):
                raise FairwatchError(f"Cannot write {path}. Name a file in a folder that exists.")
    refuse_overwriting(named, inputs)


@contextmanager
def writing(path: Path) -> Iterator[TextIO]:
    """Half a list would look like missing rounds, so what was there stays until this is whole."""
    if path == STANDARD_OUTPUT:
        yield sys.stdout
        return
    with _explaining(path):
        if _is_stream(path):
            with path.open("w", encoding="utf-8", newline="") as file:
                yield file
        else:
            with _replacing(_real(path)) as file:
                yield file
    warn(f"Wrote {path}.")


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FairwatchError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    draft = path.with_name(f".fairwatch-{token_hex(8)}.partial")
    try:
        with draft.open("x", encoding="utf-8", newline="") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _real(path: Path) -> Path:
    """Unlike `Path.resolve`, this leaves a loop of links for `open` to report."""
    return Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    """A pipe or a device has nothing to lose, and cannot be replaced."""
    return path.exists() and not _real(path).is_file()


def _identity(path: Path) -> object:
    """The same for every name of one file, whether or not it exists yet."""
    try:
        status = path.stat()
    except OSError:
        return _real(path)
    except ValueError:
        return path
    return status.st_dev, status.st_ino


def _is_of_database(path: Path) -> bool:
    for file in {Path(str(_real(path)).removesuffix(suffix)) for suffix in SQLITE_SUFFIXES}:
        with suppress(OSError):
            if file.is_file():
                with file.open("rb") as opened:
                    if opened.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER:
                        return True
    return False
