"""A validator that has thrown away most of the audited range."""

import pytest

from tests.support.service import fairwatch
from tests.validator.commands import RPC_RATE, ask, known_layouts
from tests.validator.expectations import findings_of, totals_in, totals_of
from validator.games import play_mines
from validator.node import PRUNABLE

pytestmark = pytest.mark.validator


@pytest.fixture(scope="module")
def genesis_flags():
    return PRUNABLE


@pytest.fixture(scope="module")
def kept(validator, casino):
    """The last two rounds of ten. The others are pruned."""
    player = casino.new_player()
    for _ in range(8):
        play_mines(casino, player)
    validator.prune()
    return [play_mines(casino, player) for _ in range(2)]


@pytest.fixture(scope="module")
def slots(casino, kept):
    return range(casino.first_slot, kept[-1].transactions[-1].slot + 1)


@pytest.fixture(scope="module")
def flags(casino, slots):
    return *known_layouts(casino), "--from-slot", slots[0], "--to-slot", slots[-1]


def test_audit_says_how_little_it_saw(validator, kept, slots, flags):
    status, report = ask("audit", validator, *flags)
    assert (status, totals_in(report)) == (0, totals_of(kept))
    (gap,) = findings_of(report, "coverage_gap")
    assert gap["slot"] == slots[0]

    pruned = validator.rpc.call("getFirstAvailableBlock") - slots[0]
    assert report["coverage"]["unlisted_slots"] == pruned > len(slots) / 2
    summary = fairwatch("audit", *flags, "--rpc", validator.url, *RPC_RATE).stdout
    assert f"Only {100 * (len(slots) - pruned) // len(slots)}% of slots" in summary


def test_a_complete_audit_fails(validator, flags):
    assert ask("audit", validator, *flags, "--complete")[0] == 3
