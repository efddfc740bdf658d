"""Slot hashes, overdue rounds, second readings and changes to the program."""

import json
import re
import struct
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest

from fairwatch.chain.keys import to_base58
from fairwatch.chain.loader import UPGRADEABLE_LOADER
from fairwatch.rpc.accounts import SLOT_HASHES, parents_in
from fairwatch.service.monitor import program_watch, rereading
from fairwatch.service.subscriber import measuring
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import FIRST_SLOT, Archive, notification, program_logs
from fairwatch.sim.node import Node, answer
from fairwatch.sim.wire import MinesCancelled
from tests.support.data import EXPECTED, IDL, PROGRAM, audit, casino, checks, history, load, outline
from tests.support.rounds import (
    ALICE,
    BOB,
    crash_round,
    digest,
    landed,
    mines_round,
    new_chain,
    signature,
)
from tests.support.service import eventually, fairwatch, watching
from tests.support.stored import store

HEIR = to_base58(b"h" * 32)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(measuring, "_READ_SECONDS", 0.2)
    monkeypatch.setattr(program_watch, "_LOOK_SECONDS", 0.1)
    monkeypatch.setattr(rereading, "MAX_FAILURES", 2)


def withdrawn(database):
    with database.read() as session:
        return session.findings.page(statuses=["withdrawn"])


def test_a_slot_sees_its_parent_even_across_skipped_slots():
    entries = [(14, b"c" * 32), (11, b"b" * 32), (10, b"a" * 32)]
    sysvar = (
        struct.pack("<Q", 3) + b"".join(struct.pack("<Q32s", *each) for each in entries) + bytes(80)
    )
    assert {slot: parent for slot, parent, _hash in parents_in(sysvar)} == {
        11: 10,
        12: 11,
        14: 11,
        15: 14,
    }


@pytest.mark.parametrize("recorded", ["before", "after", "never"])
async def test_a_captured_hash_is_checked_against_our_own_record(database_url, recorded):
    simulated = SimulatedCasino(new_chain(), players=6)
    simulated.plant("slot_hash_mismatch")
    archive = Archive(simulated.chain)
    archive.add(each for block in simulated.play(150) for each in block)

    def without_sysvar(_method, params, truth):
        return {"context": {"slot": 1}, "value": None} if params[:1] == [SLOT_HASHES] else truth()

    async with Node(archive) as node:
        node.intercept = None if recorded == "before" else without_sysvar
        async with watching(node, db=database_url, from_slot=FIRST_SLOT) as service:
            report = await service.audited(archive.slot)
            if recorded != "never":
                node.intercept = None
                report = await eventually(service.report, lambda each: each["findings"])
    assert outline(report)[1] == ([] if recorded == "never" else simulated.planted)


async def test_a_hash_on_which_endpoints_disagree_is_never_evidence(database, database_url):
    chain, fork = new_chain(), new_chain(seed=1)
    archive, forked = Archive(chain), Archive(fork)
    chain.seal(3)
    archive.add(landed(*mines_round(slot_hash=chain.parent_hash), 3, chain=chain))
    forked.add(landed(20, chain=fork))
    readings = []

    def wrong_sysvar(method, params, truth):
        if params[:1] != [SLOT_HASHES]:
            return truth()
        readings.append(method)
        return answer(forked, forked.slot, method, params)

    async with Node(archive) as first, Node(archive) as second:
        first.intercept = wrong_sysvar
        async with watching(first, second, db=database_url, from_slot=FIRST_SLOT) as service:
            await eventually(lambda: withdrawn(database))
            second.trouble.throttled, seen = 1, len(readings)
            await eventually(lambda: len(readings) > seen + 3)
            assert outline(await service.report()) == ({"mines": {"verified": 1}}, [])


def abandoned(*meanwhile):
    """Alice starts a game with a time-out of 50 slots, and 100 pass."""
    chain = new_chain()
    start = mines_round(timeout_slots=50)[0]
    return landed(start, *meanwhile, 100, *mines_round(BOB, 7), chain=chain), chain


