import hmac
import json
from hashlib import sha256

import pytest

from tests.bets.records import (
    ACCOUNT,
    CLIENT,
    IP,
    SEED,
    STAKE_HASH,
    dice_entry,
    stake_roll,
    stake_taken,
)
from tests.support.service import fairwatch


@pytest.fixture
def bets(tmp_path):
    def run(entries, *flags):
        (tmp_path / "archive.json").write_text(json.dumps(entries))
        (tmp_path / "seeds.txt").write_text(SEED)
        result = fairwatch("bets", "archive.json", *flags, cwd=tmp_path)
        assert IP not in result.stdout + result.stderr
        assert ACCOUNT not in result.stdout + result.stderr
        return result

    return run


@pytest.mark.parametrize(
    ("second", "flags", "status", "says"),
    [
        ({}, ["--seeds", "seeds.txt"], 0, "Verified: 2 of 2 bets"),
        ({"payout": 7}, ["--seeds", "seeds.txt"], 1, "CRITICAL payout_mismatch"),
        ({"nonce": IP}, ["--seeds", "seeds.txt"], 2, "(record 2): nonce is not"),
        ({}, ["--seeds", "absent.txt"], 2, "Cannot read absent.txt"),
        ({}, [], 3, f"{STAKE_HASH}: 2 bets"),
    ],
)
def test_exit_status(bets, second, flags, status, says):
    result = bets([dice_entry(1), dice_entry(2, **second)], *flags)
    assert result.returncode == status
    assert says in result.stdout + result.stderr


def test_json_is_the_contracts_report(bets):
    result = bets([dice_entry(1), dice_entry(2, payout=7)], "--seeds", "seeds.txt", "--json")
    report = json.loads(result.stdout)
    [finding] = report["findings"]
    assert report["rounds"] == {"stake-dice": {"verified": 1, "mismatch": 1}}
    assert finding | {"expected": "", "message": ""} == {
        "check": "payout_mismatch",
        "severity": "critical",
        "game": "stake-dice",
        "round": f"{STAKE_HASH[:8]}:2",
        "signature": None,
        "slot": None,
        "expected": "",
        "observed": "7",
        "message": "",
        "bet": "house:2",
        "source": "archive.json:1 (record 2)",
    }


INPUTS = ("--server-seed", SEED, "--client-seed", CLIENT, "--nonce", 4)


def test_derive_shows_each_step():
    result = fairwatch("derive", "stake-mines", *INPUTS, "--mines", 3)
    digest = hmac.new(SEED.encode(), f"{CLIENT}:4:0".encode(), "sha256").hexdigest()
    assert result.returncode == 0
    assert all(each in result.stdout for each in (STAKE_HASH, digest, f"0x{digest[8:16]} * 24"))
    assert result.stdout.split()[-3:] == [str(each) for each in stake_taken(4, 25, 3)]


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        (["stake-dice", "--commitment", STAKE_HASH], 0, "The commitment holds"),
        (["stake-dice", "--commitment", SEED], 3, "hash was pasted"),
        (["stake-dice", "--outcome", stake_roll(4)], 3, "no commitment"),
        (["stake-dice", "--outcome", stake_roll(3)], 3, "off by one"),
        (["stake-dice", "--outcome", stake_roll(3), "--commitment", STAKE_HASH], 1, "off by one"),
        (["stake-dice", "--commitment", sha256(CLIENT.encode()).hexdigest()], 2, "swapped"),
        (["stake-plinko"], 2, "number of rows is missing"),
        (["roulette"], 2, "duel-keno"),
    ],
)
def test_derive_compares_and_explains(arguments, status, says):
    result = fairwatch("derive", *arguments, *INPUTS)
    assert result.returncode == status
    assert says in result.stdout + result.stderr
