"""Pages, the browser's judge and evidence, from a description alone."""

import json
from random import Random

import pytest

from fairwatch.casinos.described.evaluator import Evaluator, literal
from fairwatch.errors import FairwatchError
from fairwatch.verify.evidence import parse_evidence
from fairwatch.verify.rederivation import rederive_evidence
from fairwatch.verify.verification import _compile
from fairwatch.web.pages.assets import ASSET_VERSION
from tests.described import programs
from tests.described.corpus import EXAMPLES, SCOPE, generated, parsed
from tests.described.programs import played
from tests.described.test_carried import raffles
from tests.described.test_draws import history, switchboard
from tests.described.test_expressions import BY_EXPRESSION
from tests.described.test_shipped import edited, with_faults
from tests.support import chromium
from tests.support.chromium import judge_every_round, rederive
from tests.support.data import casino
from tests.support.one_shot import dice_bet, dice_idl
from tests.support.rounds import landed
from tests.support.service import fairwatch
from tests.support.stored import store
from tests.web.sites import website

pytestmark = chromium.MARKS

WALK = """async ([script, trees, scope]) => {
  const { Evaluator, fromLiteral } = await import(script);
  const literal = (value) =>
    value instanceof Error ? "error"
    : value instanceof Map ? ["record", ...[...value].map(([name, each]) => [name, literal(each)])]
    : Array.isArray(value) ? ["list", ...value.map(literal)]
    : value === null ? ["none"] : [typeof value === "bigint" ? "int" : "bytes", String(value)];
  const values = [];
  for (const tree of JSON.parse(trees)) {
    const evaluator = new Evaluator();
    const value = literal(await evaluator.attempt(tree, fromLiteral(scope)));
    values.push([value, Math.max(evaluator.left, -1)]);
  }
  return JSON.stringify(values);
}"""


@pytest.fixture
def database_url(sqlite_url):
    return sqlite_url


def keep(database, ledger):
    with database.write() as session:
        session.history.record_hashes(ledger.records)
    return store(database, ledger.transactions, ledger.casino)


async def test_python_and_the_browser_agree_on_a_generated_corpus(page, database_url):
    random = Random(15)
    sources = [*dict(EXAMPLES), *(generated(random) for _ in range(2000))]
    trees = [parsed(each) for each in sources]
    expected = []
    for tree in trees:
        value = (evaluator := Evaluator()).attempt(tree, SCOPE)
        value = "error" if isinstance(value, Exception) else literal(value)
        expected.append([value, max(evaluator.left, -1)])
    async with website(database_url) as site:
        await page.goto(f"{site.url}/about")
        given = [f"/static/{ASSET_VERSION}/expression.js", json.dumps(trees), literal(SCOPE)]
        walked = json.loads(await page.evaluate(WALK, given))
    assert 300 < sum(value == "error" for value, _ in expected) < 1000
    assert [
        s for s, one, other in zip(sources, expected, walked, strict=True) if one != other
    ] == []


@pytest.mark.parametrize(
    ("program", "count"),
    [
        (programs.degen_roulette, 32),
        (programs.fabel_flip, 32),
        (programs.ox_roulette, 12),
        (programs.xone_mines, 32),
        (programs.spinx, 16),
    ],
)
async def test_the_browser_and_each_evidence_file_reach_the_stored_verdict(
    page, database, database_url, program, count
):
    ledger, expected = with_faults(program, count)
    keep(database, ledger)
    async with website(database_url, ledger.casino) as site:
        rounds = await judge_every_round(page, site)
        accused = [each for each in rounds if each.verdict == "mismatch"]
        for each in (*accused, rounds[0]):
            text = json.dumps(await site.json(f"/api/v1{each.round}/evidence"))
            evidence = parse_evidence(text.encode(), "file")
            rederived, faults = rederive_evidence(evidence, _compile(evidence))
            assert (rederived.round.verdict, faults) == (each.verdict, [])
    assert [each for each in rounds if each.disagreements()] == []
    proved = [c for each in accused for c, status in each.browser.items() if status == "failed"]
    assert sorted(proved) == [each for each in expected if each != "seed_reuse"]
    played_out = (e for e in rounds if e.verdict == "verified" and len(e.python) > 1)
    assert {each.conclusion for each in played_out} == {"passed"}


async def test_the_browser_reads_functions_and_carried_values(page, database, database_url):
    keep(database, ledger := raffles(9, short=(7,)))
    async with website(database_url, ledger.casino) as site:
        rounds = await judge_every_round(page, site)
    assert sorted(each.browser["payout_mismatch"] for each in rounds) == ["failed"] + ["passed"] * 8


async def test_the_browser_has_the_oracles_own_answer(page, database, database_url, tmp_path):
    ledger = history(tmp_path, switchboard, {33: "value", 34: "unseen"}, 35, repeats=False)
    keep(database, ledger)
    async with website(database_url, ledger.casino) as site:
        rounds = await judge_every_round(page, site)
    results = sorted(each.browser["result_mismatch"] for each in rounds)
    assert results == ["failed", "not_run"] + ["passed"] * 33


async def test_the_browser_walks_the_expression_of_dice(page, database, database_url):
    described = casino(dice_idl(), dice=BY_EXPRESSION)
    store(database, landed(dice_bet(2), dice_bet(4, roll=100)), described)
    async with website(database_url, described) as site:
        rounds = await judge_every_round(page, site)
    assert sorted(each.browser["result_mismatch"] for each in rounds) == ["failed", "passed"]


async def test_a_descriptions_text_stays_text_and_verify_needs_only_the_file(
    page, database, database_url, tmp_path
):
    hostile = "<img src=x>\\u001b[2J"
    description = edited(tmp_path, "spinx", "version = 1", f'version = 1\nunseen = ["{hostile}"]')
    text = description.read_text().replace('create.player"', f'create.player # {hostile}"')
    description.write_text(text)
    ledger = played(programs.spinx, 8, {2: "payout"}, description)
    (finding,) = keep(database, ledger)["findings"]
    async with website(database_url, ledger.casino) as site:
        path = f"/rounds/spinx/{finding['round']}"
        assert await rederive(page, site.url + path) == ("failed", ["Payout"])
        for each in ("/", "/findings", f"{path}?lang=es", "/about"):
            assert (await page.goto(site.url + each)).ok
        assert "<img src=x>" in await page.locator("#unseen").inner_text()
        evidence = await site.json(f"/api/v1{path}/evidence")
    printed = fairwatch("verify", "-", input=json.dumps(evidence))
    assert (printed.returncode, "\x1b" in printed.stdout) == (1, False)
    assert "Verdict: mismatch" in printed.stdout
    assert "create.stake + join.stake" in printed.stdout
    evidence["terms"]["description"]["values"]["winner"] = "open('x')"
    with pytest.raises(FairwatchError, match=r"values\.winner: There is no function open"):
        _compile(parse_evidence(json.dumps(evidence).encode(), "file"))
