"""From one of a casino's transactions to a configuration that audits it, by asking a node."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from fairwatch.chain.events import Event, Reading
from fairwatch.chain.idl import Idl
from fairwatch.chain.reader import Reader
from fairwatch.chain.transaction import MalformedTransactionError, Transaction
from fairwatch.config import Profile
from fairwatch.errors import FairwatchError
from fairwatch.init.drafting import draft, oracle_calls
from fairwatch.init.inference import SETTLE, START
from fairwatch.init.payments import add_parties, add_payments
from fairwatch.init.planning import propose
from fairwatch.init.proposal import Proposal
from fairwatch.init.sampling import (
    Progress,
    Reference,
    Sample,
    UnknownGameError,
    readings_by_program,
    strangers,
    why_no_casino,
)
from fairwatch.ledger.payments import is_payment
from fairwatch.rpc import Rpc, cluster_of
from fairwatch.rpc.accounts import UnusableIdlError, fetch_anchor_idl, fetch_metadata_idl
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.transactions import fetch_transaction, well_formed

USUAL_SAMPLE = 400
LARGEST_USUAL_SAMPLE = 1200
_COMFORTABLE_GAMES = 40
_SECONDS_A_STEP = 60
_MAX_RIVALS = 4


@dataclass(frozen=True)
class Wishes:
    profiles: Sequence[Profile]
    """All of them, or the one that the user chose."""
    program: str | None = None
    sample: int | None = None
    assume_layout: bool = False


@dataclass(frozen=True)
class Discovery:
    proposal: Proposal
    events: list[Event]
    transactions: int
    cluster: str | None


async def discover(rpc: Rpc, reference: Reference, wishes: Wishes, progress: Progress) -> Discovery:
    await rpc.check_clusters(once=True)
    readings, as_text = await _read_transaction(rpc, reference)
    # Text counts only where nothing else does: a program may log what a player tells it to.
    if text_events := not _holds_play(readings, wishes) and _holds_play(as_text, wishes):
        readings = as_text
    cluster = cluster_of(rpc.genesis_hash) or reference.cluster
    explorer = _Explorer(rpc, wishes, progress, cluster, text_events)
    claims = await explorer.claims(readings)
    if not claims:
        raise why_no_casino(readings)
    found = [
        await explorer.explore(profile, program, readings.get(program, Reading([])).events)
        for program, profile in claims.items()
        if len(claims) <= _MAX_RIVALS
    ]
    if len(claims) == 1:
        return _a_casino(found[0], readings)
    # Any program can emit a casino's bytes. Only a casino also has a history of games that verify.
    proven = [rival for rival in found if rival.proposal.trial(rival.events).count("verified") > 1]
    if len(proven) != 1:
        raise FairwatchError(
            f"Several programs emit a casino's events in that transaction: {', '.join(claims)}. "
            "All but one may be forgeries. Give another signature, or choose with --program ID."
        )
    rivals = ", ".join(program for program in claims if program != proven[0].proposal.program)
    proven[0].proposal.warnings.insert(
        0, f"{rivals} also emitted a casino's event there, but has no history of games that verify."
    )
    return proven[0]


@dataclass(frozen=True)
class Drafted:
    program: str
    description: str
    sample: list[Transaction]
    has_idl: bool
    warnings: list[str]


async def describe(
    rpc: Rpc, program: str, idl: Idl | None, size: int | None, progress: Progress
) -> Drafted:
    """For a program that no profile knows."""
    idls, problems = ([idl], []) if idl else await _on_chain_idls(rpc, program)
    sample = Sample(rpc, program, progress)
    await sample.grow(size or USUAL_SAMPLE, None if size else _SECONDS_A_STEP)
    text = draft(program, sample.whole, idls[0] if idls else None)
    try:
        await sample.follow([account for account, _ in oracle_calls(sample.whole)], _SECONDS_A_STEP)
    except RpcError as error:
        problems.append(f"The sample lacks some of the oracle's answers: {error}.")
    return Drafted(program, text, sample.whole, bool(idls), problems)


async def _read_transaction(
    rpc: Rpc, reference: Reference
) -> tuple[dict[str, Reading], dict[str, Reading]]:
    """Return each program's events, and then the same with those that were written as text."""
    try:
        transaction = await fetch_transaction(rpc, reference.signature)
    except RpcError as error:
        if error.outage:
            raise
        cluster = f"{reference.cluster}, as the link says" if reference.cluster else "its cluster"
        raise FairwatchError(
            f"That transaction was not found ({error}). Check that --rpc is a node of {cluster}, "
            "and that the transaction is finalized and not older than the node's history."
        ) from None
    if transaction.failed:
        raise FairwatchError(
            "That transaction failed, so its events never happened. Give one that succeeded."
        )
    with well_formed():
        return readings_by_program(transaction), readings_by_program(transaction, text_events=True)


def _holds_play(readings: dict[str, Reading], wishes: Wishes) -> bool:
    events = (event for reading in readings.values() for event in reading.events)
    return any(profile.name_of(event.payload) for event in events for profile in wishes.profiles)


def _a_casino(found: Discovery, readings: dict[str, Reading]) -> Discovery:
    """--program may name one that merely ran beside the casino's, such as the token program."""
    proposal = found.proposal
    events = [*found.events, *readings[proposal.program].events]
    if any(proposal.profile.name_of(event.payload) for event in events):
        return found
    if proposal.trial(events).rounds:
        return found
    if proposal.program in strangers(readings):
        raise UnknownGameError([proposal.program])
    raise FairwatchError(
        f"The program {proposal.program} emitted no event of a game that fairwatch knows, in that "
        f"transaction or in its last {found.transactions:,}. Leave --program out, or give the "
        "casino's id."
    )


