"""What follows a game's own checks: those against other rounds, and the round's verdict."""

from fairwatch.casinos import broken_game
from fairwatch.model.findings import SEVERITY_OF
from fairwatch.model.game import Bound, Game
from fairwatch.model.lifecycle import NO_COMMITMENT, NO_START
from fairwatch.model.rounds import NO_CONTEXT, Context, Round, Verdict
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import Hash, Identifier, Name, Slot, say

_FRESH = say("history.fresh")
_NO_RECORD = say("missing.slot_hash")
_OWN_CUT = say("missing.own_cut")
# One of these fails where the events of two rounds are taken for one's.
_OF_TWO_ROUNDS = ("double_close", "commitment_mismatch", "refund_mismatch")


def conclude(
    game: Game, round_: Round, events: list[Bound], context: Context, sheet: Sheet
) -> None:
    """After the game's own checks."""
    round_.unopened = sheet.missing is NO_START or sheet.missing is NO_COMMITMENT
    if context is not NO_CONTEXT or sheet.keeps_passes:
        _check_against_history(game, round_, events, context, sheet)
    for each in events:
        if each.layout:
            round_.layouts += (each.layout,)
    if (cut := context.own_cut_slot) is not None:
        _allow_for_own_cut(round_, events, cut, sheet)
    if (
        sheet.failures
        and not sheet.missing
        and all(e.name == "double_close" for e in sheet.failures)
    ):
        first = (each for each in events if each.event.slot <= (round_.close_slot or 0))
        apart = all(e.event and e.event.slot > (round_.close_slot or 0) for e in sheet.failures)
        round_.held_layouts = tuple(each.layout for each in first if each.layout) if apart else None
    round_.verdict = verdict_of(round_, sheet)


def _allow_for_own_cut(round_: Round, events: list[Bound], cut: int, sheet: Sheet) -> None:
    """It may hold the round's start, or reopen the account and start another under its number."""
    within = round_.slot < cut < max(each.event.slot for each in events)
    if within and any(each.name in _OF_TWO_ROUNDS for each in sheet.failures):
        sheet.doubt(_OWN_CUT)
        round_.sent_by_player = True
    round_.sent_by_player |= round_.unopened and cut <= round_.slot


def _check_against_history(
    game: Game, round_: Round, events: list[Bound], context: Context, sheet: Sheet
) -> None:
    """A context names what it is about, so a stale one is ignored."""
    reuse, recorded = context.reuse, context.recorded
    if reuse and reuse.commitment == round_.commitment:
        check = "seed_reuse_consecutive" if reuse.consecutive else "seed_reuse"
        observed = say(
            "history.reused",
            commitment=Hash(reuse.commitment.hex()),
            game=Name(reuse.game, "game"),
            round=Identifier(reuse.round),
        )
        if game.accuses_of_reuse(context):
            sheet.require(check, None, False, _FRESH, observed)
    elif round_.commitment and not game.shares_commitments:
        sheet.compare("seed_reuse", None, _FRESH, _FRESH)
    if recorded and recorded.slot == round_.start_slot and round_.slot_hash:
        showing = (e for e in events if getattr(e.data, "slot_hash", None) == round_.slot_hash)
        start = min(showing, key=lambda each: abs(each.event.slot - recorded.slot))
        sheet.require(
            "slot_hash_mismatch",
            start.event,
            recorded.parent_hash == round_.slot_hash,
            recorded.parent_hash,
            round_.slot_hash,
            say("history.own_record", slot=Slot(recorded.parent_slot)),
        )
    elif round_.slot_hash:
        sheet.skip("slot_hash_mismatch", _NO_RECORD)


def doubted_from(events: list[Bound], context: Context, sheet: Sheet) -> int | None:
    """The slot of the first event whose layout or code no round has confirmed."""
    slots = [each.event.slot for each in events if each.layout and not context.layouts_confirmed]
    accused = any(SEVERITY_OF[each.name] == "critical" for each in sheet.failures)
    if accused and (upgraded := context.upgraded_slot) is not None:
        slots += (each.event.slot for each in events if each.event.slot > upgraded)
    return min(slots, default=None)


def verdict_of(round_: Round, sheet: Sheet) -> Verdict:
    for check in sheet.failures:
        if check.name not in SEVERITY_OF:
            raise broken_game(round_.game, "reports an unknown check", ValueError(check.name))
    if sheet.failures and any(SEVERITY_OF[each.name] == "critical" for each in sheet.failures):
        return "mismatch"
    if round_.close_slot is None:
        return "open"
    if sheet.missing or sheet.failures:
        return "unverifiable"
    return "void" if round_.play and round_.play.voided_by else "verified"
