"""The visitor's language, in which findings are worded as HTML."""

import re
from collections.abc import Iterable, Mapping

from markupsafe import Markup, escape

from fairwatch.model.findings import Finding
from fairwatch.text.plain import contrary_meaning, meaning_of
from fairwatch.text.wording import Wording


class Language(Wording):
    def meaning(self, finding: Finding) -> str:
        own = finding.player and self.texts.get(f"of_player.{finding.check}")
        return own if own and not contrary_meaning(finding) else self.value(meaning_of(finding))

    def _english(self, text: str) -> str:
        return text if self.code == "en" else Markup('<span lang="en">{}</span>').format(text)

    def _join(self, separator: str, parts: Iterable[str]) -> str:
        return escape(separator).join(parts)

    def _fill(self, text: str, blanks: Mapping[str, str]) -> str:
        return escape(text).format(**blanks)


LANGUAGES = {code: Language(code) for code in ("en", "es")}


def preferred(accept_language: str) -> Language:
    """The language that the browser ranks highest, or English."""
    ranked = []
    for entry in accept_language[:200].lower().replace(" ", "").split(","):
        match = re.fullmatch(r"([a-z]+)[a-z0-9-]*(?:;q=([01](?:\.[0-9]*)?))?", entry)
        if match and match[1] in LANGUAGES and (weight := float(match[2] or 1)):
            ranked.append((weight, match[1]))
    return LANGUAGES[max(ranked, key=lambda each: each[0], default=(0, "en"))[1]]
