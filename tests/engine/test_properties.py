"""Honest rounds are never flagged, and a change to any checked field always is."""

from contextlib import suppress
from dataclasses import replace
from random import Random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.sim.casino import CRASH_FAULTS, MINES_FAULTS, SimulatedCasino
from tests.support.data import EXPECTED, IDL, audit, casino, checks, history, load, outline
from tests.support.rounds import crash_round, landed, mines_round, new_chain

CASINO = casino()
HASHES = st.binary(min_size=32, max_size=32)
U64 = st.integers(0, 2**64 - 1)
MINES_ROUNDS = st.builds(
    mines_round,
    HASHES,
    U64,
    seed=HASHES,
    slot_hash=HASHES,
    mines=st.integers(1, 24),
    picks=st.integers(0, 24),
    bust=st.booleans(),
    stake=U64,
    edge_bps=st.integers(0, 9999),
    max_payout=U64,
    timeout_slots=U64,
)
CRASH_ROUNDS = st.builds(crash_round, U64, seed=HASHES, slot_hash=HASHES)

# By game: the event's place in the round, the field, its width in bits, and the check.
ALTERATIONS = {
    "mines": [
        (0, "commit_hash", 256, "commitment_mismatch"),
        (0, "slothash", 256, "entropy_mismatch"),
        (0, "mines_count", 8, "terms_mismatch"),
        (1, "server_seed", 256, "commitment_mismatch"),
        (1, "slothash", 256, "entropy_mismatch"),
        (1, "mines_count", 8, "terms_mismatch"),
        (1, "mines_mask", 32, "board_mismatch"),
        (1, "is_win", 1, "outcome_mismatch"),
        (1, "multiplier_bps", 64, "multiplier_mismatch"),
        (1, "payout", 64, "payout_mismatch"),
    ],
    "crash": [
        (0, "commit_hash", 256, "commitment_mismatch"),
        (1, "blockhash", 256, "entropy_mismatch"),
        (2, "local_e", 256, "commitment_mismatch"),
        (2, "blockhash", 256, "entropy_mismatch"),
        (2, "crash_point_bps", 64, "crash_point_mismatch"),
    ],
}


def with_bit_flipped(event, field, bit):
    value = getattr(event, field)
    if isinstance(value, bytes):
        return replace(event, **{field: (int.from_bytes(value) ^ 1 << bit).to_bytes(32)})
    return replace(event, **{field: value ^ 1 << bit})


@given(MINES_ROUNDS | CRASH_ROUNDS)
def test_an_honest_round_is_verified(events):
    report = audit(landed(*events), CASINO)
    assert ([*report["rounds"].values()], report["findings"]) == ([{"verified": 1}], [])


@pytest.mark.parametrize(
    ("game", "place", "field", "bits", "check"),
    [(game, *each) for game, alterations in ALTERATIONS.items() for each in alterations],
)
@given(data=st.data())
def test_an_altered_field_fails_its_check(game, place, field, bits, check, data):
    events = [*data.draw(MINES_ROUNDS if game == "mines" else CRASH_ROUNDS)]
    events[place] = with_bit_flipped(events[place], field, data.draw(st.integers(0, bits - 1)))
    report = audit(landed(*events), CASINO)
    assume(checks(report) != ["rule_unconfirmed"])
    assert report["rounds"] == {game: {"mismatch": 1}}
    assert check in checks(report)


@given(st.integers(1, 24), st.integers(1, 24), st.integers(0, 31))
def test_an_altered_pick_in_a_win_is_a_mismatch(mines, picks, bit):
    start, settle = mines_round(mines=mines, picks=picks)
    report = audit(landed(start, with_bit_flipped(settle, "revealed_mask", bit)), CASINO)
    assert checks(report) in (["outcome_mismatch"], ["multiplier_mismatch"])


@pytest.mark.parametrize("seed", range(5))
def test_the_sample_history_gives_its_report_in_any_order_and_repetition(seed):
    transactions = history() * (1 + seed % 2)
    if seed:
        Random(seed).shuffle(transactions)
    assert outline(audit(transactions)) == outline(EXPECTED)


@pytest.mark.parametrize("fault", sorted({*MINES_FAULTS, *CRASH_FAULTS} - {"slot_hash_mismatch"}))
def test_one_fault_gives_one_finding(fault):
    simulated = SimulatedCasino(new_chain(), players=4)
    for _ in range(6):
        simulated.plant(fault)
    report = audit(each for block in simulated.play(200) for each in block)
    assert len(simulated.planted) == 6
    assert outline(report)[1] == sorted(simulated.planted)


@given(
    st.sampled_from(load(IDL)["events"]), st.binary(min_size=150, max_size=150), st.integers(0, 150)
)
def test_arbitrary_bytes_are_undecodable_or_never_verified(event, body, size):
    with suppress(UndecodableError):
        bound = CASINO.bind(
            Event("s", 1, None, 0, None, bytes(event["discriminator"]) + body[:size])
        )
        (judgement,) = CASINO.judge(bound.key, [bound])
        assert judgement.round.verdict in ("open", "unverifiable", "mismatch")
