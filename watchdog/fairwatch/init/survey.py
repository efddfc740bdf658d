"""What a sample shows of an unknown program: its instructions, and how they make up a round."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from fairwatch.chain.events import EMIT_CPI_TAG, events_of
from fairwatch.chain.idl import snake_case
from fairwatch.chain.logs import Invocation, invocations
from fairwatch.chain.transaction import MalformedTransactionError, Transaction

# Names are the only clue to a role that the order of calls does not give.
_REFUND = re.compile("refund|cancel|expire|time_?out|force|abort")
_CLAIM = re.compile("claim|withdraw|fee|collect|redeem|close|payout")
_BET = re.compile("bet|ante|join|deposit|stake|wager|play|enter|buy|flip")
_MOST_MOMENTS, _MOST_UNNAMED = 16, 32


def sighash(name: str) -> bytes:
    return sha256(f"global:{name}".encode()).digest()[:8]


class Use(NamedTuple):
    number: int
    """In chain order."""
    call: Invocation
    signers: list[str]


@dataclass
class Instruction:
    name: str
    prefix: bytes
    uses: list[Use] = field(default_factory=list)
    key: int | None = None
    """With `player`: the place among its accounts of the one that names the round."""
    player: int | None = None
    role: str | None = None
    """None unless it is a moment."""
    many: bool = False
    harmless: bool = False
    another_game: bool = False

    def column(self, place: int) -> list[str]:
        return [use.call.accounts[place] for use in self.uses]

    @property
    def places(self) -> range:
        return range(min(len(use.call.accounts) for use in self.uses))

    @property
    def events(self) -> list[bytes]:
        return [event for use in self.uses for event in events_of(use.call)]


def survey(
    program: str, sample: Iterable[Transaction], names: Mapping[bytes, str]
) -> list[Instruction]:
    """The opening moment comes first. `names` are the IDL's, by prefix."""
    uses: list[Use] = []
    for transaction in sample:
        with suppress(MalformedTransactionError):
            logs = (transaction.meta and transaction.meta.log_messages) or ()
            for call in invocations(logs, [*transaction.calls()], {program}):
                if call.data and not call.data.startswith(EMIT_CPI_TAG):
                    uses.append(Use(len(uses), call, transaction.signers()))
    if found := _grouped(uses, names):
        _find_roles(found, _by_key(found))
    return found


def _grouped(uses: list[Use], given: Mapping[bytes, str]) -> list[Instruction]:
    lines = {line for use in uses if use.call.frame for line in use.call.frame.text}
    logged = (
        named[1] for e in lines if (named := re.fullmatch("Instruction: ([A-Za-z0-9]{1,32})", e))
    )
    # A line can say anything, so a name counts only if the call's data begins with its hash.
    names = {sighash(name): name for name in map(snake_case, logged)} | {**given}
    heads = {(use.call.data or b"")[:8] for use in uses}
    hashed = names or (
        len(heads) <= min(_MOST_UNNAMED, len(uses) / 4) and min(map(len, heads), default=0) == 8
    )
    found: dict[bytes, Instruction] = {}
    for use in uses:
        data = use.call.data or b""
        prefix = next((e for e in names if data.startswith(e)), data[: 8 if hashed else 1])
        name = names.get(prefix, f"call_{prefix.hex()}")
        found.setdefault(prefix, Instruction(name, prefix)).uses.append(use)
    return [*found.values()]


def _by_key(found: list[Instruction]) -> list[list[Instruction]]:
    """Find the account that joins the most calls. Return the calls of each, in chain order."""
    seeds = [{*each.column(place)} for each in found for place in each.places]
    signers = {key for each in found for use in each.uses for key in use.signers}

    def places(accounts: set[str]) -> list[int | None]:
        """For each instruction, where it mostly has one of these."""
        shares = [
            {
                sum(e in accounts for e in i.column(at)) / len(i.uses): at
                for at in reversed(i.places)
            }
            for i in found
        ]
        return [own[max(own)] if max(own, default=0) > 0.5 else None for own in shares]

    def reach(accounts: set[str]) -> tuple[int, int]:
        joined = zip(found, places(accounts), strict=True)
        return sum(len(each.uses) for each, at in joined if at is not None), len(accounts)

    varied = [*map(set, dict.fromkeys(frozenset(each) for each in seeds if len(each) > 1))]
    wallets = max((each for each in varied if each <= signers), key=reach, default=set())
    keys = max(varied, key=lambda each: (*reach(each), not each & signers), default=set())
    by_key: defaultdict[str, dict[int, Instruction]] = defaultdict(dict)
    for each, key, player in zip(found, places(keys), places(wallets), strict=True):
        each.key, each.player = key, player
        for use in each.uses if key is not None else ():
            by_key[use.call.accounts[key or 0]][use.number] = each
    return [[own[number] for number in sorted(own)] for own in by_key.values()]


def _find_roles(found: list[Instruction], lives: list[list[Instruction]]) -> None:
    if not lives:
        max(found, key=lambda each: len(each.uses)).role = "settle"
        return
    busiest = max(len(each.uses) for each in found if each.key is not None)
    reused = any(sum(each is life[-1] for each in life) > 2 for life in lives)
    for each in found:
        # It opens an account once, which many rounds then use.
        only_first = all(later is not each for life in lives for later in life[1:])
        each.harmless = (
            each.key is not None and only_first and reused and 3 * len(each.uses) < busiest
        )
    named = {each.name: each for each in found if each.key is not None and not each.harmless}
    played = [own for life in lives if (own := [e.name for e in life if e.name in named])]
    core = [
        own
        for life in played
        if (own := [e for e in life if not (_CLAIM.search(e) or _REFUND.search(e))])
    ]
    opening, close = (
        Counter(life[end] for life in core or played).most_common(1)[0][0] for end in (0, -1)
    )
    if core and _are_separate_games(core, opening, close):
        opening, *others = (name for name, _ in Counter(chain(*core)).most_common())
        close = opening
        for name in others:
            named.pop(name).another_game = True
    repeated = {name for life in played for name in _repeated(life, opening)}
    for name, each in sorted(
        named.items(), key=lambda e: (e[0] not in (opening, close), -len(e[1].uses))
    )[:_MOST_MOMENTS]:
        roles = {
            "settle": name == close,
            "commit": name == opening and not _BET.search(name) and len(named) > 2,
            "bet": name == opening,
            "refund": _REFUND.search(name),
            "claim": _CLAIM.search(name),
        }
        each.role = next(
            (role for role in roles if roles[role]), "bet" if _BET.search(name) else "step"
        )
        each.many = name in repeated and each.role not in ("settle", "refund")
    found.sort(key=lambda e: (e.name != opening, e.role in ("claim", "refund"), e.name == close))


def _are_separate_games(lives: list[list[str]], opening: str, close: str) -> bool:
    """A round's ends take turns, while games of one call each follow themselves as often as not."""
    ends = ([name for name in life if name in (opening, close)] for life in lives)
    pairs = Counter(pair for life in ends for pair in pairwise(life))
    again = [pairs[name, name] for name in (opening, close)]
    return min(again) > 1 and 3 * sum(again) > pairs.total()


def _repeated(life: list[str], opening: str) -> set[str]:
    rounds = accumulate(int(name == opening) for name in life)
    return {
        name for (_, name), times in Counter(zip(rounds, life, strict=True)).items() if times > 1
    }
