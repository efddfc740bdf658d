"""Queues for transactions that only mention the program, and for rounds that arrive late."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "deferred",
        sa.Column("signature", NAME, primary_key=True),
        sa.Column("slot", sa.BigInteger(), nullable=False),
        sa.Column("block_index", sa.Integer()),
        sa.Column("block_time", sa.BigInteger()),
    )
    op.create_index("deferred_by_slot", "deferred", ["slot"])
    op.create_table(
        "late_rounds",
        sa.Column("id", NAME, primary_key=True),
        sa.Column("game", NAME, primary_key=True),
        sa.Column("queued_at", sa.Double(), nullable=False),
    )
