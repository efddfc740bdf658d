"""Evidence from a store, and the command run on it."""

import asyncio
import json
from base64 import b64decode, b64encode
from hashlib import sha256

from fairwatch.verify.stored import gather_evidence
from tests.support import data
from tests.support.service import fairwatch


def evidence_of(database, game, round_id, casino=None):
    with database.read() as session:
        stored = session.rounds.get(game, round_id)
        gathered = gather_evidence(session, casino or data.casino(), stored)
    return json.loads(gathered.model_dump_json())


def rewrite(event, payload, *, with_checksum):
    event["payload"] = b64encode(payload).decode()
    if with_checksum:
        event["sha256"] = sha256(payload).hexdigest()


def flip(event, at, *, with_checksum=False):
    payload = bytearray(b64decode(event["payload"]))
    payload[at] ^= 1
    rewrite(event, payload, with_checksum=with_checksum)


async def verify(*arguments, **options):
    """In a thread, so that a node in this event loop can answer."""
    return await asyncio.to_thread(fairwatch, "verify", *arguments, **options)
