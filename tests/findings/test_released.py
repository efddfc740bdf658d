"""Against what release 8dad686 printed and stored for the corpus: one record of each form."""

import json
import re
from collections import defaultdict
from contextlib import closing
from hashlib import sha256

import msgspec
import pytest
from sqlalchemy import update

from fairwatch.model.findings import Facts, Finding
from fairwatch.model.values import Amount, English, Tiles, say
from fairwatch.store.alerts import Outbox
from fairwatch.store.database import Database
from fairwatch.store.finding_history import Entry
from fairwatch.store.schema import findings as findings_table
from fairwatch.text.language import LANGUAGES
from fairwatch.text.plain import check_json, facts_json, finding_json, plain
from tests.findings.corpus import histories, store_other_findings, stored_history
from tests.support.data import DATA, ROOT
from tests.web.sites import website

ENTROPY_MEANING = (
    "The slot hash at the close differs from the one at the start",
    "The draw did not use the value that it was bound to: its oracle's answer, or the slot hash "
    "that the start captured",
)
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


def reworded(record):
    """Where today's English differs from that release's."""
    text = json.dumps(record)
    for old, new in (
        (r'tiles (\d+)"', r'tile \1"'),
        (r"(not the configured \d+)", r"\1 bps"),
        (r"at stakes [a-z\d, ]+? we saw", lambda tier: tier[0].replace(",", "")),
        ENTROPY_MEANING,
        (r'"1 mines"', '"1 mine"'),
        (r'"1 bytes ', '"1 byte '),
    ):
        text = re.sub(old, new, text)
    return json.loads(text)


def store_as_released(database, bodies):
    database.migrate("0007")
    with database.write() as session:
        for body in bodies:
            finding = msgspec.json.decode(body, type=Finding)
            session.findings.report([finding])
            session.findings.set_reread(finding.id, "confirmed")
            session.findings.remark([finding.id], Entry("acknowledged", 1, "the auditor"))
            stored = update(findings_table).where(findings_table.c.id == finding.id)
            session.connection.execute(stored.values(body=body))
    database.migrate()


@pytest.fixture
def database(sqlite_url):
    with closing(Database(sqlite_url)) as unmigrated:
        yield unmigrated


@pytest.mark.parametrize("case", RELEASED)
def test_released_fields_keep_their_values_and_every_value_can_be_shown(database, case):
    store_as_released(database, [each["stored"] for each in RELEASED[case]["finding"]])
    checks, missing = [], []
    if case in HISTORIES:
        checks, missing = stored_history(database, *HISTORIES[case])
    else:
        store_other_findings(database)
    with database.read() as session:
        findings = {each.finding.id: each for each in session.findings.page()}
        bodies = {row.id: row.body for row in session.connection.execute(findings_table.select())}
    for old in RELEASED[case]["finding"]:
        finding_id = old["json"]["id"]
        assert released_fields(finding_json(findings[finding_id].finding)) == reworded(old["json"])
        assert findings[finding_id].triage.acknowledged
        assert not json.loads(bodies[finding_id]).keys() & {"expected", "observed", "detail"}
    for old in RELEASED[case]["check"]:
        assert reworded(old) in [released_fields(check_json(each)) for each in checks]
    assert {*reworded(RELEASED[case]["missing"])} <= {*map(plain, missing)}
    for facts in [
        *(each.finding.facts for each in findings.values()),
        *(each.facts() for each in checks),
    ]:
        json.dumps(facts_json(facts))
        for language in LANGUAGES.values():
            shown = "".join(filter(None, language.facts(facts)))
            assert shown and (case == "other" or 'lang="en"' not in shown)


async def test_findings_that_it_stored_open_and_read_well(database, database_url):
    every = [each for case in RELEASED.values() for each in case["finding"]]
    # Cases share their rounds' ids. Of findings with one id, the first is kept.
    old = {each["json"]["id"]: each for each in reversed(every)}
    store_as_released(database, [each["stored"] for each in old.values()])
    async with website(database_url) as site:
        listed = await (await site.request("/api/v1/findings?limit=1000")).json()
        assert len(listed["findings"]) == len(old)
        for each in listed["findings"]:
            released = old[each["id"]]["json"]
            message = released["message"].replace(*ENTROPY_MEANING)
            assert {name: each[name] for name in released} == released | {"message": message}
        page = await (await site.request("/findings?lang=es&check=multiplier_mismatch")).text()
        assert "<dd>1,27×</dd>" in page and "<dd>2,55×</dd>" in page
        page = await (await site.request("/findings?lang=es&check=round_overdue")).text()
        assert "La ronda sigue abierta después de vencer." in page
        assert '<span lang="en">a close by slot 9005</span>' in page


def test_the_text_of_a_game_that_is_gone_is_kept_and_other_facts_stay_typed(database):
    facts = Facts(say("uninstalled.heads"), Amount(5, "mint"))
    body = msgspec.to_builtins(Finding(check="result_mismatch", facts=facts))
    store_as_released(database, [json.dumps(body | {"expected": "heads up", "observed": "5"})])
    with database.read() as session:
        (stored,) = session.findings.page()
        (waiting,) = Outbox(session.connection).take(10)
    assert stored.finding.facts == Facts(English("heads up"), Amount(5, "mint"))
    assert waiting.began and waiting.stored == stored


@pytest.mark.parametrize(("mask", "kept"), [(1 << 4, True), (1 << 5, False)])
def test_an_acknowledgement_outlasts_new_words_but_not_new_figures(database, mask, kept):
    store_as_released(database, ['{"check": "board_mismatch", "observed": "tiles 4"}'])
    with database.write() as session:
        session.findings.report([Finding(check="board_mismatch").saying(observed=Tiles(mask))])
        (stored,) = session.findings.page()
    assert bool(stored.triage.acknowledged) == kept


def test_released_migrations_keep_their_bytes():
    files = (ROOT / "watchdog/fairwatch/store/migrations/versions").glob("000[1-7]_*.py")
    assert {each.name[:4]: sha256(each.read_bytes()).hexdigest()[:16] for each in files} == {
        "0001": "d35345c0c317874e",
        "0002": "8fd6c498a8426470",
        "0003": "f6e963cf5e3666cb",
        "0004": "e3a5ab629f080900",
        "0005": "dafa04e83b4e02e6",
        "0006": "d91e892f8b5b2ac0",
        "0007": "8c71a1358f6f68ab",
    }
