"""Read a form from standard input, judge it, and write the answer to standard output."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import msgspec

from fairwatch.bets import Report, derive
from fairwatch.bets.derivation import Step, working
from fairwatch.bets.history import RECORDS_READ, audit_contents
from fairwatch.bets.judging.seeds import LINKS_HASHED, OutOfHashesError
from fairwatch.bets.reading.fields import MAX_TEXT, FieldError, Fields
from fairwatch.bets.reading.formats import File
from fairwatch.bets.sentences import at, both, say, translated
from fairwatch.errors import FairwatchError
from fairwatch.web.check import MAX_CHAIN_HASHES, MAX_RECORDS, Answer, Failure, State, read_form

_MAX_LISTED = 20
_NICENESS = 5
_NUMBERS = ("nonce", "mines", "rows", "cards", "round")
_TEXTS = ("drand_signature", "commitment", "outcome")

Translate = Callable[[str], str]


def answer(content_type: str, body: bytes, language: str) -> Answer:
    translate = partial(translated, language=language)
    typed, files = read_form(content_type, body)
    try:
        is_history = files or typed.get("form") == "history"
        return _history(typed, files, translate) if is_history else _one_bet(typed, translate)
    except (FairwatchError, FieldError) as error:
        return Answer("refused", problem=translate(str(error)))


def _one_bet(typed: Mapping[str, str], translate: Translate) -> Answer:
    fields = Fields(typed)
    nonce, mines, rows, cards, round_ = map(fields.integer, _NUMBERS)
    signature, commitment, outcome = map(fields.text, _TEXTS)
    derivation = derive(
        typed.get("scheme", "")[:MAX_TEXT],
        typed.get("server_seed", ""),
        typed.get("client_seed") or None,
        nonce,
        mines=mines,
        rows=rows,
        cards=cards,
        round=round_,
        drand_signature=signature,
        commitment=commitment,
        outcome=outcome,
        progress=_keep_to_limits,
    )
    found = _explained(derivation.report, translate) if derivation.report else Answer("derived")
    if found.state == "verified" and outcome is None:
        found.state = "derived"
    found.rounds, found.outcome = {}, derivation.outcome
    found.steps = _translated(derivation.steps, translate)
    for failure in found.failures:
        failure.steps = []
    return found


def _history(typed: Mapping[str, str], files: list[File], translate: Translate) -> Answer:
    if not files:
        raise FairwatchError("Choose a file of bets.")
    seeds = File(translate("seeds"), typed.get("seeds", "").encode())
    scheme = typed.get("file_scheme") or typed.get("scheme")
    report = audit_contents(files, [seeds], scheme or None, _keep_to_limits)
    return _explained(report, translate)


def _translated(steps: list[Step], translate: Translate) -> list[Step]:
    return [(translate(name), translate(value)) for name, value in steps]


def _keep_to_limits(what: str, count: int) -> None:
    if what == RECORDS_READ and count > MAX_RECORDS:
        too_many = "There are more than {n:,} records. Split the file, or use `fairwatch bets`."
        raise FairwatchError(say(too_many, n=MAX_RECORDS))
    if what == LINKS_HASHED and count > MAX_CHAIN_HASHES:
        raise OutOfHashesError


def _explained(report: Report, translate: Translate) -> Answer:
    def counted(counts: Mapping[str, int]) -> Iterable[str]:
        return (both(name, f"({count})") for name, count in counts.items())

    def by_game(table: Mapping[str, Mapping[str, int]]) -> list[str]:
        return [at(game, each) for game, counts in table.items() for each in counted(counts)]

    notes = {
        "unreadable": report.unreadable,
        "hints": report.hints,
        "unverifiable": by_game(report.unverifiable),
        "unrevealed": [*counted(report.unrevealed)],
        "readings": [*counted(report.readings)],
        "not_run": by_game(report.not_run),
        "skipped": [*counted(Counter(report.skipped) + Counter(duplicates=report.duplicates))],
    }
    failures = [
        Failure(
            each.severity,
            translate(each.message),
            " · ".join(map(translate, filter(None, (each.game, each.bet, each.source)))),
            each.expected and translate(each.expected),
            each.observed and translate(each.observed),
            _translated(working(each), translate),
        )
        for each in report.findings[:_MAX_LISTED]
    ]
    totals = {"failures": len(report.findings)} | {key: len(each) for key, each in notes.items()}
    return Answer(
        _state(report),
        rounds=report.rounds,
        failures=failures,
        notes={key: [*map(translate, each[:_MAX_LISTED])] for key, each in notes.items() if each},
        left_out={key: count - _MAX_LISTED for key, count in totals.items() if count > _MAX_LISTED},
    )


def _state(report: Report) -> State:
    severities = {each.severity for each in report.findings}
    verdicts = {verdict for counts in report.rounds.values() for verdict in counts}
    if "critical" in severities:
        return "mismatch"
    if "warning" in severities:
        return "doubt"
    if "verified" not in verdicts:
        return "unverifiable"
    return "partial" if len(verdicts) > 1 or report.unreadable or report.skipped else "verified"


if __name__ == "__main__":
    # The audit comes first when the processor is short.
    os.nice(_NICENESS)
    asked_in, _, form = sys.stdin.buffer.read().partition(b"\n")
    found = answer(asked_in.decode("ascii", "replace"), form, language=sys.argv[1])
    sys.stdout.buffer.write(msgspec.json.encode(found))
