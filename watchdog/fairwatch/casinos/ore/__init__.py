"""Judge a round of ORE, from the `Reset` that closes it and the `Sample` that came before."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from fairwatch.casinos.ore.inputs import (
    FEE_COLLECTOR,
    INPUTS,
    Draw,
    Reset,
    Sample,
    Search,
    staked_round,
)
from fairwatch.chain.keys import derived_address
from fairwatch.chain.transaction import Transaction
from fairwatch.games import ore
from fairwatch.model.game import Bound, Carried, Game, GameRules
from fairwatch.model.lifecycle import check_single_close
from fairwatch.model.rounds import (
    UNPLACED,
    WRAPPED_SOL,
    Context,
    Money,
    Play,
    RecordedHash,
    Round,
    RoundKey,
    Row,
    from_row,
)
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import Amount, Count, Hash, Number, Phrase, Slot, Value, say

_SLOT_HASHES_KEPT = 512
# Across a longer gap in our input, the chain of seeds is not followed.
_LONGEST_GAP = 20_000
_NO_DRAW = b"\xff" * 32
# What is minted beyond a round's own reward goes to the motherlode.
_REWARD = 10**11
# 2026-07-24, when the source changed. Nothing in an event tells which count it holds.
_ALL_MINERS_FROM = 1_784_936_162


class OreRules(GameRules):
    samples_below: Annotated[int, Field(ge=1, le=2**24)] = 2**20
    """The bound of the search for `samples`."""


class Link(NamedTuple):
    """A round's draw, in hex. Only a round with a seed has one."""

    seed: str
    value: str | None
    """None unless the round's result follows from it."""
    slot_hashes: list[str]
    samples: int | None


class Note(NamedTuple):
    promised: str | None = None
    """The seed that the round's own must hash to."""
    steps: int | None = None
    """How often it must be hashed for that."""
    samples: int | None = None


