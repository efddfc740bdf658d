"""The example game in the running service: its pages, its browser rules and its evidence."""

import asyncio
import json

from fairwatch.sim.chain import Archive
from fairwatch.sim.node import Node
from tests.plugins.coinflip import CONFIG, flip
from tests.support import chromium
from tests.support.chromium import judge_every_round, rederive
from tests.support.rounds import ALICE, landed, new_chain, round_id
from tests.support.service import Process, fairwatch

pytestmark = chromium.MARKS


async def test_from_the_chain_to_the_browser_and_the_evidence(page, env, tmp_path):
    chain = new_chain()
    # Even nonces call tails, and odd ones heads.
    events = [
        *flip(0, wins=True),
        *flip(1, wins=True, short=1),
        *flip(2, wrong_face=True),
        *flip(3),
        flip(3)[1],
        flip(4)[1],
    ]
    transactions = landed(*events, chain=chain)
    # The rounds' slot hashes are made up, so the node must not offer the true ones.
    archive = Archive(chain, slot_hashes=False)
    archive.add(transactions)
    async with Node(archive) as node:
        flags = ("--config", CONFIG, "--rpc", node.url, "--db", f"sqlite:///{tmp_path}/audit.db")
        first_slot = ("--from-slot", transactions[0]["slot"])
        with Process(tmp_path / "log", *flags, *first_slot, env=env) as site:
            report = await site.audited(transactions[-1]["slot"])
            assert report["rounds"] == {
                "coinflip": {"verified": 1, "mismatch": 3, "unverifiable": 1}
            }
            assert (await site.metrics())["fairwatch_rounds", "coinflip", "mismatch"] == 3

            paths = [f"/rounds/coinflip/{round_id(ALICE, nonce)}" for nonce in range(2)]
            assert await rederive(page, site.url + paths[0]) == ("passed", [])
            assert await page.locator(".coin").inner_text() == "Tails"
            assert await rederive(page, site.url + paths[1]) == ("failed", ["Payout"])
            await page.goto(f"{site.url}{paths[1]}?lang=es")
            assert "Cara o cruz" in await page.title()
            coin = page.locator(".coin")
            assert await coin.inner_text() == "Cara"
            assert await coin.evaluate("each => getComputedStyle(each).borderRadius") == "50%"
            await page.goto(f"{site.url}/charts")
            assert await page.get_by_role("heading", name="Results against theory").count() == 1

            judged = await judge_every_round(page, site)
            assert [each.disagreements() for each in judged] == [[]] * 5
            conclusions = sorted(each.conclusion for each in judged)
            assert conclusions == ["failed", "failed", "failed", "not_run", "passed"]
            evidence = await site.json(f"/api/v1{paths[1]}/evidence")

    path = tmp_path / "evidence.json"
    path.write_text(json.dumps(evidence))
    verified = await asyncio.to_thread(fairwatch, "verify", path, "--json", env=env)
    (finding,) = json.loads(verified.stdout)["findings"]
    assert (verified.returncode, finding["expected"], finding["observed"]) == (
        1,
        "1960000",
        "1959999",
    )
    without = await asyncio.to_thread(fairwatch, "verify", path)
    assert (without.returncode, "install the game coinflip" in without.stderr) == (2, True)
