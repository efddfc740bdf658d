"""Split a posted form into what was typed and the files, in little more memory than it takes."""

from email.parser import BytesHeaderParser
from urllib.parse import parse_qsl

from fairwatch.bets.reading.formats import File

_MAX_FIELDS = 100
# More than fit in an upload, if each is a file of bets.
_MAX_PARTS = 20_000
_MAX_HEADER_BYTES = 4096

_headers = BytesHeaderParser().parsebytes


def read_form(content_type: str, body: bytes) -> tuple[dict[str, str], list[File]]:
    """A part that is cut short is left out."""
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
