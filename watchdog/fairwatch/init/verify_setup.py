"""Verify a signature. Unconfigured, guess as `init` would, but accuse nobody by a guess."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from fairwatch.config import load_casino, load_settings, read_profiles
from fairwatch.config.settings import DEFAULT_PROFILE, Settings
from fairwatch.engine.casino import Casino, Judgement
from fairwatch.engine.tokens import Tokens
from fairwatch.errors import FairwatchError
from fairwatch.init import Discovery, Wishes, discover
from fairwatch.init.sampling import ReadyCasinoError, Reference
from fairwatch.model.rounds import Verdict
from fairwatch.model.values import English
from fairwatch.rpc import Rpc
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.program import read_header
from fairwatch.text.wording import printable
from fairwatch.verify.on_chain import find_rounds
from fairwatch.verify.rederivation import rederive
from fairwatch.verify.stored import slots_around
from fairwatch.verify.verification import Verification

Counting = Callable[[str], AbstractContextManager[Callable[..., None]]]
_SYSVAR = "the node's SlotHashes sysvar"
_GRAVEST_FIRST: tuple[Verdict, ...] = ("mismatch", "unverifiable", "open", "void", "verified")
_ORIGINS = {
    "on_chain": "the program's on-chain IDL",
    "inferred": "the casino's publications, and inference",
    "assumed": "the casino's publications, and our assumption",
    "published": "the casino's publications",
}
# The terms that a sample can give, and the checks that rest on them.
_SAMPLED_TERMS = {
    "edge_bps": {"multiplier_mismatch", "payout_mismatch"},
    "max_payout": {"payout_mismatch"},
    "payments": {"payment_mismatch"},
    "ledger": {"payment_mismatch"},
}


@dataclass(frozen=True)
class Setup:
    found: Discovery
    casino: Casino
    deployed_slot: int | None
    """From when the program has had today's code, if the node says."""

    @property
    def layouts_from(self) -> str:
        return _ORIGINS[self.found.proposal.origin]

    def notes(self) -> list[str]:
        proposal = self.found.proposal
        notes = [
            f"With no configuration, the program and its layouts were found as `fairwatch init` "
            f"finds them, from {self.found.transactions:,} recent transactions. Check that "
            f"{proposal.program} is the casino's program, and not a copy.",
        ]
        if proposal.layouts:
            names = ", ".join(layout.name for layout in proposal.layouts.values())
            notes.append(f"Inferred from that sample, and not published: the layouts of {names}.")
        notes += (f"From the sample: {fact}" for fact in proposal.established)
        notes += (f"Assumed: {assumption}" for assumption in proposal.assumed)
        notes += (f"As init would note: {warning}" for warning in proposal.warnings)
        # Names from an on-chain IDL must not drive the terminal.
        return [printable(note) for note in notes]

    def withhold_guess(self, judgement: Judgement) -> str | None:
        """Make a round unverifiable if it fails by what may be our mistake, and return why."""
        failed = {check.name for check in judgement.sheet.failures}
        doubt = self._doubt(judgement, failed) if judgement.round.verdict == "mismatch" else None
        if doubt is None:
            return None
        judgement.sheet.doubt(English(doubt))
        judgement.round.verdict = "unverifiable"
        return (
            f"Round {judgement.round.id} fails {', '.join(sorted(failed))} as we read it, which "
            "proves nothing. Get the IDL and terms that held then, and give them with --config."
        )

    def _doubt(self, judgement: Judgement, failed: set[str]) -> str | None:
        proposal, events = self.found.proposal, self.found.events
        published = proposal.profile.published
        if all(published.match(bound.event.payload) for bound in judgement.own_events):
            return None
        if proposal.origin == "assumed":
            return "Its layouts are only assumed."
        if proposal.trial(events).misfits():
            return "Its layouts do not fit the recent transactions either."
        if judgement.round.slot >= min(event.slot for event in events):
            return None
        if self.deployed_slot is None or judgement.round.slot <= self.deployed_slot:
            return "It is older than the sample, and the program's code may have changed since."
        sampled = {*proposal.rules, *proposal.rules.get(judgement.round.game, ())}
        if any(failed & checks for term, checks in _SAMPLED_TERMS.items() if term in sampled):
            return "It is older than the sample that gave the terms, which may have changed since."
        return None


async def set_up(rpc: Rpc, reference: Reference, settings: Settings, counting: Counting) -> Setup:
    """Raise FairwatchError where `init` would."""
    chosen = settings.profile != DEFAULT_PROFILE
    profiles = [
        profile for profile in read_profiles() if profile.name == settings.profile or not chosen
    ]
    wishes = Wishes(profiles, settings.program, assume_layout=settings.assume_layout)
    with counting("recent transactions read") as progress:
        found = await discover(rpc, reference, wishes, progress)
    deployed_slot = None
    with suppress(RpcError):
        header = await read_header(rpc, found.proposal.program)
        deployed_slot = header.deployed_slot if header else None
    return Setup(found, found.proposal.casino(), deployed_slot)


async def verify_signature(
    rpc: Rpc,
    reference: Reference,
    settings: Settings,
    most: int,
    counting: Counting,
    *,
    configured: bool,
) -> Verification:
    """Unless `configured`, what the flags and the profile do not say is found on the chain."""

    async def look_up(
        casino: Casino, withhold: Callable[[Judgement], str | None] = lambda _: None
    ) -> None:
        verification.program = casino.program
        verification.tokens = Tokens.of(casino, settings.tokens)
        with counting("transactions read") as progress:
            found = await find_rounds(rpc, casino, reference.signature, most, progress)
        verification.programs = {game: casino.programs.of(game) for game in casino.games}
        verification.notes += [*found.notes, *filter(None, map(withhold, found.judgements))]
        for judgement in found.judgements:
            nearby = slots_around(judgement.round)
            records = [record for record in found.records if record.slot in nearby]
            verification.rounds.append(rederive(casino, judgement, records))
        verification.rounds.sort(key=lambda derived: _GRAVEST_FIRST.index(derived.round.verdict))
        for gravest in verification.rounds[:1]:
            verification.program = casino.programs.of(gravest.round.game)

    layouts_from = "your description" if settings.description else "your IDL"
    verification = Verification(settings.program, [], "your configuration", layouts_from, _SYSVAR)
    try:
        if configured or settings.program:
            await look_up(load_casino(settings))
        # A profile's published IDL may lack some of its games.
        if configured or verification.rounds:
            return verification
        try:
            setup = await set_up(rpc, reference, settings, counting)
        except ReadyCasinoError as ready:
            verification.terms_from = verification.layouts_from = f"the profile {ready.profile}"
            verification.notes = []
            await look_up(load_casino(load_settings(profile=ready.profile)))
            return verification
        except FairwatchError as error:
            verification.notes = verification.notes or [str(error)]
            return verification
        verification.terms_from = "the profile and recent transactions"
        verification.layouts_from, verification.notes = setup.layouts_from, setup.notes()
        await look_up(setup.casino, setup.withhold_guess)
    except RpcError as error:
        verification.notes.append(
            f"The transaction could not be read ({error}). Check the signature and --rpc: it "
            "must be finalized, on this cluster, and within the node's history."
        )
    return verification
