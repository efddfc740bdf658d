"""A database holds the audit of one casino on one cluster, by rules that it remembers."""

import json
from collections.abc import Iterator
from hashlib import sha256
from textwrap import shorten
from typing import Any

import structlog

from fairwatch.engine.casino import Casino
from fairwatch.errors import FairwatchError
from fairwatch.rpc import Rpc
from fairwatch.service.runtime import Runtime
from fairwatch.store.database import Session
from fairwatch.store.finding_history import SettingChange

# Every withdrawal carries the list.
_MOST_CHANGES, _LONGEST_VALUE = 20, 300
_DIGEST_LENGTH = 12
_UNRECORDED = "unrecorded"

log = structlog.get_logger()


def claim_for_program(session: Session, casino: Casino) -> None:
    session.lock("identity")
    program = session.state.get("program_id", str)
    refuse_other_games(session, casino)
    if program is None:
        session.state.put("program_id", casino.program)
        remember_rules(session, casino)
    elif program != casino.program:
        raise FairwatchError(
            f"The database holds the audit of {program}, not of {casino.program}. "
            "Give each program a database of its own with --db."
        )
    elif session.state.get("rules", str) == casino.fingerprint():
        remember_rules(session, casino)  # Release 0.1.0 kept only their fingerprint.
    session.state.put("described", _described(casino))


def refuse_other_games(session: Session, casino: Casino) -> None:
    """A game that joined later would have a silent hole: only what games ask for is stored."""
    lists = session.coverage.checkpoints().keys()
    known = session.state.get("described", dict[str, str])
    if known is None:
        name = (session.state.get("rule_values", dict[str, str]) or {}).get("description.name")
        known = {json.loads(name): session.state.get("program_id", str) or ""} if name else {}
    added = [game for game, program in _described(casino).items() if known.get(game) != program]
    if lists and added:
        raise FairwatchError(
            f"The database was begun without {', '.join(added)}, or with another program for it, "
            "so those rounds were never read. Give a new database with --db, and --from-slot to "
            "read the history again. The old one still opens with its own descriptions."
        )
    if lists and lists != {*map(casino.programs.list_name, casino.programs.followed)}:
        raise FairwatchError(
            f"The database follows other addresses, for {', '.join(known)}. Give all of those "
            "descriptions with `follow` as it was, or a new database with --db."
        )


def _described(casino: Casino) -> dict[str, str]:
    return {each["name"]: casino.programs.of(each["name"]) for each in casino.rules.descriptions}


def warn_of_changed_rules(session: Session, casino: Casino) -> None:
    if session.state.get("rules", str) != casino.fingerprint() or ledger_changes(session, casino):
        log.warning(
            "the layouts or the rules changed; `fairwatch reaudit` applies them to stored rounds"
        )


def known_cluster(session: Session) -> str | None:
    return session.state.get("genesis_hash", str)


async def remember_cluster(runtime: Runtime, rpc: Rpc) -> None:
    """No node need answer at start-up, so this waits for the first that names its cluster."""
    await rpc.cluster_named.wait()
    await runtime.write(
        "service", lambda session: session.state.put("genesis_hash", rpc.genesis_hash)
    )


def remember_rules(session: Session, casino: Casino) -> None:
    session.state.put("rules", casino.fingerprint())
    session.state.put("rule_values", _values(casino))


def ledger_changes(session: Session, casino: Casino) -> tuple[SettingChange, ...]:
    """Since the bank's books were begun."""
    was = session.ledger.books().stated
    return tuple(
        SettingChange(f"ledger.{name}", *(_brief(json.dumps(e)) for e in (was.get(name, []), now)))
        for name, now in casino.rules.ledger.model_dump().items()
        if was is not None and {*was.get(name, [])} != {*now}
    )


def rule_changes(session: Session, casino: Casino) -> tuple[SettingChange, ...]:
    was, now = session.state.get("rules", str), casino.fingerprint()
    if was in (None, now):
        return ()
    before, after = session.state.get("rule_values", dict[str, str]), _values(casino)
    if before is None:
        # Release 0.1.0 kept only the fingerprint. What differs from the defaults is the clue.
        chosen = _flattened(
            casino.rules.model_dump(exclude={"signals", "ledger"}, exclude_defaults=True)
        )
        before = after | {name: _UNRECORDED for name, _ in chosen} | {"idl": _UNRECORDED}
    changes = [
        SettingChange(name, _brief(before.get(name)), _brief(after.get(name)))
        for name in sorted({*before, *after}, key=lambda name: (name.startswith("idl"), name))
        if before.get(name) != after.get(name)
    ]
    whole = SettingChange("fingerprint", was and was[:_DIGEST_LENGTH], now[:_DIGEST_LENGTH])
    if not changes or len(changes) > _MOST_CHANGES:
        return (*changes[:_MOST_CHANGES], whole)
    return tuple(changes)


def _values(casino: Casino) -> dict[str, str]:
    """Each setting that a verdict rests on, and a digest of each IDL and of its events' layouts."""
    values = dict(_flattened(casino.rules.model_dump(exclude={"signals", "ledger"})))
    for slot, idl in casino.layouts.idls.items():
        name = f"idl@{slot}" if slot else "idl"
        values[name] = _digest(idl.document)
        for event, layout in idl.events.items():
            fields = [(field, kind.format) for field, kind in layout.fields.items()]
            values[f"{name}.{event}"] = _digest([layout.discriminator.hex(), fields])
    return values


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name}", json.dumps(value)


def _digest(value: object) -> str:
    return sha256(json.dumps(value).encode()).hexdigest()[:_DIGEST_LENGTH]


def _brief(value: str | None) -> str | None:
    return value and shorten(value, _LONGEST_VALUE, placeholder=" …")
