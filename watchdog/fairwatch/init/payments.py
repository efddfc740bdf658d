"""Learn from the sample whose balance a payout raises, and who the operator and the bank are."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fairwatch.chain.balances import Movements
from fairwatch.chain.keys import account_of
from fairwatch.chain.transaction import MalformedTransactionError, Transaction
from fairwatch.engine.casino import Casino
from fairwatch.init.proposal import Proposal, read_events
from fairwatch.ledger.entries import Entry, unwrapped
from fairwatch.ledger.parties import Parties
from fairwatch.ledger.rules import SOL, Declaration, PaymentRule, Receipt, likely_seeds, token_of
from fairwatch.ledger.tracing import Tracer, parties_of
from fairwatch.model.rounds import RoundKey

_FEWEST, _LEAST_SHARE = 3, 0.75
# Rules are proposed from this many payments, spread over the sample, and then tried on all.
_PROPOSING, _MOST_TRIED, _MOST_TOKENS = 24, 8, 16

_SURE_SHARE, _SURE_TRANSACTIONS = 0.9, 20


@dataclass(frozen=True)
class _Case:
    """One declared payment, with all that its transaction declares."""

    movements: Movements
    claims: list[Declaration]
    claim: Declaration
    stake: int | None


def add_payments(proposal: Proposal, transactions: Sequence[Transaction]) -> None:
    """Take the sample in chain order."""
    casino = proposal.casino()
    cases, learner = _cases(casino, [*_history(casino, transactions)]), _Learner(proposal)
    for name, game in casino.games.items():
        learnt: dict[str, Any] = {}
        for kind in game.pays:
            own = cases[name, kind]
            if found := learner.learn(own, [*learnt.values()]):
                rule, fitting = found
                learnt[kind] = rule.model_dump(exclude_defaults=True)
                proposal.established.append(
                    f"Payments in {name.title()} ({kind}) go to {_payee(rule)}, in "
                    f"{' or '.join(rule.tokens)}: {fitting} of {len(own)} did, in full."
                )
        # Even the usual rule tells an audit that wins are paid at their close.
        if learnt:
            proposal.table("payments")[name] = learnt


def _payee(rule: PaymentRule) -> str:
    if rule.wallet_seed is not None:
        return "the wallet from which the event's user account is derived"
    if rule.place is None:
        return "the user that the event names"
    return f"the instruction's account {rule.place}, counting from 0"


def _history(
    casino: Casino, transactions: Sequence[Transaction]
) -> Iterator[tuple[Transaction, Movements]]:
    for transaction in transactions:
        try:
            if movements := casino.reader.movements(transaction):
                yield transaction, unwrapped(movements)
        except MalformedTransactionError:
            continue


def _cases(
    casino: Casino, history: list[tuple[Transaction, Movements]]
) -> defaultdict[tuple[str, str], list[_Case]]:
    cases: defaultdict[tuple[str, str], list[_Case]] = defaultdict(list)
    stakes: dict[RoundKey, int | None] = {}
    for transaction, movements in history:
        events = read_events(casino, casino.reader.transaction(transaction).events)
        claims = casino.payments.claims(movements, events[0].event) if events else []
        by_payload = {each.event: each for each in claims}
        for bound in events:
            if (claim := by_payload.get(bound.event.payload)) is None:
                continue
            stake = stakes[bound.key] = claim.stakes or stakes.get(bound.key)
            if claim.pays:
                cases[bound.key.game, bound.kind].append(_Case(movements, claims, claim, stake))
    return cases


class _Learner:
    def __init__(self, proposal: Proposal) -> None:
        self._program = proposal.program
        self._seeds = likely_seeds(proposal.idl.document)

    def learn(
        self, cases: list[_Case], siblings: list[dict[str, Any]]
    ) -> tuple[PaymentRule, int] | None:
        """Return the rule and how many fit it. `siblings` hold for the game's other payments."""
        proposing = cases[:: len(cases) // _PROPOSING + 1]
        votes = Counter(payee for each in proposing for payee in dict.fromkeys(self._payees(each)))
        payees = [dict(each) for each, _ in votes.most_common(_MOST_TRIED)]
        changes = (each for case in cases for each in case.movements.balances.changes)
        moved = Counter(each.mint or SOL for each in changes if each.gain)
        mints = [token for token, _ in moved.most_common(_MOST_TOKENS)]
        supported = []
        for payee in payees:
            # One payment shows that refunds take the way that is proved for wins.
            known = [each for each in siblings if _same_way(each, payee)]
            fewest = 1 if known else _FEWEST
            for net in (False, True)[: 1 + any(each.claim.stakes != 0 for each in cases)]:
                terms = {**payee, "net_of_stake": net}
                outcomes = self._try(
                    PaymentRule.model_construct(tokens=sorted(mints), **terms), cases
                )
                fitting = [(case, each) for case, each in outcomes if _fits(case, each)]
                tokens = _usual_tokens([each for _, each in fitting], known)
                fitting = [(case, each) for case, each in fitting if each.token in tokens]
                if len(fitting) >= max(fewest, _LEAST_SHARE * len(outcomes)) and (
                    "place" not in payee or known or _are_players_own(fitting)
                ):
                    supported.append((PaymentRule(tokens=tokens, **terms), len(fitting)))
        # A place is the weakest rule, since the casino chooses which account stands in it.
        return max(supported, key=lambda e: (e[1], e[0].place is None), default=None)

    def _payees(self, case: _Case) -> Iterator[tuple[tuple[str, Any], ...]]:
        """The ways to name an account whose balance changed, as settings."""
        movements, player = case.movements, case.claim.player
        changed = {
            name for e in movements.balances.changes if e.gain for name in (e.account, e.owner)
        }
        if player in changed:
            yield ()
        for party in changed.intersection(parties_of(movements)):
            for seed in self._seeds:
                if account_of(self._program, seed, party) == player:
                    yield (("wallet_seed", seed),)
        accounts = movements.steps[case.claim.step].accounts[:256]
        at = (("user_place", accounts.index(player)),) if player in accounts else ()
        for place, account in enumerate(accounts):
            if account in changed and account != player:
                yield (("place", place), *at)

    def _try(self, rule: PaymentRule, cases: list[_Case]) -> list[tuple[_Case, Receipt]]:
        outcomes = []
        for case in cases:
            claims = [replace(each, rule=each.rule and rule) for each in case.claims]
            claim = claims[case.claims.index(case.claim)]
            tracer = Tracer(self._program, case.movements, claims)
            outcome = tracer.trace(claim, rule, case.stake)
            # Where another account turned out to be the player's, the rule had no part in it.
            if tracer.expected_holder(claim) in (None, outcome.holder):
                outcomes.append((case, outcome))
        return outcomes


def _fits(case: _Case, outcome: Receipt) -> bool:
    return outcome.paid == case.claim.pays and not outcome.doubt


def _same_way(rule: dict[str, Any], payee: dict[str, Any]) -> bool:
    return all((name in rule) == (name in payee) for name in ("place", "wallet_seed"))


def _usual_tokens(outcomes: list[Receipt], known: list[dict[str, Any]]) -> list[str]:
    """One payment in another token could be a cheat, and does not make that token accepted."""
    counts = Counter(each.token for each in outcomes)
    listed = {token for each in known for token in each["tokens"]}
    return sorted(listed | {token for token, count in counts.items() if count > 1})


def _are_players_own(fitting: list[tuple[_Case, Receipt]]) -> bool:
    """An account that takes everyone's winnings, to be claimed later, is no player's."""
    players: defaultdict[str, set[str]] = defaultdict(set)
    for case, outcome in fitting:
        players[outcome.holder].add(case.claim.player)
    everyone = {case.claim.player for case, _ in fitting}
    return 2 * sum(len(each) == 1 for each in players.values()) >= len(everyone)


def add_parties(proposal: Proposal, entries: Sequence[Entry], played_in: set[str]) -> None:
    """Take the entries in chain order, and the tokens in which rounds took stakes.

    Only what is beyond doubt is written down. A stated list ends the ledger's own learning, so one
    doubtful member keeps the whole list out.
    """
    parties = Parties.of_sample(entries, played_in)
    operators, bank = [], []
    for key, share in parties.operators.items():
        count = sum(key in each.signers for each in entries if each.game)
        evidence = (
            f"{key} signed {count} of the rounds' transactions, with {share:.0%} of the money "
            "in those that no player sent alone"
        )
        operators.append((key, share, count, evidence))
    for token, holders in parties.bank.items():
        for holder, share in holders.items():
            gains = (gain for each in entries for gain in each.gains if gain.amount)
            count = sum((gain.holder, gain.token) == (holder, token) for gain in gains)
            evidence = (
                f"{holder} took or paid {share:.0%} of the {token_of(token)} that moved, "
                f"in {count} transactions"
            )
            bank.append((holder, share, count, evidence))
    _conclude(proposal, "operators", "operator", operators)
    _conclude(proposal, "bank", "bank", bank)


def _conclude(
    proposal: Proposal, setting: str, role: str, found: list[tuple[str, float, int, str]]
) -> None:
    evidence = "; ".join(each for *_, each in found)
    if found and all(e[1] >= _SURE_SHARE and e[2] >= _SURE_TRANSACTIONS for e in found):
        proposal.table("ledger")[setting] = sorted({name for name, *_ in found})
        proposal.established.append(f"The {role} is certain: {evidence}.")
    else:
        guess = f"is only likely: {evidence}" if found else "does not show in the sample"
        proposal.assumed.append(
            f"The {role} {guess}. The audit goes on learning it. If you know it, set "
            f"[ledger] {setting}."
        )
