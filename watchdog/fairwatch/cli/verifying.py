"""The work of `fairwatch verify`."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from fairwatch.cli.options import CLEAN, FINDINGS, NOTHING_CHECKED
from fairwatch.cli.terminal import counting
from fairwatch.config import CASINOS, load_casino, load_layouts
from fairwatch.config.settings import DEFAULT_PROFILE, Settings
from fairwatch.engine.binding import Layouts
from fairwatch.engine.casino import Casino, Judgement
from fairwatch.engine.rules import Rules
from fairwatch.engine.tokens import Tokens, TokenSettings
from fairwatch.errors import FairwatchError
from fairwatch.model.rounds import Verdict
from fairwatch.verify.evidence import MAX_EVIDENCE_BYTES, Evidence, parse_evidence
from fairwatch.verify.rederivation import Rederivation, rederive, rederive_evidence

if TYPE_CHECKING:
    from fairwatch.init.sampling import Reference
    from fairwatch.rpc import Rpc
    from fairwatch.verify.on_chain import Confirmation

T = TypeVar("T")

_SYSVAR = "the node's SlotHashes sysvar"
_GRAVEST_FIRST: tuple[Verdict, ...] = ("mismatch", "unverifiable", "open", "void", "verified")


@dataclass
class Verification:
    program: str | None
    rounds: list[Rederivation]
    """Gravest first. One transaction can have a part in several."""
    terms_from: str
    layouts_from: str
    hashes_from: str
    notes: list[str] = field(default_factory=list)
    """What could not be seen."""
    evidence: Evidence | None = None
    faults: list[str] = field(default_factory=list)
    """Signs that the file was edited."""
    confirmations: list["Confirmation"] | None = None
    tokens: Tokens = field(default_factory=Tokens)

    @property
    def discredited(self) -> bool:
        """The file is at fault, so its verdict says nothing about the casino."""
        return bool(self.faults) or self.any_transaction("differs")

    def any_transaction(self, status: str) -> bool:
        return any(each.status == status for each in self.confirmations or ())

    def exit_status(self) -> int:
        if self.discredited or any(each.findings for each in self.rounds):
            return FINDINGS
        held = self.rounds and all(r.round.verdict in ("verified", "void") for r in self.rounds)
        return CLEAN if held and not self.any_transaction("unavailable") else NOTHING_CHECKED


def verify_file(
    name: str, settings: Settings, *, own_terms: bool, own_layouts: bool, on_chain: bool
) -> Verification:
    evidence = _read_evidence(name)
    program, layouts = settings.program, None
    if own_layouts:
        # An IDL without an address is still good for its layouts.
        known = settings.model_copy(update={"program": program or evidence.program})
        layouts = load_layouts(known)[1]
        program = program or layouts.at(0).address
    if program not in (None, evidence.program):
        raise FairwatchError(
            f"The evidence is about the program {evidence.program}, not {program}. "
            "Check the file's origin, or give the right --program."
        )
    casino = _compile(evidence, layouts, settings.rules() if own_terms else None)
    rederived, faults = rederive_evidence(evidence, casino)
    if own_layouts and faults and not rederive_evidence(evidence, _compile(evidence))[1]:
        raise FairwatchError(
            "The evidence's events fit its own layouts, but not yours. Check that --idl or "
            "--config is this casino's, or leave it out to see the file's layouts."
        )
    verification = Verification(
        evidence.program,
        [rederived] if rederived else [],
        terms_from="your configuration" if own_terms else "the file",
        layouts_from="your IDL" if own_layouts else "the file",
        hashes_from="the file; they rest on its author's word",
        evidence=evidence,
        faults=faults,
        tokens=Tokens.of(casino, settings.tokens),
    )
    if rederived and rederived.round.verdict != evidence.verdict:
        verification.notes += (
            f"The file lacks the events of {each.game} round {each.round}, which began in "
            f"{each.signature}. The verdict may rest on them."
            for each in evidence.related
            if not each.events
        )
    if on_chain:
        from fairwatch.verify.on_chain import confirm_events

        events = [each.to_event() for each in evidence.all_events()]
        verification.confirmations = _ask(settings, lambda rpc: confirm_events(rpc, casino, events))
    return verification


def is_configured(settings: Settings, config: Path | None) -> bool:
    """Whether the layouts are the user's own, or a profile that the user chose needs no more."""
    return (
        bool(config or os.environ.get("FAIRWATCH_CONFIG") or settings.upgrades)
        or settings.description is not None
        or settings.idl is None
        or not settings.idl.is_relative_to(CASINOS)
        or (settings.program is not None and settings.profile != DEFAULT_PROFILE)
    )


