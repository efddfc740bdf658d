"""Solana and Anchor: wire formats, attribution and the RPC protocol. Knows no game. Private."""
