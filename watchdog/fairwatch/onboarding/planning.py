"""Choose the layouts: the program's own IDL if it fits, and otherwise what the sample proves."""

from collections.abc import Iterator, Sequence
from typing import Any

from fairwatch.audit.binding import bind
from fairwatch.audit.games.mines.game import EVENTS
from fairwatch.audit.unseen import uncounted_voids
from fairwatch.chain.events import Event
from fairwatch.chain.idl import Idl
from fairwatch.errors import FairwatchError
from fairwatch.onboarding.ignored_events import add_ignored_events
from fairwatch.onboarding.inference.layout import Layout, NotInferredError, TooFewRoundsError
from fairwatch.onboarding.inference.mines import SETTLE, START, infer_mines
from fairwatch.onboarding.profiles import Profile
from fairwatch.onboarding.proposal import Origin, Proposal
from fairwatch.onboarding.terms import add_assumptions, add_terms

_CANCEL = EVENTS["cancel"].name


def propose(
    profile: Profile,
    program: str,
    events: Sequence[Event],
    on_chain: Sequence[Idl] = (),
    *,
    assume_layout: bool = False,
    plays_mines: bool = False,
) -> Proposal:
    """`plays_mines` says that the program has Mines, even if the sample's events have none."""
    offered: list[tuple[Origin, Idl]] = [("on_chain", each) for each in on_chain]
    if assume_layout and profile.assumed:
        offered.append(("assumed", profile.assumed))
    refusals, rejected = [], None
    for origin, idl in offered:
        proposal = Proposal(profile, program, origin, _addressed(idl.document, program, idl.source))
        if not (objection := _objection(proposal, events)):
            break
        source = "The assumed layout" if origin == "assumed" else idl.source
        refusals.append(f"{source} was not used. {objection}")
        rejected = rejected or (proposal.idl if origin == "on_chain" else None)
    else:
        proposal = _from_sample(profile, program, events, plays_mines)
        add_terms(proposal, events)
        proposal.warnings += (
            f"The layouts may be out of date, so distrust these findings: {each}."
            for each in proposal.trial(events).misfits()
        )
    proposal.warnings[:0] = refusals
    proposal.rejected_idl = rejected
    add_ignored_events(proposal, events)
    if "mines" in uncounted_voids(proposal.casino()):
        proposal.warnings.append(
            "No cancel of a Mines game was found. Run init again with a --sample that reaches "
            "back to one."
        )
    add_assumptions(proposal)
    return proposal


def _objection(proposal: Proposal, events: Sequence[Event]) -> str | None:
    """Fit the settings to an IDL that was given to us, and say what is wrong with it, if any."""
    try:
        _leave_out_unreadable_dice(proposal)
        _name_the_cancel(proposal, events)
        add_terms(proposal, events)
        # The program's own IDL should know every game that the program plays.
        expected = proposal.profile if proposal.origin == "on_chain" else None
        misfits = proposal.trial(events).misfits(expected)
    except FairwatchError as error:
        return str(error).replace(proposal.idl.source, "It", 1)
    if proposal.origin == "assumed":
        proposal.warnings.append(
            "The Mines layout is assumed, as you asked. If it is wrong where the sample could not "
            "show it, honest rounds will look like mismatches."
        )
    if misfits:
        return f"It does not fit the events, or else the casino cheats wholesale: {misfits[0]}."
    return None


def _leave_out_unreadable_dice(proposal: Proposal) -> None:
    """The names of its fields are not published. That must not cost us the rest of the IDL."""
    games = proposal.profile.rules.games()
    for game in (each for each in games if each.name == "dice"):
        try:
            bind(game, proposal.idl)
        except FairwatchError as error:
            proposal.rules["only_games"] = [each.name for each in games if each is not game]
            proposal.warnings.append(f"Dice is not audited until it is in only_games. {error}")


