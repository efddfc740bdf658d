import hashlib
import hmac
import random
from decimal import Decimal
from fractions import Fraction
from math import comb

import pytest

from fairwatch.bets import audit_records
from fairwatch.bets.judging import seeds as crash_chain
from fairwatch.games import duel, paytables
from tests.bets.records import (
    CARDS,
    CLIENT,
    DUEL_HASH,
    SEED,
    STAKE_HASH,
    UNCONFIRMED,
    UNVERIFIABLE,
    VERIFIED,
    accusations,
    dice_entry,
    duel_word,
    entry,
    flat_dice,
    judged,
    mines_entry,
    mismatch,
    stake_draws,
    stake_roll,
    stake_taken,
    verdicts,
)

WIN = next(nonce for nonce in range(1, 50) if stake_roll(nonce) > 50.5)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, VERIFIED),
        ({"payout": 0.99}, mismatch("payout_mismatch")),
        ({"payoutMultiplier": 1.98}, mismatch("multiplier_mismatch")),
        ({"nonce": WIN + 1}, mismatch("result_mismatch")),
        ({"clientSeed": CLIENT.strip()}, mismatch("result_mismatch")),
        ({"serverSeedHash": "ab" * 32}, UNVERIFIABLE),
        ({"serverSeedHash": "ab" * 32, "payout": 0}, mismatch("payout_mismatch")),
        ({"active": True, "stateDice": None}, ({"open": 1}, [])),
    ],
)
def test_one_fault_in_an_archive_gives_one_finding(changes, expected):
    assert judged(dice_entry(WIN, **changes)) == expected


def test_stakes_other_games():
    path = ["LR"[each] for each in stake_draws(2, [2] * 8)]
    listed = [29, 4, 1.5, 0.3, 0.2, 0.3, 1.5, 4, 29][path.count("R")]
    plinko = {"path": path, "rows": 8, "risk": "high"}
    keno = {"drawnNumbers": stake_taken(3, 40, 10), "selectedNumbers": [1], "risk": "low"}
    result = max(1, 0.99 * 2**24 / (stake_draws(4, [2**24])[0] + 1))
    limbo = entry("limbo", 4, {"result": result, "multiplierTarget": 2}, 2 * (result >= 2))
    honest = [mines_entry(1), entry("plinko", 2, plinko, listed), entry("keno", 3, keno, 0.7)]
    assert judged(*honest, limbo) == ({"verified": 4}, [])
    assert judged(entry("plinko", 2, plinko, listed + 0.1)) == UNCONFIRMED
    assert judged(entry("keno", 3, keno, 0.7, payout=0.1)) == UNCONFIRMED
    assert judged(entry("keno", 5, keno, 0.7)) == mismatch("result_mismatch")


def test_a_limbo_result_on_the_older_grid_proves_nothing():
    def limbo(result):
        return entry("limbo", 4, {"result": result, "multiplierTarget": 10**6}, 0)

    older = 0.99e8 / (stake_draws(4, [10**8])[0] + 1)
    assert judged(limbo(older)) == UNCONFIRMED
    assert judged(limbo(older * 1.01)) == mismatch("result_mismatch")


def test_a_limbo_result_may_be_shortened_but_not_changed():
    def limbo(outcome):
        return flat_dice(4, scheme="stake-limbo", outcome=outcome, target=10**6, payout=0)

    result = 0.99 * 2**24 / (stake_draws(4, [2**24])[0] + 1)
    shown = int(result * 100)
    assert judged(limbo(f"{shown / 100:.2f}")) == VERIFIED
    assert judged(limbo(f"{result:.7f}")) == UNVERIFIABLE
    assert judged(limbo(f"{(shown + 1) / 100:.2f}")) == mismatch("result_mismatch")


def test_a_stake_lost_with_no_tile_open_is_not_verified():
    state = mines_entry(1)["data"]["stateMines"] | {"rounds": []}
    assert judged(entry("mines", 1, state, 0)) == UNCONFIRMED


