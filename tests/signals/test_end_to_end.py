"""The simulated casino's real transactions, through `audit` and through `run`."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import pytest

from fairwatch.engine.offline import OfflineAudit
from fairwatch.model.rounds import RecordedHash
from fairwatch.service.bus import Batch
from fairwatch.signals.likelihoods import CHECKS
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.conduct import CHEATS, HONEST_WORLDS
from fairwatch.store.lookups import Lookups
from fairwatch.store.signals import current_evidence, start_sample
from fairwatch.store.tallies import DAY, FIVE_MINUTES
from fairwatch.text.plain import report_json
from tests.support import data
from tests.support.rounds import (
    crash_point,
    crash_round,
    digest,
    fair_round,
    landed,
    new_chain,
)
from tests.support.service import demo_until, fairwatch
from tests.support.stored import deliver, store

# tests/adversary has the others, some of which need an honest past or an IDL of their own.
FROM_THE_FIRST_GAME = {
    "cheats": ("voids", "abandon", "false-busts", "targeted-busts", "timed-crash", "timed-mines"),
    "worlds": ("habits", "whale", "walks-away", "congestion", "outage", "short-slots"),
}


@cache
def history(*names):
    casino = SimulatedCasino(new_chain(), players=8)
    for name in names:
        casino.conduct = (CHEATS | HONEST_WORLDS)[name].applied_to(casino.conduct)
    transactions = []
    for step in range(1500):
        casino.conduct = replace(casino.conduct, outage="outage" in names and 500 < step < 800)
        transactions += casino.step()
    return transactions + [each for block in casino.play(0) for each in block]


def signals(findings):
    return sorted(
        (each["id"], each["check"], each["status"], each["message"])
        for each in findings
        if each["check"] in CHECKS
    )


def audited(transactions):
    offline = OfflineAudit(data.casino())
    for transaction in transactions:
        offline.add(data.reading(transaction))
    return report_json(offline.close())["findings"]


@pytest.mark.parametrize("name", FROM_THE_FIRST_GAME["cheats"])
def test_each_cheat_passes_every_check_and_raises_its_signal(name):
    findings = audited(history(name))
    assert {each["severity"] for each in findings} == {"warning"}
    assert CHEATS[name].signals[0] in {each["check"] for each in findings}


@pytest.mark.parametrize("name", FROM_THE_FIRST_GAME["worlds"])
def test_an_honest_world_raises_only_what_is_true(name):
    assert {each["check"] for each in audited(history(name))} == {*HONEST_WORLDS[name].signals}


@pytest.mark.parametrize("step_slots", [37, 10_000])
def test_the_store_finds_what_the_offline_audit_finds(database, step_slots):
    transactions = history("timed-crash", "targeted-busts", "outage")
    first, last = transactions[0]["slot"], transactions[-1]["slot"]
    for slot in range(first, last + 1, step_slots):
        up_to = min(last, slot + step_slots - 1)
        part = [each for each in transactions if slot <= each["slot"] <= up_to]
        report = store(database, part[::-1], up_to=up_to)
    expected = signals(audited(transactions))
    assert {check for _, check, _, _ in expected} >= {"void_rate", "loss_rate", "result_bias"}
    assert signals(report["findings"]) == expected
    with database.read() as session:
        now = {(each.game, each.check): each for each in current_evidence(session)}
        peaks = [
            max(
                max(steps.values())
                for steps in Lookups(session.connection)
                .highest_evidence(period, 0, period)
                .values()
            )
            for period in (FIVE_MINUTES, DAY)
        ]
    assert now["crash", "result_bias"].evidence_log10 > now["crash", "result_bias"].threshold_log10
    assert now["crash", "result_bias"].rounds == report["rounds"]["crash"]["verified"]
    assert now["mines", "void_rate"].evidence_log10 < 1 < 100 < peaks[0] == peaks[1]


def test_a_late_start_waits_for_the_hashes_and_keeps_what_it_passed_over(database):
    chain = new_chain()
    transactions = []
    for number in range(11):
        seed = bytes([number]) * 32
        transactions += landed(crash_round(number, seed=seed)[0], chain=chain)
        while chain.slot < transactions[-1]["slot"] + (25 if number == 10 else 15):
            chain.seal()
        _, start, finish = crash_round(number, seed=seed, slot_hash=chain.parent_hash)
        transactions += landed(start, finish, chain=chain)
    hashes = [
        RecordedHash(block.slot, parent.slot, parent.bank_hash)
        for parent, block in pairwise(chain.blocks)
    ]

    def passed_over(recorded):
        with database.write() as session:
            session.history.record_hashes(recorded)
        deliver(database, data.casino(), Batch())
        with database.read() as session:
            return start_sample(session, "crash", "10")

    with database.write() as session:
        session.history.record_hashes(hashes[:-8])
    store(database, transactions)
    assert passed_over([]) is None
    sample = passed_over(hashes[-8:])
    usual, actual = transactions[-3]["slot"] + 15, transactions[-2]["slot"]
    assert sample.first_passed_slot == usual
    assert [(each.slot, each.play.multiplier_bps) for each in sample.passed_over] == [
        (each.slot, crash_point(seed, each.parent_hash, 150))
        for each in hashes
        if usual <= each.slot < actual
    ]


def test_an_unknown_cheat_lists_the_known_ones():
    result = fairwatch("demo", "--cheat", "loaded-dice")
    assert result.returncode == 2
    assert all(name in result.stderr for name in CHEATS)


async def test_the_demo_catches_its_cheats():
    awaited = {"WARNING void_rate", "WARNING result_bias"}
    assert await demo_until(awaited, "--cheat", "voids", "--cheat", "timed-crash") == (set(), 0)


@pytest.mark.parametrize(("lost", "found"), [("closes", ["void_rate"]), ("closes and starts", [])])
def test_open_rounds_in_files_count_as_abandoned_unless_transactions_are_plainly_missing(
    lost, found
):
    events = []
    for number in range(400):
        start, settle = fair_round(digest(number), timeout_slots=20)
        events += [start] * (lost == "closes" or number % 10 != 5) + [settle] * (number % 10 != 0)
    assert data.checks(data.audit(landed(*events))) == found
