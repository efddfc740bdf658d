"""Games whose true picks are known, from a file and on the service's record."""

import asyncio
import json
from dataclasses import replace
from math import comb
from urllib.parse import quote

import pytest

from fairwatch.cli.witness import WitnessFiles
from fairwatch.engine.offline import OfflineAudit
from fairwatch.errors import FairwatchError
from fairwatch.service.monitor.reaudit import reaudit
from fairwatch.signals.bounds import witnessed_bound
from fairwatch.sim import wire
from fairwatch.store.pruning import prune_step
from fairwatch.text.plain import finding_json
from tests.ledger.shapes import begun, game, history, in_sol
from tests.reports.support import agreed, of_files, of_store
from tests.support import data
from tests.support.rounds import ALICE, landed, mines_round, new_chain, round_id, signature
from tests.support.service import fairwatch, watching
from tests.support.stored import store, stored_report
from tests.web.sites import website

CHECK = "witness_mismatch"
# Two safe picks among three mines, at an edge of 1.5%: 9850 * 300 // 231 bps of a million.
DUE = 1_279_200
WON, LOST, CANCELLED, OPEN, FORGED = range(5)
GAMES = [mines_round(nonce=n, bust=n == LOST) for n in range(5)]


def tiles(mask):
    return [tile for tile in range(25) if mask >> tile & 1]


SAFE = [tiles(settle.revealed_mask) for _, settle in GAMES]
MINES = [tiles(settle.mines_mask) for _, settle in GAMES]
OTHER = [[t for t in range(25) if t not in a + b] for a, b in zip(SAFE, MINES, strict=True)]
BUST = GAMES[LOST][1].bust_tile
_FORGERY = replace(
    GAMES[FORGED][1],
    mines_mask=GAMES[FORGED][1].mines_mask ^ 1 << MINES[FORGED][0] | 1 << OTHER[FORGED][0],
    bust_tile=OTHER[FORGED][0],
    multiplier_bps=0,
    is_win=False,
    payout=0,
)
CHAIN = landed(
    *GAMES[WON],
    *GAMES[LOST],
    GAMES[CANCELLED][0],
    wire.MinesCancelled(ALICE, CANCELLED, 1_000_000),
    GAMES[OPEN][0],
    GAMES[FORGED][0],
    _FORGERY,
)
START, SETTLE, _, BUSTED = map(signature, CHAIN[:4])


def spaced(picks, between=" "):
    return between.join(map(str, picks))


def table(*rows):
    lines = (f"{round_id(ALICE, n)},{spaced(picks)},{spaced(rest)}" for n, picks, *rest in rows)
    return "\n".join(["round,picks,result", *lines])


@pytest.fixture
def hear(tmp_path):
    def hear(content, chain=CHAIN):
        path = tmp_path / "ana.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        offline = OfflineAudit(data.casino())
        for each in chain:
            offline.add(offline.casino.reader.transaction(data.parsed(each)))
        offline.close()
        return WitnessFiles([path]).hear_offline(offline)

    return hear


def wins(hearing):
    found = [each.win for each in hearing.testimonies.values()]
    return found.count("honoured"), found.count("not_honoured")


@pytest.mark.parametrize(
    ("rows", "accuses", "counted", "named"),
    [
        ([(WON, SAFE[WON])], False, (1, 0), ""),
        ([(WON, SAFE[WON]), (WON, SAFE[WON][::-1])], False, (1, 0), ""),
        ([(LOST, [*SAFE[LOST], BUST])], False, (0, 0), ""),
        ([(LOST, [*SAFE[LOST], OTHER[LOST][0]])], True, (0, 1), ""),
        ([(LOST, SAFE[LOST][:1])], True, (0, 1), ""),
        ([(WON, [MINES[WON][0]])], True, (0, 0), ""),
        ([(LOST, SAFE[LOST])], False, (0, 1), "no mine"),
        ([(LOST, SAFE[LOST], "Lost")], False, (0, 0), "no mine"),
        ([(LOST, SAFE[LOST], "Cashed out")], True, (0, 1), ""),
        ([(LOST, [BUST, OTHER[LOST][0]])], False, (0, 0), "a mine before"),
        ([(WON, SAFE[WON]), (WON, OTHER[WON][:2])], False, (0, 1), "Another row"),
        ([(LOST, SAFE[LOST], "perdida")], False, (0, 0), "neither"),
        ([(WON, SAFE[WON], "n/a")], False, (1, 0), ""),
        ([(WON, [7, 7])], False, (0, 0), "repeats a tile"),
        ([(WON, [0, 25])], False, (0, 0), "no tile 25"),
        ([(WON, ["03/04/2005"])], False, (0, 0), "a date or a number"),
        ([(WON, [3.7])], False, (0, 0), "a date or a number"),
        ([(WON, [])], False, (0, 0), "no picks"),
        ([(99, [1])], False, (0, 0), "matches no game"),
        ([(CANCELLED, [1])], False, (0, 1), "cancelled"),
        ([(CANCELLED, [1], "lost")], False, (0, 0), "cancelled"),
        ([(OPEN, [1])], False, (0, 1), "still open"),
        ([(FORGED, [*SAFE[FORGED], OTHER[FORGED][0]])], False, (0, 1), "not shown"),
    ],
)
def test_what_a_row_comes_to(hear, capsys, rows, accuses, counted, named):
    hearing = hear(table(*rows))
    assert (len(hearing.findings), wins(hearing)) == (accuses, counted)
    said = capsys.readouterr().err
    assert (named in said and "ana.csv:2: " in said) if named else not said


