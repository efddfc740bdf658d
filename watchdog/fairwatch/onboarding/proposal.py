"""A configuration in the making, with what is to be said about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from fairwatch.audit.casino import Casino
from fairwatch.audit.catalog import Rules
from fairwatch.audit.layouts import Layouts
from fairwatch.chain.events import Event
from fairwatch.chain.idl import Idl
from fairwatch.onboarding.inference.layout import Layout
from fairwatch.onboarding.profiles import Profile
from fairwatch.onboarding.trial import Trial

Origin = Literal["on_chain", "inferred", "assumed", "published"]


@dataclass
class Proposal:
    profile: Profile
    program: str
    origin: Origin
    idl: Idl
    rules: dict[str, Any] = field(default_factory=dict)
    """The settings that differ from the profile's, as the file's tables."""
    layouts: dict[str, Layout] = field(default_factory=dict)
    """Those that were inferred, by kind."""
    established: list[str] = field(default_factory=list)
    """Terms that the sample bears out, each in a sentence."""
    assumed: list[str] = field(default_factory=list)
    """Terms that neither the events nor the sample give, each with its default."""
    warnings: list[str] = field(default_factory=list)
    mines_unread: bool = False
    """The program has Mines events, and this configuration cannot read them."""
    rejected_idl: Idl | None = None

    def table(self, *path: str) -> dict[str, Any]:
        table = self.rules
        for name in path:
            table = table.setdefault(name, {})
        return table

    def casino(self) -> Casino:
        values = self.profile.rules.model_dump()
        for name, value in self.rules.items():
            values[name] = values[name] | value if isinstance(value, dict) else value
        return Casino(self.program, Layouts({0: self.idl}), Rules(**values))

    def trial(self, events: Sequence[Event]) -> Trial:
        return Trial(self.casino(), events)