def verify_signature(
    reference: "Reference", settings: Settings, most: int, *, configured: bool
) -> Verification:
    """Unless `configured`, what the flags and the profile do not say is found on the chain."""
    from fairwatch.cli.unconfigured import set_up
    from fairwatch.rpc.endpoint import RpcError

    if not settings.rpc:
        raise FairwatchError("A signature must be looked up on a node. Give one with --rpc URL.")
    tokens = settings.tokens

    async def verify(rpc: "Rpc") -> Verification:
        verification = Verification(settings.program, [], "your configuration", "your IDL", _SYSVAR)
        try:
            if configured or settings.program:
                await _look_up(rpc, load_casino(settings), reference, most, verification, tokens)
            # A profile's published IDL may lack some of its games.
            if configured or verification.rounds:
                return verification
            try:
                setup = await set_up(rpc, reference, settings)
            except FairwatchError as error:
                verification.notes = verification.notes or [str(error)]
                return verification
            verification.terms_from = "the profile and recent transactions"
            verification.layouts_from, verification.notes = setup.layouts_from, setup.notes()
            await _look_up(
                rpc, setup.casino, reference, most, verification, tokens, setup.withhold_guess
            )
        except RpcError as error:
            verification.notes.append(
                f"The transaction could not be read ({error}). Check the signature and --rpc: it "
                "must be finalized, on this cluster, and within the node's history."
            )
        return verification

    return _ask(settings, verify)


async def _look_up(
    rpc: "Rpc",
    casino: Casino,
    reference: "Reference",
    most: int,
    verification: Verification,
    tokens: TokenSettings,
    withhold: Callable[[Judgement], str | None] = lambda _judgement: None,
) -> None:
    from fairwatch.verify.on_chain import find_rounds
    from fairwatch.verify.stored import slots_around

    verification.program, verification.tokens = casino.program, Tokens.of(casino, tokens)
    with counting("transactions read") as progress:
        found = await find_rounds(rpc, casino, reference.signature, most, progress)
    verification.notes += [*found.notes, *filter(None, map(withhold, found.judgements))]
    for judgement in found.judgements:
        nearby = slots_around(judgement.round)
        records = [each for each in found.records if each.slot in nearby]
        verification.rounds.append(rederive(casino, judgement, records))
    verification.rounds.sort(key=lambda each: _GRAVEST_FIRST.index(each.round.verdict))


def _compile(
    evidence: Evidence, layouts: Layouts | None = None, rules: Rules | None = None
) -> Casino:
    try:
        layouts = layouts or evidence.compile_layouts()
        return Casino(evidence.program, layouts, rules or evidence.compile_rules())
    except FairwatchError as error:
        # The message can quote the file, which must not drive the terminal.
        text = "".join(each if each.isprintable() else "?" for each in str(error)[:500])
        raise FairwatchError(text) from None


def _read_evidence(name: str) -> Evidence:
    if name == "-":
        return parse_evidence(sys.stdin.buffer.read(MAX_EVIDENCE_BYTES + 1), "The input")
    try:
        with Path(name).open("rb") as file:
            return parse_evidence(file.read(MAX_EVIDENCE_BYTES + 1), name)
    except OSError as error:
        # The argument is not repeated if it may be an RPC URL, which holds a key.
        shown = "The argument" if "://" in name else repr(name[:120])
        raise FairwatchError(
            f"{shown} is neither a signature (64 bytes in base58) nor a file that can be read: "
            f"{error.strerror}. Give one of a round's signatures, or its evidence file."
        ) from None


def _ask(settings: Settings, work: Callable[["Rpc"], Awaitable[T]]) -> T:
    # Imported here, so that an offline check does not pay for the network's libraries.
    from fairwatch.cli.logs import configure_logs
    from fairwatch.rpc import connect

    async def connected() -> T:
        async with connect(settings.rpc_urls, settings.rpc_rate) as rpc:
            return await work(rpc)

    configure_logs(settings)
    return asyncio.run(connected())