def test_blackjack_hands_are_put_back_in_order():
    def table(nonce, player, dealer, **more):
        hands = [{"cards": each} for each in player]
        return entry(
            "blackjack", nonce, {"player": hands, "dealer": [{"cards": dealer}], **more}, 0
        )

    a, b, c, d, e, f = stake_draws(7, [52] * 6)
    assert judged(table(7, [[a, b, e]], [c, d, f])) == VERIFIED
    assert judged(table(7, [[a, b, e]], [c], _hole=d)) == VERIFIED
    assert judged(table(7, [[a, e], [b, f]], [c, d])) == VERIFIED
    assert judged(table(7, [[a, c, e]], [b, d, f])) == UNCONFIRMED
    assert judged(table(8, [[a, b, e]], [c, d, f])) == mismatch("result_mismatch")

    dealt = [CARDS[duel_word(f"7:{at}") % 52] for at in range(5)]
    a, b, c, d, e = ({"rank": each[:-1], "suit": each[-1]} for each in dealt)
    final = {"player": {"hands": [{"cards": [a, c, e]}]}, "dealer": {"hands": [{"cards": [b, d]}]}}
    bet = {"nonce": 7, "client_seed": CLIENT, "server_seed_hashed": DUEL_HASH, "final": final}
    assert judged(bet) == VERIFIED
    assert judged(bet | {"nonce": 8}) == mismatch("result_mismatch")


def duel_dice(direction="over", edge=Fraction(1, 1000), **changes):
    roll = duel_word(3) % 10001
    target = roll - 1 if direction == "over" else roll + 1
    chances = 10000 - target if direction == "over" else target
    units = round(10**18 * (1 - edge) * Fraction(10001, chances))
    return flat_dice(3, scheme="duel-dice", commitment=DUEL_HASH, bet_type=direction, amount=1) | {
        "outcome": roll / 100,
        "target": target / 100,
        "payout": f"{units // 10**18}.{units % 10**18:018}",
        **changes,
    }


def test_duels_unconfirmed_rules_accuse_nobody():
    assert judged(duel_dice()) == judged(duel_dice("under")) == VERIFIED
    short = Decimal(duel_dice()["payout"]) - Decimal("1e-18")
    assert judged(duel_dice(payout=short)) == mismatch("payout_mismatch")
    assert judged(duel_dice("under", payout="0.5")) == UNCONFIRMED
    assert judged(duel_dice(edge=Fraction(1, 200))) == UNCONFIRMED
    stated = audit_records([duel_dice(edge=Fraction(1, 200), edge_percent="0.5")])
    assert (verdicts(stated), accusations(stated)) == VERIFIED
    assert stated.not_run == {"duel-dice": {"the higher edge stated": 1}}
    assert judged(duel_dice(edge=Fraction(1, 200), edge_percent="0.1")) == mismatch(
        "payout_mismatch"
    )
    assert judged(duel_dice(payout="0.5", edge_percent="0.5")) == UNCONFIRMED


def test_a_tie_that_was_never_seen_is_unconfirmed_only_if_it_goes_against_our_rule():
    tie = flat_dice(WIN, target=stake_roll(WIN))
    assert judged(tie | {"payout": 0}) == VERIFIED
    assert judged(tie) == UNCONFIRMED


def test_duel_takes_the_next_word_when_one_is_biased():
    biased, last_fair = (2**32 - 2).to_bytes(4), (2**32 - 3).to_bytes(4)
    assert duel.draw(biased + last_fair + bytes(24), 2) == 1
    assert duel.draw(biased * 8, 2) is None


def test_a_duel_plinko_capture():
    slot = sum(duel_word(f"0:{row}") % 2 for row in range(9))
    listed = ["5.6518011", "2.01850039", "1.61480032", "1.0092502", "0.70647514"][
        min(slot, 9 - slot)
    ]
    response = {"rows": 9, "risk_level": "low", "final_slot": slot, "effective_edge": 0}
    response |= {"nonce": 0, "client_seed": CLIENT, "server_seed_hashed": DUEL_HASH}
    response |= {"amount_currency": "1", "win_amount": listed, "payout_multiplier": listed}
    assert judged({"request": {"amount": "1"}, "response": response}) == VERIFIED
    assert judged({"request": {"amount": "2"}, "response": response}) == mismatch("terms_mismatch")
    assert judged({"response": response | {"win_amount": "0.1"}}) == UNCONFIRMED


