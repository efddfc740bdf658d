"""Find the finding that an alert should lead to."""

from sqlalchemy import Connection, func, select

from fairwatch.store.schema import findings


def newest_unacknowledged(connection: Connection, check: str) -> str | None:
    """Its id. As in the metrics, a critical finding counts once it has been read again."""
    query = select(findings.c.id).where(
        findings.c.check_name == check,
        findings.c.status == "open",
        findings.c.reread.is_distinct_from("pending"),
        # `Handling` leaves out its empty fields, and this one comes first.
        func.coalesce(findings.c.handling, "").not_like('{"acknowledged":%'),
    )
    newest: str | None = connection.scalar(query.order_by(findings.c.seq.desc()).limit(1))
    return newest
