"""Stores in known states, and the web role alone in front of them."""

import asyncio
import time
from contextlib import asynccontextmanager, closing
from itertools import pairwise

from fairwatch.config import load_settings
from fairwatch.model.rounds import RecordedHash
from fairwatch.roles import open_http
from fairwatch.service.runtime import Runtime
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.store.database import Database
from fairwatch.store.progress import Checkpoint
from fairwatch.web.server import bind, url_of
from tests.support import data
from tests.support.rounds import new_chain
from tests.support.service import Client
from tests.support.stored import store


def simulate(database, transactions, *faults, players=4, **chain_options):
    """Store a simulated casino's play, with every slot's hash on record. Return that casino."""
    chain = new_chain(blocks_kept=10**6, **chain_options)
    casino = SimulatedCasino(chain, players=players)
    for fault in faults:
        casino.plant(fault)
    played = [each for block in casino.play(transactions) for each in block]
    blocks = [*chain.blocks]
    with database.write() as session:
        session.history.record_hashes(
            RecordedHash(block.slot, parent.slot, parent.bank_hash)
            for parent, block in pairwise(blocks)
        )
    store(database, played)
    see_chain(database, played[-1]["slot"])
    return casino


def see_chain(database, slot, seconds_ago=0):
    checkpoint = Checkpoint(400_000_000, slot, slot, True, slot, time.time() - seconds_ago, 0.2)
    with database.write() as session:
        session.coverage.save_checkpoint(checkpoint)


@asynccontextmanager
async def website(database_url, casino=None, **overrides):
    """Keywords are settings."""
    settings = load_settings(idl=data.IDL, db=database_url, role=["web"], **overrides)
    with closing(Database(database_url)) as database, bind("127.0.0.1:0") as listener:
        await asyncio.to_thread(database.migrate)
        client = Client(url_of(listener))
        async with open_http(settings, Runtime(casino or data.casino(), database), listener):
            yield client
