"""`fairwatch try`."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from msgspec.structs import asdict
from typer import Argument, Exit, Option

from fairwatch.casinos.described.asides import Aside
from fairwatch.casinos.described.game import Described
from fairwatch.casinos.described.verdicts import brief, gravest
from fairwatch.chain.files import Unreadable, read_files
from fairwatch.chain.inputs import is_aside, read_input
from fairwatch.chain.reader import TEXT_EVENTS_HINT
from fairwatch.cli import options
from fairwatch.cli.options import BAD_INPUT, CLEAN, FINDINGS, NOTHING_CHECKED
from fairwatch.cli.terminal import Problems, warn
from fairwatch.config import load_casino, load_settings
from fairwatch.engine.casino import Judgement
from fairwatch.engine.offline import OfflineAudit
from fairwatch.errors import FairwatchError
from fairwatch.model.rounds import CONFIRMING_SCORE, series_order
from fairwatch.text.plain import finding_json, message_of, plain
from fairwatch.text.wording import printable

_COLUMNS = {
    "held": "held",
    "failed": "failed",
    "error": "errors",
    "unknown": "lacked input",
    "idle": "did not apply",
}
_MOST_EXAMPLES, _MOST_NOTES, _MOST_UNREAD, _WIDTH = 4, 12, 64, 300


def try_description(
    description: Annotated[
        str, Argument(metavar="DESCRIPTION", help="A TOML file, or the name of a shipped one.")
    ],
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE...", help="Saved transactions, in any order.")
    ] = None,
    program: options.Program = None,
    round_id: Annotated[
        str | None,
        Option("--round", metavar="ID", help="Show this round's steps. Default: a few examples."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Try a game's description on saved transactions.

    Shows each step of some rounds, and how often each rule held. With no files, it only looks for
    mistakes in the description.
    """
    casino = load_casino(load_settings(description=description, program=program))
    game = next(game for game in casino.games.values() if isinstance(game, Described))
    offline, problems = OfflineAudit(casino), Problems()
    unread = Counter[str]()
    for found in read_files(files or [], casino.reader):
        if isinstance(found, Unreadable):
            problems.report(found)
        else:
            offline.add(found)
            asides = map(Aside.of, filter(is_aside, found.events))
            unread.update(each.name for each in asides if each.given.kind == game.gather.unread)
    report = offline.close()
    rounds = sorted(
        (round_ for round_ in offline.rounds() if round_.game == game.name), key=series_order
    )
    judged = [*filter(None, (offline.explain(game.name, round_.id) for round_ in rounds))]
    trial = _summary(game, judged, offline.confirmed_rules(game.name), round_id)
    if round_id and not trial["examples"]:
        raise FairwatchError("These files hold no such round. Leave out --round to see some ids.")
    trial["rounds"] = report.rounds.get(game.name, {})
    trial["unread_instructions"], trial["mistakes"] = unread, [*_mistakes(game)]
    trial["left_to_write"] = [*_left_to_write(game)]
    notes = (finding for finding in report.findings if finding.round is None)
    trial["notes"] = Counter(
        " ".join(filter(None, (note.check, finding_json(note)["observed"], message_of(note))))
        for note in notes
    )
    if as_json:
        print(json.dumps(trial, indent=2))
    elif files:
        print(*map(printable, _lines(trial)), sep="\n")
    elif trial["mistakes"] or trial["left_to_write"]:
        print(*trial["mistakes"], *trial["left_to_write"], sep="\n")
    else:
        print(f"{game.name} has no mistake in how it is written. Give transactions to try it on.")
    if casino.reader.saw_text_event:
        warn(f"fairwatch: {TEXT_EVENTS_HINT}")
    if trial["mistakes"] or any(finding.severity != "info" for finding in report.findings):
        raise Exit(FINDINGS)
    if problems.count:
        raise Exit(BAD_INPUT)
    held = any(rule["held"] for rule in trial["rules"].values())
    raise Exit(CLEAN if held or not files else NOTHING_CHECKED)


def _left_to_write(game: Described) -> Iterator[str]:
    """Of a draft, which has no rule yet."""
    document = game.description.document
    if not document.rules:
        yield "Left to write: a rule that derives the result. Until then, no round is verified."
        lacking = {
            "[draw], where the randomness comes from": document.draw,
            "round.stake and round.payout": document.round.stake and document.round.payout,
        }
        yield from (f"Left to write: {what}." for what, given in lacking.items() if not given)


