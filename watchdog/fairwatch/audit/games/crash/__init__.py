"""Crash: one shared round at a time, prepared, started and finalized."""
