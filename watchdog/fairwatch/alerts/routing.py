"""Turn the settings into destinations whose names are safe to show, and hand them the outbox."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal

import aiohttp
from pydantic import SecretStr

from fairwatch.alerts.sending import Sender, Webhook
from fairwatch.clock import steady_time
from fairwatch.config.settings import AlertSettings, key_bytes
from fairwatch.errors import FairwatchError
from fairwatch.model.findings import Finding, Severity
from fairwatch.store.alerts import AlertQueue, Change, Destinations, Outbox, Registration
from fairwatch.store.database import Session

Kind = Literal["webhook", "notify"]

STAGE = "alerts"
FORGET_AFTER_SECONDS = 7 * 86_400

_BATCH = 1000
# About a minute.
_LIVE_SLOTS = 150
# Destinations seen this close to the last one were in the same configuration.
_SEEN_TOGETHER_SECONDS = 60


@dataclass
class Destination:
    name: str
    """The service and a digest of the URL, so it is the same wherever the URL is listed."""
    kind: Kind
    origin: str
    """Where the settings first give it."""
    sender: Sender = field(repr=False)
    severities: set[Severity] = field(default_factory=set)
    stalls: bool = False


def build_destinations(
    webhooks: Sequence[SecretStr], settings: AlertSettings, session: aiohttp.ClientSession
) -> list[Destination]:
    """A URL that is given twice is one destination, which gets what either place asks for."""
    key = key_bytes(settings.signing_key) if settings.signing_key else None
    groups: list[tuple[Kind, str, Sequence[SecretStr], list[Severity], bool]] = [
        ("webhook", "webhook", webhooks, settings.severities, True),
        ("notify", "alerts.notify", settings.notify, settings.severities, True),
    ]
    for number, route in enumerate(settings.routes, 1):
        place, wants = f"alerts.routes #{number}", (route.severities, route.stalls)
        groups.append(("webhook", f"{place} webhook", route.webhook, *wants))
        groups.append(("notify", f"{place} notify", route.notify, *wants))
    found: dict[tuple[Kind, str], Destination] = {}
    for kind, place, urls, severities, stalls in groups:
        for number, secret in enumerate(urls, 1):
            url, origin = secret.get_secret_value(), f"{place} #{number}"
            if (kind, url) not in found:
                service, sender = (
                    ("webhook", Webhook(session, url, key))
                    if kind == "webhook"
                    else _notifier(url, origin)
                )
                name = f"{service}-{sha256(url.encode()).hexdigest()[:8]}"
                found[kind, url] = Destination(name, kind, origin, sender)
            found[kind, url].severities.update(severities)
            found[kind, url].stalls |= stalls
    return [*found.values()]


def _notifier(url: str, origin: str) -> tuple[str, Sender]:
    # Apprise is slow to load, and many never need it.
    from fairwatch.alerts.notify import Notifier

    try:
        notifier = Notifier(url)
    except ValueError:
        raise FairwatchError(
            f"{origin} is not a URL that Apprise can use: the service is unknown, or a part is "
            "missing or malformed. `apprise --details` lists each service's forms. "
            "A plain JSON receiver belongs under webhook."
        ) from None
    return notifier.service, notifier


def enrol(session: Session, ours: Sequence[Destination]) -> None:
    """At start-up. A new URL in the place of an old one is owed what the old one was."""
    session.lock(STAGE)
    table = Destinations(session.connection)
    known, names = table.all(), {destination.name for destination in ours}
    lately = max((old.seen_at for old in known), default=0) - _SEEN_TOGETHER_SECONDS
    gone = [old for old in known if old.name not in names and old.seen_at >= lately]
    for new in map(_registration, ours):
        table.register(new)
        alike = [old for old in gone if old.kind == new.kind]
        if alike and all(old.name != new.name for old in known):
            closest = max(alike, key=lambda old: old.severities == new.severities)
            table.inherit(new, closest.name)
            gone.remove(closest)
    table.retry_at_once(names)


def renew(session: Session, ours: Sequence[Destination]) -> list[str]:
    """Keep our destinations registered. Remove and return those that nobody serves any more."""
    session.lock(STAGE)
    table = Destinations(session.connection)
    for destination in ours:
        table.register(_registration(destination))
    long_ago = steady_time() - FORGET_AFTER_SECONDS
    abandoned = [known.name for known in table.all() if known.seen_at < long_ago]
    for name in abandoned:
        table.remove(name)
    return abandoned


def route(session: Session) -> None:
    """Do a bounded piece of the work."""
    session.lock(STAGE)
    changes = Outbox(session.connection).take(_BATCH)
    live_from = _live_from(session)
    behind = is_catching_up(session)
    for destination in Destinations(session.connection).all():
        queue = AlertQueue(session.connection, destination.name)
        stages = queue.stages(change.stored.finding.id for change in changes)
        moved, dropped = [], []
        for change in changes:
            finding = change.stored.finding
            old = stages.get(finding.id)
            new = _next_stage(old, change, finding.severity in destination.severities)
            if new and new != old:
                moved.append((finding, new, _is_live(finding, live_from, behind)))
            elif old and not new:
                dropped.append(finding.id)
        queue.put(moved, steady_time())
        queue.forget(dropped)


def is_catching_up(session: Session) -> bool:
    return session.coverage.audited_slot() < _live_from(session)


def _live_from(session: Session) -> int:
    checkpoint = session.coverage.checkpoint()
    return (checkpoint.chain_slot if checkpoint else 0) - _LIVE_SLOTS


def _is_live(finding: Finding, live_from: int, behind: bool) -> bool:
    if finding.slot is not None and finding.slot >= live_from:
        return True
    # A warning can be news about old slots, as when a round is overdue. A mismatch cannot.
    return not behind and finding.severity != "critical"


def _next_stage(stage: str | None, change: Change, wanted: bool) -> str | None:
    status = change.stored.status
    # To begin again without having ended, it has outgrown its acknowledgement.
    if (stage, status) == ("heard", "open") and change.began and wanted and not change.ended:
        return "firing"
    if stage in ("heard", "resolved"):
        return "heard" if status == "open" else "resolved"
    # What happened and has stopped is still told. What does not hold never is.
    if status == "withdrawn":
        return None
    return "firing" if stage or (change.began and wanted) else None


def _registration(destination: Destination) -> Registration:
    severities = sorted(destination.severities)
    return Registration(destination.name, destination.kind, severities, steady_time())
