"""Turn what a page has read into HTML, and share the result between visitors."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from async_lru import alru_cache
from fastapi import Request, Response

from fairwatch import __version__
from fairwatch.casinos import broken_game, lost_a_step
from fairwatch.config.settings import WebSettings
from fairwatch.engine.unseen import unseen_cheats
from fairwatch.model.findings import SEVERITIES, SEVERITY_OF
from fairwatch.model.rounds import VERDICTS, money_from_floats
from fairwatch.store.database import Session
from fairwatch.store.sql import StoreError
from fairwatch.text.bank import checked_text
from fairwatch.text.language import LANGUAGES, Language, preferred
from fairwatch.text.wording import visible
from fairwatch.web.pages.assets import ASSET_VERSION, Body, runbook_html
from fairwatch.web.site import SUMMARY_SECONDS, Site

Facts = dict[str, Any]

_LONGEST_FIELD = 2000


@dataclass(frozen=True)
class Visit:
    """All that a page's HTML depends on, besides the database. It is the cache's key."""

    prefix: str
    path: str
    query: tuple[tuple[str, str], ...]
    language: Language
    chosen: bool
    """The language is named in the URL. Links then carry it on, so no cookie is needed."""

    @classmethod
    def of(cls, request: Request, **query: str) -> "Visit":
        prefix = request.scope["root_path"]
        chosen = LANGUAGES.get(request.query_params.get("lang", ""))
        return cls(
            prefix,
            request.scope["path"].removeprefix(prefix),
            tuple((name, value) for name, value in query.items() if value),
            chosen or preferred(request.headers.get("accept-language", "")),
            chosen is not None,
        )

    def file(self, path: str) -> str:
        # Under no prefix, a path that begins with two slashes would name another host.
        return quote(f"{self.prefix}/{path.lstrip('/')}", safe="/:~")

    def link(self, path: str, **query: str | None) -> str:
        query.setdefault("lang", self.language.code if self.chosen else None)
        given = urlencode({name: value for name, value in query.items() if value})
        return self.file(path) + (f"?{given}" if given else "")

    def here(self, **changes: str | None) -> str:
        return self.link(self.path, **{**dict(self.query), **changes})

    def round(self, game: str, round_id: str) -> str:
        return self.link(f"/rounds/{game}/{round_id}")

    def asset(self, name: str) -> str:
        return self.file(f"/static/{ASSET_VERSION}/{name}")


class Renderer:
    def __init__(self, site: Site, settings: WebSettings) -> None:
        self._site = site
        self._languages = {code: t.knowing(site.tokens) for code, t in LANGUAGES.items()}
        self._drawn = alru_cache(ttl=SUMMARY_SECONDS, key=lambda visit, *_: visit)(self._draw)
        own = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
        games = {n: jinja2.FileSystemLoader(game.folder()) for n, game in site.casino.games.items()}
        self._templates = jinja2.Environment(
            loader=jinja2.ChoiceLoader([own, jinja2.PrefixLoader(games)]),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters.update(breakable=_breakable, short=_short, field=_field)
        self._templates.globals.update(
            casino=site.casino,
            checked_text=checked_text,
            lost_a_step=lost_a_step,
            money_of=lambda round_: round_.money or money_from_floats(round_.play),
            headline=None,
            problems=None,
            unseen=unseen_cheats(site.casino),
            uncounted_voids=site.uncounted_voids,
            explorer=site.explorer_link,
            settings=settings,
            version=__version__,
            languages=LANGUAGES,
            VERDICTS=VERDICTS,
            SEVERITIES=SEVERITIES,
            SEVERITY_OF=SEVERITY_OF,
        )
        for name in games:
            try:
                self._templates.select_template([f"{name}/picture.html", "picture.html"])
            except jinja2.TemplateSyntaxError as error:
                raise broken_game(name, f"fails at {error.name}:{error.lineno}", error) from None

    async def page(
        self, request: Request, visit: Visit, template: str, read: Callable[[Session], Facts]
    ) -> Response:
        """`read` gives the template's variables."""
        body = await self._drawn(visit, template, read)
        return body.response(request, {"Content-Language": visit.language.code})

    async def runbook(self, request: Request) -> Response:
        body = self._body(Visit.of(request), "runbook", {"text": runbook_html()})
        return body.response(request, {"Content-Language": "en"})

    async def error(
        self, request: Request, status: int, headers: Mapping[str, str] | None, **more: object
    ) -> Response:
        facts: Facts = {"status": status, **more}
        # A round may be missing only because the audit has stopped.
        with suppress(StoreError):
            facts |= await self._state_of_audit() if status == HTTPStatus.NOT_FOUND else {}
        body = self._body(Visit.of(request), "error", facts)
        return body.response(request, headers or {}, status)

    async def refusal(
        self, request: Request, visit: Visit, template: str, facts: Facts
    ) -> Response:
        """A list's own page, which says why its filters cannot be used."""
        body = self._body(visit, template, await self._state_of_audit() | facts)
        return body.response(request, {"Content-Language": visit.language.code}, 422)

    def unshared(
        self, request: Request, template: str, facts: Facts, status: int, headers: Mapping[str, str]
    ) -> Response:
        """A page that holds what one visitor sent, and so is never cached."""
        visit = Visit.of(request)
        headers = {"Content-Language": visit.language.code, **headers}
        return self._body(visit, template, facts).response(request, headers, status)

    async def _draw(self, visit: Visit, template: str, read: Callable[[Session], Facts]) -> Body:
        audit = await self._state_of_audit()

        def draw(session: Session) -> Body:
            self._site.refresh_tokens(session)
            return self._body(visit, template, audit | read(session))

        return await self._site.read(draw)

    async def _state_of_audit(self) -> Facts:
        summary = await self._site.summary()
        return {
            "headline": summary.headline(time.time()),
            "chain_seen_at": summary.coverage.chain_seen_at,
        }

    def _body(self, visit: Visit, template: str, facts: Facts) -> Body:
        html = self._templates.get_template(f"{template}.html").render(
            facts,
            visit=visit,
            t=self._languages[visit.language.code],
            page=template,
            now=time.time(),
        )
        return Body(html.encode(), "text/html")


def _field(value: object) -> str:
    """Players write some fields, and whoever runs the audit writes notes."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return visible(text[:_LONGEST_FIELD]) + "…" * (len(text) > _LONGEST_FIELD)


def _breakable(amount: str) -> str:
    """In a narrow column, a line should break before the token's symbol, not within it."""
    return amount.replace("\N{NO-BREAK SPACE}", " ")


def _short(text: str) -> str:
    """Abbreviate an address or a signature, alone or at the start of a round's id."""
    address, colon, rest = text.partition(":")
    return (f"{address[:4]}…{address[-4:]}" if len(address) > 24 else address) + colon + rest
