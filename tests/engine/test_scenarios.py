from random import Random

import pytest

from tests.engine.scenarios import SCENARIOS
from tests.support.data import audit, casino, outline


@pytest.mark.parametrize("name", SCENARIOS)
def test_offline_audit(name):
    scenario = SCENARIOS[name]
    transactions = scenario.transactions() * 2
    Random(name).shuffle(transactions)
    assert outline(audit(transactions, casino(**scenario.rules))) == scenario.expected()
