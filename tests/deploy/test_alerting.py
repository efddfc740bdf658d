"""From the simulated chain, through the real Prometheus and Alertmanager, to a receiver."""

import asyncio

from fairwatch.sim import wire
from fairwatch.sim.archive import Archive
from fairwatch.sim.chain import FIRST_SLOT
from fairwatch.sim.node import Node
from tests.deploy.monitoring import alertmanager, prometheus, receiver
from tests.support.rounds import digest, fair_round, landed, mines_round, new_chain
from tests.support.service import eventually, fairwatch, watching


def games(name, count):
    return [fair_round(digest(name, number)) for number in range(count)]


def play(archive, rounds):
    starts, closes = zip(*rounds, strict=True)
    archive.add(landed(starts, closes, 2, chain=archive.chain))


def heard(received):
    return {
        (path, alert["labels"]["alertname"], alert["labels"].get("check"), alert["status"])
        for path, body in received
        for alert in body["alerts"]
    }


async def test_a_mismatch_and_a_void_spike_reach_their_receivers(tmp_path, sqlite_url):
    archive = Archive(new_chain(), slot_hashes=False)
    start, settle = mines_round()
    settle.payout -= 1
    play(archive, [*games("honest", 60), (start, settle)])
    async with (
        Node(archive) as node,
        watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service,
        receiver() as (url, received),
    ):
        # Prometheus starts only now, so it never sees the mismatch count rise.
        counted = ("fairwatch_open_findings", "payout_mismatch", "critical")
        await eventually(service.metrics, lambda samples: samples.get(counted) == 1)
        target = {service.url.removeprefix("http://"): "web"}
        with alertmanager(tmp_path, url) as router, prometheus(tmp_path, target, [router]):
            mismatch = {
                (path, "FairwatchMismatch", "payout_mismatch", "firing")
                for path in ("/on-call", "/auditors")
            }
            await eventually(lambda: heard(received), mismatch.issubset)
            assert heard(received) == mismatch
            annotations = received[0][1]["commonAnnotations"]
            assert annotations["description"] == "Rounds that failed payout_mismatch: 1."

            starts = (start for start, _settle in games("voided", 20))
            play(archive, [(s, wire.MinesCancelled(s.user, s.nonce, s.amount)) for s in starts])
            # Suspicion wakes nobody.
            spike = ("/auditors", "FairwatchVoidRate", "void_rate", "firing")
            await eventually(lambda: heard(received), lambda alerts: spike in alerts)
            assert heard(received) == {*mismatch, spike}

            words = "findings", "acknowledge", "--check", "payout_mismatch", "--reason", "Repaid"
            await asyncio.to_thread(fairwatch, *words, "--db", sqlite_url)
            ended = ("/on-call", "FairwatchMismatch", "payout_mismatch", "resolved")
            await eventually(lambda: heard(received), lambda alerts: ended in alerts)
            received.clear()
            start, settle = mines_round(nonce=1)
            settle.payout -= 1
            play(archive, [(start, settle)])
            await eventually(lambda: heard(received), mismatch.issubset)
