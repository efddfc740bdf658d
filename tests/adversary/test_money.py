"""The simulator's money adds up, and each behaviour does what its story says, by the balances."""

import struct
from collections import Counter
from functools import cache
from hashlib import sha256
from typing import NamedTuple

import pytest
from solders.pubkey import Pubkey

from fairwatch.chain.keys import from_base58, to_base58
from fairwatch.sim.bank import ACCOMPLICE
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import Archive
from fairwatch.sim.conduct import HONEST_LIFE, STRANGERS, Conduct
from fairwatch.sim.node import answer
from fairwatch.sim.runtime import RENT, SYSTEM, TOKEN, WRAPPED_SOL
from tests.adversary.laws import COSTLY_CHEATS
from tests.adversary.scenes import Scene, world_of
from tests.adversary.test_simulator import paid, payloads
from tests.support import data
from tests.support.rounds import new_chain
from tests.support.worlds import draw_world


def keys(transaction):
    return transaction["transaction"]["message"]["accountKeys"]


def signers(transaction):
    header = transaction["transaction"]["message"]["header"]
    return keys(transaction)[: header["numRequiredSignatures"]]


def gains(transaction):
    """By owner, apart from the fee, with every token at par."""
    meta, named = transaction["meta"], keys(transaction)
    gained = Counter({named[0]: meta["fee"]})
    for side, sign in (("pre", -1), ("post", 1)):
        for key, lamports in zip(named, meta[f"{side}Balances"], strict=True):
            gained[key] += sign * lamports
        for each in meta[f"{side}TokenBalances"]:
            gained[each["owner"]] += sign * int(each["uiTokenAmount"]["amount"])
    return gained


def calls(transactions, name):
    tag = to_base58(sha256(f"global:{name}".encode()).digest()[:8])
    return [
        each
        for each in transactions
        if any(call["data"] == tag for call in each["transaction"]["message"]["instructions"])
    ]


class Played(NamedTuple):
    user: str
    stake: int
    edge: int
    cap: int
    charged: int
    payout: int
    got: int
    settle: dict


@cache
def staged(name, games=300):
    """The casino, its transactions after the change, and the games begun and settled in those."""
    scene = Scene(name)
    scene.after(games)
    later, starts, played = scene.transactions[scene.plain_transactions :], {}, []
    for each in later:
        for start in payloads([each], "MinesGameStarted"):
            starts[start[1:41]] = start, each
        for settle in payloads([each], "MinesGameSettled"):
            if settle[1:41] in starts:
                start, begun = starts[settle[1:41]]
                stake, edge, cap = struct.unpack_from("<Q65xHQ", start, 41)
                wallet, user = signers(begun)[0], to_base58(start[1:33])
                money = -gains(begun)[wallet], paid(settle), gains(each)[wallet]
                played.append(Played(user, stake, edge, cap, *money, each))
    return scene.simulated, later, played


def wins(name, games=300):
    found = [each for each in staged(name, games)[2] if each.payout]
    assert found
    return found


def instructions(transaction):
    inner = (e for group in transaction["meta"]["innerInstructions"] for e in group["instructions"])
    return [*transaction["transaction"]["message"]["instructions"], *inner]


@pytest.mark.parametrize("seed", range(8))
def test_balances_add_up_and_carry_over_and_failures_cost_the_fee(seed):
    scene = Scene(draw_world(seed, strangers=True, cheats=COSTLY_CHEATS), seed)
    scene.after(200)
    lamports, units = {}, {}
    for each in scene.transactions:
        meta, named = each["meta"], keys(each)
        assert len(each["transaction"]["signatures"]) * 5000 == meta["fee"]
        assert sum(meta["preBalances"]) - sum(meta["postBalances"]) == meta["fee"]
        assert len({*named}) == len(named) == len(meta["preBalances"])
        assert min(meta["postBalances"]) >= 0
        assert all(lamports.get(k, e) == e for k, e in zip(named, meta["preBalances"], strict=True))
        lamports.update(zip(named, meta["postBalances"], strict=True))
        minted = Counter()
        for was, now in zip(meta["preTokenBalances"], meta["postTokenBalances"], strict=True):
            account, mint = named[was["accountIndex"]], was["mint"]
            before, after = (int(e["uiTokenAmount"]["amount"]) for e in (was, now))
            assert units.get(account, before) == before
            units[account] = after
            if mint == WRAPPED_SOL:
                assert lamports[account] >= after + RENT
            else:
                minted[mint] += after - before
        assert not any(minted.values())
        assert not meta["err"] or not any(gains(each).values())


