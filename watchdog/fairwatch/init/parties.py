"""Say who the sample shows the operator and the bank to be, and write down what is beyond doubt.

A stated list ends the ledger's own learning, so one doubtful member keeps the whole list out.
"""

from collections.abc import Sequence

from fairwatch.init.proposal import Proposal
from fairwatch.ledger.entries import Entry
from fairwatch.ledger.parties import Parties
from fairwatch.ledger.rules import token_of

_SURE_SHARE, _SURE_TRANSACTIONS = 0.9, 20


def add_parties(proposal: Proposal, entries: Sequence[Entry], played_in: set[str]) -> None:
    """Take the entries in chain order, and the tokens in which rounds took stakes."""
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
