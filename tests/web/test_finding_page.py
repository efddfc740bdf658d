"""A finding's page: its own evidence, its history, and the rounds behind it."""

import re
import time
from contextlib import closing
from math import log10

import pytest
import pytest_asyncio

from fairwatch.chain.keys import to_base58
from fairwatch.model.findings import Finding
from fairwatch.signals.episodes import Scope
from fairwatch.signals.scoring import TrailPoint
from fairwatch.sim import wire
from fairwatch.store.database import Database
from fairwatch.store.finding_history import Entry
from fairwatch.store.signals import save_trails, trail_of
from tests.support.rounds import ALICE, BOB, digest, fair_round, landed, mines_round, round_id
from tests.support.stored import store
from tests.web.sites import website

in_module_loop = pytest.mark.asyncio(loop_scope="module")

VICTIM, REUSER = b"V" * 32, b"R" * 32
TIER = "from 10,000,000 to under 100,000,000"


def history():
    """Alice's odd games are voided, the victim hits a mine at once, and one seed is used twice."""
    for nonce in range(80):
        start, settle = fair_round(ALICE, nonce)
        yield from (start, wire.MinesCancelled(ALICE, nonce, start.amount) if nonce % 2 else settle)
        yield from mines_round(VICTIM, nonce, mines=3, picks=0, bust=True)
        stake = 10**7 if nonce % 8 == 0 else 10**6
        yield from zip(*(fair_round(digest(n), nonce, stake=stake) for n in range(8)), strict=True)
    yield from mines_round(BOB, seed=b"s" * 32)
    yield from mines_round(REUSER, seed=b"s" * 32)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('finding')}/fairwatch.db"
    with closing(Database(url)) as database:
        database.migrate()
        store(database, landed(*history()), up_to=2**30)
        async with website(url) as served:
            served.database = database
            yield served


async def the_finding(site, query):
    (finding,) = (await site.json(f"/api/v1/findings?{query}"))["findings"]
    return finding, await (await site.request(finding["url"])).text()


async def behind(site, finding_id):
    rounds, cursor = [], ""
    while cursor is not None:
        page = await site.json(f"/api/v1/findings/{finding_id}/rounds?limit=30&cursor={cursor}")
        rounds, cursor = rounds + page["rounds"], page["next"]
    return rounds


@in_module_loop
async def test_a_void_rate_warning_leads_to_the_voided_rounds(site):
    finding, page = await the_finding(site, f"check=void_rate&player={to_base58(ALICE)}")
    voided = [round_id(ALICE, nonce) for nonce in range(79, 0, -2)]
    assert [each["round"] for each in await behind(site, finding["id"])] == voided
    assert re.findall(r'data-key="mines/([^"]+)"', page) == voided[:25]
    for path in ("/findings", "/feed.atom", f"/players/{to_base58(ALICE)}"):
        assert f'/findings/{finding["id"]}"' in await (await site.request(path)).text()


@in_module_loop
async def test_a_players_warning_draws_that_players_own_evidence(site):
    finding, page = await the_finding(site, f"check=loss_rate&player={to_base58(VICTIM)}")
    assert "from this player’s rounds alone" in page and "/charts#" not in page
    drawn = [float(each) for each in re.findall(r"<td>([0-9.]+)</td></tr>", page)]
    # The boldest bet is that half of the safe picks are called mines: 0.56 a pick, against 0.12.
    assert len(drawn) == 9 and drawn[0] == 0
    assert drawn[-1] - drawn[-2] == pytest.approx(10 * log10(0.56 / 0.12), abs=0.4)
    assert {each["player"] for each in await behind(site, finding["id"])} == {to_base58(VICTIM)}


@in_module_loop
async def test_a_tiers_warning_rests_on_the_rounds_at_those_stakes(site):
    tier = Finding(check="return_shortfall", game="mines", stakes=TIER, slot=0, until_slot=2**40)
    with site.database.write() as session:
        session.findings.report([tier])
    assert [each["play"]["stake"] for each in await behind(site, tier.id)] == [str(10**7)] * 80
    assert "We kept no record" in await (await site.request(f"/findings/{tier.id}")).text()


@in_module_loop
async def test_a_finding_shows_both_rounds_its_notes_and_its_withdrawal(site):
    finding, _ = await the_finding(site, "check=seed_reuse")
    with site.database.write() as session:
        for number in range(12):
            session.findings.remark(
                [finding["id"]], Entry("noted", time.time(), "ana", f"<{number}>")
            )
        session.findings.withdraw([finding["id"]])
    page = await (await site.request(f"{finding['url']}?lang=es")).text()
    assert re.findall(r'data-key="mines/([^"]+)"', page) == [round_id(e, 0) for e in (REUSER, BOB)]
    assert re.findall("&lt;([0-9]+)&gt;", page) == [*map(str, range(12))]
    assert 'class="headline ended"' in page and "Retirado" in page
    for unknown in ("0" * 24, "%00"):
        assert await site.status(f"/findings/{unknown}") == 404


def test_a_long_trail_is_sampled_and_keeps_its_ends_and_its_peak(database):
    points = [TrailPoint(slot, slot, None, 500 - abs(slot - 403), 6) for slot in range(1000)]
    with database.write() as session:
        save_trails(session.connection, ((Scope("mines", "loss_rate", "a"), e) for e in points))
        about = {"check": "loss_rate", "game": "mines", "slot": 100, "until_slot": 403}
        own = trail_of(session.connection, Finding(**about, player="a"))
        assert trail_of(session.connection, Finding(**about)) == []
    assert len(own) <= 31 and own == sorted(own)
    assert {points[100], points[403], points[999]} <= {*own} <= {*points[100:]}
