"""What needs no database, served from memory: stylesheets, scripts, images and the runbook."""

import gzip
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from itertools import pairwise
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from markdown_it import MarkdownIt

from fairwatch.casinos import installed_games
from fairwatch.casinos.described.game import SCRIPTS, Described

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

# A link to docs/runbook.md, of which a wheel holds a copy.
_SOURCE = Path(__file__).with_name("runbook.md")


class Body:
    """Compressed once, however often it is sent."""

    def __init__(self, content: bytes, media_type: str) -> None:
        self.content = content
        self._compressed = gzip.compress(content, 4, mtime=0)
        self._media_type = media_type

    def response(self, request: Request, headers: Mapping[str, str], status: int = 200) -> Response:
        headers = {"Vary": "Accept-Encoding, Accept-Language", **headers}
        if "gzip" in request.headers.get("accept-encoding", ""):
            headers["Content-Encoding"] = "gzip"
            return Response(self._compressed, status, headers, self._media_type)
        return Response(self.content, status, headers, self._media_type)


_FOLDERS = {"": Path(__file__).parent / "static"} | {
    f"games/{name}/": game.folder() for name, game in installed_games().items()
}


_FOLDERS[f"games/{SCRIPTS}/"] = Described.folder()


ASSETS = {
    prefix + path.name: Body(path.read_bytes(), _TYPES[path.suffix])
    for prefix, folder in _FOLDERS.items()
    for path in sorted(folder.iterdir())
    if path.suffix in _TYPES
}


ASSET_VERSION = sha256(b"".join(each.content for each in ASSETS.values())).hexdigest()[:10]


def asset_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/static/{version}/{name:path}")
    async def asset(request: Request, version: str, name: str) -> Response:
        if name not in ASSETS:
            raise HTTPException(404)
        # During an upgrade, one replica's page can ask another for a version that it lacks.
        lasting = "public, max-age=31536000, immutable" if version == ASSET_VERSION else "no-store"
        return ASSETS[name].response(request, {"Cache-Control": lasting})

    return router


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
