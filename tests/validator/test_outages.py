"""The validator and the watchdog are killed in mid-play, and a chain is swapped for another."""

import asyncio
from contextlib import contextmanager
from threading import Condition, Event

import pytest

from tests.support.service import eventually
from tests.validator.commands import Watchdog, known_layouts
from tests.validator.expectations import faults_in, faults_of, totals_in, totals_of
from validator.casino import Casino
from validator.games import play_crash, play_mines
from validator.instructions import Cheat
from validator.sending import in_parallel

pytestmark = pytest.mark.validator

SETTLING_SLOTS = 8
TABLES = [
    lambda casino, player: play_mines(casino, player, "won"),
    lambda casino, player: play_mines(casino, player, "lost"),
    lambda casino, player: play_mines(casino, player, cheat=Cheat.PAYOUT),
    play_crash,
]


class Gate:
    """Lets the tables be stopped between two transactions, with their rounds open."""

    def __init__(self, act):
        self._act = act
        self._changed = Condition()
        self._is_shut = False
        self._in_flight = 0

    def act(self, *arguments, **options):
        with self._changed:
            self._changed.wait_for(lambda: not self._is_shut)
            self._in_flight += 1
        try:
            return self._act(*arguments, **options)
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    @contextmanager
    def shut(self):
        with self._changed:
            self._is_shut = True
            self._changed.wait_for(lambda: not self._in_flight)
        try:
            yield
        finally:
            with self._changed:
                self._is_shut = False
                self._changed.notify_all()


@pytest.fixture
def gate(casino, monkeypatch):
    made = Gate(casino.act)
    monkeypatch.setattr(casino, "act", made.act)
    return made


@pytest.fixture
async def watchdog(validator, casino, tmp_path):
    flags = (*known_layouts(casino), "--from-slot", casino.first_slot)
    with Watchdog(tmp_path, validator, *flags) as running:
        await running.subscribed()
        yield running


def closed_rounds(casino):
    return sum(each.ending is not None for each in casino.rounds)


async def test_totals_stay_exact_when_either_side_is_killed(validator, casino, watchdog, gate):
    closing_time = Event()

    def keep_playing(table):
        player = casino.new_player()
        while not closing_time.is_set():
            table(casino, player)

    async def more_play():
        awaited = closed_rounds(casino) + len(TABLES)
        await eventually(lambda: playing.done() or closed_rounds(casino) >= awaited)

    playing = asyncio.create_task(asyncio.to_thread(in_parallel, keep_playing, TABLES))
    try:
        await more_play()
        watchdog.kill()
        await more_play()
        watchdog.start()
        await watchdog.subscribed()
        await more_play()
        # After a kill, a lone validator may build on the parent of its last final block, and fail
        # to store the block that it builds. Play in either would be lost to everyone.
        with gate.shut():
            validator.rpc.pass_slot(validator.rpc.slot() + SETTLING_SLOTS)
            last_slot = validator.rpc.slot()
            validator.stop()
            validator.start()
            validator.rpc.pass_slot(last_slot + 2 * SETTLING_SLOTS)
        await more_play()
        await watchdog.subscribed()
    finally:
        closing_time.set()
        await playing

    await watchdog.caught_up()
    assert closed_rounds(casino) == len(casino.rounds) >= 4 * len(TABLES)
    report = await eventually(
        watchdog.report, lambda each: totals_in(each) == totals_of(casino.rounds)
    )
    assert faults_in(report) == faults_of(casino.rounds)
    assert (await watchdog.coverage())["gaps"] == 0


async def test_nothing_is_stored_from_a_new_chain_at_the_same_url(validator, casino, watchdog):
    play_mines(casino, casino.new_player())
    await watchdog.caught_up()
    await eventually(watchdog.report, lambda each: totals_in(each) == totals_of(casino.rounds))
    old_genesis, old_tip = validator.rpc.call("getGenesisHash"), validator.rpc.slot()

    # The new chain is ahead of the old, and has other code at the program's address, so that
    # nothing but its genesis gives it away.
    validator.begin_new_chain("--warp-slot", str(old_tip + 1000))
    new_genesis = validator.rpc.call("getGenesisHash")
    impostor = Casino(validator.rpc, casino.name)
    impostor.open(release=2)
    in_parallel(lambda table: table(impostor, impostor.new_player()), TABLES)
    assert new_genesis != old_genesis

    await eventually(lambda: new_genesis in watchdog.log)
    report = await watchdog.report()
    assert totals_in(report) == totals_of(casino.rounds)
    assert faults_in(report) == faults_of(casino.rounds)
    assert (await watchdog.coverage())["chain_slot"] < old_tip + 1000
    await eventually(lambda: watchdog.status("/readyz"), lambda status: status == 503)
