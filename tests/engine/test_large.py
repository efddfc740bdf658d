"""An input that outgrows memory is audited in a temporary file, to the same result."""

import json
from random import Random

import pytest

from fairwatch import scratch
from fairwatch.chain.files import read_files
from fairwatch.engine import large, offline
from fairwatch.engine.offline import OfflineAudit
from fairwatch.errors import FairwatchError
from fairwatch.text.bank import money_json
from fairwatch.text.plain import report_json
from tests.adversary.scenes import Scene
from tests.store.test_one_engine import CASINOS, essentials, generate
from tests.support import data


@pytest.fixture
def outgrow(monkeypatch):
    def limit(transactions, at_once):
        monkeypatch.setattr(scratch, "MOST_IN_MEMORY", transactions)
        monkeypatch.setattr(large, "_AT_ONCE", at_once)
        monkeypatch.setattr(offline, "_BATCH_EVENTS", at_once)

    return limit


def audited(casino, path):
    audit = OfflineAudit(casino)
    for reading in read_files([path], casino.reader):
        audit.add(reading)
    report = audit.close(complete=True)
    rounds = {(each.round.game, each.round.id): each for each in audit.stored_rounds()}
    return report_json(report) | money_json(report), rounds


@pytest.mark.parametrize("name", CASINOS)
@pytest.mark.parametrize("seed", range(15))
def test_rounds_that_collide_in_every_way(outgrow, tmp_path, name, seed):
    random = Random(seed)
    history = generate(name, random)
    arriving = history + random.sample(history, len(history) // 4)
    random.shuffle(arriving)
    path = data.write_lines(tmp_path / "history.jsonl", arriving)
    in_memory, rounds = audited(CASINOS[name], path)
    outgrow(random.randint(0, 5), at_once=2)
    on_disk, kept = audited(CASINOS[name], path)
    assert essentials(on_disk) == essentials(in_memory)
    assert {ref: e.events for ref, e in kept.items()} == {r: e.events for r, e in rounds.items()}


@pytest.mark.parametrize("cheat", ["unpaid", "false-busts"])
def test_the_bank_and_the_signals(outgrow, tmp_path, cheat):
    scene = Scene(cheat)
    scene.after(300)
    path = data.write_lines(tmp_path / "history.jsonl", scene.transactions)
    in_memory, rounds = audited(scene.casino, path)
    assert any(each["severity"] != "info" for each in in_memory["findings"])
    outgrow(100, at_once=150)
    assert audited(scene.casino, path) == (in_memory, rounds)


def test_records_that_disagree_are_named_however_far_apart(outgrow, tmp_path):
    history = data.history()
    other = json.loads(json.dumps(history[0])) | {"slot": history[0]["slot"] + 1}
    path = data.write_lines(tmp_path / "history.jsonl", [*history, other])
    outgrow(10, at_once=10)
    with pytest.raises(FairwatchError, match=f":1 and .*:{len(history) + 1} .* its slot"):
        audited(data.casino(), path)


def test_a_full_disk_is_named_with_its_remedy():
    full = scratch.Scratch("PRAGMA max_page_count = 3; CREATE TABLE rows (body);")
    with pytest.raises(FairwatchError, match=r"disk is full.*TMPDIR"):
        full.write("INSERT INTO rows VALUES (?)", [(bytes(100_000),)])
