"""Flags that several commands share, and the exit statuses."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

CLEAN, FINDINGS, BAD_INPUT, NOTHING_CHECKED = range(4)
INTERNAL_ERROR = 70
Config = Annotated[Path | None, Option("--config", metavar="FILE", help="A configuration file.")]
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
Witnesses = Annotated[
    list[Path] | None,
    Option(
        "--witness", metavar="FILE", help="A CSV of games whose true picks are known; repeatable."
    ),
]
By = Annotated[
    str | None, Option("--by", metavar="NAME", help="Who you are, in public. Default: your login.")
]
Reason = Annotated[
    str | None,
    Option("--reason", "--note", "--message", "-m", metavar="TEXT", help="Why, in public."),
]


@dataclass(frozen=True)
class CasinoFlags:
    """Which casino, and how its events are read. Each field is named as its setting is."""

    config: Config = None
    profile: Annotated[
        str | None,
        Option(
            "--profile", metavar="NAME", help="The casino: mycryptocasino (default), gamba or ore."
        ),
    ] = None
    description: Annotated[
        list[str] | None,
        Option(
            "--description",
            metavar="FILE|NAME",
            help="A game described in TOML; repeatable. It needs no profile and no IDL.",
        ),
    ] = None
    idl: Annotated[
        Path | None, Option("--idl", metavar="FILE", help="The program's Anchor IDL.")
    ] = None
    program: Program = None
    assume_layout: AssumeLayout = False


@dataclass(frozen=True)
class NodeFlags:
    rpc: RpcUrls = None
    rpc_rate: RpcRate = None


@dataclass(frozen=True)
class RangeFlags(NodeFlags):
    from_slot: FromSlot = None
    to_slot: Annotated[
        int | None, Option("--to-slot", metavar="N", min=0, help="The last slot. Default: the tip.")
    ] = None
    save: Annotated[
        Path | None,
        Option(
            "--save",
            metavar="FILE",
            help="With --rpc: keep the transactions here. What it holds is not fetched again.",
        ),
    ] = None

    @property
    def given(self) -> bool:
        return bool(self.rpc or self.save) or (self.from_slot, self.to_slot) != (None, None)

    def settings(self) -> dict[str, Any]:
        return {"rpc": self.rpc, "rpc_rate": self.rpc_rate, "from_slot": self.from_slot}


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer takes one parameter for each flag, so show it a dataclass parameter's fields."""
    groups: dict[str, Any] = {}
    flags: list[Parameter] = []
    for parameter in signature(command).parameters.values():
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            groups[parameter.name] = group
            flags += signature(group).parameters.values()
        else:
            flags.append(parameter)

    def call(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(*(values.pop(field.name) for field in fields(group)))
        command(**values)

    call.__doc__ = command.__doc__
    vars(call)["__signature__"] = Signature([f.replace(kind=f.KEYWORD_ONLY) for f in flags])
    return call
