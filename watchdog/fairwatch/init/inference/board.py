"""Place the fields that cryptography ties together: the seed, its commitment, and the board's."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import islice, permutations
from random import Random
from typing import NamedTuple

from fairwatch.games import mines
from fairwatch.init.inference.layout import (
    FEWEST_OF_A_KIND,
    INTEGER_WIDTHS,
    KEY,
    QUORUM,
    Fit,
    Layout,
    NotInferredError,
    Pair,
    Spot,
    TooFewRoundsError,
    carried,
    fits_of,
)

FEWEST_ROUNDS = 10
MASK_WIDTH = 4
_PROBES = 12
# Some seconds of work. Real layouts need a few hundred trials.
_MAX_TRIALS = 150_000


class _Inputs(NamedTuple):
    nonce: Spot
    user: Spot
    slothash: Spot


def pair_by_seed(
    start: Layout, settle: Layout, starts: Sequence[bytes], settles: Sequence[bytes]
) -> list[Pair]:
    """Place the seed, which hashes to a window of its round's start, and return those rounds."""
    windows: defaultdict[bytes, list[tuple[Spot, bytes]]] = defaultdict(list)
    for spot in start.free(KEY):
        for row in starts:
            windows[spot.raw(row)].append((spot, row))
    links: defaultdict[tuple[Spot, Spot], dict[int, list[bytes]]] = defaultdict(dict)
    for seed in settle.free(KEY):
        for number, row in enumerate(settles):
            for commitment, start_row in windows.get(sha256(seed.raw(row)).digest(), ()):
                links[seed, commitment].setdefault(number, []).append(start_row)
    # Counted by seed: a key may also stand beside its own hash, but it does not change each game.
    seeds = {
        spots: len({spots[0].raw(settles[number]) for number in rounds})
        for spots, rounds in links.items()
    }
    most = max(seeds.values(), default=0)
    if most < FEWEST_ROUNDS:
        raise TooFewRoundsError(
            f"in {most} of {len(settles)} settled games does a revealed seed hash "
            f"to a commitment in the sample, and {FEWEST_ROUNDS} are needed"
        )
    strong = [spots for spots, count in seeds.items() if count >= QUORUM * most]
    rounds = links[strong[0]]
    settle.require("server_seed", [Fit(spot, len(rounds), len(settles)) for spot, _ in strong])
    start.require("commit_hash", [Fit(spot, len(rounds), len(settles)) for _, spot in strong])
    # Rounds that did not pair up may be shifted by a part of varying size that we missed.
    for layout, rows, paired in (
        (settle, settles, {settles[number] for number in rounds}),
        (start, starts, {row for candidates in rounds.values() for row in candidates}),
    ):
        lengths = Counter(map(len, rows))
        unpaired = lengths.keys() - set(map(len, paired))
        if sum(lengths[length] for length in unpaired) >= FEWEST_OF_A_KIND:
            raise NotInferredError(f"{layout.name} has more than one layout in the sample")
    return [
        Pair(_most_alike(candidates, settles[number]), settles[number])
        for number, candidates in sorted(rounds.items())
    ]


def place_board(start: Layout, settle: Layout, pairs: Sequence[Pair]) -> list[Pair]:
    """Place what derives the board, in both events. Return the rounds whose board it derives."""
    search = _Search(settle, pairs)
    inputs, mask = search.run()
    holds = [mask in search.derived_masks(inputs, pair.settle, [mask]) for pair in pairs]
    if not carried(holds, [pair.settle for pair in pairs]):
        raise NotInferredError(
            f"the published formula derives only {sum(holds)} of {len(pairs)} boards"
        )
    sound = [pair for pair, held in zip(pairs, holds, strict=True) if held]
    starts, settles = [pair.start for pair in sound], [pair.settle for pair in sound]
    for name, spot, widths in (
        ("slothash", inputs.slothash, [KEY]),
        ("user", inputs.user, [KEY]),
        ("mines_mask", mask, [MASK_WIDTH]),
        ("nonce", inputs.nonce, INTEGER_WIDTHS),
    ):
        values = [*map(spot.read, settles)]
        fits = fits_of(settle, settles, values, widths)
        settle.require(name, [fit._replace(tested=len(pairs)) for fit in fits])
        if name != "mines_mask":
            start.require(name, fits_of(start, starts, values, widths))
    counts = [mask.read(row).bit_count() for row in settles]
    settle.decide("mines_count", fits_of(settle, settles, counts, [1]))
    fits = fits_of(start, starts, counts, [1], must_vary=True)
    start.decide("mines_count", fits, "no offset follows the count from game to game")
    return sound


