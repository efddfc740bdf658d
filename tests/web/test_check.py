"""`/check`: what it answers, what it refuses, and what it keeps."""

import asyncio
import json
import sys
import tracemalloc
from urllib.parse import urlencode

import aiohttp
import pytest

from fairwatch.web import check as limits
from fairwatch.web.check import judging, routes
from tests.bets.records import (
    CLIENT,
    IP,
    SEED,
    dice_entry,
    flat_dice,
    stake_draws,
    stake_roll,
    stake_taken,
)
from tests.support import chromium, data
from tests.web.sites import website

pytestmark = chromium.MARKS[1]
in_loop = chromium.MARKS[0]

FORM = "application/x-www-form-urlencoded"
BET = flat_dice(7, "<b>ñ</b>")
SAVED = data.ROOT / "tests" / "data" / "saved"


@pytest.fixture
def database_url(sqlite_url):
    return sqlite_url


def one_bet(language="en", **changes):
    return judging.answer(FORM, urlencode(BET | changes).encode(), language)


def history(content, seeds=SEED, language="en"):
    parts = [(b'name="seeds"', seeds.encode()), (b'name="file"; filename="a"', content)]
    body = b"".join(b"--X\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % e for e in parts)
    return judging.answer("multipart/form-data; boundary=X", body + b"--X--\r\n", language)


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({}, "verified"),
        ({"outcome": BET["outcome"].replace(".", ",")}, "verified"),
        ({"outcome": ""}, "derived"),
        ({"commitment": ""}, "unverifiable"),
        ({"server_seed": BET["commitment"]}, "unverifiable"),
        ({"nonce": 70}, "mismatch"),
        ({"nonce": "seven"}, "refused"),
        ({"scheme": "poker"}, "refused"),
    ],
)
def test_only_a_whole_and_right_bet_is_green(changes, state):
    assert one_bet(**changes).state == state


BOARD = stake_taken(7, 25, 3)
MINES = {"scheme": "stake-mines", "client_seed": CLIENT, "mines": 3}
# With 16 rows at low risk, slots 7 and 9 pay 1.
PAYS_ONE = next(n for n in range(99) if sum(stake_draws(n, [2] * 16)) in (7, 9))
PLINKO = {"scheme": "stake-plinko", "client_seed": CLIENT, "rows": 16, "nonce": PAYS_ONE}


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        (PLINKO | {"outcome": "1"}, "multiplier"),
        (PLINKO | {"outcome": "110"}, "multiplier"),
        (PLINKO | {"outcome": "0.5x"}, "multiplier"),
        ({"server_seed": BET["commitment"], "commitment": ""}, "hash pasted"),
        ({"server_seed": SEED[:-1]}, "63 characters"),
        ({"server_seed": SEED[:-1], "commitment": ""}, "63 characters"),
        ({"server_seed": SEED[1:], "scheme": "guide-dice"}, "first or last"),
        (MINES | {"outcome": stake_taken(7, 25, 24)}, "lists 24 items"),
        (MINES | {"outcome": BOARD[1]}, "lists 1 items"),
        (MINES | {"outcome": BOARD[1], "mines": ""}, "not be all the mines"),
        (MINES | {"outcome": [*{*range(25)} - {*BOARD}], "mines": ""}, "not be all the mines"),
    ],
)
def test_a_slip_is_named_and_accuses_nobody(changes, says):
    found = one_bet(**changes)
    assert (found.state in ("unverifiable", "refused"), found.failures) == (True, [])
    assert says in (found.problem or found.notes["hints"][0])


def test_a_wrong_slot_or_board_is_still_a_mismatch():
    assert one_bet(**PLINKO, outcome=3).state == "mismatch"
    other = [*{*range(25)} - {*BOARD}][:3]
    assert one_bet(**MINES, outcome=other).state == "mismatch"


def test_a_history_shows_its_working_and_advises_no_flag():
    [failure] = history(json.dumps([dice_entry(1, payout=0.1)]).encode()).failures
    assert failure.steps[-1] == ("outcome", f"{stake_roll(1):.2f}")
    for content in (b"nonce,outcome\n1,2", b"some words", SEED.encode()):
        found = history(content)
        assert " --" not in (found.problem or found.notes["unreadable"][0])


def test_reasons_are_in_the_visitors_language():
    assert one_bet("es", client_seed="").problem.endswith("falta la semilla del cliente.")
    assert "El nonce 7 da este resultado" in one_bet("es", nonce=8).failures[0].message


def test_a_history_in_any_encoding_with_a_fault_or_a_gap():
    bets = [dice_entry(nonce) for nonce in range(3)]
    whole = history(json.dumps(bets, indent=1).encode("utf-16"))
    assert (whole.state, whole.rounds) == ("verified", {"stake-dice": {"verified": 3}})
    assert history(json.dumps([*bets, 5]).encode()).state == "partial"
    assert history(json.dumps(bets).encode(), seeds="").state == "unverifiable"
    robbed = history(json.dumps([dice_entry(n, payout=0.1) for n in range(25)]).encode())
    assert (robbed.state, len(robbed.failures), robbed.left_out) == (
        "mismatch",
        20,
        {"failures": 5},
    )
    assert IP not in repr(robbed)


def test_the_work_that_a_form_can_ask_for_is_bounded(monkeypatch):
    assert "more than 20,000 records" in history(b"[%s{}]" % (b"{}," * 20_000)).problem
    monkeypatch.setattr(judging, "MAX_CHAIN_HASHES", 1000)
    late = one_bet(scheme="stake-crash", round=9_000_000, client_seed="", commitment="", outcome="")
    assert "too many hashes" in late.notes["unverifiable"][0]


