import pytest

from fairwatch.store.summary import CoverageSummary, Summary

NOW = 1_800_000_000
CURRENT = {
    "first_slot": 100,
    "audited_slot": 5000,
    "chain_slot": 5010,
    "chain_seen_at": NOW - 3,
    "gaps": 0,
    "blind_spots": 0,
    "unlisted_ranges": 0,
    "unfetched_transactions": 0,
}
PLAYED = {"verdict:verified": 10}
NEVER_RAN = dict.fromkeys(CURRENT, 0)


def headline_of(tallies, **coverage):
    summary = Summary(CoverageSummary(**CURRENT | coverage), {"all": {"mines": tallies}})
    return summary.headline(NOW)


@pytest.mark.parametrize(
    ("tallies", "coverage", "state", "caveats"),
    [
        (PLAYED, {}, "healthy", []),
        (PLAYED, {"unfetched_transactions": 3}, "healthy", []),
        ({}, {}, "unchecked", []),
        ({"verdict:open": 1, "verdict:unverifiable": 9}, {}, "unchecked", []),
        ({}, NEVER_RAN, "unchecked", ["never_seen"]),
        (PLAYED, NEVER_RAN, "stale", ["never_seen"]),
        (PLAYED, {"chain_seen_at": NOW - 121}, "stale", ["silent"]),
        (PLAYED, {"chain_seen_at": NOW - 15, "silence_allowed": 15}, "healthy", []),
        (PLAYED, {"chain_seen_at": NOW - 16, "silence_allowed": 15}, "stale", ["silent"]),
        (PLAYED, {"backfill_slot": 5000}, "healthy", []),
        (PLAYED, {"backfill_slot": 5001}, "partial", ["backlog"]),
        (PLAYED, {"chain_slot": 5301}, "stale", ["behind"]),
        (PLAYED | {"open:coverage_gap": 1}, {}, "partial", ["gaps"]),
        (PLAYED | {"open:logs_truncated": 1}, {}, "partial", ["blind_spots"]),
        (PLAYED, {"unlisted_ranges": 1}, "partial", ["backlog"]),
        (PLAYED, {"unfetched_transactions": 3, "chain_slot": 5100}, "partial", ["backlog"]),
        (PLAYED | {"open:void_rate": 1, "open:coverage_gap": 1}, {}, "suspicion", ["gaps"]),
        (PLAYED | {"faded:void_rate": 1}, {}, "suspicion", []),
        ({"open:void_rate": 1, "open:seed_reuse": 1}, {"chain_slot": 9000}, "proof", ["behind"]),
    ],
)
def test_the_gravest_state_leads_and_no_caveat_is_lost(tallies, coverage, state, caveats):
    result = headline_of(tallies, **coverage)
    assert (result.state, result.caveats) == (state, caveats)


def test_lag_counts_from_where_the_audit_begins():
    assert headline_of({}, first_slot=5001, audited_slot=0).lag_slots == 10


def test_findings_that_await_a_second_reading_are_counted_apart():
    result = headline_of({"open:board_mismatch": 3, "announced:board_mismatch": 1})
    assert (result.critical, result.rechecking) == (3, 2)
