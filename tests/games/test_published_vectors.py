import struct
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairwatch.chain.keys import from_base58
from fairwatch.games import crash, mines
from tests.support.data import DATA, load


def test_boards_match_two_other_implementations():
    vectors = load(DATA / "mines-boards.json")
    derived = [
        mines.board(
            bytes.fromhex(each["server_seed"]),
            bytes.fromhex(each["slothash"]),
            from_base58(each["user"]),
            int(each["nonce"]),
            each["mines_count"],
        )
        for each in vectors
    ]
    assert derived == [each["mines_mask"] for each in vectors]


@pytest.mark.parametrize(("word", "tile"), [(4294967274, 24), (4294967275, 7), (2**32 - 1, 7)])
def test_a_word_at_the_published_limit_is_rejected(monkeypatch, word, tile):
    """No known seed gives such a word, so the stream is supplied. The limit is 4294967275."""
    block = Mock(digest=lambda: struct.pack(">8I", word, *[7] * 7))
    monkeypatch.setattr(mines, "sha256", lambda _message: block)
    assert mines.tiles(mines.board(b"", b"", b"", 0, 1)) == [tile]


@pytest.mark.parametrize(
    ("mine_count", "safe", "expected"),
    [(3, 1, 11193), (3, 2, 12792), (24, 1, 246250), (1, 24, 246250)],
)
def test_published_multipliers(mine_count, safe, expected):
    assert mines.multiplier_bps(mine_count, safe, 150) == expected


@pytest.mark.parametrize("devnet_round", load(DATA / "crash-devnet.json"))
def test_devnet_crash_points(devnet_round):
    draw = crash.draw(*(bytes.fromhex(devnet_round[name]) for name in ("blockhash", "local_e")))
    points = {edge: crash.point_bps(draw, int(edge)) for edge in ("100", "150")}
    assert points == devnet_round["crash_point_bps"]


@given(st.integers(0, 2**32 - 1000), st.integers(0, 9999), st.integers(-2, 2))
def test_fitting_edges_are_exactly_those_that_give_the_point(draw, edge, offset):
    point = crash.point_bps(draw, edge) + offset
    by_trial = [each for each in range(10_000) if crash.point_bps(draw, each) == point]
    assert [*crash.fitting_edges(draw, point)] == by_trial
