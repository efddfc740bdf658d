"""Rounds weigh by their stakes: cheap ones frame nobody, and hide nothing."""

from collections import Counter
from itertools import count
from math import comb
from pathlib import Path
from random import Random

import msgspec
import pytest

from fairwatch.casinos import steps_of
from fairwatch.casinos.mycryptocasino.mines.board import Picks
from fairwatch.model.rounds import Money, Play, Round
from fairwatch.signals.settings import SignalSettings
from fairwatch.signals.stakes import Stakes
from fairwatch.signals.state import Records, TimelineState
from fairwatch.signals.timeline import Timeline
from fairwatch.sim import wire
from fairwatch.text.plain import message_of
from tests.reports.worlds import Ledger
from tests.support import data
from tests.support.one_shot import gamba_casino, gamba_game
from tests.support.ore import is_motherlode, ore_casino, ore_round
from tests.support.rounds import digest, fair_round, landed, mines_round, new_chain
from tests.support.stored import store

SOL = 10**9
TIMEOUT = 9000


class Scene(Records):
    """Rounds as the timeline sees them. Ordinary stakes run from 0.01 to 1 SOL."""

    def __init__(self, seed=0):
        self.random, self.rounds, self.pots = Random(seed), [], {}
        self._counters, self._strangers = Counter(), count()

    def stake(self):
        return int(10 ** self.random.uniform(7, 9))

    def stranger(self):
        return f"stranger {next(self._strangers)}"

    def add(self, game, player, play, money):
        player = f"player {self.random.randrange(200)}" if player is None else player
        self._counters[player] += 1
        counter, slot = self._counters[player], 10 * len(self.rounds) + 10
        round_ = Round(game, f"{player}:{counter}", player, counter, "", slot, 0, None, "verified")
        round_.play, round_.money, round_.close_slot = play, money, slot + 2
        round_.commitment, round_.start_slot, round_.deadline = b"seed", slot, slot + TIMEOUT
        play.stake = money.stake
        self.rounds.append(round_)
        return round_

    def mines(self, stake=None, player=None, *, mines=None, plan=None, sure=False, cap=None):
        stake, mines = stake or self.stake(), mines or self.random.choice((1, 3, 3, 3, 5, 5, 10))
        plan = plan or self.random.randint(1, {1: 12, 3: 7, 5: 5, 10: 3}[mines])
        safe = 0
        while safe < plan and (sure or self.random.randrange(25 - safe) >= mines):
            safe += 1
        multiplier = 0.985 * comb(25, safe) / comb(25 - mines, safe) if safe == plan else 0
        # The mines lie after the safe tiles, in a fresh order of the board each time.
        tiles = self.random.sample(range(25), 25)
        board, revealed = (
            sum(1 << e for e in each) for each in (tiles[safe:][:mines], tiles[:safe])
        )
        steps = Picks(board, revealed, None if safe == plan else tiles[safe])
        play = Play(fair_return=0.985, multiplier_bps=multiplier * 1e4, steps=steps, risk=mines)
        paid = min(int(stake * multiplier), cap or 2**64)
        return self.add("mines", player, play, Money(stake, paid))

    def honest(self, games):
        return [self.mines() for _ in range(games)]

    def flip(self, game, stake=None, player=None, *, draw=None, prize=1.96):
        stake, draw = stake or self.stake(), self.random.random() if draw is None else draw
        money = Money(stake, int(stake * prize) * (draw >= 0.5))
        round_ = self.add(game, player, Play(fair_return=0.98, draw=draw), money)
        if game == "dice":
            round_.commitment, round_.deadline, round_.close_slot = None, None, round_.slot
        return round_

    def pot(self, first_slot, last_slot):
        return self.pots.get((first_slot, last_slot), 0)

    def findings(self):
        timeline = Timeline(SignalSettings(), steps_of, records=self)
        timeline.advance(self.rounds)
        return [*timeline.scorer.findings.values()]

    def raised(self):
        return {each.check for each in self.findings()}

    def strangers_share(self):
        own = sum(each.money.stake for each in self.rounds if each.player.startswith("stranger"))
        return own / sum(each.money.stake for each in self.rounds)


