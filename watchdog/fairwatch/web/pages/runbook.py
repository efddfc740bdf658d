"""The runbook, so that every alert has an address for it. It needs no database."""

from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

# A link to docs/runbook.md, of which a wheel holds a copy.
_SOURCE = Path(__file__).with_name("runbook.md")


@cache
def runbook_html() -> str:
    markdown = MarkdownIt("js-default")
    tokens = markdown.parse(_SOURCE.read_text(encoding="utf-8"))
    for before, token in pairwise(tokens):
        if before.type == "heading_open":
            before.attrSet("id", token.content.lower().replace(" ", "-"))
        for child in token.children or ():
            # The rest of the manual is not served.
            if not str(child.attrs.get("href", "#")).startswith(("#", "https://")):
                child.attrs = {}
    return str(markdown.renderer.render(tokens, markdown.options, {}))
