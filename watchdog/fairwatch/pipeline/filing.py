"""Put events with their rounds and judge those rounds again. Every verdict is written here."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import zip_longest

from msgspec.structs import replace

from fairwatch.audit.casino import Casino, undecodable_finding
from fairwatch.audit.findings import Finding
from fairwatch.audit.game import Bound
from fairwatch.audit.model import NO_CONTEXT, Context, Round, RoundKey
from fairwatch.audit.sheet import BriefSheet
from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.store.inbox import Arrival, Changes
from fairwatch.store.rounds import StoredRound
from fairwatch.store.session import Session

Contexts = Mapping[RoundKey, Mapping[str, Context]]
_Change = tuple[StoredRound | None, StoredRound | None]


def file_events(
    session: Session,
    casino: Casino,
    events: Iterable[Event] = (),
    *,
    rejudge: Contexts | None = None,
    replacing: Collection[str] = (),
) -> Changes:
    """Add events to their rounds, and return what is left for review. Stored events stay.

    `rejudge` names keys to judge even if nothing is new, with any new contexts by round id.
    Those keys lose their stored events of the signatures in `replacing`.
    """
    rejudge = rejudge or {}
    incoming = _sort_by_key(session, casino, events)
    # In order of arrival: rows that are written together are then read and updated together.
    keys = dict.fromkeys([*incoming, *rejudge])
    session.lock_lanes(keys)
    stored = session.rounds.under(keys)
    changes: list[_Change] = []
    findings: list[Finding] = []
    strays: list[Event] = []
    for key in keys:
        before, own = stored.get(key, []), incoming.get(key, [])
        contexts = rejudge.get(key)
        if before:
            kept = _rebind(casino, key, before, replacing, strays)
            fresh = _unseen(own, kept, before)
            if not fresh and contexts is None:
                continue
            own = kept + fresh
            contexts = {**{each.round.id: each.context for each in before}, **(contexts or {})}
        changes += zip_longest(before, _judge(casino, key, own, contexts or {}, before, findings))
    _settle_findings(session, changes, findings)
    changes = [(old, new) for old, new in changes if old != new]
    session.rounds.save(changes)
    session.late_rounds.add(_late(session, changes))
    session.inbox.put(review := _for_review(changes))
    if strays:
        file_events(session, casino, strays)
    return review


def _late(session: Session, changes: list[_Change]) -> Iterator[Round]:
    """The rounds that have not been weighed, and ended where the signals may have been already."""
    progress = session.coverage.review()
    weighed_until = progress.timeline_slot if progress else 0
    passed = max(weighed_until, session.coverage.highest_mark())
    for old, new in changes:
        if new and (end := new.round.end_slot) is not None and end <= passed:
            was = old.round.end_slot if old else None
            if was is None or was > weighed_until:
                yield new.round


def _judge(
    casino: Casino,
    key: RoundKey,
    events: list[Bound],
    contexts: Mapping[str, Context],
    before: list[StoredRound],
    findings: list[Finding],
) -> list[StoredRound]:
    """Return the rounds that are now under this key, and add their findings to `findings`."""
    # A pruned round cannot be judged again. It stands, and later ones are numbered after it.
    pruned = before[:1] if before and before[0].pruned else []
    judged = casino.judge(key, events, contexts, len(pruned) + 1, BriefSheet) if events else []
    generations = len(pruned) + len(judged)
    after = [replace(pruned[0], generations=generations)] if pruned else []
    for judgement in judged:
        own = [each.event for each in judgement.events]
        after.append(StoredRound(judgement.round, own, judgement.context, generations))
        if judgement.sheet.failures:
            findings += judgement.findings()
    return after


def _sort_by_key(
    session: Session, casino: Casino, events: Iterable[Event]
) -> dict[RoundKey, list[Bound]]:
    by_key = defaultdict(list)
    loose, findings = [], []
    for event in events:
        try:
            bound = casino.bind(event)
        except UndecodableError as error:
            bound = None
            findings.append(undecodable_finding(event, error))
        if bound is None:
            loose.append(event)
        else:
            by_key[bound.key].append(bound)
    session.loose_events.keep(loose)
    session.findings.report(findings)
    return by_key


def _rebind(
    casino: Casino,
    key: RoundKey,
    rounds: list[StoredRound],
    replacing: Collection[str],
    strays: list[Event],
) -> list[Bound]:
    """Read stored events with today's IDL. Those that no longer belong here join `strays`."""
    kept = []
    for event in (event for each in rounds for event in each.events):
        if event.signature in replacing:
            continue
        try:
            bound = casino.bind(event)
        except UndecodableError:
            bound = None
        if bound and bound.key == key:
            kept.append(bound)
        else:
            strays.append(event)
    return kept


def _unseen(incoming: list[Bound], kept: list[Bound], before: list[StoredRound]) -> list[Bound]:
    known = {(each.event.signature, each.event.position) for each in kept}
    pruned_until = (before[0].round.close_slot or 0) if before[0].pruned else -1
    return [
        each
        for each in incoming
        if (each.event.signature, each.event.position) not in known
        and each.event.slot > pruned_until
    ]


def _settle_findings(session: Session, changes: list[_Change], findings: list[Finding]) -> None:
    """Report what holds, and withdraw what was said of these rounds and holds no longer."""
    existed = defaultdict(list)
    still_open = set()
    # Most changes close an open round, and then only `round_overdue` can have been said of it.
    overdue = {
        game for game, of in session.tallies.totals().items() if of.get("open:round_overdue")
    }
    for old, new in changes:
        if old and (old.round.verdict in ("mismatch", "unverifiable") or old.round.game in overdue):
            existed[old.round.game].append(old.round.id)
            if new and new.round.close_slot is None and new.round.deadline == old.round.deadline:
                still_open.add((old.round.game, old.round.id))
    holding = {finding.id for finding in findings}
    session.findings.withdraw(
        finding.id
        for game, round_ids in existed.items()
        for finding in (each.finding for each in session.findings.of_rounds(game, round_ids))
        if finding.id not in holding
        and not (finding.check == "round_overdue" and (game, finding.round) in still_open)
    )
    session.findings.report(findings)


def _for_review(changes: list[_Change]) -> Changes:
    review = Changes()
    for old, new in changes:
        if old and old.round.commitment and old.round.commitment != (new and new.round.commitment):
            review.withdrawn_commitments.append(old.round.commitment)
        if new is None or (old and _reviewed_facts(old.round) == _reviewed_facts(new.round)):
            continue
        round_ = new.round
        entangled = bool(round_.link or (old and old.round.link) or new.context != NO_CONTEXT)
        review.arrivals.append(
            Arrival(
                round_.game,
                round_.id,
                round_.slot,
                round_.commitment,
                round_.start_slot,
                round_.slot_hash,
                entangled,
            )
        )
    return review


def _reviewed_facts(round_: Round) -> tuple[object, ...]:
    return round_.slot, round_.commitment, round_.start_slot, round_.slot_hash, round_.link
