"""The laws hold in worlds drawn at random. `python -m benchmarks.laws` draws many more."""

import pytest

from tests.adversary import laws
from tests.adversary.scenes import alarms


@pytest.mark.parametrize("seed", range(6))
def test_no_mix_of_honest_life_gives_a_critical_finding(seed):
    assert laws.accusations_of_honest_life(seed, 300) == []


@pytest.mark.parametrize("seed", range(4))
def test_strangers_with_little_money_neither_raise_a_warning_nor_take_green_away(seed):
    assert laws.damage_by_strangers(seed, 300) == []


@pytest.mark.parametrize("seed", range(3))
def test_the_operators_transactions_never_withdraw_a_proof_or_lower_its_harm(seed):
    assert laws.proofs_lost_to_the_operator(seed, 400) == []


@pytest.mark.parametrize("seed", range(4))
def test_a_warning_comes_when_players_lose_over_a_tenth_beyond_the_edge(seed):
    scene = laws.robbery(seed)
    assert laws.is_costly(scene.after(1500).books)
    assert {each["check"] for each in alarms(scene.audit(1500))} - {*laws.OF_AN_UPGRADE}
