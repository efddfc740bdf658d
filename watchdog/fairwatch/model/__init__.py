"""Rounds, findings, typed values, checks and a game's interface. No I/O, and no sentence."""
