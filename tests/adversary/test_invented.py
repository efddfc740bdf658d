"""Scenes at the edges of the rules, which need an exact order of events."""

from dataclasses import replace
from hashlib import sha256
from itertools import count

import pytest

from fairwatch.chain.keys import from_base58
from fairwatch.config import CASINOS
from fairwatch.model.coverage import transaction_gap
from fairwatch.model.findings import Finding
from fairwatch.sim import wire
from fairwatch.sim.conduct import Conduct
from fairwatch.sim.wire import idl_for
from tests.adversary.scenes import alarms
from tests.adversary.table import REGULARS, VICTIM, Table, as_version
from tests.support import data
from tests.support.one_shot import DICE_RULES, dice_bet, dice_idl, gamba_casino, gamba_game
from tests.support.rounds import crash_round, digest, mines_round


@pytest.fixture
def table():
    return Table()


def cancel_of(start):
    return wire.MinesCancelled(start.user, start.nonce, start.amount)


def cancel(table, user):
    start, _ = table.deal(user)
    table.send(start, cancel_of(start))


def send_behind_noise(table, event):
    flood = wire.Call(wire.SECOND_PROGRAM, [wire.NOISE])
    wire.send_calls(table.chain, flood, wire.Call(table.chain.program, [bytes(event)]))
    table.wait(1)


def crash_rounds(table, rounds, shifted):
    """The operator finds a slot hash for the draw that it wants, to within a 200th."""
    for number in range(rounds):
        seed, wanted = digest("seed", number), int(200 * shifted(table.random.random()))
        hashes = (sha256(b"%d %d" % (number, each)).digest() for each in count())
        found = (
            h for h in hashes if int.from_bytes(sha256(h + seed).digest()[:4]) * 200 >> 32 == wanted
        )
        table.send(*crash_round(number, seed=seed, slot_hash=next(found)))


# Cheats


def test_a_few_cancels_do_not_take_a_victim_out_of_the_tests(table):
    table.play(100)
    cancel(table, VICTIM)
    for _ in range(4):
        cancel(table, VICTIM)
        table.play(14, VICTIM, robbed=True)
        table.play(150)
    assert table.raised() == {"loss_rate", "loss_rate victim"}


def test_a_gift_of_luck_does_not_take_a_victim_out_of_the_tests(table):
    table.play(100)
    table.play(9, VICTIM)
    table.play(1, VICTIM, mines=5, plan=20, sure=True, stake=1)
    table.play(30, VICTIM, robbed=True)
    assert "loss_rate victim" in table.raised()


def test_a_staged_outage_hides_nothing(table):
    for _ in range(3):
        table.play(400)
        for _ in range(3):
            cancel(table, table.newcomer())
        table.play(12, VICTIM, robbed=True)
    assert table.raised() == {"loss_rate victim"}


def test_false_busts_on_the_largest_stakes_of_the_highest_tier(table):
    for _ in range(27):
        table.play(100, stake=10**10, max_payout=10**16)
        table.play(1, table.newcomer(), robbed=True, stake=10**13, max_payout=10**16)
    assert table.raised() == {"loss_rate"}


@pytest.mark.parametrize("terms", [{"max_payout": 0}, {"edge_bps": 10_000}])
def test_terms_that_pay_nothing_under_a_version_that_no_win_confirms(table, terms):
    for _ in range(60):
        table.play(4)
        start, settle = table.deal(VICTIM, **terms)
        table.send(as_version(2, start), settle)
    assert table.raised() == {"unaudited_activity"}


def test_a_new_version_for_the_rigged_games_alone_is_no_upgrade(table):
    for _ in range(60):
        table.play(4)
        start, settle = table.deal(table.newcomer(), robbed=True)
        table.send(start, as_version(2, replace(settle, server_seed=digest(start.user))))
    assert table.raised() == {"rule_unconfirmed", "unaudited_activity"}


def test_a_promotion_that_fills_the_list_of_names_does_not_hide_worse_terms(table):
    table.play(20)
    for edge in [140] * 12 + [9000]:
        table.play(1, table.newcomer(), edge_bps=edge)
        table.play(2)
    assert sum("90" in each["observed"] for each in alarms(table.audit())) == 1


