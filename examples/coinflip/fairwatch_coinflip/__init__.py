"""An example game for fairwatch: the player calls a coin, and the casino's seed decides it."""

from hashlib import sha256
from typing import Annotated

from msgspec import Struct

from fairwatch.plugin import (
    Bound,
    Context,
    EventSpec,
    FieldSpec,
    Game,
    GameRules,
    Money,
    Play,
    Round,
    Sheet,
    check_commitment,
    check_single_close,
    split_rounds,
)


class Bet(Struct):
    user: bytes
    nonce: int
    commitment: Annotated[bytes, FieldSpec("commit_hash", "bytes32")]
    slot_hash: bytes
    call: int
    stake: int


class Settle(Struct):
    user: bytes
    nonce: int
    seed: bytes
    face: int
    payout: int


class CoinflipRules(GameRules):
    win_bps: int = 19_600


class Coinflip(Game):
    name = "coinflip"
    events = {
        "start": EventSpec.of("CoinCalled", Bet),
        "settle": EventSpec.of("CoinLanded", Settle),
    }
    rules_type = CoinflipRules
    rules: CoinflipRules

    def split(self, events: list[Bound]) -> list[list[Bound]]:
        return split_rounds(events, ("start",))

    def judge(self, round_: Round, events: list[Bound], context: Context, sheet: Sheet) -> None:
        start = events[0] if events[0].kind == "start" else None
        closes = events[1:] if start else events
        if start:
            round_.commitment = start.data.commitment
            round_.start_slot, round_.slot_hash = round_.slot, start.data.slot_hash
        if not closes:
            return
        close = closes[0]
        round_.close_slot, round_.close_time = close.event.slot, close.event.time
        check_commitment(sheet, start, close)
        check_single_close(sheet, closes)
        if start:
            round_.play = self._judge_toss(start.data, close, sheet)
            round_.money = Money(start.data.stake, close.data.payout)

    def _judge_toss(self, bet: Bet, close: Bound, sheet: Sheet) -> Play:
        settle: Settle = close.data
        toss = int.from_bytes(sha256(settle.seed + bet.slot_hash).digest()[:4]) / 2**32
        sheet.compare("result_mismatch", close.event, int(toss >= 0.5), settle.face)
        # From the declared face, so that a wrong face is one finding and not two.
        due = bet.stake * self.rules.win_bps // 10_000 if settle.face == bet.call else 0
        sheet.compare("payout_mismatch", close.event, due, settle.payout)
        return Play(
            fair_return=self.rules.win_bps / 20_000,
            # The lower half must be the one in which the player loses.
            draw=toss if bet.call else (toss + 0.5) % 1,
        )