class Ore(Game):
    name = "ore"
    reads_balances = False
    inputs = INPUTS
    rules_type = OreRules
    rules: OreRules
    reach = 3
    main_token = WRAPPED_SOL

    def __init__(self, rules: OreRules) -> None:
        super().__init__(rules)
        self._search = Search(rules.samples_below)

    def identify(self, data: Reset | Sample) -> RoundKey:
        return RoundKey(self.name, "", data.round_id if isinstance(data, Reset) else UNPLACED)

    def place(self, events: list[Bound], previous: int | None) -> list[tuple[Bound, int | None]]:
        placed: list[tuple[Bound, int | None]] = []
        samples: list[Bound] = []
        # The next round's sample cannot land in the slot of a close.
        for bound in sorted(events, key=lambda bound: (bound.event.slot, bound.kind == "reset")):
            if bound.kind == "sample":
                samples.append(bound)
                continue
            reset: Reset = bound.data
            follows = previous is not None and previous + 1 == reset.round_id
            for sample in samples:
                own = follows or sample.event.signature == bound.event.signature
                own = own or reset.end_slot in (sample.data.end_slot, sample.event.slot)
                placed.append((sample, reset.round_id if own else None))
            samples, previous = [], reset.round_id
        return placed + [(sample, None) for sample in samples]

    def betting_window(self, bound: Bound) -> range | None:
        reset = bound.data
        if bound.kind != "reset":
            return None
        return range(*(min(slot, bound.event.slot) for slot in (reset.start_slot, reset.end_slot)))

    def herald(self, close: Bound | None) -> str | None:
        return close.data.fee_collector if close else FEE_COLLECTOR

    def staked_on(self, transaction: Transaction, program: str) -> tuple[RoundKey, str] | None:
        if (counter := staked_round(transaction, program)) is None:
            return None
        next_round = derived_address(
            program, b"round", ((counter + 1) % 2**64).to_bytes(8, "little")
        )
        return RoundKey(self.name, "", counter), next_round

    def fields_of(self, data: Reset | Sample) -> dict[str, Any]:
        old = isinstance(data, Reset) and data.ts < _ALL_MINERS_FROM
        names = {"total_miners": "winners"} if old else {}
        return {names.get(name, name): each for name, each in super().fields_of(data).items()}

    def split(self, events: list[Bound]) -> list[list[Bound]]:
        return [sorted(events, key=lambda bound: bound.kind != "reset")]

    def unseen(self, carried: Carried) -> list[Phrase]:
        return [say("ore.unseen.shares"), say("ore.unseen.reveal"), say("ore.unseen.slot_hash")]

    def note(
        self, round_: Round, before: Sequence[Round], after: Sequence[Round], confirmed: bool
    ) -> Row | None:
        for other in (round_, *before):
            if (link := from_row(Link, other.link)) and link.samples is not None:
                self._search.suggest(other.counter + link.samples)
        earlier = [other for other in before if _steps(round_, other, before)]
        if earlier:
            note = Note(_seed(earlier[0]), _steps(round_, earlier[0], before))
        elif (last := self._promising(round_, before)) is not None:
            # The value of a seed that is false already is not worth a search.
            return [*Note(_seed(last), round_.counter - last.counter)]
        else:
            note = Note()
        drawn = [*filter(None, map(_draw, earlier))]
        if (own := _draw(round_)) is not None:
            later = (each for each in after if _steps(each, round_, after))
            end = self._search.decide(own, drawn, [*filter(None, map(_draw, later))])
        elif drawn and round_.play and round_.play.voided_by:
            end = self._search.find(drawn[0])
        else:
            return [*note]
        samples = None if end is None or end < round_.counter else end - round_.counter
        return [*note._replace(samples=samples)]

    def _promising(self, round_: Round, before: Sequence[Round]) -> Round | None:
        """The last round with a seed, unless another chain could have begun since then."""
        for distance, other in enumerate(before, 1):
            if other.counter + distance != round_.counter:
                break
            if other.link:
                draw = _draw(other)
                return None if draw and draw.fits(other.counter + 1) else other
        return None

    def judge(self, round_: Round, events: list[Bound], context: Context, sheet: Sheet) -> None:
        closes = [*takewhile(lambda bound: bound.kind == "reset", events)]
        if not closes:
            round_.unnumbered = True
            return
        close, reset = closes[0], closes[0].data
        sample = _decisive(reset, events[len(closes) :])
        promised, steps, samples = from_row(Note, context.note) or Note()
        round_.close_slot, round_.close_time = round_.slot, round_.time
        round_.play, stake = _describe(reset), reset.total_deployed
        round_.money = Money(stake, refund=stake if reset.refunded else None)
        sampled = sample.data.slot_hash if sample else None
        hashes = [*dict.fromkeys(filter(None, (reset.slot_hash, sampled)))]
        _check_seed(close, promised, steps, sheet)
        if reset.refunded:
            round_.play.long_shot = _forgone_motherlode(reset, hashes, samples)
        sound = not reset.refunded and _check_result(close, hashes, samples, sheet)
        # Otherwise a program that forged every value would only ever be unverifiable.
        round_.obscured = sound and samples is None
        if reset.seed:
            value = reset.value.hex() if sound else None
            round_.link = [*Link(reset.seed.hex(), value, [raw.hex() for raw in hashes], samples)]
        if not reset.refunded:
            _check_sample(close, sample, sheet)
            _check_record(round_, reset, sample, context.recorded, sheet)
        if reset.treasury_paid is None:
            sheet.skip("payment_mismatch", say("ore.payment_unknown"))
        else:
            due, paid = (
                Amount(amount, WRAPPED_SOL) for amount in (reset.total_vaulted, reset.treasury_paid)
            )
            sheet.require("payment_mismatch", close.event, due == paid, due, paid, say("ore.vault"))
        check_single_close(sheet, closes)


def _seed(round_: Round) -> str | None:
    return link.seed if (link := from_row(Link, round_.link)) else None


