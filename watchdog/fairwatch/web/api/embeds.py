"""What other sites show of us: an Atom feed of the newest findings, and the badge."""

import re
import time
from typing import Annotated, Any
from xml.etree.ElementTree import Element, SubElement, tostring

from fastapi import APIRouter, Query, Response
from msgspec.structs import replace

from fairwatch.reports.conclusion import Conclusion, State
from fairwatch.store.database import Session
from fairwatch.store.finding_history import Entry
from fairwatch.store.finding_lists import findings_page
from fairwatch.store.findings import STANDING, StoredFinding
from fairwatch.store.sql import StoreError
from fairwatch.text.language import LANGUAGES
from fairwatch.text.plain import finding_url, iso_time, meaning_of, round_url
from fairwatch.text.wording import Wording, visible
from fairwatch.web.api import queries
from fairwatch.web.site import Site

ENTRIES = 50

_ATOM = "application/atom+xml"
_FEED_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {_ATOM: {}}}}
_WEIGHTS = {"critical": "Proof", "warning": "Suspicion", "info": "Not seen"}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

_SVG = "image/svg+xml"
_BADGE_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {_SVG: {}}}}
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


def embed_routes(site: Site) -> APIRouter:
    router = APIRouter()

    @router.get("/feed.atom", response_class=Response, responses=_FEED_RESPONSES, tags=["findings"])
    async def feed(query: Annotated[queries.Findings, Query()]) -> Response:
        """The newest findings. Withdrawn ones stay, so that a reader sees them taken back."""
        query.vet(site.casino)

        def read(session: Session) -> bytes:
            site.refresh_tokens(session)
            wanted = query.wanted(session, site.casino)
            if not query.status:
                wanted = replace(wanted, statuses=(*STANDING, "withdrawn"))
            return _feed(site, findings_page(session, wanted, None, ENTRIES)[0])

        return Response(await site.read(read), media_type=_ATOM)

    @router.get("/badge.svg", response_class=Response, responses=_BADGE_RESPONSES, tags=["summary"])
    async def badge() -> Response:
        """Green only while coverage is current and whole, all holds, and no game is too young."""
        try:
            text, colour = _looks((await site.summary()).headline(time.time()))
        except StoreError:
            text, colour = "unavailable", _GREY
        return Response(_draw(text, colour), media_type=_SVG, headers=_HEADERS)

    return router


def _feed(site: Site, findings: list[StoredFinding]) -> bytes:
    base, program = site.own_url, site.casino.program
    t = Wording("en").knowing(site.tokens)
    feed = Element("feed", xmlns="http://www.w3.org/2005/Atom")
    _text(feed, "id", f"urn:fairwatch:{program}:findings")
    _text(feed, "title", f"fairwatch: findings on {site.title or program}")
    _text(feed, "updated", iso_time(max(map(_changed_at, findings), default=time.time())))
    _text(SubElement(feed, "author"), "name", "fairwatch")
    SubElement(feed, "link", rel="self", href=f"{base}/feed.atom")
    SubElement(feed, "link", rel="alternate", href=f"{base}/findings")
    for stored in findings:
        finding = stored.finding
        entry = SubElement(feed, "entry")
        _text(entry, "id", f"urn:fairwatch:{program}:finding:{finding.id}")
        _text(entry, "title", _title(stored, t))
        _text(entry, "published", iso_time(stored.raised_at))
        _text(entry, "updated", iso_time(_changed_at(stored)))
        _text(entry, "summary", _summary(stored, t))
        if finding.game and finding.round:
            page = round_url(base, finding.game, finding.round)
            SubElement(entry, "link", rel="related", href=page)
        SubElement(entry, "link", rel="alternate", href=finding_url(base, finding.id))
        for term in (finding.severity, finding.check, stored.status):
            SubElement(entry, "category", term=term)
    document: bytes = tostring(feed, encoding="utf-8", xml_declaration=True)
    return document


def _title(stored: StoredFinding, t: Wording) -> str:
    finding = stored.finding
    weight = "Being rechecked" if stored.reread == "pending" else _WEIGHTS[finding.severity]
    label = {"open": weight, "resolved": f"{weight}, now over", "withdrawn": "Withdrawn"}
    game = finding.game and t.name("game", finding.game)
    about = [game, finding.round and f"round {finding.round}", finding.player]
    where = " ".join(filter(None, about))
    return f"{label[stored.status]}: {t.name('check', finding.check)}" + (
        f" in {where}" if where else ""
    )


def _summary(stored: StoredFinding, t: Wording) -> str:
    expected, observed, detail = t.finding(stored.finding)
    sentences = [
        stored.status == "withdrawn" and "This no longer holds. We had reported:",
        t.value(meaning_of(stored.finding)),
        detail,
        expected and f"Expected: {expected}.",
        observed and f"Observed: {observed}.",
        *map(_entry, stored.triage.entries),
    ]
    return " ".join(each for each in sentences if each)


def _entry(entry: Entry) -> str:
    said = [
        f"{entry.kind.capitalize()}{f' by {entry.by}' if entry.by else ''}.",
        entry.cause and LANGUAGES["en"](f"cause.{entry.cause}"),
        entry.reason and f"“{entry.reason}”",
        *(f"{e.setting}: {e.before or 'unset'} → {e.after or 'unset'}." for e in entry.changes),
    ]
    return visible(" ".join(filter(None, said)))


def _text(parent: Element, tag: str, text: str) -> None:
    SubElement(parent, tag).text = _NOT_IN_XML.sub("?", text)


def _changed_at(stored: StoredFinding) -> float:
    return max([stored.ended_at or stored.raised_at, *(e.at for e in stored.triage.entries)])


def _looks(head: Conclusion) -> tuple[str, str]:
    text, colour = ("too early", _BLUE) if head.early else _LOOKS[head.state]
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
