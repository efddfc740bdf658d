"""Read a stored finding, also from a database that is reported on without being migrated."""

import re

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from fairwatch.model.findings import Facts, Finding, typed
from fairwatch.model.values import Hash, Joined, Phrase, Value
from fairwatch.text import audit_texts


class _Texts(Struct):
    """What was stored before revision 0008, beside the facts or in their place."""

    expected: str | None = None
    observed: str | None = None
    detail: str | None = None


_decode = msgspec.json.Decoder(Finding).decode
_decode_texts = msgspec.json.Decoder(_Texts).decode


def decode_finding(body: str) -> Finding:
    finding, texts = _decode(body), astuple(_decode_texts(body))
    if not any(texts):
        return finding
    parts = (
        value if value and _has_texts(value) else typed(text and _parsed(text), finding.check)
        for value, text in zip(astuple(finding.facts or Facts()), texts, strict=True)
    )
    return replace(finding, facts=Facts(*parts))


def _has_texts(value: Value) -> bool:
    """Not if a key is an earlier release's, or a game's that is no longer installed."""
    if isinstance(value, Phrase):
        return value.key in audit_texts("en") and all(map(_has_texts, value.values.values()))
    return not isinstance(value, Joined) or all(map(_has_texts, value.parts))


def _parsed(text: str) -> object:
    if re.fullmatch("[0-9a-f]{64}", text):
        return Hash(text)
    return int(text) if re.fullmatch("0|[1-9][0-9]*", text) else text
