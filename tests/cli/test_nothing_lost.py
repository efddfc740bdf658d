"""No command destroys a file that it was not asked to replace, or leaves one of its own behind."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fairwatch.casinos.described.schema import SHIPPED
from fairwatch.cli.app import app
from fairwatch.cli.outputs import writing
from fairwatch.errors import FairwatchError
from fairwatch.service.saving import saving_to
from tests.support import data
from tests.support.service import COMMAND, PATIENCE_SECONDS, free_port

CONFIG = """
idl = "idl.json"
db = "sqlite:///watch.db"
upgrades = [{ from_slot = 500000000, idl = "later.json" }]
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.write_lines(tmp_path / "saved.jsonl", data.history()[:9])
    for name in ("idl.json", "later.json"):
        shutil.copy(data.IDL, name)
    shutil.copy(SHIPPED / "ox_roulette.toml", "game.toml")
    Path("watch.toml").write_text(CONFIG)
    for name in ("watch.db", "other.db"):
        with closing(sqlite3.connect(name)) as connection:
            connection.execute("CREATE TABLE state (name)")
    Path("watch.db-wal").write_text("commits")
    return tmp_path


def contents(folder):
    return {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def invoke(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def assert_refused(folder, *arguments):
    before = contents(folder)
    with pytest.raises(FairwatchError, match=r"would overwrite .* another name"):
        invoke(*arguments)
    assert contents(folder) == before


def nowhere():
    return "--rpc", f"http://127.0.0.1:{free_port()}"


def other_names(name):
    Path("soft").symlink_to(name)
    Path("hard").hardlink_to(name)
    Path("here").symlink_to(".")
    return name, Path(name).absolute(), "soft", "hard", f"here/{name}"


@pytest.mark.parametrize(
    "victim", ["saved.jsonl", "watch.toml", "idl.json", "later.json", "watch.db", "watch.db-wal"]
)
def test_no_output_replaces_an_input_under_any_name(folder, victim, monkeypatch):
    monkeypatch.setenv("FAIRWATCH_CONFIG", "watch.toml")
    for name in other_names(victim):
        for flag in ("--csv", "--html", "--rounds"):
            assert_refused(folder, "report", "saved.jsonl", flag, name)
        for command in ("audit", "report") if victim != "saved.jsonl" else ():
            assert_refused(folder, command, *nowhere(), "--from-slot", 1, "--save", name)


@pytest.mark.parametrize(
    "arguments",
    [
        "--db sqlite:///watch.db --csv watch.db",
        "--db sqlite:///watch.db --csv watch.db-shm",
        "saved.jsonl --description game.toml --csv game.toml",
        "saved.jsonl --idl idl.json --csv other.db",
        "saved.jsonl --idl idl.json --csv other.db-wal",
        "saved.jsonl --idl idl.json --csv new --html ./new",
    ],
)
def test_nor_a_description_any_database_or_another_output(folder, arguments):
    assert_refused(folder, "report", *arguments.split())


def test_nor_the_transactions_that_are_being_saved(folder):
    assert_refused(folder, "report", *nowhere(), "--from-slot", 1, "--save", "a", "--csv", "a")


def test_init_replaces_no_database_even_by_force(folder):
    Path("other.db").rename("fairwatch.toml")
    assert_refused(folder, "init", data.history()[0]["transaction"]["signatures"][0], "--force")


def test_an_output_replaces_its_own_file_through_a_link_and_no_other(folder):
    Path("saved.jsonl").rename("out.csv.partial")
    Path("out.csv").write_text("earlier")
    Path("out.csv").chmod(0o600)
    Path("link").symlink_to("out.csv")
    before = contents(folder)
    for name in ("out.csv", "link"):
        discarded = "--html", os.devnull, "--csv", os.devnull
        invoke("report", "out.csv.partial", "--idl", "idl.json", "--rounds", name, *discarded)
    changed = {each.name for each, now in contents(folder).items() if before.get(each) != now}
    assert changed == {"out.csv", "link"}
    assert (Path("link").is_symlink(), Path("out.csv").stat().st_mode & 0o777) == (True, 0o600)


@pytest.mark.parametrize("name", ["saved.jsonl", "link", "new"])
def test_an_output_that_fails_half_way_leaves_what_was_there(folder, name):
    Path("link").symlink_to("saved.jsonl")
    before = contents(folder)
    with pytest.raises(FairwatchError, match="No space left"), writing(Path(name)) as file:
        file.write("half" * 10_000)
        raise OSError(28, "No space left on device")
    assert contents(folder) == before


def saved_lines(path):
    with saving_to(path) as saved:
        for each in data.history()[:2]:
            saved.add(json.dumps(each).encode(), data.parsed(each))
    return path.read_bytes().splitlines(keepends=True)


@pytest.mark.parametrize(
    "text",
    [
        b'{"slot":5,"note":"mine"}',
        b'{"slot":5,"note":"unfinis',
        b'{"slot":5,"blockTime":7}',
        b'{"slot":5,"blockTime":7}{"slot":6',
        b'{"slot":5,"blockTime":7}\n',
        b'{"slot":5,"meta":"\xff',
        b'{\n  "slot": 5\n}',
        b"\n \nnotes",
        b" ",
        json.dumps(data.history()[0]).encode(),
    ],
    ids=lambda text: repr(text[:40]),
)
@pytest.mark.parametrize("ours_first", [0, 1])
def test_save_leaves_a_strangers_text_as_it_was(tmp_path, text, ours_first):
    path = tmp_path / "file"
    text = b"".join(saved_lines(path)[:ours_first]) + text
    path.write_bytes(text)
    with pytest.raises(FairwatchError, match="Cannot resume"), saving_to(path) as saved:
        [*saved.read()]
    assert path.read_bytes() == text


def test_save_resumes_wherever_its_last_line_was_cut(tmp_path):
    path = tmp_path / "file"
    first, second = saved_lines(path)
    cuts = [(first + second[:at], first) for at in range(len(second) - 1)]
    for cut, kept in [*cuts, (first + second[:-1], first + second), (first[:200], b"")]:
        path.write_bytes(cut)
        with saving_to(path) as saved:
            assert len([*saved.read()]) == kept.count(b"\n")
        assert path.read_bytes() == kept


# The command, held where its copy of the database is complete.
HELD = """
import sys
from fairwatch.cli import app, reaudit
reaudit.judge_again = lambda *_, **__: (print("held", flush=True), sys.stdin.read())
app.main()
"""
SIGNALS = [signal.SIGTERM, signal.SIGHUP, signal.SIGINT]


def started(command, scratch):
    def heed_signals():
        for each in SIGNALS:
            signal.signal(each, signal.SIG_DFL)

    return subprocess.Popen(
        [*map(str, command)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=heed_signals,
    )


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_leaves_no_copy_of_the_database(number, database, database_url, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    dry_run = "reaudit", "--dry-run", "--idl", data.IDL, "--db", database_url
    with started([sys.executable, "-c", HELD, *dry_run], scratch) as child:
        assert child.stdout.readline() == b"held\n"
        assert contents(scratch)
        child.send_signal(number)
        assert child.wait(PATIENCE_SECONDS) == 128 + number
    assert [*scratch.iterdir()] == []


def test_a_signal_leaves_no_half_of_a_report(folder):
    os.mkfifo("slow")
    before = contents(folder)
    report = "report", "slow", "--idl", "idl.json", "--rounds", "saved.jsonl"
    with started([*COMMAND, *report], folder) as child, Path("slow").open("wb"):
        assert len(contents(folder)) == len(before) + 1
        child.terminate()
        assert child.wait(PATIENCE_SECONDS) == 128 + signal.SIGTERM
    assert contents(folder) == before


def test_closing_the_demos_terminal_leaves_nothing(tmp_path):
    with started([*COMMAND, "demo", "--listen", "127.0.0.1:0"], tmp_path) as child:
        child.stdout.readline()
        assert contents(tmp_path)
        child.send_signal(signal.SIGHUP)
        child.communicate(timeout=PATIENCE_SECONDS)
    assert [*tmp_path.iterdir()] == []
