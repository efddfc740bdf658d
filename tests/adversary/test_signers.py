"""Whoever signed answers for it, by the money in it, offline and in the store alike."""

from copy import deepcopy
from dataclasses import replace
from hashlib import sha256

import msgspec
import pytest

from fairwatch.chain.keys import from_base58
from fairwatch.chain.transaction import Notification
from fairwatch.rpc.listing import Listed
from fairwatch.rpc.stream import Heard
from fairwatch.sim import wire
from fairwatch.sim.conduct import Conduct
from fairwatch.sim.runtime import Draft, address
from fairwatch.store.summary import read_summary
from fairwatch.verify.rederivation import rederive_evidence
from fairwatch.verify.stored import gather_evidence
from tests.adversary.scenes import Scene, alarms, plain_audit
from tests.support import data
from tests.support.one_shot import DICE_RULES, dice_bet, dice_idl
from tests.support.rounds import ALICE, digest, fair_round, landed, mines_round, round_id, signature
from tests.support.stored import store
from tests.support.worlds import World

STRANGER, VICTIM = address("stranger"), address("victim")
SOL = 10**9
UNKNOWN = sha256(b"event:Unknown").digest()[:8]
PLAIN = Conduct(moves_money=True, timeout_slots=100)


class Floor:
    """A fair casino that has played 300 games, to which a test adds transactions of its own."""

    def __init__(self, database):
        self.scene, self._database = Scene(World([], 8, PLAIN, PLAIN)), database
        self.bank = self.scene.simulated.bank
        self.operator = self.bank.operator

    def send(self, *signers, events=(), gain=0, wallet=STRANGER, flood=False):
        draft = Draft(*signers)
        if flood:
            draft.run(wire.Call(wire.STRANGERS_PROGRAM, [wire.NOISE]))
        with self.bank.call(draft, "anything", wallet):
            self.bank.move(draft, wallet, gain)
            for each in events:
                draft.emit(bytes(each))
        draft.submit(self.bank.chain)
        self.scene.transactions += self.scene.simulated.step()

    def start(self, wallet, stake, **round_):
        start, settle = mines_round(from_base58(wallet), stake=stake, timeout_slots=100, **round_)
        self.send(wallet, self.operator, events=[start], gain=-stake, wallet=wallet)
        return start, settle

    def judged(self):
        """The state, the warnings and proofs, and the report. The store must agree."""
        scene = self.scene
        scene.after(scene.simulated.books.games + 150)
        report = plain_audit(scene.transactions, scene.idl)
        for at in range(scene.transactions[0]["slot"], scene.transactions[-1]["slot"] + 1, 200):
            part = [each for each in scene.transactions if at <= each["slot"] < at + 200]
            stored = store(self._database, part, scene.casino)
        with self._database.read() as session:
            state = read_summary(session).conclusion(()).state
        raised = sorted({each["check"] for each in alarms(report)})
        assert (state, sorted({e["check"] for e in alarms(stored)})) == (report["state"], raised)
        return state, raised, report


@pytest.fixture
def floor(database):
    return Floor(database)


def test_what_a_stranger_makes_unreadable_names_them_and_leaves_green(floor):
    floor.send(STRANGER, flood=True, gain=-5000)
    for _ in range(30):
        floor.send(STRANGER, events=[UNKNOWN])
    state, raised, report = floor.judged()
    assert (state, raised) == ("healthy", [])
    (cut,) = (each for each in report["findings"] if each["check"] == "logs_truncated")
    assert STRANGER in cut["message"] and "The bank gained" in cut["message"]


def test_a_repeat_does_not_reopen_what_was_weighed(floor, database):
    floor.send(STRANGER, flood=True)
    floor.judged()
    store(database, floor.scene.transactions[-600:], floor.scene.casino)
    with database.read() as session:
        (cut,) = session.findings.page(check_name="logs_truncated")
    assert cut.status == "resolved"


def test_much_money_that_strangers_hide_takes_green_away_and_accuses_nobody(floor):
    for _ in range(10):
        floor.send(STRANGER, events=[UNKNOWN], gain=-SOL)
    assert floor.judged()[:2] == ("partial", [])


def test_a_flood_that_the_operator_signs_counts_by_its_money(floor):
    for number in range(10):
        wallet = address("newcomer", number)
        floor.send(wallet, floor.operator, flood=True, gain=-SOL, wallet=wallet)
    assert floor.judged()[:2] == ("suspicion", ["unaudited_activity"])


def test_what_the_operator_alone_hides_counts_though_it_moves_nothing(floor):
    for _ in range(30):
        floor.send(floor.operator, flood=True)
    assert floor.judged()[:2] == ("suspicion", ["unaudited_activity"])


