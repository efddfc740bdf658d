"""The last columns of a CSV file, for a person: names, whole tokens and links that open."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from fairwatch.model.findings import Finding
from fairwatch.text.wording import Wording
from fairwatch.web.site import Site

_Row = Mapping[str, Any]

_AMOUNTS = ("stake", "payout", "refund")
READABLE_COLUMNS = {
    "rounds": ["mint", "unit", *(f"{name}_in_unit" for name in _AMOUNTS), "link"],
    "findings": ["check_name", "expected_text", "observed_text", "detail_text", "link"],
    "movements": ["unit", "amount_in_unit", "link"],
    "transactions": ["link"],
}


def round_link(site: Site, game: str, round_id: str) -> str:
    return f"{site.own_url}/rounds/{game}/{quote(round_id, safe=':')}"


def finding_link(site: Site, finding: Finding) -> str:
    return f"{site.own_url}/findings/{finding.id}"


def readable_finding(site: Site, finding: Finding) -> _Row:
    t = Wording("en").knowing(site.tokens)
    cells = t.name("check", finding.check), *t.finding(finding), finding_link(site, finding)
    return dict(zip(READABLE_COLUMNS["findings"], cells, strict=True))


def readable(site: Site, name: str, row: _Row) -> _Row:
    """What follows from the other columns. A finding's do not, since it is worded from facts."""
    if name == "rounds":
        mint = row["token"] or site.tokens.staked.get(row["game"])
        link = round_link(site, row["game"], row["round"])
        return {"mint": mint, **_in_unit(site, mint, row, *_AMOUNTS), "link": link}
    if name == "findings":
        return {}
    amounts = _in_unit(site, row["token"], row, "amount") if name == "movements" else {}
    return {**amounts, "link": site.explorer_link(row["signature"])}


def _in_unit(site: Site, mint: str | None, row: _Row, *names: str) -> _Row:
    token = site.tokens.get(mint)
    unit, decimals = (token.symbol, token.decimals) if token else ("base units", 0)
    amounts = {f"{e}_in_unit": row[e] and f"{Decimal(f'{row[e]}e-{decimals}'):f}" for e in names}
    return {"unit": unit, **amounts}
