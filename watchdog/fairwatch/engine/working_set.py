"""The rounds that one batch touches: as they were stored, and as the batch leaves them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import zip_longest

from msgspec.structs import replace

from fairwatch.chain.events import Event
from fairwatch.engine.casino import Casino, Judgement, new_round
from fairwatch.engine.storage import Changes, RoundRef, Storage, StoredRound
from fairwatch.model.findings import HEARSAY_CHECKS, OVERDUE_CHECKS, Finding
from fairwatch.model.game import Bound
from fairwatch.model.rounds import NO_CONTEXT, Context, Round, RoundKey
from fairwatch.model.sheet import BriefSheet

# A player can reopen the account for every game, and so put all games under one key. Events that
# plainly continue its last few rounds are filed without the earlier ones.
_RECENT_GENERATIONS = 4
_NONE_LEAVING: Mapping[Event, RoundKey] = {}


class WorkingSet:
    def __init__(self, casino: Casino, storage: Storage) -> None:
        self.before: dict[RoundRef, StoredRound] = {}
        self.after: dict[RoundRef, StoredRound | None] = {}
        self.strays: list[Event] = []
        """Stored events that today's IDL puts under another key, or cannot read."""
        self.to_review: list[StoredRound] = []
        """Their context may have changed, whether or not they have."""
        self._casino = casino
        self._storage = storage
        self._judgements: dict[RoundRef, Judgement] = {}
        self._outlined: dict[RoundRef, list[Bound]] = {}
        """Not judged until `amend`."""

    def file(
        self,
        incoming: Mapping[RoundKey, list[Bound]],
        *,
        rejudge: bool = False,
        replacing: Collection[str] = (),
        leaving: Mapping[Event, RoundKey] = _NONE_LEAVING,
    ) -> None:
        """Put events with their rounds. Stored ones of the signatures in `replacing` are lost.

        Each of `leaving` is taken from the key that it has there, which must be among `incoming`.
        """
        losing = {*leaving.values()}
        self._storage.lock(incoming)
        refs = [(key.game, key.round_id()) for key in incoming]
        firsts = self.get(refs)
        later = self.get(
            ref for first in firsts.values() if first.generations > 1 for ref in _recent(first)
        )
        for (key, events), ref in zip(incoming.items(), refs, strict=True):
            if (first := firsts.get(ref)) is None:
                self._begin(key, ref, events)
                continue
            again = rejudge or key in losing
            recent = [later[each] for each in _recent(first)] if first.generations > 1 else []
            if first.generations > len(recent) + 1:
                if not again and self._continue(key, events, first, recent):
                    continue
                ids = map(key.round_id, range(2, first.generations + 1))
                every = self.get(refs_ := [(key.game, each) for each in ids])
                recent = [every[each] for each in refs_]
            self._refile(key, events, [first, *recent], again, replacing, leaving)

    def get(self, refs: Iterable[RoundRef]) -> Mapping[RoundRef, StoredRound]:
        """As the batch has left them so far."""
        if not self.after:
            return self._storage.get(refs)
        wanted = [*refs]
        stored = self._storage.get(each for each in wanted if each not in self.after)
        return {**stored, **{ref: each for ref in wanted if (each := self.after.get(ref))}}

    def altered(self) -> Iterator[StoredRound]:
        """The rounds whose events have changed, as they were and as they are."""
        for ref, new in self.after.items():
            old = self.before.get(ref)
            if old is None or new is None or old.events != new.events:
                yield from filter(None, (old, new))

    def amend(self, contexts: Mapping[RoundRef, Context], keys: Iterable[RoundKey]) -> None:
        """Judge rounds again in a new context."""
        if unloaded := [ref for ref in contexts if ref not in self.after]:
            self._storage.lock(keys)
            self.before |= self._storage.get(unloaded)
        for ref in dict.fromkeys([*self._outlined, *contexts]):
            context = contexts.get(ref, NO_CONTEXT)
            if (stored := self.after.get(ref, self.before.get(ref))) is None:
                continue
            round_, events = stored.round, self._outlined.get(ref)
            if events is None:
                judged = self._judgements.get(ref)
                events = judged.events if judged else self._casino.rebind(round_.key, stored.events)
            # Otherwise it is pruned, or waits for `reaudit`.
            if events and len(events) == len(stored.events):
                judged = self._casino.judge_round(round_.id, events, context, BriefSheet())
                self._judgements[ref] = judged
                self.after[ref] = StoredRound(
                    judged.round, context, stored.events, stored.generations
                )

    def changes(self) -> Changes:
        """Report what holds, and withdraw what was said of these rounds and holds no longer."""
        changes, accused = Changes(), []
        for judgement in self._judgements.values():
            if judgement.sheet.failures:
                changes.findings += judgement.findings()
        overdue = {game for game in self._casino.games if self._has_overdue(game)}
        for ref, new in self.after.items():
            old = self.before.get(ref)
            if old != new:
                changes.rounds.append((old, new))
            if old and (old.round.verdict in ("mismatch", "unverifiable") or ref[0] in overdue):
                accused.append(ref)
        holding = {finding.id for finding in changes.findings}
        changes.withdrawn = [
            finding.id
            for finding in self._storage.findings_of(accused)
            if finding.id not in holding and self._was_rejudged(finding)
        ]
        return changes

    def _has_overdue(self, game: str) -> bool:
        return bool(self.before) and any(
            self._storage.has_finding(game, each) for each in OVERDUE_CHECKS
        )

    def _was_rejudged(self, finding: Finding) -> bool:
        ref = finding.game or "", finding.round or ""
        old, new = self.before[ref].round, self.after[ref]
        if finding.check in HEARSAY_CHECKS:
            return False
        if new and finding.check in OVERDUE_CHECKS:
            return new.round.close_slot is not None or new.round.deadline != old.deadline
        return new is None or ref in self._judgements

    def _begin(self, key: RoundKey, ref: RoundRef, events: list[Bound]) -> None:
        game = self._casino.games[key.game]
        if (
            len(events) == 1
            and game.reach
            and game.outline(round_ := new_round(ref[1], events), events)
        ):
            self._outlined[ref] = events
            self.after[ref] = StoredRound(round_, NO_CONTEXT, [events[0].event], 1)
        else:
            self._keep(key, self._casino.judge(key, events, new_sheet=BriefSheet), [])

    def _refile(
        self,
        key: RoundKey,
        events: list[Bound],
        stored: list[StoredRound],
        rejudge: bool,
        replacing: Collection[str],
        leaving: Mapping[Event, RoundKey],
    ) -> None:
        own = [
            event for each in stored for event in each.events if event.signature not in replacing
        ]
        if leaving:
            own = [event for event in own if event not in leaving]
        # A pruned round cannot be judged again. It stands, and later ones are numbered after it.
        pruned_until = (stored[0].round.close_slot or 0) if stored[0].pruned else -1
        fresh = [e for e in events if e.event.slot > pruned_until and e.event not in own]
        if not fresh and not rejudge:
            return
        kept = self._casino.rebind(key, own)
        if len(kept) < len(own):
            self.strays += {*own} - {each.event for each in kept}
        if pruned_until < 0:
            self._keep(key, self._judge(key, kept + fresh, stored, 1), stored)
        else:
            self._keep(key, self._judge(key, kept + fresh, stored, 2), stored[1:], stored[0])

    def _continue(
        self, key: RoundKey, events: list[Bound], first: StoredRound, recent: list[StoredRound]
    ) -> bool:
        """Return whether the recent rounds alone were enough to file the events."""
        if min(each.event.slot for each in events) <= recent[0].round.slot:
            return False
        own = [event for each in recent for event in each.events]
        kept = self._casino.rebind(key, own)
        generation = first.generations - len(recent) + 1
        judged = self._judge(key, kept + events, recent, generation)
        opens = self._casino.games[key.game].opens
        plain = all(opens(each.events[0]) and each.round.verdict != "mismatch" for each in judged)
        if plain := plain and len(kept) == len(own):
            self._keep(key, judged, recent, first)
        return plain

    def _judge(
        self, key: RoundKey, events: list[Bound], stored: list[StoredRound], generation: int
    ) -> list[Judgement]:
        contexts = {each.round.id: each.context for each in stored}
        return self._casino.judge(key, events, contexts, generation, BriefSheet) if events else []

    def _keep(
        self,
        key: RoundKey,
        judged: list[Judgement],
        stored: list[StoredRound],
        first: StoredRound | None = None,
    ) -> None:
        """`judged` takes the place of `stored`. `first` is given where it is not among them."""
        count = len(judged)
        if first and count != len(stored):
            ref = key.game, first.round.id
            if ref not in self.after:
                self.before[ref] = first
            self.after[ref] = replace(first, generations=first.generations + count - len(stored))
        for old, new in zip_longest(stored, judged):
            round_: Round = new.round if new else old.round
            ref = key.game, round_.id
            if ref in self.after:
                self._outlined.pop(ref, None)
                self._judgements.pop(ref, None)
            elif old:
                self.before[ref] = old
            if new is None:
                self.after[ref] = None
                continue
            generations = count if new is judged[0] and not first else 1
            events = [each.event for each in new.events]
            self.after[ref] = StoredRound(round_, new.context, events, generations)
            self._judgements[ref] = new


def _recent(first: StoredRound) -> list[RoundRef]:
    key, count = first.round.key, first.generations
    generations = range(max(2, count + 1 - _RECENT_GENERATIONS), count + 1)
    return [(key.game, key.round_id(each)) for each in generations]
