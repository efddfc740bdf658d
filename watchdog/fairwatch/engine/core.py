"""The engine: each step loads a working set from storage, judges it, and saves what changed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from msgspec.structs import replace

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import FIRST_INPUT, BlindSpot, Event
from fairwatch.chain.inputs import handles_of, read_input
from fairwatch.chain.loader import UPGRADE_POSITION, UPGRADEABLE_LOADER
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.binding import LaterVersionError
from fairwatch.engine.casino import Casino, Judgement
from fairwatch.engine.confirmation import RuleHistory, histories_of, steps_of
from fairwatch.engine.context import (
    ContextResolver,
    Series,
    Upgrades,
    confirmed_rules,
    is_counted_elsewhere,
)
from fairwatch.engine.placement import Carrier, Placement
from fairwatch.engine.storage import (
    Changes,
    RoundRef,
    Storage,
    StoredRound,
    Stretch,
    Summary,
    ref_beside,
)
from fairwatch.engine.tallies import DOUBTED, PREDICTABLE, SURPLUS
from fairwatch.engine.working_set import WorkingSet
from fairwatch.ledger.payments import is_payment
from fairwatch.model.coverage import (
    Blindness,
    blind_spot_finding,
    gap_before,
    layout_doubt,
    of_program,
    overdue_finding,
    predictable_finding,
    sequence_gap,
    surplus_finding,
    unaudited_finding,
    undecodable_finding,
    upgrade_finding,
)
from fairwatch.model.findings import Citation, Finding
from fairwatch.model.game import Bound
from fairwatch.model.rounds import RecordedHash, Round, RoundKey, series_order
from fairwatch.model.sheet import Sheet


class Engine:
    def __init__(self, casino: Casino, storage: Storage) -> None:
        self._casino = casino
        self._storage = storage

    def add(self, events: Iterable[Event]) -> None:
        self.file(self.sort(events))

    def clear_up(self, events: Collection[Event]) -> None:
        """An event that a cut copy lacked is from a fuller one, which answers for itself."""
        spots = self._storage.blind_spots(min((each.slot for each in events), default=MAX_SLOT))
        cut = {each.signature: each for each in spots if each.events_seen is not None}
        cleared = {
            spot.id: spot
            for each in (events if cut else ())
            if (spot := cut.get(each.signature))
            and (spot.events_seen or 0) <= each.position < FIRST_INPUT
        }
        if cleared:
            answered = [(each.slot or 0, each.signature or "") for each in cleared.values()]
            self._storage.save(Changes(withdrawn=[*cleared], answered=answered))
            self._recheck_players(cleared.values())

    def sort(self, events: Iterable[Event]) -> dict[RoundKey, list[Bound]]:
        """Return events by key, in order of arrival. Those that belong to no round are saved."""
        by_key: defaultdict[RoundKey, list[Bound]] = defaultdict(list)
        doubts: defaultdict[str, list[int]] = defaultdict(list)
        rest, bind = Changes(), self._casino.bind
        enter, bound = self._casino.payments.enter, None
        for event in events:
            try:
                if is_payment(event):
                    entry, bound = enter(event, bound)
                    rest.entries.append(entry)
                else:
                    bound = bind(event)
                if bound:
                    by_key[bound.key].append(bound)
                    continue
                if event.position == UPGRADE_POSITION:
                    self._note_upgrade(event)
                rest.asides += ((handle, event) for handle in handles_of(event))
                if self._casino.is_superfluous(event):
                    continue
                if layout := self._casino.unaudited(event):
                    rest.findings.append(unaudited_finding(layout.name))
                    rest.cited.append(_citing(event, "event_unaudited", layout.name))
                counts = layout is not None and self._casino.looks_like_play(layout)
            except UndecodableError as error:
                has_idl = bool(self._casino.layouts.at(event.slot).events)
                rest.findings.append(undecodable_finding(event, error, has_idl=has_idl))
                counts = True
                if isinstance(
                    error, LaterVersionError
                ) and error.layout not in self._storage.confirmations(error.game):
                    counts = False
                    doubts[error.game].append(event.slot)
                    rest.cited.append(_citing(event, "rule_unconfirmed", error.game))
            rest.loose_events.append(event)
            rest.unaudited += [(event.slot, event.signature)] * counts
        if rest.loose_events or rest.entries or rest.asides:
            self._storage.save(rest)
            watching = self._storage.get(self._storage.watching(rest.asides))
            self.recheck(each.round for each in watching.values())
        for game, slots in doubts.items():
            self._widen_doubt(game, slots, undecoded=True)
        return by_key

    def notice(self, spots: Collection[BlindSpot]) -> None:
        # A callee's event is no blindness of ours, and one alone is no fault of the program's.
        findings = [blind_spot_finding(each) for each in spots if each.cause != "callee"]
        own = [(each.slot, each.signature) for each in spots if each.cause in ("program", "callee")]
        if spots:
            self._storage.save(Changes(findings=findings, unaudited=own))
            self._recheck_players(findings)

    def _recheck_players(self, spots: Iterable[Finding]) -> None:
        """A cut transaction bears on its signers' rounds on either side of it."""
        around = self._storage.series(
            {
                Stretch(game, player, each.slot or 0, each.slot or 0, 1)
                for each in spots
                for player in each.players
                for game in self._casino.games
            }
        )
        self.recheck(each.round for each in around if _turns_on_cuts(each.round))

    def file(self, incoming: Mapping[RoundKey, list[Bound]]) -> None:
        window = WorkingSet(self._casino, self._storage)
        self._filer(window).file(incoming)
        self._finish(window)

    def rejudge(
        self,
        keys: Iterable[RoundKey],
        events: Iterable[Event] = (),
        replacing: Collection[str] = (),
    ) -> None:
        """Judge keys afresh. `events` replace all that was stored of the `replacing` signatures."""
        incoming: dict[RoundKey, list[Bound]] = {key: [] for key in keys}
        window = WorkingSet(self._casino, self._storage)
        self._filer(window).file(incoming | self.sort(events), rejudge=True, replacing=replacing)
        self._finish(window, [*filter(None, window.after.values())])

    def recheck(self, rounds: Iterable[Round]) -> bool:
        """Hold stored rounds against the others again. Return whether any changed."""
        refs = {(each.game, each.id) for each in rounds if each.game in self._casino.games}
        window = WorkingSet(self._casino, self._storage)
        return bool(refs) and self._finish(window, [*self._storage.get(refs).values()])

    def settle(self, first: int, last: int) -> list[Round]:
        """Do what must wait until no more events of these slots are expected.

        Return the rounds that began in them, in that order.
        """
        storage = self._storage
        if self._casino.placing and (waiting := storage.waiting_between(first, last)):
            self.add(waiting)
        begun = storage.begun_between(first, last)
        # Two writers can each store a round without seeing the other's, or a slot hash.
        records = storage.recorded_at({e.start_slot for e in begun if e.start_slot is not None})
        doubtful = [
            each
            for each in begun
            if each.doubted
            or _turns_on_cuts(each)
            or each.broken
            or each.surplus
            or (each.link and each.verdict == "unverifiable")
            or (
                (record := records.get(each.start_slot or -1))
                and record.parent_hash != each.slot_hash
            )
        ]
        if self.recheck([*storage.sharing_between(first, last), *doubtful]):
            begun = storage.begun_between(first, last)
        self.check_counters(storage.skipping_between(first, last))
        return sorted(begun, key=series_order)

    def check_counters(self, rounds: Collection[Round]) -> None:
        """Report or withdraw the gap that a skipped counter before each of these shows."""
        series, changes = Series(self._storage, rounds, {}, {}), Changes()
        stored = self._storage.get({ref_beside(each, -1) for each in rounds})
        since = min((e.slot for e in map(series.previous, rounds) if e), default=None)
        blindness = Blindness(() if since is None else self._storage.blind_spots(since))
        for round_ in rounds:
            previous = series.previous(round_)
            # Two starts can land out of order, and then nothing was skipped.
            seen = ref_beside(round_, -1) in stored
            skips = previous and round_.counter > previous.counter + 1 and not round_.unnumbered
            if previous and skips and not seen and not self._explains(blindness, previous, round_):
                changes.findings.append(sequence_gap(previous, round_))
            else:
                changes.withdrawn.append(gap_before(round_).id)
        self._storage.save(changes)

    def _explains(self, blindness: Blindness, previous: Round, round_: Round) -> bool:
        """Whether the numbers between two rounds are in another game, or the player's own cut."""
        return blindness.own_cut(round_, previous.slot, round_.slot) is not None or (
            is_counted_elsewhere(
                self._storage, self._casino.games, round_, previous.counter, previous.slot
            )
        )

    def check_overdue(self, first: int, last: int, is_dust: Callable[[Round], bool]) -> None:
        """Report the rounds whose time-out passed in these slots, if we saw them stay open."""
        unclosed = self._storage.unclosed_between(first, last)
        if not unclosed:
            return
        # Another writer may be closing one of them at this moment.
        self._storage.lock(each.key for each in unclosed)
        blindness = Blindness(self._storage.blind_spots(min(each.slot for each in unclosed)))
        changes = Changes()
        for stored in self._storage.get((each.game, each.id) for each in unclosed).values():
            round_, dust = stored.round, is_dust(stored.round)
            finding = overdue_finding(round_, dust)
            changes.withdrawn.append(overdue_finding(round_, not dust).id)
            readable = self._storage.confirmations(round_.game).issuperset(round_.layouts)
            excused = round_.game in self._casino.partly_bound or blindness.covers(
                round_, round_.slot, round_.end_slot or 0, unsigned=True, skips=True
            )
            if round_.close_slot is None and readable and not excused:
                changes.findings.append(finding)
            else:
                changes.withdrawn.append(finding.id)
        self._storage.save(changes)

    def reconsider_code(self) -> None:
        """An upgrade has come to light, so what was proof since may be a layout that moved."""
        for game in self._casino.games:
            self._reconsider(game, [])

    def end_doubt(self, game: str) -> None:
        """Withdraw the warning about a game's layout, if nothing is left for it to explain."""
        storage = self._storage
        if not storage.total(game, DOUBTED) and not storage.has_finding("", "event_undecodable"):
            storage.save(Changes(withdrawn=[layout_doubt(game).id]))

    def _note_upgrade(self, event: Event) -> None:
        """Whoever watches the program's account may have reported it, with the code's hash."""
        if event.slot not in self._storage.upgrade_slots():
            finding = upgrade_finding(event.slot, event.signature)
            if (program := read_input(event.payload).program) != UPGRADEABLE_LOADER:
                finding = of_program(finding, program)
            self._storage.save(Changes(findings=[finding]))
            self.reconsider_code()

    def _filer(self, window: WorkingSet) -> Carrier | Placement | WorkingSet:
        casino, storage = self._casino, self._storage
        filer = Placement(casino, storage, window) if casino.placing else window
        return Carrier(casino, storage, window, filer) if casino.carrying else filer

    def _finish(self, window: WorkingSet, to_review: Iterable[Summary] = ()) -> bool:
        storage = self._storage
        to_review = *to_review, *window.to_review
        changed: dict[RoundRef, Summary] = {(s.round.game, s.round.id): s for s in to_review}
        gone: list[Round] = []
        moved: list[Round] = []
        for ref, new in window.after.items():
            old = window.before.get(ref)
            if old is None or new is None or _placing(old.round) != _placing(new.round):
                gone += [old.round] if old else ()
                moved += [new.round] if new else ()
            elif _bearing(old.round) == _bearing(new.round):
                continue
            if new:
                changed[ref] = new
        if asking := self._review(window, [*changed.values()], gone):
            self._review(window, asking, [])
        changes = window.changes()
        doubted = [
            each.round for pair in changes.rounds for each in pair if each and each.round.doubted
        ]
        doubting = {each.game for each in doubted} | {
            game for game in self._casino.games if storage.total(game, DOUBTED)
        }
        confirmed = {game: self._confirmed(game, game in doubting) for game in self._casino.games}
        storage.save(changes)
        self._follow_rules(changes)
        self._report_once(changes)
        self._mend_history(moved, gone)
        for game, was in confirmed.items():
            own = [each for each in doubted if each.game == game]
            if self._confirmed(game, game in doubting) != was:
                self._reconsider(game, own)
            if own and storage.total(game, DOUBTED):
                self._widen_doubt(
                    game, [slot for e in own for slot in (e.slot, e.close_slot or e.slot)]
                )
            elif own:
                self.end_doubt(game)
        if window.strays:
            self.add(window.strays)
        return bool(changes.rounds)

    def _review(
        self, window: WorkingSet, changed: list[Summary], gone: list[Round]
    ) -> list[Summary]:
        """Return the rounds that, in their new context, watch for something else."""
        review = ContextResolver(self._casino, self._storage, window.after)
        review.run(changed, gone)
        amended = review.amended
        window.amend(
            {ref: each.context for ref, each in amended.items()},
            (each.round.key for ref, each in amended.items() if ref not in window.after),
        )
        pairs = ((old.round, window.after.get(ref)) for ref, old in amended.items())
        return [new for old, new in pairs if new and new.round.watches != old.watches]

    def _confirmed(self, game: str, with_code: bool) -> tuple[set[str], set[str], list[bool]]:
        code = Upgrades(self._storage).confirmed(game) if with_code else []
        rules = confirmed_rules(self._casino.games[game], self._storage)
        return self._storage.confirmations(game), rules, code

    def _follow_rules(self, saved: Changes) -> None:
        """Keep each rule's history as the stored rounds give it, in whatever order they came."""
        storage = self._storage
        for game in (name for name, e in self._casino.games.items() if e.rules_need_confirming):
            steps = steps_of(
                (new.round for _, new in saved.rounds if new and new.round.game == game),
                (old.round for old, _ in saved.rounds if old and old.round.game == game),
            )
            known = storage.rule_histories(game) or {}
            if not any(known.get(rule, RuleHistory()).is_moved_by(e) for rule, e in steps.items()):
                continue
            histories = storage.rule_histories(game, lock=True)
            for rule, own in steps.items():
                if histories is not None:
                    moved = histories.get(rule, RuleHistory()).after(rule, own)
                    histories = histories | {rule: moved} if moved else None
            if histories is None:
                histories = histories_of(storage.rounds_of(game))
            storage.save(Changes(rule_histories={game: histories}))

    def _report_once(self, saved: Changes) -> None:
        rounds = [each.round for pair in saved.rounds for each in pair if each]
        notes = {(each.game, SURPLUS) for each in rounds if each.surplus}
        for game, total in notes | {(e.game, PREDICTABLE) for e in rounds if e.predictable}:
            finding = (surplus_finding if total == SURPLUS else predictable_finding)(game)
            if not self._storage.total(game, total):
                self._storage.save(Changes(withdrawn=[finding.id]))
            elif not self._storage.has_finding(game, finding.check):
                self._storage.save(Changes(findings=[finding]))

    def _reconsider(self, game: str, doubted: list[Round]) -> None:
        """While a round confirms a game's rules or layouts, what would be in doubt is proof."""
        storage = self._storage
        accused = storage.get((game, each.round or "") for each in storage.findings_in(game))
        if doubt := storage.finding(layout_doubt(game).id):
            earlier = storage.begun_between(doubt.slot or 0, doubt.until_slot or 0)
            doubted = [*doubted, *(each for each in earlier if each.doubted)]
        self.recheck([*doubted, *(each.round for each in accused.values())])

    def _widen_doubt(self, game: str, slots: list[int], *, undecoded: bool = False) -> None:
        # Events that cannot be decoded make no round, and add to the doubt all the same.
        unread = slots if undecoded else []
        seen: float = len(unread)
        if standing := self._storage.finding(layout_doubt(game).id):
            seen = (standing.extent or 0) + sum(
                slot > (standing.until_slot or 0) for slot in unread
            )
            slots = [*slots, standing.slot or 0, standing.until_slot or 0]
        extent = max(seen, self._storage.total(game, DOUBTED))
        doubt = layout_doubt(game, min(slots), max(slots), extent)
        self._storage.save(Changes(findings=[doubt]))

    def _mend_history(self, moved: list[Round], gone: list[Round]) -> None:
        """A round that appears or goes in slots that are settled bears on the one after it."""
        storage = self._storage
        if not (moved or gone) or not (settled := storage.settled_slot()):
            return
        behind = [each for each in (*moved, *gone) if each.slot <= settled]
        series = Series(storage, behind, {}, {})
        following = [*filter(None, map(series.following, behind))]
        gappy = {game for game in self._casino.games if storage.has_finding(game, "coverage_gap")}
        successors = storage.get(
            ref_beside(each, 1)
            for each in moved
            if each.game in gappy and each.id == each.key.round_id()
        )
        following += storage.get(
            (each.round.game, each.round.key.round_id(generation + 1))
            for each in successors.values()
            for generation in range(each.generations)
        ).values()
        if behind or following:
            affected = [e for e in (*moved, *(f.round for f in following)) if e.slot <= settled]
            vacated = {gap_before(each).id for each in gone} - {gap_before(e).id for e in affected}
            storage.save(Changes(withdrawn=[*vacated]))
            self.check_counters(affected)
            self.recheck(each.round for each in following if each.context.reuse)


