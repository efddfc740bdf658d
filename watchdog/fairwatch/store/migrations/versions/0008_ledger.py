"""The ledger, witnesses, citations, asides, several lists, and the totals of a conclusion.

It also rebuilds what 0.1.0 left out, if it went on writing after a migration: any command used to
migrate, even beside a running service.
"""

import json

import msgspec
import sqlalchemy as sa
from alembic import op
from msgspec.structs import replace

from fairwatch.engine.tallies import RETURN_SUMS, contribution, weights
from fairwatch.model.rounds import Round
from fairwatch.store.finding_bodies import decode_finding
from fairwatch.store.finding_times import date_findings
from fairwatch.store.round_days import RoundDays, filed_time
from fairwatch.store.rounds import unpack_round
from fairwatch.store.tallies import Tallies

revision = "0008"
down_revision = "0007"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ROW_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
ROWS_AT_ONCE = 2000
# Migration 0004 wrote times as text, which rounded them.
SAME_MOMENT_SECONDS = 0.001
RETURNS = ("staked", "paid", "fair_payout", *RETURN_SUMS)


def upgrade() -> None:
    """In the order in which a running process writes, so as not to deadlock with one."""
    connection = op.get_bind()
    tallies = Tallies(connection)
    _queue_unweighed(connection)
    _mend_findings(connection)
    _count_rounds(connection, tallies)
    _count_findings(connection, tallies)
    tallies.flush()
    _create_ledger()
    _create_records()
    _name_lists()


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


def _mend_findings(connection: sa.Connection) -> None:
    """A finding keeps only its typed facts. Where its text said more, that becomes one."""
    query = sa.text("SELECT * FROM findings WHERE seq > :seq ORDER BY seq LIMIT :n")
    update = sa.text("UPDATE findings SET body = :body WHERE seq = :seq")
    after = 0
    while rows := connection.execute(query, {"seq": after, "n": ROWS_AT_ONCE}).mappings().all():
        raised = {row["seq"]: (decode_finding(row["body"]), row["raised_at"]) for row in rows}
        bodies = [{"seq": seq, "body": _text(finding)} for seq, (finding, _) in raised.items()]
        connection.execute(update, bodies)
        date_findings(connection, raised)
        _complete_histories(connection, [*rows])
        after = rows[-1]["seq"]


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


def _count_rounds(connection: sa.Connection, tallies: Tallies) -> None:
    if connection.dialect.name == "postgresql":
        # Otherwise a round that is being stored could be counted twice.
        op.execute("LOCK TABLE round_days IN EXCLUSIVE MODE")
    op.execute("DELETE FROM round_days")
    days = RoundDays(connection)
    query = sa.text("SELECT summary FROM rounds").execution_options(yield_per=ROWS_AT_ONCE)
    for round_ in map(unpack_round, connection.scalars(query)):
        days.add(round_, 1)
        game, time, money = round_.game, filed_time(round_), round_.money
        tallies.add(game, time, (e for e in weights(round_) if not e[0].startswith("verdict:")))
        # The totals of returns count what moved, where they counted what was declared.
        if money and (money.staked, money.paid) != (money.stake, money.payout):
            declared = replace(round_, money=replace(money, taken=None, received=None))
            tallies.add(game, time, _returns(declared), -1)
            tallies.add(game, time, _returns(round_))
    days.flush()


def _returns(round_: Round) -> list[tuple[str, float]]:
    return [(name, amount) for name, amount in contribution(round_) if name in RETURNS]


def _count_findings(connection: sa.Connection, tallies: Tallies) -> None:
    # One that ended and still counted would silence the alert for the next of its check.
    op.execute("DELETE FROM tallies WHERE period = 0 AND name LIKE 'acknowledged:%'")
    # Inside a text, a quote is escaped, so these match only the keys.
    keys = {"acknowledged": '%"acknowledged":{%', "accepted": '%"accepted":{%'}
    conditions = {
        "acknowledged": "status = 'open' AND coalesce(reread, '') <> 'pending' "
        "AND handling LIKE :acknowledged",
        "faded": "status = 'resolved' AND severity = 'warning' "
        "AND coalesce(handling, '') NOT LIKE :acknowledged "
        "AND coalesce(handling, '') NOT LIKE :accepted",
    }
    for kind, condition in conditions.items():
        query = sa.text(f"SELECT game, check_name FROM findings WHERE {condition}")
        for game, check in connection.execute(query, keys):
            tallies.add(game or "", None, [(f"{kind}:{check}", 1)])


