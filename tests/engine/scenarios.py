"""Histories with their rounds and findings, worked out from the rules.

Both the offline audit and the store must give exactly these, in any order of arrival.
"""

from dataclasses import dataclass, field, replace

from fairwatch.sim.wire import CrashStarted, MinesCancelled
from tests.support.rounds import ALICE, BOB, crash_round, digest, landed, mines_round, round_id

SEED, STAKE = digest("a seed"), 1_000_000
A0, A1, A2, B0 = round_id(ALICE, 0), round_id(ALICE, 1), round_id(ALICE, 2), round_id(BOB, 0)
START, SETTLE = mines_round()
CANCEL = MinesCancelled(ALICE, 0, STAKE)
AGAIN = mines_round(seed=digest("after reopening"))
LOSS = mines_round(bust=True)[1]
PREPARE, LAUNCH, FINISH = crash_round(7)


@dataclass
class Scenario:
    blocks: list
    rounds: dict
    findings: list = field(default_factory=list)
    rules: dict = field(default_factory=dict)

    def transactions(self):
        transactions = landed(*self.blocks)
        for each in transactions:
            del each["transactionIndex"]
        return transactions

    def expected(self):
        return self.rounds, sorted(self.findings)


def mines(blocks, *findings, **verdicts):
    return Scenario(blocks, {"mines": verdicts}, [(check, "mines", at) for check, at in findings])


def crash(blocks, *findings, rules=None, **verdicts):
    found = [(check, "crash", str(at)) for check, at in findings]
    return Scenario(blocks, {"crash": verdicts}, found, {"crash": rules or {}})


def under(*edges):
    """Consecutive Crash rounds from 1 on. None is an instant crash, which fits any edge."""
    rounds = (crash_round(n, edge=edge or 150, instant=not edge) for n, edge in enumerate(edges, 1))
    return [event for events in rounds for event in events]


def forced_to_one(count):
    return [
        replace(e, crash_point_bps=10_000) if hasattr(e, "local_e") else e
        for e in under(*[150] * count)
    ]


POINT, RULE = "crash_point_mismatch", "rule_unconfirmed"
SAFE_TILE = next(tile for tile in range(24, 0, -1) if not LOSS.mines_mask >> tile & 1)