@pytest.mark.parametrize("name", ["rakeback", "tokens", "claims", "gifts", "top-ups"])
def test_the_listed_transfers_give_the_balances(name):
    for each in staged(name)[1]:
        named, moved = keys(each), Counter()
        owners = {e["accountIndex"]: e["owner"] for e in each["meta"]["preTokenBalances"]}
        for call in instructions(each):
            program, raw = named[call["programIdIndex"]], from_base58(call["data"])
            if program == SYSTEM:
                source, to = (named[at] for at in call["accounts"])
                amount = struct.unpack_from("<Q", raw, 4)[0]
            elif program == TOKEN:
                source, to = (owners[at] for at in call["accounts"][::2])
                amount = struct.unpack_from("<Q", raw, 1)[0]
            else:
                continue
            moved.update({source: -amount, to: amount})
        assert moved == gains(each)


def test_each_call_has_its_true_signers():
    casino, transactions, _ = staged("claims")
    roles = {casino.chain.operator: "operator"} | {e.wallet: "player" for e in casino.players}
    expected = {
        "mines_start": ("player", "operator"),
        "mines_settle": ("operator",),
        "claim": ("player",),
        "crash_bet": ("player",),
        "crash_cash_out": ("operator",),
    }
    for name, who in expected.items():
        assert {tuple(map(roles.get, signers(e))) for e in calls(transactions, name)} == {who}
    bets = calls(transactions, "crash_bet") + calls(transactions, "crash_cash_out")
    assert not any(data.reading(each).events for each in bets)


def test_a_derived_user_account_is_the_programs_address_for_the_signer():
    casino = SimulatedCasino(new_chain())
    casino.conduct = Conduct(moves_money=True, derived_users=True)
    starts = calls([each for block in casino.play(60) for each in block], "mines_start")
    assert starts
    for each in starts:
        seeds = [b"user", from_base58(signers(each)[0])]
        user = Pubkey.find_program_address(seeds, Pubkey.from_string(data.PROGRAM))[0]
        assert payloads([each], "MinesGameStarted")[0][1:33] == bytes(user)


def test_the_node_serves_the_transactions_the_vault_and_the_upgrade():
    casino = SimulatedCasino(new_chain())
    casino.conduct, archive = world_of("swapped-fields").after, Archive(casino.chain)
    for block in casino.play(100):
        archive.add(block)

    def ask(method, subject):
        return answer(archive, archive.slot, method, [subject])

    upgrade = ask(
        "getTransaction", archive.signatures(archive.program_data, 2**63, None, 9)[0].signature
    )
    assert (
        upgrade["slot"] == struct.unpack_from("<Q", archive.accounts[archive.program_data][1], 4)[0]
    )
    last = ask("getTransaction", archive.signatures(casino.bank.vault, 2**63, None, 1)[0].signature)
    held = last["meta"]["postBalances"][keys(last).index(casino.bank.vault)]
    assert ask("getAccountInfo", casino.bank.vault)["value"]["lamports"] == held


@pytest.mark.parametrize("name", ["wrapped-bank", "tokens", "deposits", "better-edge", "gifts"])
def test_winners_get_their_payout_exactly(name):
    assert all(each.got == each.payout for each in wins(name))


