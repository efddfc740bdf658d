import pytest

from fairwatch.games import dice, gamba


def test_keccak_of_nothing_is_ethereums_empty_code_hash():
    assert dice.roll(b"", "keccak256", 8, "big", range(2**62)) == 0xC5D2460186F7233C % 2**62


@pytest.mark.parametrize(
    ("rule", "wins"),
    [("under", [1, 2]), ("at_most", [1, 2, 3]), ("over", [4, 5, 6]), ("at_least", [3, 4, 5, 6])],
)
def test_win_rules(rule, wins):
    assert [*dice.winning_rolls(rule, 3, range(1, 7))] == wins


def test_rounding_the_multiplier_first_pays_less():
    # 0.985 × 100 / 3 is 32.8333…
    paid = [dice.payout(10**6, 3, 100, 150, via_multiplier=first) for first in (False, True)]
    assert paid == [32_833_333, 32_833_300]


def test_gambas_rank_takes_each_value_once_and_puts_the_worst_first(monkeypatch):
    monkeypatch.setattr(gamba, "NUMBERS", 64)
    monkeypatch.setattr(gamba, "_split_digest", lambda _seed, _client, nonce: (nonce, 0))
    bet = [20_000, 0, 5_000, 0, 20_000]
    ranked = sorted(
        (gamba.result_rank("", "", number, bet), bet[number % 5]) for number in range(64)
    )
    assert [rank for rank, _ in ranked] == [step / 64 for step in range(64)]
    assert [value for _, value in ranked] == sorted(value for _, value in ranked)
