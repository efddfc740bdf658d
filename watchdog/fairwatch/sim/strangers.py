"""What anyone can do to an honest casino, with under 1% of its money."""

from hashlib import sha256
from random import Random

from fairwatch.games import mines
from fairwatch.sim import wire
from fairwatch.sim.bank import Bank
from fairwatch.sim.play import EDGE_BPS, Game, Plan, Player, Script, declare, new_player
from fairwatch.sim.runtime import Draft

_WALLETS, _TRICKS_A_BLOCK = 20, 0.1


class Strangers:
    """They have a generator of their own, so the players' games are the same without them."""

    def __init__(self, bank: Bank) -> None:
        self._bank, self._stage, self._chain = bank, bank.stage, bank.chain
        self._random = Random(f"strangers {bank.chain.seed}")
        self._idle = [self._newcomer() for _ in range(_WALLETS)]

    def step(self) -> None:
        for trick in self._stage.conduct.strangers:
            if self._idle and (trick == "long-shot" or self._random.random() < _TRICKS_A_BLOCK):
                self._stage.schedule(self._act(trick, self._idle.pop(0)), 0)

    def _newcomer(self) -> Player:
        return new_player(self._random, is_stranger=True)

    def _act(self, trick: str, player: Player) -> Script:
        bank, draft = self._bank, Draft(player.wallet)
        if trick in ("open", "refund"):
            self._stage.schedule(self._play(self._newcomer(), Plan(1, 3, 1), trick), 0)
        elif trick == "long-shot":
            stake = 10 ** self._stage.conduct.stake_exponents[1] // 5000
            yield from self._play(player, Plan(stake, 10, 8), trick)
        elif trick == "reopen":
            yield from self._reopen(self._newcomer())
        else:
            if trick == "flood":
                draft.run(wire.Call(wire.STRANGERS_PROGRAM, [wire.NOISE]))
            with bank.call(draft, "set_nickname"):
                if trick == "event":
                    draft.emit(wire.harmless_event(self._random, player.user))
            if trick == "gift":
                to = self._random.choice([bank.vault, self._stage.players[0].wallet])
                draft.transfer(player.wallet, to, self._random.randint(1, 10_000))
            draft.submit(self._chain, failed=trick == "fail")
            if trick == "gift":
                yield from self._play(player, Plan(1000, 3, 1), trick)
        self._idle.append(player)

    def _reopen(self, player: Player) -> Script:
        player.derive_account(self._chain.program)
        yield from self._play(player, Plan(1000, 3, 1), "")
        with self._bank.call(draft := Draft(player.wallet), "close_user", player.address):
            draft.close(player.address, player.wallet, self._chain.lamports.get(player.address, 0))
        draft.submit(self._chain)
        yield 1
        player.nonce = 0
        yield from self._play(player, Plan(1000, 3, 1), "flood")

    def _play(self, player: Player, plan: Plan, trick: str) -> Script:
        bank, random, books = self._bank, self._random, self._stage.books
        conduct = self._stage.conduct
        seed, slot_hash = random.randbytes(32), self._chain.parent_hash
        if 100 * (books.strangers_staked + plan.stake) >= books.staked:
            return
        books.strangers_staked += plan.stake
        key, terms = (player.user, player.nonce), (EDGE_BPS, bank.cap, conduct.timeout_slots)
        hashes = sha256(seed).digest(), slot_hash
        start = wire.MinesStarted(*key, plan.stake, plan.mines, *hashes, *terms)
        game, draft = Game(player, plan, start, seed), Draft(player.wallet, bank.operator)
        player.nonce += 1
        if trick == "flood":
            draft.run(wire.Call(wire.STRANGERS_PROGRAM, [wire.NOISE]))
        elif trick == "gift":
            draft.transfer(player.wallet, bank.vault, random.randint(1, 10_000))
        bank.start(game, self._stage.payload(start), draft)
        yield conduct.timeout_slots + 1 if trick == "refund" else random.randint(2, 20)
        if trick == "refund":
            cancel = self._stage.payload(wire.MinesCancelled(*key, plan.stake))
            bank.refund(game, cancel, plan.stake, player.wallet)
        elif trick != "open":
            board = mines.board(seed, slot_hash, *key, plan.mines)
            tiles = random.sample(range(mines.TILES), plan.picks or 1)
            revealed, bust = declare(random, conduct, player, plan, board, tiles)
            won = bust is None
            multiplier = mines.multiplier_bps(plan.mines, len(tiles), EDGE_BPS) * won
            payout = mines.payout(plan.stake, multiplier, start.max_payout)
            outcome = board, revealed, bust, multiplier, won, payout
            settle = wire.MinesSettled(
                start.user, start.nonce, seed, slot_hash, plan.mines, *outcome
            )
            bank.settle(game, self._stage.payload(settle), payout)
