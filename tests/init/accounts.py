"""IDL accounts, packed by the published offsets."""

import json
import struct
import zlib

from fairwatch.chain.keys import from_base58
from fairwatch.rpc.accounts import METADATA_PROGRAM, anchor_address, metadata_address
from tests.support.data import PROGRAM

CODAMA = {
    "kind": "rootNode",
    "standard": "codama",
    "version": "1.0.0",
    "program": {"kind": "programNode", "name": "casino", "publicKey": PROGRAM, "instructions": []},
}


def anchor_account(idl, program=PROGRAM):
    data = zlib.compress(idl if isinstance(idl, bytes) else json.dumps(idl).encode())
    body = bytes(40) + struct.pack("<I", len(data)) + data + bytes(50)
    return {anchor_address(program): (program, body)}


def metadata_account(data, *, encoding=1, compression=0, form=1, source=0, canonical=1):
    body = bytearray(96)
    body[0:33] = b"\x02" + from_base58(PROGRAM)
    body[66:70] = bytes([canonical]) + b"idl"
    body[83:91] = bytes([encoding, compression, form, source]) + struct.pack("<I", len(data))
    return {metadata_address(PROGRAM): (METADATA_PROGRAM, bytes(body) + data + bytes(9))}
