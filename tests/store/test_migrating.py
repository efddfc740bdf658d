"""Who may migrate a database, and the mending of one that was migrated under a running service.

In `database-0007`, the second release stored 120 transactions of the sample history.

In `database-0007-overtaken`, the first release stored 120 transactions of the sample history. The
second release's `findings list` then migrated the file, and its `findings acknowledge` took
`seed_reuse` and `seed_reuse_consecutive`. The first release went on: it withdrew `seed_reuse`,
raised it again, and stored the rest of the history.
"""

import gzip
import json
import sqlite3
from contextlib import closing, contextmanager

import pytest

from fairwatch.engine.storage import StoredRound
from fairwatch.model.rounds import NO_CONTEXT, Round
from fairwatch.store.database import Database, copy_rows
from fairwatch.store.finding_lists import FindingFilter, count_findings
from tests.support.data import DATA, EXPECTED, IDL, audit, history
from tests.support.service import fairwatch, free_port
from tests.support.stored import upgraded

FIRST, SECOND, OVERTAKEN = "database-0001", "database-0007", "database-0007-overtaken"
DAY = history()[0]["blockTime"] // 86_400


def restored(path, sample):
    with closing(sqlite3.connect(path)) as connection:
        dump = (DATA / "released" / f"{sample}.sql.gz").read_bytes()
        connection.executescript(gzip.decompress(dump).decode())
    return f"sqlite:///{path}"


def rows(database, query):
    with database.read() as session:
        return sorted(map(tuple, session.connection.exec_driver_sql(query)))


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


@contextmanager
def copied(name, database_url, folder):
    with (
        closing(Database(restored(folder / "sample.db", name))) as sample,
        closing(Database(database_url)) as database,
    ):
        database.migrate("0007")
        copy_rows(sample, database, lambda _rows: None)
        if not database.is_sqlite:
            with database.write() as session:
                session.connection.exec_driver_sql("SELECT setval('finding_history_seq_seq', 99)")
        yield database


@pytest.fixture
def overtaken(database_url, tmp_path):
    with copied(OVERTAKEN, database_url, tmp_path) as database:
        yield database


def test_every_round_and_finding_is_found_by_its_day_again(overtaken):
    def listed():
        with overtaken.read() as session:
            days = range(DAY, DAY + 1)
            spans = {(e.game, e.verdict): e.rounds for e in session.rounds.days.spans(days)}
            return spans, count_findings(session, FindingFilter(days=days)).rows

    rounds = {(game, v): n for game, of in EXPECTED["rounds"].items() for v, n in of.items()}
    spans, findings = listed()
    assert sum(spans.values()) < sum(rounds.values())
    assert findings < len(EXPECTED["findings"])
    overtaken.migrate()
    assert listed() == (rounds, len(EXPECTED["findings"]))


def test_histories_are_completed_and_a_lapsed_acknowledgement_silences_nothing(overtaken):
    overtaken.migrate()
    with overtaken.read() as session:
        lives = {
            each.finding.check: (
                [entry.kind for entry in session.findings.history.of(each.finding.id)],
                each.triage.acknowledged is not None,
            )
            for each in session.findings.page()
        }
        totals = session.tallies.totals()["mines"]
    assert lives.pop("seed_reuse") == (["raised", "acknowledged", "raised_again"], False)
    assert lives.pop("seed_reuse_consecutive") == (["raised", "acknowledged"], True)
    assert [*lives.values()] == [(["raised"], False)] * len(lives) != []
    acknowledged = {name: n for name, n in totals.items() if name.startswith("acknowledged")}
    assert acknowledged == {"acknowledged:seed_reuse_consecutive": 1}


def test_rounds_that_the_first_release_went_on_to_weigh_are_not_weighed_again(overtaken):
    ended = "SELECT id FROM late_rounds JOIN rounds USING (id, game) WHERE closed"
    assert rows(overtaken, ended)
    overtaken.migrate()
    assert rows(overtaken, ended) == []


