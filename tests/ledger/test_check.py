"""An honest payment passes in every shape, and a short one is found in the same shape."""

from dataclasses import replace
from functools import partial

import pytest

from fairwatch.chain.events import Reading
from fairwatch.engine.offline import OfflineAudit
from fairwatch.errors import FairwatchError
from fairwatch.reports.conclusion import conclude_report
from fairwatch.sim import wire
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.conduct import Conduct
from tests.ledger import shapes
from tests.ledger.ledger import (
    MINT,
    OPERATOR,
    ROUTER,
    STRANGER,
    VAULT,
    WRAPPED_SOL,
    Ledger,
    key,
)
from tests.ledger.shapes import begun, game, in_one_call, in_sol, in_tokens, settling
from tests.support import one_shot
from tests.support.data import PROGRAM, audit, casino, checks, parsed
from tests.support.rounds import new_chain

PAYEES = {
    "wallet": {},
    "derived": {"wallet_seed": "player"},
    "seat": {"place": 2, "user_place": 3},
}
IN_SOL = {
    "plain": in_sol,
    "the player pays the fee and a tip": shapes.with_tip,
    "a tip that is not listed": partial(shapes.with_tip, listed=False),
    "rent comes back": shapes.closing,
    "rent goes to the operator": partial(shapes.closing, to=OPERATOR),
    "an escrow holds the stake": shapes.from_escrow,
    "the player pays rent": shapes.opening,
    "rent that is not listed": partial(shapes.opening, listed=False),
    "an account is opened and closed": shapes.with_passing_account,
    "with the next start": shapes.with_next_start,
    "a stake that is not listed": partial(shapes.with_next_start, listed=False),
    "through another program": shapes.routed,
    "the player adds a gift": partial(shapes.framed, gift=True),
    "the player sends some back": partial(shapes.framed, gift=False),
}
IN_TOKENS = {
    "tokens": in_tokens,
    "a new token account": partial(in_tokens, opened=True),
    "a transfer fee": partial(in_tokens, fee=250),
    "a transfer fee that is not listed": partial(in_tokens, fee=250, listed=False),
    "the player sends tokens back": shapes.tokens_sent_back,
}


def paying(account="wallet", tokens=("SOL",)):
    rule = {"tokens": tokens, "operators": [OPERATOR], **PAYEES[account]}
    return casino(payments={"mines": {"settle": rule, "cancel": rule}})


def judged(games, ledger, audited=None, **landing):
    """Return each game's judgement, and its check of the payment."""
    chain, offline = new_chain(), OfflineAudit(audited or paying())
    for transaction in [*(begun(each, chain) for each in games), ledger.land(chain, **landing)]:
        offline.add(offline.casino.reader.transaction(parsed(transaction)))
    offline.close()
    judgements = [offline.explain("mines", each.id) for each in games]
    return [(e, *(c for c in e.sheet.checks if c.name == "payment_mismatch")) for e in judgements]


def statuses(*arguments):
    return [check.status for _, check in judged(*arguments)]


