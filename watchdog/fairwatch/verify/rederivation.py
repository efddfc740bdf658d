"""Reach a round's verdict from raw events alone, and lay out what that verdict rests on."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from fairwatch.casinos import steps_of
from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event, Reading
from fairwatch.engine.casino import Casino, Judgement
from fairwatch.engine.offline import OfflineAudit
from fairwatch.ledger.bank_state import Habits
from fairwatch.ledger.payments import is_payment
from fairwatch.model.findings import Finding
from fairwatch.model.game import Bound, Game
from fairwatch.model.rounds import UNPLACED, Money, Play, RecordedHash, Round, RoundKey
from fairwatch.model.sheet import Check
from fairwatch.model.values import Value
from fairwatch.text import shapes
from fairwatch.text.plain import check_json, finding_json, plain
from fairwatch.verify.evidence import EmittedEvent, Evidence, RelatedRound, layouts_of, terms_of

_NO_STEPS = dict.fromkeys(("mines", "revealed", "bust_tile"))
"""The API has these fields for every game."""


class NamedEvent(Struct, frozen=True):
    kind: str
    """The game's own word for it, such as `start`."""
    name: str
    """As the IDL has it."""
    fields: dict[str, Any]
    """Keys in base58, byte arrays in hex, and integers of 64 bits or more as strings."""
    event: Event

    def to_json(self) -> shapes.Event:
        event = self.event
        return {
            "name": self.name,
            "kind": self.kind,
            "signature": event.signature,
            "slot": event.slot,
            "index": event.index,
            "position": event.position,
            "time": event.time,
            "payload": b64encode(event.payload).decode(),
            "data": self.fields,
        }


class Alternative(Struct, frozen=True):
    """What the round would have given had it started in `slot`, by our record of the hashes."""

    game: str
    slot: int
    slot_hash: bytes
    play: Play
    actual: bool
    """The round did start in this slot."""
    passed_over: bool
    """The start was late, and one on time would have landed here or earlier."""

    def to_json(self) -> shapes.Alternative:
        return {
            "slot": self.slot,
            "slot_hash": self.slot_hash.hex(),
            "actual": self.actual,
            "passed_over": self.passed_over,
            "play": _play_to_json(self.game, self.play),
        }


def named_events(casino: Casino, events: Iterable[Bound]) -> list[NamedEvent]:
    """In chain order."""
    own = [bound for bound in events if not is_payment(bound.event)]
    own.sort(key=lambda bound: (bound.event.slot, bound.event.index or 0))
    return [NamedEvent(bound.kind, *casino.describe(bound.event), bound.event) for bound in own]


def alternatives(
    casino: Casino,
    judgement: Judgement,
    records: Iterable[RecordedHash],
    first_passed_slot: int | None,
) -> list[Alternative]:
    """Oldest first. Empty until the round's seed is revealed."""
    round_ = judgement.round
    if round_.start_slot is None:
        return []
    game = casino.games[round_.game]
    due_at = round_.start_slot if first_passed_slot is None else first_passed_slot
    return [
        Alternative(
            game.name,
            record.slot,
            record.parent_hash,
            play,
            actual=record.slot == round_.start_slot,
            passed_over=due_at <= record.slot < round_.start_slot,
        )
        for record in sorted(records, key=lambda record: record.slot)
        if (play := game.what_if(judgement.own_events, record.parent_hash))
    ]


def round_to_json(round_: Round) -> shapes.RoundFields:
    return {
        "game": round_.game,
        "round": round_.id,
        "verdict": round_.verdict,
        "player": round_.player or None,
        "counter": str(round_.counter),
        "signature": round_.signature,
        "slot": round_.slot,
        "time": round_.time,
        "commitment": round_.commitment.hex() if round_.commitment else None,
        "start_slot": round_.start_slot,
        "slot_hash": round_.slot_hash.hex() if round_.slot_hash else None,
        "start_delay": round_.start_delay,
        "close_slot": round_.close_slot,
        "close_time": round_.close_time,
        "play": _play_to_json(round_.game, round_.play or Play(), round_.money),
    }


def _play_to_json(game: str, play: Play, money: Money | None = None) -> shapes.Play:
    steps = steps_of(game)
    shown = {
        "stake": _amount((money or play).stake),
        "payout": _amount((money or play).payout),
        "multiplier_bps": _amount(play.multiplier_bps),
        "draw": play.draw,
        "voided_by": play.voided_by,
        **(steps.to_json(play.steps) if steps and play.steps else _NO_STEPS),
        "refund": _amount(money.refund) if money else None,
        "token": money.token if money else None,
    }
    return cast(shapes.Play, shown)  # The game names its steps' fields.


