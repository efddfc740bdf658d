"""A player compares the tiles that they picked with the declared ones, in Chromium."""

from dataclasses import replace

import pytest

from tests.support import chromium
from tests.support.rounds import landed, mines_round, round_id, signature
from tests.support.stored import store
from tests.web.sites import website

expect = pytest.importorskip("playwright.async_api").expect
pytestmark = chromium.MARKS

START, SETTLE = mines_round(mines=5, picks=3, bust=True)
SAFE = [tile for tile in range(25) if SETTLE.revealed_mask >> tile & 1]
OTHER = next(t for t in range(25) if not (SETTLE.revealed_mask | SETTLE.mines_mask) >> t & 1)


@pytest.fixture
def database_url(sqlite_url):
    return sqlite_url


async def test_a_false_bust_is_shown_and_nothing_is_sent(page, database, database_url):
    start, settle = landed(START, SETTLE)
    store(database, [start])
    requests = []
    async with website(database_url, web={"refresh_seconds": 0.5}) as site:
        await page.goto(url := f"{site.url}/rounds/mines/{round_id(START.user, START.nonce)}")
        page.on("request", lambda each: requests.append((each.url, each.post_data)))
        store(database, [settle])
        await page.get_by_text("Are these the tiles that you picked?").click()
        status = page.locator("#own-picks [role=status]")

        async def compare(*tapped):
            for tile in tapped:
                await page.get_by_role("button", name=f"Tile {tile}:").click()
            await page.get_by_role("button", name="Compare").click()
            return await status.inner_text()

        assert "First tap" in await compare()
        said = await compare(*SAFE, OTHER)
        assert f"you hit one on tile {SETTLE.bust_tile}\n" in said
        assert f"Picked by you, but not declared: {OTHER}\n" in said
        await chromium.assert_usable(page)
        for _ in range(2):
            await page.wait_for_event("requestfinished")
        assert await status.inner_text() == said
        assert "exactly the tiles" in await compare(OTHER, SETTLE.bust_tile)
        await page.get_by_role("button", name="Clear").click()
        assert await page.evaluate("localStorage.length + document.cookie.length") == 0
        assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert {each for each in requests if "/static/" not in each[0]} == {(url, None)}


async def test_by_keyboard_in_spanish(page, database, database_url):
    store(database, landed(START, SETTLE))
    async with website(database_url) as site:
        await page.goto(f"{site.url}/rounds/mines/{round_id(START.user, START.nonce)}?lang=es")
        await page.locator("#own-picks summary").focus()
        keys, at = ["Enter", "Tab"], 0
        for tile in sorted([*SAFE, SETTLE.bust_tile]):
            down, right = divmod(tile - at, 5)
            keys, at = [*keys, *["ArrowDown"] * down, *["ArrowRight"] * right, "Space"], tile
        for key in [*keys, "Tab", "Tab", "Enter"]:
            await page.keyboard.press(key)
        await expect(page.get_by_text("El casino declaró exactamente")).to_be_visible()


async def test_an_entry_is_kept_and_exported_and_a_forged_board_is_not_green(
    page, database, database_url
):
    moved = SETTLE.mines_mask ^ 1 << SETTLE.bust_tile | 1 << OTHER
    start, settle = landed(START, replace(SETTLE, mines_mask=moved, bust_tile=OTHER))
    store(database, [start, settle])
    name, picks = round_id(START.user, START.nonce), [*reversed(SAFE), OTHER]
    async with website(database_url, web={"witness_contact": "<b>ana@example.org"}) as site:
        await page.goto(f"{site.url}/rounds/mines/{name}")
        await page.get_by_text("Are these the tiles that you picked?").click()
        for tile in picks:
            await page.get_by_role("button", name=f"Tile {tile}:").click()
        await page.get_by_label("I cashed out").check()
        await page.reload()
        await expect(page.locator(".own-board [aria-pressed=true]")).to_have_count(4)
        await expect(page.get_by_text("Send the file to <b>ana@example.org")).to_be_visible()
        async with page.expect_download() as saved:
            await page.get_by_role("button", name="Download my picks").click()
        assert (await (await saved.value).path()).read_text().splitlines() == [
            "signature,round,result,picks",
            f"{signature(start)},{name},won,{' '.join(map(str, picks))}",
        ]
        said = await page.locator("#own-picks [role=status]").inner_text()
        assert "another board than the seed gives" in said
        assert "exactly the tiles" not in said
