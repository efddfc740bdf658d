"""Seven programs, played in plain Python as their own source plays them.

Nothing here uses fairwatch's expressions or field lists. Each function plays round `n` on a ledger,
with one fault if it is given one.
"""

import hmac
from base64 import b64encode
from hashlib import sha256
from random import Random
from struct import pack

from fairwatch.chain.keys import to_base58
from fairwatch.config import load_casino, load_settings
from fairwatch.model.rounds import RecordedHash


def key(*parts):
    return sha256(repr(parts).encode()).digest()


def event(name, *parts):
    return sha256(f"event:{name}".encode()).digest()[:8] + b"".join(parts)


VAULT, HOUSE, MINT, OTHER = map(key, ("vault", "house", "mint", "other"))
ORAO = "VRFzZoJdhFWL8rkvu87LpKM3RbcVezpMEc6X5GVDr7y"


class Ledger:
    def __init__(self, description):
        self.casino = load_casino(load_settings(description=str(description)))
        self.transactions, self.records, self.slot = [], [], 1000

    def send(self, name, data=b"", accounts=(), logs=(), lamports=0, tokens=0):
        """`logs` are events or text. The vault loses `lamports` and `tokens`."""
        self.slot += 1
        program = self.casino.program
        keys = [*dict.fromkeys([*map(to_base58, (key("payer"), VAULT, *accounts)), program])]
        lines = (
            f"Program log: {e}" if isinstance(e, str) else f"Program data: {b64encode(e).decode()}"
            for e in logs
        )
        call = {
            "programIdIndex": len(keys) - 1,
            "accounts": [keys.index(to_base58(each)) for each in accounts],
            "data": to_base58(sha256(f"global:{name}".encode()).digest()[:8] + data),
        }
        held = [
            [{"accountIndex": 1, "mint": to_base58(MINT), "uiTokenAmount": {"amount": str(each)}}]
            for each in (10**15, 10**15 - tokens)
        ]
        meta = {
            "err": None,
            "fee": 5000,
            "logMessages": [f"Program {program} invoke [1]", *lines, f"Program {program} success"],
            "innerInstructions": [],
            "preBalances": [10**15] * len(keys),
            "postBalances": [10**15 - 5000, 10**15 - lamports] + [10**15] * (len(keys) - 2),
            "preTokenBalances": held[0],
            "postTokenBalances": held[1],
        }
        message = {"accountKeys": keys, "instructions": [call]}
        body = {"signatures": [to_base58(key(len(self.transactions)) * 2)], "message": message}
        time = 1_700_000_000 + self.slot
        self.transactions.append(
            {"slot": self.slot, "blockTime": time, "transaction": body, "meta": meta}
        )


def call(ledger, *instructions, joins=False):
    """Other programs' instructions: a program, data and accounts. `joins` the last transaction."""
    if not joins:
        ledger.send("")
        ledger.transactions[-1]["transaction"]["message"] |= {"instructions": []}
        ledger.transactions[-1]["transaction"]["message"]["accountKeys"][-1] = to_base58(OTHER)
        ledger.transactions[-1]["meta"]["logMessages"] = []
    message, meta = (
        ledger.transactions[-1]["transaction"]["message"],
        ledger.transactions[-1]["meta"],
    )
    keys = message["accountKeys"]
    for program, data, accounts in reversed(instructions):
        named = [program, *map(to_base58, accounts)]
        keys += [each for each in dict.fromkeys(named) if each not in keys]
        first, *rest = map(keys.index, named)
        made = {"programIdIndex": first, "accounts": rest, "data": to_base58(data)}
        message["instructions"].insert(0, made)
        meta["logMessages"][:0] = f"Program {program} invoke [1]", f"Program {program} success"
    for side in ("preBalances", "postBalances"):
        meta[side] += [10**15] * (len(keys) - len(meta[side]))


