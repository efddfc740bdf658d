"""`fairwatch init`: what it writes, and its account of what it established and left out."""

import asyncio
import json
import os
import shlex
import textwrap
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, TypeVar

import msgspec
from typer import Argument, Exit, Option

from fairwatch.chain.idl import load_idl
from fairwatch.cli import options
from fairwatch.cli.logs import configure_logs
from fairwatch.cli.options import CLEAN, NOTHING_CHECKED
from fairwatch.cli.outputs import refuse_overwriting
from fairwatch.cli.terminal import counting, paint, plural, verdict_table
from fairwatch.config import load_casino, load_settings, load_settings_and_files, read_profiles
from fairwatch.config.settings import Settings
from fairwatch.engine.offline import Report
from fairwatch.engine.unseen import unseen_cheats
from fairwatch.errors import FairwatchError
from fairwatch.init import Discovery, Drafted, Wishes, describe, discover
from fairwatch.init.inference.layout import Layout
from fairwatch.init.proposal import (
    CONFIG,
    IDL,
    REJECTED_IDL,
    Trial,
    may_hold_key,
    render_files,
    render_settings,
)
from fairwatch.init.sampling import Progress, UnknownGameError, explorer_url, parse_reference
from fairwatch.rpc import Rpc, connect
from fairwatch.rpc.endpoint import RpcError
from fairwatch.text.plain import report_json
from fairwatch.text.wording import Wording, printable

T = TypeVar("T")

_DRAFTED = "game.toml", "sample.jsonl", CONFIG
_FORMAT = 1
_WIDTH = 100
_ORIGINS = {
    "inferred": "Crash as published, and Mines inferred from the sample",
    "assumed": "Crash as published, and Mines as assumed",
    "published": "as the casino publishes them",
}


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
    idl: Annotated[
        Path | None, Option("--idl", metavar="FILE", help="For a draft, if the chain has no IDL.")
    ] = None,
    assume_layout: options.AssumeLayout = False,
    force: Annotated[bool, Option("--force", help="Replace files that are there.")] = False,
    as_json: options.Json = False,
) -> None:
    """Write a configuration from one of the casino's transactions.

    Finds the program, takes its on-chain IDL if that fits, and otherwise infers the Mines layouts
    from recent games. Writes DIR/fairwatch.toml and DIR/idl.json. Exits with 3 if it could not
    infer them, and no other game was verified either. For a game that fairwatch does not know, it
    drafts DIR/game.toml, saves the sample beside it, and exits with 3.
    """
    settings = _load_settings(
        out,
        profile=profile,
        program=program,
        assume_layout=assume_layout,
        rpc=rpc,
        rpc_rate=rpc_rate,
    )
    given = load_idl(idl, may_be_empty=True) if idl else None
    try:
        outcome = _initialise(signature, settings, out, sample=sample, force=force)
    except UnknownGameError as error:
        if error.programs[1:] or settings.profile:
            raise
        _check_folder(out, force, _DRAFTED)
        [own] = error.programs
        drafted = _ask(settings, lambda rpc, told: describe(rpc, own, given, sample, told))
        _write_draft(drafted, settings, out, as_json=as_json)
        raise Exit(NOTHING_CHECKED) from None
    print(json.dumps(_to_json(outcome), indent=2) if as_json else "\n\n".join(_sections(outcome)))
    raise Exit(CLEAN if outcome.usable else NOTHING_CHECKED)


@dataclass(frozen=True)
class _Outcome:
    found: Discovery
    report: Report
    """Of the sample, under the files as they were written."""
    folder: Path
    files: list[str]
    rpc_written: bool

    @property
    def usable(self) -> bool:
        verified = any(verdicts.get("verified") for verdicts in self.report.rounds.values())
        return verified or not self.found.proposal.mines_unread


def _load_settings(folder: Path, **flags: Any) -> Settings:
    # FAIRWATCH_CONFIG and FAIRWATCH_IDL may name the very files that are yet to be written.
    settings, named = load_settings_and_files(Path(os.devnull), **flags)
    outputs = [("--out", folder / name) for name in (CONFIG, IDL)]
    refuse_overwriting(outputs, (path for path in named if path != settings.idl))
    if not settings.rpc:
        raise FairwatchError("Give a node of the casino's cluster with --rpc URL or FAIRWATCH_RPC.")
    # Only the user's own choices bind: a copy of a profile's program may be deployed elsewhere.
    unchosen = {
        name: blank
        for name, blank in (("profile", ""), ("program", None))
        if not (flags[name] or os.environ.get(f"FAIRWATCH_{name.upper()}"))
    }
    return settings.model_copy(update=unchosen)