def explain(casino: Casino, stored: StoredRound, record: RecordedHash | None) -> Judgement | None:
    """The stored round with every check, or None if today's rules would not give that verdict.

    `record` is of the start slot's hash. Storage keeps it with the round only if it contradicts.
    """
    round_, context = stored.round, stored.context
    events = casino.rebind(round_.key, stored.events)
    if not events or len(events) < len(stored.events):
        return None
    if record and record.parent_hash == round_.slot_hash and context.recorded is None:
        context = replace(context, recorded=record)
    judgement = casino.judge_round(round_.id, events, context, Sheet())
    return judgement if judgement.round.verdict == round_.verdict else None


def _turns_on_cuts(round_: Round) -> bool:
    return round_.unopened or round_.verdict == "mismatch" or round_.sent_by_player


def _placing(round_: Round) -> tuple[object, ...]:
    return round_.slot, round_.index, round_.commitment


def _bearing(round_: Round) -> tuple[object, ...]:
    """With `_placing`, all that a review reads of a round."""
    entropy = round_.start_slot, round_.slot_hash, _turns_on_cuts(round_)
    faults = round_.verdict == "mismatch", round_.doubted, round_.broken, round_.surplus
    return entropy, round_.link, round_.layouts, faults, round_.is_unpaid, round_.watches


def _citing(event: Event, check: str, about: str) -> Citation:
    return Citation(check, about, event.slot, event.signature)