def cancel(round_, by="operator"):
    round_.verdict, round_.money = "void", Money(round_.money.stake, refund=round_.money.stake)
    round_.play = Play(round_.play.stake, voided_by=by, risk=round_.play.risk)


def leave(round_):
    round_.verdict, round_.close_slot, round_.money.payout = "open", None, None


def leave_if_won(round_):
    if round_.money.payout:
        leave(round_)


@pytest.fixture
def scene():
    return Scene()


def test_the_usual_stake_is_the_median_by_money_and_dust_does_not_move_it():
    random, stakes = Random(1), Stakes()
    amounts = [10 ** random.uniform(5, 9) for _ in range(5000)]
    for slot, amount in enumerate(amounts):
        stakes.weigh(amount, slot)
    # The money in stakes under s is in proportion to s, so half of it is under half the top.
    assert stakes.usual == pytest.approx(5e8, rel=0.25)
    before = stakes.usual
    for _ in range(20_000):
        stakes.weigh(1000, 5000)
    assert stakes.usual == pytest.approx(before, rel=0.01)


def test_a_whale_sets_the_scale_only_while_it_plays():
    stakes = Stakes()
    for slot in range(500):
        stakes.weigh(1e12, slot)
    for slot in range(500, 1_500_000, 100):
        stakes.weigh(1e8, slot)
    assert stakes.usual == pytest.approx(1e8, rel=0.1)


@pytest.mark.parametrize(("stake", "check"), [(1, "dust_overdue"), (10**6, "round_overdue")])
def test_a_round_of_dust_that_is_left_open_is_no_warning(database, stake, check):
    chain = new_chain()
    games = [event for number in range(40) for event in fair_round(digest(number))]
    start, _ = mines_round(digest("stranger"), stake=stake, timeout_slots=9000)
    transactions = landed(*games, start, chain=chain)
    chain.seal(9100)
    offline = data.audit(transactions, complete=True, last_slot=chain.slot)
    assert (
        data.checks(offline)
        == data.checks(store(database, transactions, up_to=chain.slot))
        == [check]
    )
    assert offline["findings"][0]["severity"] == ("info" if stake == 1 else "warning")
    refund = landed(wire.MinesCancelled(start.user, start.nonce, stake), chain=chain)
    assert data.checks(store(database, refund, up_to=chain.slot)) == []


@pytest.mark.parametrize("end", [cancel, leave])
def test_1500_voids_of_dust_are_silent_and_hide_no_real_ones(scene, end):
    for _ in range(300):
        scene.mines()
        for _ in range(5):
            end(scene.mines(1, scene.stranger()))
    assert scene.raised() == set()
    for each in scene.honest(300)[::20]:
        cancel(each)
    assert scene.raised() == {"void_rate"}


TRICKS = {
    "leave every game": lambda scene, *own: leave(scene.mines(*own)),
    "leave their wins": lambda scene, *own: leave_if_won(scene.mines(*own)),
    "leave long wins": lambda scene, *own: leave_if_won(scene.mines(*own, mines=1, plan=20)),
    "are refunded": lambda scene, *own: cancel(scene.mines(*own, mines=10), "timeout"),
    "chase long shots": lambda scene, *own: scene.mines(*own, mines=10, plan=15),
}


@pytest.mark.parametrize("wallets", [1, 20])
@pytest.mark.parametrize("games", [30, 1500])
@pytest.mark.parametrize("trick", TRICKS)
def test_strangers_with_under_a_hundredth_of_the_money_raise_nothing(trick, games, wallets):
    scene = Scene(f"{trick} {games} {wallets}")
    stake = int(0.009 * sum(each.money.stake for each in scene.honest(800)) / games)
    for number in range(games):
        TRICKS[trick](scene, stake, f"stranger {number % wallets}")
    scene.honest(100)
    assert 0.007 < scene.strangers_share() < 0.01
    assert scene.raised() == set()


