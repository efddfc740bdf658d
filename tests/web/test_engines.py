"""Where browsers differ: holding still, re-deriving and layout. Each test runs in every engine."""

from contextlib import closing
from dataclasses import replace

import pytest
import pytest_asyncio

from fairwatch.chain.keys import to_base58
from fairwatch.model.findings import Finding
from fairwatch.model.values import Identifier
from fairwatch.store.database import Database
from tests.described import programs
from tests.engine import test_gamba_calls
from tests.support import chromium
from tests.support.chromium import assert_fits
from tests.support.ore import ore_casino, ore_run
from tests.support.rounds import ALICE, BOB, landed, mines_round, new_chain, round_id
from tests.support.stored import store
from tests.web.sites import see_chain, website
from tests.web.test_judges_of_calls import gamba_history

expect = pytest.importorskip("playwright.async_api").expect
expect.set_options(timeout=30_000)
pytestmark = chromium.MARKS

PLAYER = to_base58(ALICE)
# What a phone's own bars leave of its screen.
FIRST_SCREEN = 660


@pytest.fixture(scope="module", params=chromium.ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def database_url(sqlite_url):
    return sqlite_url


@pytest_asyncio.fixture(loop_scope="module")
async def site(database, database_url):
    async with website(database_url, web={"refresh_seconds": 0.5}) as served:
        served.chain = new_chain()
        served.send = lambda *events: store(database, landed(*events, chain=served.chain))
        yield served


def report(database, **fields):
    finding = Finding(game="mines", **fields).saying(Identifier(PLAYER * 2))
    with database.write() as session:
        session.findings.report([finding])
    return finding


async def top_of(locator):
    return await locator.evaluate("each => each.getBoundingClientRect().top")


async def tap_the_corner(page, row):
    await row.evaluate("each => each.scrollIntoView({ block: 'center' })")
    box = await row.bounding_box()
    await page.mouse.click(box["x"] + box["width"] - 8, box["y"] + box["height"] - 8)


async def test_a_history_holds_still_under_news_and_after_back(page, site, database):
    site.send(*(event for nonce in range(30) for event in mines_round(nonce=nonce)))
    see_chain(database, site.chain.slot, seconds_ago=-3600)
    await page.goto(f"{site.url}/players/{PLAYER}")
    await page.get_by_label("Verdict", exact=False).first.select_option("void")
    row = page.locator("[data-list] [data-key]").nth(10)
    await row.evaluate("each => each.scrollIntoView({ block: 'center' })")
    still = pytest.approx(await top_of(row), abs=2)
    assert (
        await page.evaluate("getComputedStyle(document.documentElement).overflowAnchor") == "none"
    )

    report(database, check="loss_rate", player=PLAYER)
    await expect(page.locator("#findings .finding")).to_have_count(1)
    assert await top_of(row) == still
    await expect(page.locator("[name=verdict]")).to_have_value("void")
    see_chain(database, site.chain.slot, seconds_ago=60)
    await expect(page.locator(".stopped")).to_be_visible()
    assert await top_of(row) == still

    await tap_the_corner(page, row)
    await page.wait_for_url(f"**/rounds/mines/{round_id(ALICE, 19)}")
    report(database, check="void_rate", player=PLAYER)
    await page.go_back()
    await expect(page.locator("#findings .finding")).to_have_count(2)
    assert await top_of(row) == still


async def test_older_leads_to_rows_and_a_whole_row_is_a_link(page, site, database):
    site.send(*(event for nonce in range(30) for event in mines_round(nonce=nonce)))
    for number in range(26):
        report(database, check="program_upgraded", subject=str(number))
    for path, detail in [
        ("/rounds", "**/rounds/mines/*"),
        (f"/players/{PLAYER}", "**/rounds/mines/*"),
        ("/findings", "**/findings/*"),
    ]:
        await page.goto(site.url + path)
        await page.get_by_role("link", name="Older").click()
        await page.wait_for_url(lambda url: "before=" in url)
        row = page.locator("[data-list] [data-key]").first
        await expect(row).to_be_in_viewport(ratio=1)
        await tap_the_corner(page, row)
        await page.wait_for_url(detail)


async def test_a_result_lasts_no_longer_than_what_it_rests_on(page, site):
    start, settle = mines_round()
    site.send(start, settle)
    url = f"{site.url}/rounds/mines/{round_id(ALICE, 0)}"
    assert await chromium.rederive(page, url) == ("passed", [])
    site.send(settle)
    await expect(page.locator("h1")).to_have_text("Mismatch")
    await expect(page.locator("[data-result]")).to_have_count(0)
    await page.locator("#rederive button").click()
    await expect(page.locator("#rederive .failed [data-check]")).to_have_text(["Single close"])


async def test_a_script_that_did_not_load_is_tried_again(page, site):
    site.send(*mines_round())
    await page.goto(f"{site.url}/rounds/mines/{round_id(ALICE, 0)}")
    await page.route("**/games/**", lambda route: route.abort())
    await page.locator("#rederive button").click()
    await expect(page.locator("#rederive [role=status]")).to_contain_text("Could not load")
    await page.unroute("**/games/**")
    await page.locator("#rederive button").click()
    await expect(page.locator("[data-result=passed]")).to_be_visible()


async def test_verdict_and_board_come_first_and_long_words_wrap(page, site, database):
    start, settle = mines_round(BOB, bust=True)
    site.send(*mines_round(), start, replace(settle, mines_mask=1, is_win=True, payout=7))
    warning = report(database, check="loss_rate", player=PLAYER)
    report(database, check="payment_mismatch", round=round_id(BOB, 0))
    for user in (ALICE, BOB):
        await page.goto(f"{site.url}/rounds/mines/{round_id(user, 0)}?lang=es")
        board = await page.locator(".board").first.bounding_box()
        assert await top_of(page.locator("h1")) < board["y"] < FIRST_SCREEN - board["height"]
        await assert_fits(page)
    await page.goto(f"{site.url}/findings/{warning.id}")
    await assert_fits(page)
    await page.locator("footer").get_by_role("link", name="Runbook").click()
    label = page.locator("td code", has_text="watchdog").first
    assert await label.evaluate("each => each.getClientRects().length") == 1
    await assert_fits(page)


def described():
    ledger = programs.played(programs.spinx, 4, {2: "payout"})
    return ledger.casino, ledger.transactions


@pytest.mark.parametrize(
    "history",
    [
        pytest.param(lambda: (test_gamba_calls.CASINO, gamba_history()), id="gamba"),
        pytest.param(lambda: (ore_casino(), ore_run(6, 4, paid=-1)), id="ore"),
        described,
    ],
)
async def test_every_casinos_pages_fit_and_rederive(page, database_url, history, engine):
    casino, transactions = history()
    with closing(Database(database_url)) as database:
        database.migrate()
        finding, *_ = store(database, transactions, casino)["findings"]
    async with website(database_url, casino, web={"refresh_seconds": 3600}) as site:
        for verdict, conclusion in (("verified", "passed"), ("mismatch", "failed")):
            round_, *_ = (await site.json(f"/api/v1/rounds?verdict={verdict}"))["rounds"]
            url = f"{site.url}/rounds/{round_['game']}/{round_['round']}"
            assert (await chromium.rederive(page, url))[0] == conclusion
            await assert_fits(page)
        if engine == "chromium":  # The markup is the same, and axe is slow.
            await chromium.assert_usable(page)
        listed = f"/players/{round_['player']}" if round_["player"] else "/rounds"
        for path in ("/", listed, f"/findings/{finding['id']}"):
            assert (await page.goto(f"{site.url}{path}?lang=es")).ok
            await assert_fits(page)
            assert await page.evaluate(OVERFLOWING_PILLS) == []


OVERFLOWING_PILLS = """[...document.querySelectorAll("td > .pill")]
  .filter((each) => each.offsetWidth > each.parentNode.clientWidth).map((each) => each.innerText)"""
