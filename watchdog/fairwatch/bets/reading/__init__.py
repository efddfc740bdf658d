"""From files, as people save them, to bets: recognise each record's shape, and read seeds."""

import re
from collections.abc import Iterator, Mapping
from io import StringIO
from typing import Any

from fairwatch.bets.model import Bet, Entry, Revealed, Unreadable
from fairwatch.bets.reading import duel, flat, stake
from fairwatch.bets.reading.fields import FieldError, Fields, Mark, fold
from fairwatch.bets.reading.formats import File, read_records
from fairwatch.bets.sentences import say
from fairwatch.errors import FairwatchError

_LISTS = ("seeds", "bets", "rounds", "records")
_MAX_WRAPPING = 3
_SEED_LINE = re.compile(r"""[\s"']*([!#-&(-+\--:<-~]{1,1024})[\s"',;]*""")


def read_file(file: File, scheme: str | None) -> Iterator[Entry]:
    for record in read_records(file):
        if isinstance(record, Unreadable):
            yield record
        else:
            yield from read_record(*record, scheme=scheme)


def read_record(
    source: str, record: Any, mark: Mark = "usual", *, scheme: str | None, depth: int = 0
) -> Iterator[Entry]:
    try:
        if not isinstance(record, Mapping):
            raise FieldError("not a bet: a record must be an object")
        fields = Fields(record, mark)
        lists = [name for name in _LISTS if isinstance(fields.raw(name), list)]
        if not lists or "scheme" in fields or depth == _MAX_WRAPPING:
            yield from _read_shape(fields, source, scheme)
            return
        for name in lists:
            for index, item in enumerate(fields.items(name)):
                inner = f"{source} {name}[{index}]"
                yield from read_record(inner, item, mark, scheme=scheme, depth=depth + 1)
        yield from _read_other_lists(source, record, mark, scheme, depth)
    except FieldError as error:
        yield Unreadable(source, str(error))


def _read_other_lists(
    source: str, record: Mapping[Any, Any], mark: Mark, scheme: str | None, depth: int
) -> Iterator[Entry]:
    """A list under a name that we do not know may hold anything. Only its bets count."""
    for name, items in record.items():
        if isinstance(items, list) and fold(str(name)) not in _LISTS:
            for index, item in enumerate(items):
                inner = f"{source} another list[{index}]"
                entries = read_record(inner, item, mark, scheme=scheme, depth=depth + 1)
                yield from (bet for bet in entries if isinstance(bet, Bet) and bet.commitment)


def read_seeds(file: File) -> Iterator[Revealed]:
    """One seed a line. Empty lines, and whatever follows a #, are passed over."""
    for number, line in enumerate(StringIO(file.text(), newline=None), 1):
        if line.isspace():
            continue
        place = f"{file.name}:{number}"
        text = line.partition("#")[0].strip("\n\ufeff\x1a\u200b")
        if found := _SEED_LINE.fullmatch(text):
            yield Revealed(found[1], place)
        elif text.strip(" \t\u00a0,;\"'"):
            raise FairwatchError(
                say(
                    "{place}: not a seed. Write one seed a line, and a # before a comment.",
                    place=place,
                )
            )


def _read_shape(fields: Fields, source: str, scheme: str | None) -> Iterator[Entry]:
    if "scheme" in fields:
        yield flat.read_bet(fields, source, scheme)
    elif "jsonrpc" in fields or (fields.holds_object("meta") and "transaction" in fields):
        raise FieldError("this is a Solana transaction. Give it to `fairwatch audit`")
    elif "data" in fields or "gameName" in fields or fields.holds_object("bet"):
        yield from stake.read_entry(fields, source)
    elif duel.recognises(fields):
        yield from duel.read_entry(fields, source)
    elif scheme is not None:
        yield flat.read_bet(fields, source, scheme)
    else:
        raise FieldError(
            "not from a Stake archive or a Duel capture, and it names no scheme. "
            "Add a scheme field, or give --scheme"
        )
