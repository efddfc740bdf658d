"""What the pages look up: searches, wallets and mints. Each query walks an index."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, bindparam, func, select

from fairwatch.model.rounds import Round
from fairwatch.signals.likelihoods import CHECKS
from fairwatch.store.database import Session
from fairwatch.store.findings import StoredFinding, stored_finding
from fairwatch.store.rounds import unpack_round
from fairwatch.store.schema import (
    SEAT,
    findings,
    rounds,
    signal_evidence,
    tallies,
    wallets,
    watches,
)
from fairwatch.store.sql import insert_new
from fairwatch.store.tallies import FIVE_MINUTES, Totals

_MOST_ALIKE = 100
_PLAYER_FROM = select(func.min(rounds.c.player)).where(rounds.c.player >= bindparam("least"))
_SEAT_FROM = select(func.min(watches.c.handle)).where(watches.c.handle >= bindparam("least"))
_MOST_SIGNALS = 20

_MOST_ACCOUNTS = 25

# Anyone can make a mint and play in it. Past this, only the configuration names more.
MOST_MINTS = 1000
_NAME = "mints"


class Lookups:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def latest_closed(self, limit: int) -> list[Round]:
        query = select(rounds.c.summary).where(rounds.c.closed, rounds.c.end_slot.is_not(None))
        found = self._connection.scalars(query.order_by(rounds.c.end_slot.desc()).limit(limit))
        return [*map(unpack_round, found)]

    def rounds_with_commitment(self, commitment: bytes, limit: int) -> list[Round]:
        query = select(rounds.c.summary).where(rounds.c.commitment == commitment)
        found = self._connection.scalars(query.order_by(rounds.c.slot).limit(limit))
        return [*map(unpack_round, found)]

    def players_among(self, addresses: Iterable[str]) -> list[str]:
        """Those that have a round, each once."""
        return [each for each in dict.fromkeys(addresses) if self._player_from(each) == each]

    def players_like(self, beginning: str, ending: str) -> list[str]:
        """Anyone can make addresses that begin alike, so only the first few are looked at."""
        found: list[str] = []
        player = self._player_from(beginning)
        while player and player.startswith(beginning) and len(found) < _MOST_ALIKE:
            found.append(player)
            player = self._player_from(f"{player}0")
        return [each for each in found if each.endswith(ending)]

    def _player_from(self, least: str) -> str | None:
        player: str | None = self._connection.scalar(_PLAYER_FROM, {"least": least})
        return (
            player
            if player == least
            else min(filter(None, (player, self.seated_from(least))), default=None)
        )

    def seated_from(self, least: str) -> str | None:
        """The first wallet from here on that has bet in a round which names no player."""
        handle: str = self._connection.scalar(_SEAT_FROM, {"least": SEAT + least}) or ""
        return handle.removeprefix(SEAT) if handle.startswith(SEAT) else None

    def open_signals(self, games: Collection[str], players: Collection[str]) -> list[StoredFinding]:
        """Those about these players, and then those about whole games.

        Open signals are few, so reading them all needs no index by player.
        """
        query = select(findings).where(
            findings.c.game.in_(games),
            findings.c.check_name.in_([*CHECKS, "terms_changed"]),
            findings.c.status == "open",
            findings.c.player.is_(None) | findings.c.player.in_(players),
        )
        rows = self._connection.execute(
            query.order_by(findings.c.player.is_(None)).limit(_MOST_SIGNALS * len(players))
        )
        return [*map(stored_finding, rows)]

    def first_time(self) -> int | None:
        """When the oldest five minutes with any play began."""
        query = select(func.min(tallies.c.start_time)).where(tallies.c.period == FIVE_MINUTES)
        first: int | None = self._connection.scalar(query)
        return first

    def series(
        self, period: int, since: int, step: int, names: Collection[str]
    ) -> dict[int, Totals]:
        """Sum the tallies of this period in steps from `since`, and number the steps from 0."""
        number = ((tallies.c.start_time - since) // step).label("number")
        query = (
            select(number, tallies.c.game, tallies.c.name, func.sum(tallies.c.value))
            .where(
                tallies.c.period == period, tallies.c.start_time >= since, tallies.c.name.in_(names)
            )
            .group_by("number", tallies.c.game, tallies.c.name)
        )
        steps: defaultdict[int, Totals] = defaultdict(dict)
        for index, game, name, value in self._connection.execute(query):
            steps[int(index)].setdefault(game, {})[name] = value
        return dict(steps)

    def highest_evidence(
        self, period: int, since: int, step: int
    ) -> dict[tuple[str, str], dict[int, float]]:
        """By game and check, then by step, numbered as in `series`."""
        columns = signal_evidence.c
        number = ((columns.start_time - since) // step).label("number")
        query = (
            select(number, columns.game, columns.check_name, func.max(columns.evidence_log10))
            .where(columns.period == period, columns.start_time >= since)
            .group_by("number", columns.game, columns.check_name)
        )
        highest: dict[tuple[str, str], dict[int, float]] = {}
        for index, game, check, evidence in self._connection.execute(query):
            highest.setdefault((game, check), {})[int(index)] = evidence
        return highest


def save_payees(connection: Connection, payees: Iterable[tuple[str, str]]) -> None:
    """Take each wallet with its user account."""
    insert_new(connection, wallets, sorted({*payees}))


def paid_for(connection: Connection, wallet: str) -> list[str]:
    query = select(wallets.c.player).where(wallets.c.wallet == wallet)
    return [*connection.scalars(query.order_by(wallets.c.player).limit(_MOST_ACCOUNTS))]


def stored_mints(session: Session) -> dict[str, int | None]:
    return session.state.get(_NAME, dict[str, int | None]) or {}


def note_mints(session: Session, mints: Collection[str]) -> None:
    if mints and (new := {*mints} - stored_mints(session).keys()):
        session.lock(_NAME)
        stored = stored_mints(session)
        if room := MOST_MINTS - len(stored):
            session.state.put(_NAME, dict.fromkeys(sorted(new)[:room]) | stored)


def save_decimals(session: Session, mint: str, decimals: int) -> None:
    session.lock(_NAME)
    session.state.put(_NAME, stored_mints(session) | {mint: decimals})
