import pytest
from msgspec.structs import replace

from fairwatch.model.rounds import RecordedHash
from fairwatch.verify.stored import explain_round
from tests.support.data import casino
from tests.support.rounds import (
    ALICE,
    crash_point,
    crash_round,
    digest,
    landed,
    mines_round,
    round_id,
)
from tests.support.stored import store

CASINO = casino()


def explained(database, game, its_id):
    with database.read() as session:
        return explain_round(session, CASINO, game, its_id)


def test_a_late_start_shows_its_hash_as_checked_and_the_slots_passed_over(database):
    prepare, start, finalize = crash_round(100)
    on_time = [event for number in range(100) for event in crash_round(number)]
    transactions = landed(*on_time, prepare, 60, start, finalize)
    prepared, started, _ = (each["slot"] for each in transactions[-3:])
    hashes = {slot: digest(slot) for slot in range(prepared + 1, started + 20)}
    hashes[started] = start.blockhash
    with database.write() as session:
        session.history.record_hashes(RecordedHash(slot, slot - 1, hashes[slot]) for slot in hashes)
    store(database, transactions)
    found = explained(database, "crash", "100")
    assert {each.name: each.status for each in found.checks}["slot_hash_mismatch"] == "passed"
    assert found.events[2].name == "CrashRoundFinalized"
    assert found.events[2].fields["local_e"] == finalize.local_e.hex()
    passed_over = [each.slot for each in found.alternatives if each.passed_over]
    assert prepared < passed_over[0] <= prepared + 3
    assert passed_over == [*range(passed_over[0], started)]
    assert [each.slot for each in found.alternatives if each.actual] == [started]
    for each in found.alternatives:
        assert each.play.multiplier_bps == crash_point(finalize.local_e, hashes[each.slot], 150)


def test_a_round_after_a_restart_keeps_its_id_and_its_context(database):
    store(database, landed(*mines_round(), *mines_round(slot_hash=digest("another"))))
    found = explained(database, "mines", round_id(ALICE, 0) + "~2")
    assert (found.round.id[-2:], found.round.verdict) == ("~2", "mismatch")
    assert [each.finding.check for each in found.findings] == ["seed_reuse_consecutive"]


def test_a_round_without_events_is_pruned_and_keeps_its_summary(database):
    store(database, landed(*crash_round(1)))
    with database.write() as session:
        stored = session.rounds.get("crash", "1")
        session.rounds.save([(stored, replace(stored, events=[]))])
    found = explained(database, "crash", "1")
    assert (found.pruned, found.round.verdict, found.checks) == (True, "verified", [])


@pytest.mark.parametrize("text", ["2", "", "1\0", "\ud800", "9" * 5000])
def test_any_other_text_names_no_round(database, text):
    store(database, landed(*crash_round(1)))
    assert explained(database, "crash", text) is None
    assert explained(database, text, "1") is None
