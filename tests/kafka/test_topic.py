"""What the service does with a topic that holds, or has lost, what it should not."""

import json
from collections import defaultdict
from contextlib import asynccontextmanager, closing

import psycopg
import pytest
from aiokafka.admin import NewPartitions

from fairwatch.errors import FairwatchError
from fairwatch.service.kafka.recovery import DeadLetter, report_dead_letters
from fairwatch.sim.chain import FIRST_SLOT
from fairwatch.store.database import Database
from tests.support.buses import verify_until_refused
from tests.support.data import EXPECTED, history, outline
from tests.support.databases import empty_schema
from tests.support.fleet import empty_node, readiness
from tests.support.running import address_of
from tests.support.service import eventually, free_port, watching

LAG = ("fairwatch_kafka_consumer_lag",)
BUT_VERIFIER = ["subscriber", "monitor", "web"]


@pytest.fixture
async def node():
    async with empty_node() as started:
        started.archive.add(history())
        yield started


@pytest.fixture
def service(node, topic, postgresql_url):
    def start(*nodes, **settings):
        defaults = {"db": postgresql_url, "from_slot": FIRST_SLOT, **topic.settings()}
        return watching(*(nodes or [node]), **defaults | settings)

    return start


@asynccontextmanager
async def published(service, **settings):
    """Everything is in the topic, and nothing is verified."""
    async with service(role=BUT_VERIFIER, **settings) as front:
        await eventually(
            front.coverage,
            lambda at: (
                at["chain_slot"] and not at["unlisted_ranges"] + at["unfetched_transactions"]
            ),
        )
        yield front


async def finishes(running, node):
    assert outline(await running.audited(node.archive.slot)) == outline(EXPECTED)


async def test_published_is_not_audited_and_a_lone_verifier_needs_no_node(
    service, node, topic, postgresql_url
):
    async with published(service) as front:
        assert (await front.coverage())["audited_slot"] < history()[0]["slot"]
        assert LAG not in await front.metrics()
        async with watching(db=postgresql_url, role=["verifier"], **topic.settings()):
            await finishes(front, node)
    partitions = defaultdict(set)
    for record in await topic.read():
        if decoded := json.loads(record.value).get("decoded"):
            assert record.key.decode() in (decoded["round"].partition(":")[0], "crash")
            partitions[record.key].add(record.partition)
    assert len(partitions) > 2 and all(len(each) == 1 for each in partitions.values())


async def test_no_offset_is_committed_while_the_database_is_stuck(
    service, node, topic, postgresql_url
):
    async with published(service) as front:
        with psycopg.connect(postgresql_url) as holder:
            holder.execute("LOCK TABLE offsets IN EXCLUSIVE MODE")
            async with service(role=["verifier"]) as verifier:
                await eventually(verifier.metrics, lambda each: each.get(LAG, 0) >= 190)
                assert not any((await topic.committed()).values())
                holder.rollback()
                await finishes(front, node)
                await eventually(verifier.metrics, lambda each: each[LAG] == 0)
                await eventually(topic.committed, lambda each: sum(each.values()) >= 190)


async def test_nothing_is_given_up_while_the_broker_is_away(service, node):
    async with service(kafka=[f"127.0.0.1:{free_port()}"]) as running:
        await eventually(
            lambda: readiness(running),
            lambda text: "subscriber broker" in text and "verifier broker" in text,
        )
        assert await running.status("/healthz") == 200
        assert await running.status("/readyz") == 503
    async with service() as running:
        await finishes(running, node)


async def test_a_new_database_is_not_misled_by_the_old_group_or_the_old_marks(service, node):
    async with service() as running:
        await finishes(running, node)
    with empty_schema(address_of("postgresql", "FAIRWATCH_TEST_POSTGRES")) as new:
        async with service(db=new, role=["verifier", "monitor", "web"]) as running:
            await eventually(running.report, lambda each: each["rounds"] == EXPECTED["rounds"])
        with closing(Database(new)) as database, database.read() as session:
            assert session.coverage.verified_slot() == 0


