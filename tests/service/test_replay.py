"""The practice node replays saved files, and the service finds in them what `audit` does."""

import asyncio
import json
import re
import shlex
from contextlib import asynccontextmanager

import pytest

from fairwatch.chain.files import read_files
from fairwatch.config import load_casino, load_settings
from fairwatch.engine.offline import OfflineAudit
from fairwatch.errors import FairwatchError
from fairwatch.rpc import connect
from fairwatch.rpc.accounts import SLOT_HASHES, fetch_account
from fairwatch.rpc.listing import finalized_slot, list_page
from fairwatch.sim.node import Node
from fairwatch.sim.replay import Recording
from tests.chain.test_files import frame
from tests.chain.test_saved import SHAPES, block, confirmed
from tests.support.data import EXPECTED, HISTORY, IDL, PROGRAM, outline, shared, write_lines
from tests.support.rounds import landed, mines_round, signature
from tests.support.service import COMMAND, PATIENCE_SECONDS, Process, eventually, fairwatch

DESCRIPTIONS = [
    "blackjack_magicblock/blackjack.toml",
    "blackjack_magicblock/blackjack_v2.toml",
    "jackpot/jackpot.toml",
    "pda_flip/pda_flip.toml",
    "pda_flip/pda_flip_vacuous.toml",
    "roulette_unanswered/roulette.toml",
    "server_dice/dice_server.toml",
    "slot_flip/slot_flip.toml",
]
SAID = ("id", "check", "severity", "game", "round", "signature", "slot", "expected", "observed")


@asynccontextmanager
async def replaying(*arguments):
    """Give the flags of the `fairwatch run` command that the node prints."""
    node = await asyncio.create_subprocess_exec(
        *COMMAND,
        *("demo", "--listen", "127.0.0.1:0", "--replay", *arguments),
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        notice = await asyncio.wait_for(node.stdout.readuntil(b"Ctrl-C"), PATIENCE_SECONDS)
        yield shlex.split(re.search("fairwatch run (.*)", notice.decode())[1])
    finally:
        node.terminate()
        await node.communicate()
    assert node.returncode == 0


async def command(*arguments):
    return await asyncio.to_thread(fairwatch, *arguments)


def said(report):
    findings = sorted(report["findings"], key=lambda each: each["id"])
    return report["rounds"], [{name: each[name] for name in SAID} for each in findings]


def verdicts(description, saved):
    offline = OfflineAudit(casino := load_casino(load_settings(description=str(description))))
    for reading in read_files([saved], casino.reader):
        offline.add(reading)
    offline.close(complete=True)
    return {each.id: each.verdict for each in offline.rounds()}


@pytest.mark.parametrize("name", DESCRIPTIONS)
async def test_the_service_gives_what_audit_gives_on_a_strangers_program(tmp_path, name):
    description = shared("programs", name)
    saved = description.with_name("transactions.jsonl")
    last_slot = json.loads(saved.read_text().splitlines()[-1])["slot"]
    # One is heard as it happens. The rest are there at once, which is quicker.
    async with replaying(saved, *["--speed", "5000"] * ("slot_flip" in name)) as flags:
        with Process(tmp_path / "log", *flags, "--description", description, cwd=tmp_path) as run:
            # The node's list is all there is, and `--complete` says the same of a file.
            audit = await command(
                "audit", saved, "--description", description, "--complete", "--json"
            )
            assert said(await run.audited(last_slot)) == said(json.loads(audit.stdout))
            served = (await run.json("/api/v1/rounds?limit=1000"))["rounds"]
            assert {e["round"]: e["verdict"] for e in served} == verdicts(description, saved) != {}
            assert (await run.coverage())["gaps"] == 0


def test_every_description_that_loads_is_followed():
    folder = shared("programs")
    others = {*folder.glob("*/*.toml")} - {folder / name for name in DESCRIPTIONS}
    assert all(fairwatch("try", each).returncode == 2 for each in others)


async def test_audit_verify_and_init_can_be_rehearsed(tmp_path):
    async with replaying(HISTORY, "--node-only") as flags:
        node = [*flags[: flags.index("--from-slot")], "--idl", IDL]
        first = flags[flags.index("--from-slot") + 1]
        audit = await command("audit", *node, "--from-slot", first, "--json")
        accused = next(e for e in EXPECTED["findings"] if e["check"] == "board_mismatch")
        [finding] = (
            e for e in json.loads(audit.stdout)["findings"] if e["round"] == accused["round"]
        )
        verify = await command("verify", finding["signature"], *node)
        init = await command("init", finding["signature"], *node[:-2], "--out", tmp_path, "--json")
    assert init.returncode == 0, init.stderr
    assert json.loads(init.stdout)["program"] == PROGRAM
    whole = await command("audit", HISTORY, "--idl", IDL, "--json", "--complete")
    assert outline(json.loads(audit.stdout)) == outline(json.loads(whole.stdout))
    assert (verify.returncode, "board_mismatch" in verify.stdout) == (1, True)


async def test_every_shape_is_served_and_nothing_is_invented(tmp_path):
    records = landed(*(event for nonce in range(3) for event in mines_round(nonce=nonce)))
    saved = [
        frame(records[0]),
        SHAPES["web3.js with numbers as text"](records[1]),
        block([records[2]], 1, slot=records[2]["slot"]),
        frame(records[3]),
        records[3],
        SHAPES["a table's row"](records[4]),
        records[5],
    ]
    recording = Recording([write_lines(tmp_path / "saved", saved[::-1])], pytest.fail)
    recording.reach(recording.last_slot)
    async with Node(recording) as node, connect([node.url], 1000) as rpc:
        node.intercept = recording.answer
        listed = (await list_page(rpc, PROGRAM, 0)).entries[::-1]
        assert [(e.signature, e.slot) for e in listed] == [
            (signature(e), e["slot"]) for e in records
        ]
        assert (listed[0].block_time, listed[3].block_time) == (None, records[3]["blockTime"])
        assert await finalized_slot(rpc) == records[-1]["slot"]
        assert [await fetch_account(rpc, each) for each in (SLOT_HASHES, PROGRAM)] == [None] * 2
        flags = "--rpc", node.url, "--rpc-rate", 1000, "--from-slot", records[0]["slot"]
        audit = await command("audit", *flags, "--idl", IDL, "--json")
    assert outline(json.loads(audit.stdout)) == ({"mines": {"verified": 3}}, [])


async def test_in_its_own_time_the_tip_moves_between_transactions(tmp_path):
    first, last = landed(*mines_round())
    last |= {"slot": first["slot"] + 10**6, "blockTime": first["blockTime"] + 1000}
    recording = Recording([write_lines(tmp_path / "saved", [last, first])], pytest.fail)
    assert (recording.seconds, recording.by_signature) == (1000, {})
    playing = asyncio.create_task(recording.play(1))
    await eventually(lambda: recording.slot > first["slot"])
    playing.cancel()
    assert [*recording.by_signature] == [signature(first)]


def test_a_slot_is_never_made_up_and_a_disagreement_is_refused(tmp_path):
    first, _ = landed(*mines_round())
    problems = []
    with pytest.raises(FairwatchError, match="nothing to replay"):
        Recording([write_lines(tmp_path / "saved", [confirmed(first)])], problems.append)
    assert "lacks its slot" in problems[0].reason
    other = first | {"meta": first["meta"] | {"logMessages": first["meta"]["logMessages"][::3]}}
    with pytest.raises(FairwatchError, match="disagree"):
        Recording([write_lines(tmp_path / "saved", [first, other])], pytest.fail)
