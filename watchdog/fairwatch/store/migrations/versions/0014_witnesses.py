"""Games whose true picks someone vouches for."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "witnesses",
        sa.Column("id", NAME, primary_key=True),
        sa.Column("checksum", sa.BigInteger()),
        sa.Column("round", NAME),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("added_at", sa.Double(), nullable=False),
        sa.Column("retraction", sa.Text()),
    )
