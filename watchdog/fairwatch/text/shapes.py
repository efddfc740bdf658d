"""Each JSON shape, for every output. What builds one returns its type, and OpenAPI describes it."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from fairwatch.ledger.bank_state import FlowKind
from fairwatch.ledger.figures import PartySource
from fairwatch.ledger.figures import Status as BankStatus
from fairwatch.model.findings import EntryCause, EntryKind, Reread, Severity, Status
from fairwatch.model.rounds import Verdict
from fairwatch.signals.bounds import Status as BoundStatus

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


class Assurance(TypedDict):
    """The largest cheat that is not ruled out, as an average over all rounds."""

    game: str
    check: str
    confidence: float
    at_most: Annotated[
        float | None, Field(description="A share; null unless the status is `bounded`.")
    ]
    status: BoundStatus
    rounds: Annotated[int, Field(description="How many it rests on.")]
    warning: Annotated[
        bool, Field(description="The signal has fired, so do not read this as comfort.")
    ]
    message: str


Units = Annotated[str, Field(pattern="^[0-9]+$", description="In the token's smallest unit.")]


class Party(TypedDict):
    source: PartySource
    addresses: list[str]


class BankToken(TypedDict):
    token: Annotated[str, Field(description="The mint. SOL goes by that of wrapped SOL.")]
    holds: Units
    owes: Annotated[Units, Field(description="Players' open stakes, unclaimed wins and deposits.")]
    slot: Annotated[int, Field(description="In which the bank's balance was last seen.")]
    moved: Annotated[dict[FlowKind, Units], Field(description="Outside rounds, by kind.")]


class Bank(TypedDict):
    """What the casino's bank holds and owes."""

    status: Annotated[BankStatus, Field(description="Unless it is `known`, `tokens` is empty.")]
    first_slot: Annotated[int | None, Field(description="In which the books begin.")]
    operator: Party
    accounts: Annotated[Party, Field(description="The bank's own.")]
    tokens: Annotated[list[BankToken], Field(description="The busiest first.")]


class Movement(TypedDict):
    """Money that entered or left the bank outside any round."""

    kind: FlowKind
    token: str
    amount: Units
    holder: Annotated[
        str | None, Field(description="The other party. If it moved unseen, the bank's account.")
    ]
    signature: Annotated[
        str, Field(description="If it moved unseen, a transaction of the slot that showed it.")
    ]
    slot: int
    time: UnixTime | None


class MoneyChecked(TypedDict):
    """The shares, by amount, that were checked against balances; null if none was declared."""

    stakes: float | None
    payouts: Annotated[float | None, Field(description="With refunds.")]


class Facts(TypedDict):
    """The same as typed values, each with a `type` such as `amount`, `multiplier` or `phrase`."""

    expected: dict[str, Any] | None
    observed: dict[str, Any] | None
    detail: dict[str, Any] | None


class SettingChange(TypedDict):
    setting: str
    before: str | None
    after: str | None


class Entry(TypedDict):
    """One step in a finding's life. `by` and `reason` are free text."""

    kind: EntryKind
    at: UnixTime
    by: str | None
    reason: str | None
    cause: EntryCause | None
    changes: Annotated[list[SettingChange], Field(description="How a reaudit's rules differed.")]


class RaisedFinding(TypedDict):
    id: str
    check: str
    severity: Annotated[
        Severity, Field(description="Proof, suspicion, or something that we could not see.")
    ]
    status: Status
    game: str | None
    round: str | None
    player: NotRequired[str | None]
    stakes: NotRequired[
        Annotated[str | None, Field(description="Set on a signal about one stake tier.")]
    ]
    signature: str | None
    slot: int | None
    until_slot: NotRequired[int | None]
    expected: str | None
    observed: str | None
    message: str
    facts: Facts


class StoredFinding(RaisedFinding):
    reread: Annotated[
        Reread | None, Field(description="Whether a second reading of the chain agreed.")
    ]
    raised_at: UnixTime
    ended_at: UnixTime | None
    acknowledged: Entry | None
    accepted: Entry | None
    withdrawal: Entry | None
    notes: Annotated[list[Entry], Field(description="The latest ten. The history has them all.")]


class Finding(StoredFinding):
    time: Annotated[int | None, Field(description="When it took place, by the chain's clock.")]
    until_time: Annotated[int | None, Field(description="Later than `time` if it covers a period.")]
    raised_at_iso: IsoTime
    ended_at_iso: IsoTime | None
    time_iso: IsoTime | None
    until_time_iso: IsoTime | None
    url: Annotated[
        str, Field(description="Its page: evidence over time, history, and the rounds behind it.")
    ]


class Revocation(TypedDict):
    at: UnixTime
    by: str
    reason: str


class Acceptance(TypedDict):
    check: str
    value: Annotated[str | None, Field(description="A term's number, a code hash or an authority.")]
    game: str | None
    term: str | None
    from_slot: int
    at: UnixTime
    by: str
    reason: str
    finding: Annotated[
        str | None, Field(description="The one finding that it covers, once there is one.")
    ]
    number: int
    revoked: Revocation | None


class Transaction(TypedDict):
    slot: int | None
    signature: str
    game: str | None
    round: Annotated[str | None, Field(description="The round that it belongs to, if we know.")]


class Witness(TypedDict):
    """A game whose true picks someone vouches for. `by` is free text."""

    id: str
    signature: str | None
    round: str | None
    picks: list[int]
    cashed_out: bool | None
    by: str
    added_at: UnixTime
    retraction: Entry | None


class Play(TypedDict):
    stake: Amount | None
    payout: Amount | None
    multiplier_bps: Amount | None
    draw: Annotated[float | None, Field(description="Uniform on [0, 1) under fair play.")]
    voided_by: Literal["operator", "timeout", "unknown"] | None
    mines: list[int] | None
    revealed: list[int] | None
    bust_tile: int | None
    refund: Amount | None
    token: Annotated[
        str | None, Field(description="The mint of the amounts, where the game names it.")
    ]


class RoundFields(TypedDict):
    game: str
    round: str
    verdict: Verdict
    player: str | None
    counter: Digits
    signature: Annotated[
        str, Field(description="The commitment's transaction, or else the first seen.")
    ]
    slot: int
    time: UnixTime | None
    commitment: str | None
    start_slot: int | None
    slot_hash: str | None
    start_delay: int | None
    close_slot: int | None
    close_time: UnixTime | None
    play: Play


class Round(RoundFields):
    time_iso: IsoTime | None
    close_time_iso: IsoTime | None


class Event(TypedDict):
    name: str
    kind: str
    signature: str
    slot: int
    index: int | None
    position: int
    time: UnixTime | None
    payload: Annotated[str, Field(description="Base64, as emitted.")]
    data: dict[str, Any]


class Check(TypedDict):
    check: str
    status: Literal["passed", "failed", "not_run"]
    expected: str | None
    observed: str | None
    detail: str | None
    facts: Facts


class Alternative(TypedDict):
    slot: int
    slot_hash: Annotated[str, Field(description="From our own record of the chain.")]
    actual: bool
    passed_over: bool
    play: Play


class RoundWorking(TypedDict):
    missing: Annotated[str | None, Field(description="Why the round cannot be verified.")]
    events: list[Event]
    checks: list[Check]
    alternatives: Annotated[
        list[Alternative], Field(description="What nearby slots would have given.")
    ]


class RoundDetail(Round, RoundWorking):
    pruned: Annotated[
        bool, Field(description="The events are no longer kept, so no check is listed.")
    ]
    findings: list[Finding]
