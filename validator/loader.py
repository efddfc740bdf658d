"""Deploy, upgrade, hand over and close a program, by the upgradeable loader's instructions."""

import struct

from solders import sysvar
from solders.instruction import AccountMeta, Instruction
from solders.keypair import Keypair
from solders.pubkey import Pubkey
from solders.system_program import ID as SYSTEM_PROGRAM
from solders.system_program import create_account

from validator.rpc import Rpc
from validator.sending import Landed, in_parallel, read_account, send

LOADER = Pubkey.from_string("BPFLoaderUpgradeab1e11111111111111111111111")

_INITIALIZE_BUFFER, _WRITE, _DEPLOY, _UPGRADE, _SET_AUTHORITY, _CLOSE = range(6)
_BUFFER_HEADER_BYTES, _PROGRAM_BYTES = 37, 36
_CHUNK_BYTES = 900
_SPARE_BYTES = 1024


def writable(address: Pubkey, *, signs: bool = False) -> AccountMeta:
    return AccountMeta(address, signs, True)


def readonly(address: Pubkey, *, signs: bool = False) -> AccountMeta:
    return AccountMeta(address, signs, False)


def creation(
    rpc: Rpc, payer: Keypair, account: Keypair, owner: Pubkey, size: int, funds: int = 0
) -> Instruction:
    lamports = rpc.call("getMinimumBalanceForRentExemption", size) + funds
    parties = {"from_pubkey": payer.pubkey(), "to_pubkey": account.pubkey()}
    return create_account({**parties, "lamports": lamports, "space": size, "owner": owner})


class Program:
    def __init__(self, rpc: Rpc, key: Keypair, payer: Keypair) -> None:
        self.address = key.pubkey()
        self.data_address = Pubkey.find_program_address([bytes(self.address)], LOADER)[0]
        self.authority = payer
        self._rpc, self._key, self._payer = rpc, key, payer

    @property
    def deployed_slot(self) -> int:
        return struct.unpack_from("<4xQ", read_account(self._rpc, self.data_address))[0]

    def deploy(self, code: bytes) -> Landed:
        accounts = [
            writable(self._payer.pubkey(), signs=True),
            *map(writable, (self.data_address, self.address, self._upload(code))),
            *map(readonly, (sysvar.RENT, sysvar.CLOCK, SYSTEM_PROGRAM)),
            self._signed(),
        ]
        create = creation(self._rpc, self._payer, self._key, LOADER, _PROGRAM_BYTES)
        deploy = _call(_DEPLOY, accounts, struct.pack("<Q", len(code) + _SPARE_BYTES))
        return self._take_effect(self._send([create, deploy], self._key))

    def upgrade(self, code: bytes) -> Landed:
        changed = (self.data_address, self.address, self._upload(code), self._payer.pubkey())
        accounts = [*map(writable, changed), *map(readonly, (sysvar.RENT, sysvar.CLOCK))]
        return self._take_effect(self._send([_call(_UPGRADE, [*accounts, self._signed()])]))

    def hand_over(self, heir: Keypair | None) -> Landed:
        """With no heir, the program becomes immutable."""
        heirs = [readonly(heir.pubkey())] if heir else []
        accounts = [writable(self.data_address), self._signed(), *heirs]
        landed = self._send([_call(_SET_AUTHORITY, accounts)])
        self.authority = heir or self.authority
        return landed

    def close(self) -> Landed:
        emptied, refunded = writable(self.data_address), writable(self._payer.pubkey())
        accounts = [emptied, refunded, self._signed(), writable(self.address)]
        return self._take_effect(self._send([_call(_CLOSE, accounts)]))

    def _upload(self, code: bytes) -> Pubkey:
        buffer = Keypair()
        accounts = [writable(buffer.pubkey()), self._signed()]
        create = creation(self._rpc, self._payer, buffer, LOADER, _BUFFER_HEADER_BYTES + len(code))
        self._send([create, _call(_INITIALIZE_BUFFER, accounts)], buffer)

        def write(offset: int) -> None:
            chunk = code[offset : offset + _CHUNK_BYTES]
            self._send([_call(_WRITE, accounts, struct.pack("<IQ", offset, len(chunk)) + chunk)])

        in_parallel(write, range(0, len(code), _CHUNK_BYTES))
        return buffer.pubkey()

    def _signed(self) -> AccountMeta:
        return readonly(self.authority.pubkey(), signs=True)

    def _send(self, instructions: list[Instruction], *signers: Keypair) -> Landed:
        return send(self._rpc, instructions, [self._payer, self.authority, *signers])

    def _take_effect(self, landed: Landed) -> Landed:
        self._rpc.pass_slot(landed.slot)
        return landed


def _call(tag: int, accounts: list[AccountMeta], arguments: bytes = b"") -> Instruction:
    return Instruction(LOADER, struct.pack("<I", tag) + arguments, accounts)
