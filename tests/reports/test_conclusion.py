"""One conclusion: what earns green, and that every output gives the same answer."""

import json
import re
from base64 import b64decode
from contextlib import closing
from random import Random

import pytest
from typer.testing import CliRunner

from fairwatch.cli.app import app
from fairwatch.reports.conclusion import conclude
from fairwatch.sim.casino import MINES_FAULTS, SimulatedCasino
from fairwatch.sim.conduct import CHEATS, Conduct
from fairwatch.store.database import Database
from tests.support import data
from tests.support.rounds import new_chain
from tests.support.stored import store
from tests.web.sites import see_chain, website

# What each output must say: its sentence, the badge's words, and the exit status.
SAID = {
    "proof": ("A check that cannot fail by chance has failed", "mismatch found", 1),
    "suspicion": ("Something needs a closer look, and nothing is proved", "under suspicion", 1),
    "partial": ("Part of the history has not been checked", "partly checked", 0),
    "unchecked": ("Nothing has been checked yet", "nothing checked", 3),
    "early": ("Too early to say", "too early", 0),
    "healthy": ("Every check that could run has held", "checks hold", 0),
}


def game(verified=0, unverifiable=0, *, stake=10, unverified_stake=None):
    sums = {"verdict:verified": verified, "verdict:unverifiable": unverifiable}
    sums |= {"with_stake:verified": verified, "stakes:verified": verified * stake}
    if unverified_stake:
        sums["with_stake:unverifiable"] = unverifiable
        sums["stakes:unverifiable"] = unverifiable * unverified_stake
    return sums


@pytest.mark.parametrize(
    ("rounds", "state", "too_early"),
    [
        ({"mines": game(100)}, "healthy", False),
        ({"mines": game(99)}, "healthy", True),
        ({"mines": game(10_000), "crash": game(11)}, "healthy", True),
        ({"mines": game(100, 900)}, "partial", False),
        ({"mines": game(100_000), "dice": game(0, 5)}, "partial", True),
        ({"mines": game(980, 20)}, "healthy", False),
        ({"mines": game(979, 21)}, "partial", False),
        ({"mines": game(1000, 5000, stake=10**9, unverified_stake=1)}, "healthy", False),
        ({"mines": game(1000, 1, unverified_stake=10**6)}, "partial", False),
        ({"mines": game(0, 5)}, "unchecked", True),
    ],
)
def test_green_is_earned_game_by_game_and_by_money(rounds, state, too_early):
    conclusion = conclude({}, rounds)
    assert (conclusion.state, conclusion.too_early) == (state, too_early)


def test_a_finding_colours_its_own_game_and_one_about_the_program_colours_all():
    rounds = {"mines": game(100), "crash": game(100)}
    for findings, states in (
        ({"crash": {"seed_reuse": 1}}, ["healthy", "proof"]),
        ({"": {"program_upgraded": 1}}, ["suspicion", "suspicion"]),
    ):
        assert [each.state for each in conclude(findings, rounds).games.values()] == states


def first_event(transaction):
    lines = (each for each in transaction["meta"]["logMessages"] if "data: " in each)
    return b64decode(next(lines, "").rpartition(" ")[2])


def random_history(seed):
    """Of any length, with any of a fault, a cheat that stops, missing starts and a cut log."""
    random = Random(seed)
    casino = SimulatedCasino(new_chain(seed), players=2)
    if random.random() < 0.15:
        casino.plant(random.choice(MINES_FAULTS[:-1]))
    played = []
    if random.random() < 0.15:
        casino.conduct = CHEATS["padded-busts"].applied_to(Conduct())
        while casino.books.games < 100:
            played += casino.step()
        casino.conduct = Conduct()
    played += (each for block in casino.play(random.choice((22, 22, 1200))) for each in block)
    start = data.casino().layouts.at(0).events["MinesGameStarted"].discriminator
    settle = data.casino().layouts.at(0).events["MinesGameSettled"].discriminator
    if random.random() < 0.1:
        return [each for each in played[:22] if first_event(each).startswith(settle)][:1]
    missing = random.choice((0, 0, 0, 0.01, 1 / 3))
    played = [e for e in played if not (first_event(e)[:8] == start and random.random() < missing)]
    if random.random() < 0.1:
        random.choice(played)["meta"]["logMessages"] = None
    return played


def command(*words):
    return CliRunner().invoke(app, [*map(str, words), "--idl", data.IDL], catch_exceptions=False)


def shown(fields):
    return "early" if fields["state"] == "healthy" and fields["too_early"] else fields["state"]


def in_page(html):
    found = re.search(r'class="headline \w+" data-state="(\w+)"( data-early)?', html)
    return "early" if found[2] else found[1]


async def test_every_output_agrees_on_any_history(tmp_path):
    states = set()
    for seed in range(24):
        history = random_history(seed)
        path = data.write_lines(tmp_path / f"{seed}.jsonl", history)
        url = f"sqlite:///{tmp_path}/{seed}.db"
        with closing(Database(url)) as database:
            database.migrate()
            store(database, history)
            see_chain(database, history[-1]["slot"])
        states.add(
            state := shown(json.loads(command("audit", path, "--complete", "--json").stdout))
        )
        sentence, badge, status = SAID[state]
        for source in ([path, "--complete"], ["--db", url]):
            report = command("report", *source, "--json", "--html", page := tmp_path / "r.html")
            assert (shown(json.loads(report.stdout)), report.exit_code) == (state, status), seed
            assert in_page(page.read_text()) == state, seed
        for printed in (command(each, path, "--complete") for each in ("audit", "report")):
            assert printed.stdout.splitlines()[-1].startswith(sentence), seed
            assert printed.exit_code == status, seed
        async with website(url) as site:
            headline = (await site.json("/api/v1/summary"))["headline"]
            assert (shown(headline), headline["title"]) == (state, sentence), seed
            assert in_page(await (await site.request("/")).text()) == state, seed
            assert f": {badge}<" in await (await site.request("/badge.svg")).text(), seed
    assert states == {*SAID}