def fulfil(ledger, request, name="fulfill", signers=3):
    """As ORAO's authorities do. Return the randomness."""
    randomness = bytes(64)
    for authority in range(signers):
        signature = key(request, authority) + key(authority, request)
        randomness = bytes(a ^ b for a, b in zip(randomness, signature, strict=True))
        offsets = pack("<8H", 1, 48, 0xFFFF, 16, 0xFFFF, 112, 32, 0xFFFF)
        signed = offsets + key(authority) + signature + key("seed")
        call(
            ledger,
            ("Ed25519SigVerify111111111111111111111111111", signed, []),
            (ORAO, sha256(f"global:{name}".encode()).digest()[:8], [HOUSE, OTHER, MINT, request]),
        )
    return randomness


def degen_roulette(ledger, n, fault):
    player, seed, stake, pulls = key("player", n % 2), key("seed", n), 10**7 + n, 1 + n % 3
    if fault == "seed_reuse":
        seed = key("seed", 0)
    if fault in ("payout", "payment", "multiplier", "jackpot", "rakeback"):
        seed = b"\x05" + seed[1:]
    started = event("GameStarted", player, pack("<Qq", stake, 0))
    ledger.send("start_game", pack("<Q", stake) + sha256(seed).digest(), [player], [started])
    if n % 5 == 4 or fault == "refund":
        ledger.send("force_settle", b"", [player, OTHER, VAULT], [], stake - (fault == "refund"))
        return
    seed = key("another") if fault == "commitment" else seed
    bullet = (seed[0] + (fault == "result")) % 6
    percent = {1: 116, 2: 145, 3: 194}[pulls] * (bullet >= pulls) - (fault == "multiplier")
    payout = stake * percent // 100 - (fault == "payout") + 500 * (fault == "jackpot")
    body = pack("<QBB?QHq", stake, pulls, bullet, bullet >= pulls, payout, percent, 0)
    accounts, paid = [HOUSE, OTHER, VAULT, OTHER, player], payout // (1 + (fault == "payment"))
    logs, paid = [event("GameSettled", player, body)], paid + 500 * (fault == "rakeback")
    ledger.send("settle_game", bytes([pulls]) + seed, accounts, logs, paid)


def fabel_flip(ledger, n, fault):
    player, nonce, stake, side = key("player", n % 3), n // 6, 10**8 + n, n % 2
    target, account = ledger.slot + 3, key("bet", player, nonce)
    placed = event("BetPlaced", player, pack("<QQBQ", nonce, stake, side, target))
    ledger.send("place_bet", logs=[placed])
    ledger.slot += 3

    def wins(slot_hash):
        digest = sha256(slot_hash + account + pack("<Q", target)).digest()
        return int.from_bytes(digest[:8], "little") % 100 < 49

    slot_hash = key("slot", target)
    while fault == "payout" and not wins(slot_hash):
        slot_hash = key(slot_hash)
    ledger.records.append(RecordedHash(target + 1, target, slot_hash))
    if n == 7:
        ledger.slot += 520
        ledger.send("expire_bet", logs=[event("BetExpired", player, pack("<QQ", nonce, stake))])
        return
    won = wins(slot_hash) != (fault == "result")
    payout = 2 * stake * won - (fault == "payout")
    body = pack("<QQBB?Q", nonce, stake, side, side if won else 1 - side, won, payout)
    logs = [event("BetSettled", player, body)]
    ledger.send("settle_bet", b"", [OTHER, VAULT, account, player], logs, payout)


