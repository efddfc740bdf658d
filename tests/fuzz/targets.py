"""Each parser as a function of arbitrary bytes. Anything that one raises is a bug."""

import io
import json
from base64 import b64decode
from contextlib import suppress
from pathlib import Path

from fairwatch.casinos.described.description import parse_description
from fairwatch.casinos.described.evaluator import Evaluator
from fairwatch.casinos.described.parser import MistakeError
from fairwatch.casinos.described.schema import SHIPPED
from fairwatch.casinos.described.verdicts import brief
from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event, Reading
from fairwatch.chain.idl import Idl, parse_idl
from fairwatch.chain.logs import scan_logs
from fairwatch.engine.binding import Layouts
from fairwatch.engine.casino import Casino
from fairwatch.engine.offline import OfflineAudit
from fairwatch.engine.rules import Rules
from fairwatch.errors import FairwatchError
from fairwatch.saved_json import split_records
from fairwatch.text.plain import report_json
from tests.chain.test_attribution import with_self_calls
from tests.chain.test_files import FORMS, read_records
from tests.chain.test_idl import CASES, TYPES, struct
from tests.described import corpus
from tests.described.corpus import EXAMPLES, SCOPE
from tests.described.programs import FAULTS, played
from tests.described.test_carried import GAMES, raffles
from tests.support.data import DATA, IDL, PROGRAM, casino, history, load, parsed
from tests.support.one_shot import DICE_RULES, dice_bet, dice_idl, gamba_casino, gamba_game

CASINOS = (casino(dice_idl(), dice=DICE_RULES), gamba_casino())
NO_IDL = Layouts({0: Idl({"events": []}, may_be_empty=True)})
PLAYED = {each.__name__: [*map(parsed, played(each, 2).transactions)] for each in FAULTS}
PLAYED["raffle"] = [*map(parsed, raffles(2).transactions)]
SEPARATOR = b"\n--\n"


def logs(data):
    lines = data.decode(errors="replace").split("\0")
    scan = scan_logs(lines, PROGRAM)
    assert not scan.payloads or any(line.startswith(f"Program {PROGRAM} invoke") for line in lines)


def idl(data):
    text, _, payload = data.partition(SEPARATOR)
    with suppress(FairwatchError):
        read = parse_idl(text, "The IDL")
        for layout in read.events.values():
            with suppress(UndecodableError):
                json.dumps(layout.to_json(layout.discriminator + payload), allow_nan=False)
        casino(read.document)


def events(data):
    """Each part's first byte is its slot. The report must not depend on the parts' order."""
    parts = [each for each in data.split(SEPARATOR) if each]
    found = [Event(f"s{n}", part[0], None, 0, None, part[1:]) for n, part in enumerate(parts)]
    for audited in CASINOS:
        assert _report(audited, found) == _report(audited, found[::-1] * 2)


def files(data):
    with suppress(FairwatchError):
        records = split_records(io.BufferedReader(io.BytesIO(data)), Path("fuzz"))
        readings = [each for each in read_records(records) if isinstance(each, Reading)]
        _report(CASINOS[0], [event for each in readings for event in each.events])


def expressions(data):
    with suppress(MistakeError):
        tree = corpus.parsed(data.decode(errors="replace"))
        assert json.loads(json.dumps(tree)) == tree
        brief(Evaluator().attempt(tree, SCOPE))


def descriptions(data):
    """Whatever is accepted must judge its program's transactions without a fault of ours."""
    with suppress(FairwatchError):
        tables = parse_description(data, "fuzz")
        described = Casino(tables["program"], NO_IDL, Rules(description=tables))
        readings = map(described.reader.transaction, PLAYED.get(tables["name"], ()))
        _report(described, [event for each in readings for event in each.events])


def _report(audited, found):
    offline = OfflineAudit(audited)
    offline.add(Reading(found))
    return json.dumps(report_json(offline.close(complete=True)))


def _event_seeds():
    payloads = [
        b64decode(each["meta"]["logMessages"][1][14:])
        for each in history()[:60]
        if "data" in each["meta"]["logMessages"][1]
    ]
    crash = [each for each in payloads if len(each) < 100]
    groups = [
        payloads[:1] + payloads[8:10],
        crash,
        [gamba_game(0), gamba_game(1)],
        [dice_bet(2), dice_bet(3)],
    ]
    return [
        SEPARATOR.join(bytes([slot]) + each for slot, each in enumerate(group, 1))
        for group in groups
    ]


def _idl_seeds():
    for kind, wire, _shown in CASES:
        document = {"events": [{"name": "E"}], "types": [struct("E", value=kind), *TYPES]}
        yield json.dumps(document).encode() + SEPARATOR + bytes.fromhex(wire)
    yield json.dumps(load(IDL)).encode() + SEPARATOR + bytes(200)


_RUNTIME_LOGS = [
    each["frame"]["params"]["result"]["value"]["logs"] for each in load(DATA / "runtime-logs.json")
]

TARGETS = {
    "logs": (logs, ["\0".join(lines).encode()[:2000] for lines in _RUNTIME_LOGS]),
    "idl": (idl, [*_idl_seeds()]),
    "events": (events, _event_seeds()),
    "expressions": (expressions, [source.encode() for source, _ in EXAMPLES]),
    "descriptions": (
        descriptions,
        [each.read_bytes() for each in sorted([*SHIPPED.iterdir(), *GAMES.iterdir()])],
    ),
    "files": (files, [*FORMS.values(), json.dumps(with_self_calls(b"one")).encode()]),
}
"""By name: the function, and valid inputs to begin from."""
