"""What the pages say, read as a client without JavaScript reads them."""

import html
import re
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from fairwatch.chain.keys import to_base58
from fairwatch.model.findings import Finding
from fairwatch.sim import wire
from fairwatch.sim.casino import CRASH_FAULTS, MINES_FAULTS
from fairwatch.store.pruning import prune_step
from tests.support import data
from tests.support.rounds import ALICE, BOB, crash_round, landed, mines_round, round_id, signature
from tests.support.stored import store
from tests.web.sites import see_chain, simulate, website

PAGES = ["/", "/rounds", "/findings", "/charts", "/search", "/about"]
AS_BROWSER = {"Accept": "text/html"}


async def read(site, path, status=200):
    response = await site.request(path, headers=AS_BROWSER)
    assert response.status == status, path
    return html.unescape(await response.text())


def words(page):
    return " ".join(re.sub("<[^>]*>", " ", page).split())


def report(database, *findings):
    with database.write() as session:
        session.findings.report(findings)


async def test_an_empty_store_has_every_page_in_both_languages(database_url):
    async with website(database_url) as site:
        for path in PAGES:
            for language in ("en", "es"):
                assert f'<html lang="{language}"' in await read(site, f"{path}?lang={language}")
        assert "Nothing has been verified yet" in await read(site, "/")


@pytest.mark.parametrize(
    ("check", "ahead", "silence", "state", "said"),
    [
        (None, 5, 0, "healthy", "Behind the chain 5 slots"),
        (None, 9000, 0, "stale", "Behind the chain 9,000 slots ≈ 30 min"),
        (None, 0, 7300, "stale", "We last saw the chain move 2 hr ago"),
        ("coverage_gap", 0, 0, "partial", "Gaps in coverage 1"),
        ("loss_rate", 0, 0, "suspicion", "proves nothing"),
        ("board_mismatch", 0, 0, "proof", "we are confirming it"),
    ],
)
async def test_the_headline(database, database_url, check, ahead, silence, state, said):
    transactions = landed(*mines_round())
    store(database, transactions)
    see_chain(database, transactions[-1]["slot"] + ahead, silence)
    report(database, *([Finding(check=check)] if check else []))
    async with website(database_url) as site:
        page = await read(site, "/")
    assert f'class="headline {state}"' in page
    assert said in words(page)


async def test_every_fault_is_explained_in_spanish(database, database_url):
    casino = simulate(database, 150, *MINES_FAULTS, *CRASH_FAULTS)
    assert len(casino.planted) == len(MINES_FAULTS + CRASH_FAULTS)
    async with website(database_url) as site:
        for check, game, planted in casino.planted:
            page = await read(site, f"/rounds/{game}/{planted}?lang=es")
            assert "<h1>No coincide</h1>" in page, check
            assert re.findall('<span lang="en">(.*?)<', page) == []


async def test_a_signal_is_charted_and_worded_in_spanish(database, database_url):
    starts = [mines_round(bytes([player]) * 32)[0] for player in range(1, 121)]
    voids = [(each, wire.MinesCancelled(each.user, 0, each.amount)) for each in starts]
    store(database, landed(*(event for pair in voids for event in pair)))
    async with website(database_url) as site:
        findings = await read(site, "/findings?check=void_rate&lang=es")
        charts = words(await read(site, "/charts"))
    assert "(100,0\N{NO-BREAK SPACE}%) anuladas o abandonadas" in findings
    assert re.findall('<span lang="en">(.*?)<', findings) == []
    assert "120 of 120 closed rounds were cancelled" in charts
    assert "The line is cut off" in charts


async def test_charts_count_only_their_window(database, database_url):
    day = 216_000
    chain_days_apart = landed(*mines_round(nonce=0, bust=True), *mines_round(nonce=1))
    for transaction in chain_days_apart[2:]:
        transaction["slot"] += 3 * day
        transaction["blockTime"] += 3 * 86_400
    store(database, chain_days_apart)
    async with website(database_url) as site:
        # The win pays 1.2792 times its stake, and the bust nothing.
        for window, paid in {"1h": "127.9", "1d": "127.9", "7d": "64.0", "all": "64.0"}.items():
            page = words(await read(site, f"/charts?window={window}"))
            assert f"{paid}% of stakes paid back, against 98.5% expected" in page, window


