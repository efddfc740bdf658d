"""Whatever the source says has a text in each language, with the same blanks."""

import ast
from string import Formatter

import pytest

from fairwatch.model.findings import SEVERITY_OF
from fairwatch.text import read_texts
from fairwatch.text.language import LANGUAGES
from tests.support.data import ROOT

SOURCE = ROOT / "watchdog" / "fairwatch"
ENGLISH = LANGUAGES["en"].texts
IN_ONE_LANGUAGE = ("question.", "sentence.")


def blanks(text):
    return {name.partition(".")[0] for _, name, _, _ in Formatter().parse(text) if name}


def calls(function):
    """Outside `bets`, whose findings are another kind."""
    for path in SOURCE.rglob("*.py"):
        for node in () if "bets" in path.parts else ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == function:
                yield f"{path.name}:{node.lineno}", node


@pytest.mark.parametrize(
    "folder",
    sorted(each.parent for each in SOURCE.rglob("en.toml")),
    ids=lambda folder: folder.parent.name,
)
def test_spanish_has_every_text_with_the_same_blanks_and_lines(folder):
    english, spanish = (
        {
            key: (blanks(text), text.count("\n"))
            for key, text in read_texts(folder, code).items()
            if not key.startswith(IN_ONE_LANGUAGE)
        }
        for code in ("en", "es")
    )
    assert spanish == english


def test_every_check_has_a_name_and_a_meaning():
    needed = {f"{kind}.{check}" for kind in ("check", "meaning") for check in SEVERITY_OF}
    assert needed - ENGLISH.keys() == set()


def test_every_phrase_in_the_source_has_its_text_and_fills_its_blanks():
    phrases = [(at, call) for at, call in calls("say") if isinstance(call.args[0], ast.Constant)]
    assert len(phrases) > 50
    for at, call in phrases:
        key = call.args[0].value
        assert key in ENGLISH, at
        assert blanks(ENGLISH[key]) == {each.arg for each in call.keywords}, at
