"""Judge a game of Gamba. Each settlement reveals its seed and commits to the wallet's next one.

Players write `client_seed`, and the operator writes the seeds. No text of either reaches a check.
"""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import combinations
from typing import Annotated, Any, NamedTuple

from msgspec import Struct

from fairwatch.casinos.gamba import history
from fairwatch.casinos.gamba.history import INPUTS, NOT_A_HASH, Call, published_hash
from fairwatch.chain.events import Event
from fairwatch.chain.keys import account_of, address_of
from fairwatch.games import gamba
from fairwatch.model import lifecycle
from fairwatch.model.game import Bound, Carried, EventSpec, FieldSpec, Game
from fairwatch.model.rounds import (
    ASSUMED_TIMEOUT_SLOTS,
    UNPLACED,
    WRAPPED_SOL,
    Context,
    Money,
    Play,
    Round,
    RoundKey,
    Row,
    from_row,
)
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import Amount, Hash, Identifier, Phrase, Value, say

_NO_BET, _AS_PLACED = say("gamba.no_bet"), say("gamba.as_placed")
_MAYBE_FIRST = say("gamba.maybe_first")
_LONG_SHOT_BPS = 100_000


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
        return [amount for amount in (*fees, self.jackpot_payout_to_user) if amount]


class Link(NamedTuple):
    """A bet that was not settled has none, unless it ended with its account."""

    published: str | None = None
    """The hash of the next seed."""
    missed: str | None = None
    """A first commitment that the round's own seed does not fit."""

    def row(self) -> Row:
        return [self.published] if self.missed is None else [*self]


class Note(NamedTuple):
    promised: str | None = None
    """The hash that was published for the round's own seed."""
    proven: bool = False
    """A seed that misses its hash is proof."""
    replayed: str | None = None
    """The id of the round that this one repeats."""


class Gamba(Game):
    name = "gamba"
    needs_slots = False
    events = {"settle": EventSpec.of("GameSettled", Settle)}
    inputs = INPUTS
    reach = 1
    main_token = WRAPPED_SOL
    detour = 2

    def identify(self, data: Settle | Call) -> RoundKey:
        if isinstance(data, Settle):
            return RoundKey(self.name, address_of(data.user), data.nonce)
        return RoundKey(self.name, data.account, UNPLACED)

    def alias(self, player: str, program: str) -> str | None:
        return account_of(program, "GAME", player)

    def escrow(self, events: list[Bound], program: str) -> tuple[str, int] | None:
        settle: Settle | None = next((each.data for each in events if each.kind == "settle"), None)
        account = settle and account_of(program, "PLAYER", address_of(settle.user))
        return (account, sum(settle.extras)) if settle and account else None

    def opens(self, bound: Bound) -> bool:
        return True

    def place(self, events: list[Bound], previous: int | None) -> list[tuple[Bound, int | None]]:
        return [*history.place(events, previous)]

    def split(self, events: list[Bound]) -> list[list[Bound]]:
        return [events] if len(events) == 1 else history.split(events)

    def note(
        self, round_: Round, before: Sequence[Round], after: Sequence[Round], confirmed: bool
    ) -> Row | None:
        if round_.commitment is None:
            return None
        if before and not before[0].link:
            before = [other for other in before if other.link]
        last = before[0] if before and before[0].commitment else None
        # A game that was settled later does not come between, however old the bet that it took.
        closed = round_.close_slot or round_.slot
        ended = [e for e in before if e.link and (e.close_slot or e.slot) <= closed]
        if ended and ended[0].commitment and (replayed := lifecycle.replayed_round(round_, ended)):
            return [*Note(replayed=replayed)]
        if last and (link := from_row(Link, last.link)) and last.counter + 1 == round_.counter:
            broken = link.published != round_.commitment.hex()
            if broken and _is_misdated(round_, last, after):
                return None
            return [*Note(link.published, proven=confirmed and broken)]
        own = from_row(Link, round_.link)
        return [*Note(proven=True)] if confirmed and own and own.missed is not None else None

    def unseen(self, carried: Carried) -> list[Phrase]:
        return [say("gamba.unseen.unsettled"), say("gamba.unseen.jackpot")]

    def outline(self, round_: Round, events: list[Bound]) -> bool:
        if events[0].kind != "settle":
            return False
        settle: Settle = events[0].data
        round_.commitment = gamba.seed_hash(settle.rng_seed)
        round_.link = Link(published_hash(settle.next_seed_hash)).row()
        return True

    def judge(self, round_: Round, events: list[Bound], context: Context, sheet: Sheet) -> None:
        settles = [bound for bound in events if bound.kind == "settle"]
        if not settles:
            _judge_unsettled(round_, events, sheet)
            return
        settle: Settle = settles[0].data
        event = settles[0].event
        promised, proven, replayed = from_row(Note, context.note) or Note()
        sheet.token = settle.token_mint
        self.outline(round_, settles)
        revealed = (round_.commitment or b"").hex()
        round_.play = _describe(settle)
        excuse = None
        if len(settles) < len(events):
            if any(bound.kind == "closure" for bound in events):
                promised = replayed = None
            if promised is None:
                promised, excuse = _first_commitment(events, settles[0], revealed)
                round_.obscured = excuse is _MAYBE_FIRST
                if promised not in (None, revealed):
                    round_.link = Link(published_hash(settle.next_seed_hash), promised).row()
        round_.confirms_rules = promised == revealed
        doubts = [
            _check_link(promised, revealed, proven, event, sheet, excuse),
            _check_amounts(settle, event, sheet),
        ]
        round_.money = _money(settle, disputed=bool(sheet.failures))
        for expected, observed, detail in [*filter(None, doubts)][:1]:
            sheet.require("rule_unconfirmed", event, False, expected, observed, detail)
        if events[0].kind == "bet":
            _set_deadline(round_)
            _check_terms([bound for bound in events if bound.kind == "bet"], settles[0], sheet)
        else:
            sheet.skip("terms_mismatch", _NO_BET)
        lifecycle.close(round_, settles, replayed, sheet)
        round_.close_slot, round_.close_time = event.slot, event.time


