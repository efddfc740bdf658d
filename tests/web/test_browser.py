"""The pages in a real Chromium."""

from dataclasses import replace

import pytest

from fairwatch.chain.keys import from_base58, to_base58
from fairwatch.model.findings import Finding
from fairwatch.sim import wire
from fairwatch.web.pages.assets import ASSET_VERSION
from tests.support import chromium, data
from tests.support.chromium import rederive
from tests.support.one_shot import DICE_RULES, dice_bet, dice_idl, gamba_casino, gamba_game
from tests.support.rounds import (
    ALICE,
    crash_round,
    landed,
    mines_round,
    new_chain,
    round_id,
    signature,
)
from tests.support.stored import store
from tests.web.sites import see_chain, simulate, website

expect = pytest.importorskip("playwright.async_api").expect
expect.set_options(timeout=60_000)
pytestmark = chromium.MARKS


@pytest.fixture
def database_url(sqlite_url):
    return sqlite_url


async def test_search_leads_to_a_round_and_to_its_player(page, database, database_url):
    start, settle = mines_round(mines=5, picks=3, bust=True)
    transactions = landed(start, settle, *crash_round(77))
    store(database, transactions)
    async with website(database_url, public_url="https://audit.example/fair/watch") as site:
        for query, title in [
            ("77", "Verified: Crash #77"),
            (to_base58(ALICE), "Player"),
            (f" {signature(transactions[1])} ", "Verified: Mines"),
        ]:
            await page.goto(f"{site.url}/fair/watch/")
            await page.get_by_label("Was your round fair?").fill(query)
            await page.keyboard.press("Enter")
            await page.wait_for_url(lambda url: "/rounds/" in url or "/players/" in url)
            assert (await page.title()).startswith(title)
        tiles = page.locator(".board > span")
        kinds = await tiles.evaluate_all("tiles => tiles.map(each => each.className)")
        masks = [
            sum(1 << tile for tile, kind in enumerate(kinds) if kind in wanted)
            for wanted in (("mine", "bust"), ("pick",), ("bust",))
        ]
        assert masks == [settle.mines_mask, settle.revealed_mask, 1 << settle.bust_tile]
        links = await page.locator(".steps a").evaluate_all("all => all.map(each => each.href)")
        assert links == [f"https://explorer.solana.com/tx/{signature(t)}" for t in transactions[:2]]


async def test_the_browser_derives_the_published_vectors(page, database_url):
    boards = data.load(data.DATA / "mines-boards.json")
    points = data.load(data.DATA / "crash-devnet.json")
    async with website(database_url) as site:
        await page.goto(f"{site.url}/about")
        derived = await page.evaluate(
            """async ([folder, boards, points]) => {
              const mines = await import(`${folder}/mines/judge.js`);
              const crash = await import(`${folder}/crash/judge.js`);
              return Promise.all([
                ...boards.map((b) =>
                  mines.board(b.server_seed, b.slothash, b.user, b.nonce, b.mines_count)),
                ...points.flatMap((p) =>
                  [100, 150].map(async (edge) =>
                    (await crash.pointUnder({ slot_hash: p.blockhash, seed: p.local_e }))(edge))),
                ...[[3, 1], [3, 2], [24, 1], [1, 24]].map((m) => mines.multiplier(...m, 150)),
              ]);
            }""",
            [
                f"/static/{ASSET_VERSION}/games",
                [each | {"user": from_base58(each["user"]).hex()} for each in boards],
                points,
            ],
        )
    assert derived == [
        *(each["mines_mask"] for each in boards),
        *(each["crash_point_bps"][edge] for each in points for edge in ("100", "150")),
        *(11193, 12792, 246250, 246250),
    ]


async def test_the_browser_confirms_good_rounds_and_catches_bad_ones(page, database, database_url):
    def mines(nonce, changes=lambda settle: {}, **options):
        start, settle = mines_round(nonce=nonce, **options)
        return start, replace(settle, **changes(settle))

    def crash(number, factor=1, **options):
        *opening, close = crash_round(number, **options)
        return *opening, replace(close, crash_point_bps=close.crash_point_bps * factor)

    huge = 2**64 - 1
    start = mines_round(nonce=5)[0]
    cases = {
        huge: (mines(huge, stake=2**60 + 1, max_payout=huge), "passed", []),
        1: (mines(1, bust=True), "passed", []),
        2: (mines(2, lambda s: {"payout": s.payout - 1}), "failed", ["Payout"]),
        3: (mines(3, lambda s: {"mines_mask": s.mines_mask ^ 1 << 24}), "failed", ["Board"]),
        4: (mines(4, lambda s: {"is_win": True}, bust=True), "failed", ["Outcome"]),
        5: ((start, wire.MinesCancelled(ALICE, 5, start.amount - 1)), "failed", ["Refund"]),
        6: (mines(6)[1:], "not_run", []),
    }
    cases = {f"mines/{round_id(ALICE, nonce)}": case for nonce, case in cases.items()} | {
        "crash/1": (crash(1), "passed", []),
        "crash/3": (crash(3, factor=2), "failed", ["Crash point"]),
        "crash/5": (crash(5, edge=100), "not_run", []),
    }
    store(database, landed(*(event for events, *_ in cases.values() for event in events)))
    async with website(database_url) as site:
        for path, (_, *expected) in cases.items():
            assert [*await rederive(page, f"{site.url}/rounds/{path}")] == expected, path


