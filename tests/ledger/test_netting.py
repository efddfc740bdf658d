"""A described coin flip's money: wins for another wallet, claims, and an oracle beside the call."""

from hashlib import sha256
from itertools import count
from struct import pack

import pytest

from fairwatch.chain.keys import from_base58, is_on_curve
from fairwatch.config import load_casino, load_settings
from fairwatch.engine.offline import OfflineAudit
from fairwatch.text.plain import report_json
from tests.described.programs import ORAO
from tests.described.test_draws import SWITCHBOARD
from tests.ledger.ledger import ROUTER, Ledger, key
from tests.support.data import parsed
from tests.support.rounds import new_chain
from tests.support.stored import store

PROGRAM = "3ZWSJaUx6mC23yPEWbceBKNWMe1d9tC9HeEmpxXkgxhw"
FLIP = f"""
version = 1
name = "flip"
program = "{PROGRAM}"
[moments.bet]
role = "bet"
instruction = "bet"
fields = ["number: u64", "stake: u64", "to: pubkey"]
accounts = ["player"]
round = "number"
[moments.settle]
role = "settle"
instruction = "settle"
fields = ["number: u64", "payout: u64"]
round = "number"
[moments.claims]
role = "claim"
instruction = "claim"
fields = ["number: u64", "amount: u64"]
round = "number"
[rules.side]
check = "outcome_mismatch"
declared = "settle.payout > 0"
equals = "settle.tx_slot % 2 == 0"
[round]
stake = "bet.stake"
"""
AT_CLOSE, AT_CLAIM = 'payout = "settle.payout"\n', 'payout = "sum(e.amount for e in claims)"\n'
PAYEE = AT_CLOSE + 'payee = "bet.to"\n'
STAKE, ORACLE_FEE, ROUNDS = 10**8, 10**6, 24


def wallet(name):
    return next(filter(is_on_curve, (key(name, n) for n in count())))


def derived(name):
    return next(e for e in (key(name, n) for n in count()) if not is_on_curve(e))


HOUSE, FRIEND, TREASURY = map(wallet, ("house", "friend", "treasury"))
VAULT, RANDOMNESS = derived("vault"), derived("randomness")


class Casino:
    """Each third round is lost. One player makes half of the bets."""

    def __init__(self, stake=STAKE):
        self.chain, self.stake, self.transactions = new_chain(), stake, []

    def player(self, n):
        return wallet(n % 2 and n % 10)

    def win(self, n):
        return 2 * self.stake * (n % 3 > 0)

    def call(self, ledger, name, data, *accounts):
        prefix = sha256(f"global:{name}".encode()).digest()[:8]
        return ledger.call(PROGRAM, *accounts, VAULT, data=prefix + data)

    def land(self, ledger):
        self.transactions.append(ledger.submit(self.chain))
        assert self.transactions[-1]["meta"]["err"] is None
        self.chain.seal()

    def bet(self, n, *listed, to=None, fee=0, more=0, beside=lambda _: None):
        player, request = self.player(n), derived(("request", n))
        beside(ledger := Ledger(player))
        data = pack("<QQ", n, self.stake) + from_base58(to or player)
        with self.call(ledger, "bet", data, player, RANDOMNESS, request, TREASURY, *listed):
            ledger.transfer(player, VAULT, self.stake + more)
            if fee:
                with ledger.call(ORAO, player, TREASURY, request):
                    ledger.open(player, request)
                    ledger.transfer(player, TREASURY, fee)
        self.land(ledger)

    def settle(self, n, to=None, *, by=HOUSE, share=1, beside=lambda _: None):
        to, ledger = to or self.player(n), Ledger(by)
        with self.call(ledger, "settle", pack("<QQ", n, self.win(n)), to, RANDOMNESS):
            ledger.credit(VAULT, to, int(self.win(n) * share))
        beside(ledger)
        while self.chain.slot % 2 == bool(self.win(n)):
            self.chain.seal()
        self.land(ledger)

    def claim(self, n, to=None, *, share=1):
        ledger, to = Ledger(self.player(n)), to or self.player(n)
        with self.call(ledger, "claim", pack("<QQ", n, self.win(n)), to):
            ledger.credit(VAULT, to, int(self.win(n) * share))
        self.land(ledger)

    def audit(self, tmp_path, money=AT_CLOSE, settings=""):
        (description := tmp_path / "flip.toml").write_text(FLIP + money)
        (config := tmp_path / "settings.toml").write_text(settings)
        self.casino = load_casino(load_settings(config, description=str(description)))
        offline = OfflineAudit(self.casino)
        for each in self.transactions:
            offline.add(self.casino.reader.transaction(parsed(each)))
        self.report = report_json(offline.close())
        self.rounds = {each.counter: each for each in offline.rounds()}
        self.books = next(iter(offline.bank.state.reserves.values()))
        self.operators = {*offline.bank.state.parties.operators}
        return raised(self.report)

    def unchecked(self):
        """The wins."""
        return [
            n for n, e in sorted(self.rounds.items()) if self.win(n) and not e.is_payout_checked
        ]