def test_bonuses_come_on_top_in_the_settle_a_second_call_or_their_own_transaction():
    assert all(each.got == each.payout + each.stake // 100 for each in wins("rakeback"))
    extras = {
        ((e.got - e.payout) / e.stake, len(calls([e.settle], "pay_bonus")))
        for e in wins("jackpots")
    }
    assert extras == {(0, 0), (5, 1)}
    transactions = staged("late-rakeback")[1]
    for win in wins("late-rakeback"):
        following = transactions[transactions.index(win.settle) + 1]
        assert (win.got, gains(following)[win.user]) == (win.payout, win.stake // 100)


def test_a_free_bet_takes_nothing_and_wins_the_profit():
    free = [each for each in wins("free-bets") if not each.charged]
    assert free
    assert all(each.got == each.payout - each.stake for each in free)


def test_banks_hold_the_tokens_that_they_are_said_to():
    def mints(name):
        return {e["mint"] for each in staged(name)[1] for e in each["meta"]["postTokenBalances"]}

    assert mints("wrapped-bank") == {WRAPPED_SOL}
    assert len(mints("tokens")) == 2


def test_credited_wins_and_deposits_come_back_in_full():
    casino = SimulatedCasino(new_chain())
    casino.conduct = Conduct(moves_money=True, credits_wins=True, deposits=0.1)
    transactions = [each for block in casino.play(400) for each in block]

    def paid_out(name):
        return -sum(gains(each)[casino.bank.vault] for each in calls(transactions, name))

    assert paid_out("mines_settle") == 0
    assert paid_out("claim") == sum(map(paid, payloads(transactions, "MinesGameSettled"))) > 0
    assert paid_out("withdraw") == -paid_out("deposit") > 0


def test_the_operator_withdraws_only_what_is_spare_and_the_cap_only_rises():
    casino, transactions, played = staged("rising-cap")
    withdrawals = calls(transactions, "withdraw_bank")
    assert calls(transactions, "top_up")
    assert withdrawals
    for each in withdrawals:
        assert each["meta"]["postBalances"][keys(each).index(casino.bank.vault)] > 200 * 10**9
    caps = [struct.unpack_from("<Q", e, 116)[0] for e in payloads(transactions, "MinesGameStarted")]
    assert caps == sorted(caps)
    assert played[-1].cap > 2 * 10**9


def test_three_players_get_a_lower_edge():
    edges = {each.user: each.edge for each in staged("better-edge")[2]}
    assert Counter(edges.values()) == {50: 3, 150: 5}


def test_the_masks_change_places_after_the_loaders_upgrade():
    transactions = staged("swapped-fields")[1]
    [upgrade] = [e for e in transactions if any(key.startswith("BPFLoaderUp") for key in keys(e))]
    assert from_base58(instructions(upgrade)[0]["data"]) == b"\3\0\0\0"
    later = [each for each in transactions if each["slot"] > upgrade["slot"]]
    masks = [struct.unpack_from("<B4xI", e, 105) for e in payloads(later, "MinesGameSettled")]
    assert {mask.bit_count() - mines for mines, mask in masks} == {0}


@pytest.mark.parametrize("name", STRANGERS)
def test_strangers_do_what_is_said_with_under_a_hundredth_of_the_money(name):
    casino, transactions, _ = staged(name)
    known = {casino.chain.operator, *(each.wallet for each in casino.players)}
    theirs = [each for each in transactions if signers(each)[0] not in known]
    starts, vault = calls(theirs, "mines_start"), casino.bank.vault
    cut = [each for each in theirs if "Log truncated" in each["meta"]["logMessages"]]
    staked = sum(gains(each)[vault] for each in starts)
    shown = {
        "open-dust": staked == len(starts) == len(theirs) > 10,
        "refunded-dust": {gains(each)[vault] for each in calls(theirs, "mines_cancel")} == {-1},
        "cheap-long-shots": len({signers(each)[0] for each in starts}) == 20,
        "failures": {bool(each["meta"]["err"]) for each in theirs} == {True},
        "filled-logs": len(cut) == len(calls(theirs, "set_nickname")) > 10,
        "harmless-events": payloads(theirs, "NicknameSet") and payloads(theirs, "AvatarSet"),
        "reopened": calls(theirs, "close_user")
        and calls(cut, "mines_start")
        and not payloads(cut, "MinesGameStarted"),
        "gifts": any(gains(each)[casino.players[0].wallet] > 0 for each in theirs)
        and staked > casino.books.strangers_staked,
    }
    assert shown[name]
    assert 100 * staked < casino.books.staked
    assert name == "gifts" or staked == casino.books.strangers_staked


def test_the_cheats_with_payments_move_what_they_are_said_to():
    assert {each.charged / each.stake for each in staged("overcharged")[2]} == {10}
    assert {each.got for each in wins("unpaid") + wins("accomplice")} == {0}
    assert all(gains(each.settle)[ACCOMPLICE] == each.payout for each in wins("accomplice"))
    assert {round(each.got / each.stake, 2) for each in wins("stingy-cap")} == {0.75}


def test_the_books_hold_what_was_not_paid():
    casino, transactions, _ = staged("unpaid")
    assert casino.books.taken == sum(map(paid, payloads(transactions, "MinesGameSettled"))) > 0


def test_the_vault_goes_to_the_operator_or_to_an_unknown_wallet():
    casino, transactions, _ = staged("emptied-vault")
    claims = calls(transactions, "claim")
    assert sum(bool(each["meta"]["err"]) for each in claims) > 0.9 * len(claims)
    assert sum(gains(each)[casino.chain.operator] for each in transactions) > 190 * 10**9
    assert sum(gains(each)[ACCOMPLICE] for each in staged("drained-vault")[1]) > 80 * 10**9


def test_crash_points_are_low_for_large_pots_and_high_for_small_ones():
    casino, transactions, _ = staged("timed-by-pot")
    pot, low = 0, {True: [], False: []}
    for each in transactions:
        pot += gains(each)[casino.bank.vault] * len(calls([each], "crash_bet"))
        for end in payloads([each], "CrashRoundFinalized"):
            low[pot >= 7 * 10**7].append(struct.unpack_from("<Q", end, 41)[0] < 20_000)
            pot = 0
    assert sum(low[True]) / len(low[True]) > 0.8 > 0.2 > sum(low[False]) / len(low[False])


def test_only_small_stakes_or_fresh_accounts_win():
    assert max(each.stake for each in wins("large-played-on", 1000)) < 4 * 10**8
    winners = wins("fresh-winners", 1000)
    assert len({each.user for each in winners}) == len(winners) == pytest.approx(28, abs=12)
    assert {each.payout // each.stake for each in winners} == {40}


def test_the_best_wins_are_one_game_in_220():
    _, transactions, played = staged("best-voided", 5000)
    assert len(calls(transactions, "mines_cancel")) == pytest.approx(5000 / 220 + 5, abs=12)
    assert max(each.payout for each in played) < 165 * 10**7


def test_the_flood_hides_most_of_the_money():
    casino, transactions, _ = staged("flooded-logs")
    starts = calls(transactions, "mines_start")
    hidden = [each for each in starts if not payloads([each], "MinesGameStarted")]
    part, whole = (sum(gains(e)[casino.bank.vault] for e in some) for some in (hidden, starts))
    assert part / whole == pytest.approx(0.9, abs=0.05)


def test_the_house_plays_fairly_once_it_has_robbed_its_players():
    casino, _, played = staged("covered-up")
    real = {each.address for each in casino.players}
    assert [each.payout for each in played if each.user in real] == [0] * 150
    assert sum(each.payout > 0 for each in played if each.user not in real) > 40


def test_drawn_worlds_repeat_and_cover_every_behaviour():
    assert draw_world(5, strangers=True) == draw_world(5, strangers=True)
    drawn = [draw_world(seed, strangers=True, cheats=COSTLY_CHEATS) for seed in range(60)]
    assert {name for each in drawn for name in each.names} == {
        *HONEST_LIFE,
        *STRANGERS,
        *COSTLY_CHEATS,
    }
    assert len({each.after.free_bets for each in drawn}) > 5
