"""What a player reads in a real browser, on a phone: the odds, the doubts and the amounts."""

from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
import pytest_asyncio

from fairwatch.chain.keys import to_base58
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import RecordedHash
from fairwatch.store.database import Database
from fairwatch.web.reports import maker
from fairwatch.web.reports import routes as report_routes
from tests.support import chromium
from tests.support.rounds import ALICE, BOB, crash_round, digest, landed, mines_round, round_id
from tests.support.stored import store
from tests.web.sites import see_chain, website

expect = pytest.importorskip("playwright.async_api").expect
pytestmark = chromium.MARKS

SOON = {"timeout": 30_000}
VICTIM = digest("victim")


def altered(nonce, changes, **options):
    start, settle = mines_round(nonce=nonce, **options)
    return start, replace(settle, **changes(settle))


def mines(nonce, user=ALICE):
    return f"/rounds/mines/{round_id(user, nonce)}"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def audit(tmp_path_factory):
    """A victim who busts on 60 first picks, an honest winner, and one round for each fault."""
    url = f"sqlite:///{tmp_path_factory.mktemp('truth')}/fairwatch.db"
    busts = [
        mines_round(VICTIM, nonce, mines=5, picks=0, bust=True, stake=373_333_333)
        for nonce in range(60)
    ]
    twice = mines_round(nonce=4)
    prepare, start, close = crash_round(7)
    recorded = landed(
        *mines_round(nonce=0),
        *altered(1, lambda each: {"multiplier_bps": 25_584, "payout": 2_558_400}),
        *altered(2, lambda each: {"is_win": True}, bust=True),
        *mines_round(nonce=3),
        *twice,
        twice[1],
        *altered(5, lambda each: {"payout": each.payout - 1}),
        *altered(6, lambda each: {"multiplier_bps": each.multiplier_bps + 1}),
        *mines_round(nonce=7, seed=twice[1].server_seed),
        (prepare, start),
        close,
        *busts,
        *mines_round(BOB, stake=22_400_000_000, max_payout=2**60),
    )
    with closing(Database(url)) as database:
        database.migrate()
        slot = recorded[0]["slot"]
        with database.write() as session:
            session.history.record_hashes([RecordedHash(slot, slot - 1, digest("the true hash"))])
        store(database, recorded)
        async with website(url, web={"refresh_seconds": 3600}) as site:
            yield SimpleNamespace(url=site.url, database=database, slot=recorded[-1]["slot"])


async def said(locator):
    return " ".join((await locator.inner_text()).split())


async def rederived(page, url):
    """By keyboard alone."""
    await page.goto(url)
    await page.locator("#rederive button").focus()
    await page.keyboard.press("Enter")
    await page.locator("[data-result]").wait_for()
    return page.locator("#rederive [role=status]")


@pytest.mark.parametrize(
    ("language", "warning", "odds", "staked"),
    [
        ("en", "open about this player", "Fewer than one player in a trillion", "22.4 SOL"),
        ("es", "rondas de este jugador", "menos de un jugador de cada billón", "22,4 SOL"),
    ],
)
async def test_a_victim_is_told_the_real_odds(page, audit, language, warning, odds, staked):
    # Sixty busts at one in five have a chance of 10^-42.
    await page.goto(f"{audit.url}/players/{to_base58(VICTIM)}?lang={language}")
    assert warning in await said(page.locator("#findings h2"))
    assert odds in await said(page.locator("[data-luck=extreme]"))
    assert "10^" not in await said(page.locator("main"))
    assert f"−{staked}" in await said(page.locator("main"))
    await chromium.assert_fits(page)


async def test_a_victims_round_is_not_plain_green(page, audit):
    await page.goto(audit.url + mines(59, VICTIM))
    assert await said(page.locator("h1")) == "Verified, but a warning is open"
    assert await page.locator(".headline").get_attribute("class") == "headline suspicion"
    assert "Loss rate" in await said(page.locator("#warnings"))
    assert "is the casino’s word" in await said(page.locator(".headline"))


async def test_no_list_shows_a_victims_round_in_plain_green(page, audit):
    victim, warned = to_base58(VICTIM), "Verified, but a warning is open"
    await page.goto(f"{audit.url}/players/{victim}")
    await expect(page.get_by_role("img", name=warned)).to_have_count(25)
    await page.locator("#findings").get_by_role("link", name="Loss rate").press("Enter")
    await expect(page.locator("#behind").get_by_role("img", name=warned)).to_have_count(25)
    for path in ("/rounds", "/"):
        await page.goto(audit.url + path)
        await expect(page.locator(f"[data-key$='{victim}:59'] .pill")).to_have_accessible_name(
            warned
        )
        await expect(page.get_by_text("An amber verdict means")).to_be_visible()
    await page.goto(f"{audit.url}/rounds?game=crash")
    await expect(page.get_by_text("An amber verdict means")).to_be_hidden()


async def test_proofs_do_not_crowd_a_warning_off_the_overview(page, audit):
    await page.goto(audit.url)
    assert await page.locator(".finding.critical").count() == 4
    assert await page.locator(".finding.warning").count() == 1


