"""Review what is in the inbox: seed reuse, recorded slot hashes, and what neighbours imply."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from fairwatch.audit.casino import Casino
from fairwatch.audit.model import Context, Round, RoundKey
from fairwatch.audit.review import affected_by, gap_before, review, sequence_gap
from fairwatch.pipeline.filing import file_events
from fairwatch.store.inbox import Arrival, Changes
from fairwatch.store.session import Session


def review_changes(session: Session, casino: Casino, changes: list[Changes]) -> None:
    history = session.history
    arrivals = [arrival for each in changes for arrival in each.arrivals]
    rounds: list[Round] = []
    for suspect in _suspects(session, arrivals):
        if suspect.game in casino.games:
            rounds += affected_by(suspect, casino.games[suspect.game], history)
    for each in changes:
        for commitment in each.withdrawn_commitments:
            rounds += history.amended_with(commitment)
        if each.recorded_slots:
            rounds += _contradicting_record(session, *each.recorded_slots)
    review_rounds(session, casino, rounds)
    if rounds:
        _review_once_confirmed(session, casino)
    _heal_sequence_gaps(session, arrivals)


def review_own(session: Session, casino: Casino, arrivals: list[Arrival]) -> None:
    """Before a batch is committed, so that none of its rounds is ever seen verified in error."""
    review_rounds(
        session,
        casino,
        [*_suspects(session, [replace(each, entangled=False) for each in arrivals])],
    )


def review_rounds(session: Session, casino: Casino, rounds: Iterable[Round]) -> None:
    contexts: defaultdict[RoundKey, dict[str, Context]] = defaultdict(dict)
    for round_ in rounds:
        if round_.game in casino.games and round_.id not in contexts[round_.key]:
            game = casino.games[round_.game]
            contexts[round_.key][round_.id] = review(round_, game, session.history)
    if contexts:
        file_events(session, casino, rejudge=contexts)


def _review_once_confirmed(session: Session, casino: Casino) -> None:
    """Once a round has confirmed a game's rules, what was in doubt may be proof."""
    known = session.state.get("confirmed_games", list[str]) or []
    confirmed = [game for game in casino.games if session.history.rules_confirmed(game)]
    if confirmed != known:
        session.state.put("confirmed_games", confirmed)
        doubts = (each.finding for each in session.findings.page(check_name="rule_unconfirmed"))
        doubted = (session.history.get(each.game or "", each.round or "") for each in doubts)
        review_rounds(session, casino, [*filter(None, doubted)])


def _suspects(session: Session, arrivals: list[Arrival]) -> Iterator[Round]:
    """Two queries clear nearly every arrival, so that only the rest are loaded."""
    shared = session.history.shared({each.commitment for each in arrivals if each.commitment})
    slots = {each.start_slot for each in arrivals if each.start_slot is not None}
    recorded = session.history.recorded_at(slots)
    doubts = session.tallies.totals().items() if arrivals else ()
    in_doubt = {game for game, totals in doubts if totals.get("open:rule_unconfirmed")}
    for arrival in arrivals:
        record = None if arrival.start_slot is None else recorded.get(arrival.start_slot)
        contradicted = record is not None and record != arrival.slot_hash
        entangled = arrival.entangled or arrival.game in in_doubt
        suspect = entangled or contradicted or arrival.commitment in shared
        if suspect and (round_ := session.history.get(arrival.game, arrival.id)):
            yield round_


def _contradicting_record(session: Session, first: int, last: int) -> Iterator[Round]:
    recorded = session.history.recorded_hashes(first, last)
    for round_ in session.history.started_between(first, last):
        record = recorded.get(round_.start_slot or 0)
        if record and record.parent_hash != round_.slot_hash:
            yield round_


def _heal_sequence_gaps(session: Session, arrivals: list[Arrival]) -> None:
    """A round that arrives behind the timeline may be one whose number was reported as skipped."""
    progress = session.coverage.review()
    late = [each for each in arrivals if progress and each.slot <= progress.timeline_slot]
    if not late or not session.findings.page(check_name="coverage_gap", limit=1):
        return
    history = session.history
    for round_ in filter(None, (history.get(each.game, each.id) for each in late)):
        for later in history.after(round_, 1):
            if sequence_gap(later, history) is None:
                session.findings.withdraw([gap_before(later).id])
