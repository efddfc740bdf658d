"""Solana and Anchor: transactions, logs, events, IDLs and saved files. No network, and no game."""
