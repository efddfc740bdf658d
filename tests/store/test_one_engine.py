"""Any history gives the same rounds and findings from files and from the service."""

from contextlib import closing
from dataclasses import replace
from itertools import count
from random import Random

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from sqlalchemy import event

from fairwatch.chain.events import BlindSpot, Event, Reading
from fairwatch.engine import offline
from fairwatch.engine.casino import Casino
from fairwatch.service import monitor
from fairwatch.service.bus import Batch
from fairwatch.service.monitor.rereading import compare_readings
from fairwatch.signals.likelihoods import CHECKS as SIGNALS
from fairwatch.sim.wire import MinesCancelled
from fairwatch.store.database import Database
from fairwatch.store.schema import metadata
from fairwatch.text.plain import plain
from fairwatch.verify.stored import explain_round
from tests.support import data, gamba_calls
from tests.support.one_shot import gamba_casino, gamba_game, gamba_seed
from tests.support.ore import ore_casino, ore_round
from tests.support.rounds import ALICE, BOB, crash_round, digest, landed, mines_round, round_id
from tests.support.stored import deliver, store, stored_report

CASINOS = {
    "mines and crash": data.casino(),
    "gamba": gamba_casino(),
    "gamba with calls": gamba_casino(),
    "ore": ore_casino(),
}


def mines_and_crash(random):
    """Few players, counters and seeds, so that rounds collide in every way."""
    seeds, counters = [digest(each) for each in range(3)], {ALICE: 0, BOB: 0, "": 0}
    edge = 150
    for number in count():
        player = random.choice([*counters])
        counters[player] = random.choice([0, 0, *(counters[player] + n for n in (1, 1, 1, 2))])
        seed = random.choice(seeds) if random.random() < 0.15 else digest("fresh", number)
        if player:
            start, settle = mines_round(
                player, counters[player], seed=seed, slot_hash=digest(number), timeout_slots=6
            )
            cancel, short = (
                MinesCancelled(player, start.nonce, start.amount),
                replace(settle, payout=1),
            )
            closes = random.choice([[settle]] * 8 + [[cancel], [], [], [short], [settle, cancel]])
            events = [start, *closes]
        else:
            edge = random.choice([edge] * 6 + [100, 150, 300])
            events = [*crash_round(counters[player], edge=edge, seed=seed)]
        yield from (each for each in events if random.random() > 0.05)
        if random.random() < 0.05:
            yield b"no event of ours"


def gamba(random):
    counters = {ALICE: 0, BOB: 0}
    for number in count():
        player = random.choice([*counters])
        counters[player] = random.choice([0, *(counters[player] + n for n in (0, 1, 1, 1, 1, 2))])
        odd = [{"seed": f"seed {number}"}] * 3 + [{"seed": gamba_seed(BOB, 1)}, {"payout": 1}]
        yield gamba_game(counters[player], player, **random.choice([{}] * 5 + odd))


def gamba_with_calls(random):
    """Bets, commitments and closures name no nonce, and come in any number between settlements."""
    counters, steps = {ALICE: 0, BOB: 0}, []
    for number in range(random.randint(1, 12)):
        user = random.choice([*counters])
        calls = [gamba_calls.bet(user, **random.choice([{}] * 5 + [{"wager": 5}]))]
        if random.random() < 0.2:
            counters[user] = 0
            calls[:0] = gamba_calls.close(user), gamba_calls.commit(user)
        if random.random() < 0.75:
            odd = random.choice([{}] * 5 + [{"seed": f"seed {number}"}])
            calls.append(gamba_calls.settle(counters[user], user, **odd))
            counters[user] += 1
        calls += [gamba_calls.claim(user)] * (random.random() < 0.2)
        for call in (each for each in calls if random.random() > 0.1):
            if steps and random.random() < 0.2:
                steps[-1].append(call)
            else:
                steps += random.choice([0, 0, 0, 20, 400, 9000]), [call]
    transactions = gamba_calls.played(*steps, gamba_calls.claim())
    for each in transactions if random.random() < 0.5 else ():
        del each["transactionIndex"]
    return transactions


def ore(random):
    faults = [{"seed": digest(1)}, {"samples": 1}, {"fallback": 1, "delay": 0}, {"sampled_slot": 5}]
    faults += {"logged_hash": digest(2)}, {"refunded": 1}
    rounds = (
        ore_round(number, apart=random.random() < 0.7, **random.choice([{}] * 12 + faults))
        for number in range(random.randint(1, 7))
    )
    return [each for own in rounds for each in own if random.random() > 0.1] or ore_round(0)


def generate(name, random):
    if name in ("gamba with calls", "ore"):
        return (ore if name == "ore" else gamba_with_calls)(random)
    events = (gamba if name == "gamba" else mines_and_crash)(random)
    events = [next(events) for _ in range(random.randint(1, 70))]
    for _ in range(random.randint(0, 3)):
        events.insert(random.randrange(len(events)), events.pop(random.randrange(len(events))))
    blocks = []
    while events:
        size = random.choice([1, 1, 1, 2, 3])
        blocks, events = [*blocks, tuple(events[:size])], events[size:]
    transactions = landed(*blocks)
    if random.random() < 0.3:
        random.choice(transactions)["meta"]["logMessages"] = ["Log truncated"]
    return transactions


def essentials(report):
    """Signals are left out: they weigh a round that comes late after the others."""
    kept = ("id", "check", "round", "signature", "slot", "until_slot", "expected", "observed")
    findings = (each for each in report["findings"] if each["check"] not in SIGNALS)
    return report["rounds"], sorted([str(each.get(name)) for name in kept] for each in findings)


