"""Values, findings and links as JSON and logs give them: in English, with bare numbers."""

import time
from contextlib import suppress
from typing import Any, overload
from urllib.parse import quote

from msgspec.structs import astuple

from fairwatch.engine.offline import Report
from fairwatch.model.findings import Facts, Finding
from fairwatch.model.sheet import Check
from fairwatch.model.values import Joined, Phrase, Statistic, Tiles, Value, say
from fairwatch.signals.bounds import CONFIDENCE, Assurance
from fairwatch.text import audit_texts, shapes


@overload
def plain(value: Value) -> str: ...
@overload
def plain(value: None) -> None: ...
def plain(value: Value | None) -> str | None:
    match value:
        case Tiles():
            return plain(value.phrase())
        case Joined(parts, separator):
            return separator.join(map(plain, parts))
        case Phrase(key, blanks):
            # A text that is gone, or has other blanks now, must not cost a finding.
            with suppress(KeyError):
                text = audit_texts("en")[key].split("|")[0 if value.n == 1 else -1]
                return text.format(**{name: plain(each) for name, each in blanks.items()})
    return None if value is None else str(value)


def meaning_of(finding: Finding) -> Phrase:
    """A game may have words of its own for a check."""
    key = f"meaning.{finding.check}"
    own = f"{finding.game}.{key}"
    return contrary_meaning(finding) or say(own if own in audit_texts("en") else key)


def contrary_meaning(finding: Finding) -> Phrase | None:
    """Where the usual one misleads: a signal's count points the other way."""
    facts = finding.facts or Facts()
    hits = facts.observed.values.get("n") if isinstance(facts.observed, Phrase) else None
    about = facts.expected.values.get("expected") if isinstance(facts.expected, Phrase) else None
    due = about.values.get("n") if isinstance(about, Phrase) else None
    if not (isinstance(hits, Statistic) and isinstance(due, Statistic)):
        return None
    excess = astuple(hits)[0] - astuple(due)[0]
    if finding.check == "lucky_player":
        return say("contrary.lucky_player") if excess >= 0 else None
    if finding.check in ("loss_rate", "board_targeting", "result_bias", "start_timing"):
        return say(f"contrary.{'player' if finding.player else 'game'}") if excess < 0 else None
    return say("contrary.void_rate") if finding.check == "void_rate" and excess <= 0 else None


def message_of(finding: Finding) -> str:
    detail = finding.facts.detail if finding.facts else None
    return " ".join(filter(None, (plain(meaning_of(finding)), plain(detail))))


def facts_json(facts: Facts) -> shapes.Facts:
    expected, observed, detail = (each and each.to_json() for each in astuple(facts))
    return {"expected": expected, "observed": observed, "detail": detail}


def finding_json(finding: Finding) -> shapes.RaisedFinding:
    facts = finding.facts or Facts()
    row: shapes.RaisedFinding = {
        "id": finding.id,
        "check": finding.check,
        "severity": finding.severity,
        "status": "resolved" if finding.resolved else "open",
        "game": finding.game,
        "round": finding.round,
        "signature": finding.signature,
        "slot": finding.slot,
        "expected": plain(facts.expected),
        "observed": plain(facts.observed),
        "message": message_of(finding),
        "facts": facts_json(facts),
    }
    for name in ("player", "stakes", "until_slot"):
        if (value := getattr(finding, name)) is not None:
            row[name] = value
    return row


def check_json(check: Check) -> shapes.Check:
    facts = check.facts()
    return {
        "check": check.name,
        "status": check.status,
        "expected": plain(facts.expected),
        "observed": plain(facts.observed),
        "detail": plain(facts.detail),
        "facts": facts_json(facts),
    }


def report_json(report: Report) -> dict[str, Any]:
    return {"rounds": report.rounds, "findings": [*map(finding_json, report.findings)]}


def assurance_json(bound: Assurance) -> shapes.Assurance:
    message = f"{plain(bound.measure)}: {plain(bound.conclusion)}"
    return {
        "game": bound.game,
        "check": bound.check,
        "confidence": CONFIDENCE,
        "at_most": bound.at_most,
        "status": bound.status,
        "rounds": bound.rounds,
        "warning": bound.warning,
        "message": ". ".join(filter(None, (message, plain(bound.basis)))),
    }


def iso_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def utc_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))


def round_url(root: str, game: str, round_id: str) -> str:
    return f"{root}/rounds/{game}/{quote(round_id, safe=':')}"


def finding_url(root: str, finding_id: str) -> str:
    return f"{root}/findings/{finding_id}"


def transaction_url(explorer_url: str, signature: str) -> str:
    return explorer_url.replace("{signature}", quote(signature, safe=""))
