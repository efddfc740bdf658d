"""What people paste into the search box, and wallets."""

import pytest

from fairwatch.chain.keys import to_base58
from fairwatch.web.pages.search import Pasted, read_pasted
from tests.ledger import shapes
from tests.ledger.test_check import paying
from tests.support import data
from tests.support.rounds import ALICE, new_chain
from tests.support.stored import store
from tests.web.sites import website

SIGNATURE, PLAYER, HASH = to_base58(bytes(range(100, 164))), to_base58(ALICE), "0f" * 32
GAMES = {"crash": "crash", "mines": "mines", "minas": "mines"}
PASTES = {
    Pasted("signature", SIGNATURE): [
        f"solscan.io/tx/{SIGNATURE}",
        f"https://explorer.solana.com/tx/{SIGNATURE}/inspect?cluster=devnet",
        f"https://explorer.example/account/{PLAYER}?tx={SIGNATURE}#logs",
        *(f"{left}{SIGNATURE}{right}" for left, right in ('""', "“”", "«»", "<>", "``", " .")),
        f"My bet (signature: {SIGNATURE}), please!",
        f"{SIGNATURE[:44]}\n {SIGNATURE[44:]}",
        f"{SIGNATURE[:9]}\N{ZERO WIDTH SPACE}{SIGNATURE[9:]}",
    ],
    Pasted("player", PLAYER, None, PLAYER): [
        f"'{PLAYER}'.",
        f"solscan.io/account/{PLAYER}#transfers",
        f"solana:{PLAYER}",
    ],
    Pasted("round", "3~2", "mines", PLAYER): [
        f"Minas {PLAYER}:3~2.",
        f"https://audit.example/rounds/mines/{PLAYER}%3A3~2?lang=es",
    ],
    Pasted("round", "3", None, PLAYER[:4], PLAYER[-4:]): [f"{PLAYER[:4]}…{PLAYER[-4:]}:3"],
    Pasted("round", "1002"): ["round 1002", "Round #1,002.", '"1002"', "ronda n.º 1002", "01002"],
    Pasted("round", "1002", "crash"): ["CRASH round 1002", "crash/1002", "x.io/rounds/crash/1002"],
    Pasted("commitment", HASH): [f"0x{HASH.upper()}", f"hash: {HASH}."],
    Pasted("finding", HASH[:24]): [f"https://audit.example/findings/{HASH[:24]}"],
    Pasted("unknown"): ["", "slot 1002", "1002 or 1003", "2.32", SIGNATURE[:70], "9" * 400, "٣"],
}


@pytest.mark.parametrize("meant", PASTES, ids=lambda each: each.kind)
def test_the_thing_that_was_meant_is_picked_out(meant):
    assert [read_pasted(text, GAMES) for text in PASTES[meant]] == [meant] * len(PASTES[meant])


@pytest.mark.parametrize("account", ["derived", "seat"])
async def test_a_wallet_leads_to_its_user_account(database, database_url, account):
    """A derived account needs no configuration. Any other is known once its wallet is paid."""
    casino = paying(account) if account == "seat" else data.casino()
    store(database, shapes.history(new_chain(), shapes.in_sol, account, games=12)[0], casino)
    played = shapes.game(1, 2, account)
    user = played.user
    async with website(database_url, casino) as site:
        for path, target in {
            f"/search?q={played.wallet}": f"/players/{user}",
            f"/search?q={played.wallet}:2": f"/rounds/mines/{played.id}",
            f"/search?q={user[:4]}...{user[-4:]}": f"/players/{user}",
            f"/players/{played.wallet}?verdict=void": f"/players/{user}?verdict=void",
        }.items():
            response = await site.request(path, allow_redirects=False)
            assert response.headers["Location"] == target
        listed = await site.json(f"/api/v1/rounds?player={played.wallet}")
        assert [each["player"] for each in listed["rounds"]] == [user] * 3
        assert await site.status(f"/players/{shapes.game(9).wallet}") == 404
