"""Lists can be filtered by verdict, player and date, signals keep trails, and wallets are known."""

import msgspec
import sqlalchemy as sa
from alembic import op

from fairwatch.audit.findings import Finding
from fairwatch.store.finding_times import date_findings
from fairwatch.store.round_days import RoundDays
from fairwatch.store.rounds import unpack_round

revision = "0007"
down_revision = "0006"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ROWS_AT_ONCE = 2000


def upgrade() -> None:
    _index_rounds()
    _date_findings()
    op.create_table(
        "wallets",
        sa.Column("wallet", NAME, primary_key=True),
        sa.Column("player", NAME, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "signal_trails",
        *(sa.Column(e, NAME, primary_key=True) for e in ("game", "check_name", "player", "tier")),
        sa.Column("slot", sa.BigInteger(), primary_key=True),
        sa.Column("batch", sa.BigInteger(), primary_key=True),
        sa.Column("time", sa.BigInteger()),
        sa.Column("evidence_log10", sa.Double(), nullable=False),
        sa.Column("threshold_log10", sa.Double(), nullable=False),
        sqlite_with_rowid=False,
    )


def _partial_index(name: str, table: str, columns: list[str], condition: str) -> None:
    where = sa.text(condition)
    op.create_index(name, table, columns, sqlite_where=where, postgresql_where=where)


def _index_rounds() -> None:
    """The rounds are only read, so the upgrade needs little room."""
    _partial_index("rounds_verified", "rounds", ["game", "slot"], "verdict = 'verified'")
    other, kind = "verdict <> 'verified'", ["game", "verdict", "slot"]
    _partial_index("rounds_by_verdict", "rounds", kind, other)
    _partial_index("rounds_rare", "rounds", ["player", *kind], f"{other} AND verdict <> 'open'")
    op.create_table(
        "round_days",
        sa.Column("day", sa.Integer(), primary_key=True),
        sa.Column("game", NAME, primary_key=True),
        sa.Column("verdict", NAME, primary_key=True),
        sa.Column("began", sa.Integer(), primary_key=True),
        sa.Column("rounds", sa.BigInteger(), nullable=False),
        sa.Column("first_slot", sa.BigInteger(), nullable=False),
        sa.Column("last_slot", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    days = RoundDays(op.get_bind())
    query = sa.text("SELECT summary FROM rounds").execution_options(yield_per=ROWS_AT_ONCE)
    for summary in op.get_bind().scalars(query):
        days.add(unpack_round(summary), 1)
    days.flush()


def _date_findings() -> None:
    times = ["first_time", "last_time"]
    for name in times:
        op.add_column("findings", sa.Column(name, sa.BigInteger()))
    for name, leading in (("findings_by_check", []), ("findings_by_game", ["game"])):
        op.drop_index(name, "findings")
        op.create_index(name, "findings", [*leading, "check_name", "status", "seq", *times])
    _partial_index("findings_by_player", "findings", ["player"], "player IS NOT NULL")
    query = sa.text(
        "SELECT seq, body, raised_at FROM findings WHERE seq > :seq ORDER BY seq LIMIT :n"
    )
    connection, after = op.get_bind(), 0
    while rows := connection.execute(query, {"seq": after, "n": ROWS_AT_ONCE}).all():
        raised = {seq: (msgspec.json.decode(body, type=Finding), at) for seq, body, at in rows}
        date_findings(connection, raised)
        after = rows[-1].seq