def test_every_paytable_returns_what_its_casino_states():
    for risk in ("low", "medium", "high"):
        for rows in range(8, 17):
            table = paytables.stake_plinko(rows, risk)
            mean = sum(comb(rows, slot) * each for slot, each in enumerate(table)) / 2**rows
            assert float(mean) == pytest.approx(0.99, abs=0.002)
    for risk in ("classic", "low", "medium", "high"):
        for picks in range(1, 11):
            ways = [comb(10, hits) * comb(30, picks - hits) for hits in range(picks + 1)]
            paid = map(Fraction.__mul__, paytables.duel_keno(picks, risk), ways)
            assert float(sum(paid) / comb(40, picks)) == pytest.approx(0.999, abs=1e-12)


def duel_crash(round_id=1, placed_at=1_692_803_367_000 + 297_000 - 1):
    word = hmac.new(bytes.fromhex(SEED), b"A" * 48 + b":0", "sha256").hexdigest()[:8]
    result = {"serverSeed": SEED, "serverSeedHash": DUEL_HASH, "drandRandomness": "41" * 48}
    result |= {"crashPoint": max(100, 999 * 2**32 // (int(word, 16) + 1) // 10) / 100}
    timing = {"betPlacedAt": placed_at}
    return {"roundId": round_id, "result": result | {"drandRoundId": 100}, "timing": timing}


def test_duel_crash_needs_a_fresh_seed_and_a_bet_before_the_beacon():
    assert judged(duel_crash()) == VERIFIED
    assert judged(duel_crash(placed_at=1_692_803_367_000 + 298_000)) == UNCONFIRMED
    assert judged(duel_crash(placed_at=1_692_803_367_000 + 310_000)) == mismatch("order_violation")
    assert judged(duel_crash(1), duel_crash(2)) == ({"verified": 1, "mismatch": 1}, ["seed_reuse"])


def test_a_duel_crash_seed_under_two_beacons_is_reuse_even_with_no_round_numbers():
    def flat(letter):
        word = hmac.new(bytes.fromhex(SEED), letter * 48 + b":0", "sha256").hexdigest()[:8]
        point = max(100, 999 * 2**32 // (int(word, 16) + 1) // 10) / 100
        seeds = {"server_seed": SEED, "commitment": DUEL_HASH, "drand_signature": letter.hex() * 48}
        return {"scheme": "duel-crash", "outcome": point, **seeds}

    assert judged(flat(b"A"), flat(b"B")) == ({"verified": 1, "mismatch": 1}, ["seed_reuse"])


def crash_rounds(count):
    links = [SEED]
    for _ in range(count):
        links.append(hashlib.sha256(links[-1].encode()).hexdigest())
    end, *links = reversed(links)
    for number, link in enumerate(links, 1):
        word = int(hmac.new(link.encode(), b"salt", "sha256").hexdigest()[:8], 16)
        point = max(1, 0.99 * 2**32 / (word + 1))
        inputs = {"server_seed": link, "client_seed": "salt", "round": number}
        yield {"scheme": "stake-crash", "commitment": end, "outcome": point, **inputs}


def test_crashs_chain_is_walked_once_for_all_rounds():
    rounds, hashed = list(crash_rounds(3000))[::50], []
    rounds[10]["server_seed"], rounds[20]["round"] = SEED[::-1], rounds[20]["round"] + 1
    rounds[30]["server_seed"] = None
    report = audit_records(
        rounds, progress=lambda what, count: "chain" in what and hashed.append(count)
    )
    assert verdicts(report) == {"verified": 58, "mismatch": 2}
    assert accusations(report) == ["commitment_mismatch"] * 2
    assert 2900 < max(hashed) < 3300


def test_a_crash_hash_with_no_round_must_lead_to_its_own_records_end(monkeypatch):
    monkeypatch.setattr(crash_chain, "MAX_HASHES", 5000)
    honest = list(crash_rounds(3))[-1]
    assert judged(honest | {"round": None}) == VERIFIED
    forged = honest | {"round": None, "commitment": "0" * 64}
    assert judged(forged | {"commitment": honest["commitment"]}, forged) == (
        {"verified": 1, "unverifiable": 1},
        [],
    )


def test_the_work_that_a_crash_record_can_ask_for_is_bounded(monkeypatch):
    [last] = list(crash_rounds(1000))[-1:]
    assert "10,000,000" in audit_records([last | {"round": 10**7 + 1}]).unreadable[0]
    monkeypatch.setattr(crash_chain, "MAX_HASHES", 500)
    assert judged(last) == UNVERIFIABLE


def cloudbet(mines):
    """A board under the reading of one long output."""
    game_hash = hashlib.sha3_256(f"{SEED}:{CLIENT}:1".encode()).hexdigest()
    stream, left = hashlib.shake_256(game_hash.encode()).digest(100), list(range(25))
    board = [left.pop(int.from_bytes(stream[4 * n :][:4]) % len(left)) for n in range(mines)]
    inputs = {"server_seed": SEED, "client_seed": CLIENT, "nonce": 1, "outcome": board}
    return inputs | {
        "scheme": "cloudbet-mines",
        "commitment": hashlib.sha3_256(SEED.encode()).hexdigest(),
    }


@pytest.mark.parametrize(
    ("mines", "fitting"),
    [(1, ["xof", "next32", "next4", "repeat"]), (8, ["xof", "next32"]), (12, ["xof"])],
)
def test_plain_cloudbet_says_which_readings_fit(mines, fitting):
    report = audit_records([cloudbet(mines)])
    assert [name for name, count in report.readings.items() if count] == fitting
    assert verdicts(report) == {"verified": 1}


def test_a_board_that_fits_no_reading_proves_nothing_but_a_wrong_commitment_does():
    assert judged(cloudbet(12) | {"outcome": list(range(12))}) == UNCONFIRMED
    assert judged(cloudbet(12) | {"scheme": "cloudbet-mines-next4"}) == UNCONFIRMED
    assert judged(cloudbet(12) | {"commitment": "0" * 64}) == mismatch("commitment_mismatch")


def test_the_guides_two_dice():
    plain = hashlib.sha256(f"{SEED}:{CLIENT}:1".encode()).hexdigest()
    keyed = hmac.new(SEED.encode(), f"{CLIENT}:1".encode(), "sha256").hexdigest()
    plain, keyed = (int(each[:13], 16) / 2**52 * 100 for each in (plain, keyed))
    assert judged(flat_dice(1, scheme="guide-dice", outcome=plain)) == VERIFIED
    assert judged(flat_dice(1, scheme="guide-dice-hmac", outcome=keyed)) == VERIFIED
    assert judged(flat_dice(1, scheme="guide-dice", outcome=keyed)) == UNVERIFIABLE
    assert judged(flat_dice(1, scheme="guide-dice", outcome=1.5)) == mismatch("result_mismatch")


def sixproclub(game="tower", nonce=0, **fields):
    seeds = {"server_seed": SEED, "client_seed": CLIENT, "commitment": STAKE_HASH}
    return {"scheme": f"6proclub-{game}", "nonce": nonce, "amount": 10, **seeds, **fields}


@pytest.mark.parametrize(
    ("game", "fields", "payout"),
    [
        ("mines", {"mines": 3, "opened": [1, 2]}, "12.60"),
        ("tower", {"doors": 3, "curses": 1, "steps": 2}, "21.8"),
        ("penalty", {"covered": 1, "steps": 2, "commitment": DUEL_HASH}, "15"),
    ],
)
def test_6proclub_is_never_verified_and_its_payouts_are_approximate(game, fields, payout):
    honest = sixproclub(game, payout=payout, **fields)
    assert judged(honest) == UNVERIFIABLE
    [reason] = audit_records([honest]).unverifiable[honest["scheme"]]
    assert "cannot be re-derived" in reason
    assert judged(honest | {"payout": "12"}) == UNCONFIRMED
    assert judged(honest | {"server_seed": "other"}) == mismatch("commitment_mismatch")
    assert judged(honest, honest | {"payout": "0"})[1] == ["nonce_repeat"]


@pytest.mark.parametrize(("chance", "expected"), [(0.5, []), (0.4, ["loss_rate"])])
def test_6proclubs_win_rate_is_held_to_its_odds(chance, expected):
    dice = random.Random(1)
    wins = [dice.random() < chance for _ in range(1000)]
    report = audit_records(
        sixproclub(nonce=nonce, doors=2, curses=1, steps=int(won), outcome="win" if won else "loss")
        for nonce, won in enumerate(wins)
    )
    assert accusations(report) == expected
    assert report.win_rates == {
        "6proclub-tower": {"steps": 1000, "won": sum(wins), "expected": 500}
    }
