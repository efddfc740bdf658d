"""A start that takes more than it declares is harm, on top of whatever its close keeps back."""

import pytest

from tests.ledger.ledger import OPERATOR, VAULT, Ledger
from tests.ledger.shapes import game, in_sol, settling
from tests.reports.support import of_files
from tests.support.rounds import new_chain

EXCESS = 7000


@pytest.mark.parametrize("payer", ["operator", "player"])
@pytest.mark.parametrize(
    ("bust", "on_top", "harm"),
    [(True, 0, EXCESS), (False, 0, EXCESS), (False, 900, EXCESS), (False, -500, EXCESS + 500)],
    ids=["a loss", "a win", "a win with rakeback", "a win that is paid short"],
)
def test_the_excess_is_harm(payer, bust, on_top, harm):
    played, chain = game(bust=bust), new_chain()
    start = Ledger(OPERATOR, played.wallet) if payer == "operator" else Ledger(played.wallet)
    stake = played.start.amount
    with settling(start, played):
        start.transfer(played.wallet, VAULT, stake + EXCESS)
        start.emit(played.start)
    close = in_sol(played, played.settle.payout + on_top)
    report = of_files([start.land(chain), close.land(chain)])
    [finding] = (each for each in report["findings"] if each["severity"] != "info")
    assert (finding["expected"], finding["observed"]) == (str(stake), str(stake + EXCESS))
    assert [each["shortfall"] for each in report["harm"]] == [str(harm)]
