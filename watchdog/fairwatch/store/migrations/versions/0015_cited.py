"""The transactions behind the findings that sum up many."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "cited",
        sa.Column("check_name", NAME, primary_key=True),
        sa.Column("about", NAME, primary_key=True),
        sa.Column("slot", sa.BigInteger(), primary_key=True),
        sa.Column("signature", NAME, primary_key=True),
        sa.Column("round", NAME, primary_key=True),
        sqlite_with_rowid=False,
    )
