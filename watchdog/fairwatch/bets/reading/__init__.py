"""From files, as people save them, to bets: recognise each record's shape, and read seeds."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fairwatch.bets.model import Bet, Entry, Revealed, Unreadable
from fairwatch.bets.reading import duel, flat, stake
from fairwatch.bets.reading.fields import FieldError, Fields, Mark, fold
from fairwatch.bets.reading.formats import File, read_records
from fairwatch.bets.sentences import say
from fairwatch.errors import FairwatchError

_LISTS = ("seeds", "bets", "rounds", "records")
_MAX_WRAPPING = 3
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|$)")
_HEX_SEED = re.compile("(?:0x)?[0-9a-fA-F]{32,}")
_SEED_LINE = re.compile(r"""[\s"']*([!#-&(-+\--:<-~]{1,1024})[\s"',;]*""")


def read_files(files: Iterable[File], scheme: str | None) -> Iterator[Entry]:
    """A list of seeds may stand among them."""
    kinds = set()
    for file in files:
        kinds.add(only_seeds := _holds_only_seeds(file))
        if only_seeds:
            yield from read_seeds(file)
            continue
        for record in read_records(file):
            if isinstance(record, Unreadable):
                yield record
            else:
                yield from read_record(*record, scheme=scheme)
    if kinds == {True}:
        raise FairwatchError("These are only seeds. Give the file of bets beside them.")


def _holds_only_seeds(file: File) -> bool:
    has_hex = False
    for _, text in _seed_lines(file):
        if not (found := _SEED_LINE.fullmatch(text)):
            return False
        has_hex |= bool(_HEX_SEED.fullmatch(found[1]))
    return has_hex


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
                entries = read_record(inner, item, mark, scheme=scheme, depth=depth + 1)
                yield from (duel.named(entry, fields) for entry in entries)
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


def _seed_lines(file: File) -> Iterator[tuple[int, str]]:
    """Empty lines, and whatever follows a #, are passed over."""
    for number, line in enumerate(_LINE.finditer(file.text()), 1):
        text = line[1].partition("#")[0].strip("\ufeff\x1a\u200b")
        if text.strip(" \t\u00a0,;\"'"):
            yield number, text


def read_seeds(file: File) -> Iterator[Revealed]:
    for number, text in _seed_lines(file):
        place = f"{file.name}:{number}"
        if found := _SEED_LINE.fullmatch(text):
            yield Revealed(found[1], place, given=True)
        else:
            raise FairwatchError(
                say(
                    "{place}: not a seed. Write one seed a line, and a # before a comment.",
                    place=place,
                )
            )


def _read_shape(fields: Fields, source: str, scheme: str | None) -> Iterator[Entry]:
    if "scheme" in fields:
        yield flat.other_game(fields) or flat.read_bet(fields, source, scheme)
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
