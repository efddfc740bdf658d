import pytest
from pydantic import ValidationError

from fairwatch.engine.offline import OfflineAudit
from fairwatch.errors import FairwatchError
from fairwatch.model.rounds import RecordedHash
from fairwatch.text.plain import report_json
from tests.support.data import audit, casino, checks, outline, reading
from tests.support.one_shot import DICE_RULES, dice_bet, dice_idl
from tests.support.rounds import digest, landed
from tests.support.stored import store

HONEST = [dice_bet(nonce, target=5 + 2 * nonce, over=nonce % 3 == 0) for nonce in range(40)]


def dice(**rules):
    return casino(dice_idl(), dice=rules)


@pytest.mark.parametrize("described", [(), ("range",), ("range", "win", "formula")])
def test_a_bet_is_unverifiable_until_all_of_its_formula_is_described(described):
    rules = {name: DICE_RULES[name] for name in described}
    assert outline(audit(landed(*HONEST), dice(**rules))) == ({"dice": {"unverifiable": 40}}, [])


def test_described_bets_are_verified(database):
    expected = {"dice": {"verified": 40}}, []
    assert outline(audit(landed(*HONEST), dice(**DICE_RULES))) == expected
    assert outline(store(database, landed(*HONEST), dice(**DICE_RULES))) == expected


@pytest.mark.parametrize(
    ("bets", "rules", "found"),
    [
        ([dice_bet(0, roll=100)], DICE_RULES, ["result_mismatch"]),
        ([dice_bet(0, overpaid=1)], DICE_RULES, ["payout_mismatch"]),
        ([dice_bet(0, roll=101)], {"range": [1, 100]}, ["outcome_mismatch"]),
        ([dice_bet(0), dice_bet(2)], {}, ["coverage_gap"]),
        ([dice_bet(0), dice_bet(0)], {}, ["double_close"]),
        ([dice_bet(7), dice_bet(7, slot_hash=digest(1))], {}, ["double_close"]),
        ([*HONEST[:4], *(dice_bet(nonce, slot_hash=digest(nonce)) for nonce in range(4))], {}, []),
    ],
)
def test_faults(database, bets, rules, found):
    assert checks(audit(landed(*bets), dice(**rules))) == found
    assert checks(store(database, landed(*bets), dice(**rules), batch_size=1)) == found


def test_the_slot_hash_is_checked_with_no_formula():
    (transaction,) = landed(dice_bet(0))
    offline = OfflineAudit(
        dice(), [RecordedHash(transaction["slot"], transaction["slot"] - 1, digest("true"))]
    )
    offline.add(reading(transaction))
    assert checks(report_json(offline.close())) == ["slot_hash_mismatch"]


@pytest.mark.parametrize(
    "omitted", ["hash", "tag", "input_byte_order", "digest_bytes", "digest_byte_order"]
)
def test_no_part_of_the_formula_has_a_default(omitted):
    formula = {name: value for name, value in DICE_RULES["formula"].items() if name != omitted}
    with pytest.raises(ValidationError, match=omitted):
        dice(**DICE_RULES | {"formula": formula})


def test_an_input_that_the_event_lacks_is_named():
    formula = DICE_RULES["formula"] | {"inputs": ["tag", "client_seed:bytes32"]}
    with pytest.raises(FairwatchError, match="lacks the required field client_seed"):
        dice(**DICE_RULES | {"formula": formula})
