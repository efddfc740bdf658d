"""The message: a webhook's body, and what the text for every other service is made from."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Literal
from urllib.parse import quote
from uuid import uuid4

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fairwatch.alerts.runbook import entry_url
from fairwatch.alerts.stalls import Stall
from fairwatch.audit.findings import SEVERITIES
from fairwatch.store.alert_queue import AlertStatus, Count
from fairwatch.store.findings import StoredFinding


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
    """What to do about the gravest finding, or the stall. The first release stored none."""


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
        links = {"finding": f"{self.public_url}/findings/{finding.id}"}
        if finding.game and finding.round:
            path = f"{quote(finding.game, safe='')}/{quote(finding.round, safe=':')}"
            links["round"] = f"{self.public_url}/rounds/{path}"
        if finding.signature:
            signature = quote(finding.signature, safe="")
            links["transaction"] = self.explorer_url.replace("{signature}", signature)
        return {**stored.to_json(), "links": links}


def shortened(message: Message) -> Message:
    """For a receiver that refused it as too large. Another body needs another id."""
    half = message.findings[: len(message.findings) // 2]
    return replace(message, id=_derived_id(message.id), findings=half)


def _derived_id(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:32]


def _headline(status: AlertStatus, ranked: Sequence[Count], total: int) -> str:
    gravest = ranked[0]
    if status == "firing":
        label = gravest.severity.capitalize()
    else:
        label = "Withdrawn" if all(each.status == "withdrawn" for each in ranked) else "Resolved"
    what = gravest.check
    if gravest.game and all(each.game == gravest.game for each in ranked):
        where = f" in {gravest.game}"
    else:
        where = ""
    if total == 1:
        return f"{label}: {what}{where}"
    if any(each.check != what for each in ranked):
        return f"{label}: {total:,} findings{where}, among them {what}"
    return f"{label}: {total:,} findings of {what}{where}"
