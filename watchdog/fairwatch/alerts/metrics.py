"""Delivery, as Prometheus sees it. Every series exists from start-up."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from fairwatch.alerts.sending import Attempt, AttemptResult
from fairwatch.store.alerts import AlertQueue, Destinations
from fairwatch.store.database import Database, Session
from fairwatch.store.sql import StoreError


class Attempts:
    def __init__(self, registry: CollectorRegistry, names: Sequence[str]) -> None:
        self._alerts = Counter(
            "fairwatch_alerts_attempts",
            "Attempts to deliver a message.",
            ["destination", "outcome"],
            registry=registry,
        )
        self._heartbeats = Counter(
            "fairwatch_heartbeats", "Calls of the heartbeat URL.", ["outcome"], registry=registry
        )
        self._set_aside = Counter(
            "fairwatch_alerts_set_aside",
            "Messages that the destination refused even when shortened.",
            ["destination"],
            registry=registry,
        )
        for name in names:
            self._set_aside.labels(name)
        for outcome in get_args(AttemptResult):
            self._heartbeats.labels(outcome)
            for name in names:
                self._alerts.labels(name, outcome)

    def count(self, name: str, outcome: Attempt) -> None:
        self._alerts.labels(name, outcome.name).inc()

    def count_set_aside(self, name: str) -> None:
        self._set_aside.labels(name).inc()

    def count_heartbeat(self, outcome: Attempt) -> None:
        self._heartbeats.labels(outcome.name).inc()


class Undelivered(Collector):
    """Findings that only wait for their summary are not late, and do not count."""

    def __init__(self, database: Database, names: Sequence[str]) -> None:
        self._database = database
        self._last = dict.fromkeys(names, (0, 0.0))

    def collect(self) -> Iterator[Metric]:
        # While the database is away, the last figures are the best that there are.
        if self._last:
            with suppress(StoreError), self._database.read() as session:
                self._last = {name: _undelivered(session, name) for name in self._last}
        count = GaugeMetricFamily(
            "fairwatch_alerts_undelivered",
            "Findings in or behind a message that the destination has not accepted.",
            labels=["destination"],
        )
        oldest = GaugeMetricFamily(
            "fairwatch_alerts_oldest_undelivered_timestamp_seconds",
            "When that message was first tried; 0 if there is none.",
            labels=["destination"],
        )
        for name, (findings, since) in self._last.items():
            count.add_metric([name], findings)
            oldest.add_metric([name], since)
        yield from (count, oldest)


def _undelivered(session: Session, name: str) -> tuple[int, float]:
    delivery = Destinations(session.connection).delivery(name)
    if delivery is None:
        return 0, 0
    behind = sum(entry.count for entry in AlertQueue(session.connection, name).waiting())
    return delivery.size + behind, delivery.created_at