@pytest.mark.parametrize("signer", ["stranger", "operator", "player"])
def test_only_its_own_player_can_excuse_an_overdue_round(floor, signer):
    floor.start(VICTIM, SOL // 10)
    key = {"stranger": STRANGER, "operator": floor.operator, "player": VICTIM}[signer]
    floor.send(key, flood=True)
    assert floor.judged()[1] == ["round_overdue"] * (signer != "player")


@pytest.mark.parametrize("own", [True, False])
def test_a_reopened_account_whose_start_is_cut_and_cancelled(floor, database, own):
    start, settle = floor.start(STRANGER, 1000, bust=True)
    floor.send(floor.operator, events=[settle])
    floor.send(STRANGER if own else VICTIM, floor.operator, flood=True, gain=-1000 * own)
    floor.send(floor.operator, events=[wire.MinesCancelled(start.user, 0, 1000)], gain=1000)
    assert floor.judged()[:2] == (("healthy", []) if own else ("proof", ["double_close"]))
    casino = floor.scene.casino
    with database.read() as session:
        stored = session.rounds.get("mines", round_id(start.user, 0))
        evidence = gather_evidence(session, casino, stored)
    assert rederive_evidence(evidence, casino)[0].round.verdict == stored.round.verdict


def test_a_players_cut_excuses_no_wrong_arithmetic(floor):
    _, settle = floor.start(VICTIM, 1000)
    floor.send(VICTIM, flood=True)
    floor.send(floor.operator, events=[replace(settle, payout=1)], gain=1, wallet=VICTIM)
    assert "payout_mismatch" in floor.judged()[1]


def test_closes_whose_starts_their_players_cut_leave_green(floor):
    for number in range(30):
        wallet = address("newcomer", number)
        start, settle = fair_round(from_base58(wallet), stake=1000)
        floor.send(wallet, floor.operator, events=[start], gain=-1000, wallet=wallet, flood=True)
        floor.send(floor.operator, events=[settle], gain=settle.payout, wallet=wallet)
    assert floor.judged()[:2] == ("healthy", [])


def test_a_whole_copy_withdraws_the_cut_one(database):
    start, settle = landed(*mines_round())
    cut = deepcopy(settle)
    cut["meta"]["logMessages"][1:] = ["Log truncated"]
    assert data.checks(store(database, [start, cut])) == ["logs_truncated"]
    assert data.checks(store(database, [start, cut])) == ["logs_truncated"]
    assert data.outline(store(database, [settle])) == ({"mines": {"verified": 1}}, [])


@pytest.mark.parametrize("shared", [True, False])
def test_a_skipped_number_may_be_in_another_game_played_meanwhile(database, shared):
    games = [fair_round(ALICE, number) for number in range(0, 120, 3)]
    bets = [[dice_bet(number), dice_bet(number + 1)] for number in range(1, 120, 3)]
    turns = [t for pair in zip(games, bets, strict=True) for t in pair] if shared else bets + games
    transactions = landed(*(event for turn in turns for event in turn))
    casino = data.casino(dice_idl(), dice=DICE_RULES)
    expected = set() if shared else {"coverage_gap", "unaudited_activity"}
    assert {*data.checks(data.audit(transactions, casino, complete=True))} == expected
    assert {*data.checks(store(database, transactions, casino))} == expected


@pytest.mark.parametrize(
    ("edges", "warned"),
    [
        ([(50, 20), (150, 20)], False),
        ([(50, 100), (20, 100)], False),
        ([(50, 20), (200, 20)], True),
        ([(50, 100), (150, 20)], True),
    ],
    ids=["a short offer", "ever better", "then worse than before", "back, once it was usual"],
)
def test_better_terms_are_information(edges, warned):
    events, nonce = [], 0
    for edge, games in [(150, 20), *edges]:
        for _ in range(games):
            events += fair_round(digest(nonce % 10), nonce // 10, edge_bps=edge)
            nonce += 1
    found = {(each["check"], each["severity"]) for each in data.audit(landed(*events))["findings"]}
    assert found == {("terms_improved", "info"), *[("terms_changed", "warning")] * warned}


def test_a_stranger_who_shows_one_of_the_banks_accounts_does_not_empty_the_others():
    wrapped = replace(PLAIN, wrapped_bank=True)
    scene = Scene(World([], 8, wrapped, replace(wrapped, strangers=("fail", "gift"))))
    assert alarms(scene.audit(100)) == []


@pytest.mark.parametrize(("event", "fetched"), [(UNKNOWN, True), (bytes(mines_round()[0]), False)])
def test_an_unknown_event_that_is_heard_is_fetched_for_its_signers(event, fetched):
    (sent,) = landed(event)
    value = {"signature": signature(sent), "err": None, "logs": sent["meta"]["logMessages"]}
    heard = Heard(data.casino().reader)
    heard.add(msgspec.convert({"context": {"slot": sent["slot"]}, "value": value}, Notification))
    assert (heard.take(Listed(signature(sent), sent["slot"])).payloads is None) == fetched
