"""Keep the bank's books again from the stored entries, after `[ledger]` was changed."""

from fairwatch.engine.bookkeeping import report_books
from fairwatch.engine.casino import Casino
from fairwatch.ledger.bank import Bank
from fairwatch.ledger.bank_state import BankState
from fairwatch.ledger.reserves import CHECKS, Reserve
from fairwatch.store.database import Session
from fairwatch.store.engine_storage import SqlStorage


class Rebooking:
    """The new books grow in memory beside the old, so nothing comes and goes on the way."""

    def __init__(self, session: Session, casino: Casino) -> None:
        self._casino = casino
        self._slot = -1
        self._partial = session.ledger.is_pruned()
        self._bank = Bank(casino.rules.ledger, BankState())
        if self._partial:
            # Players may still take out what they were owed before the oldest entry that is left.
            old, state = session.ledger.books(), self._bank.state
            state.habits = old.habits
            for token, was in old.reserves.items():
                earlier = was.owes + was.anyones + was.flows.get("withdrawal", 0)
                state.reserves[token] = Reserve(anyones=earlier)

    def advance(self, session: Session) -> bool:
        """Return whether there may be more."""
        entries, postings, self._slot = session.ledger.booked_after(self._slot)
        self._bank.take(entries, postings)
        return bool(entries or postings)

    def finish(self, session: Session) -> None:
        """Under the monitor's lock."""
        while self.advance(session):
            pass
        bank = self._bank
        bank.weigh_debts(self._slot)
        first = (bank.state.first_slot or 0) * self._partial
        for check in CHECKS:
            for stored in session.findings.page(check_name=check):
                finding = stored.finding
                # One that ended in what has been pruned cannot be judged again.
                if not finding.resolved or (finding.until_slot or 0) >= first:
                    bank.findings.setdefault(finding.id, None)
        session.ledger.replace_books(bank)
        report_books(self._casino, SqlStorage(session), bank)
