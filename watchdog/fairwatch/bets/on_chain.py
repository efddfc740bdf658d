"""Derive an on-chain round of Mines or Crash, step by step, from what a player typed."""

import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from hashlib import sha256

from fairwatch.bets.derivation import Derivation
from fairwatch.bets.report import Finding, Report
from fairwatch.chain.keys import from_base58
from fairwatch.errors import FairwatchError
from fairwatch.games import crash, mines
from fairwatch.games.crash import DEFAULT_EDGE_BPS, KNOWN_EDGES_BPS

_BPS = 10_000
_NUMBERS = re.compile(r"[\[(]?\s*[0-9]{1,20}([\s,;]+[0-9]{1,20})*[\s,]*[\])]?")
_CAVEAT = "That is proof only if every input is this round's."


@dataclass(frozen=True)
class RoundInputs:
    """The flags that both games take, as they were written."""

    server_seed: str
    slot_hash: str | None
    edge_bps: int | None
    commitment: str | None
    outcome: str | None

    @property
    def edge(self) -> int:
        return DEFAULT_EDGE_BPS if self.edge_bps is None else self.edge_bps


def derive_mines(
    inputs: RoundInputs, user: str | None, nonce: int | None, count: int | None, picks: str | None
) -> Derivation:
    draft = _begin("mines", inputs)
    account = _bytes32(user, "--user")
    if nonce is None or nonce >= 2**64:
        raise FairwatchError("Give the game's counter with --nonce, a whole number below 2^64.")
    if count is None or not 1 <= count < mines.TILES:
        raise FairwatchError("Give the number of mines with --mines, from 1 to 24.")
    mask = mines.board(draft.seed, draft.slot_hash, account, nonce, count)
    board = mines.tiles(mask)
    counter = nonce.to_bytes(8, "little")
    first = draft.seed + draft.slot_hash + account + counter + b"mines" + bytes(8)
    draft.steps += [
        ("user", account.hex()),
        ("SHA-256(seed, slot hash, user, nonce, 'mines', 0)", sha256(first).hexdigest()),
        ("rule", "each word of blocks 0, 1, ... picks one of the tiles that are left"),
        ("mines_mask", str(mask)),
        *((f"tiles {row}-{row + 4}", _row(mask, row)) for row in range(0, mines.TILES, 5)),
    ]
    if picks is not None:
        draft.steps += _played(_numbers(picks, "--picks"), board, inputs.edge)
    if inputs.outcome is not None:
        declared = _numbers(inputs.outcome, "--outcome")
        # A single number may be a tile or the mask.
        if sorted(declared) != board and declared != [mask]:
            detail = f"{_CAVEAT} --user is the event's `user`, which need not be your wallet."
            draft.fail("board_mismatch", _listed(board), _listed(declared), detail)
    return draft.end(_listed(board))


def derive_crash(inputs: RoundInputs) -> Derivation:
    draft = _begin("crash", inputs)
    draw = crash.draw(draft.slot_hash, draft.seed)
    point = crash.point_bps(draw, inputs.edge)
    others = [edge for edge in KNOWN_EDGES_BPS if edge != inputs.edge]
    draft.steps += [
        ("SHA-256(slot hash, seed)", sha256(draft.slot_hash + draft.seed).hexdigest()),
        ("X: its first word, at most 2^32 - 1000", str(draw)),
        ("rule", "max(10000, (10000 - edge) * 2^32 div (2^32 - X)), in basis points"),
        ("edge", f"{inputs.edge} bps" + ", as published" * (inputs.edge_bps is None)),
        ("crash_point_bps", str(point)),
    ]
    if inputs.edge_bps is None:
        draft.steps += (
            (f"if the edge was {edge} bps", _times(crash.point_bps(draw, edge))) for edge in others
        )
    if inputs.outcome is not None and point not in (declared := _points(inputs.outcome)):
        shown = _times(point), _times(declared[0])
        if fitting := [edge for edge in others if crash.point_bps(draw, edge) in declared]:
            detail = f"It fits an edge of {fitting[0]} bps, which the casino has also used."
            draft.fail("rule_unconfirmed", *shown, detail)
        else:
            draft.fail("crash_point_mismatch", *shown, f"{_CAVEAT} No event carries the edge.")
    return draft.end(_times(point))


