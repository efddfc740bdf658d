"""Which rounds, transactions and movements of the bank a finding rests on."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from fairwatch.casinos import lost_a_step
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.casino import Casino
from fairwatch.ledger.bank_state import FlowKind
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import VERDICTS, Round, Verdict
from fairwatch.model.values import Amount, Joined, say
from fairwatch.signals.episodes import tier_names
from fairwatch.signals.terms import has_terms_of, term_in
from fairwatch.store import signals
from fairwatch.store.database import Session
from fairwatch.store.finding_lists import MOST_COUNTED, CitationFilter, Total
from fairwatch.store.ledger import FlowFilter
from fairwatch.store.lookups import Lookups
from fairwatch.store.pruning import starts_kept_from
from fairwatch.store.round_lists import Place, RoundFilter, count_rounds, rounds_page

_Test = Callable[[Round], bool]

_SETTLED: tuple[Verdict, ...] = ("verified", "unverifiable")
# For a finding about no single round: a name for its rounds, and their verdicts.
_RANGED: dict[str, tuple[str, tuple[Verdict, ...]]] = {
    "void_rate": ("voided", ("void", "open")),
    "loss_rate": ("lost", _SETTLED),
    "board_targeting": ("lost", _SETTLED),
    "lucky_player": ("won", _SETTLED),
    "start_timing": ("late", VERDICTS),
    "result_bias": ("played", _SETTLED),
    "return_shortfall": ("played", _SETTLED),
    "unaudited_activity": ("unverifiable", ("unverifiable",)),
    "rule_unconfirmed": ("unverifiable", ("unverifiable",)),
    "winnings_unpaid": ("unpaid", VERDICTS),
    "coverage_gap": ("during", VERDICTS),
    "terms_changed": ("terms", VERDICTS),
    "terms_improved": ("terms", VERDICTS),
    "payment_surplus": ("surplus", VERDICTS),
    "draw_predictable": ("played", ("verified",)),
    "program_upgraded": ("since", VERDICTS),
    "authority_changed": ("since", VERDICTS),
    "program_closed": ("stranded", ("open",)),
}
_MOVED: dict[str, tuple[FlowKind, ...]] = {
    "bank_short": ("operator_withdrawal", "unexplained", "unseen_out"),
    "unexplained_outflow": ("unexplained",),
    "winnings_unpaid": ("withdrawal", "unseen_out"),
}
_CITING = ("unaudited_activity", "event_unaudited", "logs_truncated", "rule_unconfirmed")


def movements_behind(finding: Finding) -> FlowFilter | None:
    held = finding.facts and finding.facts.observed
    if finding.check not in _MOVED or not isinstance(held, Amount):
        return None
    began = finding.slot or 0
    # What emptied a bank came before it was short, and later sweeps would bury that.
    slots = (0, began) if finding.check == "bank_short" else (began, finding.until_slot or began)
    return FlowFilter(_MOVED[finding.check], held.token, *slots)


def citations_behind(finding: Finding) -> CitationFilter | None:
    """None if no transaction is behind it but the one that it names."""
    if finding.check not in _CITING or finding.round or finding.subject == finding.signature:
        return None
    about = finding.game or ("" if ", episode" in finding.subject else finding.subject.split()[0])
    # One with no last slot sums up all that there has been.
    first = (finding.slot or 0) if finding.until_slot else 0
    return CitationFilter(finding.check, about, first, finding.until_slot or MAX_SLOT)


def kind_behind(finding: Finding) -> str:
    return _RANGED[finding.check][0] if finding.check in _RANGED and not finding.round else "named"


def is_pruned(session: Session, finding: Finding) -> bool:
    """Pruning keeps an outline of every round, but not whether it started late."""
    return kind_behind(finding) == "late" and (finding.slot or 0) < starts_kept_from(session)


def rounds_behind(
    session: Session, casino: Casino, finding: Finding, before: Place | None, limit: int
) -> tuple[list[Round], Place | None]:
    """A page of them, newest first, and the `before` of the next."""
    if kind_behind(finding) == "named":
        named = sorted(_named(session, finding), key=Place.of, reverse=True)
        left = [round_ for round_ in named if before is None or Place.of(round_) < before]
        return left[:limit], Place.of(left[limit - 1]) if len(left) > limit else None
    return rounds_page(session, casino.games, _wanted(session, casino, finding), before, limit)


def count_behind(session: Session, casino: Casino, finding: Finding) -> Total:
    if kind_behind(finding) == "named":
        count = len(_named(session, finding))
        return Total(count, exact=count < MOST_COUNTED)
    wanted = _wanted(session, casino, finding)
    if not wanted.sift:
        return count_rounds(session, casino.games, wanted)
    found, more = rounds_page(session, casino.games, wanted, None, MOST_COUNTED)
    return Total(len(found), exact=more is None and not is_pruned(session, finding))


def grown_terms(session: Session, casino: Casino, begun: list[Round]) -> Iterator[Finding]:
    """Changed terms are reported once, and their extent is the rounds that have had them since."""
    for stored in session.findings.page(statuses=["open"], check_name="terms_changed"):
        finding = stored.finding
        if (game := casino.games.get(finding.game or "")) is None:
            continue
        slots = [
            each.slot
            for each in filter(has_terms_of(finding, game.terms), begun)
            if each.game == finding.game and finding.player in (None, each.player)
        ]
        last = _replaced_at(session, finding) if slots else 0
        if count := sum((finding.slot or 0) <= slot <= last for slot in slots):
            yield replace(finding, extent=(finding.extent or 0) + count)


def _wanted(session: Session, casino: Casino, finding: Finding) -> RoundFilter:
    kind, verdicts = _RANGED[finding.check]
    first, last = finding.slot or 0, finding.until_slot or MAX_SLOT
    test = _tier_test(casino, finding)
    if kind == "stranded" or finding.subject in ("by money", "low cap"):
        first = 0
    if kind == "during":
        last = finding.until_slot or first
    if kind == "terms" and (game := casino.games.get(finding.game or "")):
        test, last = has_terms_of(finding, game.terms), _replaced_at(session, finding)
    whole = kind in ("played", "unverifiable", "during", "since", "stranded") and not finding.stakes
    sift = None if whole else partial(_sifted, session, finding, kind, test)
    return RoundFilter(finding.game, finding.player, first, last, verdicts, sift=sift)


def _replaced_at(session: Session, finding: Finding) -> int:
    """The slot in which other terms took the place of these for everyone."""
    ends = (
        later.slot or 0
        for check, whom in (("terms_changed", "everyone"), ("terms_improved", "now_usual"))
        for stored in session.findings.page(check_name=check, game=finding.game)
        if term_in(later := stored.finding) == term_in(finding)
        and (facts := later.facts)
        and facts.expected == (finding.facts and finding.facts.observed)
        and isinstance(facts.detail, Joined)
        and say(f"terms.{whom}") in facts.detail.parts
    )
    return min((slot for slot in ends if slot > (finding.slot or 0)), default=MAX_SLOT)


def _named(session: Session, finding: Finding) -> list[Round]:
    if not (finding.game and finding.round):
        holding = session.rounds.with_signature(finding.signature) if finding.signature else []
        return [stored.round for stored in holding if finding.game in (None, stored.round.game)]
    own = session.history.get(finding.game, finding.round)
    if own and own.commitment and finding.check.startswith("seed_reuse"):
        sharers = Lookups(session.connection).rounds_with_commitment(own.commitment, MOST_COUNTED)
        return [own, *(other for other in sharers if other != own)]
    return [own] if own else []


def _sifted(
    session: Session, finding: Finding, kind: str, test: _Test, rounds: list[Round]
) -> list[Round]:
    rounds = [*filter(test, rounds)]
    if kind == "voided":
        # One that is still within its time-out has not been abandoned.
        until = finding.until_slot or 0
        return [e for e in rounds if e.verdict == "void" or (e.end_slot or until + 1) <= until]
    if kind == "unpaid":
        return [each for each in rounds if each.is_unpaid]
    if kind == "surplus":
        return [each for each in rounds if each.surplus]
    if kind == "late":
        late = signals.late_among(session, rounds)
        return [round_ for round_ in rounds if (round_.game, round_.id) in late]
    if kind == "won" and finding.player and any(each.seats for each in rounds):
        return [e for e in rounds if (seat := e.seat_of(finding.player)) and seat.won]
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
