"""What is said of a finding or of a stall: a webhook's body, its text, and its runbook entry."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Literal, Self
from uuid import uuid4

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fairwatch.model.findings import CRITICAL_CHECKS, OVERDUE_CHECKS, SEVERITIES
from fairwatch.store.alerts import AlertStatus, Count
from fairwatch.store.findings import StoredFinding
from fairwatch.text.plain import finding_url, round_url, transaction_url, utc_time

Cause = Literal["chain_unseen", "audit_behind", "database"]

STALL = "stall"
"""The name under which the current one is stored."""

_CHAIN_FRESH_SECONDS = 30
_MESSAGES: dict[Cause, str] = {
    "chain_unseen": "We cannot see the chain move: our RPC endpoints are down or stuck, our "
    "subscriber is not running, or the cluster has halted.",
    "audit_behind": "We see the chain move, but our audit is behind it and is not catching up.",
    "database": "We cannot write to our database: it is unreachable, locked or full.",
}

_SUBJECTS = {
    "Mismatch": CRITICAL_CHECKS,
    "SeedReuse": ["seed_reuse"],
    "SeedReuseConsecutive": ["seed_reuse_consecutive"],
    "VoidRate": ["void_rate"],
    "StartTiming": ["start_timing"],
    "StatisticalSignal": [
        "loss_rate",
        "board_targeting",
        "result_bias",
        "return_shortfall",
        "lucky_player",
    ],
    "ProgramChanged": ["program_upgraded", "authority_changed", "program_closed"],
    "TermsChanged": ["terms_changed"],
    "EntropyPredictable": ["entropy_predictable", "draw_rerolled", "draw_withheld"],
    "UnauditedActivity": ["unaudited_activity"],
    "WitnessMismatch": ["witness_mismatch"],
    "NodesDisagree": ["nodes_disagree"],
    "BankShort": ["bank_short"],
    "UnexplainedOutflow": ["unexplained_outflow"],
    "WinningsUnpaid": ["winnings_unpaid"],
    "RoundOverdue": ["round_overdue"],
    "RuleUnconfirmed": ["rule_unconfirmed"],
    "CoverageGap": ["coverage_gap"],
    "EventUndecodable": ["event_undecodable", "event_unaudited"],
    "LogsTruncated": ["logs_truncated"],
    "ChainNotSeen": ["chain_unseen"],
    "AuditStalled": ["audit_behind"],
    "StoreUnreachable": ["database"],
}
ENTRY_OF = {each: f"Fairwatch{entry}" for entry, subjects in _SUBJECTS.items() for each in subjects}
"""By check, or by the cause of a stall."""


_LINE_LENGTHS = (500, 200, 100)
_MAX_COUNT_LINES = 8
# Findings hold only our own words. Should one ever not, it still cannot mention anybody, as
# @everyone or <!channel> would, nor hide a link behind other text.
_HARMLESS = str.maketrans({"@": "(at)", "<": "(", ">": ")", "[": "(", "]": ")", "`": "'"})
_NOT_REREAD = "could not be read a second time"
_CAUTIONS = {
    "warning": "This is a reason to look, not proof of cheating.",
    "info": "This is a limit of what we can see, not a fault of the casino.",
}


class Stall(Struct, frozen=True):
    """A failure of ours. It is no finding, and is never stored or counted as one."""

    cause: Cause
    since: int
    message: str

    @classmethod
    def of(cls, cause: Cause, since: float) -> Self:
        return cls(cause, int(since), _MESSAGES[cause])


class Position(Struct, frozen=True):
    chain_seen_at: float
    """0 if it never was."""
    lag_slots: int
    backfill: tuple[int, int] | None = None
    """Slots to list and transactions to fetch, if that is what the audit waits for."""


class StallDetector:
    def __init__(self, patience_seconds: float, max_lag_slots: int, now: float) -> None:
        self._patience = patience_seconds
        self._max_lag = max_lag_slots
        # What was stale before we began to look is no stall yet: a restart is given its chance.
        self._began = self._progress_at = now
        self._least_lag: int | None = None
        self._least_backlog: tuple[int, int] | None = None

    def keeps_up(self, position: Position, now: float) -> bool:
        fresh = now - position.chain_seen_at <= min(self._patience, _CHAIN_FRESH_SECONDS)
        return fresh and position.lag_slots <= self._max_lag

    def observe(self, position: Position, now: float) -> Stall | None:
        """Progress is a new low since the audit fell behind, so that mere churn is none."""
        lag, backlog, least = position.lag_slots, position.backfill, self._least_backlog
        if lag <= self._max_lag or now - position.chain_seen_at > _CHAIN_FRESH_SECONDS:
            # What piles up while the chain is unseen is measured from when it is seen again.
            self._least_lag = self._least_backlog = None
        elif backlog and (least is None or backlog < least):
            self._least_backlog = backlog
        # A backfill lists from the newest slot down, so the lag grows until it is done.
        shrank = backlog is not None and least is not None and backlog < least
        if shrank or self._least_lag is None or lag < self._least_lag:
            self._least_lag, self._progress_at = lag if lag > self._max_lag else None, now
        if now - max(position.chain_seen_at, self._began) > self._patience:
            return Stall.of("chain_unseen", position.chain_seen_at or self._began)
        if now - self._progress_at > self._patience:
            return Stall.of("audit_behind", self._progress_at)
        return None


def entry_url(runbook_url: str, subject: str) -> str:
    return f"{runbook_url}#{ENTRY_OF.get(subject, 'dealing-with-findings').lower()}"


class Message(Struct, frozen=True, kw_only=True):
    version: int = 1
    id: str
    kind: Literal["findings", "stall", "test"]
    status: AlertStatus
    text: str
    """A headline."""
    program: str | None
    url: str
    created_at: int
    total: int = 0
    counts: list[Count] = []
    """These cover all `total` findings, even where `findings` holds only the first."""
    findings: list[dict[str, Any]] = []
    stall: Stall | None = None
    runbook_url: str | None = None
    """What to do about the gravest finding, or the stall. Release 0.1.0 stored none."""
    still_open: list[str] = []
    """When resolved: those of its checks that the destination knows other open findings of."""


encode = msgspec.json.encode


decode = msgspec.json.Decoder(Message).decode


@dataclass(frozen=True)
class Composer:
    program: str | None
    public_url: str
    explorer_url: str
    runbook_url: str

    def findings(
        self, status: AlertStatus, counts: Sequence[Count], listed: Sequence[StoredFinding]
    ) -> Message:
        ranked = sorted(counts, key=lambda c: (SEVERITIES.index(c.severity), -c.count, c.check))
        total = sum(each.count for each in ranked)
        return self._message(
            kind="findings",
            status=status,
            text=_headline(status, ranked, total),
            total=total,
            counts=ranked,
            findings=[*map(self._entry, listed)],
            runbook_url=entry_url(self.runbook_url, ranked[0].check),
        )

    def stall(self, status: AlertStatus, stall: Stall) -> Message:
        text = "fairwatch has stalled" if status == "firing" else "Resolved: fairwatch works again"
        entry = entry_url(self.runbook_url, stall.cause)
        message = self._message(
            kind="stall", status=status, text=text, stall=stall, runbook_url=entry
        )
        return replace(message, id=_derived_id(self.program, stall.cause, stall.since, status))

    def test(self) -> Message:
        text = "A test from fairwatch"
        return self._message(kind="test", status="firing", text=text, runbook_url=self.runbook_url)

    def _message(self, **fields: Any) -> Message:
        url, now = self.public_url + "/", int(time.time())
        return Message(id=uuid4().hex, program=self.program, url=url, created_at=now, **fields)

    def _entry(self, stored: StoredFinding) -> dict[str, Any]:
        finding = stored.finding
        links = {"finding": finding_url(self.public_url, finding.id)}
        if finding.game and finding.round:
            links["round"] = round_url(self.public_url, finding.game, finding.round)
        if finding.signature:
            links["transaction"] = transaction_url(self.explorer_url, finding.signature)
        return {**stored.to_json(), "links": links}


def shortened(message: Message) -> Message:
    """For a receiver that cannot accept it. Another body needs another id."""
    half = message.findings[: len(message.findings) // 2]
    return replace(message, id=_derived_id(message.id), findings=half)


def incidents(message: Message) -> Iterator[tuple[str, Message]]:
    """Split a message into events, each with the key of the incident that it opens or closes.

    An incident is one check, or one cause of a stall. It closes with the last of its findings.
    """
    if message.kind == "test":
        yield from ((message.id, message), (message.id, replace(message, status="resolved")))
    if message.stall:
        yield f"fairwatch/{message.program}/{message.stall.cause}", message
    runbook = (message.runbook_url or "").rpartition("#")[0]
    for check in dict.fromkeys(each.check for each in message.counts):
        counts = [each for each in message.counts if each.check == check]
        total = sum(each.count for each in counts)
        event = replace(
            message,
            text=_headline(message.status, counts, total),
            total=total,
            counts=counts,
            findings=[each for each in message.findings if each["check"] == check],
            runbook_url=runbook and entry_url(runbook, check),
        )
        if check not in message.still_open:
            yield f"fairwatch/{message.program}/{check}", event


def _derived_id(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:32]


def _headline(status: AlertStatus, ranked: Sequence[Count], total: int) -> str:
    gravest = ranked[0]
    if status == "firing":
        label = gravest.severity.capitalize()
    else:
        label = "Withdrawn" if all(each.status == "withdrawn" for each in ranked) else "Resolved"
    what = gravest.check
    one_game = gravest.game and all(each.game == gravest.game for each in ranked)
    where = f" in {gravest.game}" if one_game else ""
    if total == 1:
        return f"{label}: {what}{where}"
    if any(each.check != what for each in ranked):
        return f"{label}: {total:,} findings{where}, among them {what}"
    return f"{label}: {total:,} findings of {what}{where}"


def text_of(message: Message, length: int) -> str:
    """The fullest text that fits. Its length is taken in bytes, which some services count."""
    for text in _texts(message):
        if len(text.encode()) <= length:
            break
    return text.encode()[: max(length, 1)].decode(errors="ignore")


def _texts(message: Message) -> Iterator[str]:
    """Ever shorter ones. Findings that are not shown are counted."""
    footer = f"Program {message.program}, alert {message.id[:8]}"
    firing = message.status == "firing"
    if message.runbook_url and firing:
        footer = f"What to do: {message.runbook_url}\n{footer}"
    if message.kind == "test":
        yield f"Alerts reach this destination. Nothing is wrong.\n{message.url}"
    elif message.stall:
        yield f"{_stall(message.stall, firing)}\n{message.url}\n\n{footer}"
    else:
        for shown in range(len(message.findings), -1, -1):
            summary = [_summary(message, shown)] if message.total > shown else []
            for width in _LINE_LENGTHS if shown == 1 else _LINE_LENGTHS[:1]:
                entries = (_finding(each, firing, width) for each in message.findings[:shown])
                yield "\n\n".join([*summary, *entries, footer])


def _stall(stall: Stall, firing: bool) -> str:
    since = utc_time(stall.since)
    if not firing:
        return f"The stall that began at {since} is over."
    return (
        f"{stall.message} This began at {since}.\n"
        "It is our own problem and says nothing about the casino. "
        "Until it ends, silence does not mean that all is well."
    )


def _summary(message: Message, shown: int) -> str:
    totals: Counter[str] = Counter()
    for each in message.counts:
        state = each.severity if message.status == "firing" else each.status
        totals[f"{each.check}{f' in {each.game}' if each.game else ''} ({state})"] += each.count
    rows = [*totals.items()]
    lines = [f"{count:,} × {_plain(kind)}" for kind, count in rows[:_MAX_COUNT_LINES]]
    if others := sum(count for _kind, count in rows[_MAX_COUNT_LINES:]):
        lines.append(f"{others:,} of other kinds")
    unread = sum(each.count for each in message.counts if each.reread == "unavailable")
    if unread and message.status == "firing":
        lines.append(f"{unread:,} of these {_NOT_REREAD}.")
    lines.append(f"{f'{shown} shown below. ' if shown else ''}More: {message.url}")
    return "\n".join(lines)


def _finding(entry: dict[str, Any], firing: bool, width: int) -> str:
    lines = [_opening(entry, firing)]
    if entry["round"]:
        lines.append(f"Round: {entry['game']} {entry['round']}")
    elif entry["game"]:
        lines.append(f"Game: {entry['game']}")
    shown = ("player", "expected", "observed", "slot") if firing else ("player",)
    lines += [
        f"{name.capitalize()}: {entry[name]}" for name in shown if entry.get(name) is not None
    ]
    if firing and entry["reread"] == "unavailable":
        lines.append(f"Its transactions {_NOT_REREAD}, so this rests on one reading.")
    if firing and entry["severity"] in _CAUTIONS:
        lines.append(_CAUTIONS[entry["severity"]])
    if firing and entry["status"] == "resolved":
        lines.append("It has since ended.")
    labels = {"finding": "Finding", "round": "Page", "transaction": "Transaction"}
    links = [f"{labels[name]}: {url}" for name, url in entry["links"].items()]
    return "\n".join([*(_plain(line, width) for line in lines), *links])


def _opening(entry: dict[str, Any], firing: bool) -> str:
    if firing:
        return str(entry["message"])
    if entry["status"] == "resolved":
        return f"The {entry['check']} that we reported has ended."
    if entry["check"] in OVERDUE_CHECKS:
        return "The round that we reported as overdue no longer is."
    return f"We withdraw the {entry['check']} that we reported: it does not hold."


def _plain(text: str, width: int = _LINE_LENGTHS[0]) -> str:
    if len(text) > width:
        text = text[: width - 1] + "…"
    return "".join(each if each.isprintable() else " " for each in text).translate(_HARMLESS)
