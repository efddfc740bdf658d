"""Every check leads to all that is behind it: on its page, in the API and as a file."""

import csv
import html
import io
import re
from contextlib import closing

import pytest
import pytest_asyncio
from msgspec.structs import replace
from sqlalchemy import insert

from fairwatch.chain.keys import to_base58
from fairwatch.model.coverage import (
    predictable_finding,
    range_gap,
    surplus_finding,
    unaudited_finding,
)
from fairwatch.model.findings import CRITICAL_CHECKS, SEVERITY_OF, Citation, Finding
from fairwatch.model.rounds import WRAPPED_SOL, Posting
from fairwatch.model.values import Amount
from fairwatch.reports.witnesses import Witness
from fairwatch.signals.state import StartSample
from fairwatch.sim import wire
from fairwatch.store.database import Database
from fairwatch.store.finding_history import Entry
from fairwatch.store.finding_lists import cite
from fairwatch.store.schema import flows
from fairwatch.store.signals import save_late
from tests.adversary.test_signers import SOL, STRANGER, UNKNOWN, Floor
from tests.findings.test_life import play
from tests.support import data
from tests.support.rounds import ALICE, BOB, digest, landed, mines_round, round_id, signature
from tests.support.stored import store
from tests.web.sites import website

in_module_loop = pytest.mark.asyncio(loop_scope="module")

LISTS = "rounds", "transactions", "movements"
FIRST, LAST = 1, 2**40
WON, LOST, VOID, OPEN, UNOPENED, MANY = 30, 4, 3, 2, 1, 60
EVERY = WON + LOST + VOID + OPEN + UNOPENED
FORMULA = "=1+1"


def history():
    for nonce in range(WON + LOST):
        yield from mines_round(ALICE, nonce, bust=nonce >= WON)
    for nonce in range(VOID):
        start, _ = mines_round(BOB, nonce)
        yield from (start, wire.MinesCancelled(BOB, nonce, start.amount))
    yield from (mines_round(digest(number))[0] for number in range(OPEN))
    yield mines_round(digest("no start"))[1]


def ranged(check, **fields):
    return Finding(check=check, game="mines", slot=FIRST, until_slot=LAST, **fields)


def of_bank(check):
    slot = LAST if check == "bank_short" else FIRST
    return Finding(check=check, slot=slot, until_slot=LAST).saying(observed=Amount(1, WRAPPED_SOL))


def of_transaction(check):
    return Finding(check=check, subject="sig", signature="sig", slot=FIRST)


OF_A_ROUND = *CRITICAL_CHECKS, "round_overdue", "dust_overdue", "witness_mismatch"
OF_A_ROUND += "draw_rerolled", "draw_withheld", "nodes_disagree"
EXAMPLES = {
    each.check: (each, expected)
    for each, expected in (
        *(
            (Finding(check=check, game="mines", round=round_id(ALICE, 0)), {"rounds": 1})
            for check in (*OF_A_ROUND, "entropy_predictable")
        ),
        (ranged("void_rate"), {"rounds": VOID + OPEN}),
        (ranged("loss_rate"), {"rounds": LOST}),
        (ranged("board_targeting"), {"rounds": LOST}),
        (ranged("lucky_player", player=to_base58(ALICE)), {"rounds": WON}),
        (ranged("result_bias", player=to_base58(ALICE)), {"rounds": WON + LOST}),
        (ranged("return_shortfall", player=to_base58(ALICE)), {"rounds": WON + LOST}),
        (ranged("start_timing"), {"rounds": 1}),
        (ranged("rule_unconfirmed", subject="layout"), {"rounds": UNOPENED}),
        (ranged("unaudited_activity"), {"rounds": UNOPENED, "transactions": MANY}),
        (unaudited_finding("Bonus"), {"transactions": MANY}),
        (range_gap(FIRST, LAST), {"rounds": EVERY}),
        (surplus_finding("mines"), {"rounds": 1}),
        (predictable_finding("mines"), {"rounds": WON + LOST}),
        (of_bank("bank_short"), {"movements": MANY}),
        (of_bank("unexplained_outflow"), {"movements": MANY}),
        (of_bank("winnings_unpaid"), {"rounds": 1}),
        (of_transaction("logs_truncated"), {"transactions": 1}),
        (of_transaction("event_undecodable"), {"transactions": 1}),
        (of_transaction("program_upgraded"), {"transactions": 1, "rounds": EVERY}),
        (of_transaction("authority_changed"), {"transactions": 1, "rounds": EVERY}),
        (Finding(check="program_closed"), {"rounds": OPEN}),
        *(
            (
                Finding(check=check, game="mines", subject="edge_bps", slot=FIRST).saying(
                    observed=data.casino().games["mines"].terms[0].kind(150)
                ),
                {"rounds": EVERY - UNOPENED},
            )
            for check in SEVERITY_OF
            if check.startswith("terms_") and check not in CRITICAL_CHECKS
        ),
    )
}


