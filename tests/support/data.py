"""Sample data, and audits of it that need no service."""

import json
from pathlib import Path

import msgspec
import pytest

from fairwatch.chain.events import read_transaction
from fairwatch.chain.idl import Idl
from fairwatch.chain.transaction import Transaction
from fairwatch.engine.binding import Layouts
from fairwatch.engine.casino import Casino
from fairwatch.engine.offline import OfflineAudit
from fairwatch.engine.rules import Rules
from fairwatch.text.plain import report_json

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
IDL = DATA / "idl.json"
HISTORY = DATA / "history.jsonl"


def load(path):
    return json.loads(path.read_text())


EXPECTED = load(DATA / "history.expected.json")
PROGRAM = EXPECTED["program"]


def shared(*parts):
    """Other people's data, which stays outside the project."""
    path = ROOT.parent.joinpath("shared", "data", *parts)
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{'/'.join(parts)}")
    return path


def history():
    return [json.loads(line) for line in HISTORY.read_text().splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def casino(idl=None, **rules):
    return Casino(PROGRAM, Layouts({0: Idl(idl or load(IDL))}), Rules(**rules))


def parsed(transaction):
    return msgspec.json.decode(json.dumps(transaction), type=Transaction)


def reading(transaction, program=PROGRAM):
    return read_transaction(parsed(transaction), program)


def audit(transactions, audited=None, **closing):
    """Return the offline audit's report, as JSON."""
    offline = OfflineAudit(audited or casino())
    for transaction in transactions:
        offline.add(offline.casino.reader.transaction(parsed(transaction)))
    return report_json(offline.close(**closing))


def outline(report):
    """What two audits of the same history must agree on."""
    findings = [
        (each["check"], each["game"] or "", each["round"] or "") for each in report["findings"]
    ]
    return report["rounds"], sorted(findings)


def checks(report):
    return sorted(each["check"] for each in report["findings"])
