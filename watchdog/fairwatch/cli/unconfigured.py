"""Set `verify` up as `init` would, and keep what that guessed from accusing anyone."""

from contextlib import suppress
from dataclasses import dataclass

from fairwatch.cli.terminal import counting
from fairwatch.config import read_profiles
from fairwatch.config.settings import DEFAULT_PROFILE, Settings
from fairwatch.engine.casino import Casino, Judgement
from fairwatch.init import Discovery, Wishes, discover
from fairwatch.init.sampling import Reference
from fairwatch.model.values import English
from fairwatch.rpc import Rpc
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.program import read_header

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
            names = ", ".join(each.name for each in proposal.layouts.values())
            notes.append(f"Inferred from that sample, and not published: the layouts of {names}.")
        notes += (f"From the sample: {each}" for each in proposal.established)
        notes += (f"Assumed: {each}" for each in proposal.assumed)
        notes += (f"As init would note: {each}" for each in proposal.warnings)
        # Names from an on-chain IDL must not drive the terminal.
        return ["".join(c if c.isprintable() else "?" for c in each) for each in notes]

    def withhold_guess(self, judgement: Judgement) -> str | None:
        """Make a round unverifiable if it fails by what may be our mistake, and return why."""
        failed = {each.name for each in judgement.sheet.failures}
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
        if all(
            proposal.profile.published.match(each.event.payload) for each in judgement.own_events
        ):
            return None
        if proposal.origin == "assumed":
            return "Its layouts are only assumed."
        if proposal.trial(events).misfits():
            return "Its layouts do not fit the recent transactions either."
        if judgement.round.slot >= min(each.slot for each in events):
            return None
        if self.deployed_slot is None or judgement.round.slot <= self.deployed_slot:
            return "It is older than the sample, and the program's code may have changed since."
        sampled = {*proposal.rules, *proposal.rules.get(judgement.round.game, ())}
        if any(failed & checks for term, checks in _SAMPLED_TERMS.items() if term in sampled):
            return "It is older than the sample that gave the terms, which may have changed since."
        return None


async def set_up(rpc: Rpc, reference: Reference, settings: Settings) -> Setup:
    """Raise FairwatchError where `init` would."""
    chosen = settings.profile != DEFAULT_PROFILE
    profiles = [e for e in read_profiles() if e.name == settings.profile or not chosen]
    wishes = Wishes(profiles, settings.program, assume_layout=settings.assume_layout)
    with counting("recent transactions read") as progress:
        found = await discover(rpc, reference, wishes, progress)
    deployed_slot = None
    with suppress(RpcError):
        header = await read_header(rpc, found.proposal.program)
        deployed_slot = header.deployed_slot if header else None
    return Setup(found, found.proposal.casino(), deployed_slot)