@pytest.mark.parametrize(
    "content",
    [
        f"signature,picks\n{START},{spaced(SAFE[WON])}".encode("utf-8-sig"),
        f"Picks\tSignature\r\n{spaced(SAFE[WON])}\t{SETTLE}\r\n".encode("utf-16"),
        f"sep=;\r\nNote; SIGNATURE ;Picks\r\né; {SETTLE} ; {spaced(SAFE[WON], ', ')} \r\n;;".encode(
            "cp1252"
        ),
        f'tx,picks,note\nhttps://x.test/tx/{SETTLE}?cluster=x,"{spaced(SAFE[WON], ",")}",x',
        f"signature,picks,,\n{START},{spaced(SAFE[WON], ',')},",
        f"round,picks\n/rounds/mines/{quote(round_id(ALICE, WON))},{spaced(SAFE[WON])}",
    ],
)
def test_a_file_is_read_as_it_was_saved(hear, capsys, content):
    assert (wins(hear(content)), capsys.readouterr().err) == ((1, 0), "")


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (f"signature,picks,note\n{START},{spaced(SAFE[WON], ',')}", "next column"),
        (f"signature,round,picks\n{START},{round_id(ALICE, LOST)},9", "matches no game"),
        (f"signature,picks\n{START[:20]},9", "matches no game"),
    ],
)
def test_an_ambiguous_row_accuses_nobody(hear, capsys, content, named):
    assert not hear(content).findings
    assert named in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table((WON, [t + 1 for t in SAFE[WON]])), "count tiles from 1"),
        (table((99, [25])), "count tiles from 1"),
        (f"{START},1 2", "no header"),
        ("", "no header"),
        (table(*[(WON, [1])] * 10_001), "over 10,000 rows"),
    ],
    ids=range(5),
)
def test_a_file_is_refused_with_the_cause(hear, content, cause):
    with pytest.raises(FairwatchError, match=cause):
        hear(content)


@pytest.mark.parametrize(("share", "counted"), [(1, (1, 0)), (0.5, (0, 1)), (0, (0, 1))])
def test_a_win_is_honoured_only_if_it_was_paid(hear, share, counted):
    chain, played = new_chain(), game(90)
    paid = in_sol(played, int(played.settle.payout * share))
    transactions = [*history(chain, in_sol)[0], begun(played, chain), paid.land(chain)]
    row = f"round,picks\n{played.id},{spaced(tiles(played.settle.revealed_mask))}"
    assert wins(hear(row, transactions)) == counted


def test_the_finding_says_what_the_true_picks_would_have_paid(hear):
    picks = [OTHER[LOST][0], SAFE[LOST][0]]
    (finding,) = map(finding_json, hear(table((LOST, picks))).findings)
    assert (finding["severity"], finding["signature"]) == ("warning", BUSTED)
    assert finding["expected"].endswith(spaced(picks, ", "))
    assert finding["observed"].endswith(f"{spaced(SAFE[LOST], ', ')}; a mine hit on tile {BUST}")
    assert f"ana.csv. On the seed’s board, those picks would have paid {DUE}." in finding["message"]


@pytest.mark.parametrize(("n", "taken"), [(1, 0), (30, 0), (300, 0), (40, 3), (9, 8)])
def test_the_bound_is_exact_and_says_what_would_halve_it(n, taken):
    def so_few(trials, p):
        return sum(comb(trials, k) * p**k * (1 - p) ** (trials - k) for k in range(taken + 1))

    bound = witnessed_bound("mines", n, taken, fired=False)
    assert so_few(n, bound.at_most + 1e-7) <= 0.05 < so_few(n, bound.at_most - 2e-5)
    more = bound.basis.n
    assert (
        so_few(n + more, bound.at_most / 2) <= 0.05 < so_few(n + more - 1, bound.at_most / 2 - 1e-5)
    )