def test_a_sound_database_keeps_its_rows(database_url, tmp_path):
    queries = [
        "SELECT day, game, verdict, began, rounds FROM round_days WHERE rounds > 0",
        "SELECT id, status FROM findings",
        *(f"SELECT * FROM {each}" for each in ("rounds", "finding_history", "late_rounds")),
    ]
    with copied(SECOND, database_url, tmp_path) as database:
        before = [rows(database, each) for each in queries]
        tallies = rows(database, "SELECT * FROM tallies WHERE value <> 0")
        database.migrate()
        assert [rows(database, each) for each in queries] == before
        assert {*rows(database, "SELECT * FROM tallies")} >= {*tallies} != set()


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["findings", "list"], 0),
        (["report", "--idl", IDL], 1),
        (["reaudit", "--idl", IDL, "--dry-run"], 1),
        (["reaudit", "--idl", IDL], 2),
        (["findings", "acknowledge", "--check", "seed_reuse", "--by", "a", "-m", "Seen"], 2),
        (["findings", "note", "180c", "--by", "a", "-m", "Seen"], 2),
        (["findings", "accept", "--upgrade", "--from-slot", 1, "--by", "a", "-m", "Told"], 2),
    ],
)
def test_no_other_command_touches_an_earlier_releases_database(command, status, tmp_path):
    url = restored(tmp_path / "old.db", FIRST)
    before = contents(tmp_path)
    result = fairwatch(*command, "--db", url, env={"TMPDIR": str(tmp_path)})
    assert (result.returncode, "`fairwatch migrate`" in result.stderr) == (status, status == 2)
    assert contents(tmp_path) == before


def test_an_earlier_releases_findings_are_listed_as_they_will_be_after_the_migration(
    overtaken, database_url
):
    listed = fairwatch("findings", "list", "--json", "--db", database_url).stdout
    assert len(json.loads(listed)["findings"]) == len(audit(history())["findings"])
    assert overtaken.revision() == "0007"
    overtaken.close()
    assert "from revision 0007" in fairwatch("migrate", "--db", database_url).stdout
    assert overtaken.is_current()
    assert fairwatch("findings", "list", "--json", "--db", database_url).stdout == listed


@pytest.mark.parametrize("command", [["migrate"], ["reaudit", "--idl", IDL]])
def test_only_run_creates_a_database(command, database_url, tmp_path):
    (tmp_path / "fairwatch.db").touch()
    for url in (database_url, f"sqlite:///{tmp_path}/absent.db"):
        result = fairwatch(*command, "--db", url)
        assert (result.returncode, "no such database" in result.stderr) == (2, True)
    assert contents(tmp_path) == {"fairwatch.db": b""}


@pytest.mark.parametrize("command", [["migrate"], ["run", "--idl", IDL]])
def test_a_sqlite_file_is_not_migrated_under_a_running_service(command, tmp_path):
    url = restored(tmp_path / "old.db", FIRST)
    with closing(sqlite3.connect(tmp_path / "old.db", isolation_level=None)) as service:
        service.execute("PRAGMA journal_mode = WAL")
        service.execute("UPDATE state SET value = value")
        env = {
            "FAIRWATCH_LISTEN": "127.0.0.1:0",
            "FAIRWATCH_RPC": f"http://127.0.0.1:{free_port()}",
        }
        result = fairwatch(*command, "--db", url, env=env)
        assert (result.returncode, "another process has it open" in result.stderr) == (2, True)
        assert service.execute("SELECT * FROM alembic_version").fetchall() == [("0001",)]
        service.execute("UPDATE state SET value = value")
    assert fairwatch("migrate", "--db", url).returncode == 0


def test_an_earlier_round_that_goes_takes_back_only_what_the_migration_counted(database, tmp_path):
    startless = Round("mines", "a:1", "a", 1, "s", 5, None, None, "unverifiable", close_slot=5)
    startless.unopened = startless.obscured = startless.sent_by_player = True
    stored = StoredRound(startless, NO_CONTEXT, [], 1)
    with database.write() as session:
        session.rounds.save([(None, stored)])
    with upgraded(database, tmp_path) as session:
        session.rounds.save([(stored, None)])
        assert session.tallies.total("mines", "with_stake:unverifiable") == 0
