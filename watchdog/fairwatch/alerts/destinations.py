"""Turn the settings into destinations, each with a name that is safe to show."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal

import aiohttp
from pydantic import SecretStr

from fairwatch.alerts.sending import Sender
from fairwatch.alerts.settings import AlertSettings, key_bytes
from fairwatch.alerts.webhook import Webhook
from fairwatch.audit.findings import Severity
from fairwatch.errors import FairwatchError

Kind = Literal["webhook", "notify"]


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
