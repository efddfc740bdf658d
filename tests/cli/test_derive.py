"""`derive mines` and `derive crash`, against boards and points from other implementations."""

import json
from base64 import b64encode

import pytest
from typer.testing import CliRunner

from fairwatch.chain.keys import to_base58
from fairwatch.cli.app import app
from tests.support import data

BOARDS = data.load(data.DATA / "mines-boards.json")
BOARD = next(each for each in BOARDS if each["mines_count"] == 3)
MINES = [tile for tile in range(25) if BOARD["mines_mask"] >> tile & 1]
POINT = data.load(data.DATA / "crash-devnet.json")[0]


def derive(game, **flags):
    words = [f"--{name.replace('_', '-')}={v}" for name, v in flags.items() if v is not None]
    return CliRunner().invoke(app, ["derive", game, "--json", *words])


def mines(board=BOARD, **changes):
    names = ("server_seed", "commit_hash", "slothash", "user", "nonce", "mines_count")
    return derive("mines", **{name: board[name] for name in names} | changes)


def crash(**changes):
    names = ("local_e", "blockhash", "commit_hash")
    return derive("crash", **{name: POINT[name] for name in names} | changes)


def judged(result):
    return result.exit_code, [each["check"] for each in json.loads(result.stdout)["findings"]]


@pytest.mark.parametrize(
    "spell",
    [
        bytes.hex,
        to_base58,
        lambda raw: f" 0x{raw.hex().upper()} ",
        lambda raw: b64encode(raw).decode(),
        lambda raw: str([*raw]),
    ],
)
def test_a_board_from_each_notation(spell):
    spelt = {name: spell(bytes.fromhex(BOARD[name])) for name in ("server_seed", "slothash")}
    printed = json.loads(mines(**spelt).stdout)
    assert printed["outcome"].split() == [*map(str, MINES)]
    assert printed["rounds"] == {"mines": {"verified": 1}}


def test_a_board_is_compared_as_tiles_or_as_a_mask():
    assert judged(mines(outcome=MINES[::-1])) == (0, [])
    assert judged(mines(outcome=BOARD["mines_mask"])) == (0, [])
    assert judged(mines(outcome=MINES, nonce=1)) == (1, ["board_mismatch"])
    assert judged(mines(outcome=MINES, server_seed="ab" * 32)) == (1, ["commitment_mismatch"])
    assert judged(mines(outcome=MINES, commit_hash=None)) == (3, [])


def test_picks_give_the_published_multiplier_or_the_mine():
    safe = [tile for tile in range(25) if tile not in MINES][:2]
    assert '"1.2792"' in mines(picks=safe).stdout
    assert f'"a mine under {MINES[0]}"' in mines(picks=[*safe, MINES[0]]).stdout


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        *(({"outcome": each}, (0, [])) for each in ("7.17", "7,17×", "7.1725x", 71725)),
        ({"outcome": "7.20", "edge_bps": 100}, (0, [])),
        ({"outcome": 72089}, (1, ["rule_unconfirmed"])),
        *(({"outcome": each}, (1, ["crash_point_mismatch"])) for each in ("7", "7.16", 71724)),
    ],
)
def test_a_real_crash_point(flags, expected):
    assert judged(crash(**flags)) == expected


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"slothash": None}, "Give --slot-hash as 32 bytes"),
        ({"user": BOARD["user"][:20]}, "Give --user as 32 bytes"),
        ({"mines_count": 25}, "from 1 to 24"),
        ({"nonce": 2**64}, "below 2^64"),
        ({"picks": "3,25"}, "from 0 to 24"),
        ({"client_seed": "lucky"}, "takes no --client-seed"),
        ({"server_seed": BOARD["commit_hash"]}, "is the commitment"),
        ({"server_seed": BOARD["slothash"], "slothash": BOARD["server_seed"]}, "swapped"),
    ],
)
def test_a_slip_is_named_and_accuses_nobody(changes, says):
    result = mines(**changes)
    assert says in str(result.exception) + result.stderr
    assert result.stdout == ""
