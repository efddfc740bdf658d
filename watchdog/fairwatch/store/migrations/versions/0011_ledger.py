"""The ledger: each transaction's entry, what rounds post to the bank, and the bank's books."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ROW_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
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
    )
    op.create_index("postings_by_slot", "postings", ["slot"])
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
