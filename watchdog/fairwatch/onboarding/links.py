"""Read a signature, or an explorer's link to one. A link is only parsed, never fetched."""

import re
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from fairwatch.chain.keys import is_address, is_signature
from fairwatch.errors import FairwatchError


class Reference(NamedTuple):
    signature: str
    cluster: str | None
    """Where the link names a public one."""


def parse_reference(text: str) -> Reference:
    """Errors do not repeat the text: a link to a custom cluster holds its RPC URL."""
    try:
        link = urlsplit(text.strip())
    except ValueError:
        link = urlsplit("")
    segments = link.path.split("/")
    signature = next(filter(is_signature, segments), None)
    if signature is None:
        given = "an address, not" if any(map(is_address, segments)) else "not"
        raise FairwatchError(
            f"That is {given} a transaction's signature. Give the signature of any game at the "
            "casino (about 88 characters of base58), or an explorer's link to it."
        )
    query = parse_qs(link.query)
    named = re.match(
        "(main|dev|test)net", "".join(query.get("cluster") or query.get("network", ()))
    )
    return Reference(signature, named[0] if named else None)


def explorer_url(cluster: str | None) -> str | None:
    """None where the default serves."""
    if cluster in (None, "mainnet"):
        return None
    return f"https://explorer.solana.com/tx/{{signature}}?cluster={cluster}"