@dataclass
class _Explorer:
    _rpc: Rpc
    _wishes: Wishes
    _progress: Progress
    _cluster: str | None
    _text_events: bool

    async def claims(self, readings: dict[str, Reading]) -> dict[str, Profile]:
        """The programs that emitted a known event, each with the profile that knows it."""
        chosen = self._wishes.program
        emitted = {
            program: [event.payload for event in reading.events]
            for program, reading in readings.items()
            if reading.events and chosen in (None, program)
        }
        claims = {
            program: profile
            for program, payloads in emitted.items()
            for profile in self._profiles_for(program)
            if any(map(profile.name_of, payloads))
        }
        fixed = {program: own for program, own in claims.items() if own.program == program}
        if claims:
            return fixed or claims
        if chosen:
            if chosen not in readings:
                raise FairwatchError(
                    f"The program {chosen} did not run in that transaction. Leave --program out, "
                    "or give one of its own transactions."
                )
            return {chosen: self._profiles_for(chosen)[0]}
        # With discriminators of its own, only a program's IDL can say what it emitted.
        for program, payloads in [*emitted.items()][:_MAX_RIVALS]:
            idls, _ = await _on_chain_idls(self._rpc, program)
            names = {each.name for idl in idls for each in filter(None, map(idl.match, payloads))}
            for profile in self._profiles_for(program):
                if names & {*profile.event_names().values()}:
                    claims[program] = profile
        return claims

    async def explore(self, profile: Profile, program: str, given: list[Event]) -> Discovery:
        idls, problems = await _on_chain_idls(self._rpc, program)
        problems += (f"{each.source} declares no events." for each in idls if not each.events)
        idls = [each for each in idls if each.events]
        sample = Sample(self._rpc, program, self._progress, text_events=self._text_events)
        size = self._wishes.sample or USUAL_SAMPLE
        plays_mines = any(event.payload.startswith((START, SETTLE)) for event in given)
        while True:
            await sample.grow(size, None if self._wishes.sample else _SECONDS_A_STEP)
            # The given transaction may be from before an upgrade, so it is a last resort.
            events = sample.events or given
            proposal = propose(
                profile,
                program,
                events,
                idls,
                assume_layout=self._wishes.assume_layout,
                plays_mines=plays_mines,
            )
            last = self._wishes.sample or sample.exhausted or size >= LARGEST_USUAL_SAMPLE
            # From a slow node, more is asked only if there is no layout without it.
            enough = sample.cut_short and not proposal.mines_unread
            if last or enough or not _wants_more(proposal, events):
                break
            size += USUAL_SAMPLE
        if sample.cut_short and not sample.exhausted:
            problems.append(
                f"The node allows few requests, so the sample is only {sample.transactions} "
                f"transactions. Rare events may be missing from it; --sample {USUAL_SAMPLE} waits "
                "for more."
            )
        if sample.missed:
            problems.append(f"The node did not give {sample.missed} of the sample's transactions.")
        proposal.warnings[:0] = problems
        if self._text_events:
            self._accept_text_events(proposal, sample)
        casino, records = proposal.casino(), list[Event]()
        for transaction in sample.whole:
            with suppress(MalformedTransactionError):
                records += filter(is_payment, casino.reader.transaction(transaction).for_engine())
        events = events + records
        books = proposal.trial(events).books
        entries = {each.signature: casino.payments.enter(each)[0] for each in records}
        add_parties(proposal, [*entries.values()], books.parties.played_in)
        # A rule would call a win unpaid that is only waiting to be claimed.
        if books.habits.credited_since is None:
            add_payments(proposal, sample.whole)
        return Discovery(proposal, events, sample.transactions, self._cluster)

    def _accept_text_events(self, proposal: Proposal, sample: Sample) -> None:
        plain, profile = Reader(proposal.program), proposal.profile
        events = (event for whole in sample.whole for event in plain.transaction(whole).events)
        if any(profile.name_of(event.payload) for event in events):
            raise FairwatchError(
                "That transaction has a game's event only as text, and the program's recent ones "
                "are real events. It is old or forged. Give the signature of a recent game."
            )
        proposal.rules["text_events"] = True
        proposal.warnings.append(
            "The program writes its events as text, as Anchor did before 0.23, so text_events was "
            "set. If it also logs text that a player chooses, a player can forge an event."
        )

    def _profiles_for(self, program: str) -> list[Profile]:
        """A profile with a program of its own is for that one, unless the user chose it."""
        profiles = self._wishes.profiles
        own = [profile for profile in profiles if profile.program == program]
        return own or [each for each in profiles if each.program is None or len(profiles) == 1]


async def _on_chain_idls(rpc: Rpc, program: str) -> tuple[list[Idl], list[str]]:
    """The newer kind of account comes first. Also return why any could not be used."""
    idls, problems = [], []
    for fetch in (fetch_metadata_idl, fetch_anchor_idl):
        try:
            if idl := await fetch(rpc, program):
                idls.append(idl)
        except UnusableIdlError as error:
            problems.append(str(error))
        except RpcError as error:
            problems.append(f"Could not look for an on-chain IDL: {error}.")
    return idls, [*dict.fromkeys(problems)]


def _wants_more(proposal: Proposal, events: list[Event]) -> bool:
    """Other games can crowd Mines out of the sample, and cancels and capped wins are rare."""
    games = sum(event.payload.startswith(SETTLE) for event in events)
    if proposal.origin != "inferred":
        return games < _COMFORTABLE_GAMES and proposal.mines_unread
    known = {*proposal.layouts["start"].placed, *proposal.rules.get("mines", {})}
    complete = "cancel" in proposal.layouts and "max_payout" in known
    return games < _COMFORTABLE_GAMES or not complete
