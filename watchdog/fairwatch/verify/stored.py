"""A stored round's checks and evidence file, at a cost that does not grow with the history."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from msgspec.structs import asdict, replace

from fairwatch.casinos import installed_games
from fairwatch.engine.casino import Casino
from fairwatch.engine.core import explain
from fairwatch.engine.placement import Sources
from fairwatch.engine.storage import StoredRound
from fairwatch.engine.tallies import CONFIRMS_RULES, confirmations
from fairwatch.model.findings import HEARSAY_CHECKS, OVERDUE_CHECKS
from fairwatch.model.game import Game
from fairwatch.model.rounds import CONFIRMING_SCORE, Context, RecordedHash, Round
from fairwatch.model.values import say
from fairwatch.store.database import Session
from fairwatch.store.engine_storage import SqlStorage
from fairwatch.store.findings import StoredFinding
from fairwatch.store.round_lists import RoundFilter, rounds_page
from fairwatch.store.signals import start_sample
from fairwatch.verify.evidence import (
    EmittedEvent,
    Evidence,
    Recorded,
    RelatedRound,
    Relevance,
    SlotHash,
    layouts_of,
    terms_of,
)
from fairwatch.verify.rederivation import RoundView, view_of

# An address, a 64-bit counter and a generation fit with room to spare.
MAX_ID_LENGTH = 100
NEIGHBOURING_SLOTS = 4
MAX_SLOTS_PASSED_OVER = 150

# How far to look for a round that confirms the rules: in the player's series, then the newest.
_NEARBY_ROUNDS = 8
_NEWEST_ROUNDS = 200
# A rule about refunds, say, holds on few rounds.
_NEWEST_FOR_A_RULE = 5000

_Related = Iterator[tuple[str, str, Relevance]]


class Explanation(RoundView, frozen=True, kw_only=True):
    context: Context
    """`recorded` is our record of the start slot's hash, whether or not it matched."""
    findings: list[StoredFinding]
    pruned: bool = False
    """The events are no longer kept, so none is listed, nor any check."""


def explain_round(session: Session, casino: Casino, game: str, round_id: str) -> Explanation | None:
    """Takes any text as the game and the id."""
    stored = find_round(session, casino, game, round_id)
    if stored is None:
        return None
    round_ = stored.round
    first_passed = first_passed_slot(session, round_)
    records = recorded_around(session, stored, first_passed)
    recorded = next((record for record in records if record.slot == round_.start_slot), None)
    findings = session.findings.of_rounds(game, [round_id])
    explained = partial(Explanation, round=round_, context=stored.context, findings=findings)
    if stored.pruned:
        return explained(context=replace(stored.context, recorded=recorded), pruned=True)
    judgement = explain(casino, stored, recorded)
    accused = {found.finding.check for found in findings} - {*HEARSAY_CHECKS, *OVERDUE_CHECKS}
    # There is one verdict, the stored one. Checks are shown only if they lead to it.
    if judgement is None or {check.name for check in judgement.sheet.failures} != accused:
        return explained(missing=say("missing.layouts"))
    view = replace(view_of(casino, judgement, records, first_passed), round=round_)
    return explained(**asdict(view), context=judgement.context)


def find_round(session: Session, casino: Casino, game: str, round_id: str) -> StoredRound | None:
    # PostgreSQL refuses a NUL, and neither driver takes half of a surrogate pair.
    plausible = len(round_id) <= MAX_ID_LENGTH and round_id.isascii() and round_id.isprintable()
    return session.rounds.get(game, round_id) if plausible and game in casino.games else None


def first_passed_slot(session: Session, round_: Round) -> int | None:
    """Where the start would usually have landed, if it was late."""
    sample = start_sample(session, round_.game, round_.id)
    return sample.first_passed_slot if sample else None


def slots_around(round_: Round, first_passed: int | None = None) -> range:
    """The start's slot, a few on each side, and those passed over."""
    start = round_.start_slot
    if start is None:
        return range(0)
    first = max(first_passed or start, start - MAX_SLOTS_PASSED_OVER)
    return range(min(first, start - NEIGHBOURING_SLOTS), start + NEIGHBOURING_SLOTS + 1)


