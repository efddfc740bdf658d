"""One casino of several descriptions gives for each game what that game gives alone."""

import asyncio
import json
from copy import deepcopy
from struct import pack

import pytest

from fairwatch.casinos.described.schema import SHIPPED
from fairwatch.chain.files import read_files
from fairwatch.chain.keys import from_base58, to_base58
from fairwatch.config import load_casino, load_settings
from fairwatch.engine.offline import OfflineAudit
from fairwatch.errors import FairwatchError
from fairwatch.ledger.entries import Entry, Gain
from fairwatch.ledger.parties import Parties
from fairwatch.rpc import connect
from fairwatch.service.range_audit import audit_range
from fairwatch.sim.node import Node
from fairwatch.sim.replay import Recording
from fairwatch.store.database import Database
from fairwatch.store.progress import Checkpoint
from fairwatch.store.queues import Span
from fairwatch.text.plain import message_of
from fairwatch.verify.evidence import parse_evidence
from fairwatch.verify.on_chain import confirm_events
from fairwatch.verify.verification import verify_evidence
from tests.described import programs
from tests.described.programs import event, key, played
from tests.support.data import IDL, PROGRAM, outline, write_lines
from tests.support.rounds import landed, mines_round
from tests.support.service import eventually, watching

FIRST = load_settings(description="degen_roulette").program
TWIN = to_base58(key("twin"))
TEXT = (SHIPPED / "degen_roulette.toml").read_text()
ALONE = {"verified": 16, "void": 4}
BOTH = {"degen_roulette": ALONE, "twin": {"verified": 15, "void": 4, "mismatch": 1}}


def twin(folder, program=TWIN):
    text = TEXT.replace('"degen_roulette"', '"twin"').replace(FIRST, program)
    # Both play the same seeds.
    (path := folder / "twin.toml").write_text(text.replace("\ncommitment =", "\n#"))
    return str(path)


def joined(one, other):
    """One transaction that makes the calls of both."""
    both, theirs = deepcopy(one), other["transaction"]["message"]
    keys = both["transaction"]["message"]["accountKeys"]
    keys += [each for each in theirs["accountKeys"] if each not in keys]
    places = [*map(keys.index, theirs["accountKeys"])]
    for call in theirs["instructions"]:
        moved = {"accounts": [places[each] for each in call["accounts"]]}
        moved["programIdIndex"] = places[call["programIdIndex"]]
        both["transaction"]["message"]["instructions"].append(call | moved)
    both["meta"]["logMessages"] += other["meta"]["logMessages"]
    for side in ("preBalances", "postBalances"):
        both["meta"][side] += [1] * (len(keys) - len(both["meta"][side]))
    return both


def two_programs(tmp_path):
    """Two programs with the same calls and events. Round 3 of each begins in one transaction."""
    descriptions = ["degen_roulette", twin(tmp_path)]
    one = played(programs.degen_roulette, 20).transactions
    other = played(programs.degen_roulette, 20, {18: "commitment"}, descriptions[1]).transactions
    for number, transaction in enumerate(other):
        transaction["transaction"]["signatures"] = [to_base58(key("twin", number) * 2)]
    one[6] = joined(one[6], other.pop(6))
    return descriptions, one + other


def audited(folder, descriptions, transactions, **flags):
    offline = OfflineAudit(built := load_casino(load_settings(description=descriptions, **flags)))
    for reading in read_files([write_lines(folder / "saved", transactions)], built.reader):
        offline.add(reading)
    return offline.close()


def test_each_program_has_its_own_rounds_in_whatever_order(tmp_path):
    descriptions, transactions = two_programs(tmp_path)
    for given in (descriptions, descriptions[::-1]):
        report = audited(tmp_path, given, transactions)
        assert report.rounds == BOTH
        assert [(e.check, e.game) for e in report.findings if e.round] == [
            ("commitment_mismatch", "twin")
        ]


def test_two_games_can_read_one_call(tmp_path):
    transactions = played(programs.degen_roulette, 20).transactions
    report = audited(tmp_path, ["degen_roulette", twin(tmp_path, FIRST)], transactions)
    assert report.rounds == {"degen_roulette": ALONE, "twin": ALONE}
    [alone] = audited(tmp_path, "degen_roulette", transactions).findings
    assert {(e.check, e.game) for e in report.findings} == {(alone.check, e) for e in BOTH}


@pytest.mark.parametrize("own", [0, 1])
def test_an_unlisted_event_of_either_program_is_reported(tmp_path, own):
    descriptions = ["degen_roulette", twin(tmp_path)]
    ledger = programs.Ledger(descriptions[own])
    ledger.send("surprise", logs=[event("Surprise", pack("<Q", 7))])
    [finding] = audited(tmp_path, descriptions, ledger.transactions).findings
    assert finding.check == "event_undecodable"


