"""A period of whole UTC days, and the finished report on it."""

import re
from calendar import monthrange
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Any, Literal

import msgspec
from msgspec import Struct

from fairwatch.chain.keys import account_of
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.casino import Casino
from fairwatch.engine.offline import Report
from fairwatch.errors import FairwatchError
from fairwatch.ledger.rules import likely_seeds
from fairwatch.model.findings import Finding, Severity
from fairwatch.model.rounds import Money, Round
from fairwatch.model.values import Phrase, Value, exact_json
from fairwatch.reports.conclusion import Conclusion
from fairwatch.reports.digest import DIGEST_VERSION, Digest
from fairwatch.reports.sums import UNNAMED_TOKEN, Harm, MoneySums, Series
from fairwatch.signals.bounds import Assurance
from fairwatch.text.bank import money_json
from fairwatch.text.plain import assurance_json, plain, report_json

DAY = 86_400
_EPOCH = date(1970, 1, 1)
_NEVER = 2**62

REPORT_VERSION = 1
CODE_CHECKS = ("program_upgraded", "authority_changed", "program_closed")


@dataclass(frozen=True)
class Period:
    first: date | None = None
    last: date | None = None

    @classmethod
    def between(cls, first: str | None, last: str | None) -> "Period":
        """Each end is a day or a month, and is included."""
        period = cls(
            None if first is None else _days_of(first)[0],
            None if last is None else _days_of(last)[1],
        )
        if period.first and period.last and period.last < period.first:
            raise FairwatchError("--to is before --from. Swap them.")
        return period

    @cached_property
    def times(self) -> range:
        start = (self.first - _EPOCH).days * DAY if self.first else -_NEVER
        return range(start, ((self.last - _EPOCH).days + 1) * DAY if self.last else _NEVER)

    @property
    def is_everything(self) -> bool:
        return self.first is None and self.last is None

    def holds(self, time: int | None) -> bool:
        return self.is_everything or (time is not None and time in self.times)


class SlotSpan:
    """Only rounds tie slots to times, so the span reaches to the nearest ones outside the period.

    A gap that swallowed a whole day then still belongs to that day.
    """

    def __init__(self, period: Period) -> None:
        self.first, self.last = 0, MAX_SLOT
        self._times = period.times

    def learn(self, round_: Round) -> None:
        for slot, time in ((round_.slot, round_.time), (round_.close_slot, round_.close_time)):
            if slot is None or time is None:
                continue
            if time < self._times.start:
                self.first = max(self.first, slot + 1)
            elif time >= self._times.stop:
                self.last = min(self.last, slot - 1)

    def meets(self, first: int | None, last: int | None) -> bool:
        return first is None or (first <= self.last and (last or first) >= self.first)


