"""The demo's play: some hours with planted faults, or the month that the walk-throughs quote."""

import asyncio
import json
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from fairwatch.config import CASINOS
from fairwatch.errors import FairwatchError
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import SLOT_HASHES_KEPT, Archive, Chain
from fairwatch.sim.conduct import Behaviour, Conduct
from fairwatch.sim.wire import idl_for

STORY = "played all through March 2025, and cheated in two rounds"
_MARCH = datetime(2025, 3, 1, tzinfo=UTC).timestamp()
_DAY_SECONDS = 86_400
# Slots are long, so that a whole month is read in seconds.
_SLOTS_A_DAY = 20
_LIVE_SLOT_SECONDS = 0.4
_SLOTS_BEFORE_NOW = 2 * SLOT_HASHES_KEPT
# The node can stay up for some days before it forgets the times of March's blocks.
_BLOCKS_KEPT = 1_000_000
# Four times the pace of the real cluster, so that there is something to see at once.
_SLOT_SECONDS = 0.05
# Earlier play, by few players on a slow clock, gives the charts some hours to draw.
_PAST_SLOTS, _PAST_SLOT_SECONDS, _PAST_PLAYERS = 1800, 10, 8
_LIVE_PLAYERS = 40
_OUTAGE_SLOTS = 60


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
    # The clock decides the slot, so that a restart goes on from where a real cluster would be.
    # The slots between are skipped, and March's hashes leave the sysvar.
    chain.slot_seconds = _LIVE_SLOT_SECONDS
    slots = int((now - chain.time) / chain.slot_seconds) - _SLOTS_BEFORE_NOW
    chain.slot += slots
    chain.time += slots * chain.slot_seconds
    while chain.time < now:
        archive.add(chain.seal())
    return casino, archive


def behaviours_named(names: list[str], known: dict[str, Behaviour], kind: str) -> list[Behaviour]:
    """A signal's name stands for the first behaviour that raises it."""
    by_signal = {check: option for option in reversed(known.values()) for check in option.signals}
    chosen = []
    for name in dict.fromkeys(names):
        if not (behaviour := known.get(name.replace("_", "-")) or by_signal.get(name)):
            listed = "".join(f"\n  {key:<16} {option.story}" for key, option in known.items())
            raise FairwatchError(f"There is no {kind} called {name!a}. Choose from:{listed}")
        chosen.append(behaviour)
    return chosen


def play_the_past(seed: int, behaviours: list[Behaviour]) -> tuple[SimulatedCasino, Archive]:
    """Its first half is plain. An outage ends within it, and anything else goes on."""
    began = time.time() - _PAST_SLOTS * _PAST_SLOT_SECONDS
    chain = Chain(seed, slot_seconds=_PAST_SLOT_SECONDS, first_time=began)
    archive = Archive(chain, keep=50_000)
    casino = SimulatedCasino(chain, players=_PAST_PLAYERS)

    def play_until(age: int) -> None:
        while chain.slot - chain.first_slot < age:
            archive.add(casino.step())

    # A behaviour says for itself whether its casino moves money.
    casino.conduct = Conduct(moves_money=not behaviours)
    for behaviour in behaviours:
        casino.conduct = behaviour.prepared(casino.conduct)
    play_until(_PAST_SLOTS // 2)
    for behaviour in behaviours:
        casino.conduct = behaviour.applied_to(casino.conduct)
    if casino.conduct.upgraded:
        archive.deploy(b"\x7fELF the second release", chain.operator)
    speed = 2 if casino.conduct.short_slots else 1
    chain.slot_seconds /= speed
    play_until(_PAST_SLOTS // 2 + _OUTAGE_SLOTS)
    casino.conduct = replace(casino.conduct, outage=False)
    play_until(_PAST_SLOTS // 2 * (1 + speed))
    chain.slot_seconds = _SLOT_SECONDS / speed
    casino.admit(_LIVE_PLAYERS - _PAST_PLAYERS)
    return casino, archive


def write_idl(conduct: Conduct, folder: str) -> Path:
    usual = json.loads((CASINOS / "mycryptocasino" / "assumed.json").read_bytes())
    path = Path(folder, "idl.json")
    path.write_text(json.dumps(idl_for(conduct, usual)))
    return path


async def play_live(casino: SimulatedCasino, archive: Archive, planned: dict[int, str]) -> None:
    began = time.monotonic()
    chain = casino.chain
    faults, first_slot = dict(planned), chain.slot
    while True:
        age = chain.slot - first_slot
        for due in [start for start in faults if start <= age]:
            casino.plant(faults.pop(due))
        archive.add(casino.step())
        # Skipped slots take their time too.
        due_at = began + (chain.slot - first_slot) * chain.slot_seconds
        await asyncio.sleep(due_at - time.monotonic())
