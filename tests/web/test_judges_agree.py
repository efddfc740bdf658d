"""The browser's judge against Python's: they agree, or the browser says that it cannot tell."""

import pytest

from fairwatch.chain.keys import to_base58
from fairwatch.model.findings import CRITICAL_CHECKS
from fairwatch.model.rounds import RecordedHash
from fairwatch.web.pages.assets import ASSET_VERSION
from tests.engine.scenarios import under
from tests.support import chromium
from tests.support.chromium import judge_every_round, rederive
from tests.support.one_shot import gamba_casino, gamba_game
from tests.support.rounds import ALICE, digest, landed, mines_round
from tests.support.stored import store
from tests.web.corpus import CORPORA, corpus
from tests.web.sites import website

pytestmark = chromium.MARKS

MINES = "commitment entropy board outcome multiplier payout order_violation double_close"
# By corpus: the faults that the browser must prove, and those that it may leave undecided.
EXPECTED = {
    "mines": (f"{MINES} terms refund", "seed_reuse"),
    "mines, no cap or flag": (f"{MINES} refund", "seed_reuse"),
    "mines, no stake or bust": (f"{MINES} terms", "seed_reuse"),
    "crash": (
        "commitment entropy crash_point order_violation double_close",
        "seed_reuse_consecutive crash_point",
    ),
    "gamba": ("commitment result multiplier payout double_close", "seed_reuse"),
    "gamba, unconfirmed": ("", ""),
    "dice": ("result payout double_close", ""),
    "dice, rounded first": ("result payout double_close", ""),
    "dice, no formula": ("payout double_close", "outcome"),
    "dice, Keccak": ("double_close", "result payout"),
}
# Here a verified round can have a step that the browser lacks the field or the hash for.
PARTLY_CHECKED = ("mines, no cap or flag", "mines, no stake or bust", "dice, Keccak")


def short(checks):
    return {each.removesuffix("_mismatch") for each in checks}


@pytest.fixture
def database_url(sqlite_url):
    return sqlite_url


@pytest.mark.parametrize("name", CORPORA)
async def test_over_every_kind_of_fault(page, database, database_url, name):
    casino, blocks = corpus(name)
    store(database, landed(*blocks), casino)
    async with website(database_url, casino) as site:
        rounds = await judge_every_round(page, site)
    assert rounds
    proved, undecided = set(), set()
    for each in rounds:
        assert each.disagreements() == [], each
        proved |= {check for check, status in each.browser.items() if status == "failed"}
        undecided |= {
            check
            for check in CRITICAL_CHECKS
            if each.python.get(check) == "failed" and each.browser[check] != "failed"
        }
        if each.verdict == "verified" and name not in PARTLY_CHECKED:
            assert each.conclusion == "passed", each
    must_prove, may_leave = (set(each.split()) for each in EXPECTED[name])
    assert short(proved) == must_prove
    assert short(undecided) <= may_leave


async def test_a_slot_hash_rests_on_our_word_and_is_never_green(page, database, database_url):
    transactions = landed(*mines_round())
    slot = transactions[0]["slot"]
    with database.write() as session:
        session.history.record_hashes([RecordedHash(slot, slot - 1, digest("the true hash"))])
    store(database, transactions)
    async with website(database_url) as site:
        (judged,) = await judge_every_round(page, site)
    assert (judged.verdict, judged.conclusion) == ("mismatch", "not_run")
    assert judged.browser["slot_hash_mismatch"] == "not_run"


async def test_a_link_is_checked_against_the_previous_event_and_no_note(
    page, database, database_url
):
    store(database, landed(*map(gamba_game, range(2))), gamba_casino())

    async def hide_the_previous_game(route):
        response = await route.fetch()
        html = (await response.text()).replace("&#34;previous&#34;", "&#34;hidden&#34;")
        html = html.replace("&#34;others&#34;", "&#34;others&#34;: [], &#34;hidden&#34;")
        await route.fulfill(body=html, content_type="text/html")

    async with website(database_url, gamba_casino(), web={"refresh_seconds": 3600}) as site:
        url = f"{site.url}/rounds/gamba/{to_base58(ALICE)}:1"
        assert await rederive(page, url) == ("passed", [])
        await page.route("**/rounds/**", hide_the_previous_game)
        assert await rederive(page, url) == ("not_run", [])


async def test_a_lone_edge_is_proof_unless_a_neighbour_is_no_longer_kept(
    page, database, database_url
):
    store(database, landed(*under(150, 300, 150)))
    async with website(database_url) as site:
        assert await rederive(page, f"{site.url}/rounds/crash/2") == ("failed", ["Crash point"])
        conclusion = await page.evaluate(
            """async (script) => {
              const round = JSON.parse(document.querySelector("#rederive").dataset.round);
              round.others[0] = [];
              return (await (await import(script)).judge(round)).status;
            }""",
            f"/static/{ASSET_VERSION}/judge.js",
        )
    assert conclusion == "not_run"
