"""The work of `fairwatch try`."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairwatch.casinos.described.game import Described
from fairwatch.casinos.described.verdicts import brief, gravest
from fairwatch.chain.files import Unreadable, read_files
from fairwatch.chain.reader import TEXT_EVENTS_HINT
from fairwatch.cli.options import BAD_INPUT, CLEAN, FINDINGS, NOTHING_CHECKED
from fairwatch.cli.terminal import Problems, warn
from fairwatch.engine.casino import Casino, Judgement
from fairwatch.engine.offline import OfflineAudit
from fairwatch.errors import FairwatchError
from fairwatch.model.rounds import CONFIRMING_SCORE, series_order

_COLUMNS = {
    "held": "held",
    "failed": "failed",
    "error": "errors",
    "unknown": "lacked input",
    "idle": "did not apply",
}
_MOST_EXAMPLES, _MOST_NOTES, _WIDTH = 4, 12, 300


def try_on_files(casino: Casino, paths: list[Path], round_id: str | None, *, as_json: bool) -> int:
    game = next(each for each in casino.games.values() if isinstance(each, Described))
    offline, problems = OfflineAudit(casino), Problems()
    for found in read_files(paths, casino.reader):
        if isinstance(found, Unreadable):
            problems.report(found)
        else:
            offline.add(found)
    report = offline.close()
    rounds = sorted((e for e in offline.rounds() if e.game == game.name), key=series_order)
    judged = [*filter(None, (offline.explain(game.name, each.id) for each in rounds))]
    trial = _summary(game, judged, offline.confirmed_rules(game.name), round_id)
    if round_id and not trial["examples"]:
        raise FairwatchError("These files hold no such round. Leave out --round to see some ids.")
    trial["rounds"] = report.rounds.get(game.name, {})
    notes = (each for each in report.findings if each.round is None)
    trial["notes"] = Counter(
        " ".join(filter(None, (e.check, e.observed, _reworded(e.message)))) for e in notes
    )
    if as_json:
        print(json.dumps(trial, indent=2))
    elif paths:
        print(*map(_printable, _lines(trial)), sep="\n")
    else:
        print(f"{game.name} has no mistake in how it is written. Give transactions to try it on.")
    if casino.reader.saw_text_event:
        warn(f"fairwatch: {TEXT_EVENTS_HINT}")
    if any(each.severity != "info" for each in report.findings):
        return FINDINGS
    if problems.count:
        return BAD_INPUT
    return (
        CLEAN if not paths or any(e["held"] for e in trial["rules"].values()) else NOTHING_CHECKED
    )


def _summary(
    game: Described, judged: list[Judgement], confirmed: set[str], round_id: str | None
) -> dict[str, Any]:
    """The examples are the first round that went well, and the first to go wrong in each way."""
    description = game.description
    rules = {e.name: {"check": e.check, **dict.fromkeys(_COLUMNS, 0)} for e in description.rules}
    counts: dict[str, Any] = rules
    moments, scores = Counter(dict.fromkeys(description.moments, 0)), Counter[str]()
    examples: dict[object, dict[str, Any]] = {}
    for each in judged:
        moments.update(event.kind for event in each.events)
        scores.update(each.round.scores or {})
        if each.events[0].kind == description.shared:
            continue
        steps = _steps(game, each)
        for name, step in steps["rules"].items():
            counts[name][step["status"]] += 1
        if round_id in (None, each.round.id):
            wrong = (n for n, e in steps["rules"].items() if e["status"] in ("failed", "error"))
            examples.setdefault((each.round.verdict, next(wrong, None)), steps)
    for name, rule in counts.items():
        rule |= {"score": scores[name], "confirmed": name in confirmed}
    shown = sorted(examples.values(), key=lambda each: each["verdict"] in ("open", "void"))
    return {"moments": moments, "rules": rules, "examples": shown[:_MOST_EXAMPLES]}


def _steps(game: Described, judged: Judgement) -> dict[str, Any]:
    description, working = game.description, game.working(judged.events, judged.context)
    facts = working.lookups | working.worked(description.facts, working.scope)
    rules = {}
    for rule in description.rules if working.closes else ():
        trial = gravest(working.trials(rule))
        compared = trial.status in ("held", "failed")
        rules[rule.name] = {
            "status": trial.status,
            "values": {name: brief(value) for name, value in trial.values.items()},
            "relation": rule.relation,
            "expected": brief(trial.expected) if compared else None,
            "declared": brief(trial.declared) if compared else None,
            "reason": trial.expected if trial.status in ("unknown", "error") else None,
        }
    return {
        "round": judged.round.id,
        "verdict": judged.round.verdict,
        "missing": judged.sheet.missing and str(judged.sheet.missing),
        "moments": [
            {"name": e.kind, "signature": e.event.signature, "fields": game.fields_of(e.data)}
            for e in judged.events
        ],
        "values": {name: brief(working.scope[name]) for name in description.values},
        "rules": rules,
        "facts": {name: brief(value) for name, value in facts.items()},
    }


def _lines(trial: dict[str, Any]) -> Iterator[str]:
    for example in trial["examples"]:
        yield from _example(example)
        yield ""
    yield "Moments found"
    for name, count in trial["moments"].items():
        hint = "" if count else "  (check its name or prefix, its `when`, and the program's id)"
        yield f"  {name:<24}{count:>7,}{hint}"
    yield ""
    yield f"{'Rules, by closed rounds':<26}" + "".join(f"  {e:>5}" for e in _COLUMNS.values())
    for name, rule in trial["rules"].items():
        cells = "".join(f"  {rule[key]:>{max(len(title), 5)},}" for key, title in _COLUMNS.items())
        lacking = f"not confirmed: score {rule['score']}, and {CONFIRMING_SCORE} is needed"
        yield f"  {name:<24}{cells}  {'confirmed' if rule['confirmed'] else lacking}"
    yield ""
    yield "Rounds: " + (", ".join(f"{n:,} {name}" for name, n in trial["rounds"].items()) or "none")
    for note, count in trial["notes"].most_common(_MOST_NOTES):
        yield f"{count:,} × {note}"


def _example(example: dict[str, Any]) -> Iterator[str]:
    yield f"Round {example['round']}: {example['verdict']}. {example['missing'] or ''}".rstrip()
    for moment in example["moments"]:
        yield f"  {moment['name']}, in {moment['signature']}"
        yield from _assignments(moment["fields"])
    for title, key in (("values", "values"), ("round and odds", "facts")):
        yield from [f"  {title}"] * bool(example[key])
        yield from _assignments(example[key])
    for name, step in example["rules"].items():
        detail = f": {step['reason']}" if step["reason"] else ""
        if step["expected"] is not None and step["relation"] != "holds":
            detail = f": declared {step['declared']}; {step['relation']} {step['expected']}"
        status = _COLUMNS[step["status"]].replace("failed", "FAILED").replace("errors", "ERROR")
        yield f"  rule {name} {status}{detail}"
        yield from _assignments(step["values"] if step["status"] != "idle" else {})


def _assignments(values: dict[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        yield f"    {name} = {value if isinstance(value, str) else json.dumps(value)}"[:_WIDTH]


def _reworded(message: str) -> str:
    return message.replace("the IDL", "the description")


def _printable(line: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in line)
