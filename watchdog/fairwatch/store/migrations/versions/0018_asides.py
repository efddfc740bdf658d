"""Inputs that name an account and no round, and the rounds that ask for them."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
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
