"""Which wallet was paid for which user account, where the one cannot be derived from the other."""

from collections.abc import Iterable

from sqlalchemy import ClauseElement, Connection, Dialect, select

from fairwatch.store.schema import wallets
from fairwatch.store.sql import execute_many, insert

_MOST_ACCOUNTS = 25


def save_payees(connection: Connection, payees: Iterable[tuple[str, str]]) -> None:
    """Take each wallet with its user account."""
    execute_many(connection, _insert_new, sorted({*payees}))


def paid_for(connection: Connection, wallet: str) -> list[str]:
    query = select(wallets.c.player).where(wallets.c.wallet == wallet)
    return [*connection.scalars(query.order_by(wallets.c.player).limit(_MOST_ACCOUNTS))]


def _insert_new(dialect: Dialect) -> ClauseElement:
    return insert(dialect, wallets).on_conflict_do_nothing()
