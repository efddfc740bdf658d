"""Rounds of ORE as transactions, derived and packed apart from the code under test."""

import struct
from itertools import count

from Crypto.Hash import keccak
from solders.pubkey import Pubkey

from fairwatch.chain.keys import to_base58
from fairwatch.config import load_casino, load_settings
from fairwatch.sim.chain import Chain
from tests.support.calls import Call, transaction
from tests.support.rounds import digest

ORE = "oreV3EG1i9BEgiAJ8b177Z2S2rMarzak4NMv1kULvWv"
ENTROPY = "3jSkUuYBoJzQPMEzTvkDFXCZUBksPamrVhrnHR9igu2X"
VAR = "BWCaDY96Xe4WkFq1M7UiCCRcChsJ3p51L5KrGzhxgm2E"
BOARD = "BrcSxdp1nXFzou1YyDnQJcPNBNHgoypZmTsyKBSLLXzi"
TREASURY = "45db2FSR4mcXdSVVZbKbwojU6uYDpMyhpEi7cC8nHaWG"
COLLECTOR = "DyB4Kv6V613gp2LWQTq1dwDYHGKuUEoDHnCouGUtxFiX"
CRANK, NEW_COLLECTOR, POT, STRANGER = (to_base58(digest(n)) for n in range(4))
FIRST_ID, FIRST_SLOT, SAMPLES, VAULTED, FEE = 1000, 400_000_000, 700, 90_000, 10_000
ROUND_SLOTS = 189


def ore_casino():
    rules = load_settings(profile="ore").ore.model_copy(update={"samples_below": 1000})
    return load_casino(load_settings(profile="ore").model_copy(update={"ore": rules}))


def k(data):
    return keccak.new(data=data, digest_bits=256).digest()


def u64(number):
    return struct.pack("<Q", number)


def fold(value):
    words = struct.unpack("<4Q", value)
    return words[0] ^ words[1] ^ words[2] ^ words[3]


def is_motherlode(rng):
    return sum((rng >> bit & 1) << 63 - bit for bit in range(64)) % 625 == 0


SEEDS = [digest("the last seed")]
for _ in range(SAMPLES):
    SEEDS.insert(0, k(SEEDS[0]))


def round_account(counter):
    return str(Pubkey.find_program_address([b"round", u64(counter)], Pubkey.from_string(ORE))[0])


def ore_round(number, *, apart=False, delay=3, stakes=0, want=None, beside=(), **fault):
    """The round's transactions, in order. `want` tells an rng for which to grind the slot hash."""
    start, length = fault.get("start", FIRST_SLOT + 1000 * number), fault.get("length", 150)
    end, seed = start + length, fault.get("seed", SEEDS[number])
    samples = u64(SAMPLES - number + fault.get("samples", 0))
    for attempt in count():
        slot_hash = k(u64(end)) if "fallback" in fault else digest("slot", end, attempt)
        slot_hash = fault.get("slot_hash", slot_hash)
        value = fault.get("value") or k(slot_hash + seed + samples)
        if want is None or want(fold(value)):
            break
    rng, sampled = fold(value), fault.get("sampled_slot", end)
    line = (
        f"No hash for slot {end}. Generated"
        if "fallback" in fault
        else f"Sampled hash at slot {sampled}"
    )
    sample = Call(
        ENTROPY, b"\5", [CRANK, fault.get("var", VAR)], [f'{line}: "{to_base58(slot_hash)}"']
    )
    refunded = "refunded" in fault
    square = 2**64 - 1 if refunded else (rng + fault.get("square", 0)) % 25
    vaulted, fee = (0, 0) if refunded else (VAULTED, FEE)
    motherlode = fault.get("motherlode", 7 * is_motherlode(rng))
    event = struct.pack("<5Q32x", 0, FIRST_ID + number, start, end, square)
    miners, minted = fault.get("miners", 3), fault.get("minted", 12 * 10**10)
    event += struct.pack("<6Q", miners, motherlode, 100 * FEE, vaulted, 800_000, minted)
    event += u64(1_790_000_000)
    collector = fault.get("collector", COLLECTOR)
    event += struct.pack("<2Q", rng ^ fault.get("rng", 0), 5) * (number % 2)
    draw = {"slothash": fault.get("logged_hash", slot_hash), "seed": seed, "value": value}
    reset = Call(
        ORE,
        b"\x09",
        [
            CRANK,
            BOARD,
            BOARD,
            collector,
            BOARD,
            POT,
            round_account(FIRST_ID + number + 1),
            TREASURY,
            VAR,
        ],
        [f"var {name}: {to_base58(each)}" for name, each in draw.items()],
        [Call(ORE, b"\x08" + event, [BOARD])],
    )
    paid, gift = vaulted + fault.get("paid", 0), fault.get("gift", 0)
    gains = {TREASURY: paid + gift, collector: fee, POT: -paid - fee, STRANGER: -gift}
    staked = struct.pack("<Q32x3Q32x3Q", 2, 10_000, 1, FIRST_ID + number, 0, 1, 1_790_000_000)
    stake = Call(ORE, b"\6", [STRANGER, VAR], [], [Call(ORE, b"\x08" + staked, [BOARD])])
    if "old_stakes" in fault:
        text = f"Round #{FIRST_ID + number}: deploying 0.1 SOL to 1 squares"
        stake = stake._replace(text=[text], inner=[])
    calls = [sample, Call(ENTROPY, b"\4" + seed, [CRANK, VAR]), reset, *beside]
    made = [transaction(start + n * length // stakes, n, stake) for n in range(stakes)]
    made += [transaction(end + delay, 0, calls.pop(0))] if apart else []
    made.append(transaction(end + delay + 35, 0, *calls, gains=gains))
    return sorted(made, key=lambda each: each["slot"])


def ore_run(length, faulty=None, **fault):
    rounds = (
        ore_round(n, **{"apart": n % 3 == 1} | (fault if n == faulty else {}))
        for n in range(length)
    )
    return [each for transactions in rounds for each in transactions]


def rounds_on(chain, length, stakes, faults=None):
    """Rounds back to back, with the hashes of the chain's coming slots. Faults are by number."""
    twin = Chain(chain.seed)
    twin.seal(chain.slot - twin.slot + ROUND_SLOTS * (length + 1))
    hashes, rounds = {block.slot: block.bank_hash for block in twin.blocks}, []
    for number in range(length):
        start = chain.slot + 1 + ROUND_SLOTS * number
        drawn = {"slot_hash": hashes[start + 150]} if start + 150 in hashes else {"fallback": 1}
        own = {"start": start, "stakes": stakes, **drawn, **(faults or {}).get(number, {})}
        rounds.append(ore_round(number, **own))
    return rounds
