"""Play rounds, as the casino's backend would. Each is added to the casino's record."""

import random
import struct
from collections.abc import Iterator
from hashlib import sha256
from itertools import count
from secrets import token_bytes

from validator.casino import Casino, Player, Round
from validator.instructions import Action, Cheat, Quirk, Request
from validator.sending import SOL, Landed, in_parallel

TILES = 25
STAKE = SOL // 10
CASH_OUT_BPS = 15_000


def start_mines(
    casino: Casino,
    player: Player,
    *,
    stake: int = STAKE,
    mines_count: int = 3,
    cheat: Cheat = Cheat.HONEST,
    quirks: Quirk = Quirk.NONE,
) -> Round:
    seed = token_bytes(32)
    terms = {"amount": stake, "mines_count": mines_count, "cheat": cheat, "quirks": quirks}
    start = casino.act(player, Request(Action.MINES_START, sha256(seed).digest(), **terms))
    name = f"{player.seat.pubkey()}:{casino.seat(player, start).mines_games}"
    round_ = Round("mines", name, player, stake, cheat, seed, [start], mines_count=mines_count)
    casino.rounds.append(round_)
    return round_


def close_mines(
    casino: Casino,
    round_: Round,
    ending: str = "won",
    *,
    safe_picks: int = 2,
    quirks: Quirk = Quirk.NONE,
    may_fail: bool = False,
) -> Landed:
    """The backend knows the board, so it can stage any ending. A failure leaves it open."""
    if ending == "cancelled" or round_.cheat == Cheat.REFUND:
        ending, request = "cancelled", Request(Action.MINES_CANCEL)
    else:
        request = _settlement(casino, round_, ending == "won", safe_picks)
    request = request._replace(cheat=round_.cheat, quirks=quirks)
    landed = casino.act(round_.player, request, may_fail=may_fail)
    if not landed.error:
        round_.transactions.append(landed)
        round_.ending = "lost" if (round_.cheat, ending) == (Cheat.BOARD, "won") else ending
        round_.safe_picks = safe_picks
    return landed


def play_mines(
    casino: Casino,
    player: Player,
    ending: str = "won",
    *,
    safe_picks: int = 2,
    quirks: Quirk = Quirk.NONE,
    **terms,
) -> Round:
    """The terms are those of `start_mines`."""
    round_ = start_mines(casino, player, quirks=quirks, **terms)
    close_mines(casino, round_, ending, safe_picks=safe_picks, quirks=quirks)
    return round_


def play_crash(
    casino: Casino, player: Player, *, cheat: Cheat = Cheat.HONEST, quirks: Quirk = Quirk.NONE
) -> Round:
    def act(action: Action, **arguments) -> Landed:
        return casino.act(player, Request(action, cheat=cheat, quirks=quirks, **arguments))

    seed = token_bytes(32)
    prepared = act(Action.CRASH_PREPARE, secret=sha256(seed).digest())
    name = str(casino.seat(player, prepared).round_id)
    round_ = Round("crash", name, player, STAKE, cheat, seed, [prepared])
    casino.rounds.append(round_)
    round_.transactions.append(act(Action.CRASH_START, amount=STAKE, cash_out_bps=CASH_OUT_BPS))
    round_.transactions.append(act(Action.CRASH_FINALIZE, secret=_revealed_seed(round_)))
    round_.ending = "won" if round_.received > STAKE else "lost"
    return round_


def play_cheat(casino: Casino, player: Player, cheat: Cheat) -> Round:
    play = play_crash if cheat == Cheat.CRASH_POINT else play_mines
    return play(casino, player, cheat=cheat)


def abscond(casino: Casino, players: list[Player]) -> list[Landed]:
    """Start a game for each and empty the house. Return the wins' settlements, which fail."""
    rounds = in_parallel(lambda player: start_mines(casino, player), players)
    casino.empty_house(players[0])
    return in_parallel(lambda round_: close_mines(casino, round_, may_fail=True), rounds)


def play_honest_sample(casino: Casino) -> list[Round]:
    """Varied enough for `fairwatch init` to infer every Mines field, the payout cap included."""
    endings = ["won", "lost", "won", "lost", "won", "lost", "cancelled"]

    def visit(number: int) -> list[Round]:
        player = casino.new_player()
        if number == len(endings):
            return [play_crash(casino, player) for _ in range(2)]
        rounds = [
            play_mines(
                casino,
                player,
                endings[(number + game) % len(endings)],
                # Any less, and the top byte of a refund could pass for a nonce.
                stake=random.randrange(STAKE // 2, STAKE),
                mines_count=random.randint(1, 8),
                safe_picks=random.randint(1, 4),
            )
            for game in range(2)
        ]
        if number < 3:
            rounds.append(play_mines(casino, player, stake=SOL + number, mines_count=12 + number))
        return rounds

    return [each for rounds in in_parallel(visit, range(len(endings) + 1)) for each in rounds]


def _revealed_seed(round_: Round) -> bytes:
    return round_.seed[::-1] if round_.cheat == Cheat.SEED else round_.seed


def _settlement(casino: Casino, round_: Round, wins: bool, safe_picks: int) -> Request:
    seat, seed = casino.seat(round_.player, round_.transactions[0]), _revealed_seed(round_)
    user, nonce = bytes(round_.player.seat.pubkey()), struct.pack("<Q", seat.mines_games)
    tiles = _shuffle(seed + seat.slot_hash + user + nonce, seat.mines_count)
    mines, safe = tiles[: seat.mines_count], tiles[seat.mines_count :]
    *earlier, last = random.sample(safe, safe_picks) + ([] if wins else [random.choice(mines)])
    picks = sum(1 << tile for tile in earlier)
    return Request(Action.MINES_SETTLE, seed, earlier_picks=picks, last_pick=last)


def _shuffle(inputs: bytes, mines_count: int) -> list[int]:
    """The mines come first."""
    tiles, words = [*range(TILES)], _words(inputs)
    for placed in range(mines_count):
        left = TILES - placed
        fair = (word for word in words if word < 0xFFFFFFFF - 0xFFFFFFFF % left)
        drawn = placed + next(fair) % left
        tiles[placed], tiles[drawn] = tiles[drawn], tiles[placed]
    return tiles


def _words(inputs: bytes) -> Iterator[int]:
    for block in count():
        digest = sha256(inputs + b"mines" + struct.pack("<Q", block)).digest()
        yield from struct.unpack(">8I", digest)