@dataclass
class _Draft:
    game: str
    inputs: RoundInputs
    seed: bytes
    slot_hash: bytes
    steps: list[tuple[str, str]]
    report: Report = field(default_factory=Report)

    def fail(self, check: str, expected: str, observed: str, detail: str) -> None:
        facts = {"expected": expected, "observed": observed, "detail": detail}
        # With another seed than the committed one, the result is bound to differ too.
        if not self.report.findings:
            self.report.findings.append(Finding(check=check, game=self.game, record=None, **facts))

    def end(self, outcome: str) -> Derivation:
        report, verdict, doubt = self.report, "verified", None
        if any(finding.severity == "critical" for finding in report.findings):
            verdict = "mismatch"
        elif report.findings:
            doubt = "a rule that we could have wrong did not hold"
        elif self.inputs.commitment is None:
            doubt = "the outcome fits, but only --commitment can show that the seed was fixed first"
        if doubt:
            verdict, report.unverifiable[self.game] = "unverifiable", {doubt: 1}
        report.rounds[self.game] = {verdict: 1}
        compared = self.inputs.commitment is not None or self.inputs.outcome is not None
        steps = [*self.steps, ("outcome", outcome)]
        return Derivation(self.game, steps, outcome, report if compared else None)


def _begin(game: str, inputs: RoundInputs) -> _Draft:
    seed = _bytes32(inputs.server_seed, "--server-seed")
    slot_hash = _bytes32(inputs.slot_hash, "--slot-hash")
    digest = sha256(seed).digest()
    steps = [
        ("seed", seed.hex()),
        ("commitment: SHA-256 of the seed's bytes", digest.hex()),
        ("slot hash", slot_hash.hex()),
    ]
    draft, given = _Draft(game, inputs, seed, slot_hash, steps), inputs.commitment
    commitment = digest if given is None else _bytes32(given, "--commitment")
    slips = {
        "--server-seed is the commitment. The seed is revealed at the close": commitment == seed,
        "--server-seed and --commitment are swapped": sha256(commitment).digest() == seed,
        "--server-seed and --slot-hash are swapped": sha256(slot_hash).digest() == commitment,
    }
    if commitment != digest:
        if slip := next((text for text, holds in slips.items() if holds), None):
            raise FairwatchError(f"{slip}.")
        draft.fail("commitment_mismatch", commitment.hex(), digest.hex(), _CAVEAT)
    return draft


def _bytes32(text: str | None, flag: str) -> bytes:
    """Each notation has a length of its own for 32 bytes, so none is taken for another."""
    text = (text or "").strip().strip("\"'")
    readers: tuple[Callable[[], bytes], ...] = (
        lambda: bytes.fromhex(text.lower().removeprefix("0x")),
        lambda: from_base58(text[:64]),
        lambda: b64decode(text, validate=True),
        lambda: bytes(map(int, text.strip("[]").split(","))),
    )
    for read in readers:
        with suppress(ValueError):
            if len(raw := read()) == 32:
                return raw
    raise FairwatchError(
        f"Give {flag} as 32 bytes: 64 hex digits, base58, base64 or a list such as [12, 250, ...]."
    )


def _numbers(text: str, flag: str) -> list[int]:
    if not _NUMBERS.fullmatch(text.strip()):
        raise FairwatchError(f"Give {flag} as tiles from 0 to 24, such as 3,17,20.")
    return [int(digits) for digits in re.findall("[0-9]+", text)]


def _played(picks: list[int], board: list[int], edge: int) -> list[tuple[str, str]]:
    if max(picks) >= mines.TILES or len({*picks}) < len(picks):
        raise FairwatchError("Give each of --picks once, as a tile from 0 to 24, row by row.")
    if hits := [tile for tile in picks if tile in board]:
        return [("picks", f"a mine under {_listed(hits)}")]
    reached = mines.multiplier_bps(len(board), len(picks), edge)
    return [("picks", "all safe"), (f"multiplier at an edge of {edge} bps", _times(reached))]


def _points(text: str) -> range:
    """Every point that could be shown as this: a screen cuts off decimals, an event has none."""
    found = re.fullmatch(r"([0-9]{1,12})(?:[.,]([0-9]{1,4}))?\s*([x×]?)", text.strip().lower())
    if not found:
        raise FairwatchError("Give --outcome as shown, such as 7.17, or in basis points: 71725.")
    whole, decimals = int(found[1]), found[2] or ""
    if whole >= _BPS and not decimals and not found[3]:
        return range(whole, whole + 1)
    least = whole * _BPS + int(decimals.ljust(4, "0"))
    return range(least, least + 10 ** (4 - max(len(decimals), 2)))


def _row(mask: int, first: int) -> str:
    return " ".join("*" if mask >> tile & 1 else "." for tile in range(first, first + 5))


def _listed(tiles: list[int]) -> str:
    return " ".join(map(str, tiles))


def _times(bps: int) -> str:
    return f"{Decimal(bps).scaleb(-4):f}"
