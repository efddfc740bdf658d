"""`report`, `compare` and `audit --save`, as a user runs them."""

import asyncio
import json

from fairwatch.cli.compare import compare_files
from tests.reports.support import DAY, MARCH_1, agreed, of_files, timed
from tests.support import data
from tests.support.rounds import landed, mines_round
from tests.support.service import fairwatch, watching

FIRST_SLOT = 400_000_000


async def run(*arguments):
    return await asyncio.to_thread(fairwatch, *arguments, "--idl", data.IDL)


async def test_a_node_a_saved_file_and_the_services_store_agree(
    node, archive, sqlite_url, tmp_path
):
    history = data.history()
    archive.add(history)
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        await service.audited(history[-1]["slot"])
    saved, remote = tmp_path / "saved.jsonl", ("--rpc", node.url, "--rpc-rate", 5000)
    assert (await run("audit", *remote, "--from-slot", FIRST_SLOT, "--save", saved)).returncode == 1
    lines = saved.read_bytes().splitlines(keepends=True)
    assert len(lines) == sum(each["meta"]["err"] is None for each in history)

    # As if it had been killed in the middle of a line.
    saved.write_bytes(b"".join(lines[:150]) + lines[150][:300])
    fetched = []
    node.intercept = lambda method, _params, truth: fetched.append(method) or truth()
    ranged = await run("report", *remote, "--from-slot", FIRST_SLOT, "--save", saved, "--json")
    assert fetched.count("getTransaction") == len(lines) - 150
    assert sorted(saved.read_bytes().splitlines(keepends=True)) == sorted(lines)

    stored = await run("report", "--db", sqlite_url, "--json")
    from_saved = of_files(map(json.loads, lines))
    reports = [json.loads(ranged.stdout), json.loads(stored.stdout), from_saved]
    assert [*map(agreed, reports)] == [agreed(of_files(history))] * 3
    assert reports[0]["rounds"] == data.EXPECTED["rounds"]


async def test_save_leaves_alone_a_file_that_is_not_its_own(node, archive, tmp_path):
    archive.add(data.history()[:3])
    notes = tmp_path / "notes.txt"
    notes.write_text("my notes")
    result = await run("audit", "--rpc", node.url, "--from-slot", FIRST_SLOT, "--save", notes)
    assert (result.returncode, notes.read_text()) == (2, "my notes")
    assert "Cannot resume" in result.stderr


async def test_compare_names_the_round_that_one_report_lacks(tmp_path, capsys):
    fewer = data.write_lines(tmp_path / "fewer.jsonl", data.history()[:-1])
    ours, theirs, page = (tmp_path / name for name in ("ours.csv", "theirs.csv", "page.html"))
    whole = await run("report", data.HISTORY, "--rounds", ours, "--html", page)
    assert (whole.returncode, "0.000028856\N{NO-BREAK SPACE}SOL" in whole.stdout) == (1, True)
    assert of_files(data.history())["digest"] in page.read_text()
    await run("report", fewer, "--rounds", theirs)
    assert compare_files(ours, ours, as_json=False) == 0
    capsys.readouterr()
    assert compare_files(ours, theirs, as_json=True) == 1
    (only,) = json.loads(capsys.readouterr().out)["rounds"]
    (missing,) = {*ours.read_text().splitlines()} - {*theirs.read_text().splitlines()}
    assert (only["round"], only["difference"]) == (missing.split(",")[1], "only in the first")
    theirs.write_text(ours.read_text().replace(missing[-32:], "0" * 32))
    assert compare_files(ours, theirs, as_json=False) == 1
    assert f"{only['round']}  differs" in capsys.readouterr().out


def test_compare_reads_a_report_that_powershell_saved(tmp_path):
    report = json.dumps(of_files(data.history()[:20]))
    for encoding in ("utf-8", "utf-16"):
        (tmp_path / encoding).write_text(report, encoding)
    assert compare_files(tmp_path / "utf-8", tmp_path / "utf-16", as_json=False) == 0


async def test_dates_alone_find_their_slots_on_a_node(node, archive):
    events = (event for nonce in range(9) for event in mines_round(nonce=nonce))
    history = timed(
        landed(*events, chain=archive.chain), range(MARCH_1, MARCH_1 + 9 * DAY, DAY // 2)
    )
    archive.add(history)
    fetched, day = [], "2026-03-05"
    node.intercept = lambda method, _params, truth: fetched.append(method) or truth()
    flags = "--rpc", node.url, "--rpc-rate", 5000, "--from", day, "--to", day, "--json"
    report = json.loads((await run("report", *flags)).stdout)
    assert (report["rounds"], report["scope"]["lacks"]) == ({"mines": {"verified": 1}}, [])
    assert report["digest"] == of_files(history[8:10])["digest"]
    assert fetched.count("getTransaction") < 9