def test_crash_points_shaved_between_the_usual_lines(table):
    # The shares under 1.04x, under 2x and under 10x all stay as they should be.
    crash_rounds(table, 300, lambda u: max(low for low in (0, 0.05, 0.5, 0.9) if low <= u))
    assert table.raised() == {"result_bias"}


def test_crash_that_never_reaches_100x(table):
    for number in range(2500):
        rounds = (crash_round(number, slot_hash=digest(number, each)) for each in count())
        table.send(*next(each for each in rounds if each[2].crash_point_bps < 985_000))
    assert table.raised() == {"result_bias"}


def in_sol(payload):
    return payload[:72] + from_base58("So" + "1" * 40 + "2") + payload[104:]


def with_wager(lost, wager):
    """A lost game pays nothing, whatever was staked."""
    return lost[:184] + wager.to_bytes(8, "little") + lost[192:]


def test_gamba_seeds_chosen_for_the_first_games_of_large_players(table):
    flip = {"bet": (0, 20_000)}
    for nonce in range(1800):
        table.send(in_sol(gamba_game(nonce, **flip)))
        if nonce % 30 == 0:
            user = table.newcomer()
            games = (gamba_game(0, user, seed=digest(user, n).hex(), **flip) for n in count())
            lost = next(each for each in games if not any(each[192:200]))
            table.send(in_sol(with_wager(lost, 10**9)))
    assert table.raised(gamba_casino()) == {"result_bias"}


def test_a_gamba_counter_that_runs_backwards_so_that_no_seed_is_promised(table):
    for nonce in range(100):
        table.send(gamba_game(nonce), gamba_game(1000 - nonce, VICTIM))
    assert table.raised(gamba_casino()) == {"unaudited_activity"}


def test_a_jump_is_no_swap_just_because_the_round_before_it_turns_up(table):
    for nonce in range(50, 2000, 50):
        table.play(4)
        table.send(*mines_round(VICTIM, nonce, bust=True), *mines_round(VICTIM, nonce - 1))
    assert "unaudited_activity" in table.raised()


def test_wins_played_on_against_a_player_with_half_the_money(table):
    for _ in range(900):
        table.play(1)
        table.play(1, VICTIM, plan=22)
    assert table.raised() == {"return_shortfall"}


# Honest casinos


def test_strangers_who_leave_games_of_one_unit(table):
    table.play(100)
    starts = [table.deal(table.newcomer(), stake=1)[0] for _ in range(20)]
    table.send(*starts)
    table.play(20)
    table.wait(9000)
    table.send(*map(cancel_of, starts))
    assert table.raised() == set()


def test_a_stranger_who_cancels_games_from_before_the_audit(table):
    table.play(200)
    table.wait(9000)
    table.send(*(wire.MinesCancelled(table.newcomer(), 7, 1000) for _ in range(40)))
    table.play(50)
    assert table.raised() == set()


def test_starts_that_land_out_of_order(table):
    for _ in range(30):
        table.play(8)
        first, second = table.deal(VICTIM), table.deal(VICTIM)
        table.send(second[0], first[0], first[1], second[1])
    assert table.raised() == set()


def test_a_player_who_reopens_the_account_within_a_slot(table):
    rolls = (dice_bet(number % 4, slot_hash=digest(number)) for number in count())
    table.send(next(rolls))
    for _ in range(40):
        table.send(next(rolls), next(rolls))
        table.chain.send(next(rolls))
        table.send(next(rolls))
    assert table.raised(data.casino(dice_idl(), dice=DICE_RULES)) == set()


def test_wins_left_open_across_a_gap_of_ours(table):
    table.play(50)
    for _ in range(300):
        start, settle = table.deal(table.newcomer())
        table.send(start, *[settle] * (not settle.is_win))
    gap = transaction_gap("lost", table.chain.slot)
    table.wait(9000)
    assert table.raised(known=[gap]) == set()


