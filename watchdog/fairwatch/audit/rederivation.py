"""Reach a round's verdict from raw events alone, and say what that verdict rests on."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.audit.casino import Casino, Judgement
from fairwatch.audit.evidence import Evidence, RelatedRound, layouts_of, terms_of
from fairwatch.audit.explanation import (
    Alternative,
    NamedEvent,
    alternatives,
    named_events,
    round_to_json,
)
from fairwatch.audit.findings import Finding
from fairwatch.audit.game import Game
from fairwatch.audit.model import UNPLACED, RecordedHash, Round, RoundKey
from fairwatch.audit.offline import OfflineAudit
from fairwatch.audit.sheet import Check
from fairwatch.audit.values import Value
from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event, Reading


class Rederivation(Struct, frozen=True):
    game: Game
    round: Round
    events: list[NamedEvent]
    checks: list[Check]
    findings: list[Finding]
    missing: Value | None
    alternatives: list[Alternative]
    terms: dict[str, Any]
    layouts: list[dict[str, Any]]

    def to_json(self) -> dict[str, Any]:
        return {
            **round_to_json(self.round),
            "missing": self.missing and str(self.missing),
            "events": [each.to_json() for each in self.events],
            "checks": [each.to_json() for each in self.checks],
            "findings": [each.to_json() for each in self.findings],
            "alternatives": [each.to_json() for each in self.alternatives],
            "terms": self.terms,
            "layouts": self.layouts,
        }


def audited(
    casino: Casino,
    events: Iterable[Event],
    records: Iterable[RecordedHash] = (),
    upgraded_slot: int | None = None,
) -> OfflineAudit:
    offline = OfflineAudit(casino, records)
    if upgraded_slot is not None:
        offline.notice(Finding(check="program_upgraded", slot=upgraded_slot))
    offline.add(Reading([*events]))
    offline.close()
    return offline


def key_of(casino: Casino, event: Event) -> RoundKey | None:
    with suppress(UndecodableError):
        if bound := casino.bind(event):
            return bound.key
    return None


def rounds_holding(
    casino: Casino, offline: OfflineAudit, events: Sequence[Event]
) -> list[Judgement]:
    """The audit's rounds that any of these events belongs to."""
    keys = {key_of(casino, event) for event in events}
    wanted = {(event.signature, event.position) for event in events}
    unplaced = {key.game for key in keys if key and key.counter == UNPLACED}
    candidates = (
        offline.explain(each.game, each.id)
        for each in offline.rounds()
        if each.key in keys or each.game in unplaced
    )
    return [
        judgement
        for judgement in filter(None, candidates)
        if any((each.event.signature, each.event.position) in wanted for each in judgement.events)
    ]


def rederive(
    casino: Casino,
    judgement: Judgement,
    records: Iterable[RecordedHash],
    first_passed_slot: int | None = None,
) -> Rederivation:
    round_ = judgement.round
    events = named_events(casino, judgement.events)
    layouts = layouts_of(casino, [round_.game], (each.event.slot for each in events))
    game = casino.games[round_.game]
    return Rederivation(
        game,
        round_,
        events,
        [*map(_within_sight, judgement.sheet.checks)],
        judgement.findings(),
        judgement.sheet.missing,
        alternatives(casino, judgement, records, first_passed_slot),
        game.published_terms() or terms_of(casino, [game.name]).get(game.name, {}),
        [each.model_dump() for each in layouts],
    )


def rederive_evidence(evidence: Evidence, casino: Casino) -> tuple[Rederivation | None, list[str]]:
    """Also return the signs that the file was edited. The verdict inside plays no part."""
    faults = [
        f"The payload in {each.signature} does not match its checksum."
        for each in evidence.all_events()
        if not each.is_intact()
    ]
    own = [each.to_event() for each in evidence.events]
    fitting = [each for each in own if _names(evidence, key_of(casino, each))]
    faults += (
        f"The payload in {each.signature} is no event of {evidence.game} round {evidence.round}."
        for each in own
        if each not in fitting
    )
    records = evidence.recorded.records()
    offline = audited(
        casino,
        (each.to_event() for each in evidence.all_events()),
        records,
        evidence.recorded.upgraded_slot,
    )
    judgements = rounds_holding(casino, offline, fitting)
    if not judgements:
        return None, faults
    judgement = min(judgements, key=lambda each: each.round.verdict != "mismatch")
    if {each.event for each in judgement.events} != {*fitting}:
        faults.append("The round's events are not those that the file lists for it.")
    for each in evidence.related:
        if each.why == "same_commitment" and not each.events:
            _leave_reuse_open(judgement, each)
    # The file need not hold the rounds that had this id before a counter restarted.
    judgement.round.id = evidence.round
    return rederive(casino, judgement, records, evidence.recorded.first_passed_slot), faults


def _leave_reuse_open(judgement: Judgement, earlier: RelatedRound) -> None:
    sheet = judgement.sheet
    sheet.checks = [
        each for each in sheet.checks if each.name != "seed_reuse" or each in sheet.failures
    ]
    sheet.lack(
        "seed_reuse",
        f"The file says that {earlier.game} round {earlier.round} had the same commitment, but "
        f"lacks its events. Compare the commitment in {earlier.signature}.",
    )
    if judgement.round.verdict in ("verified", "void"):
        judgement.round.verdict = "unverifiable"


def _names(evidence: Evidence, key: RoundKey | None) -> bool:
    claimed = evidence.game, evidence.round.partition("~")[0]
    if key and key.counter == UNPLACED:
        return key.game == evidence.game
    return key is not None and (key.game, key.round_id()) == claimed


def _within_sight(check: Check) -> Check:
    """These two checks pass by finding nothing, which says little when so little was read."""
    if check.status == "passed" and check.name == "seed_reuse":
        detail = "No reuse among the rounds at hand. Only the whole history can rule it out."
        return Check(check.name, "not_run", detail=detail)
    if check.status == "passed" and check.name == "double_close":
        return replace(check, detail="Among the transactions at hand.")
    return check
