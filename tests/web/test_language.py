import pytest

from fairwatch.model.findings import Facts, Finding
from fairwatch.model.values import English, Identifier, Joined, say
from fairwatch.text.language import LANGUAGES, preferred
from fairwatch.text.plain import plain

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


def test_a_phrase_whose_text_is_gone_or_has_other_blanks_still_shows_its_values():
    facts = Facts(say("uninstalled.wrong_side", side=Identifier("heads")), say("close.by_slot"))
    finding = Finding(check="result_mismatch", facts=facts)
    shown = "wrong side (side: heads)", "by slot", None
    assert (plain(facts.expected), plain(facts.observed), None) == shown
    assert SPANISH.finding(finding) == shown


def test_only_mines_speaks_of_mines():
    mines, gamba = (Finding(check="terms_mismatch", game=game) for game in ("mines", "gamba"))
    assert "minas" in SPANISH.meaning(mines) and "minas" not in SPANISH.meaning(gamba)