@pytest.mark.parametrize("loss", ["expired", "deleted", "given up"])
async def test_what_is_lost_unverified_is_fetched_again(service, node, topic, loss):
    async with published(service):
        pass
    if loss == "expired":
        await topic.expire()
    if loss == "deleted":
        await topic.delete()
    async with service(**({"kafka": []} if loss == "given up" else {})) as running:
        await finishes(running, node)


async def test_an_unreadable_message_is_set_aside_once_and_shown_as_a_gap(service, node, topic):
    async with published(service):
        await topic.write(b"<b>no message</b>", b'{"version": 2}', partition=1)
    for counted in (2, 0):
        async with service() as running:
            await running.audited(node.archive.slot)
            ends = await topic.ends()
            await eventually(
                topic.committed, lambda at, ends=ends: all(at[n] >= ends[n] for n in at)
            )
            report, metrics = await running.report(), await running.metrics()
            assert (await running.coverage())["gaps"] == 2
        assert metrics["fairwatch_kafka_dead_letters_total",] == counted
        assert report["rounds"] == EXPECTED["rounds"]
        assert "<b>" not in json.dumps(report) and "needs a later fairwatch" in json.dumps(report)
        await topic.commit(dict.fromkeys(ends, 0))
    first, second = await topic.read_dead_letters()
    assert (first.value, second.value) == (b"<b>no message</b>", b'{"version": 2}')
    assert dict(first.headers)["fairwatch.partition"] == b"1"


async def test_another_program_or_cluster_in_the_topic_accuses_nobody(service, node, topic):
    async with published(service):
        event = next(json.loads(each.value) for each in await topic.read() if each.key)
    undecodable = event | {"signature": "2" * 88, "payload": "AAAA"}
    others = [undecodable | {"program": "1" * 32}, undecodable | {"cluster": "1" * 32}]
    await topic.write(*(json.dumps(each).encode() for each in others))
    async with service() as running:
        foreign = ("fairwatch_kafka_foreign_messages_total",)
        await eventually(running.metrics, lambda each: each.get(foreign) == 2)
        await finishes(running, node)


async def test_partitions_can_be_added(service, topic):
    transactions = history()
    async with empty_node() as node:
        node.archive.add(transactions[:100])
        async with service(node) as running:
            await running.audited(node.archive.slot)
        async with topic.admin() as admin:
            await admin.create_partitions({topic.name: NewPartitions(7)})
        node.archive.add(transactions[100:])
        async with service(node) as running:
            await finishes(running, node)
            assigned = ("fairwatch_kafka_assigned_partitions",)
            await eventually(running.metrics, lambda each: each[assigned] == 7)


async def test_two_of_every_role_give_the_totals_of_one(service, node):
    async with service() as one, service() as other:
        await finishes(one, node)
        await finishes(other, node)
        for running in (one, other):
            assert (await running.metrics())["fairwatch_rounds", "mines", "verified"] == 66


async def test_a_topic_that_cannot_be_created_is_explained(topic, postgresql_url):
    with pytest.raises(FairwatchError, match=f"3 replica.*--create --topic {topic.name}"):
        await verify_until_refused(postgresql_url, **topic.settings(replication_factor=3))


async def test_a_topic_that_is_deleted_in_use_comes_back_and_loses_nothing(service, topic):
    transactions = history()
    async with empty_node() as node, service(node) as running:
        node.archive.add(transactions[:100])
        await running.audited(node.archive.slot)
        await topic.delete()
        node.archive.add(transactions[100:])
        await finishes(running, node)


async def test_a_replay_withdraws_the_gap_of_a_message_that_can_now_be_read(
    service, node, topic, postgresql_url
):
    async with service() as running:
        await finishes(running, node)
    with closing(Database(postgresql_url)) as database, database.write() as session:
        letters = [DeadLetter(topic.name, 0, offset, "it is too new") for offset in (0, 10**6)]
        report_dead_letters(session, letters)
    await topic.commit(dict.fromkeys(topic.places, 0))
    async with service() as running:
        await eventually(running.coverage, lambda each: each["gaps"] == 1)
