"""Which program each of a casino's games belongs to, and whose lists hold their transactions."""

from collections.abc import Collection, Iterable, Sequence

from fairwatch.chain.reader import Reader, Readers
from fairwatch.engine.binding import Layouts
from fairwatch.engine.rules import Rules
from fairwatch.model.game import Game


class Programs:
    def __init__(self, main: str, rules: Rules, games: Sequence[Game], layouts: Layouts) -> None:
        """`main` has the IDL. With no built-in game, it stands in for the one described."""
        self._main, self._rules = main, rules
        self._tables = {tables["name"]: tables for tables in rules.descriptions}
        named = {name: tables["program"] for name, tables in self._tables.items()}
        several = len({*named.values()}) > 1 or bool(rules.only_games)
        self.further: dict[str, str] = {
            game: its for game, its in named.items() if several and its != main
        }
        """By game, for those that are not the main program's."""
        self.all = [main, *sorted({*self.further.values()})]
        self.ignored: dict[str, tuple[bytes, ...]] = {}
        """By program: how its harmless events begin."""
        self.followed: dict[str, str] = {}
        """Each address whose list is read, with its program. The main program's come first."""
        for program in self.all:
            own = [game for game in games if self.of(game.name) == program]
            ignored = (*rules.ignored_events, *(e for game in own for e in game.ignored_events))
            self.ignored[program] = tuple(map(layouts.discriminator, ignored))
            accounts = {self._tables.get(game.name, {}).get("follow") or program for game in own}
            if program == main and (rules.follow or len(self._tables) < 2 or not accounts):
                accounts = {rules.follow or main}
            # A program's own list has all that any of its accounts' would add.
            self.followed |= dict.fromkeys(
                [program] if program in accounts else sorted(accounts), program
            )

    def of(self, game: str) -> str:
        return self.further.get(game, self._main)

    def list_name(self, address: str) -> str:
        """Under which a store keeps the list's position. The first has none."""
        return "" if address == next(iter(self.followed)) else address

    def requested(self, games: Iterable[Game], program: str) -> tuple[bytes, ...]:
        """How the events begin that this program's games read as inputs."""
        own = [e.request for g in games if self.of(g.name) == program for e in g.inputs.values()]
        events = (request.prefix for request in own if request.source == "event")
        return *events, *(prefix for request in own for prefix in request.companions)

    def reader(self, whole: Reader, games: Collection[Game]) -> Reader:
        """With a part for each game, so that two can read one call."""

        def part(game: Game) -> Reader:
            program, tables = self.of(game.name), self._tables.get(game.name, {})
            own, requested = program == self._main, self.requested(games, program)
            return Reader(
                program,
                whole.is_known if own else lambda payload: payload.startswith(requested),
                {f"{game.name}.{kind}": spec.request for kind, spec in game.inputs.items()},
                events=whole.events if own else bool(requested),
                text_events=self._rules.text_events or tables.get("text_events", False),
                gatherers=[game.gather] if game.gather else (),
            )

        # Evidence for a described round leaves the other games out, so they must not move it.
        ordered = sorted(games, key=lambda game: (game.name not in self._tables, game.name))
        return Readers(whole, [*map(part, ordered)], self.ignored)
