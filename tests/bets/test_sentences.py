"""What the audit of bets can say, `/check` can say in Spanish."""

import ast
import re
from string import Formatter

from fairwatch.bets import audit_records
from fairwatch.bets.sentences import translated
from fairwatch.saved_json import CAUSES
from fairwatch.text import own_texts
from tests.bets.records import flat_dice
from tests.support.data import ROOT

SOURCE = ROOT / "watchdog" / "fairwatch"
WORDS = re.compile(r"\b[A-Za-z']+[,:.]? [a-z]{2,}\b|^[a-z]+ [A-Z][a-z]")
# Progress, places and what concerns a path on a disk, none of which a page shows.
NEVER_SHOWN = ("records read", "bets checked", "links of", "Cannot read", " is over the", " MiB")
NEVER_SHOWN += (" another list", "0x", " div ")


def sentences():
    yield from (cause for _, cause in CAUSES)
    # Only `fairwatch derive` uses the one that is left out.
    for path in {*(SOURCE / "bets").rglob("*.py")} - {SOURCE / "bets" / "on_chain.py"}:
        nodes = [*ast.walk(ast.parse(path.read_text()))]
        docstrings = [each.value for each in nodes if isinstance(each, ast.Expr)]
        for node in nodes:
            text = node.value if isinstance(node, ast.Constant) and node not in docstrings else None
            if isinstance(text, str) and WORDS.search(text) and not text.startswith(NEVER_SHOWN):
                yield text


def blanks(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


def test_every_sentence_has_its_spanish_with_the_same_blanks():
    spanish = {
        key.removeprefix("sentence."): text
        for key, text in own_texts("es").items()
        if key.startswith("sentence.")
    }
    assert [each for each in sentences() if each not in spanish] == []
    assert [each for each in spanish if blanks(each) != blanks(spanish[each])] == []


def test_a_sentence_keeps_its_blanks_through_an_exception():
    [problem] = audit_records([flat_dice(1) | {"nonce": "1.5"}]).unreadable
    assert problem == "record 1: nonce is not a whole number below 2^64"
    assert translated(problem, "es") == "record 1: nonce no es un número entero menor que 2^64"