def _is_misdated(round_: Round, last: Round, after: Sequence[Round]) -> bool:
    """A wallet's games never overlap, unless one took a bet from before a reopening for its own."""
    settled = (last, round_, *(other for other in after if other.commitment))
    earlier, own, *later = (game.close_slot or game.slot for game in settled)
    return earlier > own or any(slot < own for slot in later)


def _set_deadline(round_: Round) -> None:
    round_.deadline, round_.deadline_assumed = round_.slot + ASSUMED_TIMEOUT_SLOTS, True


def _judge_unsettled(round_: Round, events: list[Bound], sheet: Sheet) -> None:
    round_.unnumbered = True
    if events[0].kind != "bet":
        return
    bet, last = events[0].data, next((e for e in events if e.kind in history.ENDINGS), None)
    round_.play, round_.money = Play(), Money(bet.wager, token=bet.token_mint)
    if events[-1].kind == "closure":
        round_.link = Link().row()
    latest = max(bound.event.slot for bound in events if bound.kind == "bet")
    if last and last.event.slot - latest <= history.PATIENCE_SLOTS:
        round_.close_slot, round_.close_time = last.event.slot, last.event.time
        sheet.lack("result_mismatch", say("gamba.withdrawn"))
    else:
        _set_deadline(round_)


def _first_commitment(
    events: list[Bound], settle: Bound, revealed: str
) -> tuple[str | None, Phrase | None]:
    """The hash that binds an account's first seed, or else why none does."""
    commits = [bound for bound in events if bound.kind == "commit"]
    if not commits:
        return None, None
    timely = [e for e in commits if events[0].kind != "bet" or not history.is_before(events[0], e)]
    # Of several, the last before the bet stands. After the bet, nothing may replace the first.
    standing = [e for e in timely if not history.is_before(e, timely[-1])] or commits[:1]
    hashes = [commit.data.next_seed_hash for commit in standing]
    if revealed in hashes:
        return (revealed, None) if timely else (None, say("gamba.late_commitment"))
    if settle.data.nonce == 0:
        return hashes[-1], None
    # The commitment may be that of a game which we missed, unless Gamba counts from 1.
    return None, _MAYBE_FIRST if settle.data.nonce == 1 else None


