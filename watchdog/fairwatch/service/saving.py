"""Keep a range's transactions in a file as they are fetched, and resume from that file."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from fairwatch.chain.transaction import MalformedTransactionError, Transaction
from fairwatch.errors import FairwatchError
from fairwatch.saved_json import MAX_LINE_BYTES

_decode = msgspec.json.Decoder(Transaction).decode
# Every line that we write begins so, which tells one that was cut short from a stranger's file.
_OPENING = re.compile(rb'\{"slot":\d+,"(blockTime|meta|transaction|transactionIndex|version)":')
_PART_OF_OPENING = re.compile(rb'\{("(s(l(o(t("(:(\d+(,("[a-zA-Z]*"?)?)?)?)?)?)?)?)?)?)?')


class SavedTransactions:
    """JSON Lines, one `getTransaction` result a line, in the order of their arrival."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.resumed = self.added = 0
        self._path, self._file = path, file

    def read(self) -> Iterator[Transaction]:
        """Read to the end before `add`. Only then is a last line that was cut short mended."""
        file = self._file
        file.seek(0)
        whole, number = 0, 0
        while line := file.readline(MAX_LINE_BYTES + 1):
            number += 1
            ended = line.endswith(b"\n")
            # A few bytes prove nothing, unless whole transactions came before them.
            ours = _OPENING.match(line) or (whole and _PART_OF_OPENING.fullmatch(line))
            if not ended and (not ours or len(line) > MAX_LINE_BYTES):
                raise self.refusal(f"line {number} is not one that fairwatch wrote")
            try:
                transaction = _decode(line) if line.strip() else None
            except (ValueError, RecursionError):
                if ended or not _is_unfinished(line):
                    raise self.refusal(f"line {number} is not a getTransaction result") from None
                file.truncate(file.tell() - len(line))
                return
            if transaction:
                whole += 1
                yield transaction
            if not ended:
                self._write(b"\n")

    def add(self, result: bytes, transaction: Transaction) -> None:
        """`transaction` may have a time and a position from the list, which the node left out."""
        try:
            fields = {"slot": transaction.slot, "blockTime": None} | json.loads(result)
        except (ValueError, RecursionError) as error:
            raise MalformedTransactionError(str(error)) from None
        fields["blockTime"] = transaction.block_time
        if transaction.transaction_index is not None:
            fields["transactionIndex"] = transaction.transaction_index
        self._write(json.dumps(fields, separators=(",", ":")).encode() + b"\n")
        self.added += 1

    def refusal(self, problem: str) -> FairwatchError:
        return FairwatchError(
            f"Cannot resume from {self._path}: {problem}. "
            "Give --save a new file, or one that it wrote."
        )

    def _write(self, data: bytes) -> None:
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise _unwritable(self._path, error) from None


@contextmanager
def saving_to(path: Path) -> Iterator[SavedTransactions]:
    if path.exists() and not path.is_file():
        raise FairwatchError(f"--save needs a file that it can read again, and {path} is none.")
    try:
        file = path.open("a+b")
    except OSError as error:
        raise _unwritable(path, error) from None
    try:
        saved = SavedTransactions(path, file)
        # A stranger's file is refused before any node is asked.
        next(saved.read(), None)
        yield saved
    finally:
        # Each line is flushed, so closing can only repeat an error that has been reported.
        with suppress(OSError):
            file.close()


def _is_unfinished(line: bytes) -> bool:
    """Whether the object with which it begins never ends. Ours are in ASCII, and shallow."""
    try:
        json.JSONDecoder().raw_decode(line.decode("ascii"))
    except (ValueError, RecursionError) as error:
        return isinstance(error, json.JSONDecodeError)
    return False


def _unwritable(path: Path, error: OSError) -> FairwatchError:
    return FairwatchError(f"Cannot write {path}: {error.strerror}. Mend that, and run this again.")
