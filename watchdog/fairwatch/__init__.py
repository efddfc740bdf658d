"""A watchdog for provably-fair casinos on Solana.

The public Python API is what `fairwatch.bets` and the modules of `fairwatch.games` list in
`__all__`. Everything else is private to the `fairwatch` command and may change in any release.
"""

__version__ = "0.3.0"
