"""What `run` shows from moment to moment, and what it says of the program itself."""

import asyncio

import pytest
from solders.keypair import Keypair

from tests.support.service import eventually
from tests.validator.commands import Watchdog, ask, known_layouts
from tests.validator.expectations import faults_in, findings_of, totals_in, totals_of
from validator.casino import Casino
from validator.compiler import compile_casino
from validator.games import close_mines, play_mines, start_mines
from validator.instructions import Cheat, Quirk

pytestmark = pytest.mark.validator

# Longer than the watchdog waits before it calls a socket silent, plus an idle poll.
QUIET_SECONDS = 12


@pytest.fixture
async def watchdog(validator, casino, tmp_path):
    flags = (*known_layouts(casino), "--from-slot", validator.rpc.slot() + 1)
    with Watchdog(tmp_path, validator, *flags) as running:
        await running.subscribed()
        yield running


@pytest.mark.parametrize("quirk", [Quirk.SELF_CALL, Quirk.FLOOD], ids=lambda each: each.name)
async def test_a_socket_is_kept_through_quiet_after_logs_without_the_event(casino, watchdog, quirk):
    (socket,) = watchdog.websockets()
    start_mines(casino, casino.new_player(), quirks=quirk)
    await asyncio.sleep(QUIET_SECONDS)
    await watchdog.caught_up()
    metrics = await watchdog.metrics()
    assert metrics["fairwatch_subscriber_transactions_total", "fetch"] >= 1
    assert "silent" not in watchdog.log
    assert watchdog.websockets() == [socket]


async def test_a_round_with_a_false_slot_hash_is_never_shown_as_verified(casino, watchdog):
    round_ = start_mines(casino, casino.new_player(), cheat=Cheat.SLOT_HASH)
    shown = set()

    async def verdicts_so_far():
        shown.update(totals_in(await watchdog.report()).get("mines", ()))
        shown.add((await watchdog.round(round_))["verdict"])
        return shown

    closing = asyncio.create_task(asyncio.to_thread(close_mines, casino, round_))
    await eventually(verdicts_so_far, lambda each: "mismatch" in each and closing.done())
    await closing
    assert "verified" not in shown
    assert (await watchdog.finding("slot_hash_mismatch"))["round"] == round_.id


async def test_an_upgrade_and_a_change_of_authority_are_each_reported(casino, watchdog):
    program, heir, player = casino.program, Keypair(), casino.new_player()
    before = play_mines(casino, player)
    upgrade = program.upgrade(compile_casino(release=2))
    founder = program.authority
    handover = program.hand_over(heir)
    after = play_mines(casino, player)
    assert "Program log: Casino, release 2" in after.transactions[-1].logs

    upgraded = await watchdog.finding("program_upgraded")
    assert (upgraded["signature"], upgraded["slot"]) == (upgrade.signature, upgrade.slot)
    changed = await watchdog.finding("authority_changed")
    assert changed["signature"] == handover.signature
    assert (changed["expected"], changed["observed"]) == (str(founder.pubkey()), str(heir.pubkey()))
    await eventually(watchdog.report, lambda each: totals_in(each) == totals_of([before, after]))


def test_audit_reports_an_upgrade_inside_its_range_and_none_before_it(validator, casino):
    upgrade = casino.program.upgrade(compile_casino(release=3))
    play_mines(casino, casino.new_player())
    flags = (*known_layouts(casino), "--from-slot")

    status, report = ask("audit", validator, *flags, upgrade.slot + 1)
    assert (status, faults_in(report)) == (0, [])
    status, report = ask("audit", validator, *flags, upgrade.slot - 1)
    slots = [each["slot"] for each in findings_of(report, "program_upgraded")]
    assert (status, slots) == (1, [upgrade.slot])


async def test_a_closed_program_is_a_warning(validator, tmp_path):
    doomed = Casino(validator.rpc, "to be closed")
    doomed.open()
    flags = (*known_layouts(doomed), "--from-slot", doomed.first_slot)
    with Watchdog(tmp_path, validator, *flags) as watchdog:
        await watchdog.subscribed()
        played = play_mines(doomed, doomed.new_player())
        await eventually(watchdog.report, lambda each: totals_in(each) == totals_of([played]))
        doomed.program.close()
        assert (await watchdog.finding("program_closed"))["severity"] == "warning"
        assert (await watchdog.json("/api/v1/summary"))["headline"]["state"] == "suspicion"