@pytest.mark.parametrize("name", CASINOS)
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 2**32))
@example(seed=4669332)
def test_any_order_batching_and_repetition_gives_one_result(database, monkeypatch, name, seed):
    monkeypatch.setattr(monitor, "_HEALED_GAP_SECONDS", 0)
    random, casino = Random(seed), CASINOS[name]
    history = generate(name, random)
    last_slot = history[-1]["slot"]
    monkeypatch.setattr(offline, "_BATCH_EVENTS", 10**6)
    expected = essentials(data.audit(history, casino, complete=True, last_slot=last_slot))

    arriving = history + random.sample(history, len(history) // 4)
    disorder = random.choice([0, 5, 1000])
    arriving.sort(key=lambda each: each["slot"] + random.uniform(0, disorder))
    monkeypatch.setattr(offline, "_BATCH_EVENTS", random.choice([1, 7]))
    assert essentials(data.audit(arriving, casino, complete=True, last_slot=last_slot)) == expected

    with database.write() as session:
        for table in metadata.sorted_tables:
            session.connection.execute(table.delete())
    # Some runs call slots complete too early, as a node whose list trails would have us do.
    hasty = random.random() < 0.5
    while arriving:
        size = random.choice([1, 3, 20])
        batch, arriving = arriving[:size], arriving[size:]
        store(database, batch, casino, up_to=None if hasty else 0)
    assert essentials(store(database, [], casino, up_to=last_slot)) == expected


def statements_for(database, casino, transactions):
    statements = []
    with database.write() as session:
        engine = session.connection.engine
    event.listen(engine, "before_cursor_execute", note := lambda *_: statements.append(1))
    store(database, transactions, casino)
    event.remove(engine, "before_cursor_execute", note)
    return len(statements)


def test_a_batch_of_many_players_costs_no_more_queries_than_one_of_few(tmp_path):
    def queries(players):
        games = [gamba_game(nonce, digest(n)) for nonce in range(4) for n in range(players)]
        transactions = landed(*games)
        with closing(Database(f"sqlite:///{tmp_path}/{players}.db")) as database:
            database.migrate()
            store(database, transactions[: 2 * players], CASINOS["gamba"])
            return statements_for(database, CASINOS["gamba"], transactions[2 * players :])

    # Each is more than the ledger holds back while it does not know the bank.
    assert queries(120) == queries(60)


def test_a_reopened_account_does_not_judge_its_earlier_games_again(database, monkeypatch):
    games = (mines_round(seed=digest(number)) for number in range(101))
    transactions = landed(*(each for events in games for each in events))
    store(database, transactions[:-2])
    judged, judge_round = [], Casino.judge_round
    monkeypatch.setattr(
        Casino,
        "judge_round",
        lambda self, *rest: judged.append(rest[0]) or judge_round(self, *rest),
    )
    assert store(database, transactions[-2:])["rounds"] == {"mines": {"verified": 101}}
    assert f"{round_id(ALICE, 0)}~101" in judged
    assert len(judged) <= 5


def test_a_second_close_of_a_game_from_long_before_a_reopening_is_still_proof(database):
    games = [mines_round(seed=digest(number)) for number in range(20)]
    transactions = landed(*(each for events in games for each in events), games[2][1])
    assert data.outline(store(database, transactions, batch_size=1)) == (
        {"mines": {"verified": 19, "mismatch": 1}},
        [("double_close", "mines", f"{round_id(ALICE, 0)}~3")],
    )


def test_the_page_keeps_to_the_stored_verdict_when_the_rules_have_changed(database):
    store(database, landed(*crash_round(1, edge=300)))
    with database.read() as session:
        page = explain_round(session, data.casino(crash={"edges": [{"bps": 300}]}), "crash", "1")
    assert (page.round.verdict, page.checks) == ("mismatch", [])
    assert "fairwatch reaudit" in plain(page.missing)
    assert [each.finding.check for each in page.findings] == ["crash_point_mismatch"]


def events(*payloads):
    return [Event("s", 1, None, position, None, each) for position, each in enumerate(payloads)]


@pytest.mark.parametrize(
    ("ours", "theirs", "cut", "expected"),
    [
        ([b"a", b"b"], [b"a", b"b"], False, "same"),
        ([b"a", b"a"], [b"a"], False, "differs"),
        ([b"a"], [b"a", b"b"], False, "differs"),
        ([b"a", b"b"], [b"b", b"a"], False, "differs"),
        ([b"a", b"b"], [b"a"], True, "cannot tell"),
        ([b"a", b"b"], [b"c"], True, "differs"),
    ],
)
def test_two_readings_are_compared_in_full(ours, theirs, cut, expected):
    reading = Reading(events(*theirs), BlindSpot("s", 1, "cut") if cut else None)
    assert compare_readings(events(*ours), reading) == expected


def test_a_gap_after_the_time_out_excuses_no_overdue_round(database):
    start = mines_round(timeout_slots=5)[0]
    transactions = landed(start, 20, b"lost")
    transactions[1]["meta"]["logMessages"] = ["Log truncated"]
    expected = ["logs_truncated", "round_overdue"]
    last_slot = transactions[-1]["slot"]
    assert data.checks(data.audit(transactions, complete=True, last_slot=last_slot)) == expected
    deliver(database, data.casino(), Batch())
    store(database, transactions)
    assert data.checks(stored_report(database, data.casino())) == expected
