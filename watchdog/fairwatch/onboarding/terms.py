"""Work out the terms to hold the casino to, and name those that are only assumed."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from fairwatch.audit.game import Bound
from fairwatch.audit.games.mines.game import Settle, Start
from fairwatch.audit.model import ASSUMED_TIMEOUT_SLOTS, RoundKey
from fairwatch.audit.unseen import carried_fields
from fairwatch.chain.events import Event
from fairwatch.games import crash, mines
from fairwatch.onboarding.inference.edges import crash_eras, mines_edge, steady_edge
from fairwatch.onboarding.inference.votes import FEWEST_OF_A_KIND
from fairwatch.onboarding.proposal import Proposal
from fairwatch.onboarding.trial import read_events

_Game = tuple[Start, Settle]
_WHOLE_STAKE_BPS = 10_000


def add_terms(proposal: Proposal, events: Sequence[Event]) -> None:
    bound = read_events(proposal.casino(), events)
    _add_crash_edges(proposal, [each for each in bound if each.key.game == "crash"])
    games = _settled_games([each for each in bound if each.key.game == "mines"])
    _add_mines_edge(proposal, games)
    _accept_mines_edge(proposal, [each.data for each in bound if isinstance(each.data, Start)])
    _add_mines_cap(proposal, games)


def add_assumptions(proposal: Proposal) -> None:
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
                likely = " and ".join(f"{each:,}" for each in hints.get(name, ()))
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


def _accept_mines_edge(proposal: Proposal, starts: list[Start]) -> None:
    """Only the edge that most players get is accepted, so that one given to a few is reported."""
    published = proposal.profile.rules.section("mines").edge_bps
    latest = {each.user: each.edge_bps for each in starts if each.edge_bps is not None}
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
