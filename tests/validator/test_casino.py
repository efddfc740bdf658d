"""The fixture itself: the program moves real money, and the validator keeps to loopback."""

import os
from pathlib import Path

import psutil
import pytest

from validator.games import STAKE, close_mines, play_mines, start_mines
from validator.instructions import Cheat, Quirk
from validator.rpc import ChainError
from validator.sending import in_parallel

pytestmark = pytest.mark.validator

# The casino's published multiplier for 3 mines and 2 safe tiles is 1.2792.
WIN = STAKE * 12_792 // 10_000


def test_only_the_hosts_loopback_reaches_the_validator(validator):
    node = psutil.Process(validator.pid)
    ours = {node.pid, *(child.pid for child in node.children())}
    sockets = [each for each in psutil.net_connections() if each.pid in ours]
    listening = {tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN}
    assert listening == {("127.0.0.1", validator.port), ("127.0.0.1", validator.port + 1)}
    namespace = Path(f"/proc/{node.pid}/ns/net").readlink()
    assert namespace != Path(f"/proc/{os.getpid()}/ns/net").readlink()


def test_a_wallet_pays_its_stake_and_receives_what_the_operator_chose(casino):
    receipts = {
        (Cheat.HONEST, "won"): WIN,
        (Cheat.HONEST, "lost"): 0,
        (Cheat.HONEST, "cancelled"): STAKE,
        (Cheat.PAYOUT, "won"): WIN - WIN // 10,
        (Cheat.PAYMENT, "won"): WIN // 2,
        (Cheat.REFUND, "cancelled"): STAKE - STAKE // 10,
    }

    def profit(script):
        cheat, ending = script
        player = casino.new_player()
        before = casino.rpc.balance(player.wallet.pubkey())
        round_ = play_mines(casino, player, ending, cheat=cheat)
        casino.rpc.pass_slot(round_.transactions[-1].slot)
        return casino.rpc.balance(player.wallet.pubkey()) - before

    assert in_parallel(profit, receipts) == [each - STAKE for each in receipts.values()]


def test_a_round_closes_once_and_a_failed_close_does_not_count(casino):
    round_ = start_mines(casino, casino.new_player())
    failed = close_mines(casino, round_, quirks=Quirk.FAIL)
    assert failed.error == {"InstructionError": [0, {"Custom": 6000}]}
    close_mines(casino, round_)
    assert round_.received == WIN
    with pytest.raises(ChainError, match="6003"):
        close_mines(casino, round_, "cancelled")