def test_a_built_in_game_reads_only_its_own_program_beside_a_description(tmp_path):
    ledger = played(programs.degen_roulette, 20)
    mines = mines_round()
    ledger.send("forge", logs=[*map(bytes, mines_round(nonce=5))])
    flags = {"profile": "mycryptocasino", "idl": IDL, "program": PROGRAM}
    report = audited(tmp_path, "degen_roulette", ledger.transactions + landed(*mines), **flags)
    assert report.rounds == {"degen_roulette": ALONE, "mines": {"verified": 1}}
    assert [e.check for e in report.findings].count("event_undecodable") == 2


def test_an_upgrade_of_a_further_program_names_it(tmp_path):
    ledger = programs.Ledger("degen_roulette")
    loader = "BPFLoaderUpgradeab1e11111111111111111111111"
    programs.call(ledger, (loader, pack("<I", 3), [key("code"), from_base58(FIRST)]))
    ledger.transactions[0]["meta"]["logMessages"] = [
        f"Program {loader} invoke [1]",
        f"Program {loader} success",
    ]
    [finding] = audited(tmp_path, ["degen_roulette", twin(tmp_path)], ledger.transactions).findings
    assert (finding.check, FIRST in message_of(finding)) == ("program_upgraded", True)


def test_one_name_twice_and_a_stand_in_for_several_programs_are_refused(tmp_path):
    (tmp_path / "copy.toml").write_text(TEXT)
    (config := tmp_path / "fairwatch.toml").write_text(
        'description = ["degen_roulette", "copy.toml"]'
    )
    with pytest.raises(FairwatchError, match=r"copy\.toml both describe a game called degen"):
        load_settings(config)
    with pytest.raises(FairwatchError, match="several programs"):
        load_settings(description=["degen_roulette", "spinx"], program=TWIN)


async def test_the_service_a_range_and_evidence_agree_with_the_files(tmp_path, sqlite_url):
    descriptions, transactions = two_programs(tmp_path)
    recording = Recording([write_lines(tmp_path / "saved", transactions)], pytest.fail)
    recording.reach(1020)
    settings = {"description": descriptions, "idl": None, "from_slot": 1001}
    async with Node(recording) as node, connect([node.url], 1000) as rpc:
        node.intercept = recording.answer
        async with watching(node, db=sqlite_url, **settings) as service:
            await service.audited(1019)
            await eventually(lambda: node.subscribers == 2)
            recording.reach(recording.last_slot)
            rounds, findings = outline(await service.audited(recording.last_slot))
            assert (rounds, [e[:2] for e in findings if e[2]]) == (
                BOTH,
                [("commitment_mismatch", "twin")],
            )
            listed = (await service.json("/api/v1/rounds?game=twin&limit=100"))["rounds"]
            paths = (f"/api/v1/rounds/twin/{each['round']}/evidence" for each in listed)
            files = await asyncio.gather(*map(service.json, paths))
        built = load_casino(own := load_settings(description=descriptions))
        ranged = await audit_range(rpc, built, 1001, None, lambda *_: None)
        assert ranged.report.rounds == BOTH
        [shared] = (each for each in files if each["events"][0]["slot"] == 1007)
        evidence = parse_evidence(json.dumps(shared).encode(), "it")
        assert evidence.program == TWIN
        for given, terms in ((own, True), (load_settings(), False)):
            done, compiled = verify_evidence(evidence, given, own_terms=terms, own_layouts=False)
            events = [each.to_event() for each in evidence.events]
            done.confirmations = await confirm_events(rpc, compiled, events)
            assert (done.rounds[0].round.verdict, done.discredited) == ("verified", False)
        for changed, said in ((["spinx", *descriptions], "without spinx"), ("timba", "timba")):
            with pytest.raises(FairwatchError, match=f"{said}.*new database"):
                async with watching(node, db=sqlite_url, **settings | {"description": changed}):
                    pass


def test_the_audit_is_as_far_as_its_slowest_list_and_each_has_its_own_spans(database_url):
    (database := Database(database_url)).migrate()
    with database.write() as session:
        for name, slot in (("", 90), (TWIN, 40)):
            session.coverage.of(name).save_checkpoint(Checkpoint(1, slot, slot, True, 95, 0))
            session.backlog.add_span(Span(1, 9, of_list=name))
        session.backlog.remove_span(Span(1, 9))
        assert session.backlog.due_span() == Span(1, 9, of_list=TWIN)
        assert session.coverage.checkpoint().listed_slot == 40
        assert session.coverage.of("").checkpoint().listed_slot == 90
    database.close()


@pytest.mark.parametrize("small_bank", ["small", "large"])
def test_a_small_programs_bank_is_learnt_beside_a_large_one(small_bank):
    parties = Parties(played_in={"SOL"})
    for n in range(200):
        program, bank, stake = (TWIN, small_bank, 10) if n % 2 else ("", "large", 10_000)
        player, won = f"player {n % 7}", stake * (1 if n % 3 else -1)
        gains = [Gain(player, "SOL", won, 10**9), Gain(bank, "SOL", -won, 10**9)]
        parties.learn(Entry(str(n), n, 0, 0, [player], gains, game="g", program=program))
    assert parties.bank["SOL"].keys() == {small_bank, "large"}
