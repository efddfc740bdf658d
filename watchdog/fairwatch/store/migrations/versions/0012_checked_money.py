"""Totals of the money that was checked against balances, and the bank's movements by token."""

import sqlalchemy as sa
from alembic import op

from fairwatch.engine.tallies import checked_money
from fairwatch.store.round_days import filed_time
from fairwatch.store.rounds import unpack_round
from fairwatch.store.tallies import Tallies

revision = "0012"
down_revision = "0011"

ROWS_AT_ONCE = 2000


def upgrade() -> None:
    op.create_index("flows_by_token", "flows", ["token", "kind", "slot"])
    connection = op.get_bind()
    tallies = Tallies(connection)
    rounds = sa.text("SELECT summary FROM rounds").execution_options(yield_per=ROWS_AT_ONCE)
    for round_ in map(unpack_round, connection.scalars(rounds)):
        tallies.add(round_.game, filed_time(round_), checked_money(round_))
    tallies.flush()