async def test_charts_span_no_more_than_the_audit(database, database_url):
    transactions = landed(*mines_round())
    store(database, transactions)
    closed = datetime.fromtimestamp(transactions[-1]["blockTime"], UTC)
    async with website(database_url) as site:
        for window in ("1h", "1d", "7d", "all"):
            page = words(await read(site, f"/charts?window={window}"))
            assert f"to {closed.day} {closed:%b %Y, %H:%M} UTC, ending" in page, window
            assert f"{closed.day} {closed:%b %Y}, {closed.hour - 1}:" in page, window


async def test_a_changed_term_goes_by_its_name(database, database_url):
    edges = [150] * 5 + [900] + [150] * 5
    played = [mines_round(bytes([n]) * 32, edge_bps=edge) for n, edge in enumerate(edges, 1)]
    (finding,) = store(database, landed(*(each for pair in played for each in pair)))["findings"]
    assert "the edge was" in finding["message"]
    async with website(database_url) as site:
        assert "the edge was 9%" in words(await read(site, "/findings"))
        assert "el margen fue de 9 %" in words(await read(site, "/findings?lang=es"))


async def test_a_players_luck_and_history(database, database_url):
    played = [mines_round(nonce=nonce, mines=5, picks=0, bust=True) for nonce in range(60)]
    store(database, landed(*(tuple(each) for each in played), *mines_round(BOB)))
    async with website(database_url) as site:
        for path, others in ((f"/players/{to_base58(ALICE)}", 0), ("/rounds", 1)):
            first, seen = await read(site, path), []
            page = first
            while page:
                seen += re.findall(
                    r'href="/rounds/mines/([^"]+)"', page.partition('<table class="rounds')[2]
                )
                older = re.search(r'rel="next" href="([^"]+)"', page)
                page = older and await read(site, older[1])
            assert seen[others:] == [round_id(ALICE, nonce) for nonce in reversed(range(60))]
        luck = words(await read(site, f"/players/{to_base58(ALICE)}"))
    # Sixty first picks, each with 5 chances in 25: a mean of 12 and a deviation of 3.1.
    assert "Far worse than chance explains" in luck
    assert "Mines hit 60 The odds predict 12.0 ± 6.2" in luck


async def test_lesser_findings_hide_no_proof_from_a_player(database, database_url):
    start, settle = mines_round()
    store(database, landed(start, replace(settle, payout=settle.payout - 1)))
    later = [round_id(ALICE, nonce) for nonce in range(1, 7)]
    report(database, *(Finding(check="round_overdue", game="mines", round=e) for e in later))
    async with website(database_url) as site:
        page = await read(site, f"/players/{to_base58(ALICE)}")
        feed = await read(site, "/feed.atom")
    assert 'data-state="proof"' in page
    assert "Expected: 0.0012792 SOL. Observed: 0.001279199 SOL." in words(feed)


async def test_a_page_that_takes_no_filter_says_so(database, database_url):
    finding = Finding(check="void_rate", game="mines")
    report(database, finding)
    async with website(database_url) as site:
        for path in ("/charts", f"/findings/{finding.id}", "/reports", "/reports/2026-09.json"):
            assert "That filter cannot be used here" in await read(site, f"{path}?game=crash", 422)
            assert await site.status(f"{path}?from=2026-09-21") == 422