def _most_alike(starts: list[bytes], settle: bytes) -> bytes:
    """A reused seed names several starts. The right one shares its user and slot hash."""
    if len(starts) == 1:
        return starts[0]
    pieces = [settle[offset : offset + 8] for offset in range(len(settle))]
    return max(starts, key=lambda row: sum(piece in row for piece in pieces))


class _Search:
    """Tries the settle's windows that the start also holds as the inputs of the board."""

    def __init__(self, settle: Layout, pairs: Sequence[Pair]) -> None:
        self._seed = settle["server_seed"]
        # Shuffled, so that a run of dishonest rounds cannot make up all the first probes.
        shuffled = Random(0).sample(pairs, len(pairs))
        self._rows = [pair.settle for pair in shuffled]
        self._probes = shuffled[:_PROBES]
        self._masks = [*filter(self._may_be_mask, settle.free(MASK_WIDTH))]
        self._keys = sorted(filter(self._shared, settle.free(KEY)), key=self._zeros)
        shared = {spot.offset for spot in settle.free(1) if self._shared(spot)}
        self._nonces = [spot for spot in settle.free(*INTEGER_WIDTHS) if spot.offset in shared]

    def run(self) -> tuple[_Inputs, Spot]:
        for inputs in islice(self._trials(), _MAX_TRIALS):
            if found := self._score(inputs, self._masks):
                return self._refine(inputs, found[1]), found[1]
        raise NotInferredError(
            "no slot hash, user and nonce that both events hold derive a board by the published "
            "formula"
        )

    def derived_masks(self, inputs: _Inputs, row: bytes, masks: Sequence[Spot]) -> list[Spot]:
        given = self._seed.raw(row), inputs.slothash.raw(row), inputs.user.raw(row)
        nonce = inputs.nonce.read(row)
        first_mine = mines.board(*given, nonce, 1)
        return [
            spot
            for spot in masks
            if (mask := spot.read(row)) & first_mine
            and _is_board(mask)
            and mines.board(*given, nonce, mask.bit_count()) == mask
        ]

    def _trials(self) -> Iterator[_Inputs]:
        """The likeliest first: wide counters with small values, and keys with few zero bytes."""
        by_values: dict[tuple[int, ...], Spot] = {}
        for spot in self._nonces:
            by_values.setdefault(tuple(spot.read(pair.settle) for pair in self._probes), spot)

        def oddness(values: tuple[int, ...]) -> tuple[bool, float]:
            return len(set(values)) == 1, max(values).bit_length() / by_values[values].width

        nonces = [by_values[values] for values in sorted(by_values, key=oddness)]
        dense = [key for key in self._keys if self._zeros(key) < len(self._probes)]
        for keys in (dense, self._keys):
            for nonce in nonces:
                apart = [key for key in keys if not key.overlaps(nonce)]
                for user, slothash in permutations(apart, 2):
                    if not user.overlaps(slothash):
                        yield _Inputs(nonce, user, slothash)

    def _score(self, inputs: _Inputs, masks: Sequence[Spot]) -> tuple[int, Spot] | None:
        """How many boards the inputs derive, and where. None once that falls well below half."""
        tally: Counter[Spot] = Counter()
        for tried, row in enumerate(self._rows, 1):
            for spot in self.derived_masks(inputs, row, masks):
                tally[spot] += 1
            if 2 * max(tally.values(), default=0) + 4 < tried:
                return None
        spot, count = tally.most_common(1)[0]
        return count, spot

    def _refine(self, inputs: _Inputs, mask: Spot) -> _Inputs:
        """The first success may be right for most rounds only, as the low byte of a nonce is."""

        def score(trial: _Inputs) -> int:
            return (self._score(trial, [mask]) or (0,))[0]

        if score(inputs) < len(self._rows):
            inputs = max((inputs._replace(nonce=spot) for spot in self._nonces), key=score)
            inputs = max((inputs._replace(user=spot) for spot in self._keys), key=score)
            inputs = max((inputs._replace(slothash=spot) for spot in self._keys), key=score)
        return inputs

    def _may_be_mask(self, spot: Spot) -> bool:
        boards = [*filter(_is_board, map(spot.read, self._rows))]
        return 2 * len(boards) > len(self._rows) and len(set(boards)) > FEWEST_OF_A_KIND

    def _shared(self, spot: Spot) -> bool:
        found = sum(spot.raw(pair.settle) in pair.start for pair in self._probes)
        return 3 * found >= 2 * len(self._probes)

    def _zeros(self, spot: Spot) -> int:
        return sum(spot.raw(pair.settle).count(0) for pair in self._probes)


def _is_board(mask: int) -> bool:
    return 0 < mask < 2**mines.TILES - 1
