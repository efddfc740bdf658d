"""A configuration in the making: how it fares on the sample, and the files that it becomes."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event, Reading
from fairwatch.chain.idl import Idl
from fairwatch.config import Profile
from fairwatch.engine.binding import Layouts
from fairwatch.engine.casino import Casino
from fairwatch.engine.offline import OfflineAudit
from fairwatch.engine.rules import Rules
from fairwatch.init.inference.layout import Layout
from fairwatch.model.game import Bound
from fairwatch.model.values import say

# The checks that a field read from the wrong place would fail.
_OF_FIELDS = (
    "commitment_mismatch",
    "entropy_mismatch",
    "terms_mismatch",
    "board_mismatch",
    "crash_point_mismatch",
    "result_mismatch",
    "outcome_mismatch",
    "multiplier_mismatch",
    "payout_mismatch",
    "refund_mismatch",
)
# A failure under a layout that is not confirmed accuses nobody, but still shows a misfit.
_DOUBTED = say("missing.confirmed_layout")

Origin = Literal["on_chain", "inferred", "assumed", "published"]

CONFIG, IDL, REJECTED_IDL = "fairwatch.toml", "idl.json", "idl.rejected.json"

_COMMENTS = {
    "idl": "The events' layouts. The path is relative to this file.",
    "rpc": "Put a URL that holds a key in FAIRWATCH_RPC, not here.",
    "ignored_events": "Events that are no part of any game.",
    "edge_bps": "The accepted edge. If no event carries it, a stale one makes wins mismatches.",
    "timeout_slots": "Worked out from the deadlines in the starts.",
    "max_payout": "Worked out from capped wins. Keep it current, or honest wins become mismatches.",
    "text_events": "The program writes its events as text, as Anchor did before 0.23.",
    "tokens": "What the casino pays in: SOL, or mints. Add any that it takes up.",
    "wallet_seed": "With the wallet that is paid, this text derives the event's user account.",
    "place": "The instruction's account that is paid, counting from 0.",
    "operators": "The casino's keys. It answers for all of a transaction that they alone signed.",
    "bank": "The accounts that take stakes and pay wins. For tokens, their owner.",
    "edges": "Worked out from crash points.",
    "absent": "Fields that could not be established. Their checks are reported as not run.",
}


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

    def trial(self, events: Sequence[Event]) -> "Trial":
        return Trial(self.casino(), events)


class Trial:
    def __init__(self, casino: Casino, events: Sequence[Event]) -> None:
        self._casino = casino
        self._events = events
        self._offline = OfflineAudit(casino)
        self._offline.add(Reading([*events]))
        self.report = self._offline.close()
        self.rounds = [*self._offline.rounds()]
        self.books = self._offline.bank.state

    def count(self, verdict: str) -> int:
        return sum(round_.verdict == verdict for round_ in self.rounds)

    def misfits(self, expected: Profile | None = None) -> list[str]:
        """Failures too regular to be put down to a few dishonest rounds.

        It also counts as one if the IDL lacks an event that occurs and that `expected` knows.
        """
        return [*self._unreadable(expected), *self._failing()]

    def _unreadable(self, expected: Profile | None) -> Iterator[str]:
        seen: Counter[str] = Counter()
        failed: Counter[str] = Counter()
        for event in self._events:
            layout = self._casino.layouts.at(event.slot).match(event.payload)
            if name := layout.name if layout else expected and expected.name_of(event.payload):
                seen[name] += 1
                try:
                    self._casino.bind(event)
                except UndecodableError:
                    failed[name] += 1
        for name, count in failed.items():
            if 4 * count > seen[name]:
                yield f"{count} of {seen[name]} {name} events cannot be read"

    def _failing(self) -> Iterator[str]:
        ran: Counter[tuple[str, str]] = Counter()
        failed: Counter[tuple[str, str]] = Counter()
        for round_ in self.rounds:
            judgement = self._offline.explain(round_.game, round_.id)
            for check in judgement.sheet.checks if judgement else ():
                doubted = check.detail == _DOUBTED
                if check.name in _OF_FIELDS and (doubted or check.status != "not_run"):
                    ran[round_.game, check.name] += 1
                    failed[round_.game, check.name] += doubted or check.status == "failed"
        for (game, name), count in failed.items():
            total = ran[game, name]
            if (count >= 3 and 4 * count > total) or count == total > 1:
                yield f"{count} of {total} {game} rounds fail {name}"


def read_events(casino: Casino, events: Sequence[Event]) -> list[Bound]:
    """Those that belong to a round and can be decoded."""
    bound: list[Bound | None] = []
    for event in events:
        with suppress(UndecodableError):
            bound.append(casino.bind(event))
    return [event for event in bound if event]


def may_hold_key(url: str) -> bool:
    parts = urlsplit(url)
    return bool(parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc)


def render_files(proposal: Proposal, signature: str, settings: Mapping[str, Any]) -> dict[str, str]:
    """By file name. `settings` are those that do not concern the casino; empty ones are omitted."""
    values = {"version": 1, "profile": proposal.profile.name, "program": proposal.program}
    values |= {"idl": IDL} | {name: value for name, value in settings.items() if value}
    heading = ["# Written by `fairwatch init` from the transaction", f"# {signature}", ""]
    files = {IDL: _json(proposal.idl.document)}
    if proposal.rejected_idl:
        files[REJECTED_IDL] = _json(proposal.rejected_idl.document)
    return files | {CONFIG: "\n".join([*heading, *_table(values | proposal.rules, ()), ""])}


def render_settings(values: Mapping[str, Any]) -> str:
    return "\n".join([*_table({name: value for name, value in values.items() if value}, ()), ""])


def _json(document: Any) -> str:
    return json.dumps(document, indent=2) + "\n"


def _table(values: Mapping[str, Any], path: Sequence[str]) -> Iterator[str]:
    plain = {name: value for name, value in values.items() if not isinstance(value, dict)}
    if plain and path:
        yield f"\n[{'.'.join(path)}]"
    for position, (name, value) in enumerate(plain.items()):
        if name in _COMMENTS:
            yield "\n" * bool(position) + f"# {_COMMENTS[name]}"
        yield f"{name} = {_value(value)}"
    for name, value in values.items():
        if name not in plain:
            yield from _table(value, (*path, name))


def _value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{name} = {_value(item)}' for name, item in value.items())} }}"
    # TOML writes numbers and basic strings as JSON does, but has no surrogate pairs.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
