"""The lists behind a finding, as its page, the API and the exports all read them."""

from typing import NamedTuple

from fairwatch.engine.casino import Casino
from fairwatch.ledger.bank_state import Flow
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import Round
from fairwatch.store.database import Session
from fairwatch.store.finding_lists import MOST_COUNTED, Total, citations_page, count_citations
from fairwatch.text import shapes
from fairwatch.verify import finding_rounds
from fairwatch.web.api import queries

# These are counted in an index, with no row to decode.
_MOST_ENTRIES = 10 * MOST_COUNTED


class Behind(NamedTuple):
    """Each list gives a page, newest first, and the cursor of the next."""

    session: Session
    casino: Casino
    finding: Finding

    def rounds(self, cursor: str | None, limit: int) -> tuple[list[Round], str | None]:
        found, older = finding_rounds.rounds_behind(*self, queries.place_at(cursor), limit)
        return found, queries.cursor_of(older)

    def movements(self, cursor: str | None, limit: int) -> tuple[list[Flow], str | None]:
        wanted = finding_rounds.movements_behind(self.finding)
        return self.session.ledger.flows_page(wanted, cursor, limit) if wanted else ([], None)

    def transactions(
        self, cursor: str | None, limit: int
    ) -> tuple[list[shapes.Transaction], str | None]:
        own, older = self.finding, None
        rows = [(own.slot, own.signature, own.round)] if own.signature and not cursor else []
        if wanted := finding_rounds.citations_behind(own):
            found, older = citations_page(self.session.connection, wanted, cursor, limit)
            rows = [(each.slot, each.signature, each.round or None) for each in found]
        return [
            {"slot": slot, "signature": signature, "game": own.game, "round": round_id}
            for slot, signature, round_id in rows
        ], older

    def total(self, name: str) -> Total:
        if name == "rounds":
            return finding_rounds.count_behind(*self)
        if name == "movements":
            moved = finding_rounds.movements_behind(self.finding)
            count = self.session.ledger.count_flows(moved, _MOST_ENTRIES) if moved else 0
        elif wanted := finding_rounds.citations_behind(self.finding):
            count = count_citations(self.session.connection, wanted, _MOST_ENTRIES)
        else:
            count = int(bool(self.finding.signature))
        return Total(count, exact=count < _MOST_ENTRIES)
