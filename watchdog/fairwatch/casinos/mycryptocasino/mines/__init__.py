"""Judge a round of Mines: 25 tiles, committed at the start and revealed at the settlement."""

from collections.abc import Iterable

from fairwatch.casinos.mycryptocasino.mines.board import (
    BoardOdds,
    Cell,
    Picks,
    board_lines,
    tiles_of,
)
from fairwatch.casinos.mycryptocasino.mines.events import (
    EVENTS,
    MinesRules,
    Settle,
    Start,
    unseen_in_mines,
)
from fairwatch.chain.events import Event
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.games import mines
from fairwatch.model.game import Bound, Carried, Game, Paint, Replay, Term
from fairwatch.model.lifecycle import (
    NO_START,
    check_close_follows,
    check_commitment,
    check_single_close,
    split_rounds,
)
from fairwatch.model.rounds import ASSUMED_TIMEOUT_SLOTS, Context, Money, Play, Round
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import (
    Amount,
    Count,
    Edge,
    Joined,
    Number,
    Phrase,
    Tile,
    Tiles,
    Value,
    say,
)

# A day of the shortest slots. Any longer, and a round could be kept open for good.
_LONGEST_TIMEOUT = 432_000
_CASH_OUT, _BUST = say("mines.outcome.cash_out"), say("mines.outcome.bust")
_MAY_BE_CAPPED = say("mines.missing.cap")


class Mines(Game):
    name = "mines"
    needs_slots = False
    takes_witnesses = True
    events = EVENTS
    steps = BoardOdds()
    pays = {"settle": "payout", "cancel": "refund"}
    stakes = {"start": "stake"}
    rules_type = MinesRules
    rules: MinesRules

    def __init__(self, rules: MinesRules) -> None:
        super().__init__(rules)
        self.terms = (
            Term("edge_bps", Edge, most=rules.edge_bps, better="lower"),
            Term("max_payout", Amount, rules.max_payout, better="higher"),
            Term("timeout_slots", Count, rules.timeout_slots, _LONGEST_TIMEOUT),
        )

    def split(self, events: list[Bound]) -> list[list[Bound]]:
        return split_rounds(events, ("start",))

    def text_picture(self, play: Play, paint: Paint) -> Iterable[str]:
        return board_lines(picks, paint) if (picks := self.picks(play)) else ()

    def unseen(self, carried: Carried) -> Iterable[Phrase]:
        return unseen_in_mines(self.rules, carried)

    def picks(self, play: Play) -> Picks | None:
        return Picks._make(play.steps) if play.steps else None

    def tiles(self, picks: Picks, events: list[Bound]) -> list[Cell]:
        """For picture.html: the declared board, against the one that the seed gives."""
        return tiles_of(picks, _seeds_board(events))

    def replay(self, round_: Round, events: list[Bound], picks: int) -> Replay | None:
        record = round_.remains.steps if round_.remains else round_.play and round_.play.steps
        if not record or round_.doubted:
            return None
        declared = Picks._make(record)
        # A verified round, which may have been pruned of its events, declared the seed's board.
        board = declared.board if round_.verdict == "verified" else _seeds_board(events)
        if not board:
            return None
        due = 0 if picks & board else None
        if due is None and round_.terms and round_.money and (stake := round_.money.stake):
            edge, cap, _ = round_.terms
            edge = self.rules.edge_bps if edge is None else edge
            reached = mines.multiplier_bps(board.bit_count(), picks.bit_count(), edge)
            due = mines.payout(stake, reached, self.rules.max_payout if cap is None else cap)
        return Replay(board, self.steps.choices(record), declared.revealed, due)

    def what_if(self, events: list[Bound], slot_hash: bytes) -> Play | None:
        """The same tiles on the other board. The order of the picks is not on the chain."""
        settle: Settle | None = next((each.data for each in events if each.kind == "settle"), None)
        if settle is None or not 0 < (mine_count := settle.board.bit_count()) < mines.TILES:
            return None
        board = mines.board(settle.seed, slot_hash, settle.user, settle.nonce, mine_count)
        touched = (settle.revealed or 0) | (0 if settle.bust is None else 1 << settle.bust)
        return Play(
            steps=Picks(board, touched & ~board, min(mines.tiles(touched & board), default=None))
        )

    def judge(self, round_: Round, events: list[Bound], context: Context, sheet: Sheet) -> None:
        opening = events[0] if events[0].kind == "start" else None
        closes = events[1:] if opening else events
        start: Start | None = opening.data if opening else None
        play = round_.play = Play()
        money = round_.money = Money(start.stake if start else None)
        if start:
            self._describe_start(round_, play, start)
        if not closes:
            return
        close = closes[0]
        round_.close_slot, round_.close_time = close.event.slot, close.event.time
        if close.kind == "cancel":
            money.refund = close.data.refund
            play.top_multiplier_bps = self._top_multiplier_bps(start) if start else None
            _judge_cancel(round_, play, start, close, sheet)
        else:
            check_commitment(sheet, opening, close)
            self._judge_settle(play, money, start, close.data, close.event, sheet)
        if opening:
            check_close_follows(sheet, opening, close)
        else:
            sheet.missing = NO_START
        check_single_close(sheet, closes)

    def _describe_start(self, round_: Round, play: Play, start: Start) -> None:
        round_.commitment, round_.slot_hash = start.commitment, start.slot_hash
        round_.start_slot = round_.slot
        round_.terms = start.edge_bps, start.max_payout, start.timeout_slots
        declared, accepted = start.timeout_slots, self.rules.timeout_slots
        if declared is not None and declared <= (
            _LONGEST_TIMEOUT if accepted is None else accepted
        ):
            accepted = declared
        elif accepted is None:
            accepted, round_.deadline_assumed = ASSUMED_TIMEOUT_SLOTS, True
        round_.deadline = min(round_.slot + accepted, MAX_SLOT)
        play.fair_return, play.risk = 1 - self._edge(start) / 10_000, start.mines

    def _top_multiplier_bps(self, start: Start) -> float | None:
        """Of a cleared board, under the cap. A cancel reveals no seed, so nothing less is sure."""
        if not (start.stake and start.mines and 0 < start.mines < mines.TILES):
            return None
        top = mines.multiplier_bps(start.mines, mines.TILES - start.mines, self._edge(start))
        return max(mines.payout(start.stake, top, self._cap(start)), 0) * 10_000 / start.stake

    def _edge(self, start: Start) -> int:
        return self.rules.edge_bps if start.edge_bps is None else start.edge_bps

    def _cap(self, start: Start) -> int | None:
        return self.rules.max_payout if start.max_payout is None else start.max_payout

    def _judge_settle(
        self,
        play: Play,
        money: Money,
        start: Start | None,
        settle: Settle,
        event: Event,
        sheet: Sheet,
    ) -> None:
        if start:
            sheet.compare("entropy_mismatch", event, start.slot_hash, settle.slot_hash)
            _check_terms(start, settle, event, sheet)
        mine_count = _mine_count(start, settle)
        _check_board(settle, mine_count, event, sheet)
        coherent = _check_outcome(settle, event, sheet)
        money.payout = settle.payout
        if money.stake is None:
            money.stake = settle.stake
        play.multiplier_bps = (
            None if settle.multiplier_bps is None else float(settle.multiplier_bps)
        )
        if settle.revealed is not None and settle.bust_tile is not None:
            play.steps = Picks(settle.board, settle.revealed, settle.bust)
        if start is None or not coherent:
            reason = say("mines.missing.outcome") if start else NO_START
            sheet.lack("multiplier_mismatch", reason)
            sheet.skip("payout_mismatch", reason)
        else:
            edge, cap = self._edge(start), self._cap(start)
            reached = _check_multiplier(settle, mine_count, edge, event, sheet)
            _check_payout(start, settle, reached, cap, event, sheet)
            play.short = sheet.missing is _MAY_BE_CAPPED
            if sheet.failures and not play.short:
                money.due = _winnings(start, settle, edge, cap)


