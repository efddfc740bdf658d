"""The shapes of the replies, for OpenAPI. Replies are encoded without them, which is cheaper."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from fairwatch.model.findings import Severity
from fairwatch.model.rounds import Verdict
from fairwatch.reports.conclusion import Caveat, State
from fairwatch.signals.bounds import Status as BoundStatus
from fairwatch.store.finding_history import Cause, Kind
from fairwatch.store.findings import Reread, Status

Digits = Annotated[str, Field(pattern="^[0-9]+$", description="A 64-bit integer, as a string.")]
Amount = Annotated[
    str,
    Field(
        pattern="^[0-9]+$",
        description="Exact, but for multipliers and old stored rounds above 2^53.",
    ),
]
UnixTime = Annotated[int, Field(description="Seconds since 1970, UTC.")]
IsoTime = Annotated[str, Field(description="ISO 8601, in UTC.")]
Next = Annotated[str | None, Field(description="The next page's cursor; null on the last page.")]


class Problem(BaseModel):
    detail: str


class Coverage(BaseModel):
    first_slot: int
    audited_slot: int = Field(description="All up to here is judged, or is counted as a gap.")
    chain_slot: int
    chain_seen_at: int = Field(description="When the chain was last seen to move; 0 if never.")
    gaps: int
    blind_spots: int = Field(description="Truncated logs and undecodable events.")
    unlisted_ranges: int
    unfetched_transactions: int
    slot_seconds: float | None
    silence_allowed: float | None = Field(
        description="Seconds after `chain_seen_at` from which the audit is out of date."
    )
    backfill_slot: int = Field(description="Until `audited_slot` reaches it, we are catching up.")


class GameConclusion(BaseModel):
    state: State
    too_early: bool
    judged_share: float = Field(description="Of the stakes in the game's closed rounds.")


class Headline(BaseModel):
    state: State = Field(description="Only `healthy` may be shown as green.")
    title: str
    caveats: list[Caveat]
    lag_slots: int
    silent_seconds: int | None
    critical: int
    rechecking: int
    warnings: int
    checked: int
    unverifiable: int
    too_early: bool = Field(description="A game has too few rounds, so `healthy` is not green.")
    games: dict[str, GameConclusion]


class Assurance(BaseModel):
    """The largest cheat that is not ruled out, as an average over all rounds."""

    game: str
    check: str
    confidence: float
    at_most: float | None = Field(description="A share; null unless the status is `bounded`.")
    status: BoundStatus
    rounds: int = Field(description="How many it rests on.")
    warning: bool = Field(description="The signal has fired, so do not read this as comfort.")
    message: str


class Summary(BaseModel):
    program: str
    headline: Headline
    rounds: dict[str, dict[Verdict, int]] = Field(description="By game, then by verdict.")
    void_ratio: dict[str, float | None] = Field(
        description="By game, the share of closed rounds that were cancelled; null if unknown."
    )
    open_findings: dict[Severity, int]
    coverage: Coverage
    assurance: list[Assurance]


class Facts(BaseModel):
    """The same as typed values, each with a `type` such as `amount`, `multiplier` or `phrase`."""

    expected: dict[str, Any] | None
    observed: dict[str, Any] | None
    detail: dict[str, Any] | None


class SettingChange(BaseModel):
    setting: str
    before: str | None
    after: str | None


class Entry(BaseModel):
    """One step in a finding's life. `by` and `reason` are free text."""

    kind: Kind
    at: UnixTime
    by: str | None
    reason: str | None
    cause: Cause | None
    changes: list[SettingChange] = Field(description="How a reaudit's rules differed.")


class Finding(BaseModel):
    id: str
    check: str
    severity: Severity = Field(description="Proof, suspicion, or something that we could not see.")
    status: Status
    game: str | None
    round: str | None
    player: str | None = None
    stakes: str | None = Field(None, description="Set on a signal about one stake tier.")
    signature: str | None
    slot: int | None
    until_slot: int | None = None
    expected: str | None
    observed: str | None
    message: str
    facts: Facts
    reread: Reread | None = Field(description="Whether a second reading of the chain agreed.")
    raised_at: UnixTime
    ended_at: UnixTime | None
    acknowledged: Entry | None
    accepted: Entry | None
    withdrawal: Entry | None
    notes: list[Entry] = Field(description="The latest ten. The history has them all.")
    time: int | None = Field(description="When it took place, by the chain's clock.")
    until_time: int | None = Field(description="Later than `time` if it covers a period.")
    raised_at_iso: IsoTime
    ended_at_iso: IsoTime | None
    time_iso: IsoTime | None
    until_time_iso: IsoTime | None
    url: str = Field(description="Its page: evidence over time, history, and the rounds behind it.")


class History(BaseModel):
    history: list[Entry] = Field(description="Oldest first.")


class Acceptance(BaseModel):
    check: str
    value: str | None = Field(description="A term's number, a code hash or an authority.")
    game: str | None
    term: str | None
    from_slot: int
    at: UnixTime
    by: str
    reason: str
    finding: str | None = Field(description="The one finding that it covers, once there is one.")


class Acceptances(BaseModel):
    acceptances: list[Acceptance]


class Counted(BaseModel):
    total: int = Field(description="How many match the filters, on all pages.")
    total_exact: bool = Field(description="If false, counting stopped at `total`.")


class FindingPage(Counted):
    findings: list[Finding]
    next: Next


class Play(BaseModel):
    stake: Amount | None
    payout: Amount | None
    multiplier_bps: Amount | None
    draw: float | None = Field(description="Uniform on [0, 1) under fair play.")
    voided_by: Literal["operator", "timeout", "unknown"] | None
    mines: list[int] | None
    revealed: list[int] | None
    bust_tile: int | None
    refund: Amount | None
    token: str | None = Field(description="The mint of the amounts, where the game names it.")


class Round(BaseModel):
    game: str
    round: str
    verdict: Verdict
    player: str | None
    counter: Digits
    signature: str = Field(description="The commitment's transaction, or else the first seen.")
    slot: int
    time: UnixTime | None
    commitment: str | None
    start_slot: int | None
    slot_hash: str | None
    start_delay: int | None
    close_slot: int | None
    close_time: UnixTime | None
    play: Play
    time_iso: IsoTime | None
    close_time_iso: IsoTime | None


class RoundsBehind(BaseModel):
    rounds: list[Round]
    next: Next


class RoundPage(RoundsBehind, Counted):
    pass


class Event(BaseModel):
    name: str
    kind: str
    signature: str
    slot: int
    index: int | None
    position: int
    time: UnixTime | None
    payload: str = Field(description="Base64, as emitted.")
    data: dict[str, Any]


class Check(BaseModel):
    check: str
    status: Literal["passed", "failed", "not_run"]
    expected: str | None
    observed: str | None
    detail: str | None
    facts: Facts


class Alternative(BaseModel):
    slot: int
    slot_hash: str = Field(description="From our own record of the chain.")
    actual: bool
    passed_over: bool
    play: Play


class RoundDetail(Round):
    missing: str | None = Field(description="Why the round cannot be verified.")
    pruned: bool = Field(description="The events are no longer kept, so no check is listed.")
    events: list[Event]
    checks: list[Check]
    findings: list[Finding]
    alternatives: list[Alternative] = Field(description="What nearby slots would have given.")