def plant(session):
    """Alice's first round started late, had a surplus and left a debt."""
    old = session.rounds.get("mines", round_id(ALICE, 0))
    debt = Posting(FIRST, "", WRAPPED_SOL, win="unpaid")
    round_ = replace(old.round, surplus=True, postings=(debt,))
    session.rounds.save([(old, replace(old, round=round_))])
    save_late(session, {("mines", round_.id, round_.start_slot): StartSample(first_passed_slot=1)})
    for check, about in (("unaudited_activity", "mines"), ("event_unaudited", "Bonus")):
        cite(session.connection, (Citation(check, about, 5 + n // 7, f"s{n}") for n in range(MANY)))
    flow = {"token": WRAPPED_SOL, "kind": "unexplained", "holder": FORMULA, "amount": "1"}
    rows = [{**flow, "slot": 5 + n // 7, "signature": f"s{n}"} for n in range(MANY)]
    session.connection.execute(insert(flows), rows)
    session.findings.report(finding for finding, _ in EXAMPLES.values())


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('behind')}/fairwatch.db"
    with closing(Database(url)) as database:
        database.migrate()
        store(database, landed(*history()))
        with database.write() as session:
            plant(session)
        async with website(url) as served:
            served.database = database
            yield served


async def text(site, path):
    reply = await site.request(path)
    assert reply.status == 200
    return await reply.text()


async def listed(site, finding_id, name, limit=17):
    """Every row, on which the pages, their total and the file must agree."""
    rows, cursor = [], ""
    while cursor is not None:
        page = await site.json(
            f"/api/v1/findings/{finding_id}/{name}?limit={limit}&cursor={cursor}"
        )
        rows, cursor = rows + page[name], page["next"]
    assert (page["total"], page["total_exact"]) == (len({*map(str, rows)}), True)
    file = await text(site, f"/api/v1/export/findings/{finding_id}/{name}.csv")
    signatures = [each["signature"] for each in csv.DictReader(io.StringIO(file))]
    assert signatures == [each["signature"] for each in rows]
    return rows


@in_module_loop
@pytest.mark.parametrize("check", SEVERITY_OF)
async def test_every_check_leads_to_all_that_is_behind_it(site, check):
    finding, expected = EXAMPLES[check]
    counts = {name: len(await listed(site, finding.id, name)) for name in LISTS}
    assert expected and counts == dict.fromkeys(LISTS, 0) | expected
    page = await text(site, f"/findings/{finding.id}")
    for name, count in expected.items():
        assert f'id="total-{name}">{count} ' in page
        assert f'"/api/v1/export/findings/{finding.id}/{name}.csv"' in page


@in_module_loop
@pytest.mark.parametrize("check", ["event_unaudited", "unexplained_outflow"])
async def test_a_findings_page_turns_to_the_end_of_its_list(site, check):
    seen, paths = [], [f"/findings/{EXAMPLES[check][0].id}"]
    while paths:
        page = await text(site, html.unescape(paths[0]))
        seen += re.findall(r"/tx/(s[0-9]+)", page)
        paths = re.findall(r'href="([^"]+)"[^>]*>Older', page)
    assert sorted(seen) == sorted(f"s{n}" for n in range(MANY))


@in_module_loop
async def test_a_file_keeps_text_as_text_and_refuses_what_names_nothing(site):
    folder = f"/api/v1/export/findings/{EXAMPLES['bank_short'][0].id}"
    assert (await text(site, f"{folder}/movements.csv")).count(f",'{FORMULA},") == MANY
    assert await site.status(f"{folder}/rounds.csv?cursor=5.1") == 422
    assert await site.status(f"/api/v1/export/findings/{'0' * 24}/rounds.csv") == 404


@in_module_loop
async def test_witnessed_rows_are_listed_and_their_finding_leads_to_them(site):
    rows = [Witness(None, round_id(ALICE, n), (3, n), True, "ana", "") for n in range(3)]
    with site.database.write() as session:
        session.witnesses.add(rows)
        session.witnesses.retract([rows[0].id], Entry("withdrawn", 5, "bo", "A slip"))
    first = await site.json("/api/v1/witnesses?limit=2")
    rest = await site.json(f"/api/v1/witnesses?limit=2&cursor={first['next']}")
    ids = [each["id"] for each in first["witnesses"] + rest["witnesses"]]
    assert (ids, rest["next"]) == (sorted(each.id for each in rows), None)
    page = await text(site, f"/findings/{EXAMPLES['witness_mismatch'][0].id}")
    [own] = (await site.json(re.search(r'"(/api/v1/witnesses[^"]+)', page)[1]))["witnesses"]
    assert (own["picks"], own["by"], own["retraction"]["reason"]) == ([3, 0], "ana", "A slip")


async def test_a_list_that_pruning_has_shortened_says_so(database, database_url):
    late = ranged("start_timing")
    with database.write() as session:
        session.findings.report([late])
        session.state.put("pruned_slot", 10**6)
    async with website(database_url) as site:
        page = await site.json(f"/api/v1/findings/{late.id}/rounds")
        assert (page["pruned"], page["total_exact"]) == (True, False)
        assert "Pruning has removed" in await text(site, f"/findings/{late.id}")


async def test_changed_terms_lead_to_every_round_that_had_them(database, database_url):
    played = play(*[150] * 8, 200, *[150] * 3, *[200] * 1100, *[300] * 20, *[200] * 3)
    found = store(database, played)["findings"]
    changed = [each for each in reversed(found) if each["check"] == "terms_changed"]
    async with website(database_url) as site:
        counts = [len(await listed(site, each["id"], "rounds", 1000)) for each in changed[1:]]
    assert counts == [1100, 20]


@pytest.mark.parametrize("how", ["by number", "by money", "by strangers"])
async def test_what_we_could_not_read_leads_to_its_transactions(database, database_url, how):
    floor, sent = Floor(database), set()
    for _ in range(30):
        before = len(floor.scene.transactions)
        if how == "by number":
            floor.send(floor.operator, flood=True)
        elif how == "by money":
            floor.send(STRANGER, floor.operator, flood=True, gain=-SOL)
        else:
            floor.send(STRANGER, events=[UNKNOWN], gain=-SOL)
        sent |= {signature(each) for each in floor.scene.transactions[before:]}
    floor.judged()
    async with website(database_url, floor.scene.casino) as site:
        check = "logs_truncated" if how == "by strangers" else "unaudited_activity"
        [finding] = (await site.json(f"/api/v1/findings?check={check}&status=open"))["findings"]
        rows = await listed(site, finding["id"], "transactions")
    assert len(rows) == 30 and {each["signature"] for each in rows} <= sent


async def test_rounds_with_no_start_lead_from_their_warning(database, database_url):
    rounds = [mines_round(ALICE, nonce) for nonce in range(101)]
    shown = (event for nonce, both in enumerate(rounds) for event in both[nonce % 2 :])
    store(database, landed(*shown), up_to=2**30)
    async with website(database_url) as site:
        [finding] = (await site.json("/api/v1/findings?check=unaudited_activity"))["findings"]
        rows = await listed(site, finding["id"], "transactions")
    assert {each["round"] for each in rows} == {round_id(ALICE, n) for n in range(1, 101, 2)}


async def test_undecodable_events_of_a_later_version_grow_their_doubt(database, database_url):
    starts = (bytes(mines_round(digest(number))[0]) for number in range(6))
    played = landed(*(start[:8] + b"\x09" + start[9:20] for start in starts))
    extents = []
    for part in (played[:2], played[:2], played[2:]):
        store(database, part)
        with database.read() as session:
            [doubt] = session.findings.page(check_name="rule_unconfirmed")
        extents.append(doubt.finding.extent)
    assert extents == [2, 2, 6]
    async with website(database_url) as site:
        assert len(await listed(site, doubt.finding.id, "transactions")) == 6
