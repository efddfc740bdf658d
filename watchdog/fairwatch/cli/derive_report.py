"""Print one bet's derivation."""

import json

from fairwatch.bets import Derivation
from fairwatch.cli import bets_report
from fairwatch.cli.options import CLEAN
from fairwatch.cli.report import paint

_MAX_NAME_WIDTH = 44


def exit_status(derivation: Derivation) -> int:
    return bets_report.exit_status(derivation.report) if derivation.report else CLEAN


def print_derivation(derivation: Derivation, *, compared_outcome: bool, as_json: bool) -> None:
    if as_json:
        print(json.dumps(derivation.to_json(), indent=2))
        return
    width = min(_MAX_NAME_WIDTH, max(len(name) for name, _ in derivation.steps))
    for name, value in derivation.steps:
        gap = "" if len(name) <= width else "\n" + " " * width
        print(f"{name:<{width}}{gap}  {value}")
    report = derivation.report
    if report is None:
        return
    print()
    for finding in report.findings:
        print(bets_report.describe_finding(finding), end="\n\n")
    for hint in report.hints:
        print(f"Hint: {hint.partition(': ')[2]}")
    fitting = [reading for reading, count in report.readings.items() if count]
    if fitting and compared_outcome:
        print(f"Readings that fit: {', '.join(fitting)}.")
    for reason in report.unverifiable.get(derivation.scheme, {}):
        print(f"Unverifiable: {reason}.")
    if "verified" in report.rounds[derivation.scheme]:
        held = (
            "The commitment and the outcome hold." if compared_outcome else "The commitment holds."
        )
        print(paint("good", held))
