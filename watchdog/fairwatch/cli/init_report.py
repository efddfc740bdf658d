"""Say what `fairwatch init` established, on how many rounds, and what it left out."""

import json
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

from fairwatch.cli.initialising import SetUp
from fairwatch.cli.report import paint, verdict_table
from fairwatch.engine.unseen import unseen_cheats
from fairwatch.init.inference.layout import Layout
from fairwatch.init.proposal import CONFIG, REJECTED_IDL
from fairwatch.text.plain import report_json
from fairwatch.text.wording import Wording

_FORMAT = 1
_WIDTH = 100
_ORIGINS = {
    "inferred": "Crash as published, and Mines inferred from the sample",
    "assumed": "Crash as published, and Mines as assumed",
    "published": "as the casino publishes them",
}


def print_outcome(outcome: SetUp, *, as_json: bool) -> None:
    print(json.dumps(_to_json(outcome), indent=2) if as_json else "\n\n".join(_sections(outcome)))


def _to_json(outcome: SetUp) -> dict[str, Any]:
    proposal = outcome.found.proposal
    return {
        "version": _FORMAT,
        "program": proposal.program,
        "profile": proposal.profile.name,
        "cluster": outcome.found.cluster,
        "idl": proposal.origin,
        "transactions": outcome.found.transactions,
        "inferred": {each.name: _layout_json(each) for each in proposal.layouts.values()},
        "established": proposal.established,
        "assumed": proposal.assumed,
        "warnings": _warnings(outcome),
        "unseen": _unseen(outcome),
        "sample": report_json(outcome.report),
        "files": [str(outcome.folder / each) for each in outcome.files],
    }


def _layout_json(layout: Layout) -> dict[str, Any]:
    types = layout.types()
    fields = {
        name: {
            "offset": fit.spot.offset,
            "type": types[name],
            "agreeing": fit.agreeing,
            "tested": fit.tested,
        }
        for name, fit in sorted(layout.placed.items(), key=lambda each: each[1].spot)
    }
    return {
        "discriminator": layout.discriminator.hex(),
        "fields": fields,
        "left_out": layout.left_out,
    }


def _warnings(outcome: SetUp) -> list[str]:
    warnings = [*outcome.found.proposal.warnings]
    if REJECTED_IDL in outcome.files:
        warnings.append(
            f"The on-chain IDL that was not used is in {outcome.folder / REJECTED_IDL}."
        )
    if not outcome.rpc_written:
        warnings.append("The RPC URL may hold a key, so it was not written. Set FAIRWATCH_RPC.")
    return warnings


def _unseen(outcome: SetUp) -> list[dict[str, str]]:
    cheats, english = unseen_cheats(outcome.found.proposal.casino()), Wording("en")
    return [{"key": each.key, "text": english.value(each)} for each in cheats]


def _sections(outcome: SetUp) -> Iterator[str]:
    found, proposal = outcome.found, outcome.found.proposal
    facts = {
        "Program": proposal.program + (f" on {found.cluster}" if found.cluster else ""),
        "Profile": proposal.profile.name,
        "Layouts": _ORIGINS.get(proposal.origin) or "t" + proposal.idl.source[1:],
        "Sample": f"{found.transactions:,} recent transaction{'s' * (found.transactions != 1)}",
    }
    yield "\n".join(f"{name:<9}{value}" for name, value in facts.items())
    yield from map(_layout_table, proposal.layouts.values())
    if proposal.established:
        yield "\n".join(_wrapped(each, "") for each in proposal.established)
    if proposal.assumed:
        yield _listed("Assumed, since neither the events nor the sample say:", proposal.assumed)
    if outcome.report.rounds:
        yield f"The sample under this configuration:\n{verdict_table(outcome.report.rounds)}"
    if faults := Counter(each.check for each in outcome.report.findings if each.severity != "info"):
        listed = ", ".join(f"{check} ({count})" for check, count in faults.most_common())
        yield _wrapped(f"Findings in the sample: {listed}.", "")
    if warnings := _warnings(outcome):
        yield "\n".join(paint("warning", "Note: ") + _wrapped(each, " " * 6) for each in warnings)
    written = ", ".join(str(outcome.folder / each) for each in outcome.files)
    if outcome.usable:
        config = shlex.quote(str(outcome.folder / CONFIG))
        yield f"Wrote {written}. Next:\n  fairwatch run --config {config}"
    else:
        yield f"Wrote {written}, but they cannot audit Mines. Use --force to replace them later."
    yield _listed("This configuration cannot see:", [each["text"] for each in _unseen(outcome)])


def _listed(heading: str, items: list[str]) -> str:
    return "\n".join([heading, *(f"  - {_wrapped(each, ' ' * 4)}" for each in items)])


def _layout_table(layout: Layout) -> str:
    lines = [f"{layout.name} ({layout.discriminator.hex()})"]
    lines.append(f"  {'field':<16}{'offset':>6}  {'type':<12}rounds that agree")
    for name, each in _layout_json(layout)["fields"].items():
        agree = f"{each['agreeing']} of {each['tested']}"
        lines.append(f"  {name:<16}{each['offset']:>6}  {_spelt(each['type']):<12}{agree}")
    lines += (f"  {name:<16}left out: {reason}" for name, reason in layout.left_out.items())
    return "\n".join(lines)


def _spelt(idl_type: Any) -> str:
    match idl_type:
        case {"option": inner}:
            return f"Option<{inner}>"
        case {"array": [inner, size]}:
            return f"[{inner}; {size}]"
    return str(idl_type)


def _wrapped(text: str, indent: str) -> str:
    # Names from an on-chain IDL must not drive the terminal.
    plain = "".join(each if each.isprintable() else "?" for each in text)
    lines = textwrap.wrap(
        plain, _WIDTH - len(indent), break_long_words=False, break_on_hyphens=False
    )
    return f"\n{indent}".join(lines)
