"""The totals of returns count what moved, where they counted what was declared."""

import sqlalchemy as sa
from alembic import op
from msgspec.structs import replace

from fairwatch.engine.tallies import contribution
from fairwatch.store.round_days import filed_time
from fairwatch.store.rounds import unpack_round
from fairwatch.store.tallies import Tallies

revision = "0016"
down_revision = "0015"

ROWS_AT_ONCE = 2000


def upgrade() -> None:
    connection = op.get_bind()
    tallies = Tallies(connection)
    rounds = sa.text("SELECT summary FROM rounds").execution_options(yield_per=ROWS_AT_ONCE)
    for round_ in map(unpack_round, connection.scalars(rounds)):
        money = round_.money
        if money and (money.staked, money.paid) != (money.stake, money.payout):
            declared = replace(round_, money=replace(money, taken=None, received=None))
            for each, sign in ((declared, -1), (round_, 1)):
                amounts = (e for e in contribution(each) if not e[0].startswith("checked:"))
                tallies.add(round_.game, filed_time(round_), amounts, sign)
    tallies.flush()