def _name_the_cancel(proposal: Proposal, events: Sequence[Event]) -> None:
    """Its name is not published. It is the IDL's event that closes games which stay open."""
    if _CANCEL in proposal.idl.events or EVENTS["start"].name not in proposal.idl.events:
        return
    names = [*_cancel_candidates(proposal, events)]
    if len(names) == 1:
        proposal.table("mines", "events", "cancel")["name"] = names[0]
        proposal.established.append(f"The event that cancels a Mines game is {names[0]}.")


def _cancel_candidates(proposal: Proposal, events: Sequence[Event]) -> Iterator[str]:
    left_open = proposal.trial(events).count("open")
    for name, layout in proposal.idl.events.items():
        if name in proposal.profile.event_names().values() or not (
            {"user", "nonce"} <= layout.fields.keys()
        ):
            continue
        rules = proposal.rules | {"mines": {"events": {"cancel": {"name": name}}}}
        try:
            trial = Proposal(
                proposal.profile, proposal.program, proposal.origin, proposal.idl, rules
            ).trial(events)
        except FairwatchError:
            continue
        closed = left_open - trial.count("open")
        twice = sum(each.check == "double_close" for each in trial.report.findings)
        says_so = "mines" in name.lower() and "cancel" in name.lower()
        seen = any(each.payload.startswith(layout.discriminator) for each in events)
        if closed > max(twice, 0 if says_so else 1) or (says_so and (closed or not seen)):
            yield name


def _from_sample(
    profile: Profile, program: str, events: Sequence[Event], plays_mines: bool
) -> Proposal:
    proposal = Proposal(profile, program, "published", profile.published)
    names = profile.event_names()
    if START in names:
        known = [prefix for prefix, name in names.items() if name != _CANCEL]
        try:
            proposal.layouts, timeout = infer_mines(events, known)
        except NotInferredError as error:
            seen = plays_mines or any(each.payload.startswith((START, SETTLE)) for each in events)
            proposal.mines_unread = seen
            remedy = (
                "Run init again with a larger --sample, or when more games have been played."
                if isinstance(error, TooFewRoundsError)
                else "Try another --sample, or ask the casino for its IDL and set `idl` to it."
            )
            proposal.warnings.append(
                f"Mines is not audited, as its layouts could not be inferred: {error}. {remedy}"
                if seen
                else "Mines is not audited: the sample has no Mines game to infer its layouts from."
            )
    if not proposal.layouts:
        proposal.idl = _addressed(profile.published.document, program, profile.published.source)
        return proposal
    proposal.origin = "inferred"
    proposal.idl = _addressed(
        _document(_event_types(profile.published), proposal.layouts), program, "The inferred IDL"
    )
    if timeout:
        proposal.table("mines")["timeout_slots"] = timeout
        proposal.established.append(
            f"Mines' time-out is {timeout:,} slots, going by the deadline in each start."
        )
    placed = proposal.layouts["settle"].placed
    documented = (each.name for each in EVENTS["settle"].fields if each.need == "documented")
    if absent := [name for name in documented if name not in placed]:
        proposal.table("mines", "events", "settle")["absent"] = absent
    return proposal


def _event_types(idl: Idl) -> list[tuple[str, bytes, Any]]:
    """The profiles' IDLs give each event's fields in line."""
    return [
        (each["name"], idl.events[each["name"]].discriminator, each["fields"])
        for each in idl.document["events"]
    ]


def _document(published: list[tuple[str, bytes, Any]], layouts: dict[str, Layout]) -> Any:
    events = published + [
        (each.name, each.discriminator, [{"name": n, "type": t} for n, t in each.types().items()])
        for each in layouts.values()
    ]
    return {
        "metadata": {"name": "casino", "version": "0.0.0", "spec": "0.1.0"},
        "docs": ["The Mines events were inferred by `fairwatch init`. Unknown bytes are padding."],
        "instructions": [],
        "events": [{"name": name, "discriminator": [*prefix]} for name, prefix, _ in events],
        "types": [
            {"name": name, "type": {"kind": "struct", "fields": fields}}
            for name, _, fields in events
        ],
    }


def _addressed(document: Any, program: str, source: str) -> Idl:
    """An IDL built for one cluster is often published on another with its old address."""
    return Idl({"address": program} | document | {"address": program}, source)
