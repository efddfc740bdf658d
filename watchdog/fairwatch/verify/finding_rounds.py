"""Which rounds, and which of the bank's movements, a finding rests on."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from fairwatch.casinos import lost_a_step
from fairwatch.engine.casino import Casino
from fairwatch.ledger.bank_state import FlowKind
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import VERDICTS, Round, Verdict
from fairwatch.model.values import Amount
from fairwatch.signals.scoring import tier_names
from fairwatch.store import signals
from fairwatch.store.database import Session
from fairwatch.store.ledger import FlowFilter
from fairwatch.store.lookups import Lookups
from fairwatch.store.round_lists import Place, RoundFilter, rounds_page

_Test = Callable[[Round], bool]

# For a finding that covers a range of slots: a name for its rounds, and their verdicts.
_RANGED: dict[str, tuple[str, tuple[Verdict, ...]]] = {
    "void_rate": ("voided", ("void", "open")),
    "loss_rate": ("lost", ("verified", "unverifiable")),
    "board_targeting": ("lost", ("verified", "unverifiable")),
    "lucky_player": ("won", ("verified", "unverifiable")),
    "start_timing": ("late", VERDICTS),
    "result_bias": ("played", ("verified", "unverifiable")),
    "return_shortfall": ("played", ("verified", "unverifiable")),
    "unaudited_activity": ("unverifiable", ("unverifiable",)),
    "rule_unconfirmed": ("unverifiable", ("unverifiable",)),
    "winnings_unpaid": ("unpaid", VERDICTS),
}
_MOVED: dict[str, tuple[FlowKind, ...]] = {
    "bank_short": ("operator_withdrawal", "unexplained", "unseen_out"),
    "unexplained_outflow": ("unexplained",),
    "winnings_unpaid": ("withdrawal", "unseen_out"),
}
_MOST_SHARERS = 25


def movements_behind(finding: Finding) -> FlowFilter | None:
    held = finding.facts and finding.facts.observed
    if finding.check not in _MOVED or not isinstance(held, Amount):
        return None
    began = finding.slot or 0
    # What emptied a bank came before it was short, and later sweeps would bury that.
    slots = (0, began) if finding.check == "bank_short" else (began, finding.until_slot or began)
    return FlowFilter(_MOVED[finding.check], held.token, *slots)


def kind_behind(finding: Finding) -> str:
    ranged = finding.check in _RANGED and finding.until_slot is not None and not finding.round
    return _RANGED[finding.check][0] if ranged else "named"


def rounds_behind(
    session: Session, casino: Casino, finding: Finding, before: Place | None, limit: int
) -> tuple[list[Round], Place | None]:
    """A page of them, newest first, and the `before` of the next."""
    if kind_behind(finding) == "named":
        named = sorted(_named(session, finding), key=Place.of, reverse=True)
        left = [round_ for round_ in named if before is None or Place.of(round_) < before]
        return left[:limit], Place.of(left[limit - 1]) if len(left) > limit else None
    kind, verdicts = _RANGED[finding.check]
    wanted = RoundFilter(finding.game, finding.player, finding.slot or 0, finding.until_slot or 0)
    sift = partial(_sifted, session, finding, kind, _tier_test(casino, finding))
    wanted = replace(wanted, verdicts=verdicts, sift=sift)
    return rounds_page(session, casino.games, wanted, before, limit)


def _named(session: Session, finding: Finding) -> list[Round]:
    if not (finding.game and finding.round):
        holding = session.rounds.with_signature(finding.signature) if finding.signature else []
        return [stored.round for stored in holding if finding.game in (None, stored.round.game)]
    own = session.history.get(finding.game, finding.round)
    if own and own.commitment and finding.check.startswith("seed_reuse"):
        sharers = Lookups(session.connection).rounds_with_commitment(own.commitment, _MOST_SHARERS)
        return [own, *(other for other in sharers if other != own)]
    return [own] if own else []


def _sifted(
    session: Session, finding: Finding, kind: str, in_tier: _Test, rounds: list[Round]
) -> list[Round]:
    rounds = [*filter(in_tier, rounds)]
    if kind == "voided":
        # One that is still within its time-out has not been abandoned.
        until = finding.until_slot or 0
        return [e for e in rounds if e.verdict == "void" or (e.end_slot or until + 1) <= until]
    if kind == "unpaid":
        return [each for each in rounds if each.is_unpaid]
    if kind == "late":
        late = signals.late_among(session, rounds)
        return [round_ for round_ in rounds if (round_.game, round_.id) in late]
    if kind in ("lost", "won"):
        return [round_ for round_ in rounds if _is_lost(round_) == (kind == "lost")]
    return rounds


def _is_lost(round_: Round) -> bool | None:
    if (play := round_.play) is None:
        return None
    if (lost := lost_a_step(round_.game, play)) is not None:
        return lost
    return None if play.payout is None else play.payout == 0


def _tier_test(casino: Casino, finding: Finding) -> _Test:
    bounds = casino.rules.signals.stake_tiers
    edges: list[float] = [0, *bounds, float("inf")]
    if finding.stakes not in (names := tier_names(bounds)):
        return lambda _round: True
    low, high = edges[names.index(finding.stakes) :][:2]
    return lambda e: e.play is not None and e.play.stake is not None and low <= e.play.stake < high