async def test_findings_filter_and_page(database, database_url):
    overdue = [Finding(check="round_overdue", game="crash", round=str(n)) for n in range(30)]
    gap = Finding(check="coverage_gap")
    ended = Finding(check="void_rate", game="mines", resolved=True)
    report(database, Finding(check="seed_reuse", game="mines", round="a:1"), gap, ended)
    report(database, *overdue)
    with database.write() as session:
        session.findings.withdraw([gap.id])
    async with website(database_url) as site:

        async def listed(query):
            page = await read(site, f"/findings?{query}")
            return re.findall(r"<code>([a-z_]+)</code>", page), re.search(
                r'rel="next".*(before=\d+)', page
            )

        first, older = await listed("severity=&check=&game=&status=")
        rest, end = await listed(older[1])
        assert (first + rest, end) == (["round_overdue"] * 30 + ["void_rate", "seed_reuse"], None)
        assert (await listed("severity=critical"))[0] == ["seed_reuse"]
        assert (await listed("game=mines&status=open"))[0] == ["seed_reuse"]
        assert (await listed("status=resolved"))[0] == ["void_rate"]
        assert (await listed("status=withdrawn"))[0] == ["coverage_gap"]
        assert (await listed("severity=info&check=seed_reuse"))[0] == []


async def test_search_takes_what_people_paste(database, database_url):
    start, settle = mines_round()
    again = mines_round(nonce=1), mines_round(nonce=1, seed=b"2" * 32)
    transactions = landed(start, settle, *crash_round(7), *again[0], *again[1])
    store(database, transactions)
    mines = f"/rounds/mines/{round_id(ALICE, 0)}"
    async with website(database_url) as site:
        for query, path in {
            signature(transactions[0]): mines,
            f"https://solscan.example/tx/{signature(transactions[1])}?cluster=devnet": mines,
            round_id(ALICE, 0): mines,
            start.commit_hash.hex(): mines,
            "Crash #7": "/rounds/crash/7",
            "#7": "/rounds/crash/7",
        }.items():
            response = await site.request("/search", params={"q": query}, allow_redirects=False)
            assert response.headers["Location"] == path
        assert f"{round_id(ALICE, 1)}~2" in await read(site, f"/search?q={round_id(ALICE, 1)}")
        assert "user account" in await read(site, f"/search?q={to_base58(BOB)}")


async def test_bad_input_gets_a_page_and_stays_text(database, database_url):
    store(database, data.history()[:10])
    async with website(database_url) as site:
        for text in ('"><script>alert(1)</script>', "\0", "' OR 1=1 --", "9" * 400, "٣", "{t}"):
            query = quote(text, safe="")
            response = await site.request(f"/search?q={query}")
            assert response.status == 200
            assert "<script>alert" not in await response.text()
            for path in ("/rounds/crash/", "/players/", "/"):
                assert "Not found" in await read(site, path + query, 404)
            for path in (
                "/rounds?before=",
                "/findings?before=",
                "/charts?window=",
            ):
                assert "not valid" in await read(site, path + query, 400)
            for path in ("/findings?game=", "/rounds?player=", "/rounds?to=", f"/rounds?{query}="):
                assert "not valid" in await read(site, path + query, 422)
        assert 'href="//' not in await read(site, "//elsewhere.example/", 404)


async def test_absurd_declarations_are_drawn(database, database_url):
    start, settle = mines_round(stake=2**64 - 1)
    most = {"mines_mask": 2**32 - 1, "revealed_mask": 2**32 - 1, "mines_count": 200}
    *opening, close = crash_round(1)
    store(
        database,
        landed(start, replace(settle, **most), *opening, replace(close, crash_point_bps=2**64 - 1)),
    )
    async with website(database_url) as site:
        for path in (f"/rounds/mines/{round_id(ALICE, 0)}", "/rounds/crash/1"):
            assert "<h1>Mismatch</h1>" in await read(site, path)
        for path in (*PAGES, f"/players/{to_base58(ALICE)}"):
            await read(site, path)


async def test_a_pruned_round_keeps_its_verdict_and_offers_no_evidence(database, database_url):
    store(database, landed(*mines_round(bust=True)))
    with database.write() as session:
        assert prune_step(session, data.casino(), 2**40)[0] == 1
    async with website(database_url) as site:
        page = await read(site, f"/rounds/mines/{round_id(ALICE, 0)}")
    assert "<h1>Verified</h1>" in page and "no longer kept" in page
    assert "/evidence" not in page and 'id="rederive"' not in page
