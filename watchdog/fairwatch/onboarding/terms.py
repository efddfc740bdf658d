"""Work out the terms that no event states: the edges, and the payout cap."""

from collections import defaultdict
from collections.abc import Sequence

from fairwatch.audit.game import Bound
from fairwatch.audit.games.mines.game import Settle, Start
from fairwatch.audit.model import RoundKey
from fairwatch.chain.events import Event
from fairwatch.games import crash, mines
from fairwatch.onboarding.inference.edges import crash_eras, mines_edge, steady_edge
from fairwatch.onboarding.inference.votes import FEWEST_OF_A_KIND
from fairwatch.onboarding.proposal import Proposal
from fairwatch.onboarding.trial import read_events

_Game = tuple[Start, Settle]


def add_terms(proposal: Proposal, events: Sequence[Event]) -> None:
    bound = read_events(proposal.casino(), events)
    _add_crash_edges(proposal, [each for each in bound if each.key.game == "crash"])
    games = _settled_games([each for each in bound if each.key.game == "mines"])
    _add_mines_edge(proposal, games)
    _add_mines_cap(proposal, games)


def _add_crash_edges(proposal: Proposal, events: list[Bound]) -> None:
    rounds = [
        (each.event.slot, crash.fitting_edges(draw, each.data.point_bps))
        for each in events
        if each.kind == "finalize"
        for draw in [crash.draw(each.data.slot_hash, each.data.seed)]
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
    elif events:
        proposal.warnings.append(
            f"The sample's {len(rounds)} finished Crash rounds do not establish an edge. The "
            f"profile's {rules.edges[-1].bps} bps applies; see [crash] edges."
        )


def _settled_games(events: list[Bound]) -> list[_Game]:
    starts: dict[RoundKey, Start] = {}
    games = []
    for each in events:
        if each.kind == "start":
            starts[each.key] = each.data
        elif each.kind == "settle" and each.key in starts:
            games.append((starts.pop(each.key), each.data))
    return games


def _add_mines_edge(proposal: Proposal, games: list[_Game]) -> None:
    implied = (
        mines_edge(settle.board.bit_count(), settle.revealed.bit_count(), settle.multiplier_bps)
        for start, settle in games
        if start.edge_bps is None and settle.revealed is not None and settle.multiplier_bps
    )
    edges = [each for each in implied if each is not None]
    if (edge := steady_edge(edges)) is not None:
        proposal.table("mines")["edge_bps"] = edge
        proposal.established.append(
            f"Mines' edge is {edge} bps, on {edges.count(edge)} of {len(edges)} rounds. If the "
            "casino changes it, so must [mines] edge_bps."
        )
    elif len(edges) >= FEWEST_OF_A_KIND:
        proposal.table("mines", "events", "settle").setdefault("absent", []).append(
            "multiplier_bps"
        )
        proposal.warnings.append(
            "Mines' edge varies in the sample and no field of the start is known to hold it, so "
            "multipliers are not checked. If it changed once, try a smaller --sample."
        )
    elif edges:
        proposal.warnings.append(
            f"Too few wins to establish Mines' edge. The profile's "
            f"{proposal.profile.rules.section('mines').edge_bps} bps applies; see [mines] edge_bps."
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