def _initialise(
    text: str, settings: Settings, folder: Path, *, sample: int | None, force: bool
) -> _Outcome:
    """With no `settings.profile`, the transaction's events choose one."""
    reference = parse_reference(text)
    _check_folder(folder, force)
    configure_logs(settings)
    profiles = [profile for profile in read_profiles() if settings.profile in ("", profile.name)]
    wishes = Wishes(profiles, settings.program, sample, settings.assume_layout)
    found = _ask(settings, lambda rpc, told: discover(rpc, reference, wishes, told))
    general = {"explorer_url": explorer_url(found.cluster), **_node_settings(settings)}
    files = render_files(found.proposal, reference.signature, general)
    try:
        report = _write(folder, files, found, force)
    except OSError as error:
        raise FairwatchError(f"Cannot write to {folder}: {error.strerror}.") from None
    return _Outcome(found, report, folder, sorted(files), bool(general["rpc"]))


def _node_settings(settings: Settings) -> dict[str, Any]:
    secret = any(map(may_hold_key, settings.rpc_urls))
    return {"rpc": None if secret else settings.rpc_urls, "rpc_rate": settings.rpc_rate}


def _ask(settings: Settings, work: Callable[[Rpc, Progress], Awaitable[T]]) -> T:
    async def connected() -> T:
        access = settings.node_access
        async with connect(settings.rpc_urls, settings.rpc_rate, access=access, attempts=5) as rpc:
            with counting("recent transactions read") as progress:
                return await work(rpc, progress)

    try:
        return asyncio.run(connected())
    except RpcError as error:
        raise FairwatchError(f"{error}. Check --rpc, or try again later.") from None


def _write_draft(drafted: Drafted, settings: Settings, folder: Path, *, as_json: bool) -> None:
    config = render_settings({"version": 1, "description": _DRAFTED[0], **_node_settings(settings)})
    saved = b"".join(msgspec.json.encode(each) + b"\n" for each in drafted.sample)
    contents = drafted.description.encode(), saved, config.encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in zip(_DRAFTED, contents, strict=True):
            (folder / name).unlink(missing_ok=True)
            (folder / name).write_bytes(content)
    except OSError as error:
        raise FairwatchError(f"Cannot write to {folder}: {error.strerror}.") from None
    if as_json:
        told = {"version": _FORMAT, "program": drafted.program, "draft": True}
        print(
            json.dumps(told | {"files": sorted(_DRAFTED), "warnings": drafted.warnings}, indent=2)
        )
        return
    source = "its IDL and " if drafted.has_idl else ""
    text = (
        f"The program {drafted.program} plays no game that fairwatch knows. If it is a casino, "
        f"here is a draft of its description, from {source}{len(drafted.sample):,} transactions. "
        "It verifies nothing until you write the formula."
        + ("" if drafted.has_idl else " No IDL was found; give one with --idl to name the fields.")
    )
    print(*(_wrapped(printable(each), "") for each in (*drafted.warnings, text)), sep="\n\n")
    paths = shlex.join(str(folder / name) for name in _DRAFTED[:2])
    print(f"\nWrote {', '.join(_DRAFTED)}. Next:\n  fairwatch try {paths}")


def _check_folder(folder: Path, force: bool, names: Iterable[str] = (CONFIG, IDL)) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise FairwatchError(
            f"Cannot write to {folder}. Give --out a directory that you can write."
        )
    for path in map(folder.joinpath, names):
        if path.is_dir():
            raise FairwatchError(f"{path} is a directory. Choose another --out.")
        if os.path.lexists(path) and not force:
            raise FairwatchError(
                f"{path} exists. Choose another --out, or replace it with --force."
            )


