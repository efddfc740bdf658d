"""A conclusion weighs verdicts by stake, and counts warnings that ended unacknowledged."""

import sqlalchemy as sa
from alembic import op

from fairwatch.store.round_days import filed_time
from fairwatch.store.rounds import unpack_round
from fairwatch.store.tallies import Tallies

revision = "0009"
down_revision = "0008"

ROWS_AT_ONCE = 2000


def upgrade() -> None:
    connection = op.get_bind()
    tallies = Tallies(connection)
    rounds = sa.text("SELECT summary FROM rounds").execution_options(yield_per=ROWS_AT_ONCE)
    for round_ in map(unpack_round, connection.scalars(rounds)):
        if round_.play and round_.play.stake and (verdict := round_.verdict) != "open":
            judged = "unverifiable" if round_.obscured and round_.sent_by_player else verdict
            amounts = (f"with_stake:{verdict}", 1), (f"stakes:{judged}", round_.play.stake)
            tallies.add(round_.game, filed_time(round_), amounts)
    # Inside a text, a quote is escaped, so these match only the keys.
    faded = sa.text(
        "SELECT game, check_name FROM findings WHERE status = 'resolved' AND severity = 'warning' "
        "AND coalesce(handling, '') NOT LIKE :acknowledged "
        "AND coalesce(handling, '') NOT LIKE :accepted"
    )
    keys = {"acknowledged": '%"acknowledged":{%', "accepted": '%"accepted":{%'}
    for game, check in connection.execute(faded, keys):
        tallies.add(game or "", None, [(f"faded:{check}", 1)])
    tallies.flush()
