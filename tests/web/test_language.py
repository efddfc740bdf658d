from string import Formatter

import pytest

from fairwatch.audit.findings import SEVERITY_OF
from fairwatch.web.pages.language import LANGUAGES, preferred

ENGLISH, SPANISH = LANGUAGES["en"], LANGUAGES["es"]


def shape(text):
    fields = {name for _, name, _, _ in Formatter().parse(text) if name}
    return fields, text.count("|"), text.count("\n")


def test_spanish_has_every_text_with_the_same_blanks():
    meanings = {f"meaning.{check}": shape("") for check in SEVERITY_OF}
    english = {key: shape(text) for key, text in ENGLISH.texts.items()}
    assert {key: shape(text) for key, text in SPANISH.texts.items()} == english | meanings
    assert all(f"check.{check}" in english for check in SEVERITY_OF)


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ("es-419,es;q=0.9,en;q=0.8", "es"),
        ("en-GB, es", "en"),
        ("fr, en;q=0.2, ES;q=0.7", "es"),
        ("es;q=0", "en"),
        ("es;q=nan,,;", "en"),
    ],
)
def test_the_browsers_preference(header, code):
    assert preferred(header).code == code


def test_numbers():
    assert (ENGLISH.number(-1234.5, 1), SPANISH.number(-1234.5, 1)) == ("−1,234.5", "−1.234,5")
    assert ENGLISH.multiplier(19_999) == "1.99×"
    assert [*map(ENGLISH.brief, (0, 999.9, 25_300_000))] == ["0", "1k", "25.3M"]


def test_an_untranslated_phrase_is_marked_as_english_and_escaped():
    assert SPANISH.phrase("tiles 1, 20") == "casillas 1, 20"
    assert SPANISH.phrase("<b> {}") == '<span lang="en">&lt;b&gt; {}</span>'
