"""The history that the walk-throughs quote: one month of play, with two cheats in it."""

from dataclasses import replace
from datetime import UTC, datetime

from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import SLOT_HASHES_KEPT, Archive, Chain
from fairwatch.sim.conduct import Conduct

STORY = "played all through March 2025, and cheated in two rounds"

_MARCH = datetime(2025, 3, 1, tzinfo=UTC).timestamp()
_DAY_SECONDS = 86_400
# Slots are long, so that a whole month is read in seconds.
_SLOTS_A_DAY = 20
_LIVE_SLOT_SECONDS = 0.4
# The node can stay up for some days before it forgets the times of March's blocks.
_BLOCKS_KEPT = 1_000_000


def play_march(seed: int, now: float) -> tuple[SimulatedCasino, Archive]:
    """Nobody plays afterwards, so a command gives the same output whenever it is run."""
    chain = Chain(
        seed, slot_seconds=_DAY_SECONDS / _SLOTS_A_DAY, first_time=_MARCH, blocks_kept=_BLOCKS_KEPT
    )
    archive, casino = Archive(chain), SimulatedCasino(chain)
    honest = casino.conduct = Conduct(moves_money=True, crash_bets=0)

    def play_through(day: int) -> None:
        while chain.time < _MARCH + day * _DAY_SECONDS:
            archive.add(casino.step())

    play_through(5)
    casino.plant("board_mismatch")
    play_through(12)
    casino.conduct = replace(honest, half_paid=1)
    taken = casino.books.taken
    while casino.books.taken == taken:
        archive.add(casino.step())
    casino.conduct = honest
    play_through(29)
    for block in casino.play(transactions=0):
        archive.add(block)
    # March's slot hashes leave the sysvar, as they would have on a real cluster.
    chain.slot_seconds = _LIVE_SLOT_SECONDS
    chain.time = now - SLOT_HASHES_KEPT * chain.slot_seconds
    archive.add(chain.seal(SLOT_HASHES_KEPT))
    return casino, archive
