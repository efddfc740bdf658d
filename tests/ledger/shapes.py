"""The ways in which a casino may honestly pay. Each sends `paid`, and returns the transaction."""

from dataclasses import dataclass

from fairwatch.chain.keys import from_base58, to_base58
from tests.ledger.ledger import (
    MINT,
    OPERATOR,
    RENT,
    ROUTER,
    STRANGER,
    TOKEN,
    TOKEN_2022,
    VAULT,
    Ledger,
    derived_user,
    key,
)
from tests.support.data import PROGRAM
from tests.support.rounds import digest, fair_round, mines_round


@dataclass
class Game:
    wallet: str
    start: object
    settle: object

    @property
    def user(self):
        return to_base58(self.start.user)

    @property
    def id(self):
        return f"{self.user}:{self.start.nonce}"


def game(player=0, nonce=0, account="wallet", *, fair=False, **terms):
    wallet = key("wallet", player)
    users = {"wallet": from_base58, "derived": derived_user, "seat": digest}
    play = fair_round if fair else mines_round
    return Game(wallet, *play(users[account](wallet), nonce, **{"stake": 50_000_001} | terms))


def settling(ledger, played, *accounts):
    """The operator, the vault, the wallet and the user, and then any others."""
    return ledger.call(PROGRAM, OPERATOR, VAULT, played.wallet, played.user, *accounts)


def in_sol(played, paid, ledger=None, *, then=lambda ledger: None):
    ledger = ledger or Ledger()
    with settling(ledger, played, key("escrow")):
        ledger.emit(played.settle)
        ledger.credit(VAULT, played.wallet, paid)
        then(ledger)
    return ledger


def with_tip(played, paid, listed=True):
    ledger = in_sol(played, paid, Ledger(played.wallet, OPERATOR, listed=listed))
    ledger.transfer(played.wallet, key("tip"), 10_000)
    return ledger


def closing(played, paid, to=None):
    return in_sol(played, paid, then=lambda e: e.close(key("escrow"), to or played.wallet))


def from_escrow(played, paid):
    stake = played.start.amount
    return in_sol(
        played, paid - stake, then=lambda e: e.close(key("escrow"), played.wallet, RENT + stake)
    )


def opening(played, paid, listed=True):
    ledger = Ledger(played.wallet, listed=listed)
    return in_sol(played, paid, ledger, then=lambda e: e.open(played.wallet, key("escrow")))


def with_passing_account(played, paid):
    ledger = Ledger(played.wallet)
    ledger.open(played.wallet, key("escrow"))
    return in_sol(played, paid, ledger, then=lambda e: e.close(key("escrow"), played.wallet))


def with_next_start(played, paid, listed=True):
    ledger = in_sol(played, paid, Ledger(OPERATOR, played.wallet, listed=listed))
    start, _ = mines_round(played.start.user, played.start.nonce + 1, stake=7_000_000)
    with settling(ledger, played):
        ledger.transfer(played.wallet, VAULT, start.amount)
        ledger.emit(start)
    return ledger


def routed(played, paid):
    ledger = Ledger()
    with ledger.call(ROUTER, OPERATOR, VAULT, played.wallet, played.user):
        return in_sol(played, paid, ledger)


def beside_the_call(played, paid):
    ledger = in_sol(played, 0)
    ledger.transfer(OPERATOR, played.wallet, paid)
    return ledger


def framed(played, paid, *, gift, listed=True):
    ledger = in_sol(played, paid, Ledger(played.wallet, STRANGER, listed=listed))
    ledger.transfer(*((STRANGER, played.wallet) if gift else (played.wallet, VAULT)), 333_333)
    return ledger


def in_tokens(played, paid, *, fee=0, opened=False, mint=MINT, listed=True, ledger=None):
    ledger, program = ledger or Ledger(listed=listed), TOKEN_2022 if fee else TOKEN
    vault = ledger.token_account(VAULT, mint, program)
    own = ledger.token_account(played.wallet, mint, program, opened_by=opened and OPERATOR)
    with ledger.call(PROGRAM, OPERATOR, vault, own, played.user):
        ledger.emit(played.settle)
        ledger.send(vault, own, paid, paid * fee // 10_000)
    return ledger


def tokens_sent_back(played, paid):
    ledger = Ledger(played.wallet)
    with ledger.call(ROUTER, key(played.wallet, MINT), key(VAULT, MINT)):
        in_tokens(played, paid, ledger=ledger)
        ledger.send(key(played.wallet, MINT), key(VAULT, MINT), paid // 3)
    return ledger


def in_one_call(games, amounts):
    ledger = Ledger()
    accounts = (each for played in games for each in (played.wallet, played.user))
    with ledger.call(PROGRAM, OPERATOR, VAULT, *accounts):
        for played, paid in zip(games, amounts, strict=True):
            ledger.emit(played.settle)
            ledger.credit(VAULT, played.wallet, paid)
    return ledger


def begun(played, chain):
    transaction = chain.send(played.start, accounts=[played.user])
    chain.seal()
    return transaction


def history(chain, shape, account="wallet", short=(), games=36):
    """Fair play by four players. Return the transactions, and the wins that were paid half."""
    transactions, wronged, wins = [], [], 0
    for number in range(games):
        terms = {"stake": 10**7 + 1013 * number**3, "mines": 2 + number % 5}
        played = game(number % 4, number // 4, account, fair=True, **terms)
        paid = played.settle.payout
        wins += bool(paid)
        if paid and wins in short:
            paid //= 2
            wronged.append(played.id)
        transactions += begun(played, chain), shape(played, paid).land(chain)
    return transactions, wronged