def test_wins_left_to_a_time_out_that_the_layout_does_not_name(table):
    usual = data.load(CASINOS / "mycryptocasino" / "assumed.json")
    unnamed = data.casino(idl_for(Conduct(not_inferred=("timeout_slots",)), usual))
    for _ in range(1000):
        start, settle = table.deal(table.newcomer(), mines=5, plan=9)
        table.send(start, cancel_of(start) if settle.is_win else settle)
    assert table.raised(unnamed) == {"void_rate"}


def test_new_terms_that_only_one_player_has_met_are_not_called_private(table):
    table.play(20)
    table.play(5, VICTIM, edge_bps=200)
    table.wait(700)
    (finding,) = alarms(table.audit())
    assert "others were not" not in finding["message"]


# What cannot be seen. A test that fails here means that the page promises too little.


def test_without_balances_settles_cut_by_another_program_show_at_the_time_out(table):
    for _ in range(40):
        table.play(4)
        start, settle = table.deal(robbed=True)
        table.send(start)
        send_behind_noise(table, settle)
    assert table.raised() == set()
    table.wait(9000)
    assert table.raised() == {"round_overdue", "void_rate"}


def test_without_balances_nobody_answers_for_games_cut_by_another_program(table):
    for _ in range(40):
        table.play(4)
        for event in table.deal(table.newcomer(), robbed=True):
            send_behind_noise(table, event)
    table.wait(9000)
    assert data.checks(table.audit()) == ["logs_truncated"] * 80


def test_puppets_that_win_long_shots_hide_played_on(table):
    for _ in range(20):
        table.play(49, plan=22)
        table.play(1, table.newcomer(), plan=17, sure=True)
    assert table.raised() == set()


def test_puppets_rounds_dilute_a_share_of_hidden_games(table):
    for _ in range(10):
        table.play(110)
        table.send(table.deal(table.newcomer(), robbed=True)[1])
    assert table.raised() == set()


def test_fields_swapped_with_no_new_version_prove_nothing_after_an_upgrade(table):
    table.play(5)
    upgrade = Finding(check="program_upgraded", slot=table.chain.slot)
    start, settle = mines_round(REGULARS[0], 100)
    table.send(start, replace(settle, multiplier_bps=settle.payout, payout=settle.multiplier_bps))
    assert table.raised(known=[upgrade]) == {"program_upgraded", "rule_unconfirmed"}


def test_one_long_game_stretches_the_excuse_for_closes_with_no_start(table):
    start, settle = table.deal(table.newcomer())
    table.send(start)
    table.wait(4000)
    table.send(settle)
    for _ in range(60):
        table.play(4)
        table.send(table.deal(table.newcomer())[1])
    assert table.raised() == set()


def test_a_gamba_counter_that_keeps_restarting_is_unverifiable_and_raises_nothing(table):
    table.send(*(gamba_game(0, seed=digest(number).hex()) for number in range(50)))
    assert table.audit(gamba_casino()) == {
        "rounds": {"gamba": {"unverifiable": 50}},
        "findings": [],
    }


def test_a_crowd_that_chases_long_shots_raises_return_shortfall(table):
    for _ in range(700):
        table.play(1, table.newcomer(), plan=22)
    assert table.raised() == {"return_shortfall"}


def test_a_harmless_event_that_is_named_after_a_game_counts_until_it_is_listed(table):
    idl = data.load(data.IDL)
    idl["events"].append({"name": "CrashBetPlaced", "fields": [{"name": "amount", "type": "u64"}]})
    for number in range(30):
        table.send(*crash_round(number, slot_hash=digest(number)))
        table.send(sha256(b"event:CrashBetPlaced").digest()[:8] + bytes(8))
    assert table.raised(data.casino(idl)) == {"unaudited_activity"}
    assert table.raised(data.casino(idl, ignored_events=["CrashBetPlaced"])) == set()


def test_dice_players_who_undo_their_wins_raise_result_bias(table):
    bets = (dice_bet(0, table.newcomer()) for _ in range(300))
    table.send(*(each for each in bets if not any(each[-8:])))
    assert table.raised(data.casino(dice_idl(), dice=DICE_RULES)) == {"result_bias"}