async def test_a_report_has_amounts_in_tokens_and_leads_to_its_rounds(page, audit, monkeypatch):
    monkeypatch.setattr(report_routes, "PATIENCE_SECONDS", 60)
    monkeypatch.setattr(maker, "REST_PER_WORK", 0)
    await page.goto(f"{audit.url}/reports")
    await page.locator("h2 a").press("Enter")
    await page.get_by_role("link", name="Español").press("Enter")
    await expect(page.locator("#harm")).to_contain_text("0,000000001 SOL")
    await expect(page.locator("#money")).to_contain_text("Suponemos que sus importes están en SOL")
    assert "unidades mínimas" not in await said(page.locator("main"))
    await chromium.assert_usable(page)
    await page.locator("#harm").get_by_role("link", name=round_id(ALICE, 5)).press("Enter")
    await expect(page.locator("h1")).to_have_text("No coincide")


@pytest.mark.parametrize(
    ("path", "group", "check"),
    [
        (mines(0), "unseen", "Slot hash on record"),
        (mines(7), "unseen", "Seed reuse"),
        (mines(4), "failed", "Single close"),
        ("/rounds/crash/7", "failed", "Order of transactions"),
    ],
)
async def test_nothing_is_green_on_a_mismatch(page, audit, path, group, check):
    result = await rederived(page, audit.url + path)
    assert await said(result.locator(f"[data-group={group}] [data-check]").first) == check
    assert "Seed and commitment" in await said(result.locator("[data-group=passed]"))
    assert "accuses nobody" not in await said(result)
    tones = await result.locator(".pill, .notice").evaluate_all(
        "all => all.map(each => getComputedStyle(each).getPropertyValue('--tone'))"
    )
    green = await page.evaluate("getComputedStyle(document.body).getPropertyValue('--good')")
    assert green and green not in tones


async def test_a_check_that_we_allege_never_passes_in_the_browser(page, audit):
    await page.goto(audit.url + mines(0, BOB))
    conclusions = await page.evaluate(
        """async () => {
          const { judge } = await import(new URL("judge.js", document.querySelector("script").src));
          const round = JSON.parse(document.querySelector("#rederive").dataset.round);
          const claims = [{}, { alleged: ["double_close"] }, { verdict: "mismatch" }];
          const judged = await Promise.all(claims.map((each) => judge({ ...round, ...each })));
          return judged.map((each) => each.status);
        }"""
    )
    assert conclusions == ["passed", "not_run", "not_run"]


@pytest.mark.parametrize(
    ("nonce", "language", "values"),
    [
        (1, "en", ["1.27×", "2.55×"]),
        (6, "es", ["1,2792×", "1,2793×"]),
        (5, "en", ["0.0012792 SOL", "0.001279199 SOL"]),
        (5, "es", ["0,0012792 SOL", "0,001279199 SOL"]),
    ],
)
async def test_we_and_the_browser_word_a_failure_alike(page, audit, nonce, language, values):
    await rederived(page, f"{audit.url}{mines(nonce)}?lang={language}")
    for place in (".headline .pairs", "#checks .failed", "#rederive .failed"):
        assert [await said(e) for e in await page.locator(f"{place} dd").all()] == values


async def test_a_false_outcome_is_put_in_words(page, audit):
    result = await rederived(page, audit.url + mines(2))
    tile = mines_round(nonce=2, bust=True)[1].bust_tile
    assert await result.locator(".failed dd").all_inner_texts() == [
        f"a bust on tile {tile}; a loss",
        f"a bust on tile {tile}; a win",
    ]


async def test_a_games_own_phrase_is_filled_with_units_and_stays_text(page, audit):
    await page.goto(f"{audit.url}/about")
    worded = await page.evaluate(
        """async () => {
          const from = (name) => import(new URL(name, document.querySelector("script").src));
          const [kit, { wordStep }] = await Promise.all(["toolkit.js", "wording.js"].map(from));
          const texts = { bet: "{amount} {odds} {seed}", "unit.base_units": "{n} unit|{n} units" };
          const odds = [5000, 12345].map(kit.multiplier);
          const bet = (units) => kit.say("bet", { amount: kit.amount(units), odds, seed: "{n}$&" });
          return wordStep(kit.said({}, bet(1), bet(2n ** 64n - 1n)), { texts, token: null }, "en");
        }"""
    )
    assert worded == ["1 unit 0.5×; 1.2345× {n}$&", f"{2**64 - 1:,} units 0.5×; 1.2345× {{n}}$&"]


async def test_a_phone_shows_amounts_dates_and_the_casino(page, audit):
    await page.goto(f"{audit.url}/rounds")
    row = page.locator("tbody tr").first
    assert "22.4 SOL" in await said(row) and "28.65 SOL" in await said(row)
    assert (await row.locator("time").get_attribute("datetime"))[:4] in await said(row)
    assert "My Crypto Casino" in await said(page.locator(".brand"))


