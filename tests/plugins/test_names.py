"""Nothing outside a game's folder knows its name."""

import re

import pytest

from fairwatch.casinos import installed_games
from tests.support.data import ROOT

SOURCE = ROOT / "watchdog" / "fairwatch"
# These are about one casino, or about off-chain games that happen to share a name.
MAY_NAME_GAMES = (
    "games/",
    "casinos/described/shipped/",
    "casinos/mycryptocasino/__init__.py",
    "casinos/mycryptocasino/profile.toml",
    "casinos/mycryptocasino/assumed.json",
    "casinos/mycryptocasino/published.json",
    "sim/",
    "cli/demo.py",
    "init/",
    "cli/init.py",
    "bets/",
    "web/check/",
    "cli/bets.py",
    "cli/derive.py",
    "web/pages/runbook.md",
)
BETS_SENTENCES = "\n[sentence]\n"
# Released names that must stay, and the same word in its ordinary sense.
ALLOWED = (
    'FIRST_RELEASED = ("mines", "crash", "dice", "gamba")',
    '_NO_STEPS = dict.fromkeys(("mines", "revealed", "bust_tile"))',
    "mycryptocasino (default), gamba or ore",
    "read Mines events in the layout that we assume",
    "Mines lie under",
    "Crash point",
)


def mentions(name):
    """As a proper noun, a string, a module, a path or an attribute."""
    return re.compile(rf"\b{name.title()}\b|[\"'./]{name}\b(?! point)|import .*\b{name}\b")


@pytest.mark.parametrize("name", installed_games())
def test_only_its_folder_names_a_game(name):
    exempt = (*MAY_NAME_GAMES, f"{installed_games()[name].folder().relative_to(SOURCE)}/")
    named = [
        f"{path.relative_to(SOURCE)}: {line.strip()}"
        for path in SOURCE.rglob("*.*")
        if path.suffix != ".pyc" and not path.relative_to(SOURCE).as_posix().startswith(exempt)
        for line in path.read_text().partition(BETS_SENTENCES)[0].splitlines()
        if mentions(name).search(line) and not any(each in line for each in ALLOWED)
    ]
    assert named == []


@pytest.mark.parametrize(
    "line", ['name == "crash"', "rules.crash.edges", "from x import crash", "Crash's number"]
)
def test_each_way_of_naming_one_is_noticed(line):
    assert mentions("crash").search(line)
