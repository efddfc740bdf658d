"""A span of slots says in which followed address's list it is yet to be read."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    # SQLite's table is made anew, and its key has no name to drop it by.
    with op.batch_alter_table("spans", naming_convention={"pk": "spans_pkey"}) as spans:
        spans.add_column(sa.Column("of_list", sa.Text(), nullable=False, server_default=""))
        spans.drop_constraint("spans_pkey", type_="primary")
        spans.create_primary_key("spans_pkey", ["first_slot", "last_slot", "of_list"])
