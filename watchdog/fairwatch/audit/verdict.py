"""The checks that every game shares, and the verdict that a round's checks add up to."""

from fairwatch.audit.findings import SEVERITY_OF
from fairwatch.audit.game import Bound, Game
from fairwatch.audit.games import broken_game
from fairwatch.audit.lifecycle import NO_COMMITMENT, NO_START
from fairwatch.audit.model import NO_CONTEXT, Context, Round, Verdict
from fairwatch.audit.sheet import Sheet
from fairwatch.audit.values import Hash, Identifier, Name, Slot, say

_FRESH = say("history.fresh")
_UNCONFIRMED = say("missing.confirmed_layout")
_NO_RECORD = say("missing.slot_hash")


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
    if sheet.failures and _is_in_doubt(round_, context, sheet):
        round_.doubted = True
        sheet.doubt(_UNCONFIRMED)
    round_.verdict = _verdict(round_, sheet)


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
        start = next(
            each
            for each in events
            if getattr(each.data, "slot_hash", None) == round_.slot_hash
            and each.event.slot == recorded.slot
        )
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


def _is_in_doubt(round_: Round, context: Context, sheet: Sheet) -> bool:
    if round_.layouts and not context.layouts_confirmed:
        return True
    accused = any(SEVERITY_OF.get(each.name) == "critical" for each in sheet.failures)
    return accused and context.upgraded_slot is not None


def _verdict(round_: Round, sheet: Sheet) -> Verdict:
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
