"""A simulated casino that is plain for a while and then changes its conduct, and audits of it."""

import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fairwatch.config import CASINOS
from fairwatch.engine.offline import OfflineAudit
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.conduct import CHEATS, HONEST_WORLDS, PROVABLE_CHEATS, Conduct
from fairwatch.sim.play import Books
from fairwatch.sim.wire import idl_for
from fairwatch.text.plain import report_json
from tests.support import data
from tests.support.rounds import new_chain
from tests.support.service import fairwatch
from tests.support.worlds import World

BEHAVIOURS = CHEATS | PROVABLE_CHEATS | HONEST_WORLDS
PLAIN_GAMES = 300
_OUTAGE_GAMES = 100
_MOST_GAMES = {
    "puppets": 2500,
    "whales-voided": 5000,
    "timed-by-pot": 1500,
    "large-played-on": 10_000,
    "fresh-winners": 2500,
    "best-voided": 10_000,
}
# Games of Crash must keep up with those of Mines, a time-out of an hour must come, and puppets
# hide a cheat only where no victim plays enough to show it alone.
_PLAYERS = {
    "timed-crash": 2,
    "unknown-timeout": 1,
    "puppets": 100,
    "timed-by-pot": 1,
    "large-played-on": 100,
    "best-voided": 100,
}


def most_games(name):
    """Games of Mines, from the change of conduct, within which the warning is due."""
    return _MOST_GAMES.get(name, 500 if moves_money(name) else 1500)


def moves_money(name):
    return BEHAVIOURS[name].prepared(Conduct()).moves_money


def world_of(name):
    before = BEHAVIOURS[name].prepared(Conduct())
    return World([name], _PLAYERS.get(name, 8), before, BEHAVIOURS[name].applied_to(before))


class Moment(NamedTuple):
    transactions: int
    slot: int
    books: Books


class Scene:
    """Plays only as far as it is asked to. Games and money count from the change of conduct."""

    def __init__(self, world, seed=0):
        """Take a drawn world, or the name of one behaviour."""
        self.world = world = world_of(world) if isinstance(world, str) else world
        self.simulated = simulated = SimulatedCasino(new_chain(seed), players=world.players)
        self.transactions, self._readings, self._moments = [], [], []
        simulated.conduct = world.before
        while simulated.books.games < PLAIN_GAMES:
            self.transactions += simulated.step()
        self.plain_transactions = len(self.transactions)
        simulated.conduct, simulated.books = world.after, Books()
        usual = json.loads((CASINOS / "mycryptocasino" / "assumed.json").read_bytes())
        self.idl = idl_for(simulated.conduct, usual)
        self.casino = data.casino(self.idl)

    def after(self, games):
        """The end of the first block by which so many games were decided."""
        simulated = self.simulated
        while simulated.books.games < games:
            if simulated.conduct.outage and simulated.books.games >= _OUTAGE_GAMES:
                simulated.conduct = replace(simulated.conduct, outage=False)
            self.transactions += simulated.step()
            slot = simulated.chain.blocks[-1].slot
            self._moments.append(Moment(len(self.transactions), slot, replace(simulated.books)))
        return next(each for each in self._moments if each.books.games >= games)

    def audit(self, games):
        """The report of a complete audit of everything up to that moment."""
        moment = self.after(games)
        if self.world.before.moves_money:
            return plain_audit(self.transactions[: moment.transactions], self.idl)
        unread = self.transactions[len(self._readings) : moment.transactions]
        self._readings += map(data.reading, unread)
        offline = OfflineAudit(self.casino)
        for reading in self._readings[: moment.transactions]:
            offline.add(reading)
        return report_json(offline.close(complete=True, last_slot=moment.slot))


def plain_audit(transactions, idl):
    """As a user runs it, so that the operator and the bank are worked out from the file."""
    with TemporaryDirectory() as folder:
        history = data.write_lines(Path(folder, "history.jsonl"), transactions)
        (idl_file := Path(folder, "idl.json")).write_text(json.dumps(idl))
        flags = "--idl", idl_file, "--program", data.PROGRAM, "--complete", "--json"
        return json.loads(fairwatch("audit", history, *flags).stdout)


def proofs(report):
    return [each for each in report["findings"] if each["severity"] == "critical"]


def alarms(report):
    return [each for each in report["findings"] if each["severity"] != "info"]
