"""From bets to verdicts and findings, with no I/O. Private."""