async def run(*arguments):
    return await asyncio.to_thread(fairwatch, *arguments, "--idl", data.IDL)


def witnessed(report):
    found = [each["round"] for each in report["findings"] if each["check"] == CHECK]
    return found, [(e["rounds"], e["at_most"]) for e in report["assurance"] if e["check"] == CHECK]


async def test_files_a_node_and_the_store_hear_alike(node, archive, sqlite_url, tmp_path):
    chain, first = CHAIN[:4], CHAIN[0]["slot"]
    archive.add(chain)
    async with watching(node, db=sqlite_url, from_slot=first) as service:
        await service.audited(chain[-1]["slot"])
    (good := tmp_path / "a.csv").write_text(table((WON, SAFE[WON]), (99, [1])))
    (bad := tmp_path / "b.csv").write_text(table((LOST, OTHER[LOST][:2])))
    saved = [data.write_lines(tmp_path / "saved.jsonl", chain)]
    remote = ["--rpc", node.url, "--rpc-rate", 5000, "--from-slot", first]
    flags, plain = ["--witness", good, "--witness", bad], of_files(chain)
    for command, source in (
        ("audit", saved),
        ("audit", remote),
        ("report", saved),
        ("report", remote),
        ("report", ["--db", sqlite_url]),
    ):
        result = await run(command, *source, *flags, "--json")
        report = json.loads(result.stdout)
        # One of two: the square root of 0.95.
        assert witnessed(report) == ([round_id(ALICE, LOST)], [(2, 0.97468)])
        assert (result.returncode, report["state"]) == (1, "suspicion")
        assert (report["rounds"], report.get("digest", plain["digest"])) == (
            plain["rounds"],
            plain["digest"],
        )
        assert "a.csv:3: It matches no game" in result.stderr
    page = tmp_path / "report.html"
    for command in (["audit"], ["report", "--html", page]):
        result = await run(*command, *saved, "--witness", good)
        assert result.returncode == 0
        assert "4 more honoured wins would halve it" in " ".join(result.stdout.split())
    assert "cannot tell those games from the rest" in page.read_text()


async def test_the_record_follows_its_games_and_can_be_corrected(database, database_url, tmp_path):
    casino, on = data.casino(), ["--db", database_url]
    path = tmp_path / "ana.csv"
    path.write_text(
        f"signature,picks\n{SETTLE},{spaced(SAFE[WON])}\n{BUSTED},{spaced(OTHER[LOST][:2])}"
    )

    def standing():
        found = stored_report(database, casino)["findings"]
        return [(each["round"], each["raised_at"]) for each in found if each["check"] == CHECK]

    store(database, CHAIN[:1])
    assert "Rows added: 2." in (await run("witness", "add", path, "--by", "Ana", *on)).stdout
    assert standing() == []
    store(database, CHAIN[1:4])
    ((accused, _),) = before = standing()
    assert accused == round_id(ALICE, LOST)
    assert "Rows added: 0." in (await run("witness", "add", path, "--by", "Ana", *on)).stdout
    assert not reaudit(database, casino, lambda _: None).withdrawn
    report = of_store(database)
    assert witnessed(report) == ([accused], [(2, 0.97468)])
    assert witnessed(of_store(database, last="2001-01")) == ([], [(0, 1)])
    async with website(database_url) as site:
        page = await (await site.request(f"/rounds/mines/{accused}")).text()
        overview = await (await site.request("/?lang=es")).text()
    assert "Vouched for by Ana" in page
    assert 'class="headline suspicion"' in page
    assert "respetadas: 1 de 2" in overview

    with database.write() as session:
        assert prune_step(session, casino, 2**40)[0] == 2
    store(database, [], up_to=CHAIN[3]["slot"])
    assert (standing(), agreed(of_store(database))) == (before, agreed(report))

    listed = (await asyncio.to_thread(fairwatch, "witness", "list", *on)).stdout.splitlines()
    wrong = next(line.split()[0] for line in listed if accused in line)
    assert (await run("witness", "retract", wrong, "nosuch", "-m", "Typo", *on)).returncode == 2
    assert standing() == before
    assert (await run("witness", "retract", wrong, "-m", "Typo", *on)).returncode == 0
    assert (standing(), witnessed(of_store(database))) == ([], ([], [(1, 0.95001)]))
