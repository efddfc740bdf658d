"""Feed rounds to the signals.

Rounds are fed behind a watermark, and batches are counted in rounds, so the result does not
depend on workers, restarts or how the slots are cut into calls.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from heapq import merge
from itertools import repeat
from random import Random

from msgspec.structs import replace

from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.model.findings import Citation
from fairwatch.model.game import Steps, Term
from fairwatch.model.rounds import Play, Round, money_from_floats, series_order
from fairwatch.signals import likelihoods
from fairwatch.signals.activity import (
    Activity,
    is_selective_doubt,
    is_stale_cancel,
    note_layout,
    note_payout,
    weigh_hidden,
)
from fairwatch.signals.episodes import Scope, tier_names
from fairwatch.signals.mixtures import Mixtures, mixtures_for
from fairwatch.signals.order import Turn
from fairwatch.signals.scoring import Moment, Scorer
from fairwatch.signals.settings import SignalSettings
from fairwatch.signals.stakes import DUST, SMALL, UNWEIGHED, USUAL
from fairwatch.signals.state import GameState, PlayerKey, PlayerState, Records, TimelineState
from fairwatch.signals.terms import Sighting, TermWatch
from fairwatch.signals.timing import queue_start, weigh_starts

_VOID_OUTCOMES = {
    None: likelihoods.PLAYED,
    "operator": likelihoods.CANCELLED,
    "timeout": likelihoods.TIMED_OUT,
    "unknown": likelihoods.VOIDED_SOMEHOW,
}
# Players choose which games they leave, so time-outs need be no fair sample.
_NO_CANCEL = (likelihoods.PLAYED, likelihoods.TIMED_OUT)
_FACE_MEMORY = 500
# In natural logarithms. Luck of twenty to one is enough to leave a player out of the others' tests.
_SUSPICIOUS_LUCK = 3


class Timeline:
    """Takes rounds, and leaves what came of them in `state`, `players` and `scorer`."""

    def __init__(
        self,
        settings: SignalSettings,
        steps_of: Callable[[str], Steps | None],
        state: TimelineState | None = None,
        records: Records | None = None,
        mixtures: Mixtures | None = None,
    ) -> None:
        self.state = state or TimelineState()
        self.players: dict[PlayerKey, PlayerState] = {}
        """Only those that the rounds so far have needed."""
        self.scorer = Scorer(
            self.state, settings, lambda game: mixtures or mixtures_for(settings, steps_of(game))
        )
        self._steps_of = cache(steps_of)
        self._settings = settings
        self._records = records or Records()
        self.hidden: list[Citation] = []
        self._activity = Activity(self._records)
        self._passed: dict[str, list[Round]] = {}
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

    def take(self, name: str, begun: Sequence[Round], through: int, now: int) -> int:
        """Weigh a game's next rounds as far as they have ended. Return the last slot taken."""
        queue = self._game(name).queue
        passed = self._records.rounds_called(name, queue.passed) if queue.passed else ()
        self._weigh([*queue.turns(begun, passed, through, now, final=False)])
        return through if queue.blocked_at is None else queue.blocked_at - 1

    def review(
        self,
        begun: Sequence[Round],
        unaudited_slots: Sequence[int],
        terms: Mapping[str, Sequence[Term]],
        through: int,
        now: int,
    ) -> None:
        """Take the next slots, up to `through`, of a history that ends at `now`, for all games."""
        self.observe(begun, unaudited_slots, terms, through)
        for name in terms:
            queue, passed = self._game(name).queue, self._passed.get(name, [])
            own = [each for each in begun if each.game == name]
            self._weigh([*queue.turns(own, passed, min(through, now), now, final=True)])
            self._passed[name] = [each for each in passed + own if each.id in queue.passed]

    def advance(self, ended: Iterable[Round]) -> None:
        """Weigh rounds that have ended, with no wait for others."""
        self._weigh([*zip(sorted(ended, key=series_order), repeat(Turn.ENDED))])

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
        seated = {(each.game, seat.wallet) for each in rounds for seat in each.seats if seat.share}
        self._load({(each.game, each.player) for each in rounds if each.player} | seated)
        sampled, swept, ended = self._records.sampled(rounds), -1, Turn.ENDED
        for round_, turn in turns:
            end = round_.end_slot if turn is ended else None
            game = self._game(round_.game)
            at = self._moment(game, round_, end, turn)
            if self.state.watched and at.end_slot > swept:
                self._end_idle_episodes(swept := at.end_slot)
            player = self._player(game, round_, round_.player) if round_.player else None
            timed = bool(sampled) and (at.game, round_.id) in sampled
            if end is None:
                self._take_open(game, player, round_, at, turn)
                continue
            if round_.doubted:
                self._take_doubted(game, round_, at)
                continue
            if round_.unopened and is_stale_cancel(player, round_):
                self._activity.assess(game, player, round_, False)
                continue
            abandoned = end != round_.close_slot
            self._take_activity(game, player, round_, at, abandoned)
            if abandoned:
                habit = self._take_abandoned(game, player, round_, at)
            elif round_.verdict == "mismatch":
                continue
            else:
                habit = self._take_closed(game, player, round_, at)
                timed = timed or round_.start_delay is not None
            if timed and at.band != DUST:
                steps = self._steps_of(at.game)
                queue_start(game, steps, round_, at, habit)
                if game.starts:
                    weigh_starts(at.game, game, steps, self._records, self.scorer)
        for name, game in self.state.games.items():
            weigh_starts(name, game, self._steps_of(name), self._records, self.scorer)

    def _moment(self, game: GameState, round_: Round, end: int | None, turn: Turn) -> Moment:
        """Weigh the round's stake. In a round that is everyone's, that is the pot."""
        money, slot, player = (
            round_.money or money_from_floats(round_.play),
            round_.slot,
            round_.player,
        )
        stake, token, band, tier = money.staked, money.token or "", UNWEIGHED, ""
        stakes = game.stakes.get(token)
        if (
            stake is None
            and not player
            and round_.start_slot is not None
            and round_.start_slot >= slot
        ):
            stake = self._records.pot(slot, round_.start_slot) or None
        if stake is None or (end is None and turn is Turn.PASSED):
            amount = stakes.usual if stakes else 0
        else:
            amount = float(stake)
            band = (stakes or game.new_stakes(token)).weigh(amount, slot)
            # Tiers are in the game's main token, in which alone a play has a stake.
            if self._tiers and player and round_.play and round_.play.stake is not None:
                tier = self._tiers[bisect_right(self._settings.stake_tiers, stake)]
        return Moment(
            round_.game, player, slot, round_.time, end or slot, band, token, amount, tier
        )

    def _take_activity(
        self,
        game: GameState,
        player: PlayerState | None,
        round_: Round,
        at: Moment,
        abandoned: bool,
    ) -> None:
        hidden = self._activity.assess(game, player, round_, abandoned)
        if round_.layouts and not abandoned:
            hidden = hidden or (self._won_steps(round_) and _has_unread_terms(game, round_))
        if hidden:
            self._count_hidden(round_, at)
        else:
            self.scorer.feed("unaudited_activity", 0, at)
        if finding := weigh_hidden(game, round_, hidden):
            self.scorer.report([finding])

    def _count_hidden(self, round_: Round, at: Moment) -> None:
        check = "unaudited_activity"
        self.scorer.feed(check, 1, at)
        self.hidden.append(Citation(check, round_.game, at.slot, round_.signature, round_.id))

    def _won_steps(self, round_: Round) -> bool:
        steps, play = self._steps_of(round_.game), round_.play
        return bool(steps and play and play.steps and not steps.is_lost(play.steps))

    def _take_doubted(self, game: GameState, round_: Round, at: Moment) -> None:
        if is_selective_doubt(game, round_):
            self._count_hidden(round_, at)
        # A wrong layout can fit every loss and no win.
        self._assume_win(game, None, at)

    def _take_abandoned(
        self, game: GameState, player: PlayerState | None, round_: Round, at: Moment
    ) -> int | None:
        """Its close may or may not be stored yet, so nothing from the close is used."""
        if at.band == DUST:
            return 0
        unseen = self._activity.could_have_closed(round_)
        if unseen or self._count_void(game, player, round_, at, likelihoods.TIMED_OUT):
            self._assume_win(game, player, at)
        return None

    def _take_open(
        self, game: GameState, player: PlayerState | None, round_: Round, at: Moment, turn: Turn
    ) -> None:
        if self._activity.assess(game, player, round_, False):
            self._count_hidden(round_, at)
        if turn is Turn.LEFT_OPEN:
            self.scorer.assumed.add(at.game)
            self._assume_win(game, player, at)

    def _take_closed(
        self, game: GameState, player: PlayerState | None, round_: Round, at: Moment
    ) -> int | None:
        """Return the `habit` for the round's start; see `queue_start`."""
        play = round_.play
        kind = _VOID_OUTCOMES[play.voided_by if play else None]
        if play and kind == likelihoods.PLAYED:
            if game.doubted_slot:
                note_layout(game, round_)
            if finding := note_payout(game, round_, play, self._steps_of(at.game)):
                self.scorer.report([finding])
        if at.band == DUST or not self._count_void(game, player, round_, at, kind) or not play:
            return 0
        if kind == likelihoods.PLAYED:
            return self._take_result(game, player, round_, play, at)
        # The operator answers for what it cancels, unless a warning about that stands already.
        if kind == likelihoods.CANCELLED and not game.signals["void_rate"].overall.episode:
            return 0
        self._assume_win(game, player, at)
        return None if player else 0

    def _take_result(
        self, game: GameState, player: PlayerState | None, round_: Round, play: Play, at: Moment
    ) -> int:
        """Return the player's choices against which this round may be replayed, if any."""
        feed, steps, record = self.scorer.feed, self._steps_of(at.game), play.steps
        stepped = steps.outcome(record) if steps and record else None
        trusted, at_issue, drawn_at = True, 0.0, at
        if player:
            if round_.commitment is None and round_.close_slot == at.slot and at.stake:
                # It is one transaction, which the player can fail on seeing the result. So only
                # the usual stake weighs in full.
                band = at.band and at.band + SMALL - USUAL
                at_issue, drawn_at = at.stake, replace(at, band=band, steered=True)
            if (result := stepped or likelihoods.luck_of_draw(play)) is not None:
                luck = player.tests.get("lucky_player")
                trusted = luck is None or luck.level < _SUSPICIOUS_LUCK
                feed("lucky_player", result, drawn_at, player, "", at_issue, overall=trusted)
        for seat in round_.seats:
            if seat.share:
                # A pot's draw may be timed for a friend and stay uniform.
                won, own = likelihoods.pot_outcome(seat.share, bool(seat.won)), seat.wallet
                bettor = self._player(game, round_, own)
                feed("lucky_player", won, replace(at, player=own), bettor, overall=False)
        if play.draw is not None:
            draw = _by_frequency(game, play.draw, play.faces) if play.faces else play.draw
            drawn = likelihoods.draw_outcome(draw, play.undirected, play.long_shot)
            feed("result_bias", drawn, drawn_at, player, "", at_issue, overall=trusted)
        if play.foreseeable is not None:
            feed("skipped_slots", play.foreseeable, at)
        if trusted and at.band:
            self._take_return(game, round_, play, at)
        if not (steps and record and stepped):
            return 0
        feed("loss_rate", stepped, at, player, at.tier if trusted else "", overall=trusted)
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

    def _take_return(self, game: GameState, round_: Round, play: Play, at: Moment) -> None:
        paid = round_.money.paid if round_.money else play.payout
        if paid is None:
            if play.multiplier_bps is None or not round_.player:
                return
            lost = play.steps is not None and not self._won_steps(round_)
            paid = 0 if lost else at.stake * play.multiplier_bps / 10_000
        if (outcome := likelihoods.return_outcome(play, at.stake, paid)) is not None:
            self._feed_return(game, outcome, at)

    def _feed_return(self, game: GameState, outcome: int, at: Moment) -> None:
        """The money that is missing is summed only while the evidence leans that way."""
        signal, missing = game.signals.get("return_shortfall"), 0.0
        if signal and signal.overall.level > 1:
            missing = at.stake * likelihoods.shortfall(outcome, self._settings.return_allowance)
        self.scorer.feed("return_shortfall", outcome, at, None, "", missing)

    def _count_void(
        self, game: GameState, player: PlayerState | None, round_: Round, at: Moment, kind: int
    ) -> bool:
        """Return whether the round may feed the tests of results."""
        own, play = player.tests.get("void_rate") if player else None, round_.play
        # Left in, a reported player would keep the whole game's signals firing, or mask them.
        counts = not (own and own.episode and own.episode.reported)
        tier, voided = at.tier if counts else "", at.stake if kind else 0
        self.scorer.feed("void_rate", kind, at, player, tier, voided, overall=counts)
        if play and counts:
            if ranked := at.band >= SMALL and round_.deadline is not None:
                game.stakes[at.token].note_start(at.stake, play.risk or 1)
            sampled = kind not in _NO_CANCEL or play.withheld
            if sampled and not game.signals["void_rate"].overall.episode:
                self._sample_cancel(game, round_, play, at, ranked)
        return counts

    def _sample_cancel(
        self, game: GameState, round_: Round, play: Play, at: Moment, ranked: bool
    ) -> None:
        """An outage does not choose its games, so cancelled ones must be like any others."""
        if play.long_shot:
            outcome = likelihoods.refund_outcome(*play.long_shot)
        elif ranked:
            spare = Random(f"{round_.id} {round_.slot}").random()
            outcome = likelihoods.selection_outcome(game.stakes[at.token].ranks(spare))
        else:
            return
        signed = replace(at, steered=play.voided_by != "operator")
        self.scorer.feed("selective_voids", outcome, signed, amount=at.stake)

    def _assume_win(self, game: GameState, player: PlayerState | None, at: Moment) -> None:
        """A round with no result may be a win kept off the record, so it counts as one."""
        if at.band == DUST:
            return
        feed, win = self.scorer.feed, likelihoods.ASSUMED_WIN
        if "loss_rate" in game.signals:
            feed("loss_rate", win, at, player, at.tier)
        if "board_targeting" in game.signals:
            feed("board_targeting", win, at, player)
        if "return_shortfall" in game.signals:
            self._feed_return(game, win, at)

    def _load(self, keys: set[PlayerKey]) -> None:
        if wanted := keys - self.players.keys():
            self.players.update(self._records.players(wanted))

    def _game(self, name: str) -> GameState:
        """What belongs to no game is kept under the empty name."""
        return self.state.games.get(name) or self.state.games.setdefault(name, GameState())

    def _player(self, game: GameState, round_: Round, wallet: str) -> PlayerState:
        key = round_.game, wallet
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
