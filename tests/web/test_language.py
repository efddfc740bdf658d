import pytest

from fairwatch.model.findings import Facts, Finding
from fairwatch.model.values import English, Identifier, Joined, say
from fairwatch.web.pages.language import LANGUAGES, preferred

ENGLISH, SPANISH = LANGUAGES["en"], LANGUAGES["es"]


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


def test_words_with_no_key_are_marked_as_english_and_everything_is_escaped():
    gap = say("gap.transaction", reason=English("<b> {}"))
    assert SPANISH.value(gap).endswith('dado (<span lang="en">&lt;b&gt; {}</span>).')
    assert ENGLISH.value(gap).endswith("to us (&lt;b&gt; {}).")
    assert (
        SPANISH.value(Joined((Identifier("<a>"), say("close.one")))) == "&lt;a&gt; un solo cierre"
    )


def test_a_finding_whose_key_we_no_longer_have_falls_back_to_its_english():
    facts = Facts(say("uninstalled.heads"), say("uninstalled.tails"))
    finding = Finding(check="result_mismatch", expected="heads", observed="tails", facts=facts)
    marked = '<span lang="en">heads</span>', '<span lang="en">tails</span>', None
    assert SPANISH.finding(finding) == marked
