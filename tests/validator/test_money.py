"""One casino pays rakeback, then takes more than it declares, then empties its vault.

The service reads it from `blockSubscribe`, and the audit beside it by fetching.
"""

import asyncio

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer

from tests.support.service import eventually
from tests.validator.commands import Watchdog, ask, known_layouts
from tests.validator.expectations import faults_in, findings_of, totals_in, totals_of
from validator.games import STAKE, abscond, play_mines
from validator.instructions import Cheat, Quirk
from validator.sending import in_parallel

pytestmark = pytest.mark.validator

# The casino's published multiplier for 3 mines and 2 safe tiles is 1.2792.
MULTIPLIER_BPS = 12_792
HOUSE_SHORT = {"InstructionError": [0, {"Custom": 6005}]}
ENDINGS = ["won", "lost", "won", "won", "lost", "won"]


@pytest.fixture(scope="module")
def genesis_flags():
    return ("--rpc-pubsub-enable-block-subscription",)


class Judges:
    """The audit of a range and the running service, with no rule about payments or the bank."""

    def __init__(self, validator, casino, watchdog, flags):
        self._validator, self._casino, self._watchdog, self._flags = (
            validator,
            casino,
            watchdog,
            flags,
        )

    async def ask(self, command):
        return await asyncio.to_thread(ask, command, self._validator, *self._flags)

    async def agree(self, status, state, faults):
        """Return the report of each."""
        expected = state, totals_of(self._casino.rounds), sorted(faults)
        exited, audited = await self.ask("audit")
        assert (exited, _gist(audited)) == (status, expected)
        await self._watchdog.caught_up()
        return audited, await eventually(self._served, lambda each: _gist(each) == expected)

    async def money_checked(self):
        return (await self._watchdog.json("/api/v1/summary"))["money_checked"]["mines"]

    async def _served(self):
        headline = (await self._watchdog.json("/api/v1/summary"))["headline"]
        return {"state": headline["state"], **await self._watchdog.report()}


def _gist(report):
    return report["state"], totals_in(report), faults_in(report)


@pytest.fixture
async def relay(validator):
    """Passes the service's requests on, and keeps them."""

    async def pass_on(request):
        server.asked.append(await request.json())
        async with session.post(validator.url, json=server.asked[-1]) as reply:
            return web.Response(body=await reply.read(), content_type="application/json")

    app = web.Application()
    app.router.add_post("/", pass_on)
    async with ClientSession() as session, TestServer(app) as server:
        server.asked = []
        yield server


@pytest.fixture
async def judges(validator, casino, relay, tmp_path):
    flags = (*known_layouts(casino), "--from-slot", casino.first_slot)
    with Watchdog(tmp_path, validator, *flags, url=relay.make_url("/")) as watchdog:
        await watchdog.subscribed()
        yield Judges(validator, casino, watchdog, flags)


def play_with_rakeback(casino, players, cheats):
    """Return each round, with how far its wallet ended from what its events declare."""

    def play(number):
        player, ending, stake = players[number], ENDINGS[number], STAKE + 10_000 * number
        before = casino.rpc.balance(player.wallet.pubkey())
        terms = {"stake": stake, "cheat": cheats.get(number, Cheat.HONEST)}
        round_ = play_mines(casino, player, ending, quirks=Quirk.RAKEBACK, **terms)
        casino.rpc.pass_slot(round_.transactions[-1].slot)
        win = stake * MULTIPLIER_BPS // 10_000 if ending == "won" else 0
        return round_, casino.rpc.balance(player.wallet.pubkey()) - (before - stake + win)

    return in_parallel(play, range(len(players)))


async def test_rakeback_then_overcharging_then_an_empty_vault(casino, judges, relay):
    players = casino.new_players(len(ENDINGS))

    for round_, undeclared in play_with_rakeback(casino, players, {}):
        assert undeclared == round_.stake // 100
    await judges.agree(0, "healthy", [])
    assert await judges.money_checked() == {"stakes": 1, "payouts": 1}
    # A sample of the starts is fetched in any case, to time them.
    closes = {each.transactions[-1].signature for each in casino.rounds}
    fetched = {each["params"][0] for each in relay.asked if each["method"] == "getTransaction"}
    assert (len(closes), closes & fetched) == (len(ENDINGS), set())

    played = play_with_rakeback(casino, players, {0: Cheat.OVERCHARGE, 1: Cheat.OVERCHARGE})
    excesses = {each.id: each.stake // 100 - undeclared for each, undeclared in played}
    overcharged = {each.id: each.stake for each, _ in played if each.cheat}
    assert excesses == {each.id: each.stake // 20 if each.cheat else 0 for each, _ in played}
    proofs = [("payment_mismatch", "mines", each) for each in overcharged]
    for report in await judges.agree(1, "proof", proofs):
        assert {
            each["round"]: (each["severity"], int(each["expected"]), int(each["observed"]))
            for each in findings_of(report, "payment_mismatch")
        } == {id_: ("critical", stake, stake + excesses[id_]) for id_, stake in overcharged.items()}
    _, statement = await judges.ask("report")
    harm = {each["round"]: int(each["shortfall"]) for each in statement["harm"]}
    assert harm == {each: excesses[each] for each in overcharged}

    settlements = abscond(casino, players)
    assert [each.error for each in settlements] == [HOUSE_SHORT] * len(players)
    left = casino.rpc.balance(casino.house.pubkey())
    for report in await judges.agree(1, "proof", [*proofs, ("bank_short", "", "")]):
        (short,) = findings_of(report, "bank_short")
        assert (short["severity"], int(short["observed"])) == ("warning", left)
        assert int(short["expected"]) == STAKE * len(players)
