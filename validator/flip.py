"""Play program/flip.c against a real oracle. As a command, print the tutorial's recording:

python -m validator.flip > examples/oracle_flip/transactions.jsonl
"""

import json
from random import Random
from struct import pack
from typing import NamedTuple

from solders.instruction import AccountMeta
from solders.keypair import Keypair
from solders.pubkey import Pubkey
from solders.system_program import ID as SYSTEM

from validator.compiler import compile_program
from validator.oracles import MagicBlock, Orao
from validator.recorder import (
    SOL,
    Recorder,
    anchor_tag,
    derived,
    digest,
    readonly,
    signed,
    writable,
)

PROGRAM = Pubkey(digest("oracle flip"))


class Game(NamedTuple):
    player: Keypair
    seed: bytes
    side: int

    def is_won_by(self, answer: bytes) -> bool:
        return answer[0] % 2 == self.side


class Flip:
    """Each public method plays one such round, and returns the signature of its close."""

    def __init__(self, chain: Recorder, oracle: Orao | MagicBlock) -> None:
        self._chain, self._oracle, self._random = chain, oracle, Random(1)
        self._operator, self._vault = chain.wallet("operator"), derived(PROGRAM, b"vault")
        self._players = [chain.wallet("player", n) for n in range(5)]
        chain.svm.add_program(PROGRAM, compile_program("flip.c", oracle.name.upper()))
        chain.place(self._vault, PROGRAM)

    def honest(self) -> str:
        game = self._bet()
        self._answer(game, game.seed)
        return self._settle(game, game.seed)

    def unanswered(self) -> str:
        """The oracle is down, so a refund is right."""
        return self._send("refund", self._operator, self._table(self._bet()), after_slots=300)

    def another_value(self) -> str:
        game = self._until_won(stake=SOL)
        return self._settle(game, game.seed)

    def second_request(self) -> str:
        game, seed = self._until_won(), self._random.randbytes(32)
        self._send("ask_again", self._operator, self._asking(game, seed), seed)
        self._answer(game, seed)
        return self._settle(game, seed)

    def refund_after_answer(self) -> str:
        return self._send("refund", self._operator, self._table(self._until_won()))

    def own_answer(self) -> str:
        """The operator makes MagicBlock's callback."""
        game = self._bet()
        losing = bytes([1 - game.side]) + self._random.randbytes(31)
        self._send("receive", self._operator, self._table(game), losing)
        return self._settle(game, game.seed)

    def _until_won(self, stake: int = 0) -> Game:
        """The house has no need to cheat a loser."""
        while not (game := self._bet(stake)).is_won_by(self._answer(game, game.seed)):
            self._settle(game, game.seed)
        return game

    def _bet(self, stake: int = 0) -> Game:
        random = self._random
        game = Game(random.choice(self._players), random.randbytes(32), random.randrange(2))
        terms = pack("<32sQB", game.seed, stake or random.randrange(1, 50) * SOL // 100, game.side)
        pause = random.randrange(20, 200)
        self._send("flip", game.player, self._asking(game, game.seed), terms, after_slots=pause)
        return game

    def _answer(self, game: Game, seed: bytes) -> bytes:
        return self._oracle.answer(seed, [*readonly(PROGRAM), *self._table(game)])

    def _settle(self, game: Game, seed: bytes) -> str:
        return self._send("settle", self._operator, self._table(game) + self._oracle.to_read(seed))

    def _table(self, game: Game) -> list[AccountMeta]:
        return writable(game.player.pubkey(), derived(PROGRAM, game.seed), self._vault)

    def _asking(self, game: Game, seed: bytes) -> list[AccountMeta]:
        programs = readonly(SYSTEM, self._oracle.program)
        return [*self._table(game)[1:], *programs, *self._oracle.to_ask(PROGRAM, seed)]

    def _send(
        self,
        name: str,
        signer: Keypair,
        accounts: list[AccountMeta],
        data: bytes = b"",
        after_slots: int = 1,
    ) -> str:
        call = signed(PROGRAM, anchor_tag(name) + data, signer, *accounts)
        self._chain.send(signer, call, after_slots=after_slots)
        return self._chain.transactions[-1]["transaction"]["signatures"][0]


def record_tutorial() -> list[dict]:
    chain = Recorder()
    casino = Flip(chain, Orao(chain, batched=True))
    honest = [casino.honest]
    for play in (*honest * 20, casino.unanswered, *honest * 8, casino.another_value, *honest * 5):
        play()
    return chain.transactions


if __name__ == "__main__":
    for each in record_tutorial():
        print(json.dumps(each, separators=(",", ":")))
