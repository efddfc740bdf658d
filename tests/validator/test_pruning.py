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
def history(validator, casino):
    """Eight rounds that are pruned, and two later ones that are kept."""
    player = casino.new_player()
    for _ in range(8):
        play_mines(casino, player)
    validator.prune()
    kept = [play_mines(casino, player) for _ in range(2)]
    last_slot = kept[-1].transactions[-1].slot
    return (*known_layouts(casino), "--from-slot", casino.first_slot, "--to-slot", last_slot), kept


def test_audit_says_how_little_it_saw(validator, casino, history):
    flags, kept = history
    status, report = ask("audit", validator, *flags)
    assert (status, totals_in(report)) == (0, totals_of(kept))
    (gap,) = findings_of(report, "coverage_gap")
    assert gap["slot"] == casino.first_slot
    summary = fairwatch("audit", *flags, "--rpc", validator.url, *RPC_RATE).stdout
    assert "%" in summary.split("\n\n")[-1]


def test_a_complete_audit_fails(validator, history):
    flags, _ = history
    assert ask("audit", validator, *flags, "--complete")[0] == 3
