"""A message as plain text, for people."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

from fairwatch.alerts.messages import Message
from fairwatch.alerts.stalls import Stall

_MAX_LINE_LENGTH = 500
_MAX_COUNT_LINES = 8
# Findings hold only our own words. Should one ever not, it still cannot mention anybody, as
# @everyone or <!channel> would, nor hide a link behind other text.
_HARMLESS = str.maketrans({"@": "(at)", "<": "(", ">": ")", "[": "(", "]": ")", "`": "'"})
_NOT_REREAD = "could not be read a second time"
_CAUTIONS = {
    "warning": "This is a reason to look, not proof of cheating.",
    "info": "This is a limit of what we can see, not a fault of the casino.",
}


def text_of(message: Message, length: int) -> str:
    """Shows as many findings in full as fit the length. The rest are counted."""
    footer = f"Program {message.program}, alert {message.id[:8]}"
    if message.kind == "test":
        return f"Alerts reach this destination. Nothing is wrong.\n{message.url}"
    if message.runbook_url and message.status == "firing":
        footer = f"What to do: {message.runbook_url}\n{footer}"
    if message.stall:
        return f"{_stall(message.stall, message.status == 'firing')}\n{message.url}\n\n{footer}"
    entries = [_finding(each, message.status == "firing") for each in message.findings]
    for shown in range(len(entries), -1, -1):
        summary = [_summary(message, shown)] if message.total > max(shown, 1) else []
        text = "\n\n".join([*summary, *entries[:shown], footer])
        if len(text) <= length or message.total == 1:
            break
    return text


def _stall(stall: Stall, firing: bool) -> str:
    since = f"{datetime.fromtimestamp(stall.since, UTC):%Y-%m-%d %H:%M:%S} UTC"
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


def _finding(entry: dict[str, Any], firing: bool) -> str:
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
    return "\n".join([*map(_plain, lines), *links])


def _opening(entry: dict[str, Any], firing: bool) -> str:
    if firing:
        return str(entry["message"])
    if entry["status"] == "resolved":
        return f"The {entry['check']} that we reported has ended."
    if entry["check"] == "round_overdue":
        return "The round that we reported as overdue no longer is."
    return f"We withdraw the {entry['check']} that we reported: it does not hold."


def _plain(text: str) -> str:
    if len(text) > _MAX_LINE_LENGTH:
        text = text[: _MAX_LINE_LENGTH - 1] + "…"
    return "".join(each if each.isprintable() else " " for each in text).translate(_HARMLESS)
