"""From the simulated chain, through the real Prometheus and Alertmanager, to a receiver."""

import asyncio
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Gauge, start_http_server

from fairwatch.sim import wire
from fairwatch.sim.archive import Archive
from fairwatch.sim.chain import FIRST_SLOT
from fairwatch.sim.node import Node
from tests.deploy.monitoring import alertmanager, prometheus, receiver
from tests.support.rounds import digest, fair_round, landed, mines_round, new_chain
from tests.support.service import eventually, fairwatch, free_port, watching


def games(name, count):
    return [fair_round(digest(name, number)) for number in range(count)]


def play(archive, rounds):
    starts, closes = zip(*rounds, strict=True)
    archive.add(landed(starts, closes, 2, chain=archive.chain))


def heard(received, casino="crooked"):
    return {
        (path, alert["labels"]["alertname"], alert["labels"].get("check"), alert["status"])
        for path, body in received
        for alert in body["alerts"]
        if alert["labels"]["casino"] == casino
    }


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
            prometheus(tmp_path, targets | {idle: ("idle", "web")}, [router]),
        ):
            mismatch = {
                (path, "FairwatchMismatch", "payout_mismatch", "firing")
                for path in ("/on-call", "/auditors")
            }
            await eventually(lambda: heard(received), mismatch.issubset)
            assert heard(received) == mismatch
            bodies = (body for _path, body in received)
            proof = next(each for each in bodies if each["groupLabels"]["casino"] == "crooked")
            annotations = proof["commonAnnotations"]
            [finding] = await service.findings()
            assert annotations["finding_url"] == f"https://crooked.example/findings/{finding['id']}"
            assert await service.status(f"/findings/{finding['id']}") == 200
            assert annotations["description"] == "Rounds that failed payout_mismatch: 1."

            starts = (start for start, _settle in games("voided", 20))
            play(archive, [(s, wire.MinesCancelled(s.user, s.nonce, s.amount)) for s in starts])
            # Suspicion wakes nobody.
            spike = ("/auditors", "FairwatchVoidRate", "void_rate", "firing")
            await eventually(lambda: heard(received), lambda alerts: spike in alerts)
            assert heard(received) == {*mismatch, spike}

            # One casino's absence mutes its own missing roles, and not another's.
            missing = {("/on-call", "FairwatchRoleMissing", None, "firing")}
            await eventually(lambda: heard(received, "idle"), missing.__eq__)
            assert heard(received, "gone") == {("/on-call", "FairwatchAbsent", None, "firing")}
            assert heard(received, "healthy") == set()

            words = "findings", "acknowledge", "--check", "payout_mismatch", "--reason", "Repaid"
            await asyncio.to_thread(fairwatch, *words, "--db", sqlite_url)
            ended = ("/on-call", "FairwatchMismatch", "payout_mismatch", "resolved")
            await eventually(lambda: heard(received), lambda alerts: ended in alerts)
            received.clear()
            start, settle = mines_round(nonce=1)
            settle.payout -= 1
            play(archive, [(start, settle)])
            await eventually(lambda: heard(received), mismatch.issubset)