def _winnings(start: Start, settle: Settle, edge_bps: int, cap: int | None) -> int | None:
    """A cash-out, on the terms of its start. After a false bust, nobody knows what came next."""
    mine_count = start.mines or _mine_count(start, settle)
    board, stake = _derived_board(settle, mine_count), start.stake or settle.stake
    if not (settle.won and board and stake) or settle.revealed is None or settle.revealed & board:
        return None
    try:
        reached = mines.multiplier_bps(mine_count, settle.revealed.bit_count(), edge_bps)
    except ValueError:
        return None
    return mines.payout(stake, reached, cap)


def _judge_cancel(
    round_: Round, play: Play, start: Start | None, cancel: Bound, sheet: Sheet
) -> None:
    if round_.deadline is None or round_.deadline_assumed:
        play.voided_by = "unknown"
    else:
        play.voided_by = "operator" if cancel.event.slot < round_.deadline else "timeout"
    if start is None:
        sheet.lack("refund_mismatch", NO_START)
    elif start.stake is None or cancel.data.refund is None:
        sheet.skip("refund_mismatch", say("mines.missing.refund"))
    else:
        sheet.compare("refund_mismatch", cancel.event, start.stake, cancel.data.refund)


def _terms(mine_count: int | None, stake: int | None) -> Value:
    terms = (
        None if mine_count is None else say("mines.terms.count", n=Count(mine_count)),
        None if stake is None else say("mines.terms.stake", amount=Amount(stake)),
    )
    return Joined(tuple(filter(None, terms)), ", ")


def _check_terms(start: Start, settle: Settle, event: Event, sheet: Sheet) -> None:
    """Only terms that both events carry can be compared."""
    has_mines = start.mines is not None and settle.mines is not None
    has_stake = start.stake is not None and settle.stake is not None
    agreed = start.mines if has_mines else None, start.stake if has_stake else None
    declared = settle.mines if has_mines else None, settle.stake if has_stake else None
    if not (has_mines or has_stake):
        sheet.skip("terms_mismatch", say("mines.missing.terms"))
    elif agreed != declared or sheet.keeps_passes:
        sheet.compare("terms_mismatch", event, _terms(*agreed), _terms(*declared))


