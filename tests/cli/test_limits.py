"""Past each stated limit, a command refuses within a cap on memory and CPU time."""

import json
import resource

import pytest

from tests.support.data import HISTORY, IDL, PROGRAM
from tests.support.service import fairwatch

MIB = 2**20


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (400 * MIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def sparse(size, beginning=b""):
    def write(path):
        with path.open("wb") as file:
            file.write(beginning)
            file.truncate(size)

    return write


def text(content):
    return lambda path: path.write_text(content)


def event_of(*kinds):
    fields = [{"name": f"f{number}", "type": kind} for number, kind in enumerate(kinds)]
    names = ("CrashRoundPrepared", "CrashGameStarted", "CrashRoundFinalized")
    return text(
        json.dumps(
            {"address": PROGRAM, "events": [{"name": name, "fields": fields} for name in names]}
        )
    )


def nested(depth):
    return "u8" if depth == 0 else {"option": nested(depth - 1)}


TRANSACTIONS, LAYOUT, SETTINGS = ("--idl", IDL), (HISTORY, "--idl"), (HISTORY, "--config")
LIMITS = {
    "a line": (TRANSACTIONS, sparse(600 * MIB, b'{"slot"'), "limit of 16 MiB"),
    "a document": (TRANSACTIONS, sparse(600 * MIB, b"["), "over 512 MiB"),
    "nesting in a record": (TRANSACTIONS, text('{"result":' * 200_000), "nested too deeply"),
    "nesting of arrays": (
        TRANSACTIONS,
        text('{"a":1}\n' + "[" * 50 + "]" * 50),
        "nested too deeply",
    ),
    "an IDL": (LAYOUT, sparse(600 * MIB), "limit of 16 MiB"),
    "nesting in an IDL": (LAYOUT, text("[" * 200_000), "nested too deeply"),
    "nesting of types": (LAYOUT, event_of(nested(40)), "deeper than 32"),
    "an array": (LAYOUT, event_of({"array": ["u8", 2**40]}), "impossible length"),
    "an event": (LAYOUT, event_of({"array": [{"array": ["u64", 2**20]}, 2**20]}), "bytes long"),
    "fields": (LAYOUT, event_of(*["u8"] * 5000), "over 1024 fields"),
    "a configuration": (SETTINGS, sparse(600 * MIB), "over 1 MiB"),
    "nesting in a configuration": (SETTINGS, text("a = " + "[" * 200_000), "not valid TOML"),
}


@pytest.mark.parametrize("name", LIMITS)
def test_limit(tmp_path, name):
    flags, write, says = LIMITS[name]
    write(path := tmp_path / "input")
    result = fairwatch("audit", *flags, path, preexec_fn=capped)
    assert result.returncode == 2
    assert says in result.stderr
