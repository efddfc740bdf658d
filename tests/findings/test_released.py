"""Against what release 8dad686 printed and stored for the corpus: one record of each form."""

import json
from collections import defaultdict

import pytest
from sqlalchemy import update

from fairwatch.model.findings import Finding
from fairwatch.store.schema import findings as findings_table
from fairwatch.web.pages.language import LANGUAGES
from tests.findings.corpus import histories, store_other_findings, stored_history
from tests.support.data import DATA
from tests.web.sites import website

HISTORIES = histories()
RELEASED = defaultdict(lambda: defaultdict(list))
for line in (DATA / "findings-8dad686.jsonl").read_text().splitlines():
    record = json.loads(line)
    case = record.pop("case")
    for kind, value in record.items():
        RELEASED[case][kind].append(value)


@pytest.fixture
def database_url(sqlite_url):
    return sqlite_url


def released_fields(record):
    return {
        name: value for name, value in record.items() if name not in ("facts", "cause", "extent")
    }


@pytest.mark.parametrize("case", RELEASED)
def test_released_fields_keep_their_values_and_every_value_can_be_shown(database, case):
    checks, missing = [], []
    if case in HISTORIES:
        checks, missing = stored_history(database, *HISTORIES[case])
    else:
        store_other_findings(database)
    with database.read() as session:
        findings = {each.finding.id: each.finding for each in session.findings.page()}
        bodies = {row.id: row.body for row in session.connection.execute(findings_table.select())}
    for old in RELEASED[case]["finding"]:
        finding_id = old["json"]["id"]
        assert released_fields(findings[finding_id].to_json()) == old["json"]
        # So that release still reads what this one stores, as during a rolling update.
        assert released_fields(json.loads(bodies[finding_id])) == json.loads(old["stored"])
    for old in RELEASED[case]["check"]:
        assert old in [released_fields(each.to_json()) for each in checks]
    assert {*RELEASED[case]["missing"]} <= {*map(str, missing)}
    for facts in [*(each.facts for each in findings.values()), *(each.facts() for each in checks)]:
        json.dumps(facts.to_json())
        for language in LANGUAGES.values():
            shown = "".join(filter(None, language.facts(facts)))
            assert shown and (case == "other" or 'lang="en"' not in shown)


async def test_findings_that_it_stored_open_and_read_well(database, database_url):
    every = [each for case in RELEASED.values() for each in case["finding"]]
    # Cases share their rounds' ids. Of findings with one id, the first is kept.
    old = {each["json"]["id"]: each for each in reversed(every)}
    with database.write() as session:
        for finding_id, each in old.items():
            session.findings.report([Finding(**json.loads(each["stored"]))])
            stored = update(findings_table).where(findings_table.c.id == finding_id)
            session.connection.execute(stored.values(body=each["stored"]))
    async with website(database_url) as site:
        listed = await (await site.request("/api/v1/findings?limit=1000")).json()
        assert len(listed["findings"]) == len(old)
        for each in listed["findings"]:
            assert each.items() >= old[each["id"]]["json"].items()
        page = await (await site.request("/findings?lang=es&check=multiplier_mismatch")).text()
        assert "<dd>1,27×</dd>" in page and "<dd>2,55×</dd>" in page
        page = await (await site.request("/findings?lang=es&check=round_overdue")).text()
        assert "La ronda sigue abierta después de vencer." in page
        assert '<span lang="en">a close by slot 9005</span>' in page