def _draw(round_: Round) -> Draw | None:
    if not (link := from_row(Link, round_.link)) or link.value is None:
        return None
    raw = bytes.fromhex
    return Draw(round_.counter, raw(link.seed), raw(link.value), (*map(raw, link.slot_hashes),))


def _steps(later: Round, earlier: Round, around: Sequence[Round]) -> int | None:
    """How often the later seed must be hashed to give the earlier, if they are of one chain."""
    seed, wanted, distance = _seed(later), _seed(earlier), later.counter - earlier.counter
    if seed is None or wanted is None or not 0 < distance <= _LONGEST_GAP:
        return None
    # A round that was refunded before its seed was revealed may not have used one up.
    between = (other for other in around if earlier.counter < other.counter < later.counter)
    fewest = distance - sum(other.link is None for other in between)
    hashed = bytes.fromhex(seed)
    for step in range(1, distance + 1):
        hashed = ore.previous_seed(hashed)
        if step >= fewest and hashed.hex() == wanted:
            return step
    return None


def _decisive(reset: Reset, samples: list[Bound]) -> Bound | None:
    """One whose log was cut may have done nothing, unless it is the first."""
    legible = [sample for sample in samples if sample.data.slot_hash]
    fitting = [sample for sample in legible if sample.data.end_slot == reset.end_slot]
    in_end_slot = [sample for sample in samples if sample.event.slot == reset.end_slot]
    return next(iter(fitting or legible or in_end_slot), None)


def _describe(reset: Reset) -> Play:
    play = Play(undirected=True)
    if reset.refunded:
        play.voided_by = "unknown"
    elif reset.value and reset.winning_square < ore.SQUARES:
        spare = ore.rng(reset.value) // ore.SQUARES % 2**32 / 2**32
        play.draw, play.faces = (reset.winning_square + spare) / ore.SQUARES, ore.SQUARES
        play.foreseeable = reset.slot_hash == ore.fallback_hash(reset.end_slot)
    return play


def _forgone_motherlode(
    reset: Reset, hashes: list[bytes], samples: int | None
) -> tuple[float, bool] | None:
    """A refunded round's draw, worked out from its seed if that can be done."""
    value = reset.value
    if reset.seed and hashes and samples is not None:
        value = ore.value(hashes[-1], reset.seed, samples)
    if value is None or value == _NO_DRAW:
        return None
    hit = ore.hits_motherlode(ore.rng(value), reset.round_id)
    return 1 / ore.motherlode_odds(reset.round_id), hit


def _check_seed(close: Bound, promised: str | None, steps: int | None, sheet: Sheet) -> None:
    reset: Reset = close.data
    if reset.seed is None or promised is None or steps is None:
        reason = say("ore.no_previous") if reset.seed else say("ore.no_draw")
        (sheet.skip if reset.refunded else sheet.lack)("commitment_mismatch", reason)
        return
    hashed = reset.seed
    for _ in range(steps):
        hashed = ore.previous_seed(hashed)
    expected, detail = bytes.fromhex(promised), say("ore.chain", n=Count(steps))
    sheet.require("commitment_mismatch", close.event, hashed == expected, expected, hashed, detail)


def _check_result(close: Bound, hashes: list[bytes], samples: int | None, sheet: Sheet) -> bool:
    """Return whether the event follows from the logged value, which is then worth checking."""
    reset: Reset = close.data
    if not (reset.seed and reset.value and hashes):
        sheet.lack("result_mismatch", say("ore.no_draw"))
        return False
    rng = ore.rng(reset.value)
    if fault := _contradiction(reset, rng):
        return sheet.require("result_mismatch", close.event, False, *fault)
    square = Number(ore.square(rng))
    if samples is None:
        sheet.lack("result_mismatch", say("ore.no_samples", square=square))
    elif reset.value in (values := [ore.value(raw, reset.seed, samples) for raw in hashes]):
        detail = say("ore.derived", samples=Number(samples), rng=Number(rng))
        sheet.require("result_mismatch", close.event, True, square, square, detail)
    else:
        detail = say("ore.other_value", samples=Number(samples))
        sheet.require("result_mismatch", close.event, False, values[0], reset.value, detail)
    return True


