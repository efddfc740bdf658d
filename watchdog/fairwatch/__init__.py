"""A watchdog for provably-fair casinos on Solana.

The public Python API is `fairwatch.games`. Every other package is private to the `fairwatch`
command and may change in any release.
"""

__version__ = "0.1.0"
