"""The service hears only logs, fetches balances beside them, and keeps the books of `audit`."""

from collections import Counter
from contextlib import closing
from functools import cache
from itertools import cycle, islice
from random import Random

import pytest
from sqlalchemy import text

from fairwatch.engine.offline import OfflineAudit
from fairwatch.ledger.payments import is_payment
from fairwatch.model.rounds import ASSUMED_TIMEOUT_SLOTS
from fairwatch.rpc.listing import Listed
from fairwatch.rpc.pacing import Budget
from fairwatch.service.bus import Batch
from fairwatch.service.monitor.reaudit import reaudit
from fairwatch.service.subscriber import balances
from fairwatch.sim.bank import ACCOMPLICE
from fairwatch.sim.chain import Archive
from fairwatch.sim.conduct import HONEST_LIFE
from fairwatch.sim.node import Node
from fairwatch.store.database import Database
from fairwatch.text.plain import report_json
from tests.adversary.scenes import Scene, alarms
from tests.support import data
from tests.support.buses import topic
from tests.support.rounds import new_chain
from tests.support.service import eventually, watching
from tests.support.stored import deliver, store, stored_report

__all__ = ["topic"]

CHEATS = {
    "overcharged": "payment_mismatch",
    "accomplice": "payment_mismatch",
    "emptied-vault": "bank_short",
    "drained-vault": "unexplained_outflow",
}
HONEST = [
    name for name in HONEST_LIFE if name not in ("swapped-fields", "better-edge", "rising-cap")
]
UNBOOKED = text("SELECT count(*) FROM ledger WHERE NOT booked")


@cache
def played(name):
    scene = Scene(name)
    scene.after(200)
    return scene.transactions


def figures(books):
    return {
        token: (each.holds, each.owes, each.staked, each.paid, each.flows)
        for token, each in books.reserves.items()
    }


def alarmed(report):
    return sorted((each["check"], (each["slot"] or 0, each["id"])) for each in alarms(report))


def audited(transactions, casino):
    offline = OfflineAudit(casino)
    for each in transactions:
        offline.add(casino.reader.transaction(data.parsed(each)))
    return alarmed(report_json(offline.close())), figures(offline.bank.state)


@pytest.fixture
def one_database(sqlite_url):
    with closing(Database(sqlite_url)) as opened:
        opened.migrate()
        yield opened


def books_of(database):
    with database.read() as session:
        return session.ledger.books()


async def watch(name, url, node_of=Node, **settings):
    """Stream a history to the service. Return its alarms and figures once the books are kept."""
    transactions, archive = played(name), Archive(new_chain(), slot_hashes=False)
    database, last = Database(url), played(name)[-1]["slot"]

    def booked():
        archive.chain.seal()
        archive.add([])
        with database.read() as session:
            return session.wanted.is_empty() and not session.connection.scalar(UNBOOKED)

    settings |= {"signals": {"sample_rate": 0}}
    async with node_of(archive) as node, watching(node, db=url, **settings) as service:
        await service.audited(archive.slot)
        await eventually(lambda: node.subscribers)
        archive.chain.seal(last - archive.slot)
        archive.add(transactions)
        await service.audited(last)
        await eventually(booked)
        if name == "accomplice":
            # Where no win is paid any more, the service waits a time-out for claims.
            archive.chain.seal(ASSUMED_TIMEOUT_SLOTS + 200)
            await eventually(booked)
            await service.audited(archive.slot)
        heard = (await service.metrics())["fairwatch_subscriber_transactions_total", "stream"]
        assert heard > 0.9 * len(transactions)
        report = await service.report()
    books = books_of(database)
    database.close()
    return alarmed(report), figures(books)


@pytest.mark.parametrize("name", [*CHEATS, "late-rakeback", "tokens", "claims", "deposits"])
async def test_with_an_ample_budget_the_service_agrees_with_audit(name, sqlite_url):
    found, bank = await watch(name, sqlite_url)
    expected, books = audited(played(name), data.casino())
    if name == "accomplice":
        # Signals do not wait for balances, and the time-out has made open rounds overdue.
        found, expected = ([e for e in each if e[0] == CHEATS[name]] for each in (found, expected))
    assert (found, bank) == (expected, books)
    assert CHEATS[name] in dict(found) if name in CHEATS else not found


async def test_kafka_carries_the_balances(topic, postgresql_url):
    expected = audited(played("drained-vault"), data.casino())
    assert await watch("drained-vault", postgresql_url, **topic.settings()) == expected


