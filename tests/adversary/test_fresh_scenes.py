"""Casinos that the simulator does not play, each judged by a plain audit."""

from collections import Counter

import pytest

from tests.adversary.scenes import alarms, plain_audit
from tests.ledger.ledger import OPERATOR, RENT, ROUTER, VAULT, Ledger, key
from tests.ledger.shapes import game, in_one_call, in_sol, in_tokens, settling
from tests.ledger.test_bank import House, staked_in_tokens
from tests.support import data
from tests.support.data import PROGRAM
from tests.support.rounds import crash_round, digest

SOL = 10**9
FEES = key("fees")
WALLETS = [game(player).wallet for player in range(8)]


class Floor(House):
    """Eight players' fair games of about 0.1 SOL, whose money moves as each scene says."""

    def __init__(self):
        super().__init__(games=0)

    def deal(self, games, stake=SOL // 10):
        for number in range(self.games, self.games + games):
            self.games += 1
            terms = {"stake": stake + 1013 * number, "mines": 2 + number % 5}
            yield game(number % 8, number // 8, fair=True, **terms)

    def call(self, ledger, event, *moves):
        """One call of the program, which makes each (source, destination, lamports) move."""
        accounts = dict.fromkeys((*ledger.signers, *(e for move in moves for e in move[:2])))
        with ledger.call(PROGRAM, *accounts):
            for move in moves:
                (ledger.transfer if move[0] in ledger.signers else ledger.credit)(*move)
            if event:
                ledger.emit(event)
        self.land(ledger)

    def stake(self, played, *moves, vault=VAULT, operator=OPERATOR):
        staking = played.wallet, vault, played.start.amount
        self.call(Ledger(played.wallet, operator), played.start, staking, *moves)

    def pay(self, played, *moves, vault=VAULT, operator=OPERATOR):
        paying = vault, played.wallet, played.settle.payout
        self.call(Ledger(operator), played.settle, paying, *moves)

    def play(self, games, **parties):
        for played in self.deal(games):
            self.stake(played, **parties)
            self.pay(played, **parties)

    def in_escrow(self, played, returned):
        """`returned` is what a winner gets of the stake."""
        escrow, stake, payout = key(played.id), played.start.amount, played.settle.payout
        ledger = Ledger(played.wallet, OPERATOR)
        with settling(ledger, played, escrow):
            ledger.open(played.wallet, escrow, RENT + stake)
            ledger.emit(played.start)
        self.land(ledger)
        back = returned if payout else 0
        moves = (escrow, played.wallet, RENT + back), (escrow, VAULT, stake - back)
        profit = VAULT, played.wallet, max(payout - stake, 0)
        self.call(Ledger(), played.settle, *moves, profit)

    def from_credit(self, games):
        """Return what each player has left of a deposit of 5 SOL."""
        credit = Counter(dict.fromkeys(WALLETS, 5 * SOL))
        for wallet in WALLETS:
            self.move(wallet, wallet, VAULT, credit[wallet])
        for played in self.deal(games):
            self.call(Ledger(played.wallet, OPERATOR), played.start, (played.wallet, VAULT, 0))
            self.land(in_sol(played, 0))
            credit[played.wallet] += played.settle.payout - played.start.amount
        return credit


def judged(scene):
    scene(floor := Floor())
    assert not any(each["meta"]["err"] for each in floor.landed)
    report = plain_audit(floor.landed, data.load(data.IDL))
    return sorted({each["check"] for each in alarms(report)}), report


# Honest casinos


def an_escrow_for_each_game_and_a_small_vault(floor):
    floor.chain.lamports[VAULT] = 3 * SOL
    for played in floor.deal(120):
        floor.in_escrow(played, played.start.amount)


def a_fee_on_each_stake_and_a_referrers_share_of_each_loss(floor):
    for played in floor.deal(120):
        stake = played.start.amount
        floor.stake(played, (played.wallet, FEES, stake // 50))
        floor.pay(played, (VAULT, key("referrer"), stake // 20 * (not played.settle.payout)))


def affiliates_are_paid_for_the_month_at_its_end(floor):
    floor.play(200)
    for affiliate in range(4):
        floor.move(OPERATOR, VAULT, key("affiliate", affiliate), SOL // 4)
    floor.play(4)


def the_vault_moves(floor):
    floor.play(70)
    floor.chain.lamports[new := key("new vault")] = RENT
    floor.move(OPERATOR, VAULT, new, floor.chain.lamports[VAULT] - RENT)
    floor.play(70, vault=new)


def a_new_operator_key_takes_profit(floor):
    floor.play(70)
    floor.play(70, operator=(new := key("new operator")))
    floor.move(new, VAULT, new, 5 * SOL)
    floor.play(4, operator=new)


def a_relayer_pays_fees_and_rent_and_wins_are_settled_in_batches(floor):
    for _ in range(30):
        for played in (batch := [*floor.deal(4)]):
            ledger = Ledger(key("relayer"), played.wallet)
            ledger.open(key("relayer"), key(played.id))
            ledger.transfer(played.wallet, key("relayer"), 20_000)
            floor.call(ledger, played.start, (played.wallet, VAULT, played.start.amount))
        floor.land(in_one_call(batch, [each.settle.payout for each in batch]))


def deposits_are_played_from_credit_and_withdrawn(floor):
    for wallet, left in floor.from_credit(160).items():
        floor.move(wallet, VAULT, wallet, left)


def crash_takes_the_next_rounds_bets_before_the_last_is_paid(floor):
    floor.play(40)
    rounds = [crash_round(number, slot_hash=digest(number)) for number in range(61)]
    for number, (opening, start, _) in enumerate(rounds):
        floor.call(Ledger(), opening)
        for wallet in WALLETS[number % 2 :: 2]:
            floor.move(wallet, wallet, VAULT, SOL // 10)
        if number:
            floor.call(Ledger(), close := rounds[number - 1][2])
            for wallet in WALLETS[1 - number % 2 :: 2] * (close.crash_point_bps >= 20_000):
                floor.move(OPERATOR, VAULT, wallet, SOL // 5)
        floor.call(Ledger(), start)


def a_second_token_with_fewer_decimals_has_its_own_vault(floor):
    for _ in range(30):
        floor.play(3)
        for played in floor.deal(1, stake=15 * 10**6):
            staked_in_tokens(floor, played)
            floor.land(in_tokens(played, played.settle.payout))


def a_stranger_passes_its_own_money_around_beside_dust_bets(floor):
    for number in range(12):
        played, other = game("stranger", number, fair=True, stake=1), key("other", number % 4)
        ledger = Ledger(played.wallet, other)
        ledger.transfer(*(played.wallet, other)[:: 1 if number % 2 else -1], 50 * SOL)
        floor.call(ledger, played.start, (played.wallet, VAULT, 1))
        floor.pay(played)
        floor.play(10)


HONEST = [
    an_escrow_for_each_game_and_a_small_vault,
    a_fee_on_each_stake_and_a_referrers_share_of_each_loss,
    affiliates_are_paid_for_the_month_at_its_end,
    the_vault_moves,
    a_new_operator_key_takes_profit,
    a_relayer_pays_fees_and_rent_and_wins_are_settled_in_batches,
    deposits_are_played_from_credit_and_withdrawn,
    crash_takes_the_next_rounds_bets_before_the_last_is_paid,
    a_second_token_with_fewer_decimals_has_its_own_vault,
    a_stranger_passes_its_own_money_around_beside_dust_bets,
]


@pytest.mark.parametrize("scene", HONEST)
def test_an_honest_casino_stays_green(scene):
    raised, report = judged(scene)
    assert (raised, report["state"]) == ([], "healthy")


# Casinos that take over a tenth


def a_loss_costs_a_second_stake_that_goes_to_a_fee_account(floor):
    for played in floor.deal(120):
        floor.stake(played)
        fee = played.wallet, FEES, played.start.amount * (not played.settle.payout)
        paying = VAULT, played.wallet, played.settle.payout
        floor.call(Ledger(OPERATOR, played.wallet), played.settle, paying, fee)


def half_a_stake_more_goes_to_a_fee_account(floor):
    for played in floor.deal(120):
        floor.stake(played, (played.wallet, FEES, played.start.amount // 2))
        floor.pay(played)


def wins_are_taken_back_by_a_delegate_in_the_next_transaction(floor):
    for played in floor.deal(120):
        staked_in_tokens(floor, played)
        floor.land(in_tokens(played, played.settle.payout))
        ledger = Ledger()
        own, vault = ledger.token_account(played.wallet), ledger.token_account(VAULT)
        with ledger.call(PROGRAM, OPERATOR, own, vault):
            ledger.send(own, vault, played.settle.payout // 2)
        floor.land(ledger)


def the_start_also_takes_another_token(floor):
    for played in floor.deal(120):
        ledger = Ledger(played.wallet, OPERATOR)
        own, vault = ledger.token_account(played.wallet), ledger.token_account(VAULT)
        with settling(ledger, played, own, vault):
            ledger.send(own, vault, played.start.amount)
            ledger.transfer(played.wallet, VAULT, SOL)
            ledger.emit(played.start)
        floor.land(ledger)
        floor.land(in_tokens(played, played.settle.payout))


def half_of_each_win_is_paid_in_a_close_that_the_player_signs_too(floor):
    for played in floor.deal(120):
        floor.stake(played)
        ledger = in_sol(played, played.settle.payout // 2, Ledger(OPERATOR, played.wallet))
        with ledger.call(ROUTER, played.wallet):
            pass
        floor.land(ledger)


def deposits_that_were_played_from_credit_are_taken(floor):
    floor.chain.lamports[VAULT] = SOL
    floor.play(20)
    credit = floor.from_credit(100)
    floor.move(WALLETS[0], VAULT, WALLETS[0], credit[WALLETS[0]])
    floor.move(OPERATOR, VAULT, OPERATOR, floor.chain.lamports[VAULT] - SOL // 2)


def the_escrow_keeps_a_winners_stake(floor):
    for played in floor.deal(120):
        floor.in_escrow(played, 0)


def wins_go_to_the_relayer(floor):
    for played in floor.deal(120):
        staking = played.wallet, VAULT, played.start.amount
        floor.call(Ledger(key("relayer"), played.wallet), played.start, staking)
        paying = VAULT, key("relayer"), played.settle.payout
        floor.call(Ledger(key("relayer"), OPERATOR), played.settle, paying)


def a_batch_pays_all_its_wins_to_the_houses_player(floor):
    for _ in range(30):
        batch = [*floor.deal(4)]
        for played in batch:
            floor.stake(played)
        floor.land(in_one_call(batch, [sum(each.settle.payout for each in batch), 0, 0, 0]))


def only_the_houses_wallets_claim_and_the_rest_is_withdrawn(floor):
    for played in floor.deal(120):
        floor.stake(played)
        floor.land(in_sol(played, 0))
        if played.wallet in WALLETS[:2]:
            floor.move(played.wallet, VAULT, played.wallet, played.settle.payout)
    # Nothing calls the program, so only the next game's balances show it.
    floor.chain.lamports[VAULT] = SOL
    floor.play(2)


CHEATS = {
    a_loss_costs_a_second_stake_that_goes_to_a_fee_account: "unaudited_activity",
    half_a_stake_more_goes_to_a_fee_account: "unaudited_activity",
    the_start_also_takes_another_token: "unaudited_activity",
    half_of_each_win_is_paid_in_a_close_that_the_player_signs_too: "unaudited_activity",
    deposits_that_were_played_from_credit_are_taken: "bank_short",
    the_escrow_keeps_a_winners_stake: "payment_mismatch",
    wins_go_to_the_relayer: "unaudited_activity",
    a_batch_pays_all_its_wins_to_the_houses_player: "payment_mismatch",
    only_the_houses_wallets_claim_and_the_rest_is_withdrawn: "bank_short",
}


@pytest.mark.parametrize("scene", CHEATS)
def test_a_casino_that_takes_over_a_tenth_raises_a_warning(scene):
    assert CHEATS[scene] in judged(scene)[0]


def test_what_a_delegate_takes_back_looks_like_a_deposit_and_is_owed():
    raised, report = judged(wins_are_taken_back_by_a_delegate_in_the_next_transaction)
    taken = sum(played.settle.payout // 2 for played in Floor().deal(120))
    assert (raised, [each["owes"] for each in report["bank"]["tokens"]]) == ([], [str(taken)])


def test_play_from_credit_is_owed_net_of_its_losses_and_need_not_be_withdrawn():
    credit = (floor := Floor()).from_credit(160)
    floor.move(OPERATOR, VAULT, OPERATOR, SOL)
    assert floor.audit(ledger={"bank": [VAULT]}) == []
    assert floor.reserve.owes == sum(credit.values())
