"""A casino that plays Mines and Crash honestly, unless told to plant faults or to cheat."""

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from hashlib import sha256
from itertools import count
from math import inf
from random import Random
from typing import SupportsBytes

from fairwatch.games import crash, mines
from fairwatch.sim import wire
from fairwatch.sim.bank import Bank
from fairwatch.sim.chain import Chain, Json
from fairwatch.sim.conduct import Conduct
from fairwatch.sim.play import (
    EDGE_BPS,
    HUGE_STAKE,
    Game,
    Player,
    Script,
    Stage,
    choose_tiles,
    declare,
    happens,
    hits,
    new_player,
    others,
    plan_game,
)
from fairwatch.sim.runtime import Draft
from fairwatch.sim.strangers import Strangers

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

_ENDLESS_SLOTS = 2**64 - 1
_WINNERS_WAIT_SLOTS = 300
_CRASH_BETTING_SLOTS = 15
_LATENESS, _LATENESS_WEIGHTS = (0, 1, 2, 3), (60, 25, 10, 5)
_CANCELLED_SHARE = 0.001
_LONGEST_WAIT = 3
_CONGESTED_SLOTS, _CONGESTED_FAILURES = 8, 0.2
_HIDINGS = ("cut_logs", "no_start", "second_program", "renamed")
"""The fields of `Conduct` that keep a game out of sight."""