RED = {1, 3, 5, 7, 9, 12, 14, 16, 18, 19, 21, 23, 25, 27, 30, 32, 34, 36}
# The kind of bet, its numbers, and the pockets that it covers. Each pays 36 over their count.
LAYOUT = [
    (0, [17], {17}),
    (1, [8, 11], {8, 11}),
    (2, [4], {4, 5, 7, 8}),
    (3, [13], {13, 14, 15}),
    (4, [19], {*range(19, 25)}),
    (5, [], {0, 1, 2, 3}),
    (6, [], RED),
    (7, [], {*range(1, 37)} - RED),
    (8, [], {*range(2, 37, 2)}),
    (9, [], {*range(1, 37, 2)}),
    (10, [], {*range(1, 19)}),
    (11, [], {*range(19, 37)}),
    (12, [3], {*range(3, 37, 3)}),
    (13, [], {*range(1, 13)}),
    (14, [], {*range(13, 25)}),
    (15, [], {*range(25, 37)}),
]


def ox_roulette(ledger, n, fault):
    round_ = pack("<Q", n + 1)
    ledger.send("start_new_round", logs=[event("RoundStarted", round_, HOUSE, bytes(8))])
    bets = [(key("player", place % 3), 10**6 + place, *each) for place, each in enumerate(LAYOUT)]
    for player, amount, kind, numbers, _ in bets:
        bet = pack("<QB4sq", amount, kind, bytes(numbers), 0)
        ledger.send("place_bet", logs=[event("BetPlaced", player, MINT, round_, bet)])
    ledger.send("close_bets", logs=[event("BetsClosed", round_, HOUSE, bytes(8))])
    clock = pack("<qQ", 1_700_000_000 + n, ledger.slot + 1 + (fault == "entropy"))
    digest = sha256(player + clock).digest()
    number = (int.from_bytes(digest[:8], "little") + (fault == "result")) % 37
    spun = event(
        "RandomGenerated", round_, HOUSE, bytes([number]), clock, player, digest, digest[:8]
    )
    ledger.send("get_random", logs=[spun])
    for player in dict.fromkeys(each[0] for each in bets):
        won = [e[1] * 36 // len(e[4]) for e in bets if e[0] == player and number in e[4]]
        if won:
            amount = pack("<Qq", sum(won) - (fault == "payout"), 0)
            ledger.send("claim", logs=[event("WinningsClaimed", round_, player, MINT, amount)])


def timba(ledger, n, fault):
    game, secret, ticket, seats = key("game", n), key("secret", n), 10**6, []
    config = pack("<BQIIQ?", 0, ticket, 9, 2, 60, False)
    terms = pack("<BQQII", 0, ticket, 0, 9, 2) + MINT + bytes(17)
    made = [event("GameInitialized", game, HOUSE, terms)]
    ledger.send("initialize_game", config + sha256(secret).digest(), [], made)
    for seat in range(5 + n % 3):
        seats.append(key("player", seat))
        body = pack("<QIIQQ", ticket * len(seats), len(seats), seat, ledger.slot + 1, 0)
        ledger.send("join_game", logs=[event("PlayerJoined", game, seats[-1], body)])
    if n % 2:
        leaver, seats[1] = seats[1], seats.pop()
        body = pack(
            "<QIIB32sQQ", ticket * len(seats), len(seats), 1, 1, seats[1], ledger.slot + 1, 0
        )
        ledger.send("unjoin_game", logs=[event("PlayerUnjoined", game, leaver, body)])
    secret = key("another") if fault == "commitment" else secret
    digest, start = sha256(secret + pack("<Q", ledger.slot)).digest(), 0
    top = 0xFFFF_FFFF_FFFF_FFFF
    while (drawn := int.from_bytes(digest[start : start + 8], "little")) >= top - top % len(seats):
        start += 1
    seat, pot = (drawn + (fault == "result")) % len(seats), ticket * len(seats)
    body = pack("<IQQQ", len(seats), pot - pot // 50 - (fault == "payout"), pot // 50, 0)
    done = [event("GameCompleted", game, HOUSE if fault == "outcome" else seats[seat], body)]
    ledger.send("complete_game", sha256(secret).digest() + secret + pack("<I", seat), [], done)


def xone_mines(ledger, n, fault):
    player, seed, client, mines = key("player", n % 3), key("seed", n // 4), key(n), 3 + n % 4
    stream, tiles = iter(hmac.digest(seed, str(n).encode() + client, "sha256")), [*range(25)]
    for last in range(24, 0, -1):
        other = next(stream) % (last + 1)
        tiles[last], tiles[other] = tiles[other], tiles[last]
    terms, who = pack("<QB", 10**9, mines), OTHER + pack("<Q", n) + player
    started = event("RoundStarted", OTHER, player, pack("<Q", n), terms, sha256(seed).digest())
    ledger.send("start_round", terms + client, [], [started])
    fair = 10**6
    for count, tile in enumerate(tiles[-3:], 1):
        fair = fair * (26 - count) // (26 - count - mines)
        shown = (fair - 100 * (fault == "multiplier")).to_bytes(16, "little")
        ledger.send("resolve", logs=[event("RevealResolved", who, bytes([tile, count]), shown)])
    if n % 2 or fault == "board":
        tile = tiles[mines] if fault == "board" else tiles[0]
        ledger.send("resolve", logs=[event("RoundBusted", who, bytes([tile, 3]))])
    else:
        payout = pack("<BQ24x", 3, 10**9 * (fair * 9800 // 10_000) // 10**6)
        ledger.send("cash_out", logs=[event("CashedOut", who, payout)])
    if n % 4 == 3:
        revealed = event("SeedRevealed", sha256(seed).digest(), seed, bytes(8))
        ledger.send("reveal_seed", logs=[revealed])


def anchor_dice(ledger, n, fault):
    player, account, under, stake = key("player", n % 3), key("bet", n % 7), 40 + n % 50, 10**7 + n
    signature = Random(n).randbytes(64)
    digest = sha256(signature).digest()
    low, high = (int.from_bytes(each, "little") for each in (digest[:16], digest[16:]))
    roll = (((low + high) & (1 << 128) - 1) + (fault == "result")) % 100 + 1
    under = roll + 1 if fault == "payout" else under
    ledger.send("place_bet", pack("<16xBQ", under, stake), [player, HOUSE, VAULT, account])
    paid = stake * (10_000 - 150) // (under - 1) // 100 if under > roll else 0
    paid += {"payout": -1, "bonus": 1000}.get(fault, 0)
    accounts, logs = [HOUSE, player, VAULT, account], [event("BetEvent", bytes([roll]))]
    ledger.send("resolve_bet", pack("<I", 64) + signature, accounts, logs, paid)


def spinx(ledger, n, fault):
    players, pool, stake, side = [key("maker", n), key("joiner", n)], key("pool", n), 10**10, n % 2
    made = [players[0], OTHER, OTHER, MINT, pool]
    ledger.send("create_coinflip", pack("<BQ", 1 - side, stake), made)
    joined = [players[1], *made[1:], HOUSE, VAULT, key("request", n)]
    ledger.send("join_coinflip", pack("<Q32xBQ", n, side, stake), joined)
    random = int.from_bytes(fulfil(ledger, key("request", n))[:8], "little") + (fault == "entropy")
    winner = to_base58(players[(random % 2 == side) != (fault == "result")])
    logs = [
        "Instruction: ResultCoinflip",
        f"VRF result is: {random}",
        f"Coinflip game in room {n} has concluded, the winner is {winner}",
    ]
    ledger.send(
        "result_coinflip", bytes(40), [pool, VAULT], logs, 0, 2 * stake - (fault == "payout")
    )


FAULTS = {
    degen_roulette: "commitment result multiplier payout payment refund seed_reuse",
    fabel_flip: "result payout",
    ox_roulette: "entropy result payout",
    timba: "commitment result outcome payout",
    xone_mines: "board multiplier",
    anchor_dice: "result payout",
    spinx: "result payout entropy",
}


def played(program, count=40, faults=None, description=None):
    """`faults` are by round."""
    ledger = Ledger(description or program.__name__)
    for n in range(count):
        program(ledger, n, (faults or {}).get(n))
    return ledger