async def test_the_browser_does_not_echo_a_server_that_lies(page, database, database_url):
    start, settle = mines_round()
    store(database, landed(start, settle))

    async def swap_the_seed(route):
        response = await route.fetch()
        html = (await response.text()).replace(settle.server_seed.hex(), "00" * 32)
        await route.fulfill(body=html, content_type="text/html")

    async with website(database_url, web={"refresh_seconds": 3600}) as site:
        await page.route("**/rounds/**", swap_the_seed)
        outcome = await rederive(page, f"{site.url}/rounds/mines/{round_id(ALICE, 0)}")
        await expect(page.locator("h1")).to_have_text("Verified")
    assert outcome == ("failed", ["Seed and commitment", "Board"])


async def test_gamba_is_rederived_and_what_players_write_stays_text(page, database, database_url):
    markup = "</template><img src=x onerror=alert(1)>\"'ñ🎲"
    games = (
        gamba_game(0),
        gamba_game(1, client_seed=markup, metadata=markup),
        gamba_game(2, index=1),
    )
    store(database, landed(*games), gamba_casino())
    async with website(database_url, gamba_casino()) as site:
        first, second, third = (f"{site.url}/rounds/gamba/{round_id(ALICE, n)}" for n in range(3))
        assert await rederive(page, first) == ("not_run", [])
        assert (await rederive(page, third))[1][0] == "Result"
        assert await rederive(page, second) == ("passed", [])
        assert (await page.locator(".steps dd").all_text_contents()).count(markup) == 2
        assert await page.locator("main img").count() == 0


async def test_dice_is_rederived_by_the_configured_formula(page, database, database_url):
    casino = data.casino(dice_idl(), dice=DICE_RULES)
    bets = dice_bet(0, target=99), dice_bet(1, target=2, over=True), dice_bet(2, overpaid=1)
    store(database, landed(*bets), casino)
    async with website(database_url, casino) as site:
        urls = [f"{site.url}/rounds/dice/{round_id(ALICE, nonce)}" for nonce in range(3)]
        outcomes = [await rederive(page, url) for url in urls]
        await page.add_init_script("delete Crypto.prototype.subtle")
        await page.reload()
        await page.locator("#rederive button").click()
        await expect(page.locator("#rederive [role=status]")).to_contain_text("only over HTTPS")
    assert outcomes == [("passed", []), ("passed", []), ("failed", ["Payout"])]


async def test_the_overview_updates_itself_and_is_never_green_offline(page, database, database_url):
    chain = new_chain()
    async with website(database_url, web={"refresh_seconds": 0.5}) as site:
        await page.goto(site.url)
        headline = page.locator(".headline")
        await expect(headline).to_have_attribute("data-state", "unchecked")
        await page.locator("#q").fill("half typed")
        store(database, landed(*mines_round(), chain=chain))
        see_chain(database, chain.slot)
        await expect(headline).to_have_attribute("data-state", "healthy")
        await expect(page.locator("#checked")).to_have_text("1")
        await expect(page.locator("#q")).to_have_value("half typed")
        green = await headline.evaluate("each => getComputedStyle(each).backgroundColor")
    await expect(page.get_by_text("We cannot reach the audit")).to_be_visible()
    await expect(headline).not_to_have_css("background-color", green)


async def test_an_open_round_closes_before_the_visitor(page, database, database_url):
    start, settle = landed(*mines_round())
    store(database, [start])
    async with website(database_url, web={"refresh_seconds": 0.5}) as site:
        await page.goto(f"{site.url}/rounds/mines/{round_id(ALICE, 0)}")
        await expect(page.locator("h1")).to_have_text("Open")
        store(database, [settle])
        await page.get_by_role("button", name="Re-derive in my browser").click()
        await expect(page.locator("h1")).to_have_text("Verified")
        await expect(page.locator("[data-result=passed]")).to_be_visible()
        stamp = page.get_by_text("As of")
        await expect(stamp).not_to_have_text(await stamp.inner_text())
        await expect(page.locator("noscript p")).to_be_hidden()
        await expect(page.locator("[data-result=passed]")).to_be_visible()


async def test_search_works_without_javascript(browser, engine, database, database_url):
    if engine == "firefox":
        pytest.skip("Firefox does not let its driver turn scripts off")
    store(database, landed(*crash_round(77)))
    page = await browser.new_page(java_script_enabled=False, locale="es-AR")
    async with website(database_url) as site:
        await page.goto(site.url)
        await page.locator("#q").fill("77")
        await page.locator("#q").press("Enter")
        await expect(page.locator("h1")).to_have_text("Verificada")
        await expect(page.locator("#rederive button")).to_be_hidden()
    await page.close()


@pytest.mark.parametrize(("scheme", "language"), [("light", "en"), ("dark", "es")])
async def test_pages_are_accessible_and_fit_a_phone(page, database, database_url, scheme, language):
    casino = simulate(database, 120, "board_mismatch")
    with database.write() as session:
        session.findings.report([Finding(check="void_rate"), Finding(check="coverage_gap")])
    tampered = casino.planted[0][2]
    player = tampered.partition(":")[0]
    paths = ["", "findings", "charts", "about", "search", f"players/{player}", "rounds/crash/1001"]
    await page.emulate_media(color_scheme=scheme)
    async with website(database_url, web={"refresh_seconds": 3600}) as site:
        for path in [*paths, f"rounds/mines/{tampered}"]:
            await page.goto(f"{site.url}/{path}?lang={language}")
            if path.startswith("rounds/"):
                await page.locator("#rederive button").click()
                await page.locator("[data-result]").wait_for()
            await chromium.assert_usable(page)
