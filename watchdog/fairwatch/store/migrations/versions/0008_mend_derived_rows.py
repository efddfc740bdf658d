"""Rebuild what 0.1.0 left out, if it went on writing after a migration.

Any command used to migrate, even beside a running service. A database to which that never
happened gets the rows that it had.
"""

import json

import msgspec
import sqlalchemy as sa
from alembic import op

from fairwatch.model.findings import Finding
from fairwatch.store.finding_times import date_findings
from fairwatch.store.round_days import RoundDays
from fairwatch.store.rounds import unpack_round

revision = "0008"
down_revision = "0007"

ROWS_AT_ONCE = 2000
# Migration 0004 wrote times as text, which rounded them.
SAME_MOMENT_SECONDS = 0.001


def upgrade() -> None:
    """In the order in which a running process writes, so as not to deadlock with one."""
    connection = op.get_bind()
    _queue_unweighed(connection)
    _mend_findings(connection)
    _count_days(connection)
    _count_acknowledged(connection)


def _mend_findings(connection: sa.Connection) -> None:
    query = sa.text("SELECT * FROM findings WHERE seq > :seq ORDER BY seq LIMIT :n")
    after = 0
    while rows := connection.execute(query, {"seq": after, "n": ROWS_AT_ONCE}).mappings().all():
        raised = {
            row["seq"]: (msgspec.json.decode(row["body"], type=Finding), row["raised_at"])
            for row in rows
        }
        date_findings(connection, raised)
        _complete_histories(connection, [*rows])
        after = rows[-1]["seq"]


def _count_days(connection: sa.Connection) -> None:
    if connection.dialect.name == "postgresql":
        # Otherwise a round that is being stored could be counted twice.
        op.execute("LOCK TABLE round_days IN EXCLUSIVE MODE")
    op.execute("DELETE FROM round_days")
    days = RoundDays(connection)
    query = sa.text("SELECT summary FROM rounds").execution_options(yield_per=ROWS_AT_ONCE)
    for summary in connection.scalars(query):
        days.add(unpack_round(summary), 1)
    days.flush()


def _complete_histories(connection: sa.Connection, rows: list[sa.RowMapping]) -> None:
    """A finding's row has its latest beginning and end."""
    query = sa.text("SELECT finding_id, body FROM finding_history WHERE finding_id IN :ids")
    query = query.bindparams(sa.bindparam("ids", expanding=True))
    times: dict[tuple[str, str], list[float]] = {}
    for finding_id, body in connection.execute(query, {"ids": [row["id"] for row in rows]}):
        entry = json.loads(body)
        times.setdefault((finding_id, entry["kind"].removesuffix("_again")), []).append(entry["at"])
    for row in rows:
        handling = json.loads(row["handling"] or "{}")
        # An acceptance resolves a finding with no entry for that.
        accepted = row["status"] == "resolved" and "accepted" in handling
        ended_at = None if accepted else row["ended_at"]
        for kind, at in (("raised", row["raised_at"]), (row["status"], ended_at)):
            known = times.get((row["id"], kind), [])
            if at is None or any(abs(each - at) < SAME_MOMENT_SECONDS for each in known):
                continue
            again = kind == "raised" and bool(known)
            connection.execute(
                sa.text("INSERT INTO finding_history (finding_id, body) VALUES (:id, :body)"),
                {"id": row["id"], "body": _text({"kind": kind + "_again" * again, "at": at})},
            )
            if again:
                # What was said of its earlier life lapses.
                current = {
                    name: each
                    for name, each in handling.items()
                    if name not in ("acknowledged", "withdrawal") or each["at"] >= at
                }
                connection.execute(
                    sa.text("UPDATE findings SET handling = :handling WHERE id = :id"),
                    {"id": row["id"], "handling": _text(current)},
                )


def _count_acknowledged(connection: sa.Connection) -> None:
    """One that ended and still counted would silence the alert for the next of its check."""
    op.execute("DELETE FROM tallies WHERE period = 0 AND name LIKE 'acknowledged:%'")
    # Inside a text, a quote is escaped, so this matches only the key.
    connection.execute(
        sa.text(
            "INSERT INTO tallies (period, start_time, game, name, value) "
            "SELECT 0, 0, coalesce(game, ''), 'acknowledged:' || check_name, count(*) "
            "FROM findings WHERE status = 'open' AND coalesce(reread, '') <> 'pending' "
            "AND handling LIKE :key GROUP BY coalesce(game, ''), check_name"
        ),
        {"key": '%"acknowledged":{%'},
    )


def _queue_unweighed(connection: sa.Connection) -> None:
    """As 0003 did, but from where the monitor of 0.1.0 really stopped."""
    review = json.loads(
        connection.scalar(sa.text("SELECT value FROM state WHERE name = 'review'")) or "{}"
    )
    if "weighed" in review:  # A later release's monitor has taken over.
        return
    op.execute("DELETE FROM late_rounds WHERE queued_at = 0")
    connection.execute(
        sa.text(
            "INSERT INTO late_rounds (id, game, queued_at) SELECT id, game, 0 FROM rounds "
            "WHERE slot <= :slot AND (end_slot IS NULL OR end_slot > :slot) ON CONFLICT DO NOTHING"
        ),
        {"slot": review.get("timeline_slot", 0)},
    )


def _text(value: object) -> str:
    return msgspec.json.encode(value).decode()
