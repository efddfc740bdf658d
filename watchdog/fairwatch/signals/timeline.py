"""Feed rounds to the signals.

Rounds are fed behind a watermark, and batches are counted in rounds, so the result does not
depend on workers, restarts or how the slots are cut into calls.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from heapq import merge

from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.model.game import Steps, Term
from fairwatch.model.rounds import Round, series_order
from fairwatch.signals import likelihoods
from fairwatch.signals.activity import (
    Activity,
    is_selective_doubt,
    is_stale_cancel,
    note_layout,
    note_payout,
    weigh_hidden,
)
from fairwatch.signals.order import Turn
from fairwatch.signals.scoring import LARGE_TIER, Moment, Scope, Scorer, tier_names
from fairwatch.signals.settings import SignalSettings
from fairwatch.signals.state import GameState, PlayerKey, PlayerState, Records, TimelineState
from fairwatch.signals.terms import Sighting, TermWatch
from fairwatch.signals.timing import queue_start, weigh_starts

_VOID_OUTCOMES = {
    None: likelihoods.PLAYED,
    "operator": likelihoods.CANCELLED,
    "timeout": likelihoods.TIMED_OUT,
    "unknown": likelihoods.VOIDED_SOMEHOW,
}
# A player's share of voids is taken over about this many games.
_PLAYER_MEMORY, _FADED_LAPSES = 50, 0.25
_FACE_MEMORY = 500
# Voids of this many other players, within so many rounds, are an outage.
_OUTAGE_PLAYERS, _OUTAGE_ROUNDS = 3, 16
# In natural logarithms. Luck of twenty to one is enough to leave a player out of the others' tests.
_SUSPICIOUS_LUCK = 3
# Among this many players or more, no one of them supplies more evidence of a shortfall than this.
_CROWD, _MOST_SHORTFALL = 6, 3.0
_LARGE = likelihoods.LARGE_STAKES[0]
# Which tests of results a round feeds. The casino can void games or grant luck at will, so only
# a warning that stands, or a gap of ours, takes a round out of them all.
_EVERYONES, _PLAYERS_OWN, _NO_TESTS = range(3)


class Timeline:
    """Takes rounds, and leaves what came of them in `state`, `players` and `scorer`."""

    def __init__(
        self,
        settings: SignalSettings,
        steps_of: Callable[[str], Steps | None],
        state: TimelineState | None = None,
        records: Records | None = None,
        mixtures: likelihoods.Mixtures | None = None,
    ) -> None:
        self.state = state or TimelineState()
        self.players: dict[PlayerKey, PlayerState] = {}
        """Only those that the rounds so far have needed."""
        self.scorer = Scorer(
            self.state,
            settings,
            lambda game: mixtures or likelihoods.mixtures_for(settings, steps_of(game)),
        )
        self._steps_of = cache(steps_of)
        self._settings = settings
        self._records = records or Records()
        self._activity = Activity(self._records)
        self._tiers = tier_names(settings.stake_tiers)

    def observe(
        self,
        begun: Sequence[Round],
        unaudited_slots: Sequence[int],
        terms: Mapping[str, Sequence[Term]],
        now: int,
    ) -> None:
        """Take what needs no outcome, for slots later than any before. Both lists are in order."""
        for name, own in terms.items():
            self._watch_terms(name, own, [each for each in begun if each.game == name], now)
        self._game("")
        if not unaudited_slots:
            self.scorer.feed_misses("unaudited_activity", [each.slot for each in begun])
            return
        audited = ((each.slot, 0) for each in begun)
        for slot, hit in merge(audited, ((slot, 1) for slot in unaudited_slots)):
            self.scorer.feed("unaudited_activity", hit, Moment("", "", slot, None, slot))

    def take(
        self, name: str, begun: Sequence[Round], through: int, now: int, *, final: bool = False
    ) -> int:
        """Weigh a game's next rounds as far as they have ended. Return the last slot taken.

        With `final`, no more is coming, so nothing is waited for.
        """
        queue = self._game(name).queue
        passed = self._records.rounds_called(name, queue.passed) if queue.passed else ()
        self._weigh([*queue.turns(begun, passed, through, now, final)])
        return through if queue.blocked_at is None else queue.blocked_at - 1

    def advance(self, ended: Iterable[Round]) -> None:
        """Weigh rounds that have ended, with no wait for others."""
        self._weigh([(each, Turn.ENDED) for each in sorted(ended, key=series_order)])

    def _watch_terms(self, name: str, terms: Sequence[Term], rounds: list[Round], now: int) -> None:
        for place, term in enumerate(terms):
            if term.name in self._settings.unwatched_terms:
                continue
            watch = self._game(name).terms.setdefault(term.name, TermWatch())
            watch.configure(term)
            resting = watch.usual if watch.at_rest else None
            for each in rounds:
                value = each.terms[place] if each.terms else None
                if value is None or value == resting:
                    continue
                if not self._activity.can_read(each):
                    if value != watch.usual:
                        watch.unread_until = each.slot
                else:
                    seen = Sighting(value, each.player, each.slot, each.signature)
                    self.scorer.report(watch.see(name, term, seen))
                    resting = watch.usual if watch.at_rest else None
            self.scorer.report(watch.decide(name, term, now))

    def _weigh(self, turns: list[tuple[Round, Turn]]) -> None:
        rounds = [each for each, _ in turns]
        self._load({(each.game, each.player) for each in rounds if each.player})
        sampled, swept = self._records.sampled(rounds), -1
        for round_, turn in turns:
            end = round_.end_slot if turn is Turn.ENDED else None
            at = Moment(round_.game, round_.player, round_.slot, round_.time, end or round_.slot)
            if self.state.watched and at.end_slot > swept:
                self._end_idle_episodes(swept := at.end_slot)
            game = self._game(at.game)
            player = self._player(game, round_) if round_.player else None
            if end is None:
                self._take_open(game, player, round_, at, turn)
            elif round_.doubted:
                self._take_doubted(game, round_, at)
            elif round_.unopened and is_stale_cancel(player, round_):
                self._activity.assess(game, player, round_, False)
            elif end != round_.close_slot:
                self._take_abandoned(game, player, round_, at)
            elif round_.verdict == "mismatch":
                self._take_activity(game, player, round_, at, False)
            else:
                self._take_activity(game, player, round_, at, False)
                habit = self._take_closed(game, player, round_, at)
                if round_.start_delay is not None or (at.game, round_.id) in sampled:
                    steps = self._steps_of(at.game)
                    queue_start(game, steps, round_, at, habit)
                    weigh_starts(at.game, game, steps, self._records, self.scorer)
        for name, game in self.state.games.items():
            weigh_starts(name, game, self._steps_of(name), self._records, self.scorer)

    def _take_activity(
        self,
        game: GameState,
        player: PlayerState | None,
        round_: Round,
        at: Moment,
        abandoned: bool,
    ) -> None:
        hidden, excused = self._activity.assess(game, player, round_, abandoned)
        if round_.layouts and not abandoned:
            hidden = hidden or (self._won_steps(round_) and _has_unread_terms(game, round_))
        self.scorer.feed("unaudited_activity", 1 if hidden else 0, at)
        if finding := weigh_hidden(game, round_, hidden):
            self.scorer.report([finding])
        if player and excused:
            player.lapses, player.has_gaps = min(player.lapses + 1, _PLAYER_MEMORY), True

    def _won_steps(self, round_: Round) -> bool:
        steps, play = self._steps_of(round_.game), round_.play
        return bool(steps and play and play.steps and not steps.is_lost(play.steps))

    def _take_doubted(self, game: GameState, round_: Round, at: Moment) -> None:
        if is_selective_doubt(game, round_):
            self.scorer.feed("unaudited_activity", 1, at)
        # A wrong layout can fit every loss and no win.
        self._assume_win(game, at, self._tier(round_), 1)

    def _take_abandoned(
        self, game: GameState, player: PlayerState | None, round_: Round, at: Moment
    ) -> None:
        """Its close may or may not be stored yet, so nothing from the close is used."""
        self._take_activity(game, player, round_, at, True)
        if not self._activity.could_have_closed(round_):
            self._count_void(game, player, round_, at, likelihoods.TIMED_OUT)
            return
        self._assume_win(game, at, self._tier(round_), 1)
        if player:
            _note_end(player, lapsed=True)
            player.has_gaps = True

    def _take_open(
        self, game: GameState, player: PlayerState | None, round_: Round, at: Moment, turn: Turn
    ) -> None:
        hidden, _ = self._activity.assess(game, player, round_, False)
        if hidden:
            self.scorer.feed("unaudited_activity", 1, at)
        if turn is Turn.LEFT_OPEN:
            self.scorer.may_resolve = False
            self._assume_win(game, at, self._tier(round_), 1)

    def _take_closed(
        self, game: GameState, player: PlayerState | None, round_: Round, at: Moment
    ) -> int:
        """Return the player's choices against which this round may be replayed, if any."""
        play, feed = round_.play, self.scorer.feed
        outcome = _VOID_OUTCOMES[play.voided_by if play else None]
        bearing, tier, size = self._count_void(game, player, round_, at, outcome)
        if play is None or play.voided_by:
            return 0
        if game.doubted_slot:
            note_layout(game, round_)
        steps, record, won = self._steps_of(at.game), play.steps, self._won_steps(round_)
        if finding := note_payout(game, round_, play, won):
            self.scorer.report([finding])
        lost = not won if record else play.payout == 0
        stepped = steps.outcome(record) if steps and record else None
        result = stepped or likelihoods.luck_of_draw(play)
        trusted = bearing == _EVERYONES
        if player and result is not None:
            luck = self.scorer.feed_player("lucky_player", result, at, player)
            trusted = trusted and luck < _SUSPICIOUS_LUCK
        if play.draw is not None and bearing == _EVERYONES:
            draw = _by_frequency(game, play.draw, play.faces) if play.faces else play.draw
            drawn = likelihoods.draw_outcome(draw, play.undirected)
            large = LARGE_TIER if trusted and size >= _LARGE else ""
            feed("result_bias", drawn, at, player, large, overall=trusted)
        elif trusted and (returned := likelihoods.return_outcome(play, size, lost)) is not None:
            self._weigh_return(game, player, at, returned)
        if not (steps and record and stepped):
            return 0
        if trusted:
            feed("loss_rate", stepped, at, player, tier)
        elif player and bearing != _NO_TESTS:
            self.scorer.feed_player("loss_rate", stepped, at, player)
        if player is None:
            return 0
        # The choices must have been fixed before this round was.
        habit = player.habit if trusted and player.habit_slot <= at.slot else 0
        if habit:
            aimed = likelihoods.targeting_outcome(steps, record, habit, player.favourites)
            feed("board_targeting", aimed, at, player)
        player.habit = steps.choices(record)
        player.favourites = steps.narrowed(player.favourites, player.habit)
        player.habit_slot = at.end_slot
        return habit

    def _weigh_return(
        self, game: GameState, player: PlayerState | None, at: Moment, outcome: int
    ) -> None:
        """One player who chases long shots gets little back, and that is no fault of the casino."""
        if player is None or game.players < _CROWD or player.shortfall < _MOST_SHORTFALL:
            self.scorer.feed("return_shortfall", outcome, at)
        if player:
            gain = self.scorer.gain(at.game, "return_shortfall", outcome)
            player.shortfall = min(max(player.shortfall + gain, 0), _MOST_SHORTFALL + 1)

    def _count_void(
        self, game: GameState, player: PlayerState | None, round_: Round, at: Moment, kind: int
    ) -> tuple[int, str, float]:
        """Return what the result may bear on, its tier and its size.

        One who lets winning games time out leaves only busts on the record. So does an outage.
        """
        outage = bool(game.recent_voids) and _is_outage(game, at.player)
        size = game.usual_stake.multiple(round_.play.stake if round_.play else None)
        voided, tier = kind != likelihoods.PLAYED, self._tier(round_, size)
        outcome = likelihoods.void_outcome(kind, size)
        bearing, reported = _EVERYONES, False
        if player:
            own = player.tests.get("void_rate")
            reported = bool(own and own.episode and own.episode.reported)
            if player.lapses > self._settings.max_player_void_share * _PLAYER_MEMORY:
                bearing = _NO_TESTS if player.has_gaps else _PLAYERS_OWN
            elif player.has_gaps and player.lapses < _FADED_LAPSES:
                player.has_gaps = False
            _note_end(player, lapsed=voided and not outage)
        if reported or (outage and game.signals["void_rate"].overall.episode):
            bearing = _NO_TESTS
        game.rounds += 1
        if voided:
            game.recent_voids.append((game.rounds, at.player))
        if outage:
            self.scorer.feed("void_rate", outcome, at)
        elif reported:
            # Left in, this player would keep the whole game's signal firing, and so mask it.
            self.scorer.feed("void_rate", outcome, at, player, overall=False)
        else:
            self.scorer.feed("void_rate", outcome, at, player, tier)
        if voided and bearing == _EVERYONES and (outage or kind != likelihoods.CANCELLED):
            self._assume_win(game, at, tier, size)
        elif voided and bearing == _PLAYERS_OWN and player and "loss_rate" in game.signals:
            self.scorer.feed_player("loss_rate", likelihoods.ASSUMED_WIN, at, player)
        return bearing, tier, size

    def _assume_win(self, game: GameState, at: Moment, tier: str, size: float) -> None:
        """A round with no result may be a win kept off the record, so it counts as one."""
        for check in ("loss_rate", "board_targeting", "return_shortfall"):
            if check in game.signals and (size or check != "return_shortfall"):
                its_tier = tier if check == "loss_rate" else ""
                self.scorer.feed(check, likelihoods.ASSUMED_WIN, at, tier=its_tier)

    def _tier(self, round_: Round, size: float = 0) -> str:
        stake = round_.play.stake if round_.play else None
        if stake is None or not self._tiers or not round_.player:
            return ""
        bounds = self._settings.stake_tiers
        place = bisect_right(bounds, stake)
        # The first and last tiers have no end, so ordinary stakes could drown the large ones there.
        if size >= _LARGE and place == bisect_right(bounds, stake / size):
            return LARGE_TIER if place in (0, len(bounds)) else self._tiers[place]
        return self._tiers[place]

    def _load(self, keys: set[PlayerKey]) -> None:
        if wanted := keys - self.players.keys():
            self.players.update(self._records.players(wanted))

    def _game(self, name: str) -> GameState:
        """What belongs to no game is kept under the empty name."""
        return self.state.games.get(name) or self.state.games.setdefault(name, GameState())

    def _player(self, game: GameState, round_: Round) -> PlayerState:
        key = round_.game, round_.player
        if (player := self.players.get(key)) is None:
            game.players += 1
            player = self.players[key] = PlayerState(game.players, round_.counter, MAX_SLOT)
        return player

    def _end_idle_episodes(self, slot: int) -> None:
        horizon = slot - self._settings.idle_slots
        for idle in [each for each in self.state.watched.values() if each.last_slot < horizon]:
            if idle.player:
                self._load({(idle.game, idle.player)})
                test = self.players[idle.game, idle.player].tests[idle.check]
            else:
                test = self.state.games[idle.game].signals[idle.check].tiers[idle.tier]
            self.scorer.end_episode(test, Scope(idle.game, idle.check, idle.player, idle.tier))


