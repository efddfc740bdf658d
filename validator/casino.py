"""The casino as its operator holds it: a program, a bankroll, players, and a record of play."""

from dataclasses import dataclass, field
from hashlib import sha256

from solders.instruction import Instruction
from solders.keypair import Keypair
from solders.pubkey import Pubkey
from solders.system_program import ID as SYSTEM_PROGRAM
from solders.system_program import transfer

from validator.compiler import compile_casino
from validator.instructions import HOUSE_BYTES, SEAT, Action, Cheat, Quirk, Request, Seat
from validator.loader import Program, creation, readonly, writable
from validator.rpc import Rpc
from validator.sending import SOL, Landed, airdrop, in_parallel, read_account, send

_BANKROLL = 1000 * SOL
_POCKET_MONEY = 100 * SOL


@dataclass(frozen=True)
class Player:
    wallet: Keypair
    seat: Keypair
    """The account that holds the player's round. Events call it `user`."""


@dataclass
class Round:
    game: str
    id: str
    player: Player
    stake: int
    cheat: Cheat
    seed: bytes
    transactions: list[Landed] = field(default_factory=list)
    """The successful ones, in order."""
    ending: str | None = None
    """won, lost or cancelled."""
    safe_picks: int = 0
    mines_count: int = 0

    @property
    def signature(self) -> str:
        return self.transactions[-1].signature

    @property
    def received(self) -> int:
        """The lamports that the last transaction moved to the player."""
        return self.transactions[-1].gains[str(self.player.wallet.pubkey())]


class Casino:
    """All its keys follow from its name, so they are fit for a throwaway chain alone."""

    def __init__(self, rpc: Rpc, name: str) -> None:
        self.rpc = rpc
        self.name = name
        self.operator = self._key("operator")
        self.house = self._key("house")
        self.program = Program(rpc, self._key("program"), self.operator)
        self.rounds: list[Round] = []

    @property
    def is_open(self) -> bool:
        return read_account(self.rpc, self.house.pubkey()) is not None

    @property
    def first_slot(self) -> int:
        """The first in which the program's current code could run."""
        return self.program.deployed_slot + 1

    def open(self, release: int = 1) -> None:
        """Deploy the program and fund the house."""
        airdrop(self.rpc, self.operator.pubkey(), 10 * _BANKROLL)
        self.program.deploy(compile_casino(release))
        fund = self._creation(self.house, HOUSE_BYTES, _BANKROLL)
        send(self.rpc, [fund], [self.operator, self.house])

    def new_player(self) -> Player:
        player = Player(Keypair(), Keypair())
        instructions = [
            self._gift(player.wallet, _POCKET_MONEY),
            self._creation(player.seat, SEAT.size),
            self._instruction(player, Request(Action.OPEN_SEAT)),
        ]
        send(self.rpc, instructions, [self.operator, player.seat])
        return player

    def new_players(self, count: int) -> list[Player]:
        return in_parallel(lambda _: self.new_player(), range(count))

    def empty_house(self, player: Player) -> Landed:
        """Withdraw all but its rent. Every instruction names a seat, and any will do."""
        rent = self.rpc.call("getMinimumBalanceForRentExemption", HOUSE_BYTES)
        amount = self.rpc.balance(self.house.pubkey()) - rent
        return self.act(player, Request(Action.WITHDRAW, amount=amount))

    def refill_house(self) -> None:
        """Only once it has been emptied."""
        if self.rpc.balance(self.house.pubkey()) < _POCKET_MONEY:
            send(self.rpc, [self._gift(self.house, _BANKROLL)], [self.operator])

    def act(
        self, player: Player, request: Request, *, may_fail: bool = False, versioned: bool = False
    ) -> Landed:
        """The operator pays every fee, so a wallet changes by stakes and winnings alone."""
        signers = [self.operator, player.wallet] if request.takes_stake else [self.operator]
        instructions = [self._instruction(player, request)]
        may_fail |= Quirk.FAIL in request.quirks
        return send(self.rpc, instructions, signers, may_fail=may_fail, versioned=versioned)

    def seat(self, player: Player, after: Landed) -> Seat:
        return Seat(*SEAT.unpack(read_account(self.rpc, player.seat.pubkey(), after)))

    def _instruction(self, player: Player, request: Request) -> Instruction:
        program = self.program.address
        event_authority = Pubkey.find_program_address([b"__event_authority"], program)[0]
        accounts = [
            readonly(self.operator.pubkey(), signs=True),
            writable(self.house.pubkey()),
            writable(player.wallet.pubkey(), signs=request.takes_stake),
            writable(player.seat.pubkey()),
            *map(readonly, (event_authority, SYSTEM_PROGRAM, program)),
        ]
        return Instruction(program, bytes(request), accounts)

    def _gift(self, account: Keypair, lamports: int) -> Instruction:
        parties = {"from_pubkey": self.operator.pubkey(), "to_pubkey": account.pubkey()}
        return transfer({**parties, "lamports": lamports})

    def _creation(self, account: Keypair, size: int, funds: int = 0) -> Instruction:
        return creation(self.rpc, self.operator, account, self.program.address, size, funds)

    def _key(self, purpose: str) -> Keypair:
        return Keypair.from_seed(sha256(f"{self.name} {purpose}".encode()).digest())
