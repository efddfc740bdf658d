"""Take back a warning of unaudited activity when our own IDL is what could not read it."""

from collections import Counter
from collections.abc import Iterable

from fairwatch.audit.casino import Casino
from fairwatch.audit.findings import Finding
from fairwatch.audit.values import Phrase
from fairwatch.chain.events import Event
from fairwatch.store.session import Session
from fairwatch.store.signals import load_timeline, save_timeline

_CHECK = "unaudited_activity"


class OwnBlindness:
    """For each episode, it counts the transactions that a reaudit has made readable."""

    def __init__(self, session: Session) -> None:
        self._episodes = [each.finding for each in session.findings.page(check_name=_CHECK)]
        self._explained: Counter[str] = Counter()
        self._last_signature = ""

    def explain(self, events: Iterable[Event]) -> None:
        """They come in the order of their signatures."""
        for event in events:
            if event.signature != self._last_signature:
                self._last_signature = event.signature
                self._explained.update(
                    each.id
                    for each in self._episodes
                    if (each.slot or 0) <= event.slot <= (each.until_slot or 0)
                )

    def withdraw_explained(self, session: Session, casino: Casino) -> None:
        """An episode stands whole if what is left of it is still more than was allowed."""
        for stored in session.findings.page(check_name=_CHECK):
            excess = _excess(stored.finding)
            if excess is None or not 0 < excess <= self._explained[stored.finding.id]:
                continue
            session.findings.withdraw([stored.finding.id])
            timeline = load_timeline(session)
            if stored.status == "open" and "" in timeline.games:
                timeline.games[""].signals[_CHECK].overall.restart()
                save_timeline(session, timeline, casino.rules.signals)


def _excess(episode: Finding) -> float | None:
    """How many more transactions went unjudged than the allowance covers."""
    match episode.facts and (episode.facts.observed, episode.facts.expected):
        case (Phrase() as seen, Phrase(values={"expected": Phrase() as allowed})):
            return (seen.n or 0) - (allowed.n or 0)
    return None
