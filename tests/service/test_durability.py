"""Kills, a locked database and a full disk: progress may stop, and nothing is lost."""

import resource
import sqlite3
import sys
from contextlib import closing

import pytest

from fairwatch.sim.chain import FIRST_SLOT
from fairwatch.store import database
from tests.support.chaos import essentials, run_chaos
from tests.support.data import EXPECTED, IDL, history, outline
from tests.support.service import Process, eventually, watching


async def test_a_short_chaos_run_ends_as_the_offline_audit_does(tmp_path, sqlite_url):
    live, offline = await run_chaos(tmp_path, sqlite_url, transactions=4000, kills=4)
    assert len(offline["findings"]) >= 13
    assert essentials(live) == essentials(offline)


async def test_a_locked_database_stops_progress_loudly(node, archive, sqlite_url, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.1)
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        await service.ready()
        with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as intruder:
            intruder.execute("BEGIN IMMEDIATE")
            archive.add(history())
            await eventually(lambda: service.status("/readyz"), lambda status: status == 503)
            assert (await service.coverage())["audited_slot"] < FIRST_SLOT
            assert (await service.metrics())["fairwatch_ready",] == 0
        assert outline(await service.audited(archive.slot)) == outline(EXPECTED)
        await service.ready()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux to limit another process's files")
async def test_a_disk_that_takes_no_more_stops_progress_loudly(node, archive, tmp_path, sqlite_url):
    flags = ("--idl", IDL, "--db", sqlite_url, "--rpc", node.url, "--rpc-rate", 5000)
    with Process(tmp_path / "log", *flags) as service:
        await service.ready()
        size = (tmp_path / "fairwatch.db-wal").stat().st_size
        resource.prlimit(service.child.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        archive.add(history())
        await eventually(lambda: "stopped until the database works" in service.log)
        assert await service.status("/readyz") == 503
        assert (await service.coverage())["audited_slot"] <= FIRST_SLOT
        resource.prlimit(service.child.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert outline(await service.audited(archive.slot)) == outline(EXPECTED)
