"""A finding keeps only its typed facts. Where its text said more than they do, it becomes one."""

import msgspec
import sqlalchemy as sa
from alembic import op

from fairwatch.store.finding_bodies import decode_finding

revision = "0010"
down_revision = "0009"

ROWS_AT_ONCE = 2000


def upgrade() -> None:
    connection, after = op.get_bind(), 0
    query = sa.text("SELECT seq, body FROM findings WHERE seq > :seq ORDER BY seq LIMIT :n")
    update = sa.text("UPDATE findings SET body = :body WHERE seq = :seq")
    while rows := connection.execute(query, {"seq": after, "n": ROWS_AT_ONCE}).all():
        connection.execute(
            update,
            [
                {"seq": seq, "body": msgspec.json.encode(decode_finding(body)).decode()}
                for seq, body in rows
            ],
        )
        after = rows[-1].seq