async def overdue_report(database_url, transactions, chain):
    archive = Archive(chain, slot_hashes=False)
    archive.add(transactions)
    async with (
        Node(archive) as node,
        watching(node, db=database_url, from_slot=FIRST_SLOT) as service,
    ):
        return await service.audited(archive.slot)


async def test_an_open_round_is_overdue_until_it_closes(database_url):
    transactions, chain = abandoned()
    assert checks(await overdue_report(database_url, transactions, chain)) == ["round_overdue"]
    transactions += landed(MinesCancelled(ALICE, 0, 1_000_000), chain=chain)
    assert "round_overdue" not in checks(await overdue_report(database_url, transactions, chain))


@pytest.mark.parametrize(
    ("blindness", "excuses"),
    [
        ("logs_truncated", True),
        ("logs_truncated", False),
        ("event_undecodable", False),
        ("coverage_gap", False),
    ],
    ids=[
        "its player's cut log",
        "the operator's",
        "the program's junk",
        "another player's counter",
    ],
)
async def test_only_what_could_hide_its_close_excuses_a_round(database_url, blindness, excuses):
    hidden = mines_round(BOB, 5) if blindness == "coverage_gap" else [b"something else"]
    transactions, chain = abandoned(*hidden)
    if blindness == "logs_truncated":
        transactions[1]["meta"]["logMessages"] = ["Log truncated"]
    if excuses:
        transactions[1]["transaction"]["message"]["accountKeys"][0] = to_base58(ALICE)
    expected = [blindness] if excuses else [blindness, "round_overdue"]
    assert checks(await overdue_report(database_url, transactions, chain)) == expected
    assert checks(audit(transactions, complete=True)) == expected


def test_files_make_a_round_overdue_only_if_said_to_be_complete():
    transactions, _chain = abandoned()
    assert (checks(audit(transactions)), checks(audit(transactions, complete=True))) == (
        [],
        ["round_overdue"],
    )


async def test_a_finding_from_a_false_notification_is_withdrawn_unannounced(
    node, archive, database_url, database
):
    start, settle = mines_round()
    lie = replace(start, commit_hash=digest("a simulation"))
    async with watching(node, db=database_url) as service:
        await service.ready()
        await eventually(lambda: node.subscribers)
        transactions = landed(start, settle, chain=archive.chain)
        for transaction, event in zip(transactions, (lie, settle), strict=True):
            node.push(
                notification(
                    signature(transaction),
                    transaction["slot"],
                    None,
                    program_logs(PROGRAM, [event]),
                )
            )
        archive.add(transactions, announce=False)
        await eventually(
            service.report, lambda each: outline(each) == ({"mines": {"verified": 1}}, [])
        )
    (stored,) = withdrawn(database)
    assert (stored.finding.check, stored.reread) == ("commitment_mismatch", None)


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ("agrees", ["payout_mismatch"]),
        ("differs", ["nodes_disagree"]),
        ("differs differs", []),
        ("differs agrees", ["payout_mismatch"]),
    ],
)
async def test_no_node_overrules_another_alone(node, archive, sqlite_url, others, expected):
    archive.add(landed(*short_paid("agrees"), chain=archive.chain))
    async with AsyncExitStack() as stack:
        nodes = [await stack.enter_async_context(node_that(each)) for each in others.split()]
        async with watching(node, *nodes, db=sqlite_url, from_slot=FIRST_SLOT) as service:
            await service.audited(archive.slot)
            report = await eventually(service.report, lambda e: "pending" not in json.dumps(e))
    assert nodes[0].requests["getTransaction"] >= 2
    assert checks(report) == expected


