"""An upgrade from the first release, whose deployment `tests/data/released` holds.

Its verifier was stopped after some 120 transactions of the sample history, and its subscriber went
on to the end. The sample is its PostgreSQL database and every message in its three partitions.
"""

import gzip
import json
from contextlib import closing

import psycopg
import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import NewTopic

from fairwatch.store.database import Database
from fairwatch.store.sql import StoreError, StoreUnavailableError
from tests.support.data import DATA, EXPECTED, history, outline
from tests.support.service import watching

# How its verifier, subscriber, fetcher and monitor each record their progress.
RELEASED_WRITES = [
    "UPDATE offsets SET next_offset = next_offset",
    "UPDATE state SET value = value WHERE name = 'checkpoint'",
    "DELETE FROM pending WHERE slot = 0",
    "DELETE FROM inbox WHERE seq = 0",
]


def released(name):
    return gzip.decompress((DATA / "released" / name).read_bytes()).decode()


async def test_old_messages_are_audited_and_old_processes_can_write_no_more(topic, postgresql_url):
    messages = [*map(json.loads, released("kafka-messages.jsonl.gz").splitlines())]
    async with topic.admin() as admin:
        await admin.create_topics([NewTopic(topic.name, 3, 1)])
    async with AIOKafkaProducer(bootstrap_servers=topic.address) as producer:
        for each in messages:
            key = each["key"] and each["key"].encode()
            await producer.send(topic.name, each["value"].encode(), key, each["partition"])
    with psycopg.connect(postgresql_url, autocommit=True) as old_process:
        old_process.execute(released("kafka-database.sql.gz").replace("released-topic", topic.name))
        (stored,) = old_process.execute("SELECT sum(next_offset) FROM offsets").fetchone()
        assert 0 < stored < len(messages) - 50
        for statement in RELEASED_WRITES:
            old_process.execute(statement)
        # With no node, whatever the database lacks can come only from the topic.
        roles = ["verifier", "monitor", "web"]
        async with watching(db=postgresql_url, role=roles, **topic.settings()) as service:
            assert outline(await service.audited(history()[-1]["slot"])) == outline(EXPECTED)
        for statement in RELEASED_WRITES:
            with pytest.raises(psycopg.Error, match="A newer fairwatch has upgraded the database"):
                old_process.execute(statement)
    assert await topic.read_dead_letters() == []


def test_this_release_stops_in_its_turn_when_a_later_one_migrates(postgresql_url):
    with closing(Database(postgresql_url)) as database:
        database.migrate()
        with database.write() as session:
            session.connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        with (
            pytest.raises(
                StoreError, match=r"Replace this process with the newer release\.$"
            ) as end,
            database.write() as session,
        ):
            session.state.put("checkpoint", 1)
    assert not isinstance(end.value, StoreUnavailableError)