class SimulatedCasino(Stage):
    def __init__(self, chain: Chain, *, players: int = 8, crash_edge_bps: int = 150) -> None:
        super().__init__(chain)
        self.bank = Bank(self)
        self.crash_edge_bps = crash_edge_bps
        self.planted: list[tuple[str, str, str]] = []
        """The check that each fault should fail, its game and its round."""
        self._strangers = Strangers(self.bank)
        self._robbed_games = 0
        self._random = Random(chain.seed)
        self._last_conduct = self.conduct
        self._faults: dict[str, deque[str]] = {"mines": deque(), "crash": deque()}
        self._first_game: tuple[Player, bytes] | None = None
        self._idle_puppets: deque[Player] = deque()
        self._last_junk_slot = 0
        self._closing = False
        self.schedule(self._run_crash(), 0)
        self.admit(players)

    def admit(self, players: int) -> None:
        for _ in range(players):
            self.players.append(self._new_player())
            self.schedule(self._run_player(self.players[-1]), self._random.randrange(12))

    def plant(self, check: str) -> None:
        """Make the next suitable round fail this check, and no other."""
        self._faults["crash" if check in CRASH_FAULTS else "mines"].append(check)

    def step(self) -> list[Json]:
        """Play one block, and return its transactions."""
        if self.conduct is not self._last_conduct:
            self._begin(self._last_conduct, self.conduct)
            self._last_conduct = self.conduct
        if self.conduct.noisy_strangers:
            self._send_noise(*wire.noise(self.chain, self._random))
        if self.conduct.moves_money and not self._closing:
            self.bank.step()
            self._strangers.step()
        while self._waiting and self._waiting[0][0] <= self.chain.slot:
            script = heapq.heappop(self._waiting)[2]
            if (wait := next(script, None)) is not None:
                self.schedule(script, wait)
        # Last in its block, since new code runs from the next slot.
        if self.conduct.swapped_fields and not self.chain.upgraded_at:
            self.bank.upgrade()
        return self.chain.seal()

    def play(self, transactions: int) -> Iterator[list[Json]]:
        """Yield blocks until there are about this many transactions and every round is closed."""
        while self._waiting:
            block = self.step()
            transactions -= len(block)
            self._closing = transactions <= 0
            yield block

    def _begin(self, before: Conduct, now: Conduct) -> None:
        """Do what a change of conduct does only once."""
        for _ in range(now.crowd - before.crowd):
            self.schedule(self._play_mines(self._new_player(in_crowd=True)), 0)
        if now.crash_edge_bps is not None:
            self.crash_edge_bps = now.crash_edge_bps

    def _new_player(self, **roles: bool) -> Player:
        return new_player(self._random, singled_out=not self.players, **roles)

    def _send_noise(self, payer: str, calls: list[wire.Call]) -> None:
        if not self.conduct.moves_money:
            wire.send_calls(self.chain, *calls, payer=payer)
            return
        draft = Draft(payer)
        for call in calls:
            draft.run(call, self.chain.program)
        draft.submit(self.chain)

    def _announce(self, name: str, event: SupportsBytes) -> None:
        if self.conduct.moves_money:
            self.bank.announce(name, bytes(event))
        else:
            self.chain.send(event)

    def _happens(self, share: float) -> bool:
        return happens(self._random, share)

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
                if self.conduct.moves_money:
                    (draft := Draft(self.chain.operator)).run(wire.Call(self.chain.program))
                    draft.submit(self.chain, failed=True)
                else:
                    self.chain.send(failed=True, accounts=accounts)
            yield self._random.randint(0, _CONGESTED_SLOTS)

    def _run_player(self, player: Player) -> Script:
        while not self._closing:
            self._robbed_games += self.conduct.robbed_games > 0
            if self._robbed_games > self.conduct.robbed_games and not player.is_house:
                player = self._new_player(is_house=True)
            yield from self._play_mines(player)
            if self._happens(self.conduct.puppets):
                idle = self._idle_puppets
                puppet = idle.popleft() if idle else self._new_player(is_puppet=True, is_house=True)
                yield from self._play_mines(puppet)
                if not self.conduct.fresh_puppets:
                    idle.append(puppet)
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
        if self.conduct.derived_users and player.last_seed is None:
            player.derive_account(chain.program)
        fault = self._take_mines_fault(player)
        seed = random.randbytes(32)
        if fault == "seed_reuse_consecutive" and player.last_seed:
            seed = player.last_seed
        elif fault == "seed_reuse" and self._first_game:
            seed = self._first_game[1]
        self._first_game = self._first_game or (player, seed)
        player.last_seed = seed
        plan = plan_game(random, self.conduct, player)
        blockhash = chain.blocks[-1].blockhash

        def mine_under_habit() -> bool:
            board = mines.board(seed, chain.parent_hash, player.user, player.nonce, plan.mines)
            return hits(board, player.habit[:2])

        yield from self._congestion([player.address])
        prompt_hash = chain.parent_hash
        yield from self._hold_back(self.conduct.timed_mines, mine_under_habit)
        start = wire.MinesStarted(
            player.user,
            player.nonce,
            plan.stake,
            plan.mines,
            sha256(seed).digest(),
            random.randbytes(32) if fault == "slot_hash_mismatch" else chain.parent_hash,
            *self._terms(player, plan.stake, fault),
        )
        hidings = (each for each in _HIDINGS if self._happens(getattr(self.conduct, each)))
        hiding = None if fault else next(hidings, None)
        if plan.stake >= (self.conduct.flooded_from or inf):
            hiding = "flooded"
        deadline = chain.slot + start.timeout_slots
        game = Game(player, plan, start, seed, fault, hiding, prompt_hash, deadline, plan.stake)
        self._emit(game, start, blockhash)
        hasty = player.in_crowd or (self.conduct.whale and player.singled_out)
        yield 1 if hasty else random.randint(2, 20)
        yield from self._close_mines(game)
        player.nonce += self.conduct.counter_step

    def _terms(self, player: Player, stake: int, fault: str | None) -> tuple[int, int, int]:
        """Return the edge, the cap and the time-out."""
        conduct, private = self.conduct, player.singled_out
        endless = not fault and self._happens(conduct.endless_games)
        favoured = player in self.players[:3] and conduct.favoured_edge_bps
        cap = conduct.cap or stake * conduct.cap_percent_of_stake // 100 or self.bank.cap
        return (
            (private and conduct.private_edge_bps) or conduct.edge_bps or favoured or EDGE_BPS,
            (private and conduct.private_cap) or cap,
            _ENDLESS_SLOTS if endless else conduct.timeout_slots,
        )

    def _emit(self, game: Game, event: wire.MinesEvent, blockhash: str | None = None) -> None:
        chain, hiding, accounts = self.chain, game.hiding, [game.player.address]
        payload, paying = self.payload(event, renamed=hiding == "renamed"), self.conduct.moves_money
        if paying and isinstance(event, wire.MinesSettled):
            halved = self._happens(self.conduct.half_paid)
            self.bank.settle(game, payload, event.payout, halved=halved)
        elif paying and isinstance(event, wire.MinesCancelled):
            self.bank.refund(game, payload, event.refund)
        elif paying:
            self.bank.start(game, payload, blockhash=blockhash)
        elif hiding == "second_program":
            call = wire.Call(chain.program, [wire.Call(wire.SECOND_PROGRAM, [payload])])
            wire.send_calls(chain, call, accounts=accounts)
        elif hiding == "cut_logs" and isinstance(event, wire.MinesSettled):
            call = wire.Call(chain.program, [wire.NOISE, payload])
            wire.send_calls(chain, call, accounts=accounts)
        elif hiding != "no_start" or event is not game.start:
            chain.send(payload, accounts=accounts, blockhash=blockhash)

    def _close_mines(self, game: Game) -> Script:
        conduct, player, start, fault = self.conduct, game.player, game.start, game.fault
        refund = start.amount - (fault == "refund_mismatch")
        cancel = wire.MinesCancelled(start.user, start.nonce, refund)
        cancelled = not fault and (self._happens(_CANCELLED_SHARE) or conduct.outage)
        if cancelled or fault == "refund_mismatch":
            self._emit(game, cancel)
            self._book(game, start.amount - refund)
            return
        settle, due = self._settle(game)
        winning = settle.is_win and not fault
        walks_away = conduct.walks_away and player.singled_out
        too_big = conduct.voided_whales and start.amount == HUGE_STAKE
        too_big = too_big or settle.payout >= (conduct.voided_from or inf)
        if start.timeout_slots == _ENDLESS_SLOTS:
            got = 0
        elif winning and (too_big or self._happens(conduct.voided_wins)):
            self._emit(game, cancel)
            got = refund
        elif winning and (walks_away or self._happens(conduct.abandoned_wins)):
            got = 0
            if conduct.refund_delay_slots is not None:
                self.schedule(self._refund(game, cancel, conduct.refund_delay_slots), 0)
                got = refund
        else:
            if winning and (conduct.slow_winners or player.in_crowd):
                yield _WINNERS_WAIT_SLOTS
            for _ in range(2 if fault == "double_close" else 1):
                self._emit(game, settle)
            got = settle.payout
        self._book(game, due - got)

    def _book(self, game: Game, taken: int) -> None:
        self.books.games += 1
        if not game.player.is_house:
            self.books.staked += game.charged
            self.books.taken += taken + game.withheld + max(0, game.charged - game.start.amount)

    def _refund(self, game: Game, cancel: wire.MinesCancelled, delay: int) -> Script:
        if self.conduct.junk:
            # As late as it can, so that one event falls within as many games as possible.
            yield game.deadline - 2 - self.chain.slot
            if self._last_junk_slot <= game.deadline - game.start.timeout_slots:
                self._last_junk_slot = self.chain.slot
                self._announce("mines_settle", wire.JUNK)
        yield game.deadline + delay - self.chain.slot
        self._emit(game, cancel)

    def _due(self, game: Game, tiles: list[int]) -> int:
        """What these picks would pay at an honest casino."""
        start = game.start
        board = mines.board(game.seed, game.prompt_hash, start.user, start.nonce, start.mines_count)
        if hits(board, tiles):
            return 0
        multiplier = mines.multiplier_bps(
            start.mines_count, len(tiles), min(start.edge_bps, EDGE_BPS)
        )
        return mines.payout(
            start.amount, multiplier, max(start.max_payout, self.conduct.max_payout)
        )

    def _settle(self, game: Game) -> tuple[wire.MinesSettled, int]:
        """Return the event and what is honestly due.

        Each fault breaks one link, and everything after that link follows from it.
        """
        random, start, fault = self._random, game.start, game.fault
        seed = random.randbytes(32) if fault == "commitment_mismatch" else game.seed
        slot_hash = random.randbytes(32) if fault == "entropy_mismatch" else start.slothash
        mine_count = start.mines_count + (fault == "terms_mismatch")
        tiles = choose_tiles(random, self.conduct, game.player, game.plan)
        board = mines.board(seed, slot_hash, start.user, start.nonce, mine_count)
        while game.hiding and not hits(board, tiles):
            seed = random.randbytes(32)
            board = mines.board(seed, slot_hash, start.user, start.nonce, mine_count)
        if fault == "board_mismatch":
            board = (board << 1 | board >> mines.TILES - 1) % 2**mines.TILES
        revealed, bust = declare(random, self.conduct, game.player, game.plan, board, tiles)
        if fault == "outcome_mismatch":
            bust = others(board | revealed)[0]
        won = bust is None
        multiplier = mines.multiplier_bps(mine_count, revealed.bit_count(), start.edge_bps) * won
        multiplier += fault == "multiplier_mismatch"
        payout = mines.payout(start.amount, multiplier, start.max_payout) * won
        if fault == "payout_mismatch":
            payout = abs(payout - 1)
        settle = wire.MinesSettled(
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
        return settle, self._due(game, tiles)

    def _point(self, seed: bytes) -> int:
        return crash.point_bps(crash.draw(self.chain.parent_hash, seed), self.crash_edge_bps)

    def _suits_house(self, seed: bytes, pot: int) -> bool:
        return (self._point(seed) < 20_000) == (pot >= (self.conduct.large_pot or 0))

    def _run_crash(self) -> Script:
        random, chain = self._random, self.chain
        for round_id in count(1001):
            if self._closing:
                return
            fault = self._faults["crash"].popleft() if self._faults["crash"] else None
            if fault:
                self.planted.append((fault, "crash", str(round_id)))
            seed = random.randbytes(32)
            self._announce("crash_prepare", wire.CrashPrepared(round_id, sha256(seed).digest()))
            bets = (
                self.bank.take_bets() if self.conduct.moves_money and not self._robbed_games else []
            )
            fair_point = self._point(seed)
            if fault != "order_violation":
                betting = _CRASH_BETTING_SLOTS * (2 if self.conduct.short_slots else 1)
                yield betting + random.choices(_LATENESS, _LATENESS_WEIGHTS)[0]
                yield from self._congestion([])
                fair_point, pot = self._point(seed), sum(bet.stake for bet in bets)
                share = 1 if self.conduct.large_pot else self.conduct.timed_crash
                yield from self._hold_back(share, partial(self._suits_house, seed, pot))
            slot_hash, point = chain.parent_hash, self._point(seed)
            self._announce("crash_start", wire.CrashStarted(round_id, slot_hash))
            yield random.randint(3, 20)
            self.bank.cash_out(bets, point, fair_point)
            point = 2 * point if fault == "crash_point_mismatch" else point
            self._announce("crash_finalize", wire.CrashFinalized(round_id, seed, point, slot_hash))
            yield 3
