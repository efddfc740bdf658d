"""What the signals remember."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "signal_players",
        sa.Column("game", NAME, primary_key=True),
        sa.Column("player", NAME, primary_key=True),
        sa.Column("state", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "signal_evidence",
        sa.Column("period", sa.Integer(), primary_key=True),
        sa.Column("start_time", sa.BigInteger(), primary_key=True),
        sa.Column("game", NAME, primary_key=True),
        sa.Column("check_name", NAME, primary_key=True),
        sa.Column("evidence_log10", sa.Double(), nullable=False),
        sa.Column("threshold_log10", sa.Double(), nullable=False),
        sa.Column("rounds", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "starts",
        sa.Column("game", NAME, primary_key=True),
        sa.Column("round", NAME, primary_key=True),
        sa.Column("slot", sa.BigInteger(), nullable=False),
        sa.Column("pending", sa.Boolean(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.create_index("starts_by_slot", "starts", ["slot"])
    op.create_index("starts_pending", "starts", ["pending", "slot"])
