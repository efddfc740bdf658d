"""Every bet is fair: summed over all that can happen, a stake of 1 is worth 1."""

from collections import Counter
from itertools import combinations, product
from math import comb, exp, log

import pytest

from fairwatch.casinos.mycryptocasino.mines.board import BoardOdds, Picks
from fairwatch.model.rounds import Play
from fairwatch.signals import likelihoods, settings
from fairwatch.signals.bounds import ratio_interval
from fairwatch.signals.e_process import EProcess
from fairwatch.signals.mixtures import BAND, mixtures_for
from fairwatch.signals.settings import SignalSettings
from fairwatch.signals.stakes import DUST, LARGE, SMALL, UNWEIGHED, USUAL, Stakes

ODDS = BoardOdds()
STRICT = mixtures_for(SignalSettings(loss_tolerance=0), ODDS)
TOLERANT = mixtures_for(SignalSettings(), ODDS)
HABIT = 1 << 0 | 1 << 7 | 1 << 24


def boards(mines):
    return [sum(1 << tile for tile in tiles) for tiles in combinations(range(25), mines)]


def worth(mixtures, check, weights, bands=(UNWEIGHED, DUST + 1, SMALL, USUAL - 1, LARGE)):
    """The mean of each ratio that the tests multiply, at each band, given each outcome's weight."""
    total = sum(weights.values())
    return [
        sum(
            weight * exp(bet.row(outcome + band * BAND)[column])
            for outcome, weight in weights.items()
        )
        / total
        for bet in (mixtures.wide[check], mixtures.personal.get(check))
        if bet
        for band in bands
        for column in range(-len(bet.cheats), 0)
    ]


def assert_fair(values):
    assert len(values) >= 6
    assert values == pytest.approx([1] * len(values), abs=1e-9)


def played(board, tiles):
    revealed = 0
    for tile in tiles:
        if board >> tile & 1:
            return Picks(board, revealed, tile)
        revealed |= 1 << tile
    return Picks(board, revealed, None)


@pytest.mark.parametrize("mines", [1, 2, 3, 22, 24])
def test_loss_rate_over_every_board_and_every_plan(mines):
    every = boards(mines)
    for plan in range(26 - mines):
        outcomes = Counter(ODDS.outcome(played(board, range(plan))) for board in every)
        assert_fair(worth(STRICT, "loss_rate", outcomes))
        assert max(worth(TOLERANT, "loss_rate", outcomes)) <= 1 + 1e-9


def test_loss_rate_is_still_fair_at_the_tolerance():
    outcomes, alive = Counter(), 1
    for safe in range(6):
        survives = (22 - safe) / (25 - safe) * (1 - 0.002)
        outcomes[ODDS.outcome(Picks(7 << 22, 2**safe - 1, 24))] = alive * (1 - survives)
        alive *= survives
    outcomes[ODDS.outcome(Picks(7 << 22, 2**6 - 1, None))] = alive
    values = worth(TOLERANT, "loss_rate", outcomes)
    assert_fair(values[:7])
    assert max(values) <= 1 + 1e-9


@pytest.mark.parametrize("mines", [1, 3, 23])
@pytest.mark.parametrize("habit", [1, HABIT, 2**12 - 1, 2**25 - 1])
def test_board_targeting_over_every_board(mines, habit):
    outcomes = Counter(
        likelihoods.targeting_outcome(ODDS, Picks(board, 0, None), habit, habit & 129)
        for board in boards(mines)
    )
    assert_fair(worth(STRICT, "board_targeting", outcomes))
    assert max(worth(TOLERANT, "board_targeting", outcomes)) <= 1 + 1e-9


@pytest.mark.parametrize(
    "kind", [likelihoods.CANCELLED, likelihoods.TIMED_OUT, likelihoods.VOIDED_SOMEHOW]
)
def test_void_rate_is_fair_at_the_allowed_share_and_loses_below_it(kind):
    def at(voids):
        return worth(TOLERANT, "void_rate", {kind: voids, likelihoods.PLAYED: 1000 - voids})

    assert_fair(at(5))
    assert max(at(4)) < 1 < min(at(6))


@pytest.mark.parametrize("mines", [1, 3, 22])
def test_luck_over_every_board_and_every_plan(mines):
    for plan in range(26 - mines):
        outcomes = Counter(ODDS.outcome(played(board, range(plan))) for board in boards(mines))
        assert_fair(worth(TOLERANT, "lucky_player", outcomes))


@pytest.mark.parametrize("multiplier", [1.03, 2, 7.77, 50])
def test_a_return_at_the_allowance_gains_nothing_and_none_at_all_does(multiplier):
    won, lost = (
        likelihoods.return_outcome(Play(fair_return=0.985), 1e6, paid)
        for paid in (1e6 * multiplier, 0)
    )
    chance = 0.9 * 0.985 / multiplier
    assert max(worth(TOLERANT, "return_shortfall", {won: chance, lost: 1 - chance})) <= 1
    assert min(worth(TOLERANT, "return_shortfall", {lost: 1})) > 1