async def test_the_command_names_the_file_that_is_downloaded(page, audit):
    await page.goto(audit.url + mines(1))
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download the evidence").press("Enter")
    name = (await download.value).suggested_filename
    assert await said(page.locator("code", has_text="verify")) == f"fairwatch verify {name}"
    await page.get_by_role("link", name="Where to get the fairwatch command").press("Enter")
    await expect(page.locator("#command:target")).to_contain_text("pip install .")


async def test_every_page_shows_a_stopped_node_even_beside_a_finding(page, audit):
    paths = ["/", "/rounds", "/findings", "/charts", "/about", "/search", mines(1)]
    see_chain(audit.database, audit.slot, seconds_ago=60)
    await page.wait_for_timeout(500)
    for path in [*paths, f"/players/{to_base58(BOB)}"]:
        await page.goto(f"{audit.url}{path}?lang=es")
        assert "No vemos avanzar la cadena" in await said(page.locator("#audit")), path
        assert (await page.title()).startswith("Desactualizado"), path
        assert "stale" in await page.locator("link[rel=icon]").get_attribute("href"), path
    badge = await page.request.get(f"{audit.url}/badge.svg")
    assert "mismatch found, out of date" in await badge.text()


@pytest.mark.parametrize("path", ["/", "/about"])
async def test_an_open_page_follows_the_node_and_the_server(page, sqlite_url, path):
    transactions, icon = landed(*mines_round()), page.locator("link[rel=icon]")
    with closing(Database(sqlite_url)) as database:
        async with website(sqlite_url, web={"refresh_seconds": 0.5}) as site:
            store(database, transactions)
            see_chain(database, transactions[-1]["slot"])
            await page.goto(site.url + path)
            current = await page.title()
            for seconds_ago, banner in ((60, "to_be_visible"), (0, "to_be_hidden")):
                see_chain(database, transactions[-1]["slot"], seconds_ago)
                await getattr(expect(page.locator(".stopped")), banner)(**SOON)
                assert (await page.title() == current) == (not seconds_ago)
    await expect(page.get_by_text("We cannot reach the audit")).to_be_visible(**SOON)
    assert (await page.title()).startswith("Offline")
    assert "stale" in await icon.get_attribute("href")
    assert "is up to date" not in await said(page.locator("main"))


async def test_the_overview_is_green_only_once_something_is_ruled_out(page, sqlite_url):
    transactions = landed(*(event for number in range(1, 151) for event in crash_round(number)))
    headline, card = page.locator(".headline"), page.locator("#ruled-out")
    with closing(Database(sqlite_url)) as database:
        async with website(sqlite_url, web={"refresh_seconds": 0.5}) as site:
            store(database, transactions[:150])
            see_chain(database, transactions[149]["slot"])
            await page.goto(site.url)
            assert await said(page.locator("h1")) == "Too early to say"
            assert "of the 100 rounds needed" in await said(card)
            early = (await site.json("/api/v1/summary"))["headline"]
            assert (early["state"], early["too_early"]) == ("healthy", True)
            colour = await headline.evaluate("each => getComputedStyle(each).backgroundColor")
            badge = await (await site.request("/badge.svg")).text()

            see_chain(database, transactions[-1]["slot"])
            store(database, transactions[150:])
            await expect(page.locator("h1")).to_have_text("No sign of unfair play", **SOON)
            await expect(headline).not_to_have_css("background-color", colour)
            assert "Draws moved to the other half at most" in await said(card)
            assert "95% confidence" in await said(card)
            assert await (await site.request("/badge.svg")).text() != badge


async def test_a_warning_takes_the_place_of_its_bound_and_fits_a_phone(page, sqlite_url):
    busts = (mines_round(VICTIM, nonce, mines=5, picks=0, bust=True) for nonce in range(110))
    with closing(Database(sqlite_url)) as database:
        async with website(sqlite_url, web={"refresh_seconds": 3600}) as site:
            store(database, landed(*busts))
            await page.goto(site.url)
            await chromium.assert_usable(page)
            row = page.locator(".bounds > div", has_text="Safe picks declared busts")
            await row.get_by_role("link", name="A warning was raised").press("Enter")
            await expect(page.locator(".finding").first).to_contain_text("Loss rate")


async def test_a_warning_about_a_game_bears_on_its_later_rounds(page, sqlite_url):
    transactions = landed(*crash_round(1), *crash_round(2), *mines_round())
    since = transactions[3]["slot"]
    with closing(Database(sqlite_url)) as database:
        async with website(sqlite_url) as site:
            store(database, transactions)
            with database.write() as session:
                session.findings.report(
                    [
                        Finding(check="result_bias", game="crash", slot=since),
                        Finding(check="void_rate", game="mines"),
                        Finding(check="loss_rate", game="mines", player=to_base58(BOB)),
                    ]
                )
            warned = []
            for path in ("/rounds/crash/1", "/rounds/crash/2", mines(0)):
                await page.goto(site.url + path)
                warned.append(await page.locator("#warnings li").count())
            await page.goto(f"{site.url}/rounds")
            amber = page.locator("[data-key]:has([data-warned])")
            assert await amber.get_attribute("data-key") == "crash/2"
    assert warned == [0, 1, 0]
