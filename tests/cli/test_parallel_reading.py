import json
from random import Random

import pytest

from fairwatch.audit.ledger import Ledger
from fairwatch.cli import parallel_reading
from fairwatch.cli.terminal import Problems
from tests.support.data import audit, casino, history


@pytest.mark.parametrize("shuffled", [False, True])
def test_workers_give_one_cores_report_and_the_right_line_numbers(
    tmp_path, monkeypatch, capsys, shuffled
):
    monkeypatch.setattr(parallel_reading, "_WORTH_SPREADING_BYTES", 0)
    monkeypatch.setattr(parallel_reading, "_PART_BYTES", 70_000)
    transactions = Random(1).sample(history() * 2, 402) if shuffled else history()
    lines = [*map(json.dumps, transactions[20:])]
    lines.insert(150, "{damaged")
    (long := tmp_path / "long.jsonl").write_text("\n".join(lines))
    (short := tmp_path / "short.json").write_text(json.dumps(transactions[:20], indent=1))
    ledger, problems, counts = Ledger(casino()), Problems(), []
    parallel_reading.read_into(ledger.pile, [short, long], 2, problems, counts.append)
    assert ledger.close().to_json() == audit(history())
    assert (problems.count, counts[-1], len(counts) > 2) == (1, len(transactions) + 1, True)
    assert capsys.readouterr().err.startswith(f"{long}:151: not valid JSON")
