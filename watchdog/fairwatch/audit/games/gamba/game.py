"""Judge a game of Gamba. Each settlement reveals its seed and commits to the wallet's next one.

Players write `client_seed`, and the operator writes the seeds. No text of either reaches a check.
"""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import Annotated, Any

from msgspec import Struct

from fairwatch.audit import one_shot
from fairwatch.audit.amounts import WRAPPED_SOL
from fairwatch.audit.game import Bound, Carried, EventSpec, FieldSpec, Game
from fairwatch.audit.model import Context, Money, Play, Round
from fairwatch.audit.sheet import Sheet
from fairwatch.audit.values import Amount, Hash, Phrase, Value, say
from fairwatch.chain.events import Event
from fairwatch.chain.keys import address_of
from fairwatch.games import gamba

_SHA256_HEX = re.compile("[0-9a-fA-F]{64}")
# Stored in links, so it is no text that could be reworded.
_NOT_A_HASH = "text that is no SHA-256 in hex"


class Settle(Struct, gc=False):
    user: bytes
    nonce: int
    rng_seed: str
    next_seed_hash: Annotated[str, FieldSpec("next_rng_seed_hashed", "text")]
    client_seed: str
    bet: list[int]
    result_index: int
    multiplier_bps: int
    wager: int
    payout: int
    token_mint: bytes | None
    creator_fee: int | None
    gamba_fee: int | None
    pool_fee: int | None
    jackpot_fee: int | None
    jackpot_payout_to_user: int | None

    @property
    def extras(self) -> list[int]:
        """The fees and the jackpot, which we believe to be apart from the payout."""
        fees = self.creator_fee, self.gamba_fee, self.pool_fee, self.jackpot_fee
        return [each for each in (*fees, self.jackpot_payout_to_user) if each]


class Gamba(Game):
    """A round's link is `[the hash that it publishes for the next seed]`.

    Its note is `[the hash published for its own seed, whether a miss is proof, a replayed id]`.
    """

    name = "gamba"
    events = {"settle": EventSpec.of("GameSettled", Settle)}
    reach = 1
    main_token = WRAPPED_SOL

    def split(self, events: list[Bound]) -> list[list[Bound]]:
        return one_shot.split_by(events, lambda each: each.data.rng_seed)

    def note(
        self, round_: Round, before: Sequence[Round], after: Sequence[Round], confirmed: bool
    ) -> list[Any] | None:
        if replayed := one_shot.replayed_round(round_, before):
            return [None, False, replayed]
        if not before or before[0].counter + 1 != round_.counter or not before[0].link:
            return None
        promised = before[0].link[0]
        broken = round_.commitment is not None and promised != round_.commitment.hex()
        return [promised, broken and confirmed, None]

    def unseen(self, carried: Carried) -> list[Phrase]:
        return [say("gamba.unseen.unsettled"), say("gamba.unseen.jackpot")]

    def outline(self, round_: Round, events: list[Bound]) -> bool:
        settle: Settle = events[0].data
        round_.commitment = gamba.seed_hash(settle.rng_seed)
        published = settle.next_seed_hash
        round_.link = [published.lower() if _SHA256_HEX.fullmatch(published) else _NOT_A_HASH]
        return True

    def judge(self, round_: Round, events: list[Bound], context: Context, sheet: Sheet) -> None:
        settle: Settle = events[0].data
        event = events[0].event
        promised, proven, replayed = context.note or (None, False, None)
        sheet.token = settle.token_mint
        self.outline(round_, events)
        revealed = (round_.commitment or b"").hex()
        round_.play = _describe(settle)
        round_.confirms_rules = promised == revealed
        doubts = [
            _check_link(promised, revealed, proven, event, sheet),
            _check_amounts(settle, event, sheet),
        ]
        round_.money = _money(settle, disputed=bool(sheet.failures))
        for expected, observed, detail in [*filter(None, doubts)][:1]:
            sheet.require("rule_unconfirmed", event, False, expected, observed, detail)
        one_shot.close(round_, events, replayed, sheet)


_Doubt = tuple[Value, Value, Value]


def _describe(settle: Settle) -> Play:
    play = Play(multiplier_bps=float(settle.multiplier_bps))
    if settle.bet:
        play.draw = gamba.result_rank(settle.rng_seed, settle.client_seed, settle.nonce, settle.bet)
        play.fair_return = sum(settle.bet) / len(settle.bet) / 10_000
    return play


def _money(settle: Settle, *, disputed: bool) -> Money:
    money = Money(settle.wager, settle.payout)
    if disputed and (bet := settle.bet):
        index = gamba.result_index(settle.rng_seed, settle.client_seed, settle.nonce, len(bet))
        due = gamba.payout(settle.wager, bet[index])
        # What rounding or fees could explain is not proved.
        money.due = (
            settle.payout if _is_rounding_or_fees(abs(due - settle.payout), settle.extras) else due
        )
    return money


def _check_link(
    promised: str | None, revealed: str, proven: bool, event: Event, sheet: Sheet
) -> _Doubt | None:
    if promised is None:
        sheet.lack("commitment_mismatch", say("gamba.no_previous"))
    elif promised != revealed or sheet.keeps_passes:
        published = say("gamba.not_a_hash") if promised == _NOT_A_HASH else Hash(promised)
        if promised != revealed and not proven:
            sheet.lack("commitment_mismatch", reason := say("gamba.hashing_unconfirmed"))
            return published, Hash(revealed), reason
        sheet.compare("commitment_mismatch", event, published, Hash(revealed))
    return None


def _check_amounts(settle: Settle, event: Event, sheet: Sheet) -> _Doubt | None:
    bet, index = settle.bet, settle.result_index
    if bet:
        derived = gamba.result_index(settle.rng_seed, settle.client_seed, settle.nonce, len(bet))
        sheet.compare("result_mismatch", event, derived, index)
    else:
        sheet.require(
            "result_mismatch", event, False, say("gamba.outcomes"), say("gamba.empty_bet")
        )
    if index >= len(bet):
        for check in ("multiplier_mismatch", "payout_mismatch"):
            sheet.lack(check, say("gamba.outside_bet"))
        return None
    # A wrong index or multiplier is one fault: what follows from either version of it is no other.
    fitting = (bet[index], bet[derived])
    multiplier = settle.multiplier_bps
    sheet.compare(
        "multiplier_mismatch",
        event,
        multiplier if multiplier in fitting else bet[index],
        multiplier,
    )
    due = [gamba.payout(settle.wager, each) for each in (multiplier, *fitting)]
    if settle.payout not in due and _is_rounding_or_fees(
        abs(settle.payout - due[0]), settle.extras
    ):
        sheet.lack("payout_mismatch", reason := say("gamba.rounding_or_fees"))
        token = address_of(settle.token_mint) if settle.token_mint else None
        return Amount(due[0], token), Amount(settle.payout, token), reason
    sheet.compare(
        "payout_mismatch", event, settle.payout if settle.payout in due else due[0], settle.payout
    )
    return None


def _is_rounding_or_fees(difference: int, extras: list[int]) -> bool:
    sums = (sum(some) for count in range(len(extras) + 1) for some in combinations(extras, count))
    return any(abs(difference - each) <= 1 for each in sums)