def _contradiction(reset: Reset, rng: int) -> tuple[Value, Value, Value] | None:
    if reset.winning_square != ore.square(rng):
        return Number(ore.square(rng)), Number(reset.winning_square), say("ore.other_square")
    if reset.rng not in (None, rng):
        return Number(rng), Number(reset.rng or 0), say("ore.other_rng")
    hit = ore.hits_motherlode(rng, reset.round_id)
    if reset.motherlode and not hit:
        return say("ore.missed"), say("ore.hit"), say("ore.other_motherlode")
    # Once minting dwindles, the pool may be empty. Until August 2026, a round with no winner
    # left the pool alone, and minted nothing.
    if hit and not reset.motherlode and reset.total_minted > _REWARD:
        return say("ore.hit"), say("ore.missed"), say("ore.other_motherlode")
    return None


def _check_record(
    round_: Round, reset: Reset, sample: Bound | None, record: RecordedHash | None, sheet: Sheet
) -> None:
    """The slot after the end slot saw its hash, or an earlier slot's if it was skipped."""
    if reset.slot_hash is None or reset.end_slot >= round_.slot:
        return
    round_.start_slot = reset.end_slot + 1
    if reset.slot_hash != ore.fallback_hash(reset.end_slot):
        round_.slot_hash = reset.slot_hash  # Which is checked as in any game.
    elif sample and sample.data.generated and _is_timely(sample, reset):
        if record is None or record.slot != round_.start_slot:
            sheet.skip("slot_hash_mismatch", say("ore.skip_unrecorded"))
            return
        sheet.require(
            "slot_hash_mismatch",
            sample.event,
            record.parent_slot != reset.end_slot,
            record.parent_hash if record.parent_slot == reset.end_slot else reset.slot_hash,
            reset.slot_hash,
            say("history.own_record", slot=Slot(reset.end_slot)),
        )


def _is_timely(sample: Bound, reset: Reset) -> bool:
    return 0 < sample.event.slot - reset.end_slot <= _SLOT_HASHES_KEPT


def _check_sample(close: Bound, sample: Bound | None, sheet: Sheet) -> None:
    reset: Reset = close.data
    if sample is None or reset.slot_hash is None:
        for check in ("entropy_mismatch", "entropy_predictable"):
            sheet.skip(check, say("ore.no_sample") if reset.slot_hash else say("ore.no_draw"))
        return
    taken: Sample = sample.data
    fallback, landed = ore.fallback_hash(reset.end_slot), sample.event.slot
    if taken.slot_hash is None:
        sheet.skip("entropy_mismatch", say("ore.no_sample"))
    elif taken.end_slot != reset.end_slot:
        slots = (say("ore.hash_of", slot=Slot(at or 0)) for at in (reset.end_slot, taken.end_slot))
        sheet.compare("entropy_mismatch", sample.event, *slots)
    elif taken.generated and taken.slot_hash != fallback:
        sheet.compare("entropy_mismatch", sample.event, fallback, taken.slot_hash)
    else:
        sheet.compare("entropy_mismatch", close.event, taken.slot_hash, reset.slot_hash)
    skipped = _is_timely(sample, reset) and taken.generated is not False
    detail = say("ore.skipped") if skipped else say("ore.foreseeable", hash=Hash(fallback.hex()))
    sheet.require(
        "entropy_predictable",
        sample.event,
        reset.slot_hash != fallback or skipped,
        say("ore.sample_due", slot=Slot(reset.end_slot), n=Count(_SLOT_HASHES_KEPT)),
        say("ore.sample_in", slot=Slot(landed)),
        detail if reset.slot_hash == fallback else None,
    )
