"""The verifier role: store each batch from the bus, with its verdicts, in one transaction."""

from functools import partial

from prometheus_client import Counter

from fairwatch.audit.casino import Casino
from fairwatch.audit.engine.core import Engine
from fairwatch.pipeline.bus import Batch, Consumer
from fairwatch.pipeline.runtime import Runtime
from fairwatch.store.engine_storage import SqlStorage
from fairwatch.store.session import Session
from fairwatch.store.wallets import save_payees

STAGE = "verifier"


async def run_verifier(runtime: Runtime, consumer: Consumer) -> None:
    runtime.health.expect(STAGE)
    handled = Counter(
        "fairwatch_verifier_events",
        "Events that this process has verified, repeats included.",
        registry=runtime.registry,
    )

    async def handle(batch: Batch) -> None:
        if batch.events or batch.blind_spots or batch.watermarks or batch.offsets:
            await runtime.write(STAGE, partial(store_batch, casino=runtime.casino, batch=batch))
            handled.inc(len(batch.events))
            runtime.rounds_changed.ring()
        runtime.health.beat(STAGE)

    await consumer.consume(handle)


def store_batch(session: Session, casino: Casino, batch: Batch) -> None:
    engine = Engine(casino, SqlStorage(session))
    if batch.events:
        engine.add(batch.events)
        if casino.payments:
            save_payees(session.connection, casino.payments.payees(batch.events))
    engine.notice(batch.blind_spots)
    if batch.watermarks:
        session.coverage.advance(batch.watermarks, batch.partitions, batch.epoch)
    session.coverage.offsets.advance(batch.offsets)
