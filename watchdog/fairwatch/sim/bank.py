"""The simulated casino's vault, and every transaction that moves its money. Tokens are at par."""

import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from random import Random
from typing import NamedTuple

from fairwatch.chain.keys import account_of, from_base58
from fairwatch.chain.loader import UPGRADEABLE_LOADER
from fairwatch.sim import wire
from fairwatch.sim.play import Game, Player, Script, Stage, draw_stake, happens
from fairwatch.sim.runtime import RENT, SYSTEM, TOKEN, WRAPPED_SOL, Draft, address

SOL = "SOL"
ACCOMPLICE = address("accomplice")
_RESERVE_IN_CAPS = 100
_CLOCK = "SysvarC1ock11111111111111111111111111111111"


class Bet(NamedTuple):
    wallet: str
    stake: int
    target_bps: int


class Bank:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.chain, self.operator = stage, stage.chain, stage.chain.operator
        self.vault = account_of(self.chain.program, "vault", SYSTEM) or ""
        self.random = Random(f"bank {self.chain.seed}")
        self._growth = 1.0
        """The most that the vault has held, over what it opened with."""
        self._credited = Counter[str]()
        self._arrivals: dict[str, int] = {}

    @property
    def reserve(self) -> int:
        return _RESERVE_IN_CAPS * self.stage.conduct.max_payout

    @property
    def cap(self) -> int:
        conduct = self.stage.conduct
        return int(conduct.max_payout * self._growth) if conduct.rising_cap else conduct.max_payout

    def token_of(self, player: Player) -> str:
        number = (
            self._arrivals.setdefault(player.wallet, len(self._arrivals))
            % self.stage.conduct.tokens
        )
        return address("mint", number) if number else SOL

    def holds(self, token: str = SOL) -> int:
        """The vault is funded when it is first looked at."""
        lamports, wrapped = self.chain.lamports, self.stage.conduct.wrapped_bank
        if token == SOL and not wrapped:
            return lamports.setdefault(self.vault, RENT + self.reserve) - RENT
        account = address(self.vault, WRAPPED_SOL if token == SOL else token)
        lamports.setdefault(self.vault, 2 * RENT)
        lamports.setdefault(account, RENT + self.reserve * (token == SOL))
        return self.chain.units.setdefault(account, self.reserve)

    @contextmanager
    def call(self, draft: Draft, name: str, *keys: str, token: str = SOL) -> Iterator[None]:
        """A call of the program, given the vault and all else that a transfer needs."""
        self.holds(token)
        keys, place = (*draft.signers, self.vault, *keys), len(draft.calls)
        data = sha256(f"global:{name}".encode()).digest()[:8]
        with draft.call(self.chain.program, data=data):
            draft.emit(f"Program log: Instruction: {name.title().replace('_', '')}")
            yield
        keys += tuple(key for each in draft.calls[place + 1 :] for key in (*each[2], each[1]))
        depth, program, *_ = draft.calls[place]
        draft.calls[place] = depth, program, (*dict.fromkeys(keys),), data, {}

    def move(self, draft: Draft, wallet: str, gain: int, token: str = SOL) -> None:
        """From the vault to the wallet, or back if the gain is negative."""
        vault = self.vault
        source, to = (vault, wallet) if gain > 0 else (wallet, vault)
        if not gain:
            return
        if token != SOL:
            draft.send(
                draft.token_account(source, token), draft.token_account(to, token), abs(gain)
            )
        elif not self.stage.conduct.wrapped_bank:
            draft.transfer(source, to, abs(gain))
        elif gain < 0:
            draft.transfer(wallet, held := draft.token_account(vault, WRAPPED_SOL), -gain)
            draft.units[held] -= gain
            draft.record(TOKEN, (held,), b"\x11", "syncNative", {"account": held})
        else:
            draft.open(vault, passing := address("unwrapping"))
            initialize = b"\x12" + from_base58(vault)
            draft.record(TOKEN, (passing, WRAPPED_SOL), initialize, "initializeAccount3", {})
            draft.send(draft.token_account(vault, WRAPPED_SOL), passing, gain)
            draft.record(TOKEN, (passing, vault, vault), b"\x09", "closeAccount", {})
            draft.close(passing, vault, RENT + gain)
            draft.transfer(vault, wallet, gain)

    def pay(self, signer: str, name: str, wallet: str, gain: int, token: str = SOL) -> bool:
        """One call with no event, in a transaction of its own. Return whether it succeeded."""
        with self.call(draft := Draft(signer), name, wallet, token=token):
            self.move(draft, wallet, gain, token)
        return not draft.submit(self.chain)["meta"]["err"]

    def announce(self, name: str, event: bytes) -> None:
        with self.call(draft := Draft(self.operator), name):
            draft.emit(event)
        draft.submit(self.chain)

    def start(
        self, game: Game, payload: bytes, draft: Draft | None = None, blockhash: str | None = None
    ) -> None:
        player, conduct = game.player, self.stage.conduct
        draft = draft or Draft(player.wallet, self.operator)
        free = not player.is_stranger and happens(self.random, conduct.free_bets)
        game.charged = 0 if free else game.start.amount * conduct.overcharge
        with self._playing(
            draft, "mines_start", game, None if game.hiding == "no_start" else payload
        ):
            if player.address != player.wallet and not self.chain.lamports.get(player.address):
                draft.open(player.wallet, player.address)
            self.move(draft, player.wallet, -game.charged, self.token_of(player))
        draft.submit(self.chain, blockhash=blockhash)

    def refund(self, game: Game, payload: bytes, amount: int, signer: str | None = None) -> None:
        amount *= game.charged > 0
        with self._playing(draft := Draft(signer or self.operator), "mines_cancel", game, payload):
            self.move(draft, game.player.wallet, amount, self.token_of(game.player))
        game.withheld = amount * bool(draft.submit(self.chain)["meta"]["err"])

    def settle(self, game: Game, payload: bytes, payout: int, *, halved: bool = False) -> None:
        player, conduct, random = game.player, self.stage.conduct, self.random
        token, stake = self.token_of(player), game.start.amount
        due = payout if game.charged else max(0, payout - stake)
        paid = 0 if happens(random, conduct.unpaid) else due // (1 + halved)
        payee = ACCOMPLICE if happens(random, conduct.diverted) else player.wallet
        bonus = stake // 100 * conduct.rakeback + 5 * stake * happens(random, conduct.jackpots)
        bonus *= paid > 0
        credited = paid * (conduct.credits_wins and payee == player.wallet)
        with self._playing(draft := Draft(self.operator), "mines_settle", game, payload):
            self.move(draft, payee, paid - credited + bonus * (conduct.bonus_in == "settle"), token)
        if bonus and conduct.bonus_in == "call":
            with self.call(draft, "pay_bonus", payee, token=token):
                self.move(draft, payee, bonus, token)
        failed = draft.submit(self.chain)["meta"]["err"]
        game.withheld = due if failed or payee == ACCOMPLICE else due - paid
        if bonus and conduct.bonus_in == "transaction":
            self.pay(self.operator, "pay_bonus", payee, bonus, token)
        if credited and not failed:
            self._credited[player.wallet] += credited
            self.stage.schedule(self._claim(player), random.randint(5, 60))

    @contextmanager
    def _playing(self, draft: Draft, name: str, game: Game, event: bytes | None) -> Iterator[None]:
        player, hiding = game.player, game.hiding
        with self.call(draft, name, player.wallet, player.address, token=self.token_of(player)):
            yield
            if hiding == "flooded" or (hiding == "cut_logs" and name == "mines_settle"):
                draft.emit(wire.NOISE[: wire.LOG_LIMIT_BYTES - 1 - sum(map(len, draft.logs))])
            if event and hiding == "second_program":
                draft.run(wire.Call(wire.SECOND_PROGRAM, [event]))
            elif event:
                draft.emit(event)

    def take_bets(self) -> list[Bet]:
        """Crash is played in SOL."""
        random, conduct, bets = self.random, self.stage.conduct, []
        for player in random.choices(
            self.stage.players, k=conduct.crash_bets * bool(self.stage.players)
        ):
            bets.append(
                Bet(player.wallet, draw_stake(random, conduct), random.randint(15_000, 30_000))
            )
            self.pay(player.wallet, "crash_bet", player.wallet, -bets[-1].stake)
        return bets

    def cash_out(self, bets: list[Bet], point: int, fair_point: int) -> None:
        for wallet, stake, target in bets:
            win = stake * target // 10_000
            paid = target <= point and self.pay(self.operator, "crash_cash_out", wallet, win)
            self.stage.books.staked += stake
            self.stage.books.taken += win * ((target <= fair_point) - paid)

    def _claim(self, player: Player) -> Script:
        if owed := self._credited.pop(player.wallet, 0):
            token = self.token_of(player)
            with self.call(draft := Draft(player.wallet), "claim", player.address, token=token):
                self.move(draft, player.wallet, owed, token)
            if draft.submit(self.chain)["meta"]["err"] and not player.is_house:
                self.stage.books.taken += owed
        yield 0

    def _deposit(self, player: Player) -> Script:
        amount, token = draw_stake(self.random, self.stage.conduct), self.token_of(player)
        self.pay(player.wallet, "deposit", player.wallet, -amount, token)
        yield self.random.randint(10, 200)
        if not self.pay(player.wallet, "withdraw", player.wallet, amount, token):
            self.stage.books.taken += amount

    def step(self) -> None:
        """What happens in a block apart from the games."""
        conduct, random, operator = self.stage.conduct, self.random, self.operator
        if happens(random, conduct.deposits):
            self.stage.schedule(self._deposit(random.choice(self.stage.players)), 0)
        if happens(random, conduct.top_ups):
            self.pay(operator, "top_up", operator, -random.randint(1, self.reserve // 10))
        if happens(random, conduct.top_ups) and (spare := self.holds() - self.reserve) > 1:
            self.pay(operator, "withdraw_bank", operator, spare // 2)
        if happens(random, conduct.drained):
            self.pay(operator, "migrate", ACCOMPLICE, self.holds() // 10)
        if conduct.emptied and self.holds() > 0:
            self.pay(operator, "withdraw_bank", operator, self.holds())
        self._growth = max(self._growth, self.holds() / self.reserve)

    def upgrade(self) -> None:
        chain, draft = self.chain, Draft(self.operator)
        sysvars = "SysvarRent111111111111111111111111111111111", _CLOCK
        keys = chain.program_data, chain.program, address("buffer"), self.operator, *sysvars
        with draft.call(UPGRADEABLE_LOADER, *keys, self.operator, data=struct.pack("<I", 3)):
            draft.emit(f"Upgraded program {chain.program}")
        chain.upgraded_at = draft.submit(chain)["slot"]
