"""`verify SIGNATURE --rpc URL`, with nothing else."""

import asyncio
import json

import pytest
from typer.testing import CliRunner

from fairwatch import init
from fairwatch.cli.app import app
from fairwatch.init import verify_setup
from fairwatch.rpc.program import ProgramState
from tests.support.data import PROGRAM, audit, history
from tests.support.rounds import signature
from tests.verify.test_on_chain import node_with

FAULTS = {each["check"]: each["signature"] for each in audit(history())["findings"][::-1]}


async def verify(transactions, subject, *flags):
    async with node_with(transactions) as node:
        words = ["verify", subject, "--rpc", node.url, "--rpc-rate", "5000", "--json", *flags]
        result = await asyncio.to_thread(CliRunner().invoke, app, words, catch_exceptions=False)
    printed = json.loads(result.stdout)
    return result.exit_code, printed["verdict"], " ".join(printed["notes"])


async def test_an_honest_round_from_a_link_says_what_was_inferred():
    link = f"https://solscan.io/tx/{signature(history()[0])}"
    status, verdict, notes = await verify(history(), link)
    assert (status, verdict) == (0, "verified")
    assert "not published: the layouts of MinesGameStarted, MinesGameSettled" in notes
    assert PROGRAM in notes


@pytest.mark.parametrize("flags", [(), ("--program", PROGRAM)])
async def test_a_layout_that_the_rounds_around_it_bear_out_is_proof(flags):
    assert (await verify(history(), FAULTS["board_mismatch"], *flags))[:2] == (1, "mismatch")


async def test_an_assumed_layout_accuses_nobody():
    status, verdict, notes = await verify(history(), FAULTS["board_mismatch"], "--assume-layout")
    assert (status, verdict) == (3, "unverifiable")
    assert "fails board_mismatch as we read it" in notes


@pytest.mark.parametrize(("deployed", "verdict"), [(1, "mismatch"), (2**40, "unverifiable")])
async def test_a_round_from_before_the_sample_needs_the_same_code(monkeypatch, deployed, verdict):
    async def read_header(*_):
        return ProgramState(0, deployed, "", None)

    signatures = [*map(signature, history())]
    later = len(signatures) - signatures.index(FAULTS["commitment_mismatch"]) - 1
    monkeypatch.setattr(init, "USUAL_SAMPLE", later)
    monkeypatch.setattr(init, "LARGEST_USUAL_SAMPLE", later)
    monkeypatch.setattr(verify_setup, "read_header", read_header)
    assert (await verify(history(), FAULTS["commitment_mismatch"]))[1] == verdict


async def test_a_transaction_that_the_node_lacks(monkeypatch):
    monkeypatch.setattr("fairwatch.rpc.backoff", lambda *_, **__: 0)
    status, verdict, notes = await verify(history()[1:5], signature(history()[0]))
    assert (status, verdict, "not found" in notes) == (3, None, True)
