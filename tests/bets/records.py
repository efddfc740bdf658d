"""Invented bets, derived here from the casinos' descriptions and not by the code under test."""

import hashlib
import hmac
from math import comb

from fairwatch.bets import audit_records

SEED = hashlib.sha256(b"a server seed for the tests").hexdigest()
CLIENT = " 007 señor,;"
STAKE_HASH = hashlib.sha256(SEED.encode()).hexdigest()
DUEL_HASH = hashlib.sha256(bytes.fromhex(SEED)).hexdigest()
IP, ACCOUNT = "198.51.100.77", "0a0a0a0a-1111-4222-8333-account00001"
CARDS = [rank + suit for rank in [*map(str, range(2, 11)), *"JQKA"] for suit in "DHSC"]


def stake_floats(nonce, client=CLIENT):
    """Stake's own way: four bytes as the digits of a fraction in base 256."""
    for block in range(10):
        digest = hmac.new(SEED.encode(), f"{client}:{nonce}:{block}".encode(), "sha256").digest()
        for at in range(0, 32, 4):
            yield sum(byte / 256 ** (i + 1) for i, byte in enumerate(digest[at : at + 4]))


def stake_draws(nonce, bounds):
    return [int(each * bound) for each, bound in zip(stake_floats(nonce), bounds, strict=False)]


def stake_roll(nonce, client=CLIENT):
    return int(next(stake_floats(nonce, client)) * 10001) / 100


def stake_taken(nonce, size, count):
    left = list(range(size))
    return [left.pop(index) for index in stake_draws(nonce, range(size, size - count, -1))]


def duel_word(message):
    digest = hmac.new(bytes.fromhex(SEED), f"{CLIENT}:{message}".encode(), "sha256")
    return int(digest.hexdigest()[:8], 16)


def entry(game, nonce, state, multiplier, **changes):
    data = {
        "id": f"bet-{nonce}",
        "iid": f"house:{nonce}",
        "ip": f"{IP}/32",
        "userId": ACCOUNT,
        "type": "casino",
        "gameName": game,
        "nonce": nonce,
        "clientSeed": CLIENT,
        "serverSeedHash": STAKE_HASH,
        "active": False,
        "currency": "sol",
        "amount": 0.5,
        "payout": 0.5 * multiplier,
        "payoutMultiplier": float(f"{multiplier:.8g}"),
        f"state{game.title()}": state,
    }
    return {"id": "download", "user_id": ACCOUNT, "data": data | changes}


def dice_entry(at, **changes):
    roll = stake_roll(at)
    state = {"result": roll, "target": 50.5, "condition": "above"}
    made = entry("dice", at, state, 2.0 if roll > 50.5 else 0)
    made["data"] |= changes
    return made


def mines_entry(nonce):
    board = stake_taken(nonce, 25, 3)
    opened = [tile for tile in range(25) if tile not in board][:4]
    state = {"_mines": board, "minesCount": 3, "rounds": [{"field": each} for each in opened]}
    return entry("mines", nonce, state, 0.99 * comb(25, 4) / comb(22, 4))


def flat_dice(nonce, client=CLIENT, **changes):
    roll = stake_roll(nonce, client)
    return {
        "scheme": "stake-dice",
        "server_seed": SEED,
        "client_seed": client,
        "nonce": nonce,
        "commitment": STAKE_HASH,
        "outcome": f"{roll:.2f}",
        "bet_type": "over",
        "target": "50.5",
        "amount": "1250.5",
        "payout": "2501" if roll > 50.5 else "0",
    } | changes


def verdicts(report):
    totals = {}
    for counts in report.rounds.values():
        for verdict, count in counts.items():
            totals[verdict] = totals.get(verdict, 0) + count
    return totals


def accusations(report):
    return [each.check for each in report.findings if each.severity != "info"]


def judged(*records, seeds=(SEED,)):
    """The verdicts, and the checks that failed."""
    report = audit_records(records, seeds=seeds)
    assert report.unreadable == []
    return verdicts(report), accusations(report)


VERIFIED = ({"verified": 1}, [])
UNVERIFIABLE = ({"unverifiable": 1}, [])
UNCONFIRMED = ({"unverifiable": 1}, ["rule_unconfirmed"])


def mismatch(check):
    return {"mismatch": 1}, [check]
