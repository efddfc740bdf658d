"""From the simulated chain, through the real Prometheus and Alertmanager, to a receiver."""

import asyncio
import re
from contextlib import contextmanager
from functools import partial

from prometheus_client import CollectorRegistry, Gauge, start_http_server

from fairwatch.sim import wire
from fairwatch.sim.chain import FIRST_SLOT, Archive
from fairwatch.sim.node import Node
from tests.deploy.monitoring import alertmanager, dashboard_queries, prometheus, receiver
from tests.support.rounds import digest, fair_round, landed, mines_round, new_chain
from tests.support.service import Client, eventually, fairwatch, free_port, watching


def games(name, count):
    return [fair_round(digest(name, number)) for number in range(count)]


def play(archive, rounds):
    starts, closes = zip(*rounds, strict=True)
    archive.add(landed(starts, closes, 2, chain=archive.chain))


def heard(received):
    """Of findings alone: on a busy machine, a scrape that times out is trouble of our own."""
    return {
        (path, labels["casino"], labels["alertname"], labels["check"], alert["status"])
        for path, body in received
        for alert in body["alerts"]
        if "check" in (labels := alert["labels"])
    }


async def unmuted(router):
    """What Alertmanager would send now: the annotations, by casino and alert."""
    alerts = await Client(f"http://{router}").json("/api/v2/alerts?inhibited=false")
    return {
        (each["labels"].get("casino"), each["labels"]["alertname"]): each["annotations"]
        for each in alerts
    }


async def proofs_in_grafana(server, casino):
    queries = dashboard_queries(casino)
    [query] = (each for each in queries if re.search('open_findings.*"critical"', each))
    return [each["value"][1] for each in await server.query(query)]


@contextmanager
def web_role_alone():
    """The metrics of a casino whose other roles are scaled to zero."""
    registry = CollectorRegistry()
    Gauge("fairwatch_store_up", "", registry=registry).set(1)
    server, _thread = start_http_server(0, "127.0.0.1", registry)
    with server:
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


async def test_a_mismatch_and_a_void_spike_reach_their_receivers_beside_other_casinos(
    tmp_path, sqlite_url
):
    archive = Archive(new_chain(), slot_hashes=False)
    start, settle = mines_round()
    settle.payout -= 1
    play(archive, [*games("honest", 60), (start, settle)])
    async with (
        Node(archive) as node,
        watching(
            node, db=sqlite_url, from_slot=FIRST_SLOT, public_url="https://crooked.example"
        ) as service,
        Node(Archive(new_chain(), slot_hashes=False)) as quiet,
        watching(quiet, db=f"sqlite:///{tmp_path}/healthy.db") as healthy,
        receiver() as (url, received),
    ):
        # Prometheus starts only now, so it never sees the mismatch count rise.
        counted = ("fairwatch_open_findings", "payout_mismatch", "critical")
        await eventually(service.metrics, lambda samples: samples.get(counted) == 1)
        targets = {
            service.url.removeprefix("http://"): ("crooked", "web"),
            healthy.url.removeprefix("http://"): ("healthy", "web"),
            f"127.0.0.1:{free_port()}": ("gone", "web"),
        }
        with (
            web_role_alone() as idle,
            alertmanager(tmp_path, url) as router,
            prometheus(tmp_path, targets | {idle: ("idle", "web")}, [router]) as server,
        ):
            mismatch = {
                (path, "crooked", "FairwatchMismatch", "payout_mismatch", "firing")
                for path in ("/on-call", "/auditors")
            }
            await eventually(lambda: heard(received), mismatch.issubset)
            assert heard(received) == mismatch
            [finding] = await service.findings()
            assert await service.status(f"/findings/{finding['id']}") == 200
            proof = {
                "summary": "A round does not match its re-derivation.",
                "description": "Rounds that failed payout_mismatch: 1.",
                "finding_url": f"https://crooked.example/findings/{finding['id']}",
                "runbook_url": "http://127.0.0.1:8780/runbook#fairwatchmismatch",
            }
            await eventually(partial(unmuted, router), lambda alerts: proof in alerts.values())
            await eventually(partial(proofs_in_grafana, server, "crooked"), ["1"].__eq__)
            await eventually(partial(proofs_in_grafana, server, "healthy"), ["0"].__eq__)

            starts = (start for start, _settle in games("voided", 20))
            play(archive, [(s, wire.MinesCancelled(s.user, s.nonce, s.amount)) for s in starts])
            # Suspicion wakes nobody.
            spike = ("/auditors", "crooked", "FairwatchVoidRate", "void_rate", "firing")
            await eventually(lambda: heard(received), lambda alerts: spike in alerts)
            assert heard(received) == {*mismatch, spike}

            # One casino's absence mutes its own missing roles, and not another's.
            expected = {
                ("crooked", "FairwatchMismatch"),
                ("crooked", "FairwatchVoidRate"),
                ("idle", "FairwatchRoleMissing"),
                ("gone", "FairwatchAbsent"),
            }
            await eventually(partial(unmuted, router), lambda alerts: alerts.keys() == expected)

            words = "findings", "acknowledge", "--check", "payout_mismatch", "--reason", "Repaid"
            await asyncio.to_thread(fairwatch, *words, "--db", sqlite_url)
            ended = ("/on-call", "crooked", "FairwatchMismatch", "payout_mismatch", "resolved")
            await eventually(lambda: heard(received), lambda alerts: ended in alerts)
            received.clear()
            start, settle = mines_round(nonce=1)
            settle.payout -= 1
            play(archive, [(start, settle)])
            await eventually(lambda: heard(received), mismatch.issubset)