def _create_ledger() -> None:
    op.create_table(
        "ledger",
        sa.Column("signature", NAME, primary_key=True),
        sa.Column("slot", sa.BigInteger(), nullable=False),
        sa.Column("booked", sa.Boolean(), nullable=False),
        sa.Column("taken", sa.Double(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.create_index("ledger_by_slot", "ledger", ["booked", "slot"])
    op.create_table(
        "postings",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("slot", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("booked", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.create_index("postings_by_slot", "postings", ["booked", "slot"])
    op.create_table(
        "accounts",
        sa.Column("wallet", NAME, primary_key=True),
        sa.Column("token", NAME, primary_key=True),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_table(
        "flows",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("slot", sa.BigInteger(), nullable=False),
        sa.Column("signature", NAME, nullable=False),
        sa.Column("time", sa.BigInteger()),
        *(sa.Column(name, NAME, nullable=False) for name in ("token", "kind", "holder")),
        sa.Column("amount", sa.Text(), nullable=False),
    )
    op.create_index("flows_by_kind", "flows", ["kind", "slot"])
    op.create_index("flows_by_time", "flows", ["time"])
    op.create_index("flows_by_token", "flows", ["token", "kind", "slot"])
    op.create_table(
        "wanted",
        sa.Column("signature", NAME, primary_key=True),
        sa.Column("slot", sa.BigInteger(), nullable=False),
        sa.Column("block_index", sa.Integer()),
        sa.Column("block_time", sa.BigInteger()),
        *(sa.Column(name, NAME, nullable=False) for name in ("kind", "round")),
        *(
            sa.Column(name, sa.Double(), nullable=False)
            for name in ("stakes", "wins", "size", "draw", "queued_at", "retry_at")
        ),
        sa.Column("sent_slot", sa.BigInteger()),
    )
    op.create_index("wanted_by_slot", "wanted", ["slot"])
    op.create_index("wanted_by_round", "wanted", ["round"])


def _create_records() -> None:
    op.create_table(
        "witnesses",
        sa.Column("id", NAME, primary_key=True),
        sa.Column("checksum", sa.BigInteger()),
        sa.Column("round", NAME),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("added_at", sa.Double(), nullable=False),
        sa.Column("retraction", sa.Text()),
    )
    op.create_table(
        "cited",
        sa.Column("check_name", NAME, primary_key=True),
        sa.Column("about", NAME, primary_key=True),
        sa.Column("slot", sa.BigInteger(), primary_key=True),
        sa.Column("signature", NAME, primary_key=True),
        sa.Column("round", NAME, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "asides",
        sa.Column("handle", NAME, primary_key=True),
        sa.Column("slot", sa.BigInteger(), primary_key=True),
        sa.Column("signature", NAME, primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("event", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "watches",
        sa.Column("handle", NAME, primary_key=True),
        sa.Column("game", NAME, primary_key=True),
        sa.Column("round", NAME, primary_key=True),
        sa.Column("first_slot", sa.BigInteger(), nullable=False),
        sa.Column("last_slot", sa.BigInteger(), nullable=False),
        sa.Column("follow", NAME, nullable=False),
        sa.Index("watches_to_follow", "follow"),
    )


def _name_lists() -> None:
    """A span of slots says in which followed address's list it is yet to be read."""
    # SQLite's table is made anew, and its key has no name to drop it by.
    with op.batch_alter_table("spans", naming_convention={"pk": "spans_pkey"}) as spans:
        spans.add_column(sa.Column("of_list", sa.Text(), nullable=False, server_default=""))
        spans.drop_constraint("spans_pkey", type_="primary")
        spans.create_primary_key("spans_pkey", ["first_slot", "last_slot", "of_list"])


def _text(value: object) -> str:
    return msgspec.json.encode(value).decode()
