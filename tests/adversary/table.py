"""Games dealt one at a time, for scenes that need an exact order of events."""

from collections import Counter
from itertools import count
from random import Random

from fairwatch.chain.keys import to_base58
from fairwatch.engine.offline import OfflineAudit
from fairwatch.text.plain import report_json
from tests.adversary.scenes import alarms
from tests.support import data
from tests.support.rounds import digest, mines_round, new_chain

REGULARS = [digest("regular", number) for number in range(8)]
VICTIM = digest("victim")


class Table:
    """Each event gets a transaction and a block of its own."""

    def __init__(self):
        self.chain, self.random, self.transactions = new_chain(), Random(0), []
        self._nonces, self._newcomers = Counter(), count()

    def newcomer(self):
        return digest("newcomer", next(self._newcomers))

    def deal(self, user=None, *, mines=3, plan=3, robbed=False, sure=False, **terms):
        """Return a game's start and settle. It is fair unless it is `robbed` or `sure` to win."""
        user, safe = user or self.random.choice(REGULARS), 0
        while not robbed and safe < plan and (sure or self.random.randrange(25 - safe) >= mines):
            safe += 1
        self._nonces[user] += 1
        nonce = self._nonces[user] - 1
        return mines_round(user, nonce, mines=mines, picks=safe, bust=safe < plan, **terms)

    def send(self, *events):
        for event in events:
            self.chain.send(event)
            self.wait(1)

    def wait(self, blocks):
        self.transactions += self.chain.seal(blocks)

    def play(self, games, user=None, **manner):
        for _ in range(games):
            self.send(*self.deal(user, **manner))

    def audit(self, casino=None, known=()):
        offline = OfflineAudit(casino or data.casino())
        for finding in known:
            offline.notice(finding)
        for transaction in self.transactions:
            offline.add(data.reading(transaction))
        return report_json(offline.close(complete=True, last_slot=self.chain.slot))

    def raised(self, casino=None, known=()):
        """Each check that raised an alarm, with "victim" if it names that player."""
        return {
            each["check"] + " victim" * (each.get("player") == to_base58(VICTIM))
            for each in alarms(self.audit(casino, known))
        }


def as_version(version, event):
    payload = bytes(event)
    return payload[:8] + bytes([version]) + payload[9:]
