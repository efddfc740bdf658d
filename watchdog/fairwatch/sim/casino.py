"""A casino that plays Mines and Crash honestly, except for the faults that it is told to plant."""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from random import Random

from fairwatch.chain.keys import to_base58
from fairwatch.games import crash, mines
from fairwatch.sim import wire
from fairwatch.sim.chain import Chain, Json

Script = Iterator[int]
"""Sends transactions, and yields how many slots to wait."""

MINES_FAULTS = (
    "commitment_mismatch",
    "entropy_mismatch",
    "terms_mismatch",
    "board_mismatch",
    "outcome_mismatch",
    "multiplier_mismatch",
    "payout_mismatch",
    "refund_mismatch",
    "double_close",
    "seed_reuse_consecutive",
    "seed_reuse",
    "slot_hash_mismatch",
)
CRASH_FAULTS = ("crash_point_mismatch", "order_violation")

_MINE_COUNTS, _MINE_WEIGHTS = (1, 3, 5, 10), (15, 50, 25, 10)
_MOST_PICKS = {1: 12, 3: 7, 5: 5, 10: 3}
_CRASH_BETTING_SLOTS = 15
_LATENESS, _LATENESS_WEIGHTS = (0, 1, 2, 3), (60, 25, 10, 5)
_CANCELLED_SHARE = 0.001


@dataclass(slots=True)
class Player:
    user: bytes
    address: str
    nonce: int = 0
    last_seed: bytes | None = None


class SimulatedCasino:
    def __init__(self, chain: Chain, *, players: int = 8, crash_edge_bps: int = 150) -> None:
        self.chain = chain
        self.crash_edge_bps = crash_edge_bps
        self.planted: list[tuple[str, str, str]] = []
        """The check that each fault should fail, its game and its round."""
        self._random = Random(chain.seed)
        self._faults: dict[str, deque[str]] = {"mines": deque(), "crash": deque()}
        self._first_game: tuple[Player, bytes] | None = None
        self._closing = False
        self._order = count()
        self._waiting: list[tuple[int, int, Script]] = []
        self._schedule(self._run_crash(), 0)
        for _ in range(players):
            user = self._random.randbytes(32)
            self._schedule(
                self._run_player(Player(user, to_base58(user))), self._random.randrange(12)
            )

    def plant(self, check: str) -> None:
        """Make the next suitable round fail this check, and no other."""
        self._faults["crash" if check in CRASH_FAULTS else "mines"].append(check)

    def step(self) -> list[Json]:
        """Play one block, and return its transactions."""
        while self._waiting and self._waiting[0][0] <= self.chain.slot:
            script = heapq.heappop(self._waiting)[2]
            if (wait := next(script, None)) is not None:
                self._schedule(script, wait)
        return self.chain.seal()

    def play(self, transactions: int) -> Iterator[list[Json]]:
        """Yield blocks until there are about this many transactions and every round is closed."""
        while self._waiting:
            block = self.step()
            transactions -= len(block)
            self._closing = transactions <= 0
            yield block

    def _schedule(self, script: Script, wait: int) -> None:
        heapq.heappush(self._waiting, (self.chain.slot + wait, next(self._order), script))

    def _run_player(self, player: Player) -> Script:
        while not self._closing:
            yield from self._play_mines(player)
            player.nonce += 1
            yield self._random.randint(1, 4)

    def _take_mines_fault(self, player: Player) -> str | None:
        faults, first = self._faults["mines"], self._first_game
        if not faults or (faults[0] == "seed_reuse_consecutive" and player.last_seed is None):
            return None
        if faults[0] == "seed_reuse" and (
            first is None or first[0] is player or player.last_seed in (None, first[1])
        ):
            return None
        self.planted.append((faults[0], "mines", f"{player.address}:{player.nonce}"))
        return faults.popleft()

    def _play_mines(self, player: Player) -> Script:
        random, chain = self._random, self.chain
        fault = self._take_mines_fault(player)
        seed = random.randbytes(32)
        if fault == "seed_reuse_consecutive" and player.last_seed:
            seed = player.last_seed
        elif fault == "seed_reuse" and self._first_game:
            seed = self._first_game[1]
        self._first_game = self._first_game or (player, seed)
        player.last_seed = seed
        start = wire.MinesStarted(
            player.user,
            player.nonce,
            int(10 ** random.uniform(5, 9)),
            random.choices(_MINE_COUNTS, _MINE_WEIGHTS)[0],
            sha256(seed).digest(),
            random.randbytes(32) if fault == "slot_hash_mismatch" else chain.parent_hash,
        )
        chain.send(start, accounts=[player.address])
        yield random.randint(2, 20)
        if fault == "refund_mismatch" or (not fault and random.random() < _CANCELLED_SHARE):
            refund = start.amount - (fault == "refund_mismatch")
            chain.send(
                wire.MinesCancelled(player.user, player.nonce, refund), accounts=[player.address]
            )
            return
        settle = self._settle(start, seed, fault)
        for _ in range(2 if fault == "double_close" else 1):
            chain.send(settle, accounts=[player.address])

    def _settle(
        self, start: wire.MinesStarted, seed: bytes, fault: str | None
    ) -> wire.MinesSettled:
        """Each fault breaks one link, and everything after that link follows from it."""
        random = self._random
        seed = random.randbytes(32) if fault == "commitment_mismatch" else seed
        slot_hash = random.randbytes(32) if fault == "entropy_mismatch" else start.slothash
        mine_count = start.mines_count + (fault == "terms_mismatch")
        board = mines.board(seed, slot_hash, start.user, start.nonce, mine_count)
        if fault == "board_mismatch":
            board = (board << 1 | board >> mines.TILES - 1) % 2**mines.TILES
        revealed, bust = 0, None
        for tile in random.sample(
            range(mines.TILES), random.randint(1, _MOST_PICKS[start.mines_count])
        ):
            if board >> tile & 1:
                bust = tile
                break
            revealed |= 1 << tile
        if fault == "outcome_mismatch":
            bust = mines.tiles(~(board | revealed) % 2**mines.TILES)[0]
        won = bust is None
        multiplier = mines.multiplier_bps(mine_count, revealed.bit_count(), start.edge_bps) * won
        multiplier += fault == "multiplier_mismatch"
        payout = mines.payout(start.amount, multiplier, start.max_payout) * won
        if fault == "payout_mismatch":
            payout = abs(payout - 1)
        return wire.MinesSettled(
            start.user,
            start.nonce,
            seed,
            slot_hash,
            mine_count,
            board,
            revealed,
            bust,
            multiplier,
            won,
            payout,
        )

    def _run_crash(self) -> Script:
        random, chain = self._random, self.chain
        for round_id in count(1001):
            if self._closing:
                return
            fault = self._faults["crash"].popleft() if self._faults["crash"] else None
            if fault:
                self.planted.append((fault, "crash", str(round_id)))
            seed = random.randbytes(32)
            chain.send(wire.CrashPrepared(round_id, sha256(seed).digest()))
            if fault != "order_violation":
                yield _CRASH_BETTING_SLOTS + random.choices(_LATENESS, _LATENESS_WEIGHTS)[0]
            slot_hash = chain.parent_hash
            chain.send(wire.CrashStarted(round_id, slot_hash))
            yield random.randint(3, 20)
            point = crash.point_bps(crash.draw(slot_hash, seed), self.crash_edge_bps)
            point = 2 * point if fault == "crash_point_mismatch" else point
            chain.send(wire.CrashFinalized(round_id, seed, point, slot_hash))
            yield 3
