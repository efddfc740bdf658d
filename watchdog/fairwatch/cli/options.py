"""Flags that several commands share, and the exit statuses."""

from pathlib import Path
from typing import Annotated

from typer import Option

CLEAN, FINDINGS, BAD_INPUT, NOTHING_CHECKED = range(4)
INTERNAL_ERROR = 70

Config = Annotated[Path | None, Option("--config", metavar="FILE", help="A configuration file.")]
Profile = Annotated[
    str | None,
    Option("--profile", metavar="NAME", help="The casino: mycryptocasino (default), gamba or ore."),
]
Description = Annotated[
    str | None,
    Option(
        "--description",
        metavar="FILE|NAME",
        help="A game described in TOML. It needs no profile and no IDL.",
    ),
]
Idl = Annotated[Path | None, Option("--idl", metavar="FILE", help="The program's Anchor IDL.")]
Program = Annotated[
    str | None,
    Option("--program", metavar="ID", help="The program's id. Default: the IDL's address."),
]
AssumeLayout = Annotated[
    bool,
    Option("--assume-layout", help="With no IDL, read Mines events in the layout that we assume."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
RpcUrls = Annotated[
    list[str] | None,
    Option("--rpc", metavar="URL", help="An RPC endpoint. Repeat it for failover."),
]
RpcRate = Annotated[
    float | None,
    Option(
        "--rpc-rate", metavar="N", help="Requests a second. The default fits the public endpoint."
    ),
]
FromSlot = Annotated[
    int | None, Option("--from-slot", metavar="N", help="The first slot to audit.")
]
ToSlot = Annotated[
    int | None, Option("--to-slot", metavar="N", min=0, help="The last slot. Default: the tip.")
]
Save = Annotated[
    Path | None,
    Option(
        "--save",
        metavar="FILE",
        help="With --rpc: keep the transactions here. What it holds is not fetched again.",
    ),
]
Db = Annotated[
    str | None,
    Option(
        "--db",
        metavar="URL",
        help="sqlite:///FILE or postgresql://... Default: sqlite:///fairwatch.db.",
    ),
]
Listen = Annotated[
    str | None,
    Option("--listen", metavar="HOST:PORT", help="Where to serve. Default: 127.0.0.1:8780."),
]
Webhooks = Annotated[
    list[str] | None,
    Option("--webhook", metavar="URL", help="Post findings here as JSON; repeatable."),
]
By = Annotated[
    str | None, Option("--by", metavar="NAME", help="Who you are, in public. Default: your login.")
]
Reason = Annotated[
    str | None,
    Option("--reason", "--note", "--message", "-m", metavar="TEXT", help="Why, in public."),
]
