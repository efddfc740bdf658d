"""The service, and `verify`, on a casino that they know only by a description."""

import asyncio
from hashlib import sha256

import pytest

from fairwatch.sim import wire
from fairwatch.sim.chain import Archive
from tests.support.data import PROGRAM, outline
from tests.support.rounds import crash_point, digest, landed, new_chain, signature
from tests.support.service import eventually, fairwatch, watching

ROCKET = f"""
version = 1
name = "rocket"
program = "{PROGRAM}"

[moments.commit]
role = "commit"
event = "CrashRoundPrepared"
fields = ["_: u8", "id: u64", "hash: [u8; 32]"]
round = "id"

[moments.start]
role = "step"
many = false
event = "CrashGameStarted"
fields = ["_: u8", "id: u64"]
round = "id"

[moments.end]
role = "settle"
event = "CrashRoundFinalized"
fields = ["_: u8", "id: u64", "seed: [u8; 32]", "point: u64"]
round = "id"

[rules.seed]
check = "commitment_mismatch"
declared = "commit.hash"
equals = "sha256(end.seed)"

[rules.point]
check = "crash_point_mismatch"
declared = "end.point"
equals = "max(10000, 9850 * 2**32 // (2**32 - from_be(sha256(recorded_hash, end.seed)[:4])))"

[round]
hash_seen_in = "start.tx_slot"
"""


@pytest.fixture
def archive():
    return Archive(new_chain())


async def test_a_first_round_is_proved_wrong_by_later_ones_and_our_own_slot_hashes(
    node, archive, sqlite_url, tmp_path
):
    (description := tmp_path / "rocket.toml").write_text(ROCKET)
    chain, ends = archive.chain, []

    def play(number, short):
        seed = digest("seed", number)
        archive.add(landed(wire.CrashPrepared(number, sha256(seed).digest()), chain=chain))
        seen = chain.blocks[-1].bank_hash
        end = wire.CrashFinalized(number, seed, crash_point(seed, seen, 150) - short, seen)
        archive.add(played := landed(wire.CrashStarted(number, seen), end, chain=chain))
        ends.append(signature(played[-1]))

    settings = {"description": str(description), "idl": None, "from_slot": archive.slot}
    async with watching(node, db=sqlite_url, **settings) as service:
        await eventually(lambda: node.subscribers)
        play(1, short=1)
        assert outline(await service.audited(archive.slot)) == (
            {"rocket": {"unverifiable": 1}},
            [("rule_unconfirmed", "rocket", "1")],
        )
        play(2, short=0)
        play(3, short=0)
        assert outline(await service.audited(archive.slot)) == (
            {"rocket": {"verified": 2, "mismatch": 1}},
            # Whoever holds the seed chooses the start's slot, and so among slot hashes.
            [("crash_point_mismatch", "rocket", "1"), ("draw_predictable", "rocket", "")],
        )
        assert (await service.metrics())["fairwatch_rounds", "rocket", "mismatch"] == 1
    flags = "--description", description, "--rpc", node.url, "--rpc-rate", 500
    printed = await asyncio.to_thread(fairwatch, "verify", ends[0], *flags)
    assert "Verdict: mismatch" in printed.stdout
