"""The text of the files that `init` writes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from fairwatch.onboarding.proposal import Proposal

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
    "edges": "Worked out from crash points.",
    "absent": "Fields that could not be established. Their checks are reported as not run.",
}


def may_hold_key(url: str) -> bool:
    parts = urlsplit(url)
    return bool(parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc)


def render_files(proposal: Proposal, signature: str, settings: Mapping[str, Any]) -> dict[str, str]:
    """By file name. `settings` are those that do not concern the casino; empty ones are omitted."""
    values = {"version": 1, "profile": proposal.profile.name, "program": proposal.program}
    values |= {"idl": IDL} | {name: each for name, each in settings.items() if each}
    heading = ["# Written by `fairwatch init` from the transaction", f"# {signature}", ""]
    files = {IDL: _json(proposal.idl.document)}
    if proposal.rejected_idl:
        files[REJECTED_IDL] = _json(proposal.rejected_idl.document)
    return files | {CONFIG: "\n".join([*heading, *_table(values | proposal.rules, ()), ""])}


def _json(document: Any) -> str:
    return json.dumps(document, indent=2) + "\n"


def _table(values: Mapping[str, Any], path: Sequence[str]) -> Iterator[str]:
    plain = {name: each for name, each in values.items() if not isinstance(each, dict)}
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
        return f"{{ {', '.join(f'{name} = {_value(each)}' for name, each in value.items())} }}"
    # TOML writes numbers and basic strings as JSON does, but has no surrogate pairs.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
