"""Events in any order, judged round by round with no context: the first half of an offline audit.

A round is judged as soon as it has its usual number of events, and after that only its summary
and its packed events are held. Piles from parts of the input can be merged.
"""

from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec import Struct

from fairwatch.audit.casino import Casino, Judgement, blind_spot_finding, undecodable_finding
from fairwatch.audit.findings import Finding
from fairwatch.audit.game import Bound
from fairwatch.audit.model import Context, Round, RoundKey
from fairwatch.audit.sheet import BriefSheet
from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event, Reading

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(list[Event]).decode


class Filed(Struct, array_like=True, gc=False):
    """All that is under one key."""

    events: bytes
    rounds: tuple[Round, ...]
    findings: tuple[Finding, ...] = ()


class _Parcel(Struct):
    filed: list[Filed]
    unjudged: list[Event]
    notices: list[Finding]
    seen_whole: set[str]
    failed: set[str]
    newest_slot: int


class Pile:
    def __init__(self, casino: Casino) -> None:
        self.casino = casino
        self.filed: dict[RoundKey, Filed] = {}
        self.newest_slot = 0
        self._waiting: dict[RoundKey, list[Bound]] = {}
        self._late: dict[RoundKey, list[Event]] = {}
        self._notices: dict[str, Finding] = {}
        self._seen_whole: set[str] = set()
        self._failed: set[str] = set()
        self._usual_length = {
            name: sum(spec.required for spec in game.events.values())
            for name, game in casino.games.items()
        }

    def add(self, reading: Reading) -> None:
        if reading.blind_spot:
            self.notice(blind_spot_finding(reading.blind_spot))
        elif reading.beyond_logs and reading.events:
            self._seen_whole.add(reading.events[0].signature)
        elif reading.failed:
            self._failed.add(reading.failed)
        for event in reading.events:
            if event.slot > self.newest_slot:
                self.newest_slot = event.slot
            try:
                bound = self.casino.bind(event)
            except UndecodableError as error:
                self.notice(undecodable_finding(event, error))
                continue
            if bound is None:
                continue
            key = bound.key
            if key in self.filed:
                self._late.setdefault(key, []).append(event)
                continue
            group = self._waiting.setdefault(key, [])
            group.append(bound)
            if len(group) == self._usual_length[key.game]:
                self._file(key, self._waiting.pop(key), {})

    def notice(self, finding: Finding) -> None:
        """Record something that could not be seen."""
        self._notices[finding.id] = finding

    def notices(self) -> Iterator[Finding]:
        """A notification's blind spot is none if the whole transaction was seen as well."""
        for each in self._notices.values():
            if each.check != "logs_truncated" or each.signature not in self._seen_whole:
                yield each

    def finish(self) -> None:
        """Judge whatever is still waiting, or has had more events since it was judged."""
        while self._waiting:
            self._file(*self._waiting.popitem(), {})
        while self._late:
            key, events = self._late.popitem()
            self._file(key, self._bound([*_unpack(self.filed[key].events), *events]), {})
        if self._failed:
            self._drop_failed()

    def judge(self, key: RoundKey, contexts: Mapping[str, Context]) -> list[Judgement]:
        return self.casino.judge(key, self._bound(_unpack(self.filed[key].events)), contexts)

    def amend(self, key: RoundKey, contexts: Mapping[str, Context]) -> None:
        self._file(key, self._bound(_unpack(self.filed[key].events)), contexts)

    def to_parcel(self) -> bytes:
        """For `merge` in another process."""
        waiting = (bound.event for group in self._waiting.values() for bound in group)
        unjudged = [*waiting, *(event for events in self._late.values() for event in events)]
        notices = [*self._notices.values()]
        return _pack(
            _Parcel(
                [*self.filed.values()],
                unjudged,
                notices,
                self._seen_whole,
                self._failed,
                self.newest_slot,
            )
        )

    def merge(self, packed: bytes) -> None:
        parcel = msgspec.msgpack.decode(packed, type=_Parcel)
        for filed in parcel.filed:
            key = filed.rounds[0].key
            if key in self.filed or key in self._waiting:
                parcel.unjudged += _unpack(filed.events)
            else:
                self.filed[key] = filed
        self.add(Reading(parcel.unjudged))
        self._notices |= {each.id: each for each in parcel.notices}
        self._seen_whole |= parcel.seen_whole
        self._failed |= parcel.failed
        self.newest_slot = max(self.newest_slot, parcel.newest_slot)

    def _drop_failed(self) -> None:
        """A notification can claim success for a transaction whose own record says it failed."""
        for key, filed in [*self.filed.items()]:
            events = _unpack(filed.events)
            kept = [each for each in events if each.signature not in self._failed]
            if not kept:
                del self.filed[key]
            elif len(kept) < len(events):
                self._file(key, self._bound(kept), {})

    def _bound(self, events: Iterable[Event]) -> list[Bound]:
        return [*filter(None, map(self.casino.bind, events))]

    def _file(self, key: RoundKey, group: list[Bound], contexts: Mapping[str, Context]) -> None:
        filed = self.filed[key] = Filed(_pack([each.event for each in group]), ())
        for judgement in self.casino.judge(key, group, contexts, new_sheet=BriefSheet):
            filed.rounds += (judgement.round,)
            if judgement.sheet.failures:
                filed.findings += (*judgement.findings(),)
