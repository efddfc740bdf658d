"""`/check`: judge a visitor's off-chain bet or history, in a process of its own."""

from email.parser import BytesHeaderParser
from typing import Literal
from urllib.parse import parse_qsl

from msgspec import Struct

from fairwatch.bets.reading.formats import File

MAX_MIB = 5
MAX_RECORDS = 20_000
MAX_CHAIN_HASHES = 500_000
MAX_SECONDS = 20
CHECKS_A_MINUTE = 120

State = Literal["mismatch", "doubt", "verified", "partial", "derived", "unverifiable", "refused"]

_MAX_FIELDS = 100
# More than fit in an upload, if each is a file of bets.
_MAX_PARTS = 20_000
_MAX_HEADER_BYTES = 4096

_headers = BytesHeaderParser().parsebytes


class Failure(Struct):
    severity: str
    message: str
    where: str
    expected: str | None
    observed: str | None
    steps: list[tuple[str, str]] = []


class Answer(Struct):
    """Its sentences are in the visitor's language."""

    state: State
    problem: str | None = None
    outcome: str | None = None
    steps: list[tuple[str, str]] = []
    rounds: dict[str, dict[str, int]] = {}
    failures: list[Failure] = []
    notes: dict[str, list[str]] = {}
    """By the key of their heading."""
    left_out: dict[str, int] = {}
    """How many more there are than are listed, by the same key or under `failures`."""


def read_form(content_type: str, body: bytes) -> tuple[dict[str, str], list[File]]:
    """What was typed, and the files, in little more memory than they take.

    A part that is cut short is left out.
    """
    boundary = _headers(f"Content-Type: {content_type}".encode()).get_boundary()
    if boundary is None:
        fields = b"&".join(body.split(b"&", _MAX_FIELDS)[:_MAX_FIELDS])
        return dict(parse_qsl(fields.decode(errors="replace"))), []
    typed, files = {}, []
    # The standard library's parser would make an object of every line.
    delimiter = f"\r\n--{boundary}".encode(errors="replace")
    for part in (b"\r\n" + body).split(delimiter, _MAX_PARTS + 1)[1:-1]:
        head, _, content = part.partition(b"\r\n\r\n")
        headers = _headers(head[:_MAX_HEADER_BYTES].lstrip())
        if (name := headers.get_filename()) is None:
            field = str(headers.get_param("name", header="Content-Disposition"))
            typed[field] = content.decode(errors="replace")
        elif name or content:
            shown = "".join(each if each.isprintable() else "?" for each in name[-80:])
            files.append(File(shown, content))
    return typed, files
