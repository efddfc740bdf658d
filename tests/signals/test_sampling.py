"""Measuring Mines starts against a node on loopback."""

import asyncio
import time
from contextlib import closing

import pytest

from fairwatch.chain.keys import to_base58
from fairwatch.rpc import connect
from fairwatch.rpc.transactions import SigningProbe
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import FIRST_SLOT, Archive
from fairwatch.sim.conduct import Conduct
from fairwatch.sim.node import Node, NodeError
from fairwatch.store.database import Database
from fairwatch.store.signals import start_sample
from tests.support.rounds import ALICE, mines_round, new_chain, round_id
from tests.support.service import eventually, watching

FAST = {"from_slot": FIRST_SLOT, "signals": {"sample_rate": 500}}
ACCOUNTS = [to_base58(ALICE)]


def play(archive, nonce, blocks_old=1, *, failures=0, durable=False, trailing=b""):
    """Return the age of the start's blockhash, in slots."""
    chain = archive.chain
    signed_at = chain.blocks[-blocks_old]
    start, settle = mines_round(nonce=nonce, slot_hash=chain.parent_hash)
    for _ in range(failures):
        chain.send(failed=True, accounts=ACCOUNTS)
    sent = chain.send(start, accounts=ACCOUNTS, blockhash=signed_at.blockhash)
    if durable:
        message = sent["transaction"]["message"]
        message["accountKeys"].append("11111111111111111111111111111111")
        # AdvanceNonceAccount, the System program's instruction 4.
        data = to_base58(b"\x04\0\0\0" + trailing)
        message["instructions"].insert(0, {"programIdIndex": 3, "accounts": [], "data": data})
    archive.add(chain.seal())
    chain.send(settle, accounts=ACCOUNTS)
    archive.add(chain.seal(3))
    return sent["slot"] - signed_at.slot


def aged_archive():
    archive = Archive(new_chain())
    archive.chain.seal(200)
    return archive


def counted(service, name, count):
    return eventually(service.metrics, lambda metrics: metrics[name, "mines"] >= count)


async def test_age_durable_nonces_and_failed_attempts_are_measured(database_url):
    archive = aged_archive()
    ages = [play(archive, nonce, old) for nonce, old in enumerate([1, 33, 2, 150, 31])]
    ages.append(play(archive, 5, failures=2))
    play(archive, 6, durable=True)
    async with Node(archive) as node, watching(node, db=database_url, **FAST) as service:
        metrics = await counted(service, "fairwatch_starts_sampled_total", 7)
    assert metrics["fairwatch_start_delay_slots_count", "mines"] == 6
    assert metrics["fairwatch_start_delay_slots_sum", "mines"] == sum(ages)
    assert metrics["fairwatch_start_durable_nonces_total", "mines"] == 1
    assert metrics["fairwatch_start_failed_attempts_total", "mines"] == 2
    assert metrics["fairwatch_signal_evidence_log10", "result_bias", "crash"] == 0
    assert metrics["fairwatch_return_to_player_ratio", "mines", "expected", "1h"] == pytest.approx(
        0.985
    )
    # Three mines and two safe tiles pay 1.2792.
    assert metrics["fairwatch_return_to_player_ratio", "mines", "actual", "1h"] == pytest.approx(
        1.2792
    )
    assert metrics["fairwatch_void_ratio_bound", "upper", "mines", "7d"] == pytest.approx(
        0.3543, abs=1e-4
    )
    with closing(Database(database_url)) as database, database.read() as session:
        rounds = [session.history.get("mines", round_id(ALICE, nonce)) for nonce in range(7)]
        samples = [start_sample(session, each.game, each.id) for each in rounds]
    assert [each.delay for each in samples] == [*ages, None]
    assert [each.failed_attempts for each in samples] == [0, 0, 0, 0, 0, 2, 0]


async def test_sampling_keeps_to_a_tenth_of_the_rate_and_holds_nothing_up(sqlite_url):
    archive = aged_archive()
    for nonce in range(8):
        play(archive, nonce, 150)
    began = time.monotonic()
    async with Node(archive) as node, watching(node, db=sqlite_url, rpc_rate=50, **FAST) as service:
        report = await service.audited(archive.slot)
        await eventually(lambda: node.requests["getBlock"] >= 5)
        assert node.requests["getBlock"] <= 1 + 5 * (time.monotonic() - began)
    assert report == {"rounds": {"mines": {"verified": 8}}, "findings": []}


async def test_a_node_without_blocks_leaves_starts_unsampled(sqlite_url):
    archive = aged_archive()
    for nonce in range(4):
        play(archive, nonce)
    refusals = []

    def refuse(method, _params, truth):
        if method == "getBlock":
            refusals.append(method)
            raise NodeError(-32601)
        return truth()

    async with Node(archive) as node:
        node.intercept = refuse
        async with watching(node, db=sqlite_url, **FAST) as service:
            await eventually(lambda: refusals)
            report = await service.audited(archive.slot)
            await service.ready()
            metrics = await service.metrics()
    assert report == {"rounds": {"mines": {"verified": 4}}, "findings": []}
    assert (len(refusals), metrics["fairwatch_starts_sampled_total", "mines"]) == (1, 0)


async def test_timed_mines_starts_are_caught_from_the_sample(sqlite_url):
    archive = Archive(new_chain())
    casino = SimulatedCasino(archive.chain, players=4)
    casino.conduct = Conduct(timed_mines=1, habits=True)
    async with Node(archive) as node, watching(node, db=sqlite_url, **FAST) as service:

        async def play_on():
            for _ in range(10):
                archive.add(casino.step())
            return {(each["check"], each["game"]) for each in await service.findings()}

        await eventually(play_on, lambda seen: ("start_timing", "mines") in seen)


@pytest.mark.parametrize("trailing", [b"", b"\0", b"any bytes"])
async def test_a_durable_nonce_is_recognised_whatever_follows_its_tag(trailing):
    archive = aged_archive()
    play(archive, 0, durable=True, trailing=trailing)
    start = next(iter(archive.by_signature.values()))
    async with Node(archive) as node, connect([node.url], 5000) as rpc:
        probe = SigningProbe(rpc, lambda: asyncio.sleep(0))
        assert (await probe.signing(start.signature, start.slot)).durable_nonce
