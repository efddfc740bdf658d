"""Clusters, each known by its genesis hash."""

from fairwatch.chain.keys import is_address

_PUBLIC = {
    "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d": "mainnet",
    "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG": "devnet",
    "4uhcVJyU9pJkvQyS88uRDiswHXSCkY3zQawwpjk2NsNY": "testnet",
}


def cluster_of(genesis_hash: str | None) -> str | None:
    return _PUBLIC.get(genesis_hash or "")


def describe_cluster(genesis_hash: str) -> str:
    """The text came from a node, so it is repeated only if it is a hash."""
    shown = f"genesis hash {genesis_hash}" if is_address(genesis_hash) else "no valid genesis hash"
    return f"{cluster_of(genesis_hash) or 'a cluster'} with {shown}"
