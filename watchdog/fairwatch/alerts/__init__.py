"""Deliver what the outbox holds, at least once. Private."""
