"""Inputs that name no round wait for theirs among the loose events."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("loose_events", sa.Column("series", NAME))
    op.add_column("loose_events", sa.Column("slot", sa.BigInteger()))
    op.create_index("loose_events_by_series", "loose_events", ["series", "slot"])
    op.create_index("loose_events_by_slot", "loose_events", ["slot"])
    op.create_table(
        "aliases",
        sa.Column("series", NAME, primary_key=True),
        sa.Column("player", NAME, nullable=False),
        sqlite_with_rowid=False,
    )
