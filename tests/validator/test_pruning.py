"""A validator that has thrown away most of the audited range."""

import pytest

from tests.support.service import fairwatch
from tests.validator.commands import RPC_RATE, ask, known_layouts
from tests.validator.expectations import findings_of, totals_in, totals_of
from validator.games import play_mines

pytestmark = pytest.mark.validator


@pytest.fixture(scope="module")
def first_slot():
    """Agave prunes nothing before slot 512."""
    return 512


@pytest.fixture(scope="module")
def history(validator, casino):
    """A round that is pruned, and a later one that is kept."""
    player = casino.new_player()
    lost = play_mines(casino, player)
    validator.prune_through(lost.transactions[-1].slot)
    return lost, play_mines(casino, casino.new_player())


def test_audit_says_how_little_it_saw(validator, casino, history):
    lost, kept = history
    flags = (*known_layouts(casino), "--from-slot", casino.first_slot)
    status, report = ask("audit", validator, *flags)
    assert (status, totals_in(report)) == (0, totals_of([kept]))
    (gap,) = findings_of(report, "coverage_gap")
    assert gap["slot"] <= lost.transactions[0].slot
    summary = fairwatch("audit", *flags, "--rpc", validator.url, *RPC_RATE).stdout
    assert "%" in summary.split("\n\n")[-1]


def test_a_complete_audit_fails(validator, casino, history):
    flags = (*known_layouts(casino), "--from-slot", casino.first_slot, "--complete")
    assert ask("audit", validator, *flags)[0] == 3