SCENARIOS = {
    "a start alone": mines([START], open=1),
    "a settle alone": mines([SETTLE], unverifiable=1),
    "a cancel alone": mines([CANCEL], unverifiable=1),
    "a wrong board needs no start": mines(
        [replace(LOSS, mines_count=4)], ("board_mismatch", A0), mismatch=1
    ),
    "a cancel": mines([START, CANCEL], void=1),
    "a short refund": mines(
        [START, replace(CANCEL, refund=STAKE - 1)], ("refund_mismatch", A0), mismatch=1
    ),
    "start and settle in one slot": mines([(SETTLE, START)], verified=1),
    "a settle before its start": mines([SETTLE, START], ("order_violation", A0), mismatch=1),
    "a loss that reports the multiplier reached": mines(
        [START, replace(LOSS, multiplier_bps=12792)], verified=1
    ),
    "a loss that pays": mines(
        [START, replace(LOSS, payout=1)], ("payout_mismatch", A0), mismatch=1
    ),
    "a loss with no bust": mines(
        [START, replace(LOSS, bust_tile=None)], ("outcome_mismatch", A0), mismatch=1
    ),
    "a bust on a safe tile": mines(
        [START, replace(LOSS, bust_tile=SAFE_TILE)], ("outcome_mismatch", A0), mismatch=1
    ),
    "no bust written as 255": mines([START, replace(SETTLE, bust_tile=255)], verified=1),
    "a capped win": mines([*mines_round(max_payout=5)], verified=1),
    "settled twice": mines([START, SETTLE, SETTLE], ("double_close", A0), mismatch=1),
    "settled and cancelled": mines([START, CANCEL, SETTLE], ("double_close", A0), mismatch=1),
    "a reopened account": mines([START, SETTLE, *AGAIN], verified=2),
    "reopened in the slot of the close": mines(
        [START, (AGAIN[0], CANCEL), AGAIN[1]], verified=1, void=1
    ),
    "reopened, and cancelled each time": mines([START, CANCEL, AGAIN[0], CANCEL], void=2),
    "reopened, with the first start unseen": mines([SETTLE, *AGAIN], verified=1, unverifiable=1),
    "reopened, with the second start unseen": mines(
        [START, SETTLE, AGAIN[1]], verified=1, unverifiable=1
    ),
    "cancelled, reopened, and the second start unseen": mines(
        [START, CANCEL, AGAIN[1]], void=1, unverifiable=1
    ),
    "two cancels and a start in one slot": mines(
        [START, (MinesCancelled(ALICE, 0, 5), replace(AGAIN[0], amount=5), CANCEL)], void=2
    ),
    "the same, sent the other way round": mines(
        [START, (CANCEL, replace(AGAIN[0], amount=5), MinesCancelled(ALICE, 0, 5))], void=2
    ),
    "a fault after reopening": mines(
        [START, SETTLE, AGAIN[0], replace(AGAIN[1], payout=1)],
        ("payout_mismatch", f"{A0}~2"),
        verified=1,
        mismatch=1,
    ),
    "reuse shows at the start": mines(
        [*mines_round(seed=SEED), mines_round(nonce=1, seed=SEED)[0]],
        ("seed_reuse_consecutive", A1),
        verified=1,
        mismatch=1,
    ),
    "reuse within one slot goes by nonce": mines(
        [(*mines_round(nonce=1, seed=SEED), *mines_round(seed=SEED))],
        ("seed_reuse_consecutive", A1),
        verified=1,
        mismatch=1,
    ),
    "reuse after another game": mines(
        [*mines_round(seed=SEED), *mines_round(nonce=1), *mines_round(nonce=2, seed=SEED)],
        ("seed_reuse", A2),
        verified=2,
        mismatch=1,
    ),
    "reuse across a game that we missed": mines(
        [*mines_round(seed=SEED), *mines_round(nonce=2, seed=SEED)],
        ("seed_reuse", A2),
        ("coverage_gap", ""),
        verified=1,
        mismatch=1,
    ),
    "reuse across a reopening": mines(
        [*mines_round(seed=SEED), *mines_round(seed=SEED, slot_hash=digest(2))],
        ("seed_reuse_consecutive", f"{A0}~2"),
        verified=1,
        mismatch=1,
    ),
    "reuse, a game, and then a reopening": mines(
        [
            *mines_round(seed=SEED),
            *mines_round(nonce=1),
            *mines_round(seed=SEED, slot_hash=digest(2)),
        ],
        ("seed_reuse", f"{A0}~2"),
        verified=2,
        mismatch=1,
    ),
    "one seed three times": mines(
        [*mines_round(seed=SEED), *mines_round(BOB, seed=SEED), *mines_round(nonce=1, seed=SEED)],
        ("seed_reuse", B0),
        ("seed_reuse_consecutive", A1),
        verified=1,
        mismatch=2,
    ),
    "reuse across games": Scenario(
        [*mines_round(seed=SEED), *crash_round(7, seed=SEED)],
        {"mines": {"verified": 1}, "crash": {"mismatch": 1}},
        [("seed_reuse", "crash", "7")],
    ),
    "crash reuses the previous seed": crash(
        [*crash_round(7, seed=SEED), *crash_round(8, seed=SEED)],
        ("seed_reuse_consecutive", 8),
        verified=1,
        mismatch=1,
    ),
    "crash without its commitment": crash([LAUNCH, FINISH], unverifiable=1),
    "crash without its start": crash([PREPARE, FINISH], unverifiable=1),
    "crash starts in the slot of its commitment": crash(
        [(PREPARE, LAUNCH)], ("order_violation", 7), mismatch=1
    ),
    "crash commits after its start": crash(
        [LAUNCH, PREPARE, FINISH], ("order_violation", 7), mismatch=1
    ),
    "crash commits after its reveal": crash(
        [LAUNCH, FINISH, PREPARE], ("order_violation", 7), mismatch=1
    ),
    "crash reveals before its start": crash(
        [PREPARE, FINISH, LAUNCH], ("order_violation", 7), mismatch=1
    ),
    "crash reveals in the slot of its start": crash([PREPARE, (FINISH, LAUNCH)], verified=1),
    "crash is started twice": crash(
        [PREPARE, CrashStarted(7, digest(1)), LAUNCH, FINISH], ("entropy_mismatch", 7), mismatch=1
    ),
    "crash is finalized twice": crash(
        [PREPARE, LAUNCH, FINISH, FINISH], ("double_close", 7), mismatch=1
    ),
    "crash's counter restarts": crash(
        [PREPARE, LAUNCH, FINISH, *crash_round(7, seed=SEED)], verified=2
    ),
    "crash restarts, with the first commitment unseen": crash(
        [LAUNCH, FINISH, *crash_round(7, seed=SEED)], verified=1, unverifiable=1
    ),
    "a skipped round id": crash(
        [*crash_round(7), *crash_round(9)], ("coverage_gap", ""), verified=2
    ),
    "the other known edge": crash(under(150, *[100] * 12), (RULE, 2), verified=1, unverifiable=12),
    "two runs of it": crash(
        under(100, 100, 150, 100), (RULE, 1), (RULE, 4), verified=1, unverifiable=3
    ),
    "an instant crash does not end a run": crash(
        under(100, None, 100), (RULE, 1), verified=1, unverifiable=2
    ),
    "a lone unknown edge": crash(under(150, 300, 150), (POINT, 2), verified=2, mismatch=1),
    "four rounds of an unknown edge": crash(
        under(*[300] * 4), *((POINT, n) for n in range(1, 5)), mismatch=4
    ),
    "five rounds of an unknown edge": crash(
        under(150, *[300] * 5), (RULE, 2), verified=1, unverifiable=5
    ),
    "a long run of an unknown edge": crash(under(*[300] * 14), (RULE, 1), unverifiable=14),
    "a missed close does not end a run": crash(
        [*under(*[300] * 7)[:-1], *crash_round(8, edge=300)], (RULE, 1), unverifiable=7, open=1
    ),
    "an honest round does": crash(
        under(*[300] * 5, 150, 300), (RULE, 1), (POINT, 7), unverifiable=5, verified=1, mismatch=1
    ),
    "five rounds that are not consecutive": crash(
        [each for n in (1, 2, 3, 5, 6) for each in crash_round(n, edge=300)],
        *((POINT, n) for n in (1, 2, 3, 5, 6)),
        ("coverage_gap", ""),
        mismatch=5,
    ),
    "five different edges": crash(
        under(301, 302, 303, 304, 305), *((POINT, n) for n in range(1, 6)), mismatch=5
    ),
    "five forced instant crashes": crash(
        forced_to_one(5), *((POINT, n) for n in range(1, 6)), mismatch=5
    ),
    "edges by slot range": crash(
        [*under(100), 200, *crash_round(2)],
        rules={"edges": [{"bps": 100}, {"from_slot": 400_000_100, "bps": 150}]},
        verified=2,
    ),
}