def recorded_around(
    session: Session, stored: StoredRound, first_passed: int | None
) -> list[RecordedHash]:
    slots = slots_around(stored.round, first_passed)
    records = session.history.recorded_hashes(slots[0], slots[-1]) if slots else {}
    # A record that contradicts the round is kept with it, even once the others are gone.
    if contradicting := stored.context.recorded:
        records.setdefault(contradicting.slot, contradicting)
    return [records[slot] for slot in sorted(records)]


def evidence_file_name(game: str, round_id: str) -> str:
    """Windows allows no colon in a file's name, and browsers may replace a tilde."""
    return f"{game}-{round_id.replace(':', '-').replace('~', '_')}.evidence.json"


def gather_evidence(session: Session, casino: Casino, stored: StoredRound) -> Evidence:
    """The round must still have its events."""
    round_ = stored.round
    related: dict[tuple[str, str], RelatedRound] = {}
    records: list[RecordedHash] = []
    asides = [*stored.context.asides]
    for game, round_id, why in _bearing_on(session, casino, stored):
        is_new = (game, round_id) not in (*related, (round_.game, round_.id))
        if is_new and (other := find_round(session, casino, game, round_id)):
            records += filter(None, [other.context.recorded if other.round.scores else None])
            asides += other.context.asides
            related[game, round_id] = RelatedRound(
                game=game,
                round=round_id,
                why=why,
                signature=other.round.signature,
                commitment=other.round.commitment.hex() if other.round.commitment else None,
                events=[*map(EmittedEvent.of, other.events)],
            )
    if (sources := _sources(session, casino, stored, related.values())) is not None:
        related[round_.game, round_.id] = sources
    games = {round_.game, *(game for game, _ in related)}
    slots = [event.slot for other in related.values() for event in other.events]
    first_passed = first_passed_slot(session, round_)
    hashes = [
        SlotHash(slot=each.slot, parent_slot=each.parent_slot, parent_hash=each.parent_hash.hex())
        for each in dict.fromkeys([*recorded_around(session, stored, first_passed), *records])
    ]
    return Evidence(
        # Layouts are of the main program.
        program=casino.program
        if games & installed_games().keys()
        else casino.programs.of(round_.game),
        game=round_.game,
        round=round_.id,
        verdict=round_.verdict,
        events=[*map(EmittedEvent.of, stored.events)],
        related=[*related.values()],
        asides=[*map(EmittedEvent.of, dict.fromkeys(asides))],
        recorded=Recorded(
            first_passed_slot=first_passed,
            upgraded_slot=stored.context.upgraded_slot,
            pays_at_close=stored.context.pays_at_close,
            own_cut_slot=stored.context.own_cut_slot,
            slot_hashes=hashes,
        ),
        terms=terms_of(casino, games),
        layouts=layouts_of(casino, games, [*slots, *(event.slot for event in stored.events)]),
    )


def _sources(
    session: Session, casino: Casino, stored: StoredRound, related: Iterable[RelatedRound]
) -> RelatedRound | None:
    """Those of the carried values that the round, or one that it rests on, may read."""
    round_, game = stored.round, casino.games[stored.round.game]
    rounds = [stored.events, *([e.to_event() for e in other.events] for other in related)]
    spans = [(min(e.slot for e in own), max(e.slot for e in own)) for own in rounds if own]
    sources = Sources(casino, game, session.loose_events.waiting, min(spans)[0])
    near = (e.event for span in spans for e in sources.around(*span, following=True))
    events = [each for each in dict.fromkeys(near) if not any(each in own for own in rounds)]
    if not events:
        return None
    return RelatedRound(
        game=round_.game,
        round=round_.id,
        why="neighbour",
        signature=events[0].signature,
        commitment=None,
        events=[*map(EmittedEvent.of, events)],
    )