def _check_terms(bets: list[Bound], settle: Bound, sheet: Sheet) -> None:
    changed = [history.changed_term(bet, settle) for bet in bets]
    if None in changed or (term := changed[-1]) is None:
        sheet.compare("terms_mismatch", settle.event, _AS_PLACED, _AS_PLACED)
        return
    values = (_shown(term, bound.data) for bound in (bets[-1], settle))
    detail = say(f"gamba.changed.{term}")
    sheet.require("terms_mismatch", settle.event, False, next(values), next(values), detail)


def _shown(term: str, data: Any) -> Value:
    """A text that the player or the operator wrote is shown by its hash."""
    value, mint = getattr(data, term), data.token_mint
    mint = address_of(mint) if isinstance(mint, bytes) else mint
    if term == "wager":
        return Amount(value, mint)
    if term == "token_mint":
        return Identifier(mint)
    text = value if term == "client_seed" else ",".join(map(str, value))
    return Hash(sha256(text.encode()).hexdigest())


_Doubt = tuple[Value, Value, Value]


def _describe(settle: Settle) -> Play:
    play = Play(multiplier_bps=float(settle.multiplier_bps))
    if settle.bet:
        play.draw = gamba.result_rank(settle.rng_seed, settle.client_seed, settle.nonce, settle.bet)
        play.fair_return = sum(settle.bet) / len(settle.bet) / 10_000
        play.top_multiplier_bps, least, chance = _best_wins(tuple(settle.bet))
        play.long_shot = chance, settle.multiplier_bps >= least
    return play


@lru_cache(maxsize=256)
def _best_wins(bet: tuple[int, ...]) -> tuple[float, int, float]:
    """The top multiplier, the least that counts with it, and at least their chance together."""
    least = min(max(bet), _LONG_SHOT_BPS)
    numbers_each = gamba.NUMBERS // len(bet)
    return float(max(bet)), least, sum(each >= least for each in bet) * numbers_each / gamba.NUMBERS


def _money(settle: Settle, *, disputed: bool) -> Money:
    money = Money(settle.wager, settle.payout)
    if disputed and (bet := settle.bet):
        index = gamba.result_index(settle.rng_seed, settle.client_seed, settle.nonce, len(bet))
        due = gamba.payout(settle.wager, bet[index])
        # What rounding or fees could explain is not proved.
        money.due = settle.payout if _is_rounding_or_fees(due, settle) else due
    return money


def _check_link(
    promised: str | None,
    revealed: str,
    proven: bool,
    event: Event,
    sheet: Sheet,
    excuse: Phrase | None,
) -> _Doubt | None:
    if promised is None:
        sheet.lack("commitment_mismatch", excuse or say("gamba.no_previous"))
    elif promised != revealed or sheet.keeps_passes:
        published = say("gamba.not_a_hash") if promised == NOT_A_HASH else Hash(promised)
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
    expected = multiplier if multiplier in fitting else bet[index]
    sheet.compare("multiplier_mismatch", event, expected, multiplier)
    due = [gamba.payout(settle.wager, factor) for factor in (multiplier, *fitting)]
    if settle.payout not in due and _is_rounding_or_fees(due[0], settle):
        sheet.lack("payout_mismatch", reason := say("gamba.rounding_or_fees"))
        token = address_of(settle.token_mint) if settle.token_mint else None
        return Amount(due[0], token), Amount(settle.payout, token), reason
    expected = settle.payout if settle.payout in due else due[0]
    sheet.compare("payout_mismatch", event, expected, settle.payout)
    return None


def _is_rounding_or_fees(due: int, settle: Settle) -> bool:
    difference, extras = abs(due - settle.payout), settle.extras
    sums = (sum(some) for count in range(len(extras) + 1) for some in combinations(extras, count))
    return any(abs(difference - total) <= 1 for total in sums)
