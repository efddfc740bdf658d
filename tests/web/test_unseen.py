"""What a configuration cannot see is listed, and an unknown void ratio is never 0."""

import html

import pytest
from prometheus_client import CollectorRegistry

from fairwatch.chain.idl import Idl
from fairwatch.engine.binding import Layouts
from fairwatch.engine.casino import Casino
from fairwatch.engine.rules import Rules
from fairwatch.engine.unseen import uncounted_voids, unseen_cheats
from fairwatch.web.metrics import StoreMetrics
from tests.support import data
from tests.support.one_shot import dice_idl
from tests.web.sites import simulate, website

ALWAYS = {"mines.unseen.picks", "crash.unseen.bets", "unseen.small"}
ALWAYS |= {"unseen.payments", "unseen.taken_back"}


def without(*names):
    """The full IDL, less these events and fields."""
    idl = data.load(data.IDL)
    idl["events"] = [each for each in idl["events"] if each["name"] not in names]
    for each in idl["types"]:
        each["type"]["fields"] = [f for f in each["type"]["fields"] if f["name"] not in names]
    return Idl(idl)


def casino_of(*idls, **rules):
    return Casino(data.PROGRAM, Layouts(dict(enumerate(idls))), Rules(**rules))


def keys(casino):
    return {each.key for each in unseen_cheats(casino)}


@pytest.mark.parametrize(
    ("lacking", "rules", "unseen"),
    [
        ("nothing", {}, []),
        ("max_payout", {}, ["no_cap"]),
        ("max_payout", {"max_payout": 5}, ["cap"]),
        ("timeout_slots", {}, ["assumed_timeout"]),
        ("timeout_slots", {"timeout_slots": 5}, ["timeout"]),
        ("edge_bps", {}, ["edge"]),
        ("payout", {}, ["no_payout"]),
        ("refund", {}, ["no_refund"]),
        ("amount", {}, ["terms", "no_payout", "no_refund"]),
        ("MinesGameCancelled", {}, ["no_cancel"]),
        ("", {"events": {"settle": {"absent": ["revealed_mask"]}}}, ["no_picks", "no_multiplier"]),
    ],
)
def test_each_thing_that_a_layout_lacks_is_listed(lacking, rules, unseen):
    expected = ALWAYS | {f"mines.unseen.{each}" for each in unseen}
    assert keys(casino_of(without(lacking), mines=rules)) == expected


def test_games_and_events_that_are_not_audited_are_listed():
    casino = casino_of(without(), only_games=["mines", "crash", "dice"], ignored_events=["ab"])
    assert keys(casino) == ALWAYS | {"unseen.game", "unseen.ignored"}


def test_dice_without_its_rules():
    idl = Idl(dice_idl())
    assert {"dice.unseen.no_range", "dice.unseen.no_payout"} <= keys(casino_of(idl))
    assert "dice.unseen.no_formula" in keys(casino_of(idl, dice={"range": [0, 99]}))


def test_a_cancel_that_one_of_two_idls_lacks_leaves_the_ratio_unknown():
    assert uncounted_voids(casino_of(without(), without("MinesGameCancelled"))) == {"mines"}


@pytest.mark.parametrize("known", [True, False])
async def test_the_void_ratio_is_unknown_without_a_cancel(database, database_url, known):
    simulate(database, 60)
    casino = casino_of(without("" if known else "MinesGameCancelled"))
    registry = CollectorRegistry()
    registry.register(StoreMetrics(database, casino))

    def sample(name, game, **labels):
        return registry.get_sample_value(name, {"game": game, "window": "all", **labels})

    assert (sample("fairwatch_void_ratio", "mines") is not None) == known
    assert (sample("fairwatch_void_ratio_bound", "mines", bound="upper") is not None) == known
    assert sample("fairwatch_void_ratio", "crash") == 0
    async with website(database_url, casino) as site:
        ratios = (await site.json("/api/v1/summary"))["void_ratio"]
        assert (ratios["mines"] is not None, ratios["crash"]) == (known, 0)
        for language, unknown in (("en", "void rate is unknown"), ("es", "es desconocida")):
            for path in ("/", "/charts", "/about"):
                page = await (await site.request(f"{path}?lang={language}")).text()
                assert (unknown in page) != known, path
        charts = await (await site.request("/charts")).text()
        assert ("closed rounds were cancelled" in charts) == known


@pytest.mark.parametrize(
    ("language", "said"),
    [
        ("en", ["the casino's word", "no payout cap is known", "under 9,000 slots"]),
        ("es", ["la palabra del casino", "ningún tope de pago", "menos de 9.000 slots"]),
    ],
)
async def test_the_about_page_lists_them(database_url, language, said):
    async with website(database_url, casino_of(without("max_payout", "timeout_slots"))) as site:
        page = html.unescape(await (await site.request(f"/about?lang={language}")).text())
    assert [each for each in said if each not in page] == []
