"""What a plain audit makes of a casino's money, with nothing configured."""

import pytest

from fairwatch.engine.offline import OfflineAudit
from fairwatch.ledger.bank import Bank
from fairwatch.ledger.bank_state import Posted
from fairwatch.ledger.rules import LedgerSettings
from fairwatch.model.rounds import ASSUMED_TIMEOUT_SLOTS
from tests.ledger.ledger import (
    MINT,
    OPERATOR,
    STRANGER,
    VAULT,
    WRAPPED_SOL,
    Ledger,
    key,
)
from tests.ledger.shapes import game, in_sol, in_tokens, settling
from tests.support.data import PROGRAM, casino, parsed
from tests.support.rounds import crash_round, new_chain


class House:
    """Four players' fair games, on balances that last."""

    def __init__(self, games=40, funds=200 * 10**9):
        self.chain, self.landed, self.games = new_chain(), [], 0
        self.chain.lamports[VAULT] = funds
        self.play(games)

    def land(self, ledger, **options):
        self.landed.append(ledger.submit(self.chain, **options))
        self.chain.seal()

    def start(self, *, win=None, funder=None, fee_to=None):
        while True:
            number, self.games = self.games, self.games + 1
            stake = 10**8 + 1013 * number
            played = game(number % 4, number // 4, fair=True, stake=stake, mines=2 + number % 5)
            wanted = win in (None, played.settle.payout > 0)
            payer = (wanted and funder) or played.wallet
            ledger = Ledger(payer, OPERATOR)
            with settling(ledger, played, payer, key("fees")):
                ledger.transfer(payer, VAULT, stake)
                if wanted and fee_to:
                    ledger.transfer(payer, fee_to, 2_000_000)
                ledger.emit(played.start)
            self.land(ledger)
            if wanted:
                return played
            self.land(in_sol(played, played.settle.payout))

    def play(self, games, **terms):
        for _ in range(games):
            played = self.start(**terms)
            self.land(in_sol(played, played.settle.payout))

    def move(self, signer, source, to, lamports):
        """By a call of the program that has no event."""
        ledger = Ledger(signer)
        with ledger.call(PROGRAM, source, to):
            ledger.credit(source, to, lamports)
        self.land(ledger)

    def audit(self, **rules):
        offline = OfflineAudit(casino(**rules))
        for transaction in self.landed:
            offline.add(offline.casino.reader.transaction(parsed(transaction)))
        self.findings = [e for e in offline.close().findings if e.severity != "info"]
        self.books, self.rounds = offline.bank.state, [*offline.rounds()]
        self.reserve = self.books.reserves[WRAPPED_SOL]
        return [(e.check, e.round) if e.round else e.check for e in self.findings]


def test_the_operator_and_the_bank_are_worked_out_and_a_stranger_is_neither():
    house = House(games=0)
    for _ in range(30):
        house.move(STRANGER, STRANGER, key("another"), 1)
    house.play(40)
    assert house.audit() == []
    parties = house.books.parties
    assert ([*parties.operators], [*parties.bank[WRAPPED_SOL]]) == ([OPERATOR], [VAULT])
    assert (house.reserve.holds, house.reserve.owes) == (house.chain.lamports[VAULT], 0)


def test_each_movement_of_the_bank_is_booked_as_what_it_is():
    house, player = House(), game(0).wallet
    house.move(OPERATOR, OPERATOR, VAULT, 7_000)
    house.move(OPERATOR, VAULT, OPERATOR, 5_000)
    house.move(player, player, VAULT, 3_000)
    house.move(player, VAULT, player, 2_000)
    house.move(OPERATOR, VAULT, STRANGER, 900)
    open_game = house.start()
    assert house.audit() == []
    assert house.reserve.flows == {
        "top_up": 7_000,
        "operator_withdrawal": 5_000,
        "deposit": 3_000,
        "withdrawal": 2_000,
        "unexplained": 900,
    }
    assert house.reserve.owes == 1_000 + open_game.start.amount


@pytest.mark.parametrize("beyond", [0, 5_000])
@pytest.mark.parametrize("beside", [0, 1], ids=["the opening", "the start"])
def test_a_bet_beside_an_event_of_a_pot_explains_what_it_can_win(beside, beyond):
    house, player, stake, events = House(), game(0).wallet, 10**8, crash_round(1)
    for place, event in enumerate(events):
        ledger = Ledger(OPERATOR, player) if place == beside else Ledger()
        with ledger.call(PROGRAM, OPERATOR, VAULT, player):
            ledger.emit(event)
            if place == beside:
                ledger.transfer(player, VAULT, stake)
            elif event is events[-1]:
                ledger.credit(VAULT, player, stake * event.crash_point_bps // 10_000 + beyond)
        house.land(ledger)
    assert (house.audit(), house.reserve.owes) == ([], 0)
    assert house.reserve.flows.get("unexplained", 0) == pytest.approx(beyond, abs=1)


def test_a_bank_that_cannot_refund_its_open_games_is_short():
    house = House()
    owed = sum(house.start().start.amount for _ in range(3))
    house.move(OPERATOR, VAULT, OPERATOR, house.chain.lamports[VAULT] - owed // 2)
    assert house.audit() == ["bank_short"]
    facts = house.findings[0].facts
    assert (facts.expected.units, facts.observed.units) == (owed, owed // 2)


@pytest.mark.parametrize(("lamports", "found"), [(10**7, []), (10**10, ["unexplained_outflow"])])
def test_money_that_no_round_explains_is_a_warning_once_it_is_material(lamports, found):
    house = House()
    house.move(OPERATOR, VAULT, STRANGER, lamports)
    assert house.audit() == found


def test_a_win_is_unpaid_until_it_is_claimed():
    house = House()
    played = house.start(win=True)
    house.land(in_sol(played, 0))
    assert house.audit() == [("payment_mismatch", played.id)]
    assert house.reserve.owes == played.settle.payout
    house.move(played.wallet, VAULT, played.wallet, played.settle.payout)
    assert (house.audit(), house.reserve.owes) == ([], 0)


def test_while_more_may_come_an_unpaid_win_is_proof_only_after_a_paid_one_or_a_time_out():
    def is_proof(house, slots_later):
        house.audit()
        bank = Bank(LedgerSettings())
        bank.state.first_slot = 0
        posted = [Posted(e.game, e.id, posting) for e in house.rounds for posting in e.postings]
        bank.take([], sorted(posted, key=lambda e: e.slot))
        bank.weigh_debts(max(e.slot for e in posted) + slots_later)
        return [win.pays_at_close for win in bank.state.unpaid] == [True]

    house = House()
    house.land(in_sol(house.start(win=True), 0))
    assert [is_proof(house, e) for e in (0, ASSUMED_TIMEOUT_SLOTS)] == [False, True]
    house.play(1, win=True)
    assert is_proof(house, 0)


def test_a_sponsor_may_pay_a_players_stake_and_a_fee_may_go_elsewhere():
    house = House()
    house.play(2, win=True, funder=STRANGER)
    house.play(2, fee_to=key("fees"))
    assert house.audit() == []


@pytest.mark.parametrize(("to", "proved"), [(VAULT, True), (key("fees"), False)])
def test_a_loss_may_take_no_more_than_its_stake(to, proved):
    house = House()
    played = house.start(win=False)
    ledger = Ledger(OPERATOR, played.wallet)
    with settling(ledger, played, to):
        ledger.emit(played.settle)
        ledger.transfer(played.wallet, to, 3 * played.start.amount)
    house.land(ledger)
    assert house.audit() == [("payment_mismatch", played.id)] * proved
    if proved:
        assert house.findings[0].facts.observed.units == 4 * played.start.amount


def staked_in_tokens(house, played):
    ledger = Ledger(played.wallet, OPERATOR)
    own, vault = ledger.token_account(played.wallet), ledger.token_account(VAULT)
    with ledger.call(PROGRAM, OPERATOR, vault, own, played.user):
        ledger.send(own, vault, played.start.amount)
        ledger.emit(played.start)
    house.land(ledger)


@pytest.mark.parametrize(("signer", "proved"), [(OPERATOR, True), (STRANGER, False)])
def test_a_win_that_the_operators_next_instruction_takes_back_was_not_paid(signer, proved):
    house, played = House(), game(9)
    staked_in_tokens(house, played)
    ledger = in_tokens(played, played.settle.payout, ledger=Ledger(signer))
    ledger.send(key(played.wallet, MINT), key(VAULT, MINT), played.settle.payout // 3)
    house.land(ledger)
    found = house.audit(ledger={"operators": [OPERATOR]})
    assert found == [("payment_mismatch", played.id)] * proved


def test_a_win_in_another_token_than_its_stake_is_not_verified():
    house, played = House(), game(9)
    staked_in_tokens(house, played)
    house.land(in_tokens(played, played.settle.payout, mint=key("worthless")))
    house.audit(payments={"mines": {"settle": {"tokens": [MINT, key("worthless")]}}})
    assert [e.verdict for e in house.rounds if e.id == played.id] == ["unverifiable"]


def test_rakeback_at_the_close_does_not_make_a_credited_win_a_short_one():
    house = House()
    played = house.start(win=True)
    house.land(in_sol(played, played.start.amount // 100))
    assert house.audit() == [("payment_mismatch", played.id)]
    house.move(played.wallet, VAULT, played.wallet, played.settle.payout)
    assert house.audit() == []


def test_a_jackpot_that_comes_with_a_win_is_that_rounds_however_large():
    house = House()
    played = house.start(win=True)
    ledger = in_sol(played, played.settle.payout)
    with ledger.call(PROGRAM, VAULT, played.wallet):
        ledger.credit(VAULT, played.wallet, 30 * 10**9)
    house.land(ledger)
    assert (house.audit(), house.reserve.flows) == ([], {})


@pytest.mark.parametrize("diverted", [False, True])
def test_a_later_claim_excuses_no_win_from_before_credit_began(diverted):
    house = House()
    robbed, ledger = house.start(win=True), Ledger()
    with settling(ledger, robbed, STRANGER):
        ledger.emit(robbed.settle)
        ledger.credit(VAULT, STRANGER, robbed.settle.payout * diverted)
    house.land(ledger)
    house.play(not diverted, win=True)
    credited = game(9)
    house.land(staking(credited))
    house.land(in_sol(credited, 0))
    house.move(credited.wallet, VAULT, credited.wallet, credited.settle.payout)
    assert house.audit() == [("payment_mismatch", robbed.id)]


def staking(played):
    ledger = Ledger(played.wallet, OPERATOR)
    with settling(ledger, played):
        ledger.transfer(played.wallet, VAULT, played.start.amount)
        ledger.emit(played.start)
    return ledger


def test_strangers_dust_does_not_make_a_large_player_the_bank():
    house, whale = House(games=0), game(9).wallet
    for number in range(80):
        played = game(9, number, fair=True, stake=10**9)
        house.land(staking(played))
        house.land(in_sol(played, played.settle.payout))
        house.move(stranger := key("stranger", number), stranger, whale, 1)
        house.play(1)
    house.audit()
    assert [*house.books.parties.bank[WRAPPED_SOL]] == [VAULT]
