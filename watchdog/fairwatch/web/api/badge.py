"""The headline as a badge that other sites can show."""

import time
from typing import Any

from fastapi import APIRouter, Response

from fairwatch.store.errors import StoreError
from fairwatch.web.headline import Headline, State, headline, too_early
from fairwatch.web.site import Site

_SVG = "image/svg+xml"
_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {_SVG: {}}}}
# An image proxy that kept a green badge for long would be vouching in our name.
_HEADERS = {"Cache-Control": "max-age=5, must-revalidate"}
_LABEL = "fairwatch"
_GREY, _GREEN, _BLUE = "#59636e", "#1a7f37", "#2f4bc0"
# Each colour keeps a contrast of 4.5 to 1 under white text.
_LOOKS: dict[State, tuple[str, str]] = {
    "proof": ("mismatch found", "#c62828"),
    "suspicion": ("under suspicion", "#9a6700"),
    "stale": ("out of date", _GREY),
    "partial": ("partly checked", _GREY),
    "unchecked": ("nothing checked", _GREY),
    "healthy": ("checks hold", _GREEN),
}


def badge_route(site: Site) -> APIRouter:
    router = APIRouter(tags=["summary"])

    @router.get("/badge.svg", response_class=Response, responses=_RESPONSES)
    async def badge() -> Response:
        """Green only while coverage is current and whole, all holds, and a cheat is ruled out."""
        try:
            text, colour = _looks(headline(await site.summary(), time.time()))
            if colour == _GREEN and too_early(await site.assurance()):
                colour = _BLUE
        except StoreError:
            text, colour = "unavailable", _GREY
        return Response(_draw(text, colour), media_type=_SVG, headers=_HEADERS)

    return router


def _looks(head: Headline) -> tuple[str, str]:
    text, colour = _LOOKS[head.state]
    if head.out_of_date and head.state != "stale":
        text += f", {_LOOKS['stale'][0]}"
    return text, colour


def _draw(text: str, colour: str) -> str:
    # `textLength` fits the words to these widths in whichever font the viewer has.
    left, right = (6 * len(each) + 12 for each in (_LABEL, text))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img">'
        f"<title>{_LABEL}: {text}</title>"
        f'<clipPath id="edge"><rect width="{left + right}" height="20" rx="3"/></clipPath>'
        f'<g clip-path="url(#edge)"><rect width="{left}" height="20" fill="#30363d"/>'
        f'<rect x="{left}" width="{right}" height="20" fill="{colour}"/></g>'
        '<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">'
        f'<text x="6" y="14" textLength="{left - 12}">{_LABEL}</text>'
        f'<text x="{left + 6}" y="14" textLength="{right - 12}">{text}</text></g></svg>'
    )
