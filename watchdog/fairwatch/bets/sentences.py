"""Sentences that can be put into another language, as with gettext: the English is the key.

One with no blanks is a plain string. One with blanks is made by `say`, and remembers them.
"""

from fairwatch.text import own_texts


class _Sentence(str):
    template: str
    blanks: dict[str, object]

    def __str__(self) -> str:
        # So that the text of an exception is still the sentence that it was raised with.
        return self


def say(template: str, **blanks: object) -> str:
    sentence = _Sentence(template.format(**blanks))
    sentence.template, sentence.blanks = template, blanks
    return sentence


def at(place: str, text: object) -> str:
    return say("{place}: {text}", place=place, text=text)


def both(first: str, second: str) -> str:
    """Either may be empty."""
    return say("{one} {other}", one=first, other=second) if first and second else first or second


def translated(text: str, language: str) -> str:
    """What the language's file lacks stays as it is."""
    catalog = own_texts(language)
    if not isinstance(text, _Sentence):
        return catalog.get(f"sentence.{text}", text)
    blanks = {
        name: blank if isinstance(blank, int | float) else translated(str(blank), language)
        for name, blank in text.blanks.items()
    }
    return catalog.get(f"sentence.{text.template}", text.template).format(**blanks)
