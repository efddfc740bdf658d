"""The real command, and the files that it writes."""

import asyncio
import json
import tomllib

import pytest

from fairwatch.sim.chain import FIRST_SLOT, Archive
from fairwatch.sim.node import Node
from tests.init.accounts import CODAMA
from tests.init.sample import WITHOUT_THE_CAP
from tests.support.data import HISTORY, PROGRAM, history, outline
from tests.support.one_shot import gamba_game
from tests.support.rounds import landed, mines_round, new_chain, signature
from tests.support.service import fairwatch, free_port, watching

FIRST = signature(history()[0])
BUDGET = "ComputeBudget111111111111111111111111111111"
GAMBA = "Gamba2hK6KV3quKq854B3sQG1WMdq3zgQLPKqyK4qS18"


def node_with(transactions):
    archive = Archive(new_chain(), slot_hashes=False)
    archive.add(transactions)
    return Node(archive)


async def init(*arguments, **options):
    return await asyncio.to_thread(fairwatch, "init", *arguments, "--rpc-rate", 5000, **options)


async def test_the_written_files_serve_run_and_audit(tmp_path, sqlite_url):
    out = tmp_path / "new" / "casino"
    config = out / "fairwatch.toml"
    async with node_with(history()) as node:
        result = await init(FIRST, "--rpc", node.url, "--out", out)
        assert (result.returncode, result.stderr) == (0, "")
        async with watching(node, db=sqlite_url, config=config, from_slot=FIRST_SLOT) as service:
            assert outline(await service.audited(node.archive.slot)) == WITHOUT_THE_CAP
    assert PROGRAM in result.stdout
    assumed, unseen = " ".join(result.stdout.split()).split("This configuration cannot see:")
    assert "Mines' payout cap: none" in assumed
    assert "no payout cap is known" in unseen
    assert sorted(each.name for each in out.iterdir()) == ["fairwatch.toml", "idl.json"]
    assert tomllib.loads(config.read_text())["rpc"] == [node.url]
    report = json.loads(fairwatch("audit", HISTORY, "--config", config, "--json").stdout)
    assert outline(report) == WITHOUT_THE_CAP


async def test_a_link_a_keyed_url_and_files_that_are_there(tmp_path):
    (config := tmp_path / "fairwatch.toml").write_text("mine")
    link = f"https://explorer.example/tx/{FIRST}?cluster=devnet"
    async with node_with(history()) as node:
        env = {"FAIRWATCH_RPC": f"{node.url}/s3cret", "FAIRWATCH_CONFIG": str(config)}
        refused = await init(link, "--out", tmp_path, env=env)
        assert (refused.returncode, config.read_text(), node.requests) == (2, "mine", {})
        assert "--force" in refused.stderr
        result = await init(link, "--out", tmp_path, "--force", "--json", env=env)
    assert "s3cret" not in result.stdout + result.stderr + config.read_text()
    assert tomllib.loads(config.read_text())["explorer_url"].endswith("?cluster=devnet")
    printed = json.loads(result.stdout)
    assert any("FAIRWATCH_RPC" in each for each in printed["warnings"])
    assert "mines.unseen.no_cap" in [each["key"] for each in printed["unseen"]]
    assert any("max_payout" in each for each in printed["assumed"])
    # After the discriminator come a version, the user and the nonce.
    assert printed["inferred"]["MinesGameSettled"]["fields"]["server_seed"]["offset"] == 49


async def test_too_few_rounds(tmp_path):
    transactions = landed(*mines_round())
    async with node_with(transactions) as node:
        result = await init(signature(transactions[0]), "--rpc", node.url, "--out", tmp_path)
    assert result.returncode == 3
    assert "too few rounds" in " ".join(result.stdout.split())
    assert "Mines" not in (tmp_path / "idl.json").read_text()


@pytest.mark.parametrize(("known", "says"), [(True, "not a casino's"), (False, "was not found")])
async def test_a_signature_that_leads_nowhere_writes_nothing(tmp_path, known, says):
    transactions = json.loads(json.dumps(landed(b"a transfer")).replace(PROGRAM, "1" * 32))
    async with node_with(transactions) as node:
        given = signature(transactions[0]) if known else FIRST
        result = await init(given, "--rpc", node.url, "--out", tmp_path / "out")
    assert (result.returncode, result.stdout, [*tmp_path.iterdir()]) == (2, "", [])
    assert says in result.stderr


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--program", "11111111111111111111111111111111"], "did not run in that transaction"),
        (["--program", BUDGET], "emitted no event of a game"),
        (["--program", GAMBA, "--profile", "gamba"], "did not run in that transaction"),
    ],
)
async def test_a_program_that_is_not_the_transactions_casino(tmp_path, options, says):
    transactions = landed(gamba_game(1))
    frame = [f"Program {BUDGET} invoke [1]", f"Program {BUDGET} success"]
    transactions[0]["meta"]["logMessages"][:0] = frame
    async with node_with(transactions) as node:
        given = signature(transactions[0])
        result = await init(given, "--rpc", node.url, "--out", tmp_path, *options)
    assert (result.returncode, [*tmp_path.iterdir()]) == (2, [])
    assert says in result.stderr
    assert "Leave --program out" in result.stderr


def test_a_codama_idl_is_named(tmp_path):
    (idl := tmp_path / "idl.json").write_text(json.dumps(CODAMA))
    result = fairwatch("audit", HISTORY, "--idl", idl)
    assert result.returncode == 2
    assert "is a Codama IDL" in result.stderr
    assert "anchor build" in result.stderr


async def test_no_node(tmp_path):
    assert "--rpc URL or FAIRWATCH_RPC" in (await init(FIRST, "--out", tmp_path)).stderr
    url = f"http://127.0.0.1:{free_port()}/s3cret"
    result = await init(FIRST, "--rpc", url, "--out", tmp_path)
    assert (result.returncode, "s3cret" in result.stderr) == (2, False)
    assert "could not connect" in result.stderr
