"""A sample with no capped win, time-out or cancel still gives a watchdog that sees later cheats."""

import asyncio
import json

import pytest

from tests.init.layouts import CANCEL, plain_house
from tests.init.test_command import init, node_with
from tests.support.data import write_lines
from tests.support.rounds import landed, new_chain, signature
from tests.support.service import fairwatch

HOUSE = plain_house()


def payloads(games, abandoned=False):
    events = HOUSE.events(games)
    return [event.payload for event, name, _ in events if not (abandoned and name == CANCEL)]


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("casino")

    async def set_up():
        sample = landed(*payloads(HOUSE.games(40, cancels=0)))
        async with node_with(sample) as node:
            return await init(signature(sample[0]), "--rpc", node.url, "--out", folder)

    assert asyncio.run(set_up()).returncode == 0

    def audit(later):
        """One more game follows, once the assumed time-out has passed."""
        chain = new_chain()
        transactions = landed(*later, chain=chain)
        chain.slot += 9000
        transactions += landed(*payloads(HOUSE.games(1, 99, cancels=0)), chain=chain)
        write_lines(path := folder / "later.jsonl", transactions)
        config = folder / "fairwatch.toml"
        result = fairwatch("audit", path, "--config", config, "--complete", "--json")
        report = json.loads(result.stdout)
        alarms = {each["check"] for each in report["findings"] if each["severity"] != "info"}
        return result.returncode, report["rounds"]["mines"], alarms

    return audit


def test_honest_play_is_clean(audit):
    assert audit(payloads(HOUSE.games(100, 1, cancels=0))) == (0, {"verified": 101}, set())


@pytest.mark.parametrize(("paid", "verdict"), [(0, "mismatch"), (1, "unverifiable")])
def test_wins_that_are_paid_short_are_not_verified(audit, paid, verdict):
    games = [*HOUSE.games(100, 1, cancels=0)]
    robbed = [each for each in games[20:] if each["is_win"]]
    for game in robbed:
        game["payout"] = paid
    status, rounds, _ = audit(payloads(games))
    assert (status, rounds[verdict]) == (1, len(robbed))


@pytest.mark.parametrize("abandoned", [True, False])
def test_games_that_are_abandoned_or_cancelled_count(audit, abandoned):
    status, _, alarms = audit(payloads(HOUSE.games(100, 1, cancels=25), abandoned))
    assert (status, "void_rate" in alarms, "round_overdue" in alarms) == (1, True, False)
