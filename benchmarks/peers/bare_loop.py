"""The least that Python can do: parse, unpack, hash and derive. Prints events and CPU seconds."""

import json
import struct
import sys
import time
from base64 import b64decode
from hashlib import sha256
from pathlib import Path

from fairwatch.games import crash, mines

NAMES = {
    bytes(each["discriminator"]): each["name"]
    for each in json.loads(Path(sys.argv[1]).read_text())["events"]
}


def handle(payload, commitments):
    name = NAMES[payload[:8]]
    if name == "MinesGameStarted":
        user, nonce, _, _, commitment = struct.unpack_from("<32sQQB32s", payload, 9)
        commitments[user, nonce] = commitment
    elif name == "MinesGameSettled":
        user, nonce, seed, slot_hash, count, mask = struct.unpack_from("<32sQ32s32sBI", payload, 9)
        assert sha256(seed).digest() == commitments.pop((user, nonce))
        assert mines.board(seed, slot_hash, user, nonce, count) == mask
    elif name == "CrashRoundPrepared":
        round_id, commitment = struct.unpack_from("<Q32s", payload, 9)
        commitments[round_id] = commitment
    elif name == "CrashRoundFinalized":
        round_id, seed, point, slot_hash = struct.unpack_from("<Q32sQ32s", payload, 9)
        assert sha256(seed).digest() == commitments.pop(round_id)
        assert crash.point_bps(crash.draw(slot_hash, seed), 150) == point


def main():
    began, events, commitments = time.process_time(), 0, {}
    with Path(sys.argv[2]).open() as file:
        for line in file:
            for entry in json.loads(line)["meta"]["logMessages"]:
                if entry.startswith("Program data: "):
                    handle(b64decode(entry[14:]), commitments)
                    events += 1
    print(events, time.process_time() - began)


main()