@pytest.mark.parametrize(("third", "expected"), [("agrees", ["payout_mismatch"]), ("differs", [])])
async def test_a_dispute_is_public_until_a_third_node_decides(
    node, archive, sqlite_url, third, expected
):
    archive.add(landed(*short_paid("agrees"), chain=archive.chain))
    async with node_that("differs") as second, node_that(third) as arbiter:
        async with watching(node, second, db=sqlite_url, from_slot=FIRST_SLOT) as service:
            report = await eventually(service.report, lambda e: checks(e) == ["nodes_disagree"])
            (dispute,) = report["findings"]
            assert re.fullmatch("node 1 gives .*; node 2 gives .*", dispute["observed"])
            await eventually(
                lambda: service.json("/api/v1/summary"),
                lambda summary: summary["headline"]["state"] == "suspicion",
            )
            page = await (await service.request(f"/rounds/mines/{dispute['round']}")).text()
            assert "neither accused nor cleared" in page
        async with watching(node, second, arbiter, db=sqlite_url) as service:
            await eventually(
                service.report, lambda e: checks(e) == expected and "pending" not in json.dumps(e)
            )


def short_paid(node_says):
    start, settle = mines_round()
    return start, replace(settle, payout=1) if node_says == "agrees" else settle


def node_that(says):
    other = Archive(new_chain(), slot_hashes=False)
    other.add(landed(*short_paid(says), chain=other.chain))
    return Node(other)


async def test_a_whole_second_reading_ends_the_blind_spot_and_what_it_excused(
    node, archive, sqlite_url
):
    start, settle = mines_round()
    blocks = mines_round(BOB)[0], start, replace(settle, payout=1), 10_000
    transactions = landed(*blocks, chain=archive.chain)
    archive.add(transactions)
    whole, spots = transactions[2], []

    def cut_at_first(method, params, truth):
        if method != "getTransaction" or params[0] != signature(whole) or spots:
            return truth()
        spots.append(params[0])
        other = ["Program 11111111111111111111111111111111 invoke [1]", "Log truncated"]
        return whole | {
            "meta": whole["meta"] | {"logMessages": whole["meta"]["logMessages"] + other}
        }

    node.intercept = cut_at_first
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        await service.audited(archive.slot)
        await eventually(
            service.report, lambda e: checks(e) == ["payout_mismatch", "round_overdue"]
        )
        withdrawn = await service.json("/api/v1/findings?status=withdrawn")
    assert checks(withdrawn) == ["logs_truncated"]


async def test_a_finding_that_cannot_be_read_again_stands_and_says_so(node, archive, sqlite_url):
    start, settle = mines_round()
    node.trouble.null = 1
    async with watching(node, db=sqlite_url) as service:
        await service.ready()
        await eventually(lambda: node.subscribers)
        archive.add(landed(start, replace(settle, payout=1), chain=archive.chain))
        await eventually(
            service.findings, lambda found: [each["reread"] for each in found] == ["unavailable"]
        )


async def test_a_double_close_waits_for_a_start_that_is_still_being_fetched(
    node, archive, sqlite_url
):
    reopened = mines_round(seed=digest("reopened"))[0]
    transactions = landed(
        *mines_round(), reopened, MinesCancelled(ALICE, 0, 1_000_000), chain=archive.chain
    )
    archive.add(transactions)
    slow = [signature(transactions[2])]
    node.intercept = lambda _method, params, truth: None if params[:1] == slow else truth()
    async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT) as service:
        findings = (await service.audited(archive.slot))["findings"]
        assert {each["check"]: each["reread"] for each in findings} == {
            "double_close": "pending",
            "coverage_gap": None,
        }
        node.intercept = None
        await eventually(
            service.report,
            lambda each: outline(each) == ({"mines": {"verified": 1, "void": 1}}, []),
        )


def call_loader(archive, tag, *authorities):
    transaction = archive.chain.send()
    message = transaction["transaction"]["message"]
    message["accountKeys"] = [UPGRADEABLE_LOADER, archive.program_data, *authorities]
    accounts = [*range(1, 2 + len(authorities))]
    message["instructions"] = [
        {"programIdIndex": 0, "accounts": accounts, "data": to_base58(struct.pack("<I", tag))}
    ]
    archive.add(archive.chain.seal())
    return signature(transaction)


