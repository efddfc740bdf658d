"""Choose the layouts and the terms: the program's own IDL if it fits, or what the sample proves."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from fairwatch.casinos.mycryptocasino.mines.events import EVENTS, Settle, Start
from fairwatch.chain.events import Event
from fairwatch.chain.idl import Idl
from fairwatch.config import Profile
from fairwatch.engine.binding import bind
from fairwatch.engine.unseen import carried_fields, uncounted_voids
from fairwatch.errors import FairwatchError
from fairwatch.games import crash, mines
from fairwatch.init.ignored_events import add_ignored_events
from fairwatch.init.inference import SETTLE, START, infer_mines
from fairwatch.init.inference.layout import (
    FEWEST_OF_A_KIND,
    Layout,
    NotInferredError,
    TooFewRoundsError,
)
from fairwatch.init.inference.outcome import crash_eras, mines_edge, steady_edge
from fairwatch.init.proposal import Origin, Proposal, read_events
from fairwatch.model.game import Bound
from fairwatch.model.rounds import ASSUMED_TIMEOUT_SLOTS, RoundKey

_Game = tuple[Start, Settle]
_WHOLE_STAKE_BPS = 10_000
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
    offered: list[tuple[Origin, Idl]] = [("on_chain", idl) for idl in on_chain]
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
        _add_terms(proposal, events)
        proposal.warnings += (
            f"The layouts may be out of date, so distrust these findings: {misfit}."
            for misfit in proposal.trial(events).misfits()
        )
    proposal.warnings[:0] = refusals
    proposal.rejected_idl = rejected
    add_ignored_events(proposal, events)
    if "mines" in uncounted_voids(proposal.casino()):
        proposal.warnings.append(
            "No cancel of a Mines game was found. Run init again with a --sample that reaches "
            "back to one."
        )
    _add_assumptions(proposal)
    return proposal


def _objection(proposal: Proposal, events: Sequence[Event]) -> str | None:
    """Fit the settings to an IDL that was given to us, and say what is wrong with it, if any."""
    try:
        _leave_out_unreadable_dice(proposal)
        _name_the_cancel(proposal, events)
        _add_terms(proposal, events)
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
    for game in (game for game in games if game.name == "dice"):
        try:
            bind(game, proposal.idl)
        except FairwatchError as error:
            proposal.rules["only_games"] = [other.name for other in games if other is not game]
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
    known = proposal.profile.event_names().values()
    for name, layout in proposal.idl.events.items():
        if name in known or not {"user", "nonce"} <= layout.fields.keys():
            continue
        rules = proposal.rules | {"mines": {"events": {"cancel": {"name": name}}}}
        try:
            trial = replace(proposal, rules=rules).trial(events)
        except FairwatchError:
            continue
        closed = left_open - trial.count("open")
        twice = sum(finding.check == "double_close" for finding in trial.report.findings)
        says_so = "mines" in name.lower() and "cancel" in name.lower()
        seen = any(event.payload.startswith(layout.discriminator) for event in events)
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
            seen = plays_mines or any(event.payload.startswith((START, SETTLE)) for event in events)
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
    document = _document(profile.published, proposal.layouts)
    proposal.idl = _addressed(document, program, "The inferred IDL")
    if timeout:
        proposal.table("mines")["timeout_slots"] = timeout
        proposal.established.append(
            f"Mines' time-out is {timeout:,} slots, going by the deadline in each start."
        )
    placed = proposal.layouts["settle"].placed
    documented = (field.name for field in EVENTS["settle"].fields if field.need == "documented")
    if absent := [name for name in documented if name not in placed]:
        proposal.table("mines", "events", "settle")["absent"] = absent
    return proposal


def _document(published: Idl, layouts: dict[str, Layout]) -> Any:
    # The profiles' IDLs give each event's fields in line.
    events = [
        (event["name"], published.events[event["name"]].discriminator, event["fields"])
        for event in published.document["events"]
    ]
    for layout in layouts.values():
        fields = [{"name": name, "type": kind} for name, kind in layout.types().items()]
        events.append((layout.name, layout.discriminator, fields))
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


def _add_terms(proposal: Proposal, events: Sequence[Event]) -> None:
    bound = read_events(proposal.casino(), events)
    _add_crash_edges(proposal, [event for event in bound if event.key.game == "crash"])
    games = _settled_games([event for event in bound if event.key.game == "mines"])
    _add_mines_edge(proposal, games)
    _accept_mines_edge(proposal, [event.data for event in bound if isinstance(event.data, Start)])
    _add_mines_cap(proposal, games)


def _add_crash_edges(proposal: Proposal, events: list[Bound]) -> None:
    rounds = [
        (bound.event.slot, crash.fitting_edges(draw, bound.data.point_bps))
        for bound in events
        if bound.kind == "finalize"
        for draw in [crash.draw(bound.data.slot_hash, bound.data.seed)]
    ]
    rules = proposal.profile.rules.section("crash")
    if eras := crash_eras(rounds, rules.known_edges):
        edges = [{"from_slot": era.from_slot, "bps": era.bps} for era in eras]
        proposal.table("crash")["edges"] = edges
        for era in eras:
            since = f" from slot {era.from_slot}" if era.from_slot else ""
            proposal.established.append(
                f"Crash's edge is {era.bps} bps{since}, on {era.rounds} rounds."
            )


def _settled_games(events: list[Bound]) -> list[_Game]:
    starts: dict[RoundKey, Start] = {}
    games = []
    for bound in events:
        if bound.kind == "start":
            starts[bound.key] = bound.data
        elif bound.kind == "settle" and bound.key in starts:
            games.append((starts.pop(bound.key), bound.data))
    return games


def _add_mines_edge(proposal: Proposal, games: list[_Game]) -> None:
    implied = (
        mines_edge(settle.board.bit_count(), settle.revealed.bit_count(), settle.multiplier_bps)
        for start, settle in games
        if start.edge_bps is None and settle.revealed is not None and settle.multiplier_bps
    )
    edges = [edge for edge in implied if edge is not None]
    if (edge := steady_edge(edges)) is not None:
        proposal.table("mines")["edge_bps"] = edge
        proposal.established.append(
            f"Mines' edge is {edge} bps, on {edges.count(edge)} of {len(edges)} rounds. If the "
            "casino changes it, so must [mines] edge_bps."
        )
    elif len(edges) >= FEWEST_OF_A_KIND:
        absent = proposal.table("mines", "events", "settle").setdefault("absent", [])
        absent.append("multiplier_bps")
        proposal.warnings.append(
            "Mines' edge varies in the sample and no field of the start is known to hold it, so "
            "multipliers are not checked. If it changed once, try a smaller --sample."
        )


def _accept_mines_edge(proposal: Proposal, starts: list[Start]) -> None:
    """Only the edge that most players get is accepted, so that one given to a few is reported."""
    published = proposal.profile.rules.section("mines").edge_bps
    latest = {start.user: start.edge_bps for start in starts if start.edge_bps is not None}
    players = Counter(sorted(latest.values()))
    edge = max(players, key=players.__getitem__, default=None)
    if edge is None:
        edge = proposal.rules.get("mines", {}).get("edge_bps", published)
    if published < edge < _WHOLE_STAKE_BPS:
        proposal.table("mines")["edge_bps"] = edge
        proposal.warnings.append(
            f"Mines' edge is {edge} bps, above the {published} bps that the casino publishes. It "
            "was written to [mines] edge_bps as the accepted one. Remove that line if you do not "
            "accept it."
        )


def _add_mines_cap(proposal: Proposal, games: list[_Game]) -> None:
    """One short win could be a cheat. Two that were cut to the largest payout of all show a cap."""
    dues: defaultdict[int, set[int]] = defaultdict(set)
    for start, settle in games:
        stake, multiplier, paid = start.stake, settle.multiplier_bps, settle.payout
        if start.max_payout is None and settle.won and stake and multiplier and paid:
            due = mines.payout(stake, multiplier)
            if paid <= due:
                dues[paid].add(due)
    cap = max(dues, default=0)
    if (cut := len(dues[cap] - {cap})) > 1:
        proposal.table("mines")["max_payout"] = cap
        proposal.established.append(
            f"Mines' payout cap is {cap}, on capped wins of {cut} sizes. If the casino changes it, "
            "so must [mines] max_payout."
        )


def _add_assumptions(proposal: Proposal) -> None:
    casino = proposal.casino()
    if "mines" in casino.games:
        carried = carried_fields(casino, casino.games["mines"])["start"]
        hints = proposal.layouts["start"].hints if proposal.layouts else {}
        defaults = {
            "edge_bps": f"Mines' edge: {casino.rules.section('mines').edge_bps} bps, as published.",
            "max_payout": "Mines' payout cap: none, so a win that is paid short is unverifiable.",
            "timeout_slots": f"Mines' time-out: {ASSUMED_TIMEOUT_SLOTS:,} slots.",
        }
        for name, default in defaults.items():
            if name not in carried and name not in proposal.rules.get("mines", {}):
                likely = " and ".join(f"{value:,}" for value in hints.get(name, ()))
                hint = f" The starts hold {likely}, which may be it." if likely else ""
                proposal.assumed.append(f"{default}{hint} If you know it, set [mines] {name}.")
    if "crash" in casino.games:
        rules = casino.rules.section("crash")
        if "edges" not in proposal.rules.get("crash", {}):
            proposal.assumed.append(
                f"Crash's edge: {rules.edges[-1].bps} bps. If you know it, set [crash] edges."
            )
        proposal.assumed.append(
            f"Crash's time-out: {rules.timeout_slots:,} slots. If you know it, set [crash] "
            "timeout_slots."
        )
