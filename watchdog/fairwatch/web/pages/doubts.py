"""Which open warnings bear on a round, so that neither its page nor a list shows plain green."""

from bisect import bisect_right
from collections.abc import Sequence

from fairwatch.audit.casino import Casino
from fairwatch.audit.findings import Finding
from fairwatch.audit.model import Round
from fairwatch.audit.signals.wording import tier_names
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.store.findings import StoredFinding
from fairwatch.store.lookups import Lookups
from fairwatch.store.session import Session


def warnings_on(
    session: Session, casino: Casino, rounds: Sequence[Round]
) -> dict[tuple[str, str], list[StoredFinding]]:
    """By each round's game and id."""
    games, players = {each.game for each in rounds}, {each.player for each in rounds}
    signals = Lookups(session.connection).open_signals(games, players) if rounds else []
    bounds = casino.rules.signals.stake_tiers
    return {
        (round_.game, round_.id): [e for e in signals if _bears(e.finding, round_, bounds)]
        for round_ in rounds
    }


def _bears(finding: Finding, round_: Round, bounds: tuple[int, ...]) -> bool:
    """It is about the round's player, or about its game and the round may have had a part in it."""
    if finding.game != round_.game:
        return False
    if finding.player:
        return finding.player == round_.player
    play, other_tiers = round_.play, []
    if bounds and play and play.stake is not None:
        other_tiers = tier_names(bounds)
        del other_tiers[bisect_right(bounds, play.stake)]
    settled = round_.close_slot is not None and not (play and play.voided_by)
    return (
        (finding.slot or 0) <= (round_.close_slot or MAX_SLOT)
        and finding.stakes not in other_tiers
        and not (finding.check == "void_rate" and settled)
    )
