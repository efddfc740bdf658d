"""A finding keeps only its typed facts. Where its text said more than they do, it becomes one."""

import re
from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import op

from fairwatch.model.findings import typed
from fairwatch.model.values import Hash, Joined, Phrase, Value
from fairwatch.text import audit_texts

revision = "0010"
down_revision = "0009"

ROWS_AT_ONCE = 2000


def upgrade() -> None:
    connection, after = op.get_bind(), 0
    query = sa.text("SELECT seq, body FROM findings WHERE seq > :seq ORDER BY seq LIMIT :n")
    update = sa.text("UPDATE findings SET body = :body WHERE seq = :seq")
    while rows := connection.execute(query, {"seq": after, "n": ROWS_AT_ONCE}).all():
        connection.execute(update, [{"seq": seq, "body": _converted(body)} for seq, body in rows])
        after = rows[-1].seq


def _converted(body: str) -> str:
    finding = msgspec.json.decode(body)
    facts: dict[str, Any] = finding.get("facts") or {}
    for part in ("expected", "observed", "detail"):
        text, value = finding.pop(part, None), msgspec.convert(facts.get(part), Value | None)
        if text is not None and (value is None or not _has_texts(value)):
            facts[part] = typed(_parsed(text), finding["check"])
    return msgspec.json.encode(finding | {"facts": facts or None}).decode()


def _has_texts(value: Value) -> bool:
    """Not if a key is an earlier release's, or a game's that is no longer installed."""
    if isinstance(value, Phrase):
        return value.key in audit_texts("en") and all(map(_has_texts, value.values.values()))
    return not isinstance(value, Joined) or all(map(_has_texts, value.parts))


def _parsed(text: str) -> object:
    if re.fullmatch("[0-9a-f]{64}", text):
        return Hash(text)
    return int(text) if re.fullmatch("0|[1-9][0-9]*", text) else text