def raised(report):
    return [(e["check"], e["round"]) for e in report["findings"] if e["severity"] != "info"]


def played(odd=None, *listed, stake=STAKE, **bet):
    """Round 13 is `odd`, and every other is paid at its close."""
    casino = Casino(stake)
    for n in range(ROUNDS):
        if odd and n == 13:
            odd(casino, n)
        else:
            casino.bet(n, *listed, **bet)
            casino.settle(n)
    return casino


DOUBT, PROOF = [("rule_unconfirmed", "13")], [("payment_mismatch", "13")]


def for_a_friend(casino, n):
    casino.bet(n, to=FRIEND)
    casino.settle(n, FRIEND)


def for_a_multisig(casino, n):
    casino.bet(n, to=derived("multisig"))
    casino.settle(n, derived("multisig"))


def for_a_friend_who_settles_and_spends(casino, n):
    casino.bet(n, to=FRIEND)
    casino.settle(n, FRIEND, by=FRIEND, beside=lambda e: e.transfer(FRIEND, ROUTER, 2 * STAKE))


def for_the_house(casino, n):
    casino.bet(n, to=HOUSE)
    casino.settle(n, HOUSE)


@pytest.mark.parametrize(
    "odd", [for_a_friend, for_a_multisig, for_a_friend_who_settles_and_spends, for_the_house]
)
def test_a_win_for_a_wallet_that_the_player_named_accuses_nobody_and_is_not_verified(tmp_path, odd):
    casino = played(odd)
    assert casino.audit(tmp_path) == DOUBT
    assert casino.audit(tmp_path, PAYEE) == []
    assert [n for n, e in casino.rounds.items() if e.verdict != "verified"] == [13]
    assert (casino.unchecked(), casino.books.owes, casino.books.flows) == ([13], 0, {})


def test_a_player_who_names_the_vault_cannot_frame_the_casino(tmp_path):
    casino = played(lambda own, n: (own.bet(n, to=VAULT), own.settle(n, VAULT)))
    assert (casino.audit(tmp_path, PAYEE), casino.unchecked()) == ([], [13])
    kept = played(lambda own, n: (own.bet(n), own.settle(n, VAULT)))
    assert kept.audit(tmp_path, PAYEE) == PROOF


@pytest.mark.parametrize("taker", [HOUSE, TREASURY])
def test_a_casino_that_lists_its_wallet_in_every_bet_cannot_take_a_win_quietly(tmp_path, taker):
    casino = played(lambda own, n: (own.bet(n, HOUSE), own.settle(n, taker)), HOUSE)
    assert casino.audit(tmp_path) == DOUBT
    assert casino.audit(tmp_path, PAYEE) == PROOF
    assert casino.audit(tmp_path, settings=f'[ledger]\noperators = ["{taker}"]') == PROOF


@pytest.mark.parametrize("money", [AT_CLOSE, PAYEE])
@pytest.mark.parametrize(("to", "share"), [(HOUSE, 1), (FRIEND, 0.5), (FRIEND, 0)])
def test_a_named_wallet_that_does_not_get_the_win_is_proof(tmp_path, money, to, share):
    casino = played(lambda own, n: (own.bet(n, to=FRIEND), own.settle(n, to, share=share)))
    assert casino.audit(tmp_path, money) == PROOF


def test_a_payee_that_only_the_casinos_close_names_excuses_nothing(tmp_path):
    casino = played(lambda own, n: (own.bet(n), own.settle(n, FRIEND)))
    assert casino.audit(tmp_path, f"{AT_CLOSE}payee = \"unbase58('{FRIEND}')\"") == PROOF


def test_a_win_that_opens_a_new_wallet_is_not_taken_for_rent(tmp_path):
    def diverted(casino, n):
        casino.bet(n)
        casino.settle(n, FRIEND, beside=lambda ledger: ledger.held.update({FRIEND: 0}))

    assert played(diverted).audit(tmp_path) == PROOF


def claimed(odd=None, stake=STAKE):
    """Players settle their own rounds, which moves nothing, and then claim."""
    casino = Casino(stake)
    for n in range(ROUNDS):
        casino.bet(n, fee=ORACLE_FEE)
        casino.settle(n, by=casino.player(n), share=0)
        if casino.win(n):
            casino.claim(n, **odd if odd and n == 13 else {})
    return casino


