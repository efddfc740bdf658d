"""Connect to PostgreSQL, directly or through a pooler such as PgBouncer.

In transaction mode, a pooler lends each transaction whichever server connection is free. So behind
one, nothing may outlive a transaction: no prepared statement, no setting and no lock.
"""

import re
from collections.abc import Mapping
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.pool import ConnectionPoolEntry

# Keep-alives turn a vanished server into an error, where a query would wait for hours.
_CLIENT_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "tcp_user_timeout": "60000",
    "application_name": "fairwatch",
}
# Otherwise a worker whose host vanished would keep its locks, and stop the rest, for hours.
_SERVER_DEFAULTS = {"idle_in_transaction_session_timeout": "2min"}
# In `options`, a setting is `-c name=value` or `--name=value`, and a backslash escapes a space.
_SETTING = re.compile(r"(?<!\S)(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)")
_APPLY = "SELECT set_config(name, value, %s) FROM unnest(%s::text[], %s::text[]) AS s(name, value)"


def postgresql_engine(url: URL, isolation: str, settings: Mapping[str, str]) -> Engine:
    url, asked = _without_settings(url)
    wanted = {**_SERVER_DEFAULTS, **asked, **settings}
    names, values = [*wanted], [*wanted.values()]
    engine = create_engine(
        url.set(query={**_CLIENT_DEFAULTS, **url.query}),
        paramstyle="format",
        isolation_level=isolation,
        pool_pre_ping=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect", insert=True)
    def configure_connection(connection: Any, entry: ConnectionPoolEntry) -> None:
        # A pooler greets us with a process id of its own making, to route cancellations by.
        (serving,) = connection.execute("SELECT pg_backend_pid()").fetchone()
        entry.info["pooled"] = serving != connection.info.backend_pid
        if entry.info["pooled"]:
            connection.prepare_threshold = None
        else:
            connection.execute(_APPLY, (False, names, values))
        connection.commit()

    @event.listens_for(engine, "begin")
    def configure_transaction(connection: Connection) -> None:
        if connection.info["pooled"]:
            connection.exec_driver_sql(_APPLY, (True, names, values))

    return engine


def _without_settings(url: URL) -> tuple[URL, dict[str, str]]:
    """PgBouncer refuses `options`, or is set to drop them, so we apply their settings ourselves.

    Anything else in them is for a proxy, such as the name of an endpoint, and is passed on.
    """
    options = " ".join(url.normalized_query.get("options", ()))
    settings = {
        name.replace("-", "_"): re.sub(r"\\(.)", r"\1", value)
        for name, value in _SETTING.findall(options)
    }
    url, rest = url.difference_update_query(["options"]), _SETTING.sub("", options).strip()
    return url.update_query_dict({"options": rest} if rest else {}), settings
