"""ORE from a node, among stakes that mention the same account."""

from fairwatch.rpc import connect
from fairwatch.service.range_audit import audit_range
from fairwatch.sim.chain import Archive, Chain
from fairwatch.sim.node import Node
from fairwatch.text.plain import report_json
from fairwatch.verify.on_chain import find_rounds
from tests.support.data import outline
from tests.support.ore import FIRST_ID, FIRST_SLOT, ORE, ore_casino, ore_round
from tests.support.rounds import signature
from tests.support.service import eventually, watching

STAKES = 400
ROUNDS = [
    ore_round(0),
    ore_round(1, stakes=STAKES, apart=True),
    ore_round(2, stakes=STAKES, apart=True, fallback=1, delay=0),
    ore_round(3, stakes=STAKES),
]
HISTORY = [each for own in ROUNDS for each in own]
EXPECTED = (
    {"ore": {"verified": 2, "unverifiable": 2}},
    [("entropy_predictable", "ore", str(FIRST_ID + 2))],
)


def archive_of(history):
    archive = Archive(Chain(program=ORE), slot_hashes=False)
    archive.add(history)
    archive.slot += 100 * bool(history)
    return archive


def service(node, url):
    return watching(node, db=url, profile="ore", idl=None, from_slot=FIRST_SLOT)


async def test_live_stakes_are_not_fetched(sqlite_url):
    archive = archive_of([])
    async with Node(archive) as node, service(node, sqlite_url) as client:
        await client.ready()
        await eventually(lambda: node.subscribers)
        archive.add(HISTORY)
        archive.slot += 100
        assert outline(await client.audited(HISTORY[-1]["slot"])) == EXPECTED
        page = await (await client.request(f"/rounds/ore/{FIRST_ID + 1}")).text()
    assert page.count('class="won"') == 1
    assert node.requests["getTransaction"] < STAKES / 4


async def test_a_backfill_passes_over_the_stakes(sqlite_url):
    async with Node(archive_of(HISTORY)) as node, service(node, sqlite_url) as client:
        assert outline(await client.audited(HISTORY[-1]["slot"])) == EXPECTED
    assert node.requests["getTransaction"] < STAKES / 2


async def test_so_do_a_range_and_a_search_from_a_sample():
    async with Node(archive_of(HISTORY)) as node, connect([node.url], 5000) as rpc:
        audited = await audit_range(rpc, ore_casino(), FIRST_SLOT, None, lambda *_: None)
        assert outline(report_json(audited.report)) == EXPECTED
        assert node.requests["getTransaction"] < STAKES / 2
        found = await find_rounds(rpc, ore_casino(), signature(ROUNDS[1][-2]), 150, lambda _: None)
    assert [(each.round.id, each.round.verdict) for each in found.judgements] == [
        (str(FIRST_ID + 1), "verified")
    ]
