"""Findings keep their history, and changes that the casino announced can be accepted."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ROW_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("findings", sa.Column("handling", sa.Text()))
    op.create_table(
        "finding_history",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("finding_id", NAME, nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("finding_history_by_id", "finding_history", ["finding_id", "seq"])
    op.create_table(
        "acceptances",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("finding_id", NAME),
        sa.Column("body", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    # Of the findings so far, only the latest beginning and end are known.
    for kind, time in (("'raised'", "raised_at"), ("status", "ended_at")):
        op.get_bind().exec_driver_sql(
            "INSERT INTO finding_history (finding_id, body) "
            f"""SELECT id, '{{"kind":"' || {kind} || '","at":' || CAST({time} AS TEXT) || '}}' """
            f"FROM findings WHERE {time} IS NOT NULL ORDER BY seq"
        )
