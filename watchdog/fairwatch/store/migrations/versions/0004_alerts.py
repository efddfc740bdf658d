"""Destinations, what each has yet to hear, and the message on its way there."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "destinations",
        sa.Column("name", NAME, primary_key=True),
        sa.Column("kind", NAME, nullable=False),
        sa.Column("severities", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("memory", sa.Text(), nullable=False),
    )
    op.create_table(
        "deliveries",
        sa.Column("destination", NAME, primary_key=True),
        sa.Column("id", NAME, nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("retry_at", sa.Double(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "alert_queue",
        sa.Column("destination", NAME, primary_key=True),
        sa.Column("finding_id", NAME, primary_key=True),
        sa.Column("stage", NAME, nullable=False),
        sa.Column("check_name", NAME, nullable=False),
        sa.Column("severity", NAME, nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
    )
    op.create_index("alert_queue_by_stage", "alert_queue", ["destination", "stage"])
