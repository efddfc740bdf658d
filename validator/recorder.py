"""Run transactions in LiteSVM, and keep each as `getTransaction` would give it.

Logs, inner instructions, fees and balances are the runtime's. Slots and times are made up.
"""

from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

from based58 import b58encode
from solders.account import Account
from solders.clock import Clock
from solders.hash import Hash
from solders.instruction import AccountMeta, CompiledInstruction, Instruction
from solders.keypair import Keypair
from solders.litesvm import LiteSVM
from solders.pubkey import Pubkey
from solders.system_program import ID as SYSTEM
from solders.transaction import Transaction
from solders.transaction_metadata import FailedTransactionMetadata

SOL = 10**9
FIRST_SLOT, FIRST_TIME = 450_000_000, 1_772_409_600


class RefusedError(Exception):
    pass


def digest(*parts: object) -> bytes:
    return sha256(repr(parts).encode()).digest()


def derived(program: Pubkey, *seeds: bytes) -> Pubkey:
    return Pubkey.find_program_address(seeds, program)[0]


def writable(*keys: Pubkey) -> list[AccountMeta]:
    return [AccountMeta(key, is_signer=False, is_writable=True) for key in keys]


def readonly(*keys: Pubkey) -> list[AccountMeta]:
    return [AccountMeta(key, is_signer=False, is_writable=False) for key in keys]


def signed(program: Pubkey, data: bytes, signer: Keypair, *others: AccountMeta) -> Instruction:
    return Instruction(program, data, [AccountMeta(signer.pubkey(), True, True), *others])


def anchor_tag(name: str) -> bytes:
    return sha256(f"global:{name}".encode()).digest()[:8]


class Recorder:
    def __init__(self) -> None:
        self.svm, self.slot = LiteSVM(), FIRST_SLOT
        self.transactions: list[dict] = []

    def wallet(self, *name: object) -> Keypair:
        keypair = Keypair.from_seed(digest(*name))
        self.place(keypair.pubkey(), SYSTEM)
        return keypair

    def place(self, address: Pubkey, owner: Pubkey, data: bytes = b"") -> None:
        self.svm.set_account(address, Account(100 * SOL, data, owner))

    def send(self, payer: Keypair, *instructions: Instruction, after_slots: int = 1) -> None:
        self.slot += after_slots
        svm, time = self.svm, FIRST_TIME + (self.slot - FIRST_SLOT) * 2 // 5
        svm.set_clock(Clock(self.slot, FIRST_TIME, 0, 0, time))
        svm.set_slot_hashes([(self.slot - 1, Hash(digest(self.slot - 1)))])
        transaction = Transaction.new_signed_with_payer(
            instructions, payer.pubkey(), [payer], svm.latest_blockhash()
        )
        message = transaction.message
        before = [svm.get_balance(key) or 0 for key in message.account_keys]
        # The runtime leaves its thread's x87 registers in use, so that the next long double there,
        # as when SQLite reads a number, is NaN.
        with ThreadPoolExecutor(1) as own_thread:
            result = own_thread.submit(svm.send_transaction, transaction).result()
        if isinstance(result, FailedTransactionMetadata):
            raise RefusedError("\n".join([str(result.err()), *result.meta().logs()]))
        inner = [
            {"index": at, "instructions": [_call(e.instruction(), e.stack_height()) for e in calls]}
            for at, calls in enumerate(result.inner_instructions())
            if calls
        ]
        meta = {
            "err": None,
            "fee": result.fee(),
            "preBalances": before,
            "postBalances": [svm.get_balance(key) or 0 for key in message.account_keys],
            "preTokenBalances": [],
            "postTokenBalances": [],
            "innerInstructions": inner,
            "logMessages": result.logs(),
        }
        header = {
            "numRequiredSignatures": message.header.num_required_signatures,
            "numReadonlySignedAccounts": message.header.num_readonly_signed_accounts,
            "numReadonlyUnsignedAccounts": message.header.num_readonly_unsigned_accounts,
        }
        body = {
            "signatures": [*map(str, transaction.signatures)],
            "message": {
                "header": header,
                "accountKeys": [*map(str, message.account_keys)],
                "recentBlockhash": str(message.recent_blockhash),
                "instructions": [_call(each, None) for each in message.instructions],
            },
        }
        self.transactions.append(
            {"slot": self.slot, "blockTime": time, "meta": meta, "transaction": body}
        )


def _call(instruction: CompiledInstruction, stack_height: int | None) -> dict:
    return {
        "programIdIndex": instruction.program_id_index,
        "accounts": [*instruction.accounts],
        "data": b58encode(instruction.data).decode(),
        "stackHeight": stack_height,
    }
