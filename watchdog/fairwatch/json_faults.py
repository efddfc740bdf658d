"""Say what a program wrote in place of JSON, for the message that refuses it."""

import re

LOOK_AHEAD = 4000

_PRINTED = "it is an object as Python printed it. Save it with json.dump, or solders' to_json()"
_LOGGED = "it is an object as console.log printed it. Save it with JSON.stringify"
_CAUSES = (
    (re.compile(r"""[\s\[(]*\{(?:\s*'|(?s:.*?)":\s*(?:None|True|False)\b)"""), _PRINTED),
    (re.compile(r"[\s\[]*[A-Z]\w+(?:\(| \{)"), _PRINTED),
    (re.compile(r"[\s\[]*\{\s*[A-Za-z_]\w*:"), _LOGGED),
    (re.compile(r"[\s\[]*\{\s*[“”]"), "its quotes are curly. Save it from a plain text editor"),
)


def what_was_written(text: str, start: int = 0) -> str | None:
    """`start` is where the record begins."""
    beginning = text[start : start + LOOK_AHEAD]
    return next((cause for form, cause in _CAUSES if form.match(beginning)), None)