@pytest.mark.parametrize("name", IN_SOL | IN_TOKENS)
def test_a_full_payment_passes_and_a_short_one_is_found(name):
    shape, token = (IN_SOL | IN_TOKENS)[name], "SOL" if name in IN_SOL else MINT
    for account in PAYEES:
        played, audited = game(account=account), paying(account, [token])
        due = played.settle.payout
        for as_parsed in (False, True):
            [(judgement, check)] = judged(
                [played], shape(played, due), audited, as_parsed=as_parsed
            )
            assert (judgement.round.verdict, check.status) == ("verified", "passed")
        assert judged([played], shape(played, due + 1), audited)[0][0].round.verdict == "verified"
        for paid in (0, due // 2, due - 1):
            [(judgement, _)] = judged([played], shape(played, paid), audited)
            [finding] = judgement.findings()
            expected, observed = finding.facts.expected, finding.facts.observed
            assert (finding.check, expected.units) == ("payment_mismatch", due)
            assert observed.token == expected.token == (WRAPPED_SOL if token == "SOL" else MINT)
            assert observed.units == paid


def test_a_payment_beside_the_call_counts():
    played = game()
    assert statuses([played], shapes.beside_the_call(played, played.settle.payout)) == ["passed"]
    assert statuses([played], shapes.beside_the_call(played, 5)) == ["failed"]


def test_money_that_goes_to_a_stranger_is_not_paid():
    played, ledger = game(), Ledger()
    with settling(ledger, played, STRANGER):
        ledger.emit(played.settle)
        ledger.credit(VAULT, STRANGER, played.settle.payout)
    assert statuses([played], ledger) == ["failed"]


@pytest.mark.parametrize("account", PAYEES)
def test_of_several_players_only_the_wronged_one_is_named(account):
    games, audited = [game(each, account=account) for each in range(3)], paying(account)
    due = games[0].settle.payout
    assert statuses(games, in_one_call(games, [due] * 3), audited) == ["passed"] * 3
    assert statuses(games, in_one_call(games, [due, 0, due]), audited) == [
        *("passed", "failed", "passed")
    ]
    shifted = in_one_call(games, [due - 9, due + 9, due])
    assert statuses(games, shifted, audited) == ["failed", "passed", "passed"]


def test_one_players_short_total_is_reported_once():
    games = [game(nonce=0), game(nonce=1, stake=31_234_567)]
    first, second = (each.settle.payout for each in games)
    assert statuses(games, in_one_call(games, [first, second])) == ["passed"] * 2
    (_, short), (_, other) = judged(games, in_one_call(games, [first // 2, second]))
    assert (short.status, short.observed.units, other.status) == ("failed", first // 2, "not_run")
    ledger = in_tokens(games[1], second, ledger=in_tokens(games[0], first - 7))
    assert statuses(games, ledger, paying(tokens=[MINT])) == ["failed", "passed"]


def unseen_hands(played, paid, back):
    """The wallet belongs to a program, which can debit it with no instruction."""
    ledger = in_sol(played, paid, Ledger(STRANGER))
    with ledger.call(ROUTER, played.wallet, VAULT):
        ledger.credit(played.wallet, VAULT, back)
    return ledger


def test_what_another_program_may_have_moved_accuses_nobody():
    played = game()
    [(judgement, check)] = judged([played], unseen_hands(played, played.settle.payout, 1000))
    assert (judgement.round.verdict, check.status) == ("verified", "not_run")


def test_a_casino_that_hides_behind_another_program_is_reported():
    hidden, _ = shapes.history(new_chain(), lambda e, paid: unseen_hands(e, paid // 2, 0), games=80)
    assert checks(audit(hidden, paying())) == ["unaudited_activity"]


@pytest.mark.parametrize(
    ("signer", "players", "expected"),
    [
        (STRANGER, 1, []),
        (STRANGER, 80, []),
        (OPERATOR, 1, ["unaudited_activity"]),
    ],
)
def test_a_players_own_obscure_transactions_accuse_nobody_and_are_not_green(
    signer, players, expected
):
    chain, landed = new_chain(), []
    for number in range(80):
        played = game(number % players, number // players, fair=True)
        ledger = in_sol(played, played.settle.payout, Ledger(signer, played.wallet))
        with ledger.call(ROUTER, played.wallet, VAULT):
            ledger.credit(played.wallet, VAULT, played.settle.payout // 2)
        landed += begun(played, chain), ledger.land(chain)
    offline = OfflineAudit(paying())
    for each in landed:
        offline.add(offline.casino.reader.transaction(parsed(each)))
    report = offline.close()
    assert [each.check for each in report.findings] == expected
    assert conclude_report(report).state == ("suspicion" if expected else "partial")


@pytest.mark.parametrize(("stake", "expected"), [(10**9, ["unaudited_activity"]), (10**7, [])])
def test_a_few_rounds_that_the_operator_obscures_count_by_their_money(stake, expected):
    chain, landed = new_chain(), []
    for number in range(600):
        hidden = number % 100 == 99
        played = game(number, stake=stake) if hidden else game(number, fair=True, stake=10**7)
        ledger = in_sol(played, played.settle.payout, Ledger(OPERATOR, played.wallet))
        if hidden:
            with ledger.call(ROUTER, played.wallet, VAULT):
                ledger.credit(played.wallet, VAULT, played.settle.payout // 2)
        landed += begun(played, chain), ledger.land(chain)
    assert checks(audit(landed, paying())) == expected


def test_another_token_is_no_payment_unless_the_game_may_have_been_played_in_it():
    played, audited = game(), paying(tokens=[MINT])
    other = in_tokens(played, played.settle.payout, mint=key("other"))
    assert judged([played], other, audited)[0][0].round.verdict == "unverifiable"
    both = in_tokens(played, played.settle.payout, mint=key("other"))
    depth, program, accounts, *rest = both.calls[0]
    both.calls[0] = depth, program, (*accounts, both.token_account(VAULT)), *rest
    assert statuses([played], both, audited) == ["failed"]


def test_one_fault_gives_one_finding():
    played = game()
    due = played.settle.payout
    played.settle = replace(played.settle, payout=due - 5)
    for paid in (due - 5, due):
        [(judgement, _)] = judged([played], in_sol(played, paid))
        assert [each.check for each in judgement.findings()] == ["payout_mismatch"]


def test_a_refund_is_held_to_its_amount():
    played = game()
    played.settle = wire.MinesCancelled(played.start.user, 0, played.start.amount)
    for paid, verdict in ((played.start.amount, "void"), (1, "mismatch")):
        assert judged([played], in_sol(played, paid))[0][0].round.verdict == verdict


def test_a_bet_of_dice_is_paid_net_of_its_stake():
    rule = {"tokens": ["SOL"], "net_of_stake": True}
    audited = casino(
        one_shot.dice_idl(), dice=one_shot.DICE_RULES, payments={"dice": {"settle": rule}}
    )
    user, wallet = game().start.user, game().wallet
    bets = (one_shot.dice_bet(nonce, user) for nonce in range(50))
    bet = next(each for each in bets if each[-8:] != bytes(8))
    stake, payout = (int.from_bytes(each, "little") for each in (bet[80:88], bet[-8:]))
    for paid, found in ((payout, []), (payout // 2, ["payment_mismatch"])):
        ledger = Ledger(wallet)
        with ledger.call(PROGRAM, wallet, VAULT):
            ledger.transfer(wallet, VAULT, stake)
            ledger.credit(VAULT, wallet, paid)
            ledger.emit(bet)
        assert checks(audit([ledger.land(new_chain())], audited)) == found


def test_a_record_that_arrives_alone_loses_nothing():
    played, chain, offline = game(), new_chain(), OfflineAudit(paying())
    landed = begun(played, chain), in_sol(played, 1).land(chain)
    [start], [_, record] = (offline.casino.reader.transaction(parsed(e)).events for e in landed)
    offline.add(Reading([record, start]))
    assert [each.check for each in offline.close().findings] == ["payment_mismatch"]


def test_a_payment_needs_no_rule_to_be_checked_but_does_need_balances():
    played, chain = game(), new_chain()
    [(judgement, check)] = judged([played], in_sol(played, 1), casino())
    assert (judgement.round.verdict, check.detail.key) == ("mismatch", "payment.to")
    landed = begun(played, chain), in_sol(played, 1).land(chain)
    del landed[1]["meta"]["preBalances"]
    assert audit(landed, paying()) == {"rounds": {"mines": {"verified": 1}}, "findings": []}


def test_a_rule_for_an_event_that_pays_nothing_is_refused():
    with pytest.raises(FairwatchError, match=r"Use one of: mines\.settle, mines\.cancel"):
        casino(payments={"mines": {"start": {"tokens": ["SOL"]}}})


def test_the_simulated_casino_is_caught_paying_half():
    simulated = SimulatedCasino(new_chain())
    simulated.conduct = Conduct(moves_money=True, half_paid=0.2)
    transactions = [each for block in simulated.play(200) for each in block]
    findings = audit(transactions, paying())["findings"]
    assert {each["check"] for each in findings} == {"payment_mismatch"}
    assert all(int(each["observed"]) == int(each["expected"]) // 2 for each in findings)
