"""The worksheet on which a round's checks are recorded as they run."""

from typing import Literal

from msgspec import Struct

from fairwatch.audit.findings import Finding
from fairwatch.audit.model import Round
from fairwatch.chain.events import Event


class Check(Struct, gc=False):
    name: str
    status: Literal["passed", "failed", "not_run"]
    event: Event | None = None
    # Values stay raw until shown, because nearly every check passes and is never looked at.
    expected: object = None
    observed: object = None
    detail: str | None = None

    def to_json(self) -> dict[str, str | None]:
        return {
            "check": self.name,
            "status": self.status,
            "expected": _show(self.expected),
            "observed": _show(self.observed),
            "detail": self.detail,
        }

    def to_finding(self, round_: Round) -> Finding:
        origin = self.event or round_
        return Finding(
            check=self.name,
            game=round_.game,
            round=round_.id,
            signature=origin.signature,
            slot=origin.slot,
            expected=_show(self.expected),
            observed=_show(self.observed),
            detail=self.detail,
        )


class Sheet:
    """Record each check at most once per round."""

    __slots__ = ("checks", "failures", "missing")

    def __init__(self) -> None:
        self.checks: list[Check] = []
        self.failures: list[Check] = []
        self.missing: str | None = None

    def compare(self, name: str, event: Event | None, expected: object, observed: object) -> bool:
        if expected == observed:
            self.checks.append(Check(name, "passed", event, expected, observed))
            return True
        return self.require(name, event, False, expected, observed)

    def require(
        self,
        name: str,
        event: Event | None,
        holds: bool,
        expected: object,
        observed: object,
        detail: str | None = None,
    ) -> bool:
        check = Check(name, "passed" if holds else "failed", event, expected, observed, detail)
        self.checks.append(check)
        if not holds:
            self.failures.append(check)
        return holds

    def skip(self, name: str, reason: str) -> None:
        """The check could not run, and the round can be verified without it."""
        self.checks.append(Check(name, "not_run", detail=reason))

    def lack(self, name: str, reason: str) -> None:
        """The check could not run, and without it the round is unverifiable."""
        self.skip(name, reason)
        self.missing = self.missing or reason


class BriefSheet(Sheet):
    """For judging in bulk. Only `failures` and `missing` are whole, and a verdict needs no more."""

    __slots__ = ()

    def compare(self, name: str, event: Event | None, expected: object, observed: object) -> bool:
        return expected == observed or self.require(name, event, False, expected, observed)

    def skip(self, name: str, reason: str) -> None:
        pass


def _show(value: object) -> str | None:
    if value is None:
        return None
    return value.hex() if isinstance(value, bytes) else str(value)
