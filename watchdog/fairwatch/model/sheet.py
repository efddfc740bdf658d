"""The worksheet on which a round's checks are recorded as they run."""

from collections.abc import Container
from typing import Literal

from msgspec import Struct

from fairwatch.chain.events import Event
from fairwatch.chain.keys import address_of
from fairwatch.model.findings import Facts, Finding, typed
from fairwatch.model.rounds import Round
from fairwatch.model.values import English, Value


class Check(Struct, gc=False):
    name: str
    status: Literal["passed", "failed", "not_run"]
    event: Event | None = None
    # Values stay raw until shown, because nearly every check passes and is never looked at.
    expected: object = None
    observed: object = None
    detail: Value | str | None = None
    token: bytes | None = None

    def facts(self) -> Facts:
        token = address_of(self.token) if self.token else None
        raw = (self.expected, self.observed, self.detail)
        return Facts(*(typed(each, self.name, token) for each in raw))

    def to_finding(self, round_: Round) -> Finding:
        origin = self.event or round_
        return Finding(
            check=self.name,
            game=round_.game,
            round=round_.id,
            signature=origin.signature,
            slot=origin.slot,
            facts=self.facts(),
        )


class Sheet:
    """Record each check at most once per round.

    A value is one of `model.values`, or raw: bytes are a hash, an integer has the unit that its
    check compares, and a string is English that is never translated.
    """

    __slots__ = ("checks", "failures", "missing", "money_is_whole", "token")
    keeps_passes = True
    """If not, a check that holds need not be recorded, nor its values built."""

    def __init__(self) -> None:
        self.checks: list[Check] = []
        self.failures: list[Check] = []
        self.missing: Value | None = None
        self.token: bytes | None = None
        """The mint of the round's amounts. A game that knows it sets it before its checks."""
        self.money_is_whole = False
        """Whatever is `missing` does not bear on the round's stake and payout."""

    def compare(self, name: str, event: Event | None, expected: object, observed: object) -> bool:
        return self.require(name, event, expected == observed, expected, observed)

    def require(
        self,
        name: str,
        event: Event | None,
        holds: bool,
        expected: object,
        observed: object,
        detail: Value | str | None = None,
    ) -> bool:
        check = Check(
            name, "passed" if holds else "failed", event, expected, observed, detail, self.token
        )
        self.checks.append(check)
        if not holds:
            self.failures.append(check)
        return holds

    def skip(self, name: str, reason: Value | str) -> None:
        """The check could not run, and the round can be verified without it."""
        self.checks.append(Check(name, "not_run", detail=reason))

    def lack(self, name: str, reason: Value | str) -> None:
        """The check could not run, and without it the round is unverifiable."""
        self.skip(name, reason)
        self.missing = self.missing or (English(reason) if isinstance(reason, str) else reason)

    def keep_first_failure(self, name: str) -> None:
        """For a check that ran on several of the round's events."""
        if first := next((each for each in self.failures if each.name == name), None):
            self.checks = [each for each in self.checks if each.name != name or each is first]
            self.failures = [each for each in self.failures if each.name != name or each is first]

    def withdraw(self, name: str, reason: Value) -> None:
        """The check ran on values that were only estimates."""
        self.failures = [each for each in self.failures if each.name != name]
        self.checks = [
            Check(name, "not_run", detail=reason) if each.name == name else each
            for each in self.checks
        ]

    def doubt(self, reason: Value, proved: Container[str] = ()) -> None:
        """The fields may have been misread, so a failure proves nothing unless it is `proved`."""
        doubted = [each for each in self.failures if each.name not in proved]
        self.checks = [
            Check(each.name, "not_run", detail=reason) if each in doubted else each
            for each in self.checks
        ]
        self.failures, self.missing = [e for e in self.failures if e.name in proved], reason


class BriefSheet(Sheet):
    """For judging in bulk. Only `failures` and `missing` are whole, and a verdict needs no more."""

    __slots__ = ()
    keeps_passes = False

    def compare(self, name: str, event: Event | None, expected: object, observed: object) -> bool:
        return expected == observed or self.require(name, event, False, expected, observed)

    def skip(self, name: str, reason: Value | str) -> None:
        pass
