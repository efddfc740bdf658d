from typing import Annotated

from typer import Option

from fairwatch.cli import options


def demo(
    listen: options.Listen = None,
    seconds: Annotated[
        float | None,
        Option("--seconds", metavar="N", min=0, help="Stop after this long. Default: at Ctrl-C."),
    ] = None,
    seed: Annotated[int, Option("--seed", metavar="N", help="Picks the simulated history.")] = 1,
) -> None:
    """Watch a simulated casino on loopback, and see planted faults being caught."""
    import asyncio

    from fairwatch.cli.demoing import run_demo

    asyncio.run(run_demo(listen, seconds, seed))
