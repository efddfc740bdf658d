from dataclasses import replace

from fairwatch.ledger.payments import is_payment
from fairwatch.service.monitor.reaudit import reaudit
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.store.database import Database
from fairwatch.store.pruning import prune_step
from tests.support.data import casino, outline
from tests.support.rounds import ALICE, BOB, digest, landed, mines_round, new_chain, round_id
from tests.support.stored import store, stored_report

SEED = digest("an old seed")
FAR_FUTURE = 2**36


def prune(database, before_time):
    total, more = 0, True
    while more:
        with database.write() as session:
            pruned, more = prune_step(session, casino(), before_time)
        total += pruned
    return total


def kept_events(database, user, nonce):
    with database.read() as session:
        events = session.rounds.get("mines", round_id(user, nonce)).events
    # Each event has a record of its balances beside it, and they go together.
    assert 2 * sum(map(is_payment, events)) == len(events)
    return len(events) // 2


def test_only_old_verified_rounds_lose_their_detail_and_nothing_else_changes(database):
    start, settle = mines_round(nonce=1)
    old = (*mines_round(), start, replace(settle, payout=1))
    transactions = landed(*old, 1000, *mines_round(nonce=2))
    before = outline(store(database, transactions))
    assert prune(database, transactions[-2]["blockTime"] - 10) == 1
    assert [kept_events(database, ALICE, nonce) for nonce in range(3)] == [0, 2, 2]
    assert outline(store(database, transactions)) == before, "a replay changes nothing"
    reaudit(database, casino(), lambda _count: None)
    assert outline(stored_report(database, casino())) == before
    assert kept_events(database, ALICE, 0) == 0


def test_a_pruned_rounds_seed_is_still_known_and_its_nonce_can_restart(database):
    chain = new_chain()
    store(database, landed(*mines_round(seed=SEED), chain=chain))
    assert prune(database, FAR_FUTURE) == 1
    later = landed(*mines_round(BOB, seed=SEED), *mines_round(seed=digest("reopened")), chain=chain)
    assert outline(store(database, later)) == (
        {"mines": {"verified": 2, "mismatch": 1}},
        [("seed_reuse", "mines", round_id(BOB, 0))],
    )


def test_the_earlier_round_of_a_reuse_is_kept_as_proof(database):
    store(database, landed(*mines_round(seed=SEED), *mines_round(BOB, seed=SEED)))
    assert (prune(database, FAR_FUTURE), kept_events(database, ALICE, 0)) == (0, 2)


def test_sqlite_can_use_the_room_again(sqlite_url):
    def pages_in_use():
        with database.read() as session:
            count = session.connection.exec_driver_sql
            return count("PRAGMA page_count").scalar() - count("PRAGMA freelist_count").scalar()

    database = Database(sqlite_url)
    database.migrate()
    store(database, [each for block in SimulatedCasino(new_chain()).play(3000) for each in block])
    before = pages_in_use()
    prune(database, FAR_FUTURE)
    assert pages_in_use() < 0.8 * before
    database.close()
