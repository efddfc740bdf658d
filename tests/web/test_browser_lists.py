"""Finding things in a real Chromium: on a phone, by keyboard, and in both languages."""

import csv
from contextlib import closing
from itertools import count

import pytest
import pytest_asyncio

from fairwatch.chain.keys import to_base58
from fairwatch.model.findings import Finding
from fairwatch.sim import wire
from fairwatch.store.database import Database
from tests.support import chromium
from tests.support.rounds import (
    ALICE,
    crash_round,
    digest,
    landed,
    mines_round,
    new_chain,
    signature,
)
from tests.support.stored import store
from tests.web.sites import website

expect = pytest.importorskip("playwright.async_api").expect
expect.set_options(timeout=30_000)
pytestmark = chromium.MARKS

ROWS = """() => [...document.querySelectorAll("[data-list] [data-key]")].map((row) =>
  [row.dataset.key, Math.round(row.getBoundingClientRect().top + scrollY)])"""


class Casino:
    """Its play goes straight into the site's store."""

    def __init__(self, database, url):
        self.database, self.url = database, url
        self.chain, self._numbers = new_chain(), count(1)

    def send(self, *events):
        store(self.database, landed(*events, chain=self.chain))

    def play_crash(self, rounds):
        self.send(*(e for _ in range(rounds) for e in crash_round(next(self._numbers))))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def casino(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('lists')}/fairwatch.db"
    with closing(Database(url)) as database:
        async with website(url, web={"refresh_seconds": 0.5}) as site:
            casino = Casino(database, site.url)
            starts = [mines_round(ALICE, nonce)[0] for nonce in range(40)]
            casino.send(*((e, wire.MinesCancelled(ALICE, e.nonce, e.amount)) for e in starts))
            casino.play_crash(30)
            yield casino


async def test_rows_hold_still_and_new_ones_are_announced(page, casino):
    start, settle = mines_round(digest("latecomer"))
    casino.send(start)
    await page.goto(f"{casino.url}/rounds")
    shown, news = await page.evaluate(ROWS), page.locator(".news button")
    casino.play_crash(1)
    await expect(news).to_have_text("Show 1 new round")
    await expect(page.locator(".news [role=status]")).to_contain_text("has news")
    casino.play_crash(25)
    await expect(news).to_have_text("Show 25 or more new rounds")
    # It has left the first page by now, and its verdict is still kept true.
    casino.send(settle)
    await expect(page.locator("[data-key] .pill").first).to_have_text("Verified")
    assert await page.evaluate(ROWS) == shown

    await news.focus()
    await page.keyboard.press("Enter")
    await expect(news).to_be_hidden()
    assert await page.locator(":focus").inner_text() == "#56"
    assert {key for key, _ in await page.evaluate(ROWS)}.isdisjoint(dict(shown))


async def test_back_brings_the_same_rows_and_the_pause(page, casino):
    await page.goto(f"{casino.url}/rounds?lang=es")
    casino.play_crash(2)
    await page.get_by_role("button", name="Ver 2 rondas nuevas").click()
    await page.locator("#pause").click()
    await expect(page.locator("html")).to_have_attribute("data-live", "paused")
    shown = [key for key, _ in await page.evaluate(ROWS)]
    await page.locator("[data-key] a").nth(20).click()
    await page.wait_for_url(f"**/rounds/{shown[20]}?lang=es")
    casino.play_crash(3)
    await page.go_back()
    await expect(page.locator("#pause")).to_have_attribute("aria-pressed", "true")
    await page.locator("#pause").click()
    await expect(page.locator(".news button")).to_have_text("Ver 3 rondas nuevas")
    assert [key for key, _ in await page.evaluate(ROWS)] == shown
    await page.reload()
    assert (await page.evaluate(ROWS))[3][0] == shown[0]


async def test_a_withdrawn_finding_stays_in_place_and_loses_its_colour(page, casino):
    finding = Finding(check="program_upgraded", subject="taken back")
    with casino.database.write() as session:
        session.findings.report([finding])
    await page.goto(casino.url)
    await expect(page.locator(f"[data-key='{finding.id}']")).to_be_visible()
    with casino.database.write() as session:
        session.findings.withdraw([finding.id])
    await expect(page.locator(f".gone[data-key='{finding.id}']")).to_be_visible()
    await page.get_by_role("button", name="The list has changed").click()
    await expect(page.locator(f"[data-key='{finding.id}']")).to_have_count(0)


async def test_filters_work_by_keyboard_and_stay_in_step_with_the_list(page, casino):
    await page.goto(f"{casino.url}/rounds?game=crash")
    game, verdict = page.get_by_label("Game"), page.get_by_label("Verdict")
    await game.focus()
    for key in ("M", "Tab", "V", "o"):
        await page.keyboard.press(key)
    await page.get_by_label("Player or wallet").fill(to_base58(ALICE))
    await page.keyboard.press("Enter")
    await expect(page.locator("#total")).to_have_text("40 rounds")
    async with page.expect_download() as download:
        await page.get_by_role("link", name="CSV").click()
    rows = csv.DictReader((await (await download.value).path()).read_text().splitlines())
    assert [each["verdict"] for each in rows] == ["void"] * 40
    await page.go_back()
    await expect(page.locator("[data-key]").first).to_contain_text("Crash")
    fields = game, verdict, page.get_by_label("Player or wallet")
    assert [await each.input_value() for each in fields] == ["crash", "", ""]


async def test_a_waiting_search_becomes_a_round_that_can_be_rederived(page, casino):
    transactions = landed(*mines_round(digest("waiting")), chain=casino.chain)
    await page.goto(f"{casino.url}/search")
    await page.locator("#q").fill(f"“solscan.io/tx/{signature(transactions[1])}”.")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("No round that we know holds")).to_be_visible()
    store(casino.database, transactions)
    await page.wait_for_url("**/rounds/mines/*")
    await page.get_by_role("button", name="Re-derive in my browser").click()
    await expect(page.locator("[data-result=passed]")).to_be_visible()


@pytest.mark.parametrize("language", ["en", "es"])
async def test_from_a_warning_to_its_rounds_accessibly_on_a_phone(page, casino, language):
    await page.goto(f"{casino.url}/findings?check=void_rate&lang={language}")
    await page.locator("[data-key] a").first.press("Enter")
    await expect(page.locator("figure svg")).to_be_visible()
    await expect(page.locator("#behind .pill.void")).to_have_count(25)
    await chromium.assert_usable(page)
    await page.goto(f"{casino.url}/rounds?from=2026-09-21&from_slot=1&lang={language}")
    await chromium.assert_usable(page)
    await page.get_by_role("link", name="API", exact=True).click()
    await page.get_by_role("link", name="/api/v1/rounds", exact=True).click()
    await expect(page.locator("#rounds")).to_contain_text("verified | mismatch")
    await chromium.assert_fits(page)
