"""The work of `fairwatch init`."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairwatch.cli.logs import configure_logs
from fairwatch.cli.outputs import refuse_overwriting
from fairwatch.cli.terminal import counting
from fairwatch.config import (
    load_casino,
    load_settings,
    load_settings_and_files,
    read_profiles,
)
from fairwatch.config.settings import Settings
from fairwatch.engine.offline import Report
from fairwatch.errors import FairwatchError
from fairwatch.init import Discovery, Wishes, discover
from fairwatch.init.proposal import CONFIG, IDL, Trial, may_hold_key, render_files
from fairwatch.init.sampling import Reference, explorer_url, parse_reference
from fairwatch.rpc import connect
from fairwatch.rpc.endpoint import RpcError


@dataclass(frozen=True)
class SetUp:
    found: Discovery
    report: Report
    """Of the sample, under the files as they were written."""
    folder: Path
    files: list[str]
    rpc_written: bool

    @property
    def usable(self) -> bool:
        verified = any(each.get("verified") for each in self.report.rounds.values())
        return verified or not self.found.proposal.mines_unread


def load_init_settings(folder: Path, **flags: Any) -> Settings:
    # FAIRWATCH_CONFIG and FAIRWATCH_IDL may name the very files that are yet to be written.
    settings, named = load_settings_and_files(Path(os.devnull), **flags)
    outputs = [("--out", folder / each) for each in (CONFIG, IDL)]
    refuse_overwriting(outputs, (each for each in named if each != settings.idl))
    if not settings.rpc:
        raise FairwatchError("Give a node of the casino's cluster with --rpc URL or FAIRWATCH_RPC.")
    # Only the user's own choices bind: a copy of a profile's program may be deployed elsewhere.
    unchosen = {
        name: blank
        for name, blank in (("profile", ""), ("program", None))
        if not (flags[name] or os.environ.get(f"FAIRWATCH_{name.upper()}"))
    }
    return settings.model_copy(update=unchosen)


def initialise(
    text: str, settings: Settings, folder: Path, *, sample: int | None, force: bool
) -> SetUp:
    """With no `settings.profile`, the transaction's events choose one."""
    reference = parse_reference(text)
    _check_folder(folder, force)
    configure_logs(settings)
    profiles = [each for each in read_profiles() if settings.profile in ("", each.name)]
    wishes = Wishes(profiles, settings.program, sample, settings.assume_layout)
    try:
        found = asyncio.run(_discover(settings, reference, wishes))
    except RpcError as error:
        raise FairwatchError(f"{error}. Check --rpc, or try again later.") from None
    rpc_written = not any(map(may_hold_key, settings.rpc_urls))
    general = {
        "explorer_url": explorer_url(found.cluster),
        "rpc": settings.rpc_urls if rpc_written else None,
        "rpc_rate": settings.rpc_rate,
    }
    files = render_files(found.proposal, reference.signature, general)
    try:
        report = _write(folder, files, found, force)
    except OSError as error:
        raise FairwatchError(f"Cannot write to {folder}: {error.strerror}.") from None
    return SetUp(found, report, folder, sorted(files), rpc_written)


async def _discover(settings: Settings, reference: Reference, wishes: Wishes) -> Discovery:
    async with connect(settings.rpc_urls, settings.rpc_rate, attempts=5) as rpc:
        with counting("recent transactions read") as progress:
            return await discover(rpc, reference, wishes, progress)


def _check_folder(folder: Path, force: bool) -> None:
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise FairwatchError(
            f"Cannot write to {folder}. Give --out a directory that you can write."
        )
    for path in (folder / CONFIG, folder / IDL):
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