def day_of(time: int) -> date:
    # Nodes supply the times, and a wild one must not break a report.
    return _EPOCH + timedelta(min(max(time // DAY, 0), (date.max - _EPOCH).days))


def _days_of(text: str) -> tuple[date, date]:
    with suppress(ValueError):
        if re.fullmatch("[0-9]{4}-[0-9]{2}", text):
            first = date.fromisoformat(f"{text}-01")
            return first, first.replace(day=monthrange(first.year, first.month)[1])
        if re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
            return date.fromisoformat(text), date.fromisoformat(text)
    raise FairwatchError(
        f"{text[:40]!a} is no date. Give a UTC day such as 2026-03-31, or a month such as 2026-03."
    )


class Code(Struct, frozen=True):
    """The program, as it was last read."""

    read_at_slot: int
    deployed_slot: int
    code_hash: str
    authority: str | None


class Source(Struct, frozen=True):
    kind: Literal["files", "rpc", "store"]
    code: Code | None = None
    lacks: list[Phrase] = []


class TermSeen(Struct, frozen=True):
    game: str
    term: str
    value: Value | None
    """None stands for all the values that are not listed."""
    rounds: int


class NotRun(Struct, frozen=True):
    game: str
    check: str
    reason: Value | None


class Attestation(Struct, frozen=True):
    """What the auditor adds. The first two are free text."""

    auditor: str | None = None
    opinion: str | None = None
    previous_digest: str | None = None


def possible_accounts(casino: Casino, wallet: str) -> list[str]:
    """The wallet itself, and each account that the program may have derived from it.

    A seed can be guessed freely, since a wrong one derives an address that has never played.
    """
    derived = (account_of(casino.program, seed, wallet) for seed in _seeds(casino))
    return [wallet, *filter(None, derived)]


@lru_cache(maxsize=4)
def _seeds(casino: Casino) -> list[str]:
    rules = (rule for kinds in casino.rules.payments.values() for rule in kinds.values())
    configured = (each.wallet_seed for each in rules if each.wallet_seed is not None)
    return [*dict.fromkeys([*configured, *likely_seeds(casino.layouts.at(MAX_SLOT).document)])]


class Listed(Struct, frozen=True, gc=False):
    """One of a player's rounds."""

    round: Round
    money: Money

    def to_json(self) -> dict[str, Any]:
        round_, money = self.round, self.money
        amounts = {"staked": money.staked, "paid": money.paid, "refunded": money.refund}
        return {
            "game": round_.game,
            "round": round_.id,
            "verdict": round_.verdict,
            "signature": round_.signature,
            "token": money.token or UNNAMED_TOKEN,
            **{name: None if n is None else str(n) for name, n in amounts.items()},
        }


class Unclosed(Struct, frozen=True, order=True, gc=False):
    """No digest covers it, so a comparison needs it by name."""

    game: str
    round: str
    fingerprint: str


class Scope(Struct, frozen=True):
    casino: Casino
    name: str | None
    period: Period
    source: Source
    slots: tuple[int, int] | None
    times: tuple[int, int] | None
    """With `slots`: of the first and the last close."""
    open_rounds: int
    """Begun in the period, and not closed."""
    terms: list[TermSeen]
    not_run: list[NotRun]
    unseen: list[Phrase]
    lacks: list[Phrase]
    player: str | None

    def configured(self) -> dict[str, dict[str, Any]]:
        """By game, the terms that rounds were judged by where their events carry none."""
        dumped = {
            name: game.rules.model_dump(mode="json", exclude={"events"}, exclude_none=True)
            for name, game in self.casino.games.items()
        }
        return {name: exact_json(terms) for name, terms in dumped.items() if terms}

    def layouts(self) -> dict[int, str]:
        """By the slot from which it applies, the SHA-256 of each IDL as compact, sorted JSON."""
        return {
            slot: sha256(msgspec.json.encode(idl.document, order="sorted")).hexdigest()
            for slot, idl in self.casino.layouts.idls.items()
        }


class Statement(Struct):
    scope: Scope
    conclusion: Conclusion
    report: Report
    severities: Counter[Severity]
    """With `harm_totals`, whole even where the lists are cut short."""
    money: list[MoneySums]
    harm: list[Harm]
    unmeasured: list[Harm]
    harm_totals: dict[tuple[str, str | None], tuple[int, int]]
    """By game and token: the rounds, and their shortfall."""
    assurance: list[Assurance]
    days: dict[date | None, Digest]
    series: Series
    closed: int
    kinds: Counter[tuple[str, str | None]]
    """The number of findings, by check and game."""
    unclosed: list[Unclosed]
    player_rounds: list[Listed]
    attestation: Attestation = Attestation()

    @property
    def digest(self) -> Digest:
        return Digest.of(self.days.values())

    @property
    def gaps(self) -> list[Finding]:
        return [each for each in self.report.findings if each.severity == "info" and not each.round]

    @property
    def code_changes(self) -> list[Finding]:
        return [each for each in self.report.findings if each.check in CODE_CHECKS]

    def to_json(self) -> dict[str, Any]:
        return {
            "version": REPORT_VERSION,
            "program": self.scope.casino.program,
            "programs": self.scope.casino.programs.all,
            **self.conclusion.to_json(),
            **msgspec.structs.asdict(self.attestation),
            "scope": self._scope_json(),
            **report_json(self.report),
            "money": [each.to_json() for each in self.money],
            **money_json(self.report),
            "harm": [each.to_json() for each in self.harm],
            "harm_totals": [
                {"game": game, "token": token or UNNAMED_TOKEN, "rounds": n, "shortfall": str(sum_)}
                for (game, token), (n, sum_) in self.harm_totals.items()
            ],
            "harm_unmeasured": [each.to_json() for each in self.unmeasured],
            "assurance": [*map(assurance_json, self.assurance)],
            "digest": self.digest.hex(),
            "digest_version": DIGEST_VERSION,
            "days": [
                {"day": day and day.isoformat(), "rounds": each.rounds, "digest": each.hex()}
                for day, each in self.days.items()
            ],
            "unclosed": msgspec.to_builtins(self.unclosed),
            **(
                {"player_rounds": [e.to_json() for e in self.player_rounds]}
                if self.scope.player
                else {}
            ),
        }

    def _scope_json(self) -> dict[str, Any]:
        scope = self.scope
        casino, period, code = scope.casino, scope.period, scope.source.code
        return {
            "casino": scope.name,
            "player": scope.player,
            "source": scope.source.kind,
            "from": period.first and period.first.isoformat(),
            "to": period.last and period.last.isoformat(),
            "slots": scope.slots,
            "times": scope.times,
            "open_rounds": scope.open_rounds,
            "code": code and msgspec.structs.asdict(code),
            "code_changes": [each.id for each in self.code_changes],
            "layouts": [{"from_slot": s, "sha256": h} for s, h in scope.layouts().items()],
            "rules": casino.fingerprint(),
            "terms": [
                {
                    "game": e.game,
                    "term": e.term,
                    "value": plain(e.value),
                    "rounds": e.rounds,
                }
                for e in scope.terms
            ],
            "configured_terms": scope.configured(),
            "gaps": [each.id for each in self.gaps],
            "not_run": [
                {"game": each.game, "check": each.check, "reason": plain(each.reason)}
                for each in scope.not_run
            ],
            "unseen": [*map(plain, scope.unseen)],
            "lacks": [{"key": each.key, "message": plain(each)} for each in scope.lacks],
        }
