"""Hold each round's terms against the usual ones, since the casino writes them itself."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import astuple, replace

from fairwatch.model.findings import Finding
from fairwatch.model.game import Term
from fairwatch.model.rounds import Round
from fairwatch.model.values import Joined, Slot, say

# Terms count as first seen once this many rounds have had them.
_TO_ESTABLISH, _LONGEST_UNESTABLISHED = 3, 20
# A change is for everyone once this many rounds in a row, of this many players, have had it.
_IN_A_ROW, _SEVERAL_PLAYERS = 16, 3
_LONGEST_RUN, _UNDECIDED_SLOTS = 100, 600
# Better terms are the usual ones once they have held steady for so many rounds and players.
_STEADY_ROUNDS, _STEADY_PLAYERS = 48, 4
_MOST_NAMED = 10
# Once the names have run out, a value is news if it is this many times beyond those reported.
_FAR_BEYOND = 2


class Sighting(Struct, array_like=True, frozen=True):
    value: int
    player: str
    slot: int
    signature: str


class TermWatch(Struct):
    """One term of one game."""

    configured: int | None = None
    usual: int | None = None
    unusual: list[Sighting] = []
    """The latest rounds, in a row. Whether their terms are everyone's is not known yet."""
    regulars: list[str] = []
    """A few of the players who have had the usual terms."""
    named: list[str] = []
    extremes: tuple[int, int] | None = None
    """The lowest and highest values that were reported for a few players."""
    unread_until: int = 0
    """The latest slot in which an unusual value went unweighed, as its layout was unconfirmed."""
    better: list[Sighting] = []
    """The latest rounds in a row that had one value which is better than the usual."""
    improved: bool = False
    """Better terms have been reported."""

    @property
    def at_rest(self) -> bool:
        return not (self.unusual or self.better) and len(self.regulars) == _SEVERAL_PLAYERS

    def configure(self, term: Term) -> None:
        if term.configured != self.configured:
            self.configured = self.usual = term.configured
            self.unusual = []

    def see(self, game: str, term: Term, sighting: Sighting) -> Iterator[Finding]:
        if self.usual is None:
            yield from self._establish(game, term, sighting)
            return
        yield from self.decide(game, term, sighting.slot)
        better = term.better == ("higher" if sighting.value > self.usual else "lower")
        better = better and sighting.value != self.usual
        if self.better and self.better[0].value != sighting.value:
            self.better = []
        if sighting.value != self.usual and not better:
            self.unusual.append(sighting)
            changed = len(self._latest_alike()) >= _IN_A_ROW and self._is_everyones()
            if changed or len(self.unusual) >= _LONGEST_RUN:
                yield from self._conclude(game, term)
            return
        if len(self.regulars) < _SEVERAL_PLAYERS and sighting.player not in self.regulars:
            self.regulars.append(sighting.player)
        # The order within a slot is unknown, so a change may lie inside it.
        earlier = [each for each in self.unusual if each.slot < sighting.slot]
        self.unusual = self.unusual[len(earlier) :]
        yield from self._name(game, term, earlier)
        if better:
            yield from self._improve(game, term, sighting)

    def _improve(self, game: str, term: Term, sighting: Sighting) -> Iterator[Finding]:
        self.better = [*self.better[1 - _STEADY_ROUNDS :], sighting]
        players = {each.player for each in self.better}
        steady = len(self.better) == _STEADY_ROUNDS and len(players) >= _STEADY_PLAYERS
        if (steady := steady and self.configured is None) or not self.improved:
            first, self.improved = self.better[0], True
            subject = f"{term.name} from {first.slot}"
            finding = self._finding(game, term, first, subject, "now_usual" if steady else "better")
            yield replace(finding, check="terms_improved")
        if steady:
            self.usual, self.better = sighting.value, []

    def decide(self, game: str, term: Term, now: int) -> Iterator[Finding]:
        """In a quiet casino, wait only so long to learn whom new terms are for."""
        if (
            self.usual is not None
            and self.unusual
            and now - self.unusual[0].slot > _UNDECIDED_SLOTS
        ):
            yield from self._conclude(game, term)

    def _establish(self, game: str, term: Term, sighting: Sighting) -> Iterator[Finding]:
        self.unusual.append(sighting)
        ((value, count),) = Counter(each.value for each in self.unusual).most_common(1)
        if count >= _TO_ESTABLISH or len(self.unusual) >= _LONGEST_UNESTABLISHED:
            self.usual = value if term.most is None else min(value, term.most)
            early, self.unusual = self.unusual, []
            for each in early:
                yield from self.see(game, term, each)

    def _latest_alike(self) -> list[Sighting]:
        value = self.unusual[-1].value
        return [*takewhile(lambda each: each.value == value, reversed(self.unusual))][::-1]

    def _is_everyones(self) -> bool:
        players = {each.player for each in self._latest_alike()}
        return len(players) >= _SEVERAL_PLAYERS or players >= {*self.regulars}

    def _conclude(self, game: str, term: Term) -> Iterator[Finding]:
        alike = self._latest_alike()
        # Should others turn out not to get an announced value, theirs are the unusual terms then.
        awaited = any(v == alike[0].value and slot <= alike[0].slot for v, slot in term.announced)
        changed = alike if awaited or self._is_everyones() else []
        undecided = self.unusual[: len(self.unusual) - len(changed)]
        yield from self._name(game, term, undecided, "so_far")
        if changed:
            first = changed[0]
            yield self._finding(game, term, first, f"{term.name} from {first.slot}", "everyone")
            self.usual = first.value
        self.unusual = []

    def _name(
        self, game: str, term: Term, sightings: Sequence[Sighting], whom: str = "one"
    ) -> Iterator[Finding]:
        for each in sightings:
            low, high = self.extremes or (self.usual or 0, self.usual or 0)
            if each.player not in self.named and len(self.named) <= _MOST_NAMED:
                self.named.append(each.player)
                if len(self.named) <= _MOST_NAMED:
                    yield self._finding(game, term, each, term.name, whom, each.player)
                else:
                    yield self._finding(game, term, each, f"{term.name} of more players", "more")
            elif each.value * _FAR_BEYOND < low or each.value > high * _FAR_BEYOND:
                subject = f"{term.name} from {each.slot}"
                yield self._finding(game, term, each, subject, whom, each.player)
            else:
                continue
            self.extremes = min(low, each.value), max(high, each.value)

    def _finding(
        self, game: str, term: Term, seen: Sighting, subject: str, whom: str, player: str = ""
    ) -> Finding:
        usual, given = term.kind(self.usual or 0), term.kind(seen.value)
        change = say(
            "terms.change",
            term=say(f"term.{term.name}"),
            given=given,
            usual=usual,
            slot=Slot(seen.slot),
        )
        return Finding(
            check="terms_changed",
            game=game,
            player=player or None,
            subject=subject,
            signature=seen.signature,
            slot=seen.slot,
        ).saying(Joined((change, say(f"terms.{whom}"))), expected=usual, observed=given)


def term_in(finding: Finding) -> str:
    return finding.subject.partition(" ")[0]


def has_terms_of(finding: Finding, terms: Sequence[Term]) -> Callable[[Round], bool]:
    """Whether a round of the finding's game had the terms that it reports."""
    facts, names = finding.facts, [term.name for term in terms]
    value = astuple(facts.observed)[0] if facts and facts.observed else None
    if finding.subject == "implied cap":
        return lambda round_: bool(round_.play and round_.play.short)
    if finding.subject == "low cap":
        return lambda round_: bool(round_.play and round_.play.payout == value)
    if term_in(finding) not in names or not isinstance(value, int):
        return lambda round_: round_.signature == finding.signature
    place = names.index(term_in(finding))
    return lambda round_: (round_.terms or ())[place : place + 1] == (value,)
