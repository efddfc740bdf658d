"""Rounds and findings as the API and the exports give them."""

import time
from typing import Any

from fastapi import Request

from fairwatch.audit.explanation import round_to_json
from fairwatch.audit.model import Round
from fairwatch.store.findings import StoredFinding
from fairwatch.web.site import Site

Row = dict[str, Any]

_FINDING_TIMES = ("raised_at", "ended_at", "time", "until_time")


def iso_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def site_root(site: Site, request: Request) -> str:
    """No Host header is trusted, so without `public_url` a link is only a path."""
    return site.public_url or request.scope["root_path"]


def round_row(round_: Round) -> Row:
    return _with_iso(round_to_json(round_), "time", "close_time")


def finding_row(stored: StoredFinding, root: str) -> Row:
    times = {"time": stored.first_time, "until_time": stored.last_time}
    row = _with_iso(stored.to_json() | times, *_FINDING_TIMES)
    return row | {"url": f"{root}/findings/{row['id']}"}


def _with_iso(row: Row, *names: str) -> Row:
    for name in names:
        row[f"{name}_iso"] = None if row[name] is None else iso_time(row[name])
    return row