async def test_changes_to_the_program(node, archive, sqlite_url):
    operator, code = archive.chain.operator, b"\x7fELF the second release"

    async def found():
        """Three more listings are at least two whole looks."""
        looks = []
        node.intercept = lambda method, params, truth: (
            looks.append(method == "getSignaturesForAddress" and params[0] == archive.program_data)
            or truth()
        )
        await eventually(lambda: sum(looks) >= 3)
        return [(each["check"], each["signature"]) for each in reversed(await service.findings())]

    async with watching(node, db=sqlite_url) as service:
        assert await found() == []
        upgrade = call_loader(archive, 3)
        archive.deploy(code, operator)
        expected = [("program_upgraded", upgrade)]
        assert await found() == expected

        call_loader(archive, 6)
        archive.deploy(code + bytes(4096), operator)
        assert await found() == expected, "an Extend is no upgrade"

        call_loader(archive, 4, operator, HEIR)
        expected.append(("authority_changed", call_loader(archive, 4, HEIR, operator)))
        assert await found() == expected, "a change that was undone between two looks"

    archive.add(landed(5, chain=archive.chain))
    archive.deploy(code, None)
    async with watching(node, db=sqlite_url) as service:
        assert await found() == [*expected, ("authority_changed", None)]


def reaudit(tmp_path, database_url, settings=""):
    (config := tmp_path / "fairwatch.toml").write_text(settings)
    result = fairwatch("reaudit", "--config", config, "--idl", IDL, "--db", database_url, "--json")
    report = json.loads(result.stdout)
    return result.returncode, outline(report), report["withdrawn"]


def test_reaudit_withdraws_what_a_corrected_edge_explains(tmp_path, database, database_url):
    transactions = landed(*(each for number in range(3) for each in crash_round(number, edge=300)))
    assert checks(store(database, transactions)) == ["crash_point_mismatch"] * 3
    corrected = "[crash]\nedges = [{ bps = 300 }]"
    assert reaudit(tmp_path, database_url, corrected) == (0, ({"crash": {"verified": 3}}, []), 3)
    assert reaudit(tmp_path, database_url)[1][0] == {"crash": {"mismatch": 3}}


@pytest.mark.parametrize("mistake", ["swapped fields", "too long", "misplaced user"])
def test_reaudit_with_a_corrected_idl_gives_the_audit_that_should_have_been(
    tmp_path, database, database_url, mistake
):
    idl = load(IDL)
    fields = next(each for each in idl["types"] if each["name"] == "MinesGameSettled")["type"][
        "fields"
    ]
    if mistake == "swapped fields":
        fields[3], fields[4] = fields[4], fields[3]
    elif mistake == "too long":
        fields.append({"name": "extra", "type": "u64"})
    else:
        fields[1]["name"], fields[4]["name"] = fields[4]["name"], fields[1]["name"]
    assert outline(store(database, history(), casino(idl))) != outline(EXPECTED)
    assert reaudit(tmp_path, database_url)[:2] == (1, outline(EXPECTED))


async def test_a_close_that_only_a_notification_repeats_is_no_double_close(
    node, archive, sqlite_url
):
    start, settle = mines_round()
    async with watching(node, db=sqlite_url) as service:
        await service.ready()
        await eventually(lambda: node.subscribers)
        archive.add(landed(start, chain=archive.chain))
        closing = archive.chain.send(settle)
        logs = program_logs(PROGRAM, [settle, settle])
        node.push(notification(signature(closing), closing["slot"], None, logs))
        archive.add(archive.chain.seal(), announce=False)
        await service.audited(archive.slot)
        await eventually(
            service.report, lambda each: outline(each) == ({"mines": {"verified": 1}}, [])
        )
        assert (await service.metrics())["fairwatch_subscriber_transactions_total", "fetch"] == 0
