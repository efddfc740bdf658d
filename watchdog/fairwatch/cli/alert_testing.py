"""`fairwatch alerts test`."""

import asyncio
import json

from fairwatch.alerts.messages import encode
from fairwatch.alerts.routing import Destination, build_destinations
from fairwatch.alerts.sending import Attempt, http_session
from fairwatch.cli.logs import configure_logs
from fairwatch.cli.terminal import warn
from fairwatch.cli.wiring.alerts import composer_for
from fairwatch.config.settings import Settings
from fairwatch.errors import FairwatchError
from fairwatch.model.findings import SEVERITIES


def try_destinations(settings: Settings, *, as_json: bool) -> int:
    """Return the exit status."""
    configure_logs(settings)
    results = asyncio.run(_send_everywhere(settings))
    if as_json:
        entries = [
            {
                "destination": destination.name,
                "setting": destination.origin,
                "severities": [each for each in SEVERITIES if each in destination.severities],
                "delivered": not outcome.failure,
                "reason": outcome.failure,
            }
            for destination, outcome in results
        ]
        print(json.dumps({"version": 1, "destinations": entries}, indent=2))
    else:
        names = max(len(destination.name) for destination, _ in results)
        origins = max(len(destination.origin) for destination, _ in results)
        for destination, outcome in results:
            result = f"FAILED: {outcome.failure}" if outcome.failure else "delivered"
            print(f"{destination.name:{names}}  {destination.origin:{origins}}  {result}")
    if settings.alerts.heartbeat_url:
        warn("The heartbeat URL was not called: only an audit that keeps up may do that.")
    return int(any(outcome.failure for _, outcome in results))


async def _send_everywhere(settings: Settings) -> list[tuple[Destination, Attempt]]:
    message = composer_for(settings, settings.program).test()
    async with http_session() as session:
        destinations = build_destinations(settings.webhook, settings.alerts, session)
        if not destinations:
            raise FairwatchError(
                "There is no destination to test. Give --webhook URL, or a configuration that "
                "sets webhook or, under [alerts], notify."
            )
        sending = (each.sender.send(message.id, encode(message)) for each in destinations)
        return [*zip(destinations, await asyncio.gather(*sending), strict=True)]
