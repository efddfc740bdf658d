"""Weigh late starts, in the order in which their rounds ended.

A start may have to wait for its measurement or for slot hashes. It waits in a queue of its own,
so nothing else does.
"""

from fairwatch.model.game import Steps
from fairwatch.model.rounds import Play, Round
from fairwatch.signals.likelihoods import even_outcome, timing_outcome
from fairwatch.signals.scoring import Moment, Scorer
from fairwatch.signals.state import GameState, Records, Start, StartSample

_UNMEASURED = StartSample()


def _result_of(steps: Steps | None, play: Play | None, habit: int) -> int | None:
    """An outcome whose lowest bit says that it favours the house, if the play has one."""
    if play and play.draw is not None:
        return even_outcome(play.draw < 0.5)
    if steps and play and play.steps and habit:
        return steps.replayed(play.steps, habit)
    return None


def queue_start(
    game: GameState, steps: Steps | None, round_: Round, at: Moment, habit: int | None
) -> None:
    """Take a round that has a start delay, or was chosen to have it measured.

    With a `habit` of None, its result is hidden, and counts as one that favours the player.
    """
    lateness = None
    if round_.start_delay is not None:
        lateness = _lateness(game, round_.start_delay, _slot_seconds(round_))
    if lateness != 0 and round_.start_slot is not None:
        result = even_outcome(False) if habit is None else _result_of(steps, round_.play, habit)
        place = round_.id, round_.start_slot, at.time, at.end_slot
        game.starts.append(Start(*place, result, habit or 0, lateness is None, lateness, at.band))


def weigh_starts(
    name: str, game: GameState, steps: Steps | None, records: Records, scorer: Scorer
) -> None:
    done = 0
    for start in game.starts:
        sample = records.sample(name, start.round) if start.sampled else _UNMEASURED
        if sample is None:
            break
        if start.lateness is None:
            start.lateness = _sampled_lateness(game, start, sample)
        if start.lateness:
            slots = range(start.slot - start.lateness, start.slot)
            if (passed := records.passed_over(name, start.round, slots)) is None:
                break
            if start.result is not None:
                hits = [
                    bool(result & 1)
                    for each in passed
                    if (result := _result_of(steps, each.play, start.habit)) is not None
                ]
                at = Moment(name, "", start.slot, start.time, start.end_slot, start.band)
                scorer.feed("start_timing", timing_outcome(start.result, hits), at)
        done += 1
    del game.starts[:done]


def _lateness(game: GameState, delay: int, slot_seconds: float | None = None) -> int:
    lateness = game.cadence.lateness(delay)
    game.timing_anomalies += game.cadence.learn(delay, slot_seconds)
    return lateness


def _sampled_lateness(game: GameState, start: Start, sample: StartSample) -> int:
    aged = 0 if sample.delay is None else _lateness(game, sample.delay)
    retried = 0 if sample.first_failed_slot is None else start.slot - sample.first_failed_slot
    # A durable nonce never expires, so the start may have been held for any time.
    return max(aged, retried, int(bool(sample.durable_nonce)))


def _slot_seconds(round_: Round) -> float | None:
    """At most how long a slot took during the round. Block times are whole seconds."""
    slots = (round_.close_slot or 0) - round_.slot
    if round_.time is None or round_.close_time is None or slots <= 0:
        return None
    return max(round_.close_time - round_.time + 1, 1) / slots