def _write(folder: Path, files: dict[str, str], found: Discovery, force: bool) -> Report:
    """Load the files as `run` would, and audit the sample, before any takes its place."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".init-") as name:
        draft = Path(name)
        for file, content in files.items():
            (draft / file).write_text(content, encoding="utf-8")
        casino = load_casino(load_settings(draft / CONFIG, idl=draft / IDL))
        report = Trial(casino, found.events).report
        _check_folder(folder, force)
        for file in files:
            (draft / file).replace(folder / file)
    return report


def _to_json(outcome: _Outcome) -> dict[str, Any]:
    proposal = outcome.found.proposal
    return {
        "version": _FORMAT,
        "program": proposal.program,
        "profile": proposal.profile.name,
        "cluster": outcome.found.cluster,
        "idl": proposal.origin,
        "transactions": outcome.found.transactions,
        "inferred": {layout.name: _layout_json(layout) for layout in proposal.layouts.values()},
        "established": proposal.established,
        "assumed": proposal.assumed,
        "warnings": _warnings(outcome),
        "unseen": _unseen(outcome),
        "sample": report_json(outcome.report),
        "files": [str(outcome.folder / name) for name in outcome.files],
    }


def _layout_json(layout: Layout) -> dict[str, Any]:
    types = layout.types()
    fields = {
        name: {
            "offset": fit.spot.offset,
            "type": types[name],
            "agreeing": fit.agreeing,
            "tested": fit.tested,
        }
        for name, fit in sorted(layout.placed.items(), key=lambda placed: placed[1].spot)
    }
    return {
        "discriminator": layout.discriminator.hex(),
        "fields": fields,
        "left_out": layout.left_out,
    }


def _warnings(outcome: _Outcome) -> list[str]:
    warnings = [*outcome.found.proposal.warnings]
    if REJECTED_IDL in outcome.files:
        warnings.append(
            f"The on-chain IDL that was not used is in {outcome.folder / REJECTED_IDL}."
        )
    if not outcome.rpc_written:
        warnings.append("The RPC URL may hold a key, so it was not written. Set FAIRWATCH_RPC.")
    return warnings


def _unseen(outcome: _Outcome) -> list[dict[str, str]]:
    cheats, english = unseen_cheats(outcome.found.proposal.casino()), Wording("en")
    return [{"key": cheat.key, "text": english.value(cheat)} for cheat in cheats]


def _sections(outcome: _Outcome) -> Iterator[str]:
    found, proposal = outcome.found, outcome.found.proposal
    facts = {
        "Program": proposal.program + (f" on {found.cluster}" if found.cluster else ""),
        "Profile": proposal.profile.name,
        "Layouts": _ORIGINS.get(proposal.origin) or "t" + proposal.idl.source[1:],
        "Sample": plural(found.transactions, "recent transaction"),
    }
    yield "\n".join(f"{name:<9}{value}" for name, value in facts.items())
    yield from map(_layout_table, proposal.layouts.values())
    if proposal.established:
        yield "\n".join(_wrapped(fact, "") for fact in proposal.established)
    if proposal.assumed:
        yield _listed("Assumed, since neither the events nor the sample say:", proposal.assumed)
    if outcome.report.rounds:
        yield f"The sample under this configuration:\n{verdict_table(outcome.report.rounds)}"
    if faults := Counter(
        finding.check for finding in outcome.report.findings if finding.severity != "info"
    ):
        listed = ", ".join(f"{check} ({count})" for check, count in faults.most_common())
        yield _wrapped(f"Findings in the sample: {listed}.", "")
    if warnings := _warnings(outcome):
        yield "\n".join(
            paint("warning", "Note: ") + _wrapped(warning, " " * 6) for warning in warnings
        )
    written = ", ".join(str(outcome.folder / name) for name in outcome.files)
    if outcome.usable:
        config = shlex.quote(str(outcome.folder / CONFIG))
        yield f"Wrote {written}. Next:\n  fairwatch run --config {config}"
    else:
        yield f"Wrote {written}, but they cannot audit Mines. Use --force to replace them later."
    yield _listed("This configuration cannot see:", [cheat["text"] for cheat in _unseen(outcome)])


def _listed(heading: str, items: list[str]) -> str:
    return "\n".join([heading, *(f"  - {_wrapped(item, ' ' * 4)}" for item in items)])


def _layout_table(layout: Layout) -> str:
    lines = [f"{layout.name} ({layout.discriminator.hex()})"]
    lines.append(f"  {'field':<16}{'offset':>6}  {'type':<12}rounds that agree")
    for name, fit in _layout_json(layout)["fields"].items():
        agree = f"{fit['agreeing']} of {fit['tested']}"
        lines.append(f"  {name:<16}{fit['offset']:>6}  {_spelt(fit['type']):<12}{agree}")
    lines += (f"  {name:<16}left out: {reason}" for name, reason in layout.left_out.items())
    return "\n".join(lines)


def _spelt(idl_type: Any) -> str:
    match idl_type:
        case {"option": inner}:
            return f"Option<{inner}>"
        case {"array": [inner, size]}:
            return f"[{inner}; {size}]"
    return str(idl_type)


def _wrapped(text: str, indent: str) -> str:
    # Names from an on-chain IDL must not drive the terminal.
    plain = printable(text)
    lines = textwrap.wrap(
        plain, _WIDTH - len(indent), break_long_words=False, break_on_hyphens=False
    )
    return f"\n{indent}".join(lines)
