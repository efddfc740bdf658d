"""A casino that plays Mines and Crash honestly, unless told to plant faults or to cheat."""

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import count
from random import Random

from fairwatch.chain.keys import to_base58
from fairwatch.games import crash, mines
from fairwatch.sim import wire
from fairwatch.sim.chain import Chain, Json
from fairwatch.sim.conduct import Conduct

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
_LONGEST_WAIT = 3
_CONGESTED_SLOTS, _CONGESTED_FAILURES = 8, 0.2
_WHALE_FACTOR = 1000


@dataclass(slots=True)
class Player:
    user: bytes
    address: str
    singled_out: bool
    habit: list[int]
    nonce: int = 0
    last_seed: bytes | None = None


class SimulatedCasino:
    def __init__(self, chain: Chain, *, players: int = 8, crash_edge_bps: int = 150) -> None:
        self.chain = chain
        self.crash_edge_bps = crash_edge_bps
        self.conduct = Conduct()
        """Can be changed at any time."""
        self.players: list[Player] = []
        self.planted: list[tuple[str, str, str]] = []
        """The check that each fault should fail, its game and its round."""
        self._random = Random(chain.seed)
        self._faults: dict[str, deque[str]] = {"mines": deque(), "crash": deque()}
        self._first_game: tuple[Player, bytes] | None = None
        self._closing = False
        self._order = count()
        self._waiting: list[tuple[int, int, Script]] = []
        self._schedule(self._run_crash(), 0)
        self.admit(players)

    def admit(self, players: int) -> None:
        for _ in range(players):
            user = self._random.randbytes(32)
            habit = Random(user).sample(range(mines.TILES), mines.TILES)
            self.players.append(Player(user, to_base58(user), not self.players, habit))
            self._schedule(self._run_player(self.players[-1]), self._random.randrange(12))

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

    def _happens(self, share: float) -> bool:
        return share > 0 and self._random.random() < share

    def _hold_back(self, share: float, suits_house: Callable[[], bool]) -> Script:
        """The operator knows its seed and sees each slot's hash before it sends the start."""
        if self._happens(share):
            for _ in range(_LONGEST_WAIT):
                if suits_house():
                    return
                yield 1

    def _congestion(self, accounts: list[str]) -> Script:
        if self.conduct.congestion:
            if self._happens(_CONGESTED_FAILURES):
                self.chain.send(failed=True, accounts=accounts)
            yield self._random.randint(0, _CONGESTED_SLOTS)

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
        whale = self.conduct.whale and player.singled_out
        stake = int(10 ** random.uniform(5, 9)) * (_WHALE_FACTOR if whale else 1)
        mine_count = random.choices(_MINE_COUNTS, _MINE_WEIGHTS)[0]
        blockhash = chain.blocks[-1].blockhash

        def mine_under_habit() -> bool:
            board = mines.board(seed, chain.parent_hash, player.user, player.nonce, mine_count)
            return any(board >> tile & 1 for tile in player.habit[:2])

        yield from self._congestion([player.address])
        yield from self._hold_back(self.conduct.timed_mines, mine_under_habit)
        start = wire.MinesStarted(
            player.user,
            player.nonce,
            stake,
            mine_count,
            sha256(seed).digest(),
            random.randbytes(32) if fault == "slot_hash_mismatch" else chain.parent_hash,
            timeout_slots=self.conduct.timeout_slots,
        )
        chain.send(start, accounts=[player.address], blockhash=blockhash)
        deadline = chain.slot + start.timeout_slots
        yield 1 if whale else random.randint(2, 20)
        self._close_mines(player, start, seed, fault, deadline)

    def _close_mines(
        self,
        player: Player,
        start: wire.MinesStarted,
        seed: bytes,
        fault: str | None,
        deadline: int,
    ) -> None:
        chain, conduct, accounts = self.chain, self.conduct, [player.address]
        refund = start.amount - (fault == "refund_mismatch")
        cancel = wire.MinesCancelled(player.user, player.nonce, refund)
        cancelled = not fault and (self._happens(_CANCELLED_SHARE) or conduct.outage)
        if cancelled or fault == "refund_mismatch":
            chain.send(cancel, accounts=accounts)
            return
        settle = self._settle(player, start, seed, fault)
        winning = settle.is_win and not fault
        walks_away = conduct.walks_away and player.singled_out
        if winning and self._happens(conduct.voided_wins):
            chain.send(cancel, accounts=accounts)
        elif winning and (walks_away or self._happens(conduct.abandoned_wins)):
            self._schedule(self._refund(cancel, accounts, deadline), 0)
        else:
            for _ in range(2 if fault == "double_close" else 1):
                chain.send(settle, accounts=accounts)

    def _refund(self, cancel: wire.MinesCancelled, accounts: list[str], deadline: int) -> Script:
        yield deadline - self.chain.slot
        self.chain.send(cancel, accounts=accounts)

    def _pick(self, player: Player, board: int, most: int) -> tuple[int, int | None]:
        """Return the mask of the safe picks, and the tile that is declared as the bust."""
        random, conduct = self._random, self.conduct
        planned = random.randint(1, most)
        tiles = player.habit if conduct.habits else random.sample(range(mines.TILES), planned)
        lies = max(conduct.false_busts, conduct.targeted_busts * player.singled_out)
        revealed = 0
        for tile in tiles[:planned]:
            if board >> tile & 1:
                return revealed, tile
            if self._happens(lies):
                return revealed, random.choice(mines.tiles(board))
            revealed |= 1 << tile
        return revealed, None

    def _settle(
        self, player: Player, start: wire.MinesStarted, seed: bytes, fault: str | None
    ) -> wire.MinesSettled:
        """Each fault breaks one link, and everything after that link follows from it."""
        random = self._random
        seed = random.randbytes(32) if fault == "commitment_mismatch" else seed
        slot_hash = random.randbytes(32) if fault == "entropy_mismatch" else start.slothash
        mine_count = start.mines_count + (fault == "terms_mismatch")
        board = mines.board(seed, slot_hash, start.user, start.nonce, mine_count)
        if fault == "board_mismatch":
            board = (board << 1 | board >> mines.TILES - 1) % 2**mines.TILES
        revealed, bust = self._pick(player, board, _MOST_PICKS[start.mines_count])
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

    def _is_low(self, seed: bytes) -> bool:
        draw = crash.draw(self.chain.parent_hash, seed)
        return crash.point_bps(draw, self.crash_edge_bps) < 20_000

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
                betting = _CRASH_BETTING_SLOTS * (2 if self.conduct.short_slots else 1)
                yield betting + random.choices(_LATENESS, _LATENESS_WEIGHTS)[0]
                yield from self._congestion([])
                yield from self._hold_back(self.conduct.timed_crash, partial(self._is_low, seed))
            slot_hash = chain.parent_hash
            chain.send(wire.CrashStarted(round_id, slot_hash))
            yield random.randint(3, 20)
            point = crash.point_bps(crash.draw(slot_hash, seed), self.crash_edge_bps)
            point = 2 * point if fault == "crash_point_mismatch" else point
            chain.send(wire.CrashFinalized(round_id, seed, point, slot_hash))
            yield 3