def _bearing_on(session: Session, casino: Casino, stored: StoredRound) -> _Related:
    round_, history = stored.round, session.history
    game = casino.games[round_.game]
    if reuse := stored.context.reuse:
        yield reuse.game, reuse.round, "same_commitment"
        # Without the round just before, reuse from further back could pass for consecutive.
        yield from ((other.game, other.id, "neighbour") for other in history.before(round_, 1))
    for layout in round_.layouts if stored.context.layouts_confirmed else ():
        for example in _confirming_example(session, game, round_, layout):
            yield example.game, example.id, "confirms_rules"
    if round_.source:
        yield round_.game, round_.source, "neighbour"
    for example in _confirming_rules(session, stored):
        yield example.game, example.id, "confirms_rules"
        if example.source:
            yield example.game, example.source, "neighbour"
    if not round_.link:
        return
    before, after = history.before(round_, game.reach), history.after(round_, game.reach)
    if game.detour and any(other.unnumbered for other in before):
        before = history.before(round_, game.reach + game.detour)
    if game.detour and any(other.unnumbered for other in after):
        after = history.after(round_, game.reach + game.detour)
    yield from ((other.game, other.id, "neighbour") for other in (*reversed(before), *after))
    note = partial(game.note, round_, before, after)
    if session.tallies.total(game.name, CONFIRMS_RULES) and note(True) != note(False):
        for example in _confirming_example(session, game, round_, CONFIRMS_RULES):
            yield example.game, example.id, "confirms_rules"


def _confirming_rules(session: Session, stored: StoredRound) -> Iterator[Round]:
    """Enough sound rounds to confirm each rule by which this one stands accused."""
    round_ = stored.round
    # Twice enough, since the file's other rounds can count against a rule too.
    lacking = {
        rule: 2 * CONFIRMING_SCORE - (round_.scores or {}).get(rule, 0)
        for rule in round_.broken
        if rule in stored.context.confirmed
    }
    seen = set()
    others = (
        _candidates(session, round_, _NEWEST_FOR_A_RULE),
        _founders(session, round_, [*lacking]),
    )
    for other in chain(*others) if lacking else ():
        scores = other.scores or {}
        helps = any(points > 0 < scores.get(rule, 0) for rule, points in lacking.items())
        if helps and other.id not in seen and all(scores.get(rule, 0) >= 0 for rule in lacking):
            seen.add(other.id)
            if (kept := session.rounds.get(other.game, other.id)) and not kept.pruned:
                yield other
                lacking = {rule: left - scores.get(rule, 0) for rule, left in lacking.items()}
        if max(lacking.values()) <= 0:
            return


def _founders(session: Session, round_: Round, rules: list[str]) -> Iterator[Round]:
    """Those that confirmed these rules for good, however many have broken them since."""
    histories = SqlStorage(session).rule_histories(round_.game) or {}
    for history in filter(None, map(histories.get, rules)):
        if history.confirmed_slot is not None:
            ended = session.history.ended_between(min(history.steps), history.confirmed_slot)
            yield from (other for other in ended if other.game == round_.game)


def _candidates(session: Session, round_: Round, newest: int) -> Iterator[Round]:
    yield from session.history.before(round_, _NEARBY_ROUNDS)
    yield from session.history.after(round_, _NEARBY_ROUNDS)
    games, before = [round_.game], None
    for _ in range(0, newest, _NEWEST_ROUNDS):
        page, before = rounds_page(session, games, RoundFilter(), before, _NEWEST_ROUNDS)
        yield from page
        if before is None:
            return


def _confirming_example(session: Session, game: Game, round_: Round, what: str) -> list[Round]:
    """A round that confirms something, with the earlier ones that it needs, none pruned."""
    history = session.history
    if not session.tallies.total(game.name, what):
        return []

    candidates = _candidates(session, round_, _NEWEST_ROUNDS)
    for candidate in (other for other in candidates if what in confirmations(other)):
        needed = [*history.before(candidate, game.reach), candidate]
        if game.detour and any(other.unnumbered for other in needed):
            needed = [*history.before(candidate, game.reach + game.detour), candidate]
        kept = (session.rounds.get(other.game, other.id) for other in needed)
        if all(stored and not stored.pruned for stored in kept):
            return needed
    return []
