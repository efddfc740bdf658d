"""The balances that are yet to be fetched, and postings that outlast their booking."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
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
    op.add_column(
        "postings", sa.Column("booked", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.drop_index("postings_by_slot", "postings")
    op.create_index("postings_by_slot", "postings", ["booked", "slot"])
