"""What is learnt from rounds in the order in which they ended.

Rounds are fed behind a watermark, and batches are counted in rounds, so the result does not
depend on workers, restarts or how the slots are cut into calls.
"""

from bisect import bisect_right
from collections.abc import Iterable

from fairwatch.audit.engine.coverage import Blindness
from fairwatch.audit.model import TILES, Picks, Round
from fairwatch.audit.signals import wagers
from fairwatch.audit.signals.records import Records
from fairwatch.audit.signals.scoring import Moment, Scorer
from fairwatch.audit.signals.settings import SignalSettings
from fairwatch.audit.signals.state import GameState, PlayerKey, PlayerState, TimelineState
from fairwatch.audit.signals.timing import queue_start, weigh_starts
from fairwatch.audit.signals.wording import Scope, tier_names

_VOID_OUTCOMES = {
    None: wagers.PLAYED,
    "operator": wagers.CANCELLED,
    "timeout": wagers.TIMED_OUT,
    "unknown": wagers.VOIDED_SOMEHOW,
}
# A player's share of voids is taken over about this many games.
_PLAYER_MEMORY = 50
_MOST_LAPSES = float(_PLAYER_MEMORY)
# Voids of this many other players, within so many rounds, are an outage.
_OUTAGE_PLAYERS, _OUTAGE_ROUNDS = 3, 16


class Timeline:
    """Takes rounds, and leaves what came of them in `state`, `players` and `scorer`."""

    def __init__(
        self,
        settings: SignalSettings,
        state: TimelineState | None = None,
        records: Records | None = None,
        placing: wagers.Bets | None = None,
    ) -> None:
        self.state = state or TimelineState()
        self.players: dict[PlayerKey, PlayerState] = {}
        """Only those that the rounds so far have needed."""
        self.scorer = Scorer(self.state, settings, placing or wagers.bets_for(settings))
        self._settings = settings
        self._records = records or Records()
        self._tiers = tier_names(settings.stake_tiers)

    def advance(self, rounds: Iterable[Round]) -> None:
        """Take all the rounds that ended in a range of slots, later than any before."""
        ordered = sorted(rounds, key=end_order)
        self._load({(each.game, each.player) for each in ordered if each.player})
        since = min((each.slot for each in ordered if _is_abandoned(each)), default=None)
        spots = () if since is None else self._records.blind_spots(since)
        may_have_closed = Blindness(spots, as_known_then=True).could_hide_close
        sampled = self._records.sampled(ordered)
        games, swept = self.state.games, -1
        for round_ in ordered:
            at = Moment(round_.game, round_.player, round_.slot, round_.time, round_.end_slot or 0)
            if self.state.watched and at.end_slot > swept:
                self._end_idle_episodes(swept := at.end_slot)
            game = games.get(at.game) or games.setdefault(at.game, GameState())
            player = self._player(game, round_) if round_.player else None
            if _is_abandoned(round_):
                # Its close may or may not be stored yet, so nothing from the close is used.
                tier, unsure = self._tier(round_), may_have_closed(round_)
                self._count_void(game, player, round_, at, tier, wagers.TIMED_OUT, unsure)
            elif round_.verdict == "mismatch":
                if player:
                    _note_end(player, round_, lapsed=False)
            else:
                habit = self._take_closed(game, player, round_, at)
                if round_.start_delay is not None or (at.game, round_.id) in sampled:
                    queue_start(game, round_, at, habit)
                    weigh_starts(at.game, game, self._records, self.scorer)
        for name, game in games.items():
            weigh_starts(name, game, self._records, self.scorer)

    def _take_closed(
        self, game: GameState, player: PlayerState | None, round_: Round, at: Moment
    ) -> int:
        """Return the tiles on which this round's board may be bet, if any."""
        play = round_.play
        outcome = _VOID_OUTCOMES[play.voided_by if play else None]
        tier = self._tier(round_)
        trusted = self._count_void(game, player, round_, at, tier, outcome)
        if play is None or play.voided_by:
            return 0
        if play.draw is not None and trusted:
            band = wagers.draw_outcome(play.draw, play.undirected)
            self.scorer.feed("result_bias", band, at, player)
        picks = play.picks
        if picks is None or not _is_possible(picks):
            return 0
        if trusted:
            self.scorer.feed("loss_rate", wagers.loss_outcome(picks), at, player, tier)
        if player is None:
            return 0
        # The tiles must have been fixed before this board was.
        habit = player.habit if trusted and player.habit_slot <= at.slot else 0
        if habit:
            aimed = wagers.targeting_outcome(picks.board, habit, player.favourites)
            self.scorer.feed("board_targeting", aimed, at, player)
        player.habit = picks.revealed | (0 if picks.bust_tile is None else 1 << picks.bust_tile)
        player.favourites = wagers.narrowed(player.favourites, player.habit)
        player.habit_slot = at.end_slot
        return habit

    def _count_void(
        self,
        game: GameState,
        player: PlayerState | None,
        round_: Round,
        at: Moment,
        tier: str,
        outcome: int,
        unsure: bool = False,
    ) -> bool:
        """Return whether the round's result can be trusted not to have been selected.

        One who lets winning games time out leaves only busts on the record. So does an outage.
        """
        outage = bool(game.recent_voids) and _is_outage(game, at.player)
        voided = outcome != wagers.PLAYED
        trusted, reported = not outage, False
        if player:
            own = player.tests.get("void_rate")
            reported = bool(own and own.episode and own.episode.reported)
            _note_end(player, round_, lapsed=voided and not outage)
            most = self._settings.max_player_void_share * _PLAYER_MEMORY
            trusted = trusted and not reported and player.lapses <= most
        if unsure:
            return False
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
        return trusted

    def _tier(self, round_: Round) -> str:
        stake = round_.play.stake if round_.play else None
        if stake is None or not self._tiers or not round_.player:
            return ""
        return self._tiers[bisect_right(self._settings.stake_tiers, stake)]

    def _load(self, keys: set[PlayerKey]) -> None:
        if wanted := keys - self.players.keys():
            self.players.update(self._records.players(wanted))

    def _player(self, game: GameState, round_: Round) -> PlayerState:
        key = round_.game, round_.player
        if (player := self.players.get(key)) is None:
            game.players += 1
            player = self.players[key] = PlayerState(game.players, round_.counter - 1, round_.slot)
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


def end_order(round_: Round) -> tuple[int, int, int, str, str]:
    return round_.end_slot or 0, round_.slot, round_.counter, round_.game, round_.id


def _is_abandoned(round_: Round) -> bool:
    deadline, close = round_.deadline, round_.close_slot
    return deadline is not None and (close is None or close > deadline)


def _is_possible(picks: Picks) -> bool:
    return 0 < picks.board.bit_count() < TILES and not picks.board & picks.revealed


def _is_outage(game: GameState, player: str) -> bool:
    voids = game.recent_voids
    while voids and voids[0][0] <= game.rounds - _OUTAGE_ROUNDS:
        del voids[0]
    return len({who for _, who in voids if who != player}) >= _OUTAGE_PLAYERS


def _note_end(player: PlayerState, round_: Round, *, lapsed: bool) -> None:
    """A skipped counter is a game still open: the sign of a time-out long before it is due."""
    lapses = player.lapses * (1 - 1 / _PLAYER_MEMORY)
    if (round_.slot, round_.counter) > (player.slot, player.counter):
        lapses += max(0, round_.counter - player.counter - 1) + lapsed
        player.slot, player.counter = round_.slot, round_.counter
    elif not lapsed:
        lapses = max(0, lapses - 1)
    player.lapses = min(lapses, _MOST_LAPSES)
