"""Rounds as the timeline sees them, drawn without hashing, so that millions are affordable."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from operator import attrgetter
from random import Random

from fairwatch.casinos import steps_of
from fairwatch.casinos.mycryptocasino.mines.board import Picks
from fairwatch.games.mines import multiplier_bps
from fairwatch.model.rounds import Money, Play, Round
from fairwatch.signals.settings import SignalSettings
from fairwatch.signals.state import PassedOver, Records, StartSample
from fairwatch.signals.timeline import Timeline

TIMEOUT_SLOTS = 9000
SINGLED_OUT = "player 0"

# The number of mines and the most picks, in proportion to how often players choose them.
_GAMES = [(1, 12)] * 3 + [(3, 7)] * 10 + [(5, 5)] * 5 + [(10, 3)] * 2
_LATENESS = [0] * 12 + [1] * 5 + [2] * 2 + [3]
_EDGE_BPS = 150
_WINNERS_WAIT_SLOTS = 300
_UNDER_2X = 1 - 0.985 / 2
_ORDERS = [Random(each).sample(range(25), 12) for each in range(1024)]


@cache
def _all_boards(mines):
    return [sum(1 << tile for tile in tiles) for tiles in combinations(range(25), mines)]


@dataclass
class World:
    """One round ends in each slot. Floats are shares; any field can be changed between calls."""

    seed: object = 0
    players: int = 1000
    crash_share: float = 0
    voids: float = 0.001
    abandoned: float = 0
    false_busts: float = 0
    targeted_busts: float = 0
    cheated_stakes_from: float = 0
    timed_crash: float = 0
    timed_mines: float = 0
    habits: bool = False
    whale_share: float = 0
    huge_stakes: float = 0
    dust: float = 0
    timid: bool = False
    long_shots: float = 0
    slow_winners: bool = False
    walks_away: bool = False
    congestion: bool = False
    betting_slots: int = 15
    hashes_recorded: bool = False
    sampled_share: float = 0

    def __post_init__(self):
        self.random = Random(self.seed)
        self.slot = 1000
        self.played = {}
        self.waiting = {"mines": [], "crash": []}
        self.slow = {}
        self._starts = {}

    def timeline(self, settings=None, **options):
        return Timeline(
            settings or SignalSettings(), steps_of, records=_WorldRecords(self), **options
        )

    def rounds(self, slots):
        """One for each of the next so many slots, with its fate even if that lies ahead."""
        drawn = []
        self._starts.clear()
        for _ in range(slots):
            self.slot += 1
            drawn.append(
                self._crash() if self.random.random() < self.crash_share else self._mines()
            )
        return drawn

    def _begin(self, game, player, length):
        counter = self.played[player] = self.played.get(player, 0) + 1
        slot = self.slot - length
        round_ = Round(game, f"{player}:{counter}", player, counter, "", slot, 0, None, "verified")
        round_.deadline, round_.close_slot = slot + TIMEOUT_SLOTS, self.slot
        return round_

    def _lateness(self):
        random = self.random.random
        return int(random() * 12) if self.congestion else _LATENESS[int(random() * 20)]

    def _land(self, draw, cheats, suits_house):
        """Return the result of each slot from the usual one to the one in which it landed."""
        results = [draw() for _ in range(self._lateness() + 1)]
        for _ in range(3 if self.random.random() < cheats else 0):
            if not suits_house(results[-1]):
                results.append(draw())
        return results

    def _crash(self):
        draws = self._land(self.random.random, self.timed_crash, lambda draw: draw < _UNDER_2X)
        delay = self.betting_slots + len(draws) - 1
        round_ = self._begin("crash", "", 100)
        round_.start_slot, round_.start_delay = round_.slot + delay, delay
        round_.play, round_.money = Play(draw=draws.pop()), Money()
        self._starts[round_.id] = delay, [Play(draw=each) for each in draws]
        return round_

    def _board(self, mines):
        if mines < 10:
            boards = _all_boards(mines)
            return boards[int(self.random.random() * len(boards))]
        while (board := self.random.getrandbits(25)).bit_count() != mines:
            pass
        return board

    def _mines(self):
        random = self.random.random
        number = 0 if random() < self.whale_share else int(random() * self.players)
        round_ = self._begin("mines", f"player {number}", 1)
        round_.start_slot = round_.slot
        mines, most = _GAMES[int(random() * 20)]
        planned = None
        if self.timid:
            mines, planned = 1, 1
        elif self.long_shots and random() < self.long_shots:
            mines, planned = 10, 8
        order = _ORDERS[number % 1024 if self.habits else int(random() * 1024)]
        sampled = random() < self.sampled_share
        if sampled or self.timed_mines:
            favourites = 1 << order[0] | 1 << order[1]
            *passed, board = self._land(
                lambda: self._board(mines), self.timed_mines, lambda each: each & favourites
            )
            if sampled:
                plays = [Play(steps=Picks(each, 0, None)) for each in passed]
                self._starts[round_.id] = 2 + len(passed), plays
        else:
            board = self._board(mines)
        stake = self._stake(whale=number == 0 and self.whale_share > 0)
        cheated = stake >= self.cheated_stakes_from
        lies = cheated * (self.false_busts + self.targeted_busts * (number == 0))
        picks = self._pick(board, order[: planned or 1 + int(random() * most)], lies)
        round_.play = Play(stake, fair_return=1 - _EDGE_BPS / 10_000, risk=mines)
        round_.money = Money(int(stake))
        if cheated and random() < self.voids:
            round_.verdict, round_.play.voided_by = "void", "operator"
        elif picks.bust_tile is None and (
            (self.walks_away and number == 0) or random() < self.abandoned
        ):
            round_.verdict, round_.close_slot = "open", None
        else:
            self._settle(round_, picks)
        return round_

    def _stake(self, whale):
        random = self.random.random
        if self.huge_stakes and random() < self.huge_stakes:
            return 1e12
        if self.dust and random() < self.dust:
            return 1 + random() * 9 // 1
        return 10 ** (5 + 4 * random() + 3 * whale) // 1

    def _settle(self, round_, picks):
        play, won = round_.play, picks.bust_tile is None
        reached = multiplier_bps(picks.board.bit_count(), picks.revealed.bit_count(), _EDGE_BPS)
        play.steps, play.multiplier_bps = picks, float(reached * won)
        play.payout = play.stake * play.multiplier_bps // 10_000
        round_.money.payout = int(play.payout)
        if won and self.slow_winners:
            round_.close_slot += _WINNERS_WAIT_SLOTS

    def _pick(self, board, tiles, lies):
        revealed = 0
        for tile in tiles:
            if board >> tile & 1:
                return Picks(board, revealed, tile)
            if lies and self.random.random() < lies:
                mines = [each for each in range(25) if board >> each & 1]
                return Picks(board, revealed, self.random.choice(mines))
            revealed |= 1 << tile
        return Picks(board, revealed, None)


class _WorldRecords(Records):
    def __init__(self, world):
        self._world = world

    def rounds_called(self, game, ids):
        return [self._world.slow[each] for each in ids]

    def sampled(self, rounds):
        return {("mines", round_id) for round_id in self._world._starts}

    def sample(self, game, round_id):
        return StartSample(self._world._starts[round_id][0])

    def passed_over(self, game, round_id, slots):
        if not self._world.hashes_recorded:
            return []
        plays = self._world._starts[round_id][1][-len(slots) :]
        return [PassedOver(slot, b"", play) for slot, play in enumerate(plays, slots.start)]


def run(world, timeline, slots):
    """Return every finding so far."""
    for done in range(0, slots, 5000):
        drawn = world.rounds(min(5000, slots - done))
        world.slow |= {each.id: each for each in drawn if each.end_slot - each.slot > 100}
        for game, waiting in world.waiting.items():
            waiting += (each for each in drawn if each.game == game)
            if waiting:
                taken = timeline.take(game, waiting, waiting[-1].slot, world.slot)
                del waiting[: bisect_right(waiting, taken, key=attrgetter("slot"))]
    return [*timeline.scorer.findings.values()]
