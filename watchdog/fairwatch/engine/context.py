"""Work out what each round's verdict needs from outside it: reuse, slot hashes and neighbours.

Each part is a function of the rounds that exist, so the order of their arrival does not matter.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from fairwatch.chain.events import Event
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.casino import Casino
from fairwatch.engine.placement import Sources
from fairwatch.engine.storage import RoundRef, Storage, Stretch, Summary
from fairwatch.engine.tallies import CONFIRMS_RULES, shows_payout
from fairwatch.model.coverage import Blindness
from fairwatch.model.game import Game
from fairwatch.model.rounds import (
    ASSUMED_TIMEOUT_SLOTS,
    NO_CONTEXT,
    SCORES,
    Reuse,
    Round,
    chain_order,
    series_order,
)

# Rounds of one player that lie further apart than this are looked up separately.
_STRETCH_SLOTS = 4096

# So many verified rounds confirm the code even if none of them pays.
_ENOUGH_LOSSES = 500

# A round keeps so many under each handle, whatever a stranger sends.
_MOST_ASIDES = 256


class Series:
    """The rounds around some given ones, in each player's own order."""

    def __init__(
        self,
        storage: Storage,
        around: Iterable[Round],
        margins: Mapping[str, int],
        unsaved: Mapping[RoundRef, Summary | None],
    ) -> None:
        slots: defaultdict[tuple[str, str, int], list[int]] = defaultdict(list)
        for round_ in around:
            slots[round_.game, round_.player, round_.slot // _STRETCH_SLOTS].append(round_.slot)
        stretches = [
            Stretch(game, player, min(own), max(own), margins.get(game, 1))
            for (game, player, _), own in slots.items()
        ]
        self._series: dict[tuple[str, str], list[Summary]] = {each[:2]: [] for each in stretches}
        if stretches:
            stored = {(each.round.game, each.round.id): each for each in storage.series(stretches)}
            for each in filter(None, {**stored, **unsaved}.values()):
                if (series := self._series.get((each.round.game, each.round.player))) is not None:
                    series.append(each)
        for series in self._series.values():
            series.sort(key=_order)

    def locate(self, round_: Round) -> tuple[list[Summary], int]:
        """The series, and where this round is in it or would be."""
        series = self._series[round_.game, round_.player]
        return series, bisect_left(series, series_order(round_), key=_order)

    def previous(self, round_: Round) -> Round | None:
        series, place = self.locate(round_)
        return series[place - 1].round if place else None

    def following(self, round_: Round) -> Summary | None:
        series, place = self.locate(round_)
        return next(
            (each for each in series[place : place + 2] if each.round.id != round_.id), None
        )


class ContextResolver:
    def __init__(
        self, casino: Casino, storage: Storage, unsaved: Mapping[RoundRef, Summary | None]
    ) -> None:
        self.amended: dict[RoundRef, Summary] = {}
        """The rounds whose context must change, each with its new one."""
        self._casino = casino
        self._storage = storage
        self._unsaved = unsaved

    def run(self, changed: Collection[Summary], gone: Collection[Round]) -> None:
        """`gone` holds rounds as they were, where what their neighbours rely on has changed."""
        self._check_slot_hashes(changed)
        self._find_asides([each for each in changed if each.round.watches or each.context.asides])
        games = self._casino.games
        if sharing := {name for name, game in games.items() if game.shares_commitments}:
            self._lend_seeds([each for each in changed if each.round.game in sharing])
            self._check_reuse(
                [each for each in changed if each.round.game not in sharing],
                [each for each in gone if each.game not in sharing],
            )
        else:
            self._check_reuse(changed, gone)
        self._check_layouts(changed)
        self._check_debts(changed)
        self._check_own_cuts(changed)
        for game in games.values():
            if game.carried:
                self._carry(game, [each for each in changed if each.round.game == game.name])
            if game.rules_need_confirming:
                self._check_rules(game, changed)
        reaches = {name: reach_of(game, self._storage) for name, game in games.items()}
        margins = {name: 2 * reach for name, reach in reaches.items() if reach}
        linked = [each for each in (*(c.round for c in changed), *gone) if each.game in margins]
        if linked:
            self._take_notes(linked, Series(self._storage, linked, margins, self._unsaved), reaches)
        self._check_code(changed)

    def _amend(self, summary: Summary, **part: Any) -> None:
        ref = summary.round.game, summary.round.id
        context = self.amended.get(ref, summary).context
        self.amended[ref] = Summary(summary.round, replace(context, **part))

    def _check_slot_hashes(self, changed: Collection[Summary]) -> None:
        """A record that matches cannot change a verdict, so only a contradiction is kept."""
        slots = {slot for each in changed if (slot := each.round.start_slot) is not None}
        records = self._storage.recorded_at(slots)
        for each in changed:
            record = records.get(each.round.start_slot or -1)
            if record and record.parent_hash == each.round.slot_hash:
                record = None
            if record != each.context.recorded:
                self._amend(each, recorded=record)

    def _find_asides(self, changed: list[Summary]) -> None:
        found = self._storage.asides({e for each in changed for e in each.round.watches})
        for each in changed:
            own = {
                e
                for watch in each.round.watches
                for e in sorted(found.get(watch, ()), key=_aside_order)[:_MOST_ASIDES]
            }
            if (asides := tuple(sorted(own, key=_aside_order))) != each.context.asides:
                self._amend(each, asides=asides)

    def _check_layouts(self, changed: Collection[Summary]) -> None:
        known: dict[str, set[str]] = {}
        for each in (*changed, *self.amended.values()):
            if layouts := each.round.layouts:
                if (game := each.round.game) not in known:
                    known[game] = self._storage.confirmations(game)
                confirmed = known[game].issuperset(layouts)
                # It matters only to a round that fails a check, and saves judging the rest twice.
                matters = each.round.verdict == "mismatch" or each.round.doubted or each.round.link
                if confirmed != each.context.layouts_confirmed and (
                    matters or each.context != NO_CONTEXT
                ):
                    self._amend(each, layouts_confirmed=confirmed)

    def _check_debts(self, changed: Collection[Summary]) -> None:
        if unpaid := [each for each in changed if each.round.is_unpaid]:
            habits = self._storage.habits()
            for each in unpaid:
                known = habits.pays_at_close(each.round.game, each.round.close_slot or 0)
                if known != each.context.pays_at_close:
                    self._amend(each, pays_at_close=known)

    def _check_own_cuts(self, changed: Collection[Summary]) -> None:
        lacking = [
            each
            for each in changed
            if each.round.unopened
            or each.round.verdict == "mismatch"
            or each.context.own_cut_slot is not None
        ]
        if not lacking:
            return
        since = min(each.round.slot for each in lacking) - ASSUMED_TIMEOUT_SLOTS
        blindness = Blindness(self._storage.blind_spots(since))
        for each in lacking:
            round_, slot = each.round, each.round.slot
            span = (slot - ASSUMED_TIMEOUT_SLOTS, slot) if round_.unopened else (slot + 1, MAX_SLOT)
            if (cut := blindness.own_cut(round_, *span)) != each.context.own_cut_slot:
                self._amend(each, own_cut_slot=cut)

    def _carry(self, game: Game, changed: list[Summary]) -> None:
        if changed:
            first = min(each.round.slot for each in changed)
            sources = Sources(self._casino, game, self._storage.waiting, first)
        for each in changed:
            around = sources.around(each.round.slot, each.round.close_slot or each.round.slot)
            if (carried := tuple(bound.event for bound in around)) != each.context.carried:
                self._amend(each, carried=carried)

    def _check_rules(self, game: Game, changed: Collection[Summary]) -> None:
        """A round that is about to be judged in a new context may break a rule only then."""
        off = (each for each in changed if each.round.broken or each.round.surplus)
        broken = {(each.round.game, each.round.id): each for each in off}
        own = [each for each in (broken | self.amended).values() if each.round.game == game.name]
        if not own:
            return
        confirmed = confirmed_rules(game, self._storage)
        # In a gap since the latest source that we know, there may have been a later one.
        firsts = [min([e.round.slot, *(source.slot for source in e.context.carried)]) for e in own]
        blindness = Blindness(self._storage.blind_spots(min(firsts)))
        for each, first in zip(own, firsts, strict=True):
            round_, last = each.round, each.round.close_slot or MAX_SLOT
            partly_seen = blindness.covers(round_, first, last, shared=True)
            proof = confirmed - game.need_whole_rounds if partly_seen else confirmed
            differing = proof.symmetric_difference(each.context.confirmed)
            stale = differing.intersection(round_.broken) or partly_seen != each.context.partly_seen
            if stale or (game.name, round_.id) in self.amended:
                self._amend(each, confirmed=tuple(sorted(proof)), partly_seen=partly_seen)

    def _lend_seeds(self, changed: list[Summary]) -> None:
        """Give each round the link of its `source`, whichever of the two came first."""
        revealed = [e.round.commitment for e in changed if e.round.link and e.round.commitment]
        stored = self._storage.sharers(revealed, every=True) if revealed else ()
        rounds = {(each.round.game, each.round.id): each for each in (*stored, *changed)}
        current = filter(None, (self._unsaved.get(ref, each) for ref, each in rounds.items()))
        borrowers = [((e.round.game, e.round.source), e) for e in current if e.round.source]
        sources = {**self._storage.get({ref for ref, _ in borrowers}), **self._unsaved}
        for ref, each in borrowers:
            note = source.round.link if (source := sources.get(ref)) else None
            if note != each.context.note:
                self._amend(each, note=note)

    def _check_code(self, changed: Collection[Summary]) -> None:
        upgrades = Upgrades(self._storage)
        failing = (e for e in changed if e.round.verdict == "mismatch" or e.round.doubted)
        for each in (*failing, *self.amended.values()):
            if (slot := upgrades.unconfirmed_for(each.round)) != each.context.upgraded_slot:
                self._amend(each, upgraded_slot=slot)

    def _check_reuse(self, changed: Collection[Summary], gone: Collection[Round]) -> None:
        lapsed = {each.commitment for each in gone if each.commitment}
        sharers = self._sharers(changed, lapsed)
        suspects = [
            each for group in sharers.values() for each in group if group[1:] or each.context.reuse
        ]
        suspects += (each for each in changed if each.context.reuse and not each.round.commitment)
        series = Series(self._storage, (each.round for each in suspects), {}, self._unsaved)
        for each in suspects:
            group = sharers.get(each.round.commitment or b"", ())
            reuse = _reuse(each.round, group[0].round, series) if len(group) > 1 else None
            if reuse != each.context.reuse:
                self._amend(each, reuse=reuse)

    def _sharers(
        self, changed: Collection[Summary], lapsed: set[bytes]
    ) -> dict[bytes, list[Summary]]:
        """By commitment, in chain order, where one is shared or was."""
        first_with: dict[bytes, Summary] = {}
        groups: dict[bytes, dict[RoundRef, Summary]] = {each: {} for each in lapsed}

        def add(summaries: Iterable[Summary]) -> None:
            for each in summaries:
                if commitment := each.round.commitment:
                    first = first_with.setdefault(commitment, each)
                    if first is not each or each.context.reuse or commitment in lapsed:
                        group = groups.setdefault(commitment, {})
                        group |= {(one.round.game, one.round.id): one for one in (each, first)}

        def stored(commitments: Collection[bytes], every: bool) -> Iterable[Summary]:
            found = self._storage.sharers(commitments, every=every)
            return filter(None, (self._unsaved.get((s.round.game, s.round.id), s) for s in found))

        add(changed)
        add(stored([*first_with], False))
        # Every later round names the earliest, so a new earliest one bears on them all.
        renamed = [
            commitment
            for commitment, group in groups.items()
            if commitment in lapsed
            or min(group, key=lambda ref: chain_order(group[ref].round)) in self._unsaved
        ]
        add(stored(renamed, True))
        return {
            commitment: sorted(group.values(), key=lambda each: chain_order(each.round))
            for commitment, group in groups.items()
        }

    def _take_notes(self, changed: list[Round], around: Series, reaches: Mapping[str, int]) -> None:
        confirmed = {
            game: CONFIRMS_RULES in self._storage.confirmations(game) for game in self._casino.games
        }
        places: dict[int, tuple[list[Summary], set[int]]] = {}
        for round_ in changed:
            series, place = around.locate(round_)
            reach = reaches[round_.game]
            within = range(max(0, place - reach), min(len(series), place + reach + 1))
            places.setdefault(id(series), (series, set()))[1].update(within)
        for series, within_reach in places.values():
            rounds = [each.round for each in series]
            for place in within_reach:
                round_, note = rounds[place], None
                if round_.link:
                    game, reach = self._casino.games[round_.game], reaches[round_.game]
                    before = rounds[max(0, place - reach) : place][::-1]
                    after = rounds[place + 1 : place + 1 + reach]
                    note = game.note(round_, before, after, confirmed[game.name])
                if note != series[place].context.note:
                    self._amend(series[place], note=note)


def confirmed_rules(game: Game, storage: Storage) -> set[str]:
    """Those whose failure is proof: by the total of their scores, or for good."""
    if not game.rules_need_confirming:
        return set()
    scored = (each for each in storage.confirmations(game.name) if each.startswith(SCORES))
    histories = (storage.rule_histories(game.name) or {}).items()
    for_good = {rule for rule, history in histories if history.confirmed_slot is not None}
    return for_good | {each.removeprefix(SCORES) for each in scored}


def is_counted_elsewhere(
    storage: Storage, games: Iterable[str], round_: Round, previous: int, previous_slot: int
) -> bool:
    """Whether the player's other games, played since that round, have every number it skips."""
    skipped, slots = range(previous + 1, round_.counter), range(previous_slot, round_.slot + 1)
    others = {*games} - {round_.game} if round_.player else ()
    stretches = [Stretch(each, round_.player, previous_slot, round_.slot, 1) for each in others]
    played = (each.round for each in storage.series(stretches))
    found = {each.counter for each in played if each.slot in slots and each.counter in skipped}
    return 0 < len(found) == skipped.stop - skipped.start


def reach_of(game: Game, storage: Storage) -> int:
    return game.reach + (game.detour if game.detour and storage.has_inputs(game.name) else 0)


def _aside_order(event: Event) -> tuple[int, int, str, int]:
    return event.slot, event.index or 0, event.signature, event.position


def _order(summary: Summary) -> tuple[int, int, str]:
    return series_order(summary.round)


def _reuse(round_: Round, first: Round, series: Series) -> Reuse | None:
    """`first` is the earliest round with the same commitment."""
    commitment, previous = round_.commitment or b"", series.previous(round_)
    # A counter that went back has restarted. One that jumped hides a game between the two.
    if previous and previous.commitment == commitment and round_.counter <= previous.counter + 1:
        return Reuse(commitment, previous.game, previous.id, consecutive=True)
    same_series = (first.game, first.player) == (round_.game, round_.player)
    if same_series and series_order(first) >= series_order(round_):
        return None
    return Reuse(commitment, first.game, first.id, consecutive=False)


class Upgrades:
    """As storage has them now."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._confirmed: dict[tuple[str, int], bool] = {}

    @cached_property
    def _slots(self) -> list[int]:
        return sorted(self._storage.upgrade_slots())

    def unconfirmed_for(self, round_: Round) -> int | None:
        """The upgrade after which the round is in doubt, unless its last code is confirmed.

        New code runs only from the slot after its upgrade.
        """
        slots = round_.slot, round_.close_slot or round_.slot
        places = [bisect_left(self._slots, slot) - 1 for slot in slots]
        doubtful = [e for e in places if e >= 0 and not self._is_confirmed(round_.game, e)]
        return self._slots[doubtful[0]] if places[-1] in doubtful else None

    def confirmed(self, game: str) -> list[bool]:
        return [self._is_confirmed(game, place) for place in range(len(self._slots))]

    def _is_confirmed(self, game: str, place: int) -> bool:
        if (game, place) not in self._confirmed:
            first, following = [*self._slots, MAX_SLOT][place : place + 2]
            self._confirmed[game, place] = self._has_held(game, range(first + 1, following + 1))
        return self._confirmed[game, place]

    def _has_held(self, game: str, slots: range) -> bool:
        held: list[Round] = []
        # A second close must not take back what the first one confirmed.
        for verdict in ("verified", "mismatch", "unverifiable"):
            rounds = self._storage.earliest(game, verdict, slots, _ENOUGH_LOSSES)
            held += (e for e in rounds if verdict == "verified" or e.held_layouts is not None)
            if len(held) >= _ENOUGH_LOSSES and not all(each.surplus for each in held):
                return True
            if any(shows_payout(each) and (each.close_slot or 0) in slots for each in held):
                return True
        return False
