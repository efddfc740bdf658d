from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fairwatch.cli import options


def init(
    signature: Annotated[
        str,
        Argument(
            metavar="SIGNATURE", help="Any game's transaction: its signature or an explorer's link."
        ),
    ],
    rpc: options.RpcUrls = None,
    out: Annotated[
        Path,
        Option("--out", metavar="DIR", help="Where to write. Default: here.", show_default=False),
    ] = Path(),
    sample: Annotated[
        int | None,
        Option(
            "--sample",
            metavar="N",
            min=1,
            max=10_000,
            help="Recent transactions to read. Default: 400, or up to 1,200 if too few.",
        ),
    ] = None,
    rpc_rate: options.RpcRate = None,
    profile: Annotated[
        str | None,
        Option(
            "--profile", metavar="NAME", help="The casino. Default: the one that the events show."
        ),
    ] = None,
    program: Annotated[
        str | None,
        Option("--program", metavar="ID", help="The program, if several emit a casino's events."),
    ] = None,
    assume_layout: options.AssumeLayout = False,
    force: Annotated[bool, Option("--force", help="Replace files that are there.")] = False,
    as_json: options.Json = False,
) -> None:
    """Write a configuration from one of the casino's transactions.

    Finds the program, takes its on-chain IDL if that fits, and otherwise infers the Mines layouts
    from recent games. Writes DIR/fairwatch.toml and DIR/idl.json. Exits with 3 if it could not
    infer them, and no other game was verified either.
    """
    from fairwatch.cli.init_report import print_outcome
    from fairwatch.cli.initialising import initialise, load_init_settings

    settings = load_init_settings(
        out,
        profile=profile,
        program=program,
        assume_layout=assume_layout,
        rpc=rpc,
        rpc_rate=rpc_rate,
    )
    outcome = initialise(signature, settings, out, sample=sample, force=force)
    print_outcome(outcome, as_json=as_json)
    raise Exit(options.CLEAN if outcome.usable else options.NOTHING_CHECKED)