@pytest.mark.parametrize("name", [*CHEATS, "claims", "deposits"])
async def test_with_a_tight_budget_large_cheats_show_and_honest_play_is_green(
    name, sqlite_url, monkeypatch
):
    left = len(played(name)) // 3

    def grant(_budget, work, wanted=1, _method=None):
        nonlocal left
        if work == "payments":
            wanted = min(wanted, left)
            left -= wanted
            if not left:
                monkeypatch.setattr(balances, "PATIENCE_SECONDS", 0)
        return wanted

    monkeypatch.setattr(Budget, "grant", grant)
    monkeypatch.setattr(balances, "_SECRET", b"seeded")
    found, _ = await watch(name, sqlite_url)
    assert left == 0
    assert CHEATS[name] in dict(found) if name in CHEATS else not found


def store_partly(database, transactions, is_read):
    """As the service does, with the balances of only some. Return the others' records."""
    casino, events, wanted, withheld = data.casino(), [], [], []
    for each in transactions:
        reading = casino.reader.transaction(data.parsed(each))
        logged = [e for e in reading.events if not is_payment(e)]
        records = [*filter(is_payment, reading.for_engine())]
        events += logged
        if is_read(each):
            events += records
        else:
            withheld += records
            listed = Listed(each["transaction"]["signatures"][0], each["slot"], each["meta"]["err"])
            wanted += balances.wanted_of(casino, listed, logged)
    with database.write() as session:
        session.wanted.add(wanted)
        balances._give_up(session)
    deliver(database, casino, Batch(events, watermarks={0: transactions[-1]["slot"]}))
    return withheld


@pytest.mark.parametrize("share", [0.3, 0.9])
@pytest.mark.parametrize("name", HONEST)
def test_balances_that_are_missing_or_late_accuse_nobody(name, share, one_database, monkeypatch):
    database = one_database
    monkeypatch.setattr(balances, "PATIENCE_SECONDS", -1)
    random, casino = Random(name), data.casino()
    late = store_partly(database, played(name), lambda _: random.random() < share)
    assert alarmed(stored_report(database, casino)) == []
    random.shuffle(late)
    for part in (late[::2], late[1::2]):
        deliver(database, casino, Batch(part))
        assert alarmed(stored_report(database, casino)) == []


def test_a_flood_gets_only_its_own_turns():
    def queue(name, count):
        return [Listed(f"{name} {each}", 1) for each in range(count)]

    rounds = queue("round", 100)
    queues = {"largest": rounds, "any_size": rounds[::-1], "undeclared": []}
    queues |= {"call": queue("call", 1000), "failed": queue("failed", 1000)}
    chosen = [e.signature for e in islice(balances.in_turns(queues, cycle(balances._TURNS)), 70)]
    assert Counter(each.split()[0] for each in chosen) == {"round": 50, "call": 20}
    assert {"round 39", "round 90"} <= {*chosen}


def test_the_backlog_is_bounded_and_a_flood_evicts_no_round(database, monkeypatch):
    monkeypatch.setattr(balances, "MOST_OF_A_KIND", 10)
    casino, transactions = data.casino(), played("rakeback")
    with database.write() as session:
        wanted = []
        for each in transactions:
            listed = Listed(each["transaction"]["signatures"][0], each["slot"])
            wanted += balances.wanted_of(casino, listed, data.reading(each).events)
        flood = [e for n in range(500) for e in balances.wanted_of(casino, Listed(f"call {n}", 1))]
        session.wanted.add([*wanted, *flood])
        balances._give_up(session)
        kept = {each.signature for each in session.wanted.due("largest", 1000)}
        assert (len(kept), len(session.wanted.due("call", 1000))) == (10, 10)
    richest = max(wanted, key=lambda each: each.wins).round
    assert {each.listed.signature for each in wanted if each.round == richest} <= kept


@pytest.mark.parametrize("pruned", [False, True])
def test_reaudit_keeps_the_books_again_when_the_operator_is_stated(database, pruned):
    transactions = played("drained-vault")
    report = store(database, transactions)
    assert "unexplained_outflow" in dict(alarmed(report))
    if pruned:
        with database.write() as session:
            session.ledger.prune(transactions[300]["slot"])
            for table in ("ledger", "postings"):
                oldest = session.connection.scalar(text(f"SELECT min(slot) FROM {table}"))
                assert oldest >= transactions[300]["slot"]
    operators = [ACCOMPLICE, *books_of(database).parties.operators]
    casino = data.casino(ledger={"operators": operators})
    outcome = reaudit(database, casino, lambda _: None)
    assert {each.check for each in outcome.withdrawn.values()} == {"unexplained_outflow"}
    assert [each.setting for each in outcome.settings] == ["ledger.operators"]
    found, bank = audited(transactions, casino)
    assert alarmed(stored_report(database, casino)) == found
    assert (figures(books_of(database)) == bank) != pruned
    assert not reaudit(database, casino, lambda _: None).settings