@pytest.mark.parametrize("money", [AT_CLOSE, AT_CLAIM])
@pytest.mark.parametrize("stake", [STAKE, ORACLE_FEE // 2])
def test_honest_claims_are_checked_and_leave_clean_books(tmp_path, money, stake):
    casino = claimed(stake=stake)
    assert casino.audit(tmp_path, money) == []
    assert (casino.unchecked(), casino.operators, casino.books.owes) == ([], set(), 0)
    assert casino.books.flows.keys() <= {"withdrawal"}
    assert {each.money.taken for each in casino.rounds.values()} == {stake}


@pytest.mark.parametrize(("money", "found"), [(AT_CLOSE, []), (AT_CLAIM, PROOF)])
def test_half_a_claim_is_a_debt_and_proof_if_the_claim_declares_the_whole(tmp_path, money, found):
    casino = claimed({"share": 0.5})
    assert (casino.audit(tmp_path, money), casino.books.owes) == (found, STAKE)


@pytest.mark.parametrize(("money", "found"), [(AT_CLOSE, []), (AT_CLAIM, DOUBT)])
def test_a_claim_for_another_wallet_is_no_proof_and_stays_owed(tmp_path, money, found):
    casino = claimed({"to": FRIEND})
    assert (casino.audit(tmp_path, money), casino.books.owes) == (found, 2 * STAKE)


@pytest.mark.parametrize(("money", "found"), [(AT_CLOSE, []), (AT_CLAIM, PROOF)])
def test_the_service_keeps_the_same_books_as_claims_come_in(tmp_path, database, money, found):
    casino = claimed({"share": 0.5})
    casino.audit(tmp_path, money)
    for start in range(0, len(casino.transactions), 5):
        report = store(database, casino.transactions[start : start + 5], casino.casino)
    with database.read() as session:
        state = session.ledger.books()
    [books] = state.reserves.values()
    assert (raised(report), books.owes, state.parties.operators) == (found, STAKE, {})
    assert books.flows.keys() <= {"withdrawal"}


def test_what_the_vault_takes_beyond_the_stake_counts_as_staked(tmp_path):
    def overcharged(casino, n):
        casino.bet(n, fee=ORACLE_FEE, more=1000)
        casino.settle(n)

    casino = played(overcharged, fee=ORACLE_FEE)
    assert (casino.audit(tmp_path), casino.unchecked(), casino.books.flows) == ([], [], {})
    taken = {n: each.money.taken for n, each in casino.rounds.items()}
    assert taken == dict.fromkeys(range(ROUNDS), STAKE) | {13: STAKE + 1000}


def test_a_casino_that_takes_twice_the_stake_of_losing_bets_is_not_green(tmp_path):
    casino = Casino()
    for n in range(ROUNDS):
        casino.bet(n, more=0 if casino.win(n) else STAKE)
        casino.settle(n)
    assert casino.audit(tmp_path) == []
    assert [n for n, each in casino.rounds.items() if each.obscured] == [*range(0, ROUNDS, 3)]
    assert sum(each.money.taken for each in casino.rounds.values()) == (24 + 8) * STAKE


def test_a_surcharge_does_not_hide_a_short_win(tmp_path):
    casino = played(lambda own, n: (own.bet(n, more=1000), own.settle(n, share=0.9)))
    assert casino.audit(tmp_path) == PROOF


def test_a_large_fee_leaves_the_stake_unjudged(tmp_path):
    casino = played(lambda own, n: (own.bet(n, fee=STAKE // 2), own.settle(n)))
    assert casino.audit(tmp_path) == []
    assert [n for n, each in casino.rounds.items() if each.obscured] == [13]


def switchboard(ledger):
    with ledger.call(SWITCHBOARD, RANDOMNESS, ledger.signers[0], key("oracle")):
        ledger.transfer(ledger.signers[0], key("oracle"), 7000)


def revealed(share=1, odd=switchboard):
    casino = Casino()
    for n in range(ROUNDS):
        casino.bet(n, beside=switchboard)
        own = {"share": share, "beside": odd} if n == 13 else {"beside": switchboard}
        casino.settle(n, by=casino.player(n), **own)
    return casino


def test_an_oracles_instruction_beside_the_casinos_leaves_the_money_checked(tmp_path):
    casino = revealed()
    assert (casino.audit(tmp_path), casino.unchecked()) == ([], [])
    assert {each.money.taken for each in casino.rounds.values()} == {STAKE}
    assert revealed(share=0.99).audit(tmp_path) == PROOF


def sent_back(ledger):
    ledger.transfer(ledger.signers[0], VAULT, 2 * STAKE)


def debited_unseen(ledger):
    with ledger.call(ROUTER, ledger.signers[0], VAULT):
        ledger.credit(ledger.signers[0], VAULT, 2 * STAKE)


def spent(ledger):
    ledger.transfer(ledger.signers[0], FRIEND, 2 * STAKE)


@pytest.mark.parametrize("padding", [sent_back, debited_unseen, spent])
def test_a_player_cannot_frame_the_casino_by_what_they_add(tmp_path, padding):
    casino = revealed(odd=padding)
    assert (casino.audit(tmp_path), casino.unchecked()) == ([], [13])
