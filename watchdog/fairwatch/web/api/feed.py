"""The newest findings as an Atom feed."""

import re
from typing import Annotated, Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, tostring

from fastapi import APIRouter, Query, Response
from msgspec.structs import replace

from fairwatch.store.finding_history import Entry
from fairwatch.store.findings import STANDING, StoredFinding
from fairwatch.store.paging import findings_page
from fairwatch.store.session import Session
from fairwatch.web.api import queries
from fairwatch.web.api.rows import iso_time
from fairwatch.web.pages.language import LANGUAGES
from fairwatch.web.site import Site
from fairwatch.wording import Wording, visible

ENTRIES = 50

_ATOM = "application/atom+xml"
_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {_ATOM: {}}}}
_WEIGHTS = {"critical": "Proof", "warning": "Suspicion", "info": "Not seen"}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def feed_route(site: Site) -> APIRouter:
    router = APIRouter(tags=["findings"])

    @router.get("/feed.atom", response_class=Response, responses=_RESPONSES)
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

    return router


def _feed(site: Site, findings: list[StoredFinding]) -> bytes:
    # Links that are relative to the feed work under any prefix, and trust no Host header.
    base, program = site.public_url or ".", site.casino.program
    t = Wording("en").knowing(site.tokens)
    feed = Element("feed", xmlns="http://www.w3.org/2005/Atom")
    _text(feed, "id", f"urn:fairwatch:{program}:findings")
    _text(feed, "title", f"fairwatch: findings on {site.title or program}")
    _text(feed, "updated", iso_time(max(map(_changed_at, findings), default=0)))
    _text(SubElement(feed, "author"), "name", "fairwatch")
    SubElement(feed, "link", rel="self", href=f"{base}/feed.atom")
    SubElement(feed, "link", rel="alternate", href=f"{base}/findings")
    for stored in findings:
        finding = stored.finding
        entry = SubElement(feed, "entry")
        _text(entry, "id", f"urn:fairwatch:{program}:finding:{finding.id}")
        _text(entry, "title", _title(stored))
        _text(entry, "published", iso_time(stored.raised_at))
        _text(entry, "updated", iso_time(_changed_at(stored)))
        _text(entry, "summary", _summary(stored, t))
        if finding.game and finding.round:
            page = f"rounds/{finding.game}/{quote(finding.round, safe=':')}"
            SubElement(entry, "link", rel="related", href=f"{base}/{page}")
        SubElement(entry, "link", rel="alternate", href=f"{base}/findings/{finding.id}")
        for term in (finding.severity, finding.check, stored.status):
            SubElement(entry, "category", term=term)
    document: bytes = tostring(feed, encoding="utf-8", xml_declaration=True)
    return document


def _title(stored: StoredFinding) -> str:
    finding = stored.finding
    weight = "Being rechecked" if stored.reread == "pending" else _WEIGHTS[finding.severity]
    label = {"open": weight, "resolved": f"{weight}, now over", "withdrawn": "Withdrawn"}
    about = [finding.game, finding.round and f"round {finding.round}", finding.player]
    where = " ".join(filter(None, about))
    return f"{label[stored.status]}: {finding.check}" + (f" in {where}" if where else "")


def _summary(stored: StoredFinding, t: Wording) -> str:
    expected, observed, _ = t.finding(stored.finding)
    sentences = [
        stored.status == "withdrawn" and "This no longer holds. We had reported:",
        stored.finding.message,
        expected and f"Expected: {expected}.",
        observed and f"Observed: {observed}.",
        *map(_entry, stored.handling.entries),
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
    return max([stored.ended_at or stored.raised_at, *(e.at for e in stored.handling.entries)])