def _mistakes(game: Described) -> Iterator[str]:
    """Those with which a description still loads."""
    if not game.description.rules:
        return
    tracing = game.tracing
    for name in tracing.vacuous:
        yield (
            f"Mistake: rules.{name} compares a value with itself, so it verifies nothing. "
            "Compare what was declared with what the draw gives."
        )
    vouched = frozenset() if tracing.claim in ("seed", "chain") else tracing.used
    if tracing.claim not in ("", "operator") and not tracing.bears_out(tracing.at_best(vouched)):
        yield (
            f"Mistake: draw.source is {tracing.claim}, but no rule on the result follows from that "
            "alone. Add one, and tie down every field of the close that it mixes in."
        )


def _summary(
    game: Described, judged: list[Judgement], confirmed: set[str], round_id: str | None
) -> dict[str, Any]:
    """The examples are the first round that went well, and the first to go wrong in each way."""
    description = game.description
    rules: dict[str, dict[str, Any]] = {
        rule.name: {"check": rule.check, **dict.fromkeys(_COLUMNS, 0)} for rule in description.rules
    }
    moments, scores = Counter(dict.fromkeys(description.moments, 0)), Counter[str]()
    examples: dict[object, dict[str, Any]] = {}
    for judgement in judged:
        moments.update(event.kind for event in judgement.own_events)
        scores.update(judgement.round.scores or {})
        if judgement.events[0].kind == description.shared:
            continue
        steps = _steps(game, judgement)
        for name, step in steps["rules"].items():
            rules[name][step["status"]] += 1
        if round_id in (None, judgement.round.id):
            wrong = (
                n for n, step in steps["rules"].items() if step["status"] in ("failed", "error")
            )
            way = next(wrong, None) or next(iter(steps["checks"]), None)
            examples.setdefault((judgement.round.verdict, way), steps)
    carried = {event for each in judged for event in each.context.carried}
    kinds = (read_input(event.payload).kind.partition(".")[2] for event in carried)
    moments.update(kind for kind in kinds if kind in description.settings)
    for name, rule in rules.items():
        rule |= {"score": scores[name], "confirmed": name in confirmed}
    shown = sorted(examples.values(), key=lambda steps: steps["verdict"] in ("open", "void"))
    return {"moments": moments, "rules": rules, "examples": shown[:_MOST_EXAMPLES]}


def _steps(game: Described, judged: Judgement) -> dict[str, Any]:
    description, working = game.description, game.working(judged.own_events, judged.context)
    facts = working.lookups | working.worked(description.facts, working.scope)
    settings = [each for name in description.settings for each in working.of_kind[name]]
    rules = {}
    for rule in description.rules if working.closes else ():
        trial = gravest(working.trials(rule))
        compared = trial.status in ("held", "failed")
        rules[rule.name] = {
            "check": rule.check,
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
        "missing": plain(judged.sheet.missing),
        "moments": [
            {
                "name": moment.kind,
                "signature": moment.event.signature,
                "fields": game.fields_of(moment.data),
            }
            for moment in (*settings, *judged.own_events)
        ],
        "values": {name: brief(working.scope[name]) for name in description.values},
        "rules": rules,
        "checks": {
            each.name: {key: plain(value) for key, value in asdict(each.facts()).items()}
            for each in judged.sheet.failures
            if (each.name, "failed") not in ((e["check"], e["status"]) for e in rules.values())
        },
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
    yield f"{'Rules, by closed rounds':<26}" + "".join(
        f"  {title:>5}" for title in _COLUMNS.values()
    )
    for name, rule in trial["rules"].items():
        cells = "".join(f"  {rule[key]:>{max(len(title), 5)},}" for key, title in _COLUMNS.items())
        lacking = f"not confirmed: score {rule['score']}, and {CONFIRMING_SCORE} is needed"
        yield f"  {name:<24}{cells}  {'confirmed' if rule['confirmed'] else lacking}"
    yield ""
    yield "Rounds: " + (", ".join(f"{n:,} {name}" for name, n in trial["rounds"].items()) or "none")
    for note, count in trial["notes"].most_common(_MOST_NOTES):
        yield f"{count:,} × {note}"
    if unread := trial["unread_instructions"]:
        yield ""
        yield "Instructions that are not read. A round that one touches proves no fault, so make"
        yield "each a moment, or list it in ignored_instructions if it cannot change a result."
        yield from (f"  {name:<24}{count:>7,}" for name, count in unread.most_common(_MOST_UNREAD))
    yield from (*trial["mistakes"], *trial["left_to_write"])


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
    for name, check in example["checks"].items():
        yield f"  check {name} FAILED. {check['detail'] or ''}".rstrip()
        yield from _assignments({key: check[key] for key in ("expected", "observed") if check[key]})


def _assignments(values: dict[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        yield f"    {name} = {value if isinstance(value, str) else json.dumps(value)}"[:_WIDTH]
