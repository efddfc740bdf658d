"""`fairwatch run`, and `alerts test`, which tries its destinations."""

import asyncio
import gc
import json
from typing import Annotated

from typer import Exit, Option, Typer

from fairwatch.alerts.messages import encode
from fairwatch.alerts.routing import Destination, build_destinations
from fairwatch.alerts.sending import Attempt, http_session
from fairwatch.cli import options
from fairwatch.cli.logs import configure_logs
from fairwatch.cli.terminal import warn
from fairwatch.config import load_casino, load_settings
from fairwatch.config.settings import Settings
from fairwatch.errors import FairwatchError
from fairwatch.model.findings import SEVERITIES
from fairwatch.roles import composer_for, serve, stop_on_signals

alerts = Typer(help="Check where alerts go.", no_args_is_help=True, rich_markup_mode=None)


def run(
    *,
    casino_flags: options.CasinoFlags,
    rpc: options.RpcUrls = None,
    ws: Annotated[
        list[str] | None,
        Option(
            "--ws",
            metavar="URL",
            help="A WebSocket endpoint; repeatable. Default: beside each --rpc.",
        ),
    ] = None,
    rpc_rate: options.RpcRate = None,
    rpc_budget: Annotated[
        int | None,
        Option("--rpc-budget", metavar="N", help="Requests a month. Default: no limit."),
    ] = None,
    from_slot: options.FromSlot = None,
    db: options.Db = None,
    listen: options.Listen = None,
    metrics_listen: Annotated[
        str | None,
        Option("--metrics-listen", metavar="HOST:PORT", help="Serve /metrics here alone."),
    ] = None,
    webhook: options.Webhooks = None,
    kafka: Annotated[
        list[str] | None,
        Option(
            "--kafka",
            metavar="HOST:PORT",
            help="A Kafka broker, to carry events between roles; repeatable.",
        ),
    ] = None,
    role: Annotated[
        list[str] | None,
        Option(
            "--role",
            metavar="ROLE",
            help="subscriber, verifier, monitor or web; repeatable. Default: all.",
        ),
    ] = None,
) -> None:
    """Follow the program, audit every round, and serve the results.

    A new database begins at the tip of the chain, unless --from-slot says otherwise. After that,
    it resumes where it stopped. The database of an earlier release is migrated first.
    """
    settings = load_settings(
        **vars(casino_flags),
        rpc=rpc,
        ws=ws,
        rpc_rate=rpc_rate,
        rpc_budget=rpc_budget,
        from_slot=from_slot,
        db=db,
        listen=listen,
        metrics_listen=metrics_listen,
        webhook=webhook,
        kafka=[broker for brokers in kafka or () for broker in brokers.split(",")],
        role=role,
    )
    casino = load_casino(settings)
    configure_logs(settings)
    # What start-up built lives for ever, so leaving it out makes a full collection cheap.
    gc.freeze()
    gc.set_threshold(10_000, 3, 3)

    async def until_signalled() -> None:
        await serve(settings, casino, stop_on_signals())

    asyncio.run(until_signalled())


@alerts.command()
def test(
    config: options.Config = None, webhook: options.Webhooks = None, as_json: options.Json = False
) -> None:
    """Send a test through every destination, and report each result.

    Exits 1 if any failed. The heartbeat URL is not called, because that would vouch for an audit
    that may not be running.
    """
    settings = load_settings(config, webhook=webhook)
    configure_logs(settings)
    results = asyncio.run(_send_everywhere(settings))
    if as_json:
        entries = [
            {
                "destination": destination.name,
                "setting": destination.origin,
                "severities": [
                    severity for severity in SEVERITIES if severity in destination.severities
                ],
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
    raise Exit(int(any(outcome.failure for _, outcome in results)))


async def _send_everywhere(settings: Settings) -> list[tuple[Destination, Attempt]]:
    message = composer_for(settings, settings.program).test()
    async with http_session() as session:
        destinations = build_destinations(settings.webhook, settings.alerts, session)
        if not destinations:
            raise FairwatchError(
                "There is no destination to test. Give --webhook URL, or a configuration that "
                "sets webhook or, under [alerts], notify."
            )
        sending = (
            destination.sender.send(message.id, encode(message)) for destination in destinations
        )
        return [*zip(destinations, await asyncio.gather(*sending), strict=True)]
