from typing import Annotated

from typer import Option

from fairwatch.cli import options


def run(
    config: options.Config = None,
    profile: options.Profile = None,
    description: options.Description = None,
    idl: options.Idl = None,
    program: options.Program = None,
    assume_layout: options.AssumeLayout = False,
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
    import asyncio
    import gc

    from fairwatch.cli.logs import configure_logs
    from fairwatch.cli.service import serve, stop_on_signals
    from fairwatch.config import load_casino, load_settings

    settings = load_settings(
        config,
        profile=profile,
        description=description,
        idl=idl,
        program=program,
        assume_layout=assume_layout,
        rpc=rpc,
        ws=ws,
        rpc_rate=rpc_rate,
        rpc_budget=rpc_budget,
        from_slot=from_slot,
        db=db,
        listen=listen,
        metrics_listen=metrics_listen,
        webhook=webhook,
        kafka=[each for brokers in kafka or () for each in brokers.split(",")],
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


def migrate(config: options.Config = None, db: options.Db = None) -> None:
    """Migrate the database of an earlier release, as `run` does.

    Stop that release's service and back the database up first: it cannot use it afterwards.
    """
    from fairwatch.cli.records import database_as_it_stands
    from fairwatch.config import load_settings

    with database_as_it_stands(load_settings(config, db=db)) as database:
        if database.is_current():
            print(f"The database is up to date, at revision {database.revision()}.")
            return
        before = database.revision()
        database.migrate()
        print(f"Migrated the database from revision {before} to {database.revision()}.")
