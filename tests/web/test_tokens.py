"""Amounts in tokens, and a headline that follows the real subscriber."""

import html

import pytest
from aiohttp import web

from fairwatch.chain.keys import from_base58, to_base58
from fairwatch.engine.tokens import Tokens, TokenSettings
from fairwatch.errors import FairwatchError
from fairwatch.sim.chain import Archive
from fairwatch.sim.node import Node
from fairwatch.text.wording import Wording
from tests.support import data
from tests.support.one_shot import gamba_casino, gamba_game
from tests.support.rounds import ALICE, digest, landed, mines_round, new_chain, round_id
from tests.support.service import eventually, watching
from tests.support.stored import store

TOKEN_PROGRAM = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
MINT, OTHER = to_base58(digest("mint")), to_base58(digest("other mint"))
USDC = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"
ASSUMED = {"assumed": {"mines": "SOL"}}


def plain(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("settings", "paid_in", "shown"),
    [
        ({}, [], "22,400,000 base units"),
        (ASSUMED, [], "0.0224 SOL"),
        (ASSUMED, [USDC], "22.4 USDC"),
        (ASSUMED, [USDC, "SOL"], "22,400,000 base units"),
        ({"staked": {"mines": "SOL"}}, [USDC], "0.0224 SOL"),
        (ASSUMED | {"staked": {"mines": MINT}}, [], "22,400,000 base units"),
        (
            {"staked": {"mines": MINT}, "mints": {MINT: {"symbol": "CHIP", "decimals": 0}}},
            [],
            "22,400,000 CHIP",
        ),
    ],
)
def test_the_auditor_outranks_the_payments_and_those_a_guess(settings, paid_in, shown):
    casino = data.casino(payments={"mines": {"settle": {"tokens": paid_in}}} if paid_in else {})
    words = Wording("en").knowing(Tokens.of(casino, TokenSettings(**settings)))
    assert plain(words.about("mines").amount(22_400_000)) == shown
    assert words.about("crash").amount(1) == "1 base unit"


def test_a_misspelt_game_is_refused():
    with pytest.raises(FairwatchError, match=r"'mine'.*mines, crash"):
        TokenSettings(staked={"mine": "SOL"}).refuse_other_games(["mines", "crash"])


def test_no_number_reads_as_a_negative_zero():
    words = Wording("en")
    shown = words.number(-0.04, 1), words.percent(-1e-6), words.brief(-1e-12)
    assert shown == ("0.0", "0.0%", "0")
    assert (words.number(-0.06, 1), words.rough_amount(-0.4)) == ("−0.1", "0 base units")


async def test_decimals_are_read_from_the_mint(database, database_url):
    def game(nonce, mint):
        event = gamba_game(nonce)
        return event[:72] + from_base58(mint) + event[104:]

    chain = new_chain()
    archive = Archive(chain, slot_hashes=False)
    store(database, landed(game(0, OTHER), game(1, MINT), chain=chain), gamba_casino())
    archive.accounts[MINT] = TOKEN_PROGRAM, bytes(44) + bytes([5, 1]) + bytes(36)
    # A token account, whose bytes would pass for a mint's.
    archive.accounts[OTHER] = TOKEN_PROGRAM, bytes([1]) * 165
    settings = {"profile": "gamba", "idl": None, "program": gamba_casino().program}

    async def page(nonce):
        response = await service.request(f"/rounds/gamba/{round_id(ALICE, nonce)}")
        return plain(html.unescape(await response.text()))

    async with Node(archive) as node, watching(node, db=database_url, **settings) as service:
        await eventually(lambda: page(1), lambda text: f"10.00001 {MINT[:4]}…{MINT[-4:]}" in text)
        assert "1,000,001 base units" in await page(0)


async def test_neither_a_backfill_nor_a_stopped_node_is_healthy(sqlite_url):
    chain = new_chain()
    archive = Archive(chain, slot_hashes=False)
    transactions = landed(*mines_round(), *mines_round(nonce=1), chain=chain)
    archive.add(transactions)
    held = transactions[-1]["transaction"]["signatures"][0]

    async def headline():
        return (await service.json("/api/v1/summary"))["headline"]

    async with Node(archive) as node:
        node.intercept = lambda _method, params, truth: (
            web.Response(status=503) if params[:1] == [held] else truth()
        )
        async with watching(node, db=sqlite_url, from_slot=transactions[0]["slot"]) as service:
            during = await eventually(headline, lambda each: each["checked"])
            assert (during["state"], during["caveats"]) == ("partial", ["backlog"])
            node.intercept = None
            await eventually(headline, lambda each: each["state"] == "healthy")
            node.intercept = lambda *_: web.Response(status=503)
            stopped = await eventually(headline, lambda each: each["state"] == "stale")
    assert stopped["silent_seconds"] < 45