def _amount(value: float | None) -> str | None:
    return None if value is None else str(int(value))


class RoundView(Struct, frozen=True, kw_only=True):
    """A round and how it was judged, as the API, the pages and `verify` show it."""

    round: Round
    events: list[NamedEvent] = []
    checks: list[Check] = []
    missing: Value | None = None
    """Why the round cannot be verified."""
    alternatives: list[Alternative] = []
    """The start slot, those around it and those passed over, where we recorded the hash."""

    def working_json(self) -> shapes.RoundWorking:
        return {
            "missing": plain(self.missing),
            "events": [event.to_json() for event in self.events],
            "checks": [*map(check_json, self.checks)],
            "alternatives": [alternative.to_json() for alternative in self.alternatives],
        }


def view_of(
    casino: Casino,
    judgement: Judgement,
    records: Iterable[RecordedHash],
    first_passed_slot: int | None,
) -> RoundView:
    return RoundView(
        round=judgement.round,
        events=named_events(casino, judgement.events),
        checks=judgement.sheet.checks,
        missing=judgement.sheet.missing,
        alternatives=alternatives(casino, judgement, records, first_passed_slot),
    )


class Rederivation(RoundView, frozen=True, kw_only=True):
    game: Game
    findings: list[Finding]
    terms: dict[str, Any]
    layouts: list[dict[str, Any]]

    def to_json(self) -> dict[str, Any]:
        return {
            **round_to_json(self.round),
            **self.working_json(),
            "findings": [*map(finding_json, self.findings)],
            "terms": self.terms,
            "layouts": self.layouts,
        }


def audited(
    casino: Casino,
    events: Iterable[Event],
    records: Iterable[RecordedHash] = (),
    upgraded_slot: int | None = None,
    pays_at_close: bool | None = None,
    own_cut: Finding | None = None,
) -> OfflineAudit:
    offline = OfflineAudit(casino, records)
    if pays_at_close is not None:
        offline.bank.state.habits = Habits.given(casino.games, pays_at_close)
    if upgraded_slot is not None:
        offline.notice(Finding(check="program_upgraded", slot=upgraded_slot))
    if own_cut:
        offline.notice(own_cut)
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
        offline.explain(round_.game, round_.id)
        for round_ in offline.rounds()
        if round_.key in keys or round_.game in unplaced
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
    view = view_of(casino, judgement, records, first_passed_slot)
    game = casino.games[view.round.game]
    layouts = layouts_of(casino, [game.name], (named.event.slot for named in view.events))
    return Rederivation(
        **asdict(replace(view, checks=[*map(_within_sight, view.checks)])),
        game=game,
        findings=judgement.findings(),
        terms=game.published_terms() or terms_of(casino, [game.name]).get(game.name, {}),
        layouts=[layout.model_dump() for layout in layouts],
    )


def rederive_evidence(evidence: Evidence, casino: Casino) -> tuple[Rederivation | None, list[str]]:
    """Also return the signs that the file was edited. The verdict inside plays no part."""
    faults = [
        f"The payload in {emitted.signature} does not match its checksum."
        for emitted in evidence.all_events()
        if not emitted.is_intact()
    ]
    own = [emitted.to_event() for emitted in evidence.events]
    fitting = [event for event in own if _names(evidence, key_of(casino, event))]
    faults += (
        f"The payload in {event.signature} is no event of {evidence.game} round {evidence.round}."
        for event in own
        if event not in fitting
    )
    records = evidence.recorded.records()
    events, recorded = map(EmittedEvent.to_event, evidence.all_events()), evidence.recorded
    key, cut = RoundKey.parse(evidence.game, evidence.round), recorded.own_cut_slot
    spot = Finding(check="logs_truncated", slot=cut, players=(key.player,)) if key and cut else None
    offline = audited(casino, events, records, recorded.upgraded_slot, recorded.pays_at_close, spot)
    judgements = rounds_holding(casino, offline, fitting)
    if not judgements:
        return None, faults
    judgement = min(judgements, key=lambda judged: judged.round.verdict != "mismatch")
    if {bound.event for bound in judgement.events} != {*fitting}:
        faults.append("The round's events are not those that the file lists for it.")
    for related in evidence.related:
        if related.why == "same_commitment" and not related.events:
            _leave_reuse_open(judgement, related)
    # The file need not hold the rounds that had this id before a counter restarted.
    judgement.round.id = evidence.round
    return rederive(casino, judgement, records, recorded.first_passed_slot), faults


def _leave_reuse_open(judgement: Judgement, earlier: RelatedRound) -> None:
    sheet = judgement.sheet
    sheet.checks = [
        check for check in sheet.checks if check.name != "seed_reuse" or check in sheet.failures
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
