from collections import Counter
from fractions import Fraction
from random import Random

import pytest

from fairwatch.casinos.mycryptocasino.mines.board import BoardOdds, Picks
from fairwatch.model.rounds import Money, Play
from fairwatch.text.language import LANGUAGES
from fairwatch.web.pages.views import Luck, chance_of_at_least


def exactly(hits, trials):
    chances = [Fraction(1)]
    for chance in Counter(trials).elements():
        shifted = zip([*chances, 0], [0, *chances], strict=True)
        chances = [stay * (1 - chance) + move * chance for stay, move in shifted]
    return float(sum(chances[hits:]))


@pytest.mark.parametrize(
    ("hits", "trials"),
    [
        (62, {Fraction(1, 2): 100}),
        (60, {Fraction(1, 5): 60}),
        (3, {Fraction(1, 25): 3}),
        (45, {Fraction(3, 25): 80, Fraction(3, 24): 60, Fraction(10, 23): 20}),
        (140, {Fraction(3, 25): 80, Fraction(3, 24): 60, Fraction(10, 23): 20}),
    ],
)
def test_the_odds_are_those_of_the_exact_sum(hits, trials):
    ours = chance_of_at_least(hits, {float(chance): n for chance, n in trials.items()})
    assert ours / exactly(hits, trials) == pytest.approx(1, abs=0.2)


def played(games):
    """Each game is its number of safe picks among three mines, and whether it then bust."""
    luck = Luck()
    for safe, bust in games:
        luck.add(
            Play(steps=Picks(0b111 << 22, 2**safe - 1, 24 if bust else None)), Money(), BoardOdds()
        )
    return luck


def test_about_one_fair_player_in_forty_is_called_unlucky():
    random = Random(1)

    def game():
        bust_at = min(random.sample(range(25), 3))
        return min(bust_at, 4), bust_at < 4

    readings = Counter(played(game() for _ in range(50)).reading for _ in range(800))
    assert 5 <= readings["unlucky"] <= 32 and 5 <= readings["lucky"] <= 32
    assert readings["usual"] == 800 - readings["unlucky"] - readings["lucky"]


@pytest.mark.parametrize(
    ("busts", "reading", "odds"),
    [
        (1, "too_few", "About one player in 8"),
        (3, "unlucky", "About one player in 600"),
        (8, "extreme", "Fewer than one player in a million"),
        (200, "extreme", "Fewer than one player in a trillion"),
    ],
)
def test_a_short_run_of_first_pick_busts_is_not_waved_away(busts, reading, odds):
    # Each has 3 chances in 25, so three have 1 in 579, and eight 1 in 23 million.
    luck = played([(0, True)] * busts)
    assert (luck.reading, luck.odds(LANGUAGES["en"])) == (reading, odds)