@pytest.mark.parametrize("wins", [1, 20, 30, 125, 1000])
def test_long_shots_over_an_even_grid_of_draws(wins):
    outcomes = Counter(
        likelihoods.draw_outcome((n + 0.5) / 1000, False, (wins / 1000, n >= 1000 - wins))
        for n in range(1000)
    )
    values = worth(TOLERANT, "result_bias", outcomes)
    assert min(values) > 0.999 and max(values) <= 1 + 1e-9


def test_a_cancel_that_is_any_of_the_starts_gains_nothing_even_among_ties():
    starts = [(1, 3), (1, 3), (5, 1), (2, 10), (5, 3), (9, 1), (1, 1), (3, 5)]
    outcomes = Counter(
        likelihoods.selection_outcome(
            Stakes(shown=[*starts[at + 1 :], *starts[: at + 1]]).ranks((spare + 0.5) / 96)
        )
        for at, spare in product(range(8), range(96))
    )
    assert_fair(worth(TOLERANT, "selective_voids", outcomes))


def test_a_refund_that_ignores_the_draw_gains_nothing():
    hit, miss = (likelihoods.refund_outcome(1 / 625, each) for each in (True, False))
    assert_fair(worth(TOLERANT, "selective_voids", {hit: 1, miss: 624}))


@pytest.mark.parametrize("check", ["loss_rate", "board_targeting", "return_shortfall"])
def test_an_assumed_win_is_never_evidence(check):
    assert max(worth(TOLERANT, check, {likelihoods.ASSUMED_WIN: 1})) <= 1


@pytest.mark.parametrize("mines", [1, 2, 3, 22])
def test_leaving_every_win_open_gains_nothing_for_any_plan(mines):
    for plan in range(1, 26 - mines):
        games = (played(board, range(plan)) for board in boards(mines))
        outcomes = Counter(
            likelihoods.ASSUMED_WIN if each.bust_tile is None else ODDS.outcome(each)
            for each in games
        )
        assert max(worth(STRICT, "loss_rate", outcomes)) <= 1 + 1e-9


@pytest.mark.parametrize("undirected", [False, True])
def test_result_bias_over_an_even_grid_of_draws(undirected):
    outcomes = Counter(
        likelihoods.draw_outcome((n + 0.5) / 10_000, undirected) for n in range(10_000)
    )
    assert_fair(worth(TOLERANT, "result_bias", outcomes))


@pytest.mark.parametrize("passed", range(6))
def test_start_timing_over_every_sequence_of_halves(passed):
    outcomes = Counter(
        likelihoods.timing_outcome(likelihoods.even_outcome(landed), earlier)
        for landed, *earlier in product([False, True], repeat=passed + 1)
    )
    assert_fair(worth(STRICT, "start_timing", outcomes))
    assert max(worth(TOLERANT, "start_timing", outcomes)) <= 1


@pytest.mark.parametrize("passed", range(4))
def test_start_timing_over_every_sequence_of_boards(passed):
    outcomes = Counter(
        likelihoods.timing_outcome(
            ODDS.replayed(Picks(landed, 0, None), HABIT), [bool(each & HABIT) for each in earlier]
        )
        for landed, *earlier in product(boards(1), repeat=passed + 1)
    )
    assert_fair(worth(STRICT, "start_timing", outcomes))


def test_the_evidence_over_every_path_is_worth_one():
    bet, total = TOLERANT.wide["start_timing"], 0
    for path in product([False, True], repeat=10):
        evidence = EProcess(1)
        for landed in path:
            evidence.pending.append(
                likelihoods.timing_outcome(likelihoods.even_outcome(landed), [])
            )
            evidence.settle(STRICT.wide["start_timing"])
        total += exp(evidence.level) / 2**10
    assert total == pytest.approx(1)
    assert sum(bet.weights) == pytest.approx(1)


def test_overwhelming_evidence_stays_finite():
    evidence = EProcess(1)
    for _ in range(100):
        evidence.pending += [likelihoods.CANCELLED] * 20
        evidence.settle(TOLERANT.wide["void_rate"])
    assert evidence.level == pytest.approx(2000 * log((0.005 + 0.512 * 0.995) / 0.005), abs=10)


def test_the_shares_of_the_budget_sum_to_at_most_one():
    shares = (
        settings.signal_share(n, lesser=each) for n in range(1, 10_000) for each in (False, True)
    )
    spent = sum(exp(-settings.threshold(share, SignalSettings())) for share in shares)
    assert 0.0099 < spent <= 0.01
    assert 0.99 < sum(map(settings.player_share, range(1, 200_000))) <= 1
    assert pytest.approx(1) == settings.WHOLE_GAME + settings.TIERS + settings.PLAYERS


def test_the_interval_covers_the_true_share_about_95_times_in_100():
    for trials, share in ((1000, 0.005), (200, 0.1), (50, 0.5)):
        covered = sum(
            comb(trials, hits) * share**hits * (1 - share) ** (trials - hits)
            for hits in range(min(trials, 100) + 1)
            if ratio_interval(hits, trials)[0] <= share <= ratio_interval(hits, trials)[1]
        )
        assert covered == pytest.approx(0.95, abs=0.02)
    assert ratio_interval(0, 0) == (0, 1)
