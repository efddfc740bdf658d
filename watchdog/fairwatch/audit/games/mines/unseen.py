"""The cheats at Mines that a layout and its terms leave unseen."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fairwatch.audit.game import Carried
from fairwatch.audit.model import ASSUMED_TIMEOUT_SLOTS
from fairwatch.audit.values import Amount, Count, Edge, Phrase, say

if TYPE_CHECKING:
    from fairwatch.audit.games.mines.game import MinesRules


def unseen_in_mines(rules: "MinesRules", carried: Carried) -> Iterator[Phrase]:
    start, settle = carried["start"], carried["settle"]
    yield say("mines.unseen.picks")
    if not {"revealed_mask", "bust_tile"} <= settle:
        yield say("mines.unseen.no_picks")
    if not {"revealed_mask", "multiplier_bps"} <= settle:
        yield say("mines.unseen.no_multiplier")
    elif "edge_bps" not in start:
        yield say("mines.unseen.edge", edge=Edge(rules.edge_bps))
    if not {"mines_count", "amount"} <= start or "mines_count" not in settle:
        yield say("mines.unseen.terms")
    yield from _payouts(rules, start, settle)
    yield from _voids(rules, carried)


def _payouts(
    rules: "MinesRules", start: frozenset[str], settle: frozenset[str]
) -> Iterator[Phrase]:
    if not ("payout" in settle and "amount" in start | settle and {"is_win", "bust_tile"} & settle):
        yield say("mines.unseen.no_payout")
    elif "max_payout" not in start:
        if rules.max_payout is None:
            yield say("mines.unseen.no_cap")
        else:
            yield say("mines.unseen.cap", cap=Amount(rules.max_payout))


def _voids(rules: "MinesRules", carried: Carried) -> Iterator[Phrase]:
    if "cancel" not in carried:
        yield say("mines.unseen.no_cancel")
    elif "refund" not in carried["cancel"] or "amount" not in carried["start"]:
        yield say("mines.unseen.no_refund")
    if "timeout_slots" not in carried["start"]:
        if rules.timeout_slots is None:
            yield say("mines.unseen.assumed_timeout", slots=Count(ASSUMED_TIMEOUT_SLOTS))
        else:
            yield say("mines.unseen.timeout", slots=Count(rules.timeout_slots))