def test_one_who_leaves_wins_with_real_money_is_reported_and_frames_nobody(scene):
    for _ in range(1000):
        scene.mines()
        leave_if_won(scene.mines(None, "stranger", mines=1, plan=20))
    assert {(each.check, each.player) for each in scene.findings()} - {("void_rate", None)} == {
        ("void_rate", "stranger")
    }


@pytest.mark.parametrize("wallets", [1, 100])
@pytest.mark.parametrize("kept", [0.1, 0.9])
@pytest.mark.parametrize("stake", [1, 10**6, 4 * 10**7])
def test_strangers_who_fail_the_dice_bets_that_they_dislike_raise_nothing(
    scene, stake, kept, wallets
):
    for number in range(2000):
        scene.flip("dice")
        if number % 20 == 0:
            scene.flip("dice", stake, f"stranger {number // 20 % wallets}", draw=kept)
    assert scene.strangers_share() < 0.01
    assert scene.raised() == set()


def test_dice_that_is_biased_at_real_stakes_is_caught(scene):
    for _ in range(1000):
        scene.flip("dice", draw=min(scene.random.random(), scene.random.random()))
    assert "result_bias" in scene.raised()


@pytest.mark.parametrize("padding", [1, 10**5, 10**6])
def test_cheap_rounds_buy_no_voids(scene, padding):
    for number in range(400):
        real = scene.mines()
        if number % 15 == 14:
            cancel(real)
        for _ in range(20):
            scene.mines(padding)
    assert scene.raised() == {"void_rate"}


def test_each_token_has_its_own_usual_stake(scene):
    for number in range(600):
        scene.mines(scene.stake() * 10**6).money.token = "plentiful"
        if number % 10 == 0:
            cancel(scene.mines())
    assert scene.raised() == {"void_rate"}


def test_wins_played_on_in_the_largest_tenth_of_stakes(scene):
    for _ in range(9000):
        stake = int(10 ** scene.random.uniform(5, 9))
        scene.mines(stake, **{"mines": 3, "plan": 22} if stake > 10**8.6 else {})
    (finding,) = scene.findings()
    assert finding.check == "return_shortfall"
    assert "rests on an assumption about players" in message_of(finding)


def test_fresh_accounts_that_win_what_was_taken_make_the_whole_game_too_lucky(scene):
    for _ in range(70):
        for _ in range(35):
            scene.mines(SOL, mines=3, plan=22)
        scene.mines(SOL, scene.stranger(), mines=3, plan=17, sure=True)
    assert ("lucky_player", None) in {(each.check, each.player) for each in scene.findings()}


def test_a_game_with_a_fair_draw_is_tested_for_its_returns_too(scene):
    for _ in range(1200):
        scene.flip("slots", prize=0.38)
    assert scene.raised() == {"return_shortfall"}


