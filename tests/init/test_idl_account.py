import gzip
import struct
import zlib
from base64 import b64encode

import pytest

from fairwatch.chain.keys import to_base58
from fairwatch.rpc import connect
from fairwatch.rpc.accounts import (
    UnusableIdlError,
    anchor_address,
    fetch_anchor_idl,
    fetch_metadata_idl,
    metadata_address,
)
from fairwatch.sim.chain import Archive
from fairwatch.sim.node import Node
from tests.init.accounts import anchor_account, metadata_account
from tests.support.data import IDL, PROGRAM, load
from tests.support.rounds import new_chain

TEXT = IDL.read_bytes()
ELSEWHERE = b"\x09" * 32
POINTER = metadata_account(ELSEWHERE + struct.pack("<II", 3, len(TEXT)), source=2)


async def fetch(accounts):
    archive = Archive(new_chain())
    archive.accounts |= accounts
    async with Node(archive) as node, connect([node.url], 1000) as rpc:
        return await fetch_metadata_idl(rpc, PROGRAM) or await fetch_anchor_idl(rpc, PROGRAM)


def test_addresses_equal_those_of_the_official_clients():
    pump = "6EF8rrecthR5Dkzon8Nwu78hRvfCKubJ14M5uBEwF6P"
    assert anchor_address(pump) == "AYgC53tU5BbP2NAnv5nConJxAdpQZctvmZK88pu69xRs"
    assert metadata_address(pump) == "A6Y3keWVgXiJcWXYhGYYEauYaepb9NzrF6PChVeKdDoj"


@pytest.mark.parametrize(
    "accounts",
    [
        anchor_account(TEXT),
        metadata_account(TEXT),
        metadata_account(gzip.compress(TEXT), compression=1),
        metadata_account(zlib.compress(TEXT), compression=2),
        metadata_account(b64encode(TEXT), encoding=3),
        metadata_account(TEXT, encoding=3),
        POINTER | {to_base58(ELSEWHERE): (PROGRAM, b"abc" + TEXT + b"xyz")},
    ],
)
async def test_each_way_to_store_an_idl(accounts):
    assert (await fetch(accounts)).document == load(IDL)


async def test_an_address_that_was_merely_funded_holds_no_idl():
    addresses = anchor_address(PROGRAM), metadata_address(PROGRAM)
    assert await fetch(dict.fromkeys(addresses, ("1" * 32, b""))) is None


@pytest.mark.parametrize(
    ("accounts", "says"),
    [
        (metadata_account(b"https://casino.example/idl.json", source=1), "does not follow"),
        (metadata_account(TEXT, canonical=0), "not this program's own"),
        (metadata_account(TEXT, form=2), "not stored as JSON"),
        (metadata_account(TEXT, compression=2), "cannot be decompressed"),
        (POINTER, "does not exist"),
        (anchor_account(b" " * 17 * 2**20), "over the limit of 16 MiB"),
        (anchor_account(b"[1]"), "not an Anchor IDL"),
        ({anchor_address(PROGRAM): (PROGRAM, b"short")}, "cut short"),
    ],
)
async def test_an_account_that_gives_no_idl_says_why(accounts, says):
    with pytest.raises(UnusableIdlError, match=says):
        await fetch(accounts)