@pytest.mark.parametrize("filler", [b"\n", b",,\r\n"])
def test_empty_rows_take_no_memory_of_their_own(filler):
    bet = flat_dice(1, "c")
    table = f"{','.join(bet)}\n{','.join(map(str, bet.values()))}\n".encode() + filler * 100_000
    tracemalloc.start()
    found = history(table, seeds="\n" * 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.state == "verified"
    assert peak < 15 * len(table) + 2**19


async def post(url, **options):
    async with aiohttp.request("POST", url, **options) as response:
        return response.status, await response.text()


@in_loop
async def test_each_limit_is_refused_while_the_site_goes_on(database_url, monkeypatch):
    async def endless():
        for _ in range(limits.MAX_MIB + 1):
            yield bytes(2**20)

    monkeypatch.setattr(limits, "CHECKS_A_MINUTE", 2)
    monkeypatch.setattr(limits, "MAX_SECONDS", 0.5)
    monkeypatch.setattr(limits, "MAX_MIB", 1)
    monkeypatch.setattr(routes, "_JUDGE", (sys.executable, "-c", "import time; time.sleep(600)"))
    async with website(database_url) as site:
        url = f"{site.url}/check"
        assert (await post(url, json=BET))[0] == 415
        status, page = await post(url, data={"seeds": "a" * 2**20})
        assert (status, "over the limit of 1 MiB" in page) == (413, True)
        assert (await post(url, data=endless(), headers={"Content-Type": FORM}))[0] == 413
        stuck = asyncio.create_task(post(url, data=BET))
        assert await site.status("/") == 200
        assert (await stuck)[0] == 503
        assert (await post(url, data=BET))[0] == 429


@in_loop
async def test_a_seeds_file_is_read_and_a_refusal_keeps_what_was_typed(database_url, monkeypatch):
    def form(seeds, *files):
        made = aiohttp.FormData({"seeds": seeds})
        for content in files:
            made.add_field("file", content.encode(), filename="a")
        return made

    monkeypatch.setattr(limits, "MAX_MIB", 1)
    monkeypatch.setattr(limits, "CHECKS_A_MINUTE", 1)
    async with website(database_url) as site:
        url = f"{site.url}/check"
        _, page = await post(url, data=form("", json.dumps(dice_entry(1)), SEED))
        assert 'data-state="verified"' in page
        for status, sent in ((413, form(SEED, "a" * 2**20)), (429, BET)):
            got, page = await post(url, data=sent)
            assert (got, SEED in page) == (status, True)


@in_loop
async def test_a_change_of_language_keeps_what_was_typed(page, database_url):
    async with website(database_url) as site:
        await page.goto(f"{site.url}/check?lang=en")
        await page.locator("#server_seed").fill(SEED)
        await page.locator("#seeds").fill("a\nb")
        await page.locator("#file_scheme").select_option("duel-dice")
        async with page.expect_navigation():
            await page.locator("a.language").click()
        names = ("server_seed", "seeds", "scheme", "file_scheme")
        kept = [await page.locator(f"#{name}").input_value() for name in names]
        assert kept == [SEED, "a\nb", "", "duel-dice"]
        assert await page.locator("html[lang=es] .answer").count() == 0
        assert "lang=es" in page.url and SEED not in page.url


@in_loop
async def test_both_forms_by_keyboard_with_no_script(browser, database_url, capfd, caplog):
    page = await browser.new_page(viewport=chromium.PHONE, java_script_enabled=False, locale="es")
    urls = []
    page.on("request", lambda each: urls.append(each.url))
    async with website(database_url, public_url="https://audit.example/fair") as site:
        await page.goto(f"{site.url}/fair/about")
        await page.get_by_role("navigation").get_by_role("link", name="Comprobar").click()
        await page.locator("#scheme").select_option("stake-dice")
        await page.locator("#scheme").focus()
        for name in ("server_seed", "commitment", "client_seed", "nonce", "outcome"):
            await page.keyboard.press("Tab")
            await page.keyboard.insert_text(str(BET[name]))
        async with page.expect_navigation() as reply:
            await page.keyboard.press("Enter")
        assert (await reply.value).headers["cache-control"] == "no-store"
        assert await page.locator(".headline h2").inner_text() == "Verificado"
        assert await page.locator(".point").inner_text() == BET["outcome"]
        assert await page.locator("#client_seed").input_value() == BET["client_seed"]
        assert await page.locator(".answer dt b").count() == 0

        await page.get_by_label("Archivo del historial").set_input_files(
            SAVED / "keno-as-on-screen.csv"
        )
        await page.get_by_role("button", name="Comprobar este historial").click()
        assert "como en pantalla, de 1 a 40" in await page.locator(".answer").inner_text()
    await page.close()
    assert SEED not in "".join([*urls, *capfd.readouterr(), caplog.text])


@in_loop
async def test_an_accusation_is_accessible_and_fits_a_phone(page, database_url):
    content = json.dumps([dice_entry(1, payout=0.1), dice_entry(5), 7]).encode()
    async with website(database_url) as site:
        await page.goto(f"{site.url}/check?lang=es")
        await page.locator("#file").set_input_files(
            {"name": "a", "mimeType": "", "buffer": content}
        )
        await page.get_by_role("button", name="Comprobar este historial").click()
        await page.locator("[data-state=mismatch]").wait_for()
        await chromium.assert_usable(page)