def _has_unread_terms(game: GameState, round_: Round) -> bool:
    """A win's arithmetic shows that its terms were read right, even if it confirms no layout."""
    return round_.verdict == "verified" and any(
        round_.slot <= each.unread_until and each.usual not in (round_.terms or ())
        for each in game.terms.values()
    )


def _by_frequency(game: GameState, draw: float, faces: int) -> float:
    """Put the faces that have come up most at the low end, where the tests look.

    The order rests on earlier rounds alone, so the result is still uniform under fair play.
    """
    counts = game.faces or [0.0] * faces
    face, spare = divmod(draw * faces, 1)
    rank = sorted(range(faces), key=lambda each: -counts[each]).index(int(face))
    game.faces = [each * (1 - 1 / _FACE_MEMORY) + (at == face) for at, each in enumerate(counts)]
    return (rank + spare) / faces


def _is_outage(game: GameState, player: str) -> bool:
    voids = game.recent_voids
    while voids and voids[0][0] <= game.rounds - _OUTAGE_ROUNDS:
        del voids[0]
    return len({who for _, who in voids if who != player}) >= _OUTAGE_PLAYERS


def _note_end(player: PlayerState, *, lapsed: bool) -> None:
    player.lapses = min(player.lapses * (1 - 1 / _PLAYER_MEMORY) + lapsed, _PLAYER_MEMORY)