def test_a_cap_that_leaves_winners_over_half_their_stake(scene):
    for _ in range(1500):
        scene.mines(SOL, cap=SOL * 3 // 4)
    assert scene.raised() == {"return_shortfall"}


def test_a_cap_under_the_stake_is_reported_within_a_few_wins():
    games = (fair_round(digest(number), max_payout=750_000) for number in range(20))
    assert data.checks(data.audit(landed(*(e for game in games for e in game)))) == [
        "terms_changed"
    ]


@pytest.mark.parametrize("field", ["taken", "received"])
def test_returns_go_by_what_moved(scene, field):
    for each in scene.honest(1000):
        moved = {"taken": 10 * each.money.stake, "received": each.money.payout // 10}
        setattr(each.money, field, moved[field])
    assert scene.raised() == {"return_shortfall"}


@pytest.mark.parametrize("withheld", [False, True])
def test_gamba_wins_are_held_to_each_bets_own_odds(withheld):
    long_shot, games = (0,) * 49 + (490_000,), []
    for nonce in range(2000):
        bet = (0, 19_600) if nonce % 2 else long_shot
        tries = (gamba_game(nonce, bet=bet, client_seed=str(each)) for each in count())
        # The player resets, and the next bet has the same nonce.
        lost = (each for each in tries if bet != long_shot or not any(each[192:200]))
        games.append(next(lost if withheld else tries))
    findings = data.audit(landed(*games), gamba_casino())["findings"]
    assert ("result_bias" in {each["check"] for each in findings}) == bool(findings) == withheld


def test_bets_that_aim_beyond_50_times_say_nothing_of_returns():
    bet = (0,) * 999 + (9_800_000,)
    games = [gamba_game(nonce, bet=bet) for nonce in range(1000)]
    assert data.checks(data.audit(landed(*games), gamba_casino())) == []


@pytest.mark.parametrize(
    ("every", "rounds", "found"), [(1, 8, ["entropy_predictable"]), (15, 200, [])]
)
def test_ore_skips_no_more_end_slots_than_a_cluster_does(every, rounds, found):
    history = (ore_round(n, **{} if n % every else {"fallback": 1}) for n in range(rounds))
    assert data.checks(data.audit([each for [each] in history], ore_casino())) == found


@pytest.mark.parametrize("logged", [True, False])
@pytest.mark.parametrize(("want", "found"), [(is_motherlode, ["void_rate"]), (None, [])])
def test_ore_that_refunds_only_its_jackpots(want, found, logged):
    history = [ore_round(n)[0] for n in range(400)]
    for number in (150, 350):
        [history[number]] = ore_round(number, refunded=1, want=want)
        meta = history[number]["meta"]
        meta["logMessages"] = [e for e in meta["logMessages"] if logged or "var value" not in e]
    assert data.checks(data.audit(history, ore_casino())) == found


@pytest.mark.parametrize("stake", [None, SOL])
@pytest.mark.parametrize("chosen", [True, False])
def test_cancels_within_the_allowed_share_must_be_a_fair_sample(scene, chosen, stake):
    for _ in range(30):
        games = [scene.mines(stake) for _ in range(220)]
        cancel(max(games, key=lambda each: each.money.payout) if chosen else games[0])
    found = {(each.check, each.subject) for each in scene.findings()}
    assert (("void_rate", "selective_voids, episode 1") in found) == bool(found) == chosen


@pytest.mark.parametrize("held", [True, False])
def test_crash_draws_weigh_by_the_pot(scene, held):
    for _ in range(500):
        large, draws = scene.random.random() < 0.5, (scene.random.random(), scene.random.random())
        draw = (min if large else max)(draws) if held else draws[0]
        round_ = scene.add("crash", "", Play(draw=draw), Money())
        round_.start_slot += 1
        scene.pots[round_.slot, round_.start_slot] = 20 * SOL if large else SOL
    assert scene.raised() == ({"result_bias"} if held else set())
    scene.pots.clear()
    assert scene.raised() == set()


def test_dust_moves_no_bound(scene):
    scene.honest(300)
    plain = Ledger().add(scene.rounds).observed()
    for _ in range(300):
        cancel(scene.mines(1, scene.stranger()))
    # The cancels are stated as they are, beside the bounds.
    assert Ledger().add(scene.rounds).observed()._replace(cancels=plain.cancels) == plain


def test_evidence_that_the_last_release_stored_goes_on_counting(scene):
    """The sample is of 310 games, with 6 cancelled and a batch pending, and raised nothing."""
    stored = (Path(__file__).parents[1] / "data" / "signals-72ba5a9.json").read_bytes()
    state = msgspec.json.decode(stored, type=TimelineState)
    for each in scene.honest(60)[:40:10]:
        cancel(each)
    assert scene.raised() == set()
    timeline = Timeline(SignalSettings(), steps_of, state)
    timeline.advance(scene.rounds)
    (finding,) = timeline.scorer.findings.values()
    assert (finding.check, "10 cancelled by the operator" in message_of(finding)) == (
        "void_rate",
        True,
    )


def test_a_setting_that_money_replaced_still_loads():
    assert SignalSettings.model_validate({"max_player_void_share": 0.1}) == SignalSettings()