def _mine_count(start: Start | None, settle: Settle) -> int:
    if settle.mines is not None:
        return settle.mines
    return start.mines if start and start.mines else settle.board.bit_count()


def _derived_board(settle: Settle, mine_count: int) -> int | None:
    if not 1 <= mine_count < mines.TILES:
        return None
    return mines.board(settle.seed, settle.slot_hash, settle.user, settle.nonce, mine_count)


def _seeds_board(events: list[Bound]) -> int | None:
    settle = next((each.data for each in events if each.kind == "settle"), None)
    start = next((each.data for each in events if each.kind == "start"), None)
    return _derived_board(settle, _mine_count(start, settle)) if settle else None


def _check_board(settle: Settle, mine_count: int, event: Event, sheet: Sheet) -> None:
    if derived := _derived_board(settle, mine_count):
        sheet.compare("board_mismatch", event, Tiles(derived), Tiles(settle.board))
    else:
        declared = say("mines.terms.count", n=Count(mine_count))
        sheet.require("board_mismatch", event, False, say("mines.terms.possible"), declared)


def _check_outcome(settle: Settle, event: Event, sheet: Sheet) -> bool:
    revealed, bust, won = settle.revealed or 0, settle.bust, settle.won
    if revealed >> mines.TILES:
        fault = say("mines.outcome.on_board"), say("mines.outcome.revealed", tiles=Tiles(revealed))
    elif revealed & settle.board:
        mined = Tiles(revealed & settle.board)
        fault = say("mines.outcome.all_safe"), say("mines.outcome.mines_on", tiles=mined)
    elif bust is not None and not settle.board >> bust & 1:
        fault = say("mines.outcome.mine_on_bust"), say("mines.outcome.no_mine_on", tile=Tile(bust))
    elif settle.is_win is not None and settle.is_win > 1:
        flag = Number(settle.is_win)
        fault = say("mines.outcome.valid_flag"), say("mines.outcome.flag", flag=flag)
    elif won and bust is not None:
        declared = say("mines.outcome.win_with_bust", tile=Tile(bust))
        fault = say("mines.outcome.win_without_bust"), declared
    elif won is False and bust is None and settle.bust_tile is not None:
        fault = say("mines.outcome.loss_with_bust"), say("mines.outcome.loss_without_bust")
    elif settle.revealed is None or settle.bust_tile is None:
        sheet.skip("outcome_mismatch", say("mines.missing.picks"))
        return True
    else:
        outcome = _CASH_OUT if bust is None else _BUST
        return sheet.compare("outcome_mismatch", event, outcome, outcome)
    return sheet.require("outcome_mismatch", event, False, *fault)


def _check_multiplier(
    settle: Settle, mine_count: int, edge_bps: int, event: Event, sheet: Sheet
) -> int | None:
    """Return the multiplier that the picks reached, if that can be told."""
    if settle.revealed is None:
        sheet.lack("multiplier_mismatch", say("mines.missing.revealed"))
        return None
    try:
        reached = mines.multiplier_bps(mine_count, settle.revealed.bit_count(), edge_bps)
    except ValueError:
        sheet.lack("multiplier_mismatch", say("mines.missing.board"))
        return None
    if settle.multiplier_bps is None:
        sheet.lack("multiplier_mismatch", say("mines.missing.multiplier"))
    else:
        expected = 0 if settle.multiplier_bps == 0 and not settle.won else reached
        sheet.compare("multiplier_mismatch", event, expected, settle.multiplier_bps)
    return reached


def _check_payout(
    start: Start, settle: Settle, reached: int | None, cap: int | None, event: Event, sheet: Sheet
) -> None:
    paid, won = settle.payout, settle.won
    if paid is None or won is None:
        sheet.skip("payout_mismatch", say("mines.missing.payout"))
        return
    if not won:
        sheet.compare("payout_mismatch", event, 0, paid)
        return
    if reached and start.stake and paid == mines.payout(start.stake, reached, cap):
        sheet.compare("payout_mismatch", event, paid, paid)
        return
    # Where the stake or the multiplier is already in dispute, a payout that follows from either
    # version is no second fault.
    due = [
        mines.payout(stake, multiplier, cap)
        for stake in (settle.stake, start.stake)
        for multiplier in (settle.multiplier_bps, reached)
        if stake is not None and multiplier is not None
    ]
    if not due:
        sheet.skip("payout_mismatch", say("mines.missing.stake"))
    elif paid not in due and cap is None and 0 < paid < due[0]:
        sheet.lack("payout_mismatch", _MAY_BE_CAPPED)
    else:
        sheet.compare("payout_mismatch", event, paid if paid in due else due[0], paid)
