import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.idl import Idl, parse_idl
from fairwatch.errors import FairwatchError


def struct(name, extra=None, **fields):
    members = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"name": name, "type": {"kind": "struct", "fields": members}, **(extra or {})}


def defined(name, *generics):
    return {"defined": {"name": name, "generics": list(generics)}}


VARIANTS = [
    {"name": "Off"},
    {"name": "Pair", "fields": ["u8", "bool"]},
    {"name": "At", "fields": [{"name": "tileId", "type": "u8"}]},
]
PARAMETERS = {"generics": [{"kind": "type", "name": "T"}, {"kind": "const", "name": "N"}]}
TYPES = [
    struct("Point", x="i16", y="i16"),
    struct("Node", value="u8", next={"option": defined("Node")}),
    struct("Row", PARAMETERS, cells={"array": [{"generic": "T"}, {"generic": "N"}]}),
    struct("Custom", {"serialization": {"custom": "x"}}, a="u8"),
    struct("Nothing"),
    {"name": "Mode", "type": {"kind": "enum", "variants": VARIANTS}},
    {"name": "Amount", "type": {"kind": "type", "alias": "u64"}},
]
ROW = defined("Row", {"kind": "type", "type": "u16"}, {"kind": "const", "value": "2"})
CASES = [
    ("u64", "ffffffffffffffff", "18446744073709551615"),
    ("i128", "fe" + "ff" * 15, "-2"),
    ("f32", "0000c03f", 1.5),
    ("f64", "000000000000f07f", "inf"),
    ("string", "02000000c3b1", "ñ"),
    ("bytes", "02000000beef", "beef"),
    ("pubkey", "00" * 32, "1" * 32),
    ({"array": ["u8", 2]}, "beef", "beef"),
    ({"option": "u16"}, "00", None),
    ({"option": "u16"}, "010201", 258),
    ({"coption": "u16"}, "000000000000", None),
    ({"vec": defined("Point")}, "010000000100ffff", [{"x": 1, "y": -1}]),
    ({"defined": "Point"}, "02000300", {"x": 2, "y": 3}),
    (defined("Mode"), "00", "Off"),
    (defined("Mode"), "010701", {"Pair": [7, True]}),
    (defined("Mode"), "0209", {"At": {"tile_id": 9}}),
    (defined("Amount"), "0500000000000000", "5"),
    (defined("Node"), "01010200", {"value": 1, "next": {"value": 2, "next": None}}),
    (ROW, "01000200", {"cells": [1, 2]}),
]


def layout(kind):
    event = struct("Thing", theValue=kind, last="u8")
    document = {"events": [{"name": "Thing", "discriminator": [7]}], "types": [event, *TYPES]}
    return Idl(document).match(b"\x07")


@pytest.mark.parametrize(("kind", "wire", "shown"), CASES)
def test_each_type_decodes_and_trailing_bytes_are_allowed(kind, wire, shown):
    payload = bytes.fromhex(f"07{wire}2a") + b"appended"
    assert layout(kind).to_json(payload) == {"the_value": shown, "last": 42}


@pytest.mark.parametrize(
    ("kind", "wire", "cause"),
    [
        ("u64", "01", "shorter"),
        ("bool", "0200", "boolean"),
        ("string", "01000000ff00", "UTF-8"),
        ({"vec": "u64"}, "ffffffff00", "does not fit"),
        ({"vec": defined("Nothing")}, "ffffffff00", "does not fit"),
        (defined("Mode"), "0300", "variant"),
        (defined("Node"), "0101" * 5000, "nested"),
        (defined("Custom"), "0000", "not in Borsh"),
        (defined("Absent"), "0000", "does not define"),
        ("u7", "0000", "unknown type"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bytes_that_do_not_fit_say_why(kind, wire, cause):
    with pytest.raises(UndecodableError, match=cause):
        layout(kind).decode(bytes.fromhex("07" + wire))


def test_the_longest_discriminator_wins():
    events = [
        {"name": "A", "discriminator": [1], "fields": []},
        {"name": "B", "discriminator": [1, 2], "fields": []},
    ]
    idl = Idl({"events": events})
    assert [idl.match(each).name for each in (b"\1\2\3", b"\1\3")] == ["B", "A"]


def test_types_that_double_at_each_level_are_refused_quickly():
    levels = [struct(f"L{n}", a=defined(f"L{n + 1}"), b=defined(f"L{n + 1}")) for n in range(30)]
    idl = Idl({"events": [{"name": "L0"}], "types": [*levels, struct("L30")]})
    assert "bytes long" in idl.events["L0"].problem


@pytest.mark.parametrize(
    "text", [b"", b"[]", b"{}", b'{"events": [1]}', b"[" * 100_000, b"\xff\xfe\xfd"], ids=range(6)
)
def test_what_is_no_idl_is_named(text):
    with pytest.raises(FairwatchError, match=r"^The file"):
        parse_idl(text, "The file")


@given(st.sampled_from([kind for kind, _, _ in CASES]), st.binary(max_size=64))
def test_arbitrary_bytes_decode_to_json_or_are_refused(kind, payload):
    with suppress(UndecodableError):
        shown = layout(kind).to_json(b"\x07" + payload)
        assert json.loads(json.dumps(shown, allow_nan=False)).keys() == {"the_value", "last"}
