"""Real transactions, against what the official Anchor client decodes from them."""

import re

from fairwatch.chain.files import read_files
from fairwatch.chain.idl import load_idl
from fairwatch.chain.keys import event_authority
from fairwatch.chain.reader import Reader
from tests.support.data import load, shared


def in_snake_case(value):
    if isinstance(value, dict):
        return {re.sub("([A-Z])", r"_\1", k).lower(): in_snake_case(v) for k, v in value.items()}
    return [*map(in_snake_case, value)] if isinstance(value, list) else value


def test_every_transaction_decodes_as_the_official_client_has_it():
    folder = shared("mainnet")
    expectations = load(folder / "expected.json")
    assert len(expectations) == 13
    for name, expected in expectations.items():
        idl = load_idl(folder / "idl" / expected["idl"])
        (found,) = read_files([folder / "tx" / name], Reader(expected["program"]))
        layouts = [(idl.match(event.payload), event) for event in found.events]
        decoded = [(e.signature, e.slot, each.name, each.to_json(e.payload)) for each, e in layouts]
        assert decoded == [
            (expected["signature"], expected["slot"], each["name"], in_snake_case(each["data"]))
            for each in expected["log_events"] or expected["cpi_events"]
        ], name
        assert (found.blind_spot is not None) == name.startswith("13"), name


def test_event_authority_matches_the_one_on_mainnet():
    authority = event_authority("6EF8rrecthR5Dkzon8Nwu78hRvfCKubJ14M5uBEwF6P")
    assert authority == "Ce6TQqeHC9p8KetsN6JsjHK7UTZk7nasjjnr7XxXp9F1"
