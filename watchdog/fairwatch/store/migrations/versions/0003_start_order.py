"""Signals weigh rounds in the order in which they began, and count what could not be audited."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "unaudited",
        sa.Column("slot", sa.BigInteger(), primary_key=True),
        sa.Column("signature", NAME, primary_key=True),
    )
    connection = op.get_bind()
    review = connection.scalar(sa.text("SELECT value FROM state WHERE name = 'review'"))
    # Rounds that had begun by this slot and not ended were still to be weighed.
    slot = json.loads(review or "{}").get("timeline_slot", 0)
    connection.execute(
        sa.text(
            "INSERT INTO late_rounds (id, game, queued_at) SELECT id, game, 0 FROM rounds "
            "WHERE slot <= :slot AND (end_slot IS NULL OR end_slot > :slot) ON CONFLICT DO NOTHING"
        ),
        {"slot": slot},
    )
