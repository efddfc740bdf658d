"""Gather a stored round's evidence file."""

from collections.abc import Iterator
from functools import partial

from fairwatch.audit.casino import Casino
from fairwatch.audit.engine.storage import StoredRound
from fairwatch.audit.evidence import (
    EmittedEvent,
    Evidence,
    Recorded,
    RelatedRound,
    Relevance,
    SlotHash,
    layouts_of,
    terms_of,
)
from fairwatch.audit.game import Game
from fairwatch.audit.model import CONFIRMING_SCORE, RecordedHash, Round
from fairwatch.audit.tallies import CONFIRMS_RULES, confirmations
from fairwatch.pipeline.inquiry.explain import find_round, first_passed_slot, recorded_around
from fairwatch.store.round_lists import RoundFilter, rounds_page
from fairwatch.store.session import Session

# How far to look for a round that confirms the rules: in the player's series, then the newest.
_NEARBY_ROUNDS = 8
_NEWEST_ROUNDS = 200
# A rule about refunds, say, holds on few rounds.
_NEWEST_FOR_A_RULE = 5000

_Related = Iterator[tuple[str, str, Relevance]]


def evidence_file_name(game: str, round_id: str) -> str:
    """Windows allows no colon in a file's name, and browsers may replace a tilde."""
    return f"{game}-{round_id.replace(':', '-').replace('~', '_')}.evidence.json"


def gather_evidence(session: Session, casino: Casino, stored: StoredRound) -> Evidence:
    """The round must still have its events."""
    round_ = stored.round
    related: dict[tuple[str, str], RelatedRound] = {}
    records: list[RecordedHash] = []
    for game, round_id, why in _bearing_on(session, casino, stored):
        is_new = (game, round_id) not in (*related, (round_.game, round_.id))
        if is_new and (other := find_round(session, casino, game, round_id)):
            records += filter(None, [other.context.recorded if other.round.scores else None])
            related[game, round_id] = RelatedRound(
                game=game,
                round=round_id,
                why=why,
                signature=other.round.signature,
                commitment=other.round.commitment.hex() if other.round.commitment else None,
                events=[*map(EmittedEvent.of, other.events)],
            )
    games = {round_.game, *(game for game, _ in related)}
    slots = [event.slot for each in related.values() for event in each.events]
    first_passed = first_passed_slot(session, round_)
    hashes = [
        SlotHash(slot=each.slot, parent_slot=each.parent_slot, parent_hash=each.parent_hash.hex())
        for each in dict.fromkeys([*recorded_around(session, stored, first_passed), *records])
    ]
    return Evidence(
        program=casino.program,
        game=round_.game,
        round=round_.id,
        verdict=round_.verdict,
        events=[*map(EmittedEvent.of, stored.events)],
        related=[*related.values()],
        recorded=Recorded(
            first_passed_slot=first_passed,
            upgraded_slot=stored.context.upgraded_slot,
            slot_hashes=hashes,
        ),
        terms=terms_of(casino, games),
        layouts=layouts_of(casino, games, [*slots, *(each.slot for each in stored.events)]),
    )


def _bearing_on(session: Session, casino: Casino, stored: StoredRound) -> _Related:
    round_, history = stored.round, session.history
    game = casino.games[round_.game]
    if reuse := stored.context.reuse:
        yield reuse.game, reuse.round, "same_commitment"
        # Without the round just before, reuse from further back could pass for consecutive.
        yield from ((each.game, each.id, "neighbour") for each in history.before(round_, 1))
    for layout in round_.layouts if stored.context.layouts_confirmed else ():
        for each in _confirming_example(session, game, round_, layout):
            yield each.game, each.id, "confirms_rules"
    if round_.source:
        yield round_.game, round_.source, "neighbour"
    for each in _confirming_rules(session, stored):
        yield each.game, each.id, "confirms_rules"
        yield from ((each.game, source, "neighbour") for source in filter(None, [each.source]))
    if not round_.link:
        return
    before, after = history.before(round_, game.reach), history.after(round_, game.reach)
    if game.detour and any(each.unnumbered for each in before):
        before = history.before(round_, game.reach + game.detour)
    if game.detour and any(each.unnumbered for each in after):
        after = history.after(round_, game.reach + game.detour)
    yield from ((each.game, each.id, "neighbour") for each in (*reversed(before), *after))
    note = partial(game.note, round_, before, after)
    if session.tallies.total(game.name, CONFIRMS_RULES) and note(True) != note(False):
        for each in _confirming_example(session, game, round_, CONFIRMS_RULES):
            yield each.game, each.id, "confirms_rules"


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
    for each in _candidates(session, round_, _NEWEST_FOR_A_RULE) if lacking else ():
        scores = each.scores or {}
        helps = any(points > 0 < scores.get(rule, 0) for rule, points in lacking.items())
        if helps and each.id not in seen and all(scores.get(rule, 0) >= 0 for rule in lacking):
            seen.add(each.id)
            if (kept := session.rounds.get(each.game, each.id)) and not kept.pruned:
                yield each
                lacking = {rule: left - scores.get(rule, 0) for rule, left in lacking.items()}
        if max(lacking.values()) <= 0:
            return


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
    for candidate in (each for each in candidates if what in confirmations(each)):
        needed = [*history.before(candidate, game.reach), candidate]
        if game.detour and any(each.unnumbered for each in needed):
            needed = [*history.before(candidate, game.reach + game.detour), candidate]
        kept = (session.rounds.get(each.game, each.id) for each in needed)
        if all(each and not each.pruned for each in kept):
            return needed
    return []
